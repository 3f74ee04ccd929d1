package cases

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestRetirementTakesItsStepsInOrder(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.attachEverything()
		r.set(keys{"stop_first": "true", "node_purge": "true"})
		s := r.grow(1)[0]
		r.roomElsewhere()
		r.run(s, nomadsim.JobSpec{StopTakes: 20 * time.Second})

		var mu sync.Mutex
		var steps []string
		record := func(request sim.Request) sim.Fault {
			if !request.Write() || request.Op == sim.OpMark || request.Op == sim.OpSetMeta {
				return sim.Fault{}
			}
			state := "gone"
			if m, exists := r.machine(s.ID); exists {
				state = string(m.State)
			}
			if len(r.node(s).Running) > 0 {
				state = "at work"
			}
			mu.Lock()
			defer mu.Unlock()
			steps = append(steps, string(request.Op)+" while "+state)
			return sim.Fault{}
		}
		r.cloud.Wire().Intercept(record)
		r.nomad.Wire().Intercept(record)
		r.mustScale(0)

		wanted := []string{"drain while at work", "stop while running", "delete while stopped", "release while gone", "purge while gone"}
		if _, hasBalancer := r.cloud.(*novasim.Sim); hasBalancer {
			wanted = slices.Insert(wanted, 1, "release while running")
		}
		mu.Lock()
		defer mu.Unlock()
		if diff := cmp.Diff(wanted, slices.Compact(steps)); diff != "" {
			t.Errorf("steps (-want +got):\n%s", diff)
		}
		r.wantNothingLeftBehind()
	})
}

func TestServerIsNeitherStoppedNorItsNodePurgedUnasked(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.seed(1)
		r.mustScale(0)
		r.tick(2 * time.Minute)
		r.wantSize(0)
		r.wantRequests(0, sim.OpStop, sim.OpPurge)
	})
}

func TestDeletionWaitsForATaskThatOutlivesTheDrain(t *testing.T) {
	onBothCloudsWithEach(t, map[string]nomadsim.JobType{"stopped by the deadline": nomadsim.Batch, "a system job": nomadsim.System}, func(t *testing.T, r *rig, jobType nomadsim.JobType) {
		r.set(keys{"node_drain_deadline": "20s"})
		s := r.seed(1)[0]
		r.run(s, nomadsim.JobSpec{Type: jobType, StopTakes: 2 * time.Minute})
		call := r.beginScale(0)
		r.tick(time.Minute)
		if node := r.node(s); node.Drain != drain.DrainComplete || len(node.Running) != 1 || call.returned() {
			t.Errorf("want a complete drain with a task still stopping, and Scale waiting: %+v", node)
		}
		if err := call.wait(); err != nil {
			t.Error(err)
		}
		r.wantSize(0)
	})
}

func TestIgnoredSystemJobsRunUntilTheServerIsDeleted(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_drain_ignore_system_jobs": "true"})
		s := r.seed(1)[0]
		r.run(s, nomadsim.JobSpec{Type: nomadsim.System})
		r.cloud.Wire().Intercept(once(sim.OpDelete, func() {
			if running := r.node(s).Running; len(running) != 1 || running[0].Stopping {
				t.Errorf("at the delete the node runs %+v, want the system job", running)
			}
		}))
		r.mustScale(0)
		r.wantSize(0)
	})
}

func TestOneHungDrainHoldsUpNoOther(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		servers := r.seed(6)
		hung := servers[3]
		r.roomElsewhere()
		allocation := r.run(hung, nomadsim.JobSpec{ID: "ledger", StopTakes: nomadsim.Never})
		call := r.beginScale(0)
		r.tick(20 * time.Second)
		r.wantServers(hung)
		r.wantNotReady()

		r.tick(3 * time.Minute)
		r.wantLoggedOnce("[INFO]", hung.Name, "ledger.main[0]")
		r.nomad.FinishAllocation(allocation)
		if err := call.wait(); err != nil {
			t.Error(err)
		}
		r.wantSize(0)
	})
}

func TestDrainThatNeverEndsDoesNotBlockThePoolForEver(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_drain_deadline": "1m"})
		r.interval = time.Minute
		s := r.seed(1)[0]
		r.roomElsewhere()
		r.run(s, nomadsim.JobSpec{StopTakes: nomadsim.Never})
		if err := r.scale(0); err == nil {
			t.Error("Scale claims to have removed the server")
		}
		r.wantLogged("giving the drain up", s.Name, "stalled")
		r.wantReady(1)
		r.wantServing(s)
	})
}

func TestWatchOfADrainResumesAfterErrors(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		servers := r.seed(6)
		slow := servers[0]
		r.roomElsewhere()
		r.run(slow, nomadsim.JobSpec{StopTakes: 40 * time.Second})
		call := r.beginScale(0)
		pass(time.Second)
		r.nomad.Wire().Intercept(func(request sim.Request) sim.Fault {
			if strings.Contains(request.Path, slow.node) {
				return sim.Fault{Status: http.StatusGatewayTimeout, Body: "Gateway Timeout"}
			}
			return sim.Fault{}
		})
		r.tick(2 * time.Minute)
		r.wantServers(slow)
		r.nomad.Wire().Intercept(nil)
		if err := call.wait(); err != nil {
			t.Error(err)
		}
		r.wantSize(0)
	})
}

func TestServerDeletedByHandIsSuccess(t *testing.T) {
	for _, moment := range []sim.Op{sim.OpMark, sim.OpDrain, sim.OpStop, sim.OpDelete} {
		t.Run("at the "+string(moment), func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				r.attachEverything()
				r.set(keys{"stop_first": "true", "node_purge": "true"})
				s := r.grow(1)[0]
				remove := once(moment, func() { r.deleteByHand(s) })
				r.cloud.Wire().Intercept(remove)
				r.nomad.Wire().Intercept(remove)
				r.mustScale(0)
				r.tick(time.Minute)
				r.wantReady(0)
				r.wantNothingLeftBehind()
			})
		})
	}
}

func TestServerDeletedByHandDuringALongDrainIsSuccess(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		s := r.seed(1)[0]
		r.runBatch(s)
		call := r.beginScale(0)
		r.tick(time.Minute)
		r.deleteByHand(s)
		if err := call.wait(); err != nil || call.took > 2*time.Minute {
			t.Errorf("Scale = %v after %s", err, call.took)
		}
	})
}

func TestWhatAServerDeletedByHandLeftIsReleased(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.attachEverything()
		r.deleteByHand(r.grow(2)[0])
		if len(r.cloud.Leftovers()) == 0 {
			t.Fatal("the server left nothing")
		}
		r.tick(time.Minute)
		r.wantReady(1)
		r.wantNoOp(r.scale(1))
		r.wantNothingLeftBehind()
	})
}

// refuseDeletes is a Wire's interceptor for a cloud that will not delete this server.
func refuseDeletes(s server) func(sim.Request) sim.Fault {
	return func(request sim.Request) sim.Fault {
		if request.Op == sim.OpDelete && strings.Contains(request.Path, s.ID) {
			return sim.Fault{Status: http.StatusConflict, Body: `{"message": "A snapshot is in progress"}`}
		}
		return sim.Fault{}
	}
}

func TestRefusedDeleteGivesTheNodeBackAndAnotherIsChosen(t *testing.T) {
	for name, refuse := range map[string]func(*rig, server){
		"a conflict": func(r *rig, s server) { r.cloud.Wire().Intercept(refuseDeletes(s)) },
		"protection": func(r *rig, s server) {
			r.cloud.Wire().Intercept(once(sim.OpDelete, func() { r.cloud.Protect(s.ID, true) }))
		},
	} {
		for _, stopFirst := range []string{"false", "true"} {
			t.Run(name+", stop_first "+stopFirst, func(t *testing.T) {
				onBothClouds(t, func(t *testing.T, r *rig) {
					r.config["action_timeout"] = "20s"
					r.attachEverything()
					r.set(keys{"node_selector_strategy": "oldest_create_index", "stop_first": stopFirst})
					r.grow(1)
					both := r.grow(2)
					stubborn, staying := both[0], both[:1]
					refuse(r, stubborn)
					r.drive(1, 2*time.Minute)
					// Nova's lock also forbids the start that would put a stopped server back in service, so no other may go.
					if _, isNova := r.cloud.(*novasim.Sim); isNova && name == "protection" && stopFirst == "true" {
						staying = both
					}
					r.cloud.Protect(stubborn.ID, false)
					r.tickUntil(10*time.Minute, "it has lost our mark", func() bool {
						m, _ := r.machine(stubborn.ID)
						return m.Labels["na_retiring"] == ""
					})
					r.tick(30 * time.Second)
					r.wantServers(staying...)
					r.wantNothingLeftBehind()
					r.wantLogged(stubborn.Name, "keeping")
					if balanced, ok := r.cloud.(*novasim.Sim); ok && len(balanced.Members()) != len(staying) {
						t.Errorf("the load balancer has %v, want the servers that stay", balanced.Members())
					}
					r.drive(1, 5*time.Minute)
					r.wantSize(1)
					r.wantWorking(1)
				})
			})
		}
	}
}

func TestDeleteThatFailsForAWhileIsRetried(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.cloud.Wire().Intercept(refuseDeletes(r.seed(1)[0]))
		call := r.beginScale(0)
		r.tick(20 * time.Second)
		r.cloud.Wire().Intercept(nil)
		if err := call.wait(); err != nil {
			t.Error(err)
		}
		r.wantSize(0)
		r.wantRequests(1, sim.OpDrain)
	})
}

func TestCloudThatRefusesEveryDeleteDoesNotGetTheWholePoolDrained(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.config["action_timeout"] = "10s"
		servers := r.seed(6)
		r.cloud.Wire().Intercept(always(sim.Fault{Status: http.StatusForbidden, Body: `{"message": "Policy does not allow it"}`}, sim.OpDelete))
		r.wantError(r.scale(5), "Policy does not allow it")
		r.wantNothingLeftBehind()
		if !slices.ContainsFunc(servers, func(s server) bool { return r.node(s).Drain == "" }) {
			t.Error("every node was drained")
		}
	})
}

func retirementTags(node nomadsim.Node) keys {
	tags := maps.Clone(node.Meta)
	maps.DeleteFunc(tags, func(key, _ string) bool { return !strings.HasPrefix(key, "unique.autoscaler.") })
	return tags
}

func TestNodeIsTaggedAsItRetires(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		s := r.seed(1)[0]
		wantTags := func(state string) {
			wanted := keys{"unique.autoscaler.state": state, "unique.autoscaler.reason": "scale-in", "unique.autoscaler.pool": poolName}
			if diff := cmp.Diff(wanted, retirementTags(r.node(s))); diff != "" {
				t.Errorf("tags (-want +got):\n%s", diff)
			}
		}
		r.cloud.Wire().Intercept(once(sim.OpDelete, func() { wantTags("drained") }))
		allocation := r.runBatch(s)
		call := r.beginScale(0)
		r.tick(30 * time.Second)
		wantTags("draining")
		r.nomad.FinishAllocation(allocation)
		if err := call.wait(); err != nil {
			t.Error(err)
		}
		r.wantSize(0)
	})
}

func TestNodeThatCannotBeTaggedIsStillRetired(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig, server){
		"Nomad has no dynamic metadata": func(r *rig, _ server) {
			r.nomad.Wire().Intercept(always(sim.Fault{Status: http.StatusNotFound}, sim.OpSetMeta, sim.OpReadMeta))
		},
		"its client is frozen": func(r *rig, s server) { r.nomad.Freeze(s.node) },
	}, func(t *testing.T, r *rig, obstruct func(*rig, server)) {
		obstruct(r, r.add(cloudtest.Machine{}))
		r.mustScale(0)
		r.wantSize(0)
	})
}
