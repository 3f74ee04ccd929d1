package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

var longDrains = keys{"node_filter_ignore_drain": "true", "node_drain_deadline": "2h"}

// seedBusy adds servers whose batch work ends after this long.
func (r *rig) seedBusy(n int, runsFor time.Duration) []server {
	pool, job := r.seed(n), r.nomad.AddJob(nomadsim.JobSpec{Type: nomadsim.Batch})
	for _, s := range pool {
		r.nomad.AddAllocation(nomadsim.AllocationSpec{Job: job, NodeID: s.node, RunsFor: runsFor})
	}
	return pool
}

func (r *rig) wantDraining(n int) {
	r.t.Helper()
	if got := r.draining(); len(got) != n {
		r.t.Errorf("%v are draining, want %d", namesOf(got), n)
	}
}

func TestMaxConcurrentDrainsIsUsedAndNeverPassed(t *testing.T) {
	onBothCloudsWithEach(t, map[string]string{"number": "2", "percentage": "30%"}, func(t *testing.T, r *rig, limit string) {
		r.set(keys{"max_concurrent_drains": limit})
		for _, s := range r.seed(6) {
			r.runBatch(s)
		}
		r.set(keys{"node_drain_deadline": "3s"})
		most := 0
		call := r.beginScale(1)
		for began := time.Now(); !call.returned() && time.Since(began) < 5*time.Minute; pass(time.Second) {
			most = max(most, len(r.draining()))
		}
		if err := call.wait(); err != nil || most != 2 {
			t.Errorf("Scale = %v with at most %d drains at once, want 2", err, most)
		}
		r.wantSize(1)
	})
}

func TestMaxConcurrentDrainsHoldsAcrossCallsAndRestarts(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(with(longDrains, keys{"max_concurrent_drains": "2"}))
		r.seedBusy(5, 2*time.Minute)
		for range 2 {
			r.drive(1, 30*time.Second)
			r.wantDraining(2)
			r.restart()
		}
		r.drive(1, 2*time.Minute)
		r.wantSize(1)
		r.wantNothingLeftBehind()
	})
}

func TestScaleInReturnsOnceDrainsBeginAndTheWorkerFinishesThem(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(longDrains)
		r.seedBusy(4, 30*time.Second)
		call := r.beginScale(2)
		if err := call.wait(); err != nil || call.took > time.Second {
			t.Errorf("Scale = %v after %s, want it to return at once", err, call.took)
		}
		for _, restart := range []bool{false, true, false} {
			if restart {
				r.restart()
			}
			r.wantNoOp(r.scale(2))
			r.wantReady(2)
			r.wantDraining(2)
		}
		r.mustScale(1)
		r.wantRequests(3, sim.OpDrain)
		r.tick(time.Minute)
		r.wantSize(1)
		r.wantNothingLeftBehind()
	})
}

func TestOverlappingScaleInsDrainOnlyTheDifference(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(longDrains)
		r.seedBusy(4, time.Hour)
		r.cloud.Wire().SetLatency(50 * time.Millisecond)
		for _, call := range []*scaleCall{r.beginScale(2), r.beginScale(2), r.beginScale(2)} {
			if err := call.wait(); err != nil && !isNoOp(err) {
				t.Error(err)
			}
		}
		r.wantRequests(2, sim.OpDrain)
	})
}

func TestDemandTakesDrainsBackBeforeAnyServerIsBought(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig){
		"same process":          func(*rig) {},
		"straight after a kill": func(r *rig) { r.restart() },
		"once they are resumed": func(r *rig) { r.restart(); r.tick(2 * time.Second) },
	}, func(t *testing.T, r *rig, meanwhile func(*rig)) {
		r.set(longDrains)
		work := map[string]server{}
		for _, s := range r.seed(4) {
			work[r.runBatch(s)] = s
		}
		r.mustScale(1)
		r.tick(2 * time.Second)
		meanwhile(r)

		call := r.beginScale(3)
		if err := call.wait(); err != nil || call.took > time.Second {
			t.Errorf("Scale = %v after %s, want capacity within a second", err, call.took)
		}
		r.wantReady(3)
		r.wantDraining(1)
		r.wantRequests(0, sim.OpCreate)

		r.beforeProviderCall(func(method string) {
			if method == "Create" {
				r.wantDraining(0)
			}
		})
		r.grow(5)
		r.wantRequests(1, sim.OpCreate)
		r.wantNothingLeftBehind()
		for id, s := range work {
			if running := r.node(s).Running; len(running) != 1 || running[0].ID != id {
				t.Errorf("%s has lost its work", s.Name)
			}
		}

		// Taking a drain back is no veto.
		r.mustScale(0)
		r.wantReady(0)
	})
}

func TestDrainIsTakenBackWhileNothingCanBeLaunched(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(with(longDrains, keys{r.imageKey: "no-such-image"}))
		pool := r.seedBusy(2, time.Hour)
		r.wantError(r.scale(3), "no-such-image")
		r.mustScale(1)
		r.mustScale(2)
		r.wantServing(pool...)
	})
}

func TestOnlyOurScaleInDrainsAreTakenBack(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(with(longDrains, onDrift))
		theirs := r.seedBusy(1, time.Hour)[0]
		r.nomad.Drain(theirs.node, drain.Spec{})
		r.runBatch(r.add(cloudtest.Machine{Image: "outdated"}))
		r.tickUntil(time.Minute, "the outdated one drains", func() bool { return len(r.draining()) == 2 })
		r.grow(3)
		r.wantDraining(2)
		r.wantSize(4)
	})
}

func TestMinSizeStartsAnEmptyPoolAndHoldsIt(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"min_size": "3"})
		r.tick(30 * time.Second)
		r.wantZones(1, 1, 1)
		r.wantReady(3)

		r.deleteByHand(r.servers()[0])
		r.restart()
		r.tick(time.Minute)
		r.wantZones(1, 1, 1)
		r.wantRequests(4, sim.OpCreate)

		r.grow(4)
		r.mustScale(0)
		r.wantNoOp(r.scale(0), "min_size")
		r.wantSize(3)
	})
}

func TestMinSizeTakesDrainsBack(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(longDrains)
		pool := r.seedBusy(2, time.Hour)
		r.mustScale(0)
		r.set(keys{"min_size": "2"})
		r.tick(30 * time.Second)
		r.wantServers(pool...)
		r.wantServing(pool...)
	})
}

func TestMinSizeBacksOffWhileLaunchesFail(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"min_size": "1", r.zonesKey: r.cloud.Zones()[0]})
		r.cloud.SetZoneFault(r.cloud.Zones()[0], cloudtest.ZoneFull)
		r.tick(5 * time.Minute)
		if n := r.requests(sim.OpCreate); n < 2 || n > 5 {
			t.Errorf("%d creates in 30 ticks, want a few", n)
		}
		r.cloud.SetZoneFault(r.cloud.Zones()[0], cloudtest.ZoneHealthy)
		r.tickUntil(10*time.Minute, "the pool is topped up", func() bool { return r.inService() == 1 })
		r.wantSize(1)
	})
}
