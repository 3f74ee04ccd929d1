package cases

import (
	"fmt"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// killedAtEachWrite scales to wanted, kills the plugin at its first write, and lets check judge what the next
// process makes of it. Then it does so at the second write, and on until a Scale lives to its end.
func killedAtEachWrite(t *testing.T, prepare func(*rig), wanted int, check func(*testing.T, *rig)) {
	const fewestWrites = 4
	for _, kind := range []cloudKind{nova, exo} {
		t.Run(kind.driver().Name, func(t *testing.T) {
			t.Parallel()
			for n, died := 1, true; died; n++ {
				died = false
				t.Run(fmt.Sprint("write ", n), func(t *testing.T) {
					underFakeClock(t, kind, func(t *testing.T, r *rig) {
						r.attachEverything()
						prepare(r)
						r.dieAtWrite(n)
						<-r.beginScale(wanted).done
						if died = r.process.dead.Load(); !died && n <= fewestWrites {
							t.Fatalf("Scale ended after only %d writes", n-1)
						}
						r.restart()
						check(t, r)
					})
				})
			}
		})
	}
}

// wantAllAttached wants every server to have what attachEverything asks for.
func (r *rig) wantAllAttached() {
	r.t.Helper()
	servers, addresses := r.servers(), 0
	switch simulator := r.cloud.(type) {
	case *novasim.Sim:
		addresses = len(simulator.FloatingIPs())
		if members := simulator.Members(); len(members) != len(servers) {
			r.t.Errorf("%d servers have the load-balancer members %v", len(servers), members)
		}
	case *exosim.Sim:
		for _, s := range servers {
			details := simulator.Details(s.ID)
			if addresses += len(details.ElasticIPs); len(details.PrivateNetworks) != 1 || details.ReverseDNS == "" {
				r.t.Errorf("%s lacks an attachment: %+v", s.Name, details)
			}
		}
	}
	if addresses != len(servers) {
		r.t.Errorf("%d servers have %d public addresses", len(servers), addresses)
	}
}

func TestScaleOutKilledAtAnyWriteIsFinished(t *testing.T) {
	killedAtEachWrite(t, func(*rig) {}, 2, func(t *testing.T, r *rig) {
		r.drive(2, time.Minute)
		r.wantReady(2)
		r.wantSize(2)
		r.wantRequests(2, sim.OpCreate)
		r.wantAllAttached()
		r.wantNothingLeftBehind()
	})
}

func TestScaleOutKilledAmongFailedLaunchesLeavesNone(t *testing.T) {
	prepare := func(r *rig) { r.cloud.SetZoneFault(r.cloud.Zones()[0], cloudtest.ZoneSpawnFails) }
	killedAtEachWrite(t, prepare, 1, func(t *testing.T, r *rig) {
		r.drive(1, time.Minute)
		r.wantSize(1)
		r.wantAllAttached()
		r.wantNothingLeftBehind()
	})
}

func twoBusyServers(r *rig) {
	r.set(keys{"stop_first": "true", "node_purge": "true"})
	for _, s := range r.grow(2) {
		r.run(s, nomadsim.JobSpec{StopTakes: 4 * time.Second})
	}
}

func TestScaleInKilledAtAnyWriteIsFinished(t *testing.T) {
	killedAtEachWrite(t, twoBusyServers, 1, func(t *testing.T, r *rig) {
		r.drive(1, 80*time.Second)
		r.wantReady(1)
		r.wantSize(1)
		r.wantAllAttached()
		r.wantNothingLeftBehind()
		if nodes := r.nomad.Nodes(); len(nodes) != 1 {
			t.Errorf("want one node left, got %+v", nodes)
		}
	})
}

func TestScaleInKilledAtAnyWriteIsFinishedOrUndoneWithNoFurtherScale(t *testing.T) {
	killedAtEachWrite(t, twoBusyServers, 1, func(t *testing.T, r *rig) {
		r.tick(80 * time.Second)
		left := len(r.servers())
		r.wantReady(left)
		r.wantAllAttached()
		r.wantNothingLeftBehind()
		if nodes := r.nomad.Nodes(); left == 0 || len(nodes) != left {
			t.Errorf("%d servers are left, with the nodes %+v", left, nodes)
		}
	})
}

func TestUndoKilledAtAnyWriteLeavesNoNodeIneligible(t *testing.T) {
	prepare := func(r *rig) {
		r.set(keys{"node_filter_ignore_drain": "true"})
		r.runBatch(r.grow(1)[0])
		r.mustScale(0)
		pass(time.Second)
	}
	killedAtEachWrite(t, prepare, 1, func(t *testing.T, r *rig) {
		r.drive(1, time.Minute)
		r.wantSize(1)
		r.wantRequests(1, sim.OpCreate)
		r.wantAllAttached()
		r.wantNothingLeftBehind()
	})
}

func TestRefusedDeleteKilledAtAnyWriteEndsWithTheServerInService(t *testing.T) {
	prepare := func(r *rig) {
		r.config["action_timeout"] = "5s"
		r.set(keys{"stop_first": "true"})
		r.cloud.Wire().Intercept(refuseDeletes(r.grow(1)[0]))
	}
	killedAtEachWrite(t, prepare, 0, func(t *testing.T, r *rig) {
		r.tick(70 * time.Second)
		r.wantReady(1)
		r.wantAllAttached()
		r.wantNothingLeftBehind()
	})
}

func TestWorkerStartsNothingOnceStatusStopsYetFinishesARetirement(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.attachEverything()
		r.set(keys{"node_filter_ignore_drain": "true", "join_timeout": "2m", "node_purge": "true"})
		leaving := r.grow(1)[0]
		allocation := r.runBatch(leaving)
		r.mustScale(0)
		dud := r.add(cloudtest.Machine{Labels: r.ourMarks(keys{"na_launch": "v-token"})}, neverJoins)
		r.tick(20 * time.Second)
		r.forgetRequests()

		pass(5 * time.Minute)
		r.nomad.FinishAllocation(allocation)
		pass(time.Minute)
		r.wantServers(dud)
		r.wantRequests(0, sim.OpCreate)
		if left, nodes := r.cloud.Leftovers(), r.nomad.Nodes(); len(left)+len(nodes) > 0 {
			t.Errorf("the retirement left %v and %v", left, nodes)
		}
		r.forgetRequests()
		pass(time.Hour)
		r.wantRequests(0)

		r.tick(30 * time.Second)
		r.wantRequests(1, sim.OpCreate)
	})
}
