package cases

import (
	"fmt"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// followWith is follow, and does this to each node once it has been there so long.
func (r *rig) followWith(d, after time.Duration, do func(nodeID string)) {
	joined := map[string]time.Time{}
	for range d / r.interval {
		r.follow(r.interval, noMax)
		for _, node := range r.nomad.Nodes() {
			if _, seen := joined[node.ID]; !seen {
				joined[node.ID] = time.Now()
			}
			if time.Since(joined[node.ID]) == after {
				do(node.ID)
			}
		}
	}
}

func TestMetadataThatComesLateBuysOneServerForEachJob(t *testing.T) {
	onBothClouds(t, func(_ *testing.T, r *rig) {
		r.byDemand(nil)
		for jobs := 1; jobs <= 4; jobs++ {
			r.nomad.Submit(whole("${meta.ready}", "yes"), 1, 0)
			r.followWith(4*time.Minute, time.Minute, func(nodeID string) { r.nomad.SetMeta(nodeID, "ready", "yes") })
			r.wantAllPlacedOn(jobs)
			r.wantRequests(jobs, sim.OpCreate)
		}
	})
}

func TestNodeThatJoinsIneligibleIsWaitedFor(t *testing.T) {
	onBothClouds(t, func(_ *testing.T, r *rig) {
		r.byDemand(nil)
		r.interval = 10 * time.Second
		r.guestsAre(func(_ cloudtest.Machine, g *guest) { g.Ineligible = true })
		r.nomad.Submit(needing(100), 1, 0)
		r.followWith(6*time.Minute, 5*time.Minute, func(nodeID string) { r.nomad.SetEligible(nodeID, true) })
		r.wantAllPlacedOn(1)
		r.wantRequests(1, sim.OpCreate)
	})
}

func TestMetadataSetByHandOnOneNodeCostsAFewTrialsAndIsExplained(t *testing.T) {
	onBothClouds(t, func(_ *testing.T, r *rig) {
		r.byDemand(keys{"scale_in_after": "10m"})
		r.interval = 30 * time.Second
		r.nomad.SetMeta(r.growFirst(1)[0].node, "licensed", "yes")
		r.follow(time.Minute, noMax)
		r.nomad.Submit(whole("${meta.licensed}", "yes"), 20, 0)
		r.forgetRequests()
		for range 3 * 60 {
			r.follow(time.Minute, noMax)
			r.wantAtMost("servers", len(r.servers()), 1+3)
		}
		r.wantAtMost("creates", r.requests(sim.OpCreate), 5)
		r.wantLogged("[WARN]", "no server is bought", "meta.licensed")
	})
}

func TestWorkThatNomadNeverPlacesBacksOffWhileOtherWorkIsBoughtFor(t *testing.T) {
	onBothClouds(t, func(_ *testing.T, r *rig) {
		r.byDemand(nil)
		r.interval = 10 * time.Second
		for i := range 40 {
			r.nomad.Submit(nomadsim.JobSpec{ID: fmt.Sprintf("mesh/dispatch-%d-0a1b", i), Type: nomadsim.Batch, NoBridge: true, Resources: drain.Resources{CPU: 50, MemoryMB: 50}}, 1, 0)
		}
		// As under the spread scheduler, no node is ever empty.
		stop := r.scheduler()
		r.follow(10*time.Minute, noMax)
		stop()
		r.wantRequests(1, sim.OpCreate)
		r.wantLogged("[WARN]", "mesh/", "did not take it")
		r.nomad.Submit(needing(7500), 5, 0)
		r.follow(time.Minute, noMax)
		r.wantRequests(6, sim.OpCreate)
	})
}

// twoPools returns the agent for the rig's pool and for one of lower priority, whose servers' names begin with spill.
func (r *rig) twoPools() (follow func(time.Duration)) {
	r.byDemand(nil)
	r.interval = 5 * time.Second
	pools := []keys{with(r.policy, keys{"pool_name": "spill", "name_prefix": "spill-", "priority": "10"}), r.policy}
	return func(d time.Duration) {
		for range d / r.interval / 2 {
			for _, r.policy = range pools {
				r.follow(r.interval, noMax)
			}
		}
	}
}

func TestWorkThatThePreferredPoolFailsGoesToTheNext(t *testing.T) {
	type row struct {
		spoil  func(*guest)
		within time.Duration
	}
	onBothCloudsWithEach(t, map[string]row{
		"its servers never join":      {func(g *guest) { g.Never = true }, 17 * time.Minute},
		"its nodes lack the metadata": {func(g *guest) { g.Meta = nil }, 15 * time.Minute},
	}, func(t *testing.T, r *rig, c row) {
		follow := r.twoPools()
		r.guestsAre(func(m cloudtest.Machine, g *guest) {
			if g.Meta = (keys{"role": "ci"}); m.Pool == poolName {
				c.spoil(g)
			}
		})
		r.nomad.Submit(whole("${meta.role}", "ci"), 2, 0)
		follow(c.within)
		if waiting, spilt := r.nomad.Unplaced(), len(r.Servers("spill")); waiting > 0 || spilt != 2 {
			t.Errorf("%d allocations wait, and the next pool has %d servers", waiting, spilt)
		}
	})
}

// atDefaultPace has servers stay for as long as they do by default.
func (r *rig) atDefaultPace() {
	r.byDemand(keys{"scale_in_after": "10m"})
	r.interval = 30 * time.Second
}

// unplaceable returns a job that needs a node to itself, and something that the plugin cannot see.
func unplaceable(id string) nomadsim.JobSpec {
	return nomadsim.JobSpec{ID: id, Type: nomadsim.Batch, NoBridge: true, Resources: drain.Resources{MemoryMB: 6000}}
}

func dispatchID(number int) string { return fmt.Sprintf("ci/dispatch-%d-0a1b", number) }

func TestBrakeHoldsForNodesThatNothingMakesEligible(t *testing.T) {
	on(t, nova, func(_ *testing.T, r *rig) {
		r.atDefaultPace()
		r.guestsAre(func(_ cloudtest.Machine, g *guest) { g.Ineligible = true })
		r.nomad.Submit(needing(6000), 5, 0)
		r.follow(3*time.Hour, noMax)
		r.wantAtMost("creates", r.requests(sim.OpCreate), 5+3)
		r.wantLogged("[WARN]", "did not take it")

		r.guestsAre(func(cloudtest.Machine, *guest) {})
		r.follow(2*time.Hour, noMax)
		r.wantAllPlacedOn(5)
	})
}

func TestBrakeHoldsThoughShortJobsLandOnEveryTrial(t *testing.T) {
	on(t, nova, func(_ *testing.T, r *rig) {
		r.atDefaultPace()
		r.interval = 20 * time.Second
		job := needing(100)
		job.NoBridge = true // the simulator does not judge a regexp
		job.Constraints = []drain.Constraint{{Attribute: "${attr.unique.network.ip-address}", Operator: "regexp", Value: "^172[.]31[.]"}}
		r.nomad.Submit(job, 1, 0)
		for range time.Hour / r.interval {
			// The spread scheduler gives the next job to the emptiest node.
			for _, s := range r.servers() {
				if s.node != "" && r.node(s).Eligible {
					r.runFor(s, 25*time.Second)
				}
			}
			r.follow(r.interval, noMax)
		}
		r.wantAtMost("creates", r.requests(sim.OpCreate), 4)
	})
}

func TestBrakeHoldsWhenAWaitingDispatchIsCancelled(t *testing.T) {
	on(t, nova, func(_ *testing.T, r *rig) {
		r.atDefaultPace()
		var jobs []drain.JobKey
		for i := range 20 {
			jobs = append(jobs, r.nomad.Submit(unplaceable(dispatchID(i)), 1, 0))
		}
		for _, job := range jobs[:4] {
			r.follow(18*time.Minute, noMax)
			r.nomad.StopJob(job)
		}
		r.wantAtMost("creates", r.requests(sim.OpCreate), 20+2*3)
	})
}

func TestBrakeHoldsForAWholePoolAfterOneWastedRound(t *testing.T) {
	on(t, nova, func(_ *testing.T, r *rig) {
		r.atDefaultPace()
		r.nomad.Submit(unplaceable("build"), 10, 0)
		r.follow(20*time.Minute, noMax)
		for i := range 5 {
			r.nomad.Submit(unplaceable(fmt.Sprint("build-", i)), 10, 0)
			for range 20 {
				r.follow(time.Minute, noMax)
				r.wantAtMost("servers", len(r.servers()), 3)
			}
		}
		r.wantLogged("other work has lately left its servers unused")

		r.nomad.Submit(needing(6000), 8, 0)
		r.follow(5*time.Minute, noMax)
		r.wantAtMost("allocations that wait", r.nomad.Unplaced(), 6*10)
	})
}

func TestBrakeLetsAMendedDispatchPassABrokenOne(t *testing.T) {
	on(t, nova, func(_ *testing.T, r *rig) {
		r.atDefaultPace()
		r.nomad.Submit(unplaceable(dispatchID(1)), 1, 0)
		r.follow(80*time.Minute, noMax)
		r.wantSize(0)
		mended := unplaceable(dispatchID(2))
		mended.NoBridge, mended.Resources.MemoryMB = false, 5000
		r.nomad.Submit(mended, 1, 0)
		r.follow(2*time.Minute, noMax)
		r.wantAtMost("allocations that wait", r.nomad.Unplaced(), 1)
	})
}

func TestBrakeIsATroubleUntilTheWorkHasGone(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.keepRecord()
		r.atDefaultPace()
		job := r.nomad.Submit(unplaceable(dispatchID(1)), 1, 0)
		r.follow(3*time.Minute, noMax)
		r.wantStuck()
		r.follow(5*time.Minute, noMax)
		if stuck := r.wantStuck("placement/not_taken")[0]; !holdsAll(stuck.Why, []string{"ci.main", "did not take it"}) || !stuck.Until.After(time.Now()) {
			t.Errorf("the record has %+v", stuck)
		}
		r.nomad.StopJob(job)
		r.follow(time.Minute, noMax)
		r.wantStuck()
	})
}
