package cases

import (
	"sync"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestServersThatWaitForAForcedReplacementAreNotTakenForUnneeded(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.byDemand(keys{"replace_budget": "1"})
		r.interval = 10 * time.Second
		servers := r.growFirst(3)
		r.replicate(needing(6000), servers...)
		r.guestsAre(neverJoins)
		for _, s := range servers {
			r.force("replace", s)
		}
		r.follow(10*time.Minute, noMax)
		r.wantRequests(0, sim.OpDrain)
	})
}

func TestReleaseThatKeepsItsServerIsNoSuccess(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.byDemand(nil)
		s := r.growFirst(1)[0]
		r.follow(118*time.Second, noMax)
		r.tick(4 * time.Second)
		if wanted, err := r.plugin().Demand(poolName); wanted != 0 {
			t.Fatalf("Demand = %d, %v", wanted, err)
		}
		protect := sync.OnceFunc(func() { r.nomad.SetMeta(s.node, protectedKey, "true") })
		r.beforeProviderCall(func(method string) {
			if method == "Mark" {
				protect()
			}
		})
		r.wantNoOp(r.scale(0), "spared "+s.Name, protectedKey)
	})
}

func TestTwoPoolsThatScaleAtOnceBuyOnceForTheWork(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.byDemand(nil)
		pools := []keys{with(r.policy, keys{"pool_name": "spare", "name_prefix": "spare-"}), r.policy}
		r.nomad.Wire().SetLatency(requestTime)
		// A host volume costs a request between the read of the queue and the decision.
		for _, pool := range pools {
			r.add(cloudtest.Machine{Pool: pool["pool_name"]}, withVolume("data"))
		}
		r.nomad.Submit(needing(6000), 5, 0)
		// Each is told of all the work, since the other has not been heard of for too long.
		for _, r.policy = range pools {
			r.tick(time.Minute)
			if wanted, err := r.plugin().Demand(r.policy["pool_name"]); wanted != 4 {
				t.Fatalf("Demand = %d, %v", wanted, err)
			}
		}
		pass(2 * time.Minute)
		var calls []*scaleCall
		for _, r.policy = range pools {
			calls = append(calls, r.beginScale(4))
		}
		for _, call := range calls {
			_ = call.wait()
		}
		r.wantRequests(3, sim.OpCreate)
	})
}
