package cases

import (
	"net/http"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// outdated seeds a pool, and has the policy replace it.
func (r *rig) outdated(n int, shapes ...func(cloudtest.Machine, *guest)) []server {
	pool := r.seed(n, shapes...)
	r.cloud.PublishImage()
	r.set(onDrift)
	return pool
}

func TestHaltSurvivesARestartAndEndsWithAChange(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig){
		"a new image":  func(r *rig) { r.cloud.PublishImage(); pass(5 * time.Minute) },
		"a new policy": func(r *rig) { r.set(keys{"join_timeout": "2m"}) },
	}, func(t *testing.T, r *rig, change func(*rig)) {
		old := r.outdated(2)
		r.guestsAre(neverJoins)
		// Each failure is in another process.
		for failures := range 3 {
			r.restart()
			r.tickUntil(3*time.Minute, "a successor has come and gone", func() bool {
				r.wantReady(2)
				pass(time.Second)
				return r.requests(sim.OpDelete) > failures
			})
			r.tick(time.Second) // the next look writes the failure down
		}
		r.tick(time.Minute)
		r.wantLoggedOnce("[WARN]", "halted")
		r.wantRequests(3, sim.OpCreate)
		r.wantRequests(0, sim.OpDrain)
		r.wantServers(old...)

		r.guestsAre(nil)
		r.restart()
		r.log.clear()
		r.wantIdle(45 * time.Minute)
		r.wantLoggedOnce("[WARN]", "halted")

		change(r)
		r.wantRolled(old...)
	})
}

// The agent is at work too, and would remove whatever the count shows to be too many.
func TestBadImageHaltsTheRolloutAndCostsNoHealthyNode(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig){
		"wrong class":     func(r *rig) { r.guestsAre(func(_ cloudtest.Machine, g *guest) { g.Class = "other" }) },
		"never ready":     func(r *rig) { r.guestsAre(func(_ cloudtest.Machine, g *guest) { g.Initializing = true }) },
		"no ID attribute": func(r *rig) { r.config["id_attribute"] = "meta.id" },
		"joins ineligible": func(r *rig) {
			r.guestsAre(func(m cloudtest.Machine, g *guest) {
				g.Never = true
				time.AfterFunc(joinTime, func() { r.nomad.SetEligible(r.join(m.ID), false) })
			})
		},
		"does not boot": func(r *rig) {
			for _, zone := range r.cloud.Zones() {
				r.cloud.SetZoneFault(zone, cloudtest.ZoneSpawnFails)
			}
		},
		"cannot be attached": func(r *rig) {
			r.attachEverything()
			r.cloud.Wire().Intercept(always(sim.Fault{Status: http.StatusBadRequest, Body: `{"message": "no"}`}, sim.OpAttach))
		},
	}, func(t *testing.T, r *rig, spoil func(*rig)) {
		old := r.outdated(2, func(m cloudtest.Machine, g *guest) { g.Meta = keys{"id": m.ID} })
		spoil(r)
		r.interval = 35 * time.Second
		r.drive(2, 10*time.Minute)
		r.wantServing(old...)
		r.wantReady(2)
		if len(r.log.with("[WARN]", "halted"))+len(r.log.with("[WARN]", "successor", "cannot be removed")) == 0 {
			t.Error("the log does not say that the rollout stands still")
		}
		if n := r.requests(sim.OpCreate); n == 0 || n > 3 {
			t.Errorf("%d successors were launched, want one to three", n)
		}
	})
}

func TestSuccessorsOfAnEarlierImageDoNotHaltTheNext(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(cloudtest.Machine, *guest){
		"they never join": neverJoins,
		"they join":       func(_ cloudtest.Machine, g *guest) { g.After = 45 * time.Second },
	}, func(t *testing.T, r *rig, earlier func(cloudtest.Machine, *guest)) {
		old := r.outdated(3)
		r.set(keys{"replace_budget": "3"})
		r.guestsAre(earlier)
		r.tick(30 * time.Second)
		r.wantSize(6)

		r.guestsAre(nil)
		r.cloud.PublishImage()
		r.tick(4 * time.Minute)
		r.wantGone(old...)
		r.wantSize(3)
	})
}

func TestOneSuccessorIsOneFailureHoweverOftenItsRemovalIsTried(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		old := r.outdated(1)
		r.guestsAre(neverJoins)
		r.tick(30 * time.Second)
		r.guestsAre(nil)
		r.cloud.Wire().Intercept(always(unavailable, sim.OpMark))
		r.tick(5 * time.Minute)
		r.cloud.Wire().Intercept(nil)
		r.tick(5 * time.Minute)
		r.wantGone(old...)
	})
}

func TestSuccessorThatIsSlowToBeListedIsNotLaunchedTwice(t *testing.T) {
	on(t, exo, func(t *testing.T, r *rig) {
		old := r.outdated(1)
		r.cloud.(*exosim.Sim).SetAppearAfter(time.Minute)
		r.interval = time.Second
		r.tick(30 * time.Second)
		r.wantGone(old...)
		r.wantRequests(1, sim.OpCreate)
	})
}

func TestFullZoneDoesNotHaltTheRollout(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		old := r.outdated(1)
		for _, zone := range r.cloud.Zones() {
			r.cloud.SetZoneFault(zone, cloudtest.ZoneFull)
		}
		r.tick(2 * time.Minute)
		r.wantServing(old...)
		r.cloud.SetZoneFault(r.cloud.Zones()[1], cloudtest.ZoneHealthy)
		r.tickUntil(10*time.Minute, "it is replaced", func() bool { return !r.exists(old[0]) })
	})
}

func TestNodeWhoseWorkCannotMoveDoesNotHaltTheRestOfTheRollout(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		old := r.outdated(2)
		r.set(keys{"require_fit": "true"})
		r.run(old[0], nomadsim.JobSpec{ID: "db", Constraints: []drain.Constraint{{Attribute: "${node.unique.id}", Operator: "=", Value: old[0].node}}})
		r.interval = 20 * time.Second
		r.drive(2, 10*time.Minute)
		r.wantServing(old[0])
		r.wantLogged(old[0].Name, "db.main[")
		r.wantGone(old[1])
		if n := r.requests(sim.OpCreate); n > 4 {
			t.Errorf("%d successors were launched for two servers", n)
		}
	})
}

func TestVetoOfAReplacementIsObeyedWithoutChurn(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		old := r.outdated(1)[0]
		r.runBatch(old)
		r.tickUntil(time.Minute, "it drains", func() bool { return len(r.draining()) == 1 })
		r.nomad.CancelDrain(old.node, false)
		r.interval = time.Minute
		r.drive(1, 20*time.Minute)
		r.wantServers(old)
		r.wantServing(old)
		r.wantRequests(1, sim.OpCreate)
	})
}

func TestScalingGoesOnDuringAReplacement(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.outdated(2)
		r.set(keys{"join_timeout": "15m"})
		r.guestsAre(neverJoins)
		r.tick(30 * time.Second)
		r.wantSize(3)
		r.guestsAre(nil)
		r.grow(3)
		r.wantReady(3)
		r.wantSize(4)
		r.mustScale(0)
		r.tick(30 * time.Second)
		r.wantSize(0)
	})
}

func TestScaleOutGetsTheLastOfTheQuotaBeforeTheNextReplacement(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.outdated(4)
		r.cloud.SetQuota(r.cloud.Quotas()[0], 5)
		r.tickUntil(time.Minute, "the first successor takes it", func() bool { return len(r.servers()) == 5 })
		// The agent asks its APM between Status and Scale.
		for began := time.Now(); r.status().Count < 5 && time.Since(began) < 10*time.Minute; pass(r.interval) {
			pass(100 * time.Millisecond)
			_ = r.scale(5)
		}
		r.wantRequests(1, sim.OpDelete)
		r.wantReady(5)
	})
}

func TestScaleInThatWaitsForADrainSlotChurnsNoSuccessors(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(with(longDrains, keys{"max_concurrent_drains": "1", "node_selector_strategy": "oldest_create_index", "evenly_split_azs": "false"}))
		r.seedBusy(3, time.Hour)
		r.mustScale(2)
		r.cloud.PublishImage()
		r.set(onDrift)
		r.drive(1, 3*time.Minute)
		if n := r.requests(sim.OpCreate); n > 1 {
			t.Errorf("%d successors were launched", n)
		}
	})
}
