package cases

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestOurOwnStopIsNoVeto(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"stop_first": "true"})
		r.guestsAre(drainsOnShutdown)
		r.grow(3)
		r.mustScale(2)
		r.wantSize(2)
		r.wantNothingLeftBehind()
		r.wantRequests(1, sim.OpStop)
	})
}

func TestRemovalOfAClientThatDrainsItselfSurvivesAKillAtEachWrite(t *testing.T) {
	for write := 1; write <= 8; write++ {
		t.Run(fmt.Sprint(write), func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				r.set(keys{"stop_first": "true", "node_purge": "true"})
				r.guestsAre(drainsOnShutdown)
				r.grow(3)
				r.dieAtWrite(write)
				r.beginScale(2)
				pass(time.Minute)
				r.restart()
				r.drive(2, 5*time.Minute)
				r.wantSize(2)
				r.wantNothingLeftBehind()
				if nodes := r.nomad.Nodes(); len(nodes) != 2 {
					t.Errorf("Nomad has %d nodes, want 2", len(nodes))
				}
			})
		})
	}
}

func TestClientThatDrainedItselfIsEligibleAgainAfterARefusedDelete(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.config["action_timeout"] = "20s"
		r.set(keys{"stop_first": "true", "node_selector_strategy": "oldest_create_index"})
		r.guestsAre(drainsOnShutdown)
		r.grow(1)
		stubborn := r.grow(2)[0]
		r.cloud.Wire().Intercept(refuseDeletes(stubborn))
		r.drive(1, 5*time.Minute)
		r.wantServers(stubborn)
		r.wantNothingLeftBehind()
	})
}

func TestServerGivenBackThatNeverServesAgainCostsNoOther(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.config["action_timeout"] = "20s"
		r.set(keys{"stop_first": "true"})
		servers := r.grow(3)
		r.cloud.Wire().Intercept(func(request sim.Request) sim.Fault {
			if request.Op != sim.OpDelete {
				return sim.Fault{}
			}
			// No guest comes back from a start.
			for _, s := range r.servers() {
				r.WithGuest(s.ID, func(g *guest) { g.HangsAtStart = true })
			}
			return sim.Fault{Status: http.StatusConflict, Body: `{"message": "no"}`}
		})
		r.drive(2, 30*time.Minute)
		r.wantServers(servers...)
		r.wantWorking(2)
	})
}

// Agent A scales in from 3 to 2. B's one tick comes a little later, and its requests to the cloud are slower.
// The rig fails the test if work lands on a node whose drain B undid, and dies with the server.
func TestSecondProcessUndoesNoDrainInForce(t *testing.T) {
	for mode, wanted := range map[string]int{"status": -1, "scale": 2} {
		for offset := time.Duration(0); offset < 3*time.Second; offset += 200 * time.Millisecond {
			t.Run(fmt.Sprint(mode, " after ", offset), func(t *testing.T) {
				onBothClouds(t, func(t *testing.T, r *rig) {
					r.grow(3)
					r.kill()
					a, b := r.newAgent(), r.newAgent()
					defer a.close()
					defer b.close()
					a.tick(-1)
					b.tick(-1)
					pass(time.Minute)
					r.cloud.Wire().SetLatency(400 * time.Millisecond)
					r.nomad.Wire().SetLatency(5 * time.Millisecond)
					b.p.network = rewriter{b.p.network, func(request *http.Request, body []byte) []byte {
						if !r.isNomad(request) {
							time.Sleep(500 * time.Millisecond)
						}
						return body
					}}
					defer r.scheduler()()
					go a.tick(2)
					pass(offset)
					b.tick(wanted)
					pass(time.Minute)
					r.wantSize(2)
					r.wantWorking(2)
				})
			})
		}
	}
}

func TestServersThatHaveServedStayWhenTheLoadBalancerRefusesThem(t *testing.T) {
	for _, how := range []string{"forbidden", "misspelt"} {
		t.Run(how, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.interval = time.Minute
				r.attachEverything()
				refuseMembers := func(status int) {
					r.cloud.Wire().Intercept(func(request sim.Request) sim.Fault {
						if request.Method == http.MethodPost && strings.Contains(request.Path, "members") {
							return sim.Fault{Status: status, Body: `{"faultstring": "no"}`}
						}
						return sim.Fault{}
					})
				}
				refuseMembers(http.StatusConflict)
				r.drive(5, 10*time.Minute)
				r.wantReady(5)
				r.log.clear()
				if how == "forbidden" {
					refuseMembers(http.StatusForbidden)
				} else {
					r.set(keys{"lb_pool_id": "mypoool"})
				}
				r.tick(30 * time.Minute)
				r.wantWorking(5)
				r.wantRequests(0, sim.OpDrain)
				r.wantLogged("[WARN]", "keeps serving")
			})
		})
	}
}

func TestTwoPoolsDoNotCountOnEachOthersNode(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"require_fit": "true"})
		r.run(r.add(cloudtest.Machine{}), taking("web", 20))
		r.run(r.add(cloudtest.Machine{Pool: "other"}), taking("api", 20))
		r.cloud.Wire().SetLatency(50 * time.Millisecond)
		one := r.beginAction(sdk.ScalingAction{Count: 0})
		r.set(keys{"pool_name": "other"})
		other := r.beginAction(sdk.ScalingAction{Count: 0})
		errs := []error{one.wait(), other.wait()}
		if machines := len(r.cloud.Machines()); machines != 1 || r.nomad.Unplaced() > 0 {
			t.Errorf("%d machines are left, with %d allocations unplaced: %v", machines, r.nomad.Unplaced(), errs)
		}
	})
}

func TestGatewaysNotFoundIsNoProofOfDeletion(t *testing.T) {
	for name, body := range map[string]string{"empty": "", "JSON": `{"message":"no Route matched with those values"}`, "HTML": "<html>x</html>"} {
		t.Run(name, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.attachFloatingIPs()
				r.set(keys{"node_purge": "true"})
				work := r.runBatch(r.grow(1)[0])
				call := r.beginScale(0)
				r.tick(20 * time.Second)
				r.cloud.Wire().Intercept(always(sim.Fault{Status: http.StatusNotFound, Body: body}, sim.OpGet, sim.OpList, sim.OpDelete))
				r.nomad.FinishAllocation(work)
				r.tick(30 * time.Second)
				if addresses := r.cloud.(*novasim.Sim).FloatingIPs(); call.returned() || len(addresses) != 1 {
					t.Errorf("Scale has returned: %t; the addresses are %v", call.returned(), addresses)
				}
				r.wantRequests(0, sim.OpPurge)
				r.cloud.Wire().Intercept(nil)
				if err := call.wait(); err != nil {
					t.Error(err)
				}
				r.wantSize(0)
			})
		})
	}
}

// Exoscale does not record that an instance has run, so a new process cannot tell this one from a failed launch.
func TestRestartChangesNoDecisionToDelete(t *testing.T) {
	for name, restart := range map[string]bool{"one process": false, "after a restart": true} {
		t.Run(name, func(t *testing.T) {
			on(t, exo, func(t *testing.T, r *rig) {
				r.guestsAre(unrecognisable)
				s := r.grow(1)[0]
				r.runBatch(s)
				r.tick(20 * time.Minute)
				if restart {
					r.restart()
					r.tick(time.Minute)
				}
				r.byHand(s, func() { r.cloud.(*exosim.Sim).SetCloudState(s.ID, "error") })
				r.tick(time.Minute)
				r.wantServers(s)
				r.wantLogged("[WARN]", "it is in error")
			})
		})
	}
}

func TestEmptyNodeGoesBeforeBatchWorkInAFullerZone(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		zones := r.cloud.Zones()
		for _, zone := range []string{zones[0], zones[0], zones[1], zones[2]} {
			if s := r.add(cloudtest.Machine{Zone: zone}); zone == zones[0] {
				r.runBatch(s)
			}
		}
		r.mustScale(2)
		r.wantZones(2, 0, 0)
	})
}

func TestNodeThatAPersonEmptiedGoesBeforeAnyThatServes(t *testing.T) {
	onBothCloudsWithEach(t, map[string]bool{"unprotected": false, "protected": true}, func(t *testing.T, r *rig, protected bool) {
		zones := r.cloud.Zones()
		emptied := r.add(cloudtest.Machine{Zone: zones[1]})
		serving := []server{r.add(cloudtest.Machine{Zone: zones[0]}), r.add(cloudtest.Machine{Zone: zones[0]})}
		r.nomad.Drain(emptied.node, drain.Spec{})
		if protected {
			r.cloud.SetLabel(emptied.ID, protectedKey, "true")
			serving = append(serving, emptied)
		}
		r.drive(2, time.Minute)
		r.wantServers(serving...)
	})
}

func TestProtectionThatCannotBeReadIsLogged(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.grow(1)
		r.nomad.Wire().Intercept(func(request sim.Request) sim.Fault {
			if request.Method == http.MethodGet && strings.Contains(request.Path, "client/metadata") {
				return unavailable
			}
			return sim.Fault{}
		})
		r.mustScale(0)
		r.wantLoggedOnce("[WARN]", "protection")
	})
}

func TestRemovedPolicysPoolIsFreedOnceItsWorkHasEnded(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_filter_ignore_drain": "true", "node_drain_deadline": "5h"})
		work := r.runBatch(r.grow(1)[0])
		r.mustScale(0)
		pass(3 * time.Hour)
		if freed := r.log.with("forgetting the pool"); len(freed) > 0 {
			t.Errorf("in mid-drain: %s", freed[0])
		}
		r.nomad.FinishAllocation(work)
		pass(5 * time.Minute)
		r.wantSize(0)
		r.wantLoggedOnce("forgetting the pool")
		r.mustScale(1)
	})
}
