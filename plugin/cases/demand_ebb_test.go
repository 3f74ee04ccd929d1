package cases

import (
	"fmt"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// closedBesideOpen returns a closed server with 4,600 MB free, and an open one with 3,600. Each runs batch work for good.
func (r *rig) closedBesideOpen(more keys) (closed, open server, batch string) {
	r.t.Helper()
	r.byDemand(more)
	servers := r.growFirst(2)
	closed, open = servers[0], servers[1]
	batch = r.run(closed, batchOf(3000))
	r.run(open, batchOf(4000))
	r.follow(130*time.Second, noMax)
	r.wantCordoned(closed)
	r.wantReady(1)
	r.forgetRequests()
	return closed, open, batch
}

func (r *rig) ineligible() []server {
	return lists.Filter(r.servers(), func(s server) bool { return !r.node(s).Eligible })
}

func TestTrickleOfBatchJobsDoesNotKeepABurstsServers(t *testing.T) {
	type row struct {
		every, runsFor time.Duration
		memoryMB       int64
		most           int
	}
	for name, c := range map[string]row{
		"one a minute":       {time.Minute, 3 * time.Second, 100, 1},
		"one every 4 s":      {4 * time.Second, 3 * time.Second, 100, 1},
		"over between looks": {4 * time.Second, time.Second, 100, 1},
		"each fills a node":  {10 * time.Second, 25 * time.Second, 7000, 3},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.byDemand(nil)
				r.nomad.PlaceAsNomad(1)
				r.nomad.AddJob(nomadsim.JobSpec{Type: nomadsim.System})
				r.nomad.Submit(batchOf(7000), 20, 30*time.Second)
				r.follow(time.Minute, noMax)
				r.wantAllPlacedOn(20)
				trickle := func(d time.Duration) {
					for range d / c.every {
						r.nomad.Submit(batchOf(c.memoryMB), 1, c.runsFor)
						if r.nomad.Unplaced() > 0 {
							t.Fatal("a job has to wait")
						}
						pass(1500 * time.Millisecond)
						r.follow(c.every-1500*time.Millisecond, noMax)
					}
				}
				trickle(4 * time.Minute)
				r.wantSize(c.most)
				trickle(5 * time.Minute)
				r.wantSize(c.most)
				r.wantRequests(20, sim.OpCreate)
			})
		})
	}
}

func TestRecurringJobKeepsTheOnlyServerThatCanRunIt(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.byDemand(nil)
		servers := r.growFirst(2)
		choosy := batchOf(100)
		choosy.Constraints = []drain.Constraint{{Attribute: "${node.unique.id}", Operator: "=", Value: servers[0].node}}
		for range 4 {
			r.nomad.Submit(choosy, 1, 3*time.Second)
			r.follow(20*time.Second, noMax)
			if r.exists(servers[1]) {
				// This has the other server needed, and its timer free to pass on.
				r.runFor(servers[1], 3*time.Second)
			}
			r.follow(70*time.Second, noMax)
		}
		r.wantServing(servers[0])
		r.wantRequests(2, sim.OpCreate)
	})
}

func TestPeriodicSysbatchJobKeepsNoServer(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.byDemand(nil)
		servers := r.growFirst(3)
		for range 9 {
			job := r.nomad.AddJob(nomadsim.JobSpec{Type: nomadsim.SysBatch, NoBridge: true})
			for _, s := range servers {
				if r.exists(s) && r.node(s).Eligible {
					r.nomad.AddAllocation(nomadsim.AllocationSpec{Job: job, NodeID: s.node, RunsFor: 25 * time.Second})
				}
			}
			r.follow(20*time.Second, noMax)
		}
		r.wantSize(0)
	})
}

func TestClosedNodeGoesOnceItsBatchWorkHasEnded(t *testing.T) {
	onBothCloudsWithEach(t, map[string]bool{"one process": false, "restarted while closed": true}, func(t *testing.T, r *rig, restart bool) {
		closed, open, batch := r.closedBesideOpen(keys{"node_drain_deadline": "1m"})
		if restart {
			r.restart()
		}
		r.follow(4*time.Minute, noMax)
		r.wantCordoned(closed)
		r.nomad.FinishAllocation(batch)
		r.follow(time.Minute, noMax)
		r.wantServers(open)
	})
}

func TestWaitingWorkReopensAClosedNodeInOneEvaluation(t *testing.T) {
	onBothCloudsWithEach(t, map[string]bool{"one process": false, "restarted while closed": true}, func(t *testing.T, r *rig, restart bool) {
		closed, _, _ := r.closedBesideOpen(nil)
		if restart {
			r.restart()
		}
		r.nomad.Submit(batchOf(4000), 1, 0)
		r.follow(r.interval, noMax)
		r.wantAllPlacedOn(2)
		r.follow(time.Minute, noMax)
		r.wantServing(closed)
		r.wantRequests(0, sim.OpCreate)
		if spared := r.labelOf(closed, "na_spared_until"); spared != "" {
			t.Error("the reopening was taken for a veto")
		}
	})
}

func TestClosedNodeIsReopenedOnceItsWorkWouldNoLongerFitElsewhere(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		closed, _, batch := r.closedBesideOpen(nil)
		r.nomad.Submit(batchOf(3000), 1, 0)
		r.follow(10*time.Second, noMax)
		r.nomad.FinishAllocation(batch)
		r.follow(100*time.Second, noMax)
		r.wantServing(closed)
	})
}

func TestClosedNodeIsReopenedOnlyForWorkThatItHasRoomFor(t *testing.T) {
	type row struct {
		memoryMB             int64
		count, most          int
		creates, stillClosed int
	}
	for name, c := range map[string]row{
		"too large for it":          {6000, 1, noMax, 1, 1},
		"more than it holds":        {4000, 2, noMax, 1, 0},
		"it counts against max":     {6000, 1, 2, 0, 0},
		"max has room beside it":    {6000, 1, 3, 1, 1},
		"max has room for only one": {6000, 2, 3, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.closedBesideOpen(nil)
				r.nomad.Submit(batchOf(c.memoryMB), c.count, 0)
				r.follow(r.interval, c.most)
				r.wantRequests(c.creates, sim.OpCreate)
				r.follow(time.Minute, c.most)
				r.wantRequests(c.creates, sim.OpCreate)
				if closed := r.ineligible(); len(closed) != c.stillClosed {
					t.Errorf("%v are closed, want %d", namesOf(closed), c.stillClosed)
				}
			})
		})
	}
}

func TestAnotherPoolBuysNothingForWorkThatAClosedNodeHasRoomFor(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		closed, _, _ := r.closedBesideOpen(nil)
		pools := []keys{with(r.policy, keys{"pool_name": "preferred", "name_prefix": "preferred-", "priority": "90"}), r.policy}
		r.followEach(10*time.Second, pools...)
		r.nomad.Submit(batchOf(4000), 1, 0)
		r.followEach(20*time.Second, pools...)
		r.wantServing(closed)
		r.wantRequests(0, sim.OpCreate)
	})
}

func TestClosedNodesTakeNoDrainSlotAndTheRestKeepRoomForTheirWork(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.byDemand(keys{"max_concurrent_drains": "1"})
		for _, s := range r.growFirst(6) {
			r.run(s, batchOf(3000))
		}
		for _, d := range []time.Duration{130 * time.Second, 5 * time.Minute} {
			r.follow(d, noMax)
			r.wantReady(3)
			r.wantSize(6)
		}
	})
}

func TestPersonsClosingIsNeverTakenForOurs(t *testing.T) {
	closings := map[string]func(*nomadsim.Sim, string){
		"ineligible": func(nomad *nomadsim.Sim, id string) { nomad.SetEligible(id, false) },
		"draining":   func(nomad *nomadsim.Sim, id string) { nomad.Drain(id, drain.Spec{}) },
	}
	wantLeftAlone := func(r *rig, s server) {
		r.t.Helper()
		r.nomad.Submit(batchOf(4000), 1, 0)
		r.follow(time.Minute, noMax)
		r.restart()
		r.follow(time.Minute, noMax)
		if r.node(s).Eligible {
			r.t.Error("the node has been made eligible")
		}
		r.wantAllPlacedOn(3)
	}
	for name, closeIt := range closings {
		t.Run(name+" before", func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.byDemand(nil)
				servers := r.growFirst(2)
				r.run(servers[0], batchOf(3000))
				r.run(servers[1], batchOf(4000))
				closeIt(r.nomad, servers[0].node)
				r.follow(3*time.Minute, noMax)
				r.wantRequests(0, sim.OpDrain)
				wantLeftAlone(r, servers[0])
			})
		})
		t.Run(name+" after a reopening", func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				closed, _, _ := r.closedBesideOpen(nil)
				job := r.nomad.Submit(batchOf(4000), 1, 0)
				r.follow(10*time.Second, noMax)
				r.wantServing(closed)
				r.nomad.StopJob(job)
				closeIt(r.nomad, closed.node)
				wantLeftAlone(r, closed)
			})
		})
	}
	t.Run("draining while closed", func(t *testing.T) {
		on(t, nova, func(t *testing.T, r *rig) {
			closed, _, _ := r.closedBesideOpen(nil)
			r.nomad.Drain(closed.node, drain.Spec{})
			wantLeftAlone(r, closed)
		})
	})
}

func TestClosingOrReopeningKilledAtAnyWriteLeavesNoNodeClosedForGood(t *testing.T) {
	for n := 1; n <= 5; n++ {
		t.Run(fmt.Sprint("closing, write ", n), func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.byDemand(nil)
				servers := r.growFirst(2)
				batch := r.run(servers[0], batchOf(3000))
				r.run(servers[1], batchOf(4000))
				r.follow(118*time.Second, noMax)
				r.tick(4 * time.Second)
				if wanted, err := r.plugin().Demand(poolName); wanted != 1 {
					t.Fatalf("Demand = %d, %v", wanted, err)
				}
				r.dieAtWrite(n)
				<-r.beginScale(1).done
				r.restart()
				r.follow(150*time.Second, noMax)
				r.wantCordoned(servers[0])
				r.nomad.FinishAllocation(batch)
				r.follow(time.Minute, noMax)
				r.wantServers(servers[1])
			})
		})
		t.Run(fmt.Sprint("reopening, write ", n), func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.closedBesideOpen(nil)
				r.nomad.Submit(batchOf(4000), 1, 0)
				r.status()
				if wanted, err := r.plugin().Demand(poolName); wanted != 2 {
					t.Fatalf("Demand = %d, %v", wanted, err)
				}
				r.dieAtWrite(n)
				<-r.beginScale(2).done
				if !r.process.dead.Load() && n <= 3 {
					t.Fatalf("Scale ended after only %d writes", n-1)
				}
				r.restart()
				r.follow(time.Minute, noMax)
				if waiting := r.nomad.Unplaced(); waiting > 0 {
					t.Errorf("%d allocations still wait", waiting)
				}
				r.wantNothingLeftBehind()
			})
		})
	}
}

func TestServicesMoveBesideBatchWorkOnlyIfThatIsShortAndTheyMay(t *testing.T) {
	type row struct {
		// runsFor is that of a job which comes every 20 s. With 0, there is one that never ends.
		runsFor      time.Duration
		mayInterrupt bool
		left         int
	}
	for name, c := range map[string]row{
		"batch work that lasts":     {0, true, 2},
		"short jobs that overlap":   {30 * time.Second, true, 1},
		"a service of one, besides": {30 * time.Second, false, 2},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.byDemand(keys{"may_interrupt": fmt.Sprint(c.mayInterrupt)})
				servers := r.growFirst(2)
				r.anchor(servers[1])
				r.run(servers[0], needing(1000))
				r.follow(time.Minute/2, noMax)
				for i := range 17 {
					if r.exists(servers[0]) && r.node(servers[0]).Eligible && (c.runsFor > 0 || i == 0) {
						r.runFor(servers[0], c.runsFor)
					}
					r.follow(20*time.Second, noMax)
				}
				r.wantAllPlacedOn(c.left)
				if c.left == 2 {
					r.wantRequests(0, sim.OpDrain)
				}
			})
		})
	}
}

func TestLastingBatchWorkIsNotKeptClosedBesideAnIdleServer(t *testing.T) {
	for name, keeps := range map[string]keys{"min_size": {"min_size": "1"}, "headroom": {"headroom": "count=1,memory=500"}, "nothing": nil} {
		t.Run("kept by "+name, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.byDemand(keeps)
				servers := r.growFirst(2)
				r.run(servers[0], batchOf(3000))
				other := r.run(servers[1], batchOf(4000))
				r.follow(130*time.Second, noMax)
				r.wantCordoned(servers[0])
				r.nomad.FinishAllocation(other)
				r.follow(5*time.Minute, noMax)
				r.wantServers(servers[0])
				r.wantRequests(2, sim.OpCreate)
			})
		})
	}
}
