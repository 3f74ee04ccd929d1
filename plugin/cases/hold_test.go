package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const holdsFolder = "holds"

func (r *rig) keepHolds() { r.config["state_path"] = holdsFolder }

// hold writes the record as the commands pause and empty do, or with no kind as resume does.
func (r *rig) hold(kind string) {
	items := keys{"format": "1", "pool": poolName}
	if kind != "" {
		items["hold"] = `{"kind": "` + kind + `", "by": "ann@desk", "at": "2000-01-01T00:00:00Z"}`
	}
	r.nomad.SetVariable(holdsFolder+"/"+poolName, items)
}

func (r *rig) wantNothingStarted() {
	r.t.Helper()
	r.wantRequests(0, sim.OpCreate, sim.OpDrain, sim.OpDelete)
}

func TestPausedPoolStartsNothingUntilItIsResumed(t *testing.T) {
	// A later release may know more kinds of hold.
	onBothCloudsWithEach(t, map[string]string{"paused": "paused", "unknown kind": "frozen"}, func(t *testing.T, r *rig, kind string) {
		r.keepHolds()
		r.set(with(onDrift, keys{"min_size": "4", "auto_repair": "true", "unhealthy_timeout": "1m", "replace_budget": "3"}))
		drifted, sick, named := r.add(cloudtest.Machine{Image: "outdated"}), r.add(cloudtest.Machine{}), r.add(cloudtest.Machine{})
		r.setStateByHand(sick, cloud.Stopped)
		r.ask("retire", named)
		r.hold(kind)
		r.drive(6, 3*time.Minute)
		r.restart()
		r.drive(0, 3*time.Minute)
		r.wantNothingStarted()
		r.wantReady(3)
		for _, err := range r.results {
			r.wantNoOp(err, "paused by ann@desk since 2000-01-01")
		}
		r.wantLogged("paused by ann@desk")

		r.hold("")
		r.tickUntil(5*time.Minute, "all is made up for", func() bool { return !r.exists(drifted) && !r.exists(sick) && !r.exists(named) })
		r.tick(time.Minute)
		r.wantWorking(4)
	})
}

func TestScaleSeesAPauseThatNoStatusHasSeen(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepHolds()
		r.seed(1)
		r.wantReady(1)
		r.hold("paused")
		r.wantNoOp(r.scale(2), "paused")
		r.wantNothingStarted()
	})
}

func TestPauseEndsAScaleOutThatIsUnderWay(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepHolds()
		r.interval = time.Second
		for _, zone := range r.cloud.Zones() {
			r.cloud.SetZoneFault(zone, cloudtest.ZoneSpawnFails)
		}
		call := r.beginScale(1)
		r.tickUntil(time.Minute, "the first create is sent", func() bool { return r.requests(sim.OpCreate) > 0 })
		r.hold("paused")
		r.wantError(call.wait(), "paused by ann@desk")
		r.wantRequests(1, sim.OpCreate)
	})
}

func TestPauseLetsADrainFinishAndStartsNoQueuedOne(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepHolds()
		r.set(keys{"max_concurrent_drains": "1"})
		work := map[string]string{}
		for _, s := range r.seed(3) {
			work[s.ID] = r.runBatch(s)
		}
		call := r.beginScale(0)
		r.tickUntilDraining(1)
		r.hold("paused")
		r.nomad.FinishAllocation(work[r.draining()[0].ID])
		r.wantError(call.wait(), "removed 1 of the 3", "paused")
		r.wantSize(2)
		r.wantNothingLeftBehind()
	})
}

func TestEmptiedPoolStaysAtZeroUntilItIsResumed(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepHolds()
		r.attachEverything()
		r.set(keys{"min_size": "3", "auto_repair": "true", "max_concurrent_drains": "1", "node_selector_strategy": "empty"})
		pool := r.grow(3)
		r.roomElsewhere()
		r.run(pool[0], nomadsim.JobSpec{})
		r.setStateByHand(pool[1], cloud.Stopped)
		r.ask("replace", pool[2])
		r.tickUntil(time.Minute, "a successor is launched", func() bool { return len(r.servers()) == 4 })
		r.forgetRequests()

		r.hold("empty")
		r.drive(3, 20*time.Second)
		r.restart()
		r.drive(3, 5*time.Minute)
		r.wantReady(0)
		r.wantSize(0)
		r.wantRequests(0, sim.OpCreate)
		r.wantNothingLeftBehind()
		r.wantLogged("draining node", "reason=empty")

		r.hold("")
		r.tickUntil(2*time.Minute, "min_size holds again", func() bool { return r.working() == 3 })
	})
}

func TestEmptiedPoolBuysForNoWorkAndKeepsWhatIsProtected(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepHolds()
		r.byDemand(nil)
		kept := r.growFirst(2)[0]
		r.cloud.SetLabel(kept.ID, cloud.ProtectedMark, "true")
		r.hold("empty")
		r.tick(time.Minute)
		r.nomad.Submit(needing(7000), 3, 0)
		r.follow(time.Minute, noMax)
		r.wantServers(kept)
		r.wantRequests(2, sim.OpCreate)
		r.wantLoggedOnce(kept.Name, "is not retired yet", cloud.ProtectedMark)

		r.hold("")
		r.follow(time.Minute, noMax)
		r.wantAllPlacedOn(3)
	})
}

func TestResumeTakesBackTheDrainsOfEmpty(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepHolds()
		r.set(keys{"min_size": "2"})
		pool := r.seed(2)
		r.runBatch(pool[0])
		r.runBatch(pool[1])
		r.hold("empty")
		r.tickUntilDraining(2)
		r.hold("")
		r.tick(time.Minute)
		r.wantServing(pool...)
		r.wantRequests(0, sim.OpCreate)
	})
}

func TestRecordThatCannotBeRead(t *testing.T) {
	outage := func(r *rig) { r.nomad.Wire().Intercept(always(unavailable, sim.OpReadVariable)) }
	denial := func(r *rig) { r.nomad.SetToken(nomadsim.Token{NoVariables: true}) }
	damage := func(r *rig) { r.nomad.SetVariable(holdsFolder+"/"+poolName, keys{"format": "1", "hold": "yes"}) }
	type variant struct {
		// before is the hold that this process has read. It has read none if that is nil.
		before *string
		fault  func(*rig)
		grows  bool
	}
	onBothCloudsWithEach(t, map[string]variant{
		"outage after a pause":  {new("paused"), outage, false},
		"denial after a pause":  {new("paused"), denial, false},
		"outage after no hold":  {new(""), outage, true},
		"outage from the start": {nil, outage, false},
		"damage from the start": {nil, damage, false},
		"denial from the start": {nil, denial, true},
	}, func(t *testing.T, r *rig, v variant) {
		r.keepHolds()
		r.seed(1)
		if v.before != nil {
			r.hold(*v.before)
			r.tick(time.Second)
		}
		v.fault(r)
		r.drive(2, 2*time.Minute)
		if grew := len(r.servers()) == 2; grew != v.grows {
			t.Errorf("grew: %t, want %t", grew, v.grows)
		}
		r.wantLoggedOnce("[WARN]", "cannot read the pool's record, so")

		r.nomad.Wire().Intercept(nil)
		r.nomad.SetToken(nomadsim.Token{})
		r.hold("")
		r.drive(2, time.Minute)
		r.wantWorking(2)
	})
}

func TestWorkOfARetiredServerBuysItsRoom(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.byDemand(nil)
		busy := r.growFirst(1)[0]
		r.run(busy, needing(5000))
		r.ask("retire", busy)
		r.follow(4*time.Minute, noMax)
		if r.exists(busy) {
			t.Errorf("%s is still there", busy.Name)
		}
		r.wantAllPlacedOn(1)
		r.wantRequests(2, sim.OpCreate)
	})
}

func TestWorkOfAnEmptiedPoolBuysItsRoomInTheNext(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepHolds()
		r.byDemand(nil)
		r.run(r.growFirst(1)[0], needing(5000))
		r.hold("empty")
		for range 120 {
			for _, pool := range []string{poolName, "zone-two"} {
				r.set(keys{"pool_name": pool, "name_prefix": pool + "-"})
				r.follow(time.Second, noMax)
			}
		}
		if left := r.cloud.Machines(); len(left) != 1 || left[0].Pool != "zone-two" || r.nomad.Unplaced() > 0 {
			t.Errorf("%d allocations wait, and the cloud has %v", r.nomad.Unplaced(), left)
		}
		r.wantRequests(2, sim.OpCreate)
	})
}
