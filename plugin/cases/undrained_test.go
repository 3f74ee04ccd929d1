package cases

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// eagerRepair makes the worker as quick to remove a sick server as a policy can.
var eagerRepair = keys{"auto_repair": "true", "unhealthy_timeout": "30s", "join_timeout": "1m"}

func TestServersThatNomadIsCutOffFromAreNotRemoved(t *testing.T) {
	for _, status := range []drain.Status{drain.Down, drain.Disconnected} {
		t.Run(string(status), func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				r.set(eagerRepair)
				servers := r.grow(5)
				for _, s := range servers[:4] {
					r.run(s, nomadsim.JobSpec{})
					r.nomad.SetStatus(s.node, status)
				}
				r.tick(3 * time.Minute)
				r.wantError(r.scale(2), "partition")
				r.drive(2, 2*time.Minute)
				for _, s := range servers[:4] {
					if !r.exists(s) {
						t.Fatalf("%s was deleted", s.Name)
					}
				}
				if r.working() != 2 {
					t.Errorf("want as many at work as are wanted: %s", r.state())
				}
				// Each silent server has had one successor, and only those that were too many have gone.
				r.wantSize(4 + 2)
				r.wantRequests(5+4, sim.OpCreate)
				r.wantRequests(3, sim.OpDrain)
				r.wantRequests(3, sim.OpDelete)
				for _, s := range servers[:4] {
					r.nomad.SetStatus(s.node, drain.Ready)
				}
				r.drive(2, time.Minute)
				r.wantSize(2)
				r.wantNothingLeftBehind()
			})
		})
	}
}

func TestPartitionThatBeginsDuringTheDrainsStopsTheRemovals(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		servers := r.grow(4)
		for _, s := range servers {
			r.runBatch(s)
		}
		r.drive(2, 30*time.Second)
		for _, s := range servers {
			r.nomad.SetStatus(s.node, drain.Down)
		}
		r.drive(2, 3*time.Minute)
		r.wantServers(servers...)
	})
}

func (r *rig) restartAtTheWrongNomad() *nomadsim.Sim {
	wrong := nomadsim.New(r.network)
	r.config["nomad_address"] = wrong.Address()
	r.restart()
	return wrong
}

func TestPluginPointedAtTheWrongNomadRemovesNothing(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig) []server{
		"servers that it saw join": func(r *rig) []server { return r.grow(3) },
		"servers of os-nova":       func(r *rig) []server { return r.seed(3) },
	}, func(t *testing.T, r *rig, fill func(*rig) []server) {
		r.set(eagerRepair)
		servers := fill(r)
		defer r.restartAtTheWrongNomad().Close()
		r.tick(3 * time.Minute)
		r.wantReady(0)
		r.wantLogged("[WARN]", servers[0].Name, "not counted", "Nomad address")
		r.forgetRequests()

		// The server that the agent now buys joins the right Nomad, and may be given work there.
		r.drive(1, 10*time.Minute)
		r.wantError(r.scale(0), "Nomad address")
		r.wantSize(len(servers) + 1)
		r.wantRequests(1, sim.OpCreate)
		r.wantRequests(0, sim.OpStop, sim.OpDelete)
		r.wantNothingLeftBehind()
	})
}

func TestNothingIsRemovedWhileNomadDoesNotAnswer(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(eagerRepair)
		r.guestsAre(neverJoins)
		servers := r.grow(2)
		r.nomad.Wire().Intercept(always(sim.Fault{Drop: true}))
		r.forgetRequests()
		r.tick(3 * time.Minute)
		r.wantNotReady()
		r.wantError(r.scale(0))
		r.wantServers(servers...)
		r.wantNoWrites()
	})
}

func TestServersThatMayHaveJoinedUnrecognisedAreNotRemoved(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(eagerRepair)
		r.guestsAre(unrecognisable)
		servers := r.grow(2)
		r.tick(3 * time.Minute)
		r.wantError(r.scale(0), "id_attribute")
		r.wantServers(servers...)
	})
}

func TestOurOwnServersThatNeverJoinedCanAllBeRemoved(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.guestsAre(neverJoins)
		r.grow(2)
		r.mustScale(0)
		r.wantSize(0)
	})
}

func TestServerThatJoinsAsItIsChosenIsNotDeletedUndrained(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.grow(1)
		r.guestsAre(neverJoins)
		late := r.grow(2)[1]
		r.cloud.Wire().Intercept(once(sim.OpMark, func() {
			late.node = r.join(late.ID)
			r.runBatch(late)
		}))
		r.drive(1, time.Minute)
		r.wantServers(late)
		r.wantNothingLeftBehind()
	})
}

func TestServerThatJoinsAsItIsStoppedIsNotLeftIneligible(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"stop_first": "true", "node_filter_ignore_ineligible": "false"})
		r.grow(1)
		r.guestsAre(func(m cloudtest.Machine, g *guest) {
			neverJoins(m, g)
			drainsOnShutdown(m, g)
		})
		late := r.grow(2)[1]
		r.cloud.Wire().Intercept(once(sim.OpStop, func() { r.join(late.ID) }))
		r.drive(1, 5*time.Minute)
		r.wantSize(1)
		r.wantWorking(1)
		r.wantNothingLeftBehind()
	})
}

func TestNodeWithTheAddressOfAServerThatHasJustGoneIsNotDrainedForIt(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.guestsAre(neverJoins)
		gone := r.grow(1)[0]
		heir := server{node: r.nomad.AddNode(nomadsim.NodeSpec{Hostname: "heir", Class: nodeClass, Address: gone.Address.String()})}
		r.cloud.Wire().Intercept(once(sim.OpMark, func() { r.deleteByHand(gone) }))
		_ = r.scale(0)
		if node := r.node(heir); !node.Eligible {
			t.Errorf("the node is %+v", node)
		}
	})
}

func TestDisconnectedNodeCountsAsAlive(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(eagerRepair)
		s := r.grow(1)[0]
		r.run(s, nomadsim.JobSpec{})
		r.nomad.SetStatus(s.node, drain.Disconnected)
		r.drive(0, 3*time.Minute)
		r.wantServers(s)
	})
}

func TestServerThatDoesNotJoinInTimeIsReplaced(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.attachEverything()
		r.set(keys{"join_timeout": "2m"})
		r.grow(1)
		r.guestsAre(neverJoins)
		dud := r.grow(2)[1]
		r.guestsAre(nil)
		r.drive(2, 100*time.Second)
		r.wantRequests(2, sim.OpCreate)
		for range 12 {
			r.wantReady(2)
			pass(10 * time.Second)
		}
		if r.exists(dud) {
			t.Errorf("%s is still there", dud.Name)
		}
		r.wantSize(2)
		r.wantRequests(3, sim.OpCreate)
		r.wantNothingLeftBehind()
	})
}

func TestReplacingServersThatNeverJoinBacksOffAfterThreeAndSaysWhy(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"join_timeout": "1m"})
		r.interval = 20 * time.Second
		r.guestsAre(neverJoins)
		r.grow(1)
		r.drive(1, 9*time.Minute)
		r.restart()
		r.drive(1, 5*time.Minute)
		r.wantRequests(1+3, sim.OpCreate)
		r.wantLogged("[WARN]", "backs off", "user data")
		r.wantReady(1)

		r.guestsAre(nil)
		r.tickUntil(20*time.Minute, "a successor has taken over", func() bool {
			servers := r.servers()
			return len(servers) == 1 && servers[0].node != ""
		})
	})
}

func TestFailedLaunchOfOSNovaIsDeletedUnlessItsStateIsIgnored(t *testing.T) {
	for ignored, left := range map[string]int{"": 0, "error": 1} {
		t.Run("ignored_states="+ignored, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.cloud.SetZoneFault(r.cloud.Zones()[0], cloudtest.ZoneSpawnFails)
				r.set(keys{r.zonesKey: r.cloud.Zones()[0]})
				r.dieAtWrite(1)
				r.beginScale(1)
				pass(time.Minute)
				failed := r.servers()
				if !slices.ContainsFunc(failed, func(s server) bool { return s.State == cloud.Errored }) {
					t.Fatalf("no launch failed: %v", failed)
				}
				for key := range failed[0].Labels {
					if strings.HasPrefix(key, cloud.MarkPrefix) {
						r.cloud.SetLabel(failed[0].ID, key, "")
					}
				}
				r.config["ignored_states"] = ignored
				r.restart()
				r.wantReady(0)
				r.tick(time.Minute)
				r.wantSize(left)
			})
		})
	}
}

func TestPartitionThatBeginsDuringTheDeleteCheckKeepsTheServer(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		servers := r.grow(3)
		r.tick(time.Minute)
		r.beforeProviderCall(func(method string) {
			if method == "Get" {
				for _, s := range servers {
					r.nomad.SetStatus(s.node, drain.Down)
				}
			}
		})
		r.wantError(r.scale(2), "partition")
		r.wantRequests(0, sim.OpDelete)
	})
}
