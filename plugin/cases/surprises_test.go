package cases

import (
	"net/http"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestTokenThatLosesSightOfWorkMidDrainDeletesNothing(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_drain_deadline": "30s"})
		s := r.seed(1)[0]
		r.roomElsewhere()
		r.run(s, nomadsim.JobSpec{StopTakes: nomadsim.Never})
		r.drive(0, 20*time.Second)
		r.nomad.SetToken(nomadsim.Token{NoReadJob: true})
		r.drive(0, 2*time.Minute)
		r.wantServers(s)
		r.wantLogged("read-job")
	})
}

func TestTokenThatLosesSightOfWorkWhileATaskStopsDeletesNothing(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		s := r.seed(1)[0]
		r.run(s, nomadsim.JobSpec{Type: nomadsim.System, StopTakes: nomadsim.Never})
		r.beginScale(0)
		pass(2 * time.Second)
		r.nomad.SetToken(nomadsim.Token{NoReadJob: true})
		r.tick(time.Minute)
		r.wantServers(s)
	})
}

func TestNodePurgedMidDrainThatRegistersAgainIsNotDeletedUndrained(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig) []server{
		"a server of ours":    func(r *rig) []server { r.grow(1); return r.grow(2) },
		"a server of os-nova": func(r *rig) []server { return r.seed(2) },
	}, func(t *testing.T, r *rig, fill func(*rig) []server) {
		r.set(keys{"node_selector_strategy": "oldest_create_index"})
		s := fill(r)[0]
		r.run(s, nomadsim.JobSpec{Type: nomadsim.Batch, StopTakes: nomadsim.Never})
		r.beginScale(1)
		r.tick(20 * time.Second)
		r.nomad.Purge(s.node)
		r.tick(time.Minute)
		r.wantServing(s)
	})
}

func TestClientThatComesBackAsAnotherNodeMidDrainIsNotDeletedUndrained(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		s := r.grow(1)[0]
		r.runBatch(s)
		r.beginScale(0)
		r.tick(20 * time.Second)
		r.nomad.PowerOff(s.node)
		r.WithGuest(s.ID, func(g *guest) { g.NodeID = "" })
		s.node = r.join(s.ID)
		r.runBatch(s)
		r.tick(2 * time.Minute)
		r.wantServers(s)
	})
}

func TestServerTakenOutOfThePoolMidDrainIsGivenBack(t *testing.T) {
	on(t, exo, func(t *testing.T, r *rig) {
		s := r.seed(1)[0]
		allocation := r.runBatch(s)
		r.beginScale(0)
		r.tick(20 * time.Second)
		r.cloud.SetLabel(s.ID, cloud.PoolMark, "elsewhere")
		r.nomad.FinishAllocation(allocation)
		r.tick(time.Minute)
		r.wantReady(0)
		if !r.exists(s) || !r.node(s).Eligible {
			t.Errorf("exists: %t, node: %+v", r.exists(s), r.node(s))
		}
	})
}

func TestNodeThatGoesDownMidDrainIsRemoved(t *testing.T) {
	waits := map[string]time.Duration{"while it drains": 20 * time.Second, "while it is cordoned": 2 * time.Minute}
	onBothCloudsWithEach(t, waits, func(t *testing.T, r *rig, wait time.Duration) {
		s := r.grow(1)[0]
		r.runBatch(s)
		call := r.beginScale(0)
		r.tick(wait)
		r.setStateByHand(s, cloud.Errored)
		if err := call.wait(); err != nil || call.took > 2*time.Minute {
			t.Errorf("Scale = %v after %s", err, call.took)
		}
		r.tickUntil(90*time.Second, "it is gone", func() bool { return !r.exists(s) })
	})
}

func TestServerThatIsRebootingOrMigratingIsDrainedAndRemoved(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"stop_first": "true"})
		s := r.grow(1)[0]
		r.roomElsewhere()
		r.run(s, nomadsim.JobSpec{StopTakes: 5 * time.Second})
		r.cloud.SetState(s.ID, cloud.Changing)
		r.wantReady(1)
		r.drive(0, 30*time.Second)
		r.cloud.SetState(s.ID, cloud.Running)
		r.drive(0, time.Minute)
		r.wantSize(0)
	})
}

func TestStateThatWeDoNotKnowIsCountedAndBlocksNothing(t *testing.T) {
	on(t, exo, func(t *testing.T, r *rig) {
		odd := r.grow(1)[0]
		r.plantedViolation = "state]: value is not one of the allowed values"
		r.cloud.(*exosim.Sim).SetCloudState(odd.ID, "hibernating")
		r.tick(30 * time.Second)
		r.wantReady(1)
		r.grow(2)
		r.wantReady(2)
	})
}

func TestServerThatWillNotStopIsDeletedAllTheSame(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"stop_first": "true"})
		r.seed(1)
		r.cloud.Wire().Intercept(always(sim.Fault{Status: http.StatusBadRequest, Body: `{"message": "It cannot be stopped"}`}, sim.OpStop))
		r.mustScale(0)
		r.wantSize(0)
	})
}

func TestDeleteThatIsAcceptedAndThenFailsGivesTheNodeBackAndSaysWhy(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.interval = time.Minute
		s := r.grow(1)[0]
		failDeletes := func(on bool) {
			switch simulator := r.cloud.(type) {
			case *novasim.Sim:
				simulator.FailDeletes(s.ID, on)
			case *exosim.Sim:
				simulator.FailOperations("delete-instance", map[bool]string{true: "fault"}[on], "The hypervisor could not destroy the instance.")
			}
		}
		failDeletes(true)
		if err := r.scale(0); err == nil {
			t.Error("Scale claims to have removed the server")
		}
		r.tickUntil(30*time.Minute, "the node is eligible again", func() bool { return r.node(s).Eligible })
		r.wantLogged(s.Name, "could not destroy")
		failDeletes(false)
		pass(time.Hour)
		r.drive(0, 3*time.Minute)
		r.wantSize(0)
	})
}

func TestCloudThatDeletesSoftly(t *testing.T) {
	for force, left := range map[string]int{"true": 0, "false": 1} {
		t.Run("force_delete "+force, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.attachEverything()
				r.set(keys{"force_delete": force})
				r.cloud.(*novasim.Sim).SetSoftDelete(true)
				r.grow(1)
				r.mustScale(0)
				r.wantReady(0)
				r.wantSize(left)
				if simulator := r.cloud.(*novasim.Sim); len(simulator.FloatingIPs())+len(simulator.Members()) > 0 {
					t.Errorf("left behind: %v, %v", simulator.FloatingIPs(), simulator.Members())
				}
			})
		})
	}
}

func TestBuildThatOutlastsActionTimeoutIsCountedAndAttachedLater(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.config["action_timeout"] = "2s"
		r.attachEverything()
		r.wantError(r.scale(2), "action_timeout")
		r.drive(2, time.Minute)
		r.wantRequests(2, sim.OpCreate)
		r.wantAllAttached()
		r.wantNothingLeftBehind()
	})
}

func TestPoolWithOneFixedNameGrowsAndShrinks(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		delete(r.policy, "name_prefix")
		r.set(keys{"name": "worker"})
		busy := r.grow(3)[1]
		r.runBatch(busy)
		r.guestsAre(neverJoins)
		r.mustScale(4)
		r.mustScale(1)
		r.wantServers(busy)
	})
}

func TestOurMarksKeepOtherLabels(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		s := r.add(cloudtest.Machine{Labels: keys{"owner": "finance"}})
		r.tick(20 * time.Second)
		if m, _ := r.machine(s.ID); m.Labels["owner"] != "finance" || m.Pool != poolName || cloud.ParseMarks(m.Labels).Node != s.node {
			t.Errorf("the labels are %v", m.Labels)
		}
	})
}

func TestLoadBalancerMemberHasTheServersAddress(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.attachEverything()
		s := r.grow(1)[0]
		if members := r.cloud.(*novasim.Sim).Members(); len(members) != 1 || members[0].Address != s.Address.String() || members[0].Name != s.ID {
			t.Errorf("members are %+v, want one for %s at %s", members, s.ID, s.Address)
		}
	})
}

func TestBrokenLoadBalancerDoesNotStopAScaleInAndItsMemberGoesLater(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.attachEverything()
		r.grow(1)
		r.cloud.Wire().Intercept(always(unavailable, sim.OpRelease))
		r.mustScale(0)
		r.wantSize(0)
		r.cloud.Wire().Intercept(nil)
		r.tick(time.Minute)
		r.wantNothingLeftBehind()
	})
}

func TestDrainThatBeginsWhileWorkIsAlreadyStoppingEndsWithThatWork(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.roomElsewhere()
		s := r.seed(1)[0]
		r.run(s, nomadsim.JobSpec{StopTakes: 20 * time.Second})
		r.nomad.Drain(s.node, drain.Spec{Deadline: -1})
		pass(time.Second)
		r.nomad.SetEligible(s.node, true)
		call := r.beginScale(0)
		if err := call.wait(); err != nil || call.took > time.Minute {
			t.Errorf("Scale = %v after %s", err, call.took)
		}
	})
}
