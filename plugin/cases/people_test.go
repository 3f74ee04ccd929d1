package cases

import (
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestCancelledDrainIsAVetoForAnHourAcrossRestarts(t *testing.T) {
	for _, c := range []struct {
		name                      string
		keepIneligible, whileDead bool
	}{{"made eligible", false, false}, {"kept ineligible", true, false}, {"while the plugin is dead", false, true}} {
		t.Run(c.name, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				s := r.seed(1)[0]
				allocation := r.runBatch(s)
				r.drive(0, 30*time.Second)
				if c.whileDead {
					r.kill()
				}
				r.nomad.CancelDrain(s.node, c.keepIneligible)
				r.nomad.FinishAllocation(allocation)
				r.forgetRequests()

				r.drive(0, time.Minute)
				r.restart()
				r.interval = 5 * time.Minute
				r.drive(0, 56*time.Minute)
				r.wantServers(s)
				r.wantRequests(0, sim.OpDrain)
				if node := r.node(s); node.Eligible == c.keepIneligible || len(retirementTags(node)) > 0 {
					t.Errorf("want the node as the person left it, without our tags: %+v", node)
				}
				r.drive(0, 11*time.Minute)
				r.wantSize(0)
			})
		})
	}
}

func TestVetoAfterAGiveBackThatFailedHasItsOwnHour(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		s := r.seed(1)[0]
		r.cloud.Wire().Intercept(always(conflict, sim.OpMark, sim.OpDelete))
		call := r.beginScale(0)
		pass(10 * time.Second)
		r.nomad.Wire().Intercept(always(unavailable, sim.OpDrain))
		r.wantError(call.wait(), s.Name)
		r.cloud.Wire().Intercept(nil)
		r.nomad.Wire().Intercept(nil)

		// The drain is complete, so this veto leaves no event, and the sparing of the refusal must not stand in for it.
		pass(30 * time.Minute)
		r.nomad.CancelDrain(s.node, false)
		r.forgetRequests()
		r.interval = 5 * time.Minute
		r.drive(0, 56*time.Minute)
		r.wantServers(s)
		r.wantRequests(0, sim.OpDrain)
		r.drive(0, 15*time.Minute)
		r.wantSize(0)
	})
}

func TestVetoOutlastsASpellAtTheWrongNomad(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		s := r.seed(1)[0]
		allocation := r.runBatch(s)
		r.drive(0, 30*time.Second)
		defer r.restartAtTheWrongNomad().Close()
		r.tick(time.Minute)

		// The person's own drain wipes our claim, so only the server's mark can tell of the veto.
		r.nomad.CancelDrain(s.node, false)
		r.nomad.FinishAllocation(allocation)
		r.nomad.Drain(s.node, drain.Spec{Deadline: time.Minute})
		r.tick(time.Minute)
		r.nomad.SetEligible(s.node, true)
		r.forgetRequests()
		r.tick(time.Minute)
		r.wantRequests(0, sim.OpMark)

		r.config["nomad_address"] = r.nomad.Address()
		r.restart()
		r.interval = 5 * time.Minute
		r.drive(0, 55*time.Minute)
		r.wantServing(s)
		r.wantRequests(0, sim.OpDrain)
		r.drive(0, 15*time.Minute)
		r.wantSize(0)
	})
}

func TestServerKeptWhileItsNodeWasUnknownIsNotDeletedWhenAPersonStopsIt(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		s := r.seed(1)[0]
		allocation := r.runBatch(s)
		r.drive(0, 30*time.Second)
		defer r.restartAtTheWrongNomad().Close()
		r.tick(time.Minute)
		r.nomad.CancelDrain(s.node, false)
		r.nomad.FinishAllocation(allocation)
		r.cloud.SetState(s.ID, cloud.Stopped)
		r.tick(5 * time.Minute)
		r.wantServers(s)
		r.wantRequests(0, sim.OpDelete)
	})
}

func TestVetoedNodeIsSparedAndAnotherGoes(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_selector_strategy": "oldest_create_index"})
		oldest := r.seed(2)[0]
		r.runBatch(oldest)
		r.drive(1, 30*time.Second)
		r.nomad.CancelDrain(oldest.node, false)
		r.drive(1, time.Minute)
		r.wantServers(oldest)
		r.wantServing(oldest)
	})
}

func TestNodeMadeEligibleAfterItsDrainIsNotDeleted(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig, server){
		"and left so": func(r *rig, s server) { r.nomad.SetEligible(s.node, true) },
		"and then ineligible again": func(r *rig, s server) {
			r.nomad.SetEligible(s.node, true)
			r.nomad.SetEligible(s.node, false)
		},
	}, func(t *testing.T, r *rig, veto func(*rig, server)) {
		s := r.seed(1)[0]
		allocation := r.run(s, nomadsim.JobSpec{Type: nomadsim.System, StopTakes: nomadsim.Never})
		r.drive(0, 20*time.Second)
		if r.node(s).Drain != drain.DrainComplete {
			t.Fatalf("the drain is not complete: %+v", r.node(s))
		}
		r.kill()
		veto(r, s)
		r.nomad.FinishAllocation(allocation)
		r.forgetRequests()
		r.drive(0, 3*time.Minute)
		r.wantReady(1)
		r.wantRequests(0, sim.OpDrain, sim.OpDelete)
	})
}

func TestVetoAsTheServerLeavesItsLoadBalancerPutsItBack(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.attachEverything()
		s := r.grow(1)[0]
		r.forgetRequests()
		r.cloud.Wire().Intercept(once(sim.OpRelease, func() { r.nomad.SetEligible(s.node, true) }))
		r.drive(0, time.Minute)
		r.wantServing(s)
		r.wantRequests(1, sim.OpAttach)
	})
}

func TestVetoBetweenTwoTriesOfAStopOrDeleteIsObeyed(t *testing.T) {
	type trouble struct {
		op     sim.Op
		status int
	}
	onBothCloudsWithEach(t, map[string]trouble{
		"stop, 503": {sim.OpStop, 503}, "delete, 503": {sim.OpDelete, 503}, "delete, 429": {sim.OpDelete, 429},
	}, func(t *testing.T, r *rig, given trouble) {
		r.set(keys{"stop_first": strconv.FormatBool(given.op == sim.OpStop)})
		s := r.seed(1)[0]
		var tried atomic.Bool
		r.cloud.Wire().Intercept(func(request sim.Request) sim.Fault {
			if request.Op != given.op || tried.Swap(true) {
				return sim.Fault{}
			}
			r.nomad.SetEligible(s.node, true)
			return sim.Fault{Status: given.status}
		})
		r.wantNoOp(r.scale(0), "vetoed")
		r.wantRequests(1, given.op)
		r.wantServing(s)
	})
}

func TestShutdownByAPersonAfterAFailedDeleteIsNotTakenForOurs(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		s := r.seed(1, drainsOnShutdown)[0]
		r.cloud.Wire().Intercept(always(conflict, sim.OpDelete))
		call := r.beginScale(0)
		pass(10 * time.Second)
		r.nomad.SetEligible(s.node, true)
		r.setStateByHand(s, cloud.Stopped)
		r.cloud.Wire().Intercept(nil)
		_ = call.wait()
		r.tick(5 * time.Minute)
		r.wantServers(s)
		r.wantLogged("keeping server", "its client drained itself")
	})
}

func TestScaleOutWaitsForAServerThatIsBeingGivenBack(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"stop_first": "true", "node_filter_ignore_drain": "true"})
		s := r.seed(1)[0]
		r.cloud.Wire().Intercept(once(sim.OpStop, func() {
			r.nomad.SetEligible(s.node, true)
			r.nomad.Wire().Intercept(always(unavailable, sim.OpReadMeta))
		}))
		r.mustScale(0)
		for began := time.Now(); len(r.log.with("keeping server")) == 0 && time.Since(began) < time.Minute; {
			pass(100 * time.Millisecond)
		}
		r.mustScale(1)
		r.wantServers(s)
	})
}

func TestProtectingADrainingNodeEndsItsDrainWhileTheCloudIsDown(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_filter_ignore_drain": "true"})
		s := r.seed(1)[0]
		r.runBatch(s)
		r.mustScale(0)
		r.cloud.Wire().Intercept(always(unavailable))
		r.nomad.SetMeta(s.node, protectedKey, "true")
		pass(20 * time.Minute)
		if node := r.node(s); !node.Eligible || len(node.Running) != 1 {
			t.Errorf("the node is %+v", node)
		}
	})
}

func TestStaleMarkersDeleteNothing(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		s := r.seed(1)[0]
		r.cloud.SetLabel(s.ID, "na_retiring", "v-scale-in")
		r.nomad.SetMeta(s.node, "unique.autoscaler.state", "drained")
		r.nomad.SetMeta(s.node, "unique.autoscaler.pool", poolName)
		r.wantReady(1)
		r.tick(time.Minute)
		r.wantServing(s)
	})
}

func TestSomeoneElsesDrainIsNeverFinishedForThem(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		servers := r.seed(2)
		allocation := r.runBatch(servers[0])
		r.nomad.Drain(servers[0].node, drain.Spec{})
		r.tick(time.Minute)
		r.wantNotReady()
		r.wantLoggedOnce("not ready", servers[0].Name)
		r.nomad.FinishAllocation(allocation)
		r.drive(2, 3*time.Minute)
		r.wantReady(2)
		r.wantRequests(0, sim.OpDrain, sim.OpDelete)
	})
}

func TestDrainThatAPersonTakesOverIsTheirs(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		s := r.seed(1)[0]
		allocation := r.runBatch(s)
		r.drive(0, 30*time.Second)
		r.nomad.Drain(s.node, drain.Spec{Deadline: time.Hour})
		r.drive(0, 30*time.Second)
		r.nomad.FinishAllocation(allocation)
		r.drive(0, 2*time.Minute)
		r.wantServers(s)
		if r.node(s).Eligible {
			t.Error("the person's drain was undone")
		}
	})
}

func TestDrainThatAPersonOnlyHurriesStaysOurs(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		s := r.seed(1)[0]
		r.runBatch(s)
		r.drive(0, 30*time.Second)
		r.nomad.DrainWithoutMessage(s.node, drain.Spec{Deadline: -1})
		r.drive(0, 30*time.Second)
		r.wantSize(0)
	})
}

func TestHeldNodeIsCountedAndPickedAsThePolicySays(t *testing.T) {
	for mayPick, firstToStay := range map[string]int{"true": 1, "false": 0} {
		t.Run("node_filter_ignore_ineligible "+mayPick, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				r.set(keys{"node_selector_strategy": "oldest_create_index", "node_filter_ignore_ineligible": mayPick})
				servers := r.seed(2)
				r.nomad.SetEligible(servers[0].node, false)
				r.tick(time.Minute)
				r.wantReady(2)
				if mayPick == "true" {
					r.mustScale(1)
				} else {
					r.wantNoOp(r.scale(1), "made it ineligible", "fewer servers would work")
				}
				r.wantServers(servers[firstToStay:]...)
				if r.node(servers[0]).Eligible {
					t.Error("the held node was made eligible")
				}
			})
		})
	}
}

func TestHeldNodeThatIsPickedAndGivenBackStaysIneligible(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig, server){
		"its delete is refused": func(r *rig, s server) {
			r.config["action_timeout"] = "10s"
			r.cloud.Wire().Intercept(refuseDeletes(s))
			_ = r.scale(0)
		},
		"it becomes protected, and the plugin restarts": func(r *rig, s server) {
			r.runBatch(s)
			r.drive(0, 20*time.Second)
			r.kill()
			r.nomad.SetMeta(s.node, "autoscaler.protected", "true")
		},
		"demand returns": func(r *rig, s server) {
			r.set(keys{"node_filter_ignore_drain": "true"})
			r.runBatch(s)
			r.mustScale(0)
			r.mustScale(1)
		},
	}, func(t *testing.T, r *rig, pickAndGiveBack func(*rig, server)) {
		s := r.seed(1)[0]
		r.nomad.SetEligible(s.node, false)
		pickAndGiveBack(r, s)
		r.tick(time.Minute)
		if node := r.node(s); node.Drain == "" || !r.exists(s) || node.Eligible {
			t.Errorf("want it drained, kept and still ineligible; exists: %t, node: %+v", r.exists(s), node)
		}
	})
}

func TestUndoingARetirementUnsetsItsTags(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_filter_ignore_drain": "true"})
		s := r.seed(1)[0]
		r.runBatch(s)
		r.mustScale(0)
		r.tick(20 * time.Second)
		if len(retirementTags(r.node(s))) == 0 {
			t.Fatal("the node was not tagged")
		}
		r.mustScale(1)
		r.wantServing(s)
		if tags := retirementTags(r.node(s)); len(tags) > 0 {
			t.Errorf("tags are left: %v", tags)
		}
	})
}

func TestNodeMetaMergesWithWhatPeopleSet(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		byHand := r.seed(1)[0]
		r.nomad.SetMeta(byHand.node, "rack", "r7")
		r.nomad.SetMeta(byHand.node, "legacy", "yes")
		wantMeta := func(s server, wanted keys) {
			t.Helper()
			for key, value := range wanted {
				if got, set := r.node(s).Meta[key]; got != value || set != (value != "") {
					t.Errorf("%s has %s=%q (set: %t), want %q", s.Name, key, got, set, value)
				}
			}
		}

		r.set(keys{"node_meta": "team=blue,tier=gold"})
		launched := r.grow(2)[1]
		r.tick(30 * time.Second)
		wantMeta(byHand, keys{"team": "blue", "tier": "gold", "rack": "r7", "legacy": "yes"})
		wantMeta(launched, keys{"team": "blue", "tier": "gold"})

		r.restart()
		r.set(keys{"node_meta": "team=red,-legacy"})
		r.tick(30 * time.Second)
		wantMeta(byHand, keys{"team": "red", "tier": "", "rack": "r7", "legacy": ""})

		r.nomad.SetMeta(launched.node, "team", "green")
		r.tick(40 * time.Second)
		wantMeta(launched, keys{"team": "red"})
		r.forgetRequests()
		r.tick(time.Minute)
		r.wantNoWrites()

		delete(r.policy, "node_meta")
		r.tick(30 * time.Second)
		wantMeta(byHand, keys{"team": "", "rack": "r7", "unique.autoscaler.keys": ""})
	})
}

func TestServerStoppedInItsDrainWhoseNodeIsForgottenUnseenIsNotDeleted(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		s := r.seed(1)[0]
		allocation := r.runBatch(s)
		r.drive(0, 30*time.Second)
		r.restart()
		r.nomad.FinishAllocation(allocation)
		r.cloud.SetState(s.ID, cloud.Stopped)
		r.nomad.Purge(s.node)
		r.drive(0, 10*time.Minute)
		r.wantServers(s)
		r.wantRequests(0, sim.OpDelete)
	})
}
