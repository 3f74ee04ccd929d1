package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// followEach is the agent with several policies.
func (r *rig) followEach(d time.Duration, policies ...keys) {
	for range int(d/r.interval) / len(policies) {
		for _, r.policy = range policies {
			r.follow(r.interval, noMax)
		}
	}
}

func TestUnneededServersMakeWayAtTheQuota(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		_, large := r.twoSizes(nil)
		r.cloud.SetQuota(r.cloud.Quotas()[0], 2)
		r.growFirst(2)
		r.nomad.Submit(needing(6000), 1, 0)
		r.follow(8*time.Minute, noMax)
		r.wantSizes(large)
	})
}

func TestSuccessorHoldsTheWorkOfASizeThatIsNoLongerListed(t *testing.T) {
	on(t, exo, func(t *testing.T, r *rig) {
		small, large := r.twoSizes(keys{"replace_on_drift": "true", r.sizeKey: "standard.medium"})
		r.nomad.Submit(needing(3000), 1, 0)
		r.follow(time.Minute, noMax)
		r.set(keys{r.sizeKey: small + "," + large})
		r.follow(3*time.Minute, noMax)
		r.wantSizes(large)
		r.wantRequests(2, sim.OpCreate)
	})
}

func TestSuccessorStaysInTheZoneThatItsWorkAsksFor(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.twoSizes(keys{"evenly_split_azs": "true", "replace_on_drift": "true"})
		job := needing(7000)
		job.Constraints = []drain.Constraint{{Attribute: "${meta.zone}", Operator: "=", Value: r.cloud.Zones()[0]}}
		r.nomad.Submit(job, 2, 0)
		r.follow(2*time.Minute, noMax)
		r.cloud.PublishImage()
		r.follow(10*time.Minute, noMax)
		r.wantAllPlacedOn(2)
		r.wantRequests(4, sim.OpCreate)
		r.wantAtMost("successors that failed", len(r.log.with("successor failed")), 0)
	})
}

func TestNoPoolCountsOnWhatADryRunWouldBuy(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		_, large := r.twoSizes(nil)
		policies := []keys{with(r.policy, keys{"pool_name": "trial", "name_prefix": "trial-", "dry-run": "true", "headroom": "count=1,memory=7000"}), r.policy}
		r.followEach(time.Minute, policies...)
		r.nomad.Submit(needing(6000), 1, 0)
		r.followEach(time.Minute, policies...)
		r.wantSizes(large)
	})
}

func TestReleaseLeavesAnotherPoolItsHeadroom(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		small, large := r.twoSizes(nil)
		next := with(r.policy, keys{r.sizeKey: small, "pool_name": "spill", "name_prefix": "spill-", "priority": "10"})
		first := with(r.policy, keys{r.sizeKey: large, "headroom": "count=1,memory=7000"})
		r.policy = next
		r.nomad.Submit(needing(1500), 1, 0)
		r.follow(2*time.Minute, noMax)
		r.followEach(10*time.Minute, first, next)
		r.wantSizes(small, large)
		r.wantRequests(2, sim.OpCreate)
	})
}

func TestRetiredServersServicesGetANewOne(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.twoSizes(keys{"scale_in_after": "0s"})
		r.nomad.Submit(nomadsim.JobSpec{Resources: drain.Resources{MemoryMB: 6000}}, 1, 0)
		r.follow(time.Minute, noMax)
		old := r.servers()[0]
		r.ask("retire", old)
		r.follow(55*time.Second, noMax)
		if r.exists(old) {
			t.Error("the retired server is still there")
		}
		r.wantRequests(2, sim.OpCreate)
		r.wantAllPlacedOn(1)
	})
}
