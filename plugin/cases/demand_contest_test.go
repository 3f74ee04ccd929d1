package cases

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// Nomad may put a small replica on the one new server that a large one fits on. These cases buy until that cannot happen.

// outgrown returns large servers in a pool that now buys small ones.
func (r *rig) outgrown(count int) []server {
	small, large := r.twoSizes(nil)
	r.nomad.PlaceAsNomad(1)
	r.set(keys{r.sizeKey: large})
	servers := r.growFirst(count)
	r.set(keys{r.sizeKey: small})
	r.forgetRequests()
	return servers
}

// runShares runs a service for each percentage of a small node's memory.
func (r *rig) runShares(s server, percentages ...int64) {
	for _, percent := range percentages {
		r.run(s, nomadsim.JobSpec{Resources: drain.Resources{CPU: 10, MemoryMB: r.smallMemory() * percent / 100}})
	}
}

func (r *rig) wantGoneFor(mostCreates int, old ...server) {
	r.t.Helper()
	r.follow(15*time.Minute, noMax)
	if i := slices.IndexFunc(old, r.exists); i >= 0 {
		r.t.Errorf("%s is still there", old[i].Name)
	}
	if creates := r.requests(sim.OpCreate); creates > mostCreates || r.nomad.Unplaced() > 0 {
		r.t.Errorf("%d creates, and %d allocations wait", creates, r.nomad.Unplaced())
	}
}

func TestRoomIsBoughtUntilTheWorkIsSureToFit(t *testing.T) {
	for _, command := range []string{"retire", "replace"} {
		for name, shares := range map[string][]int64{
			"two rivals":       {80, 30, 30},
			"many tiny rivals": append([]int64{80}, slices.Repeat([]int64{2}, 30)...),
		} {
			t.Run(command+" with "+name, func(t *testing.T) {
				onBothClouds(t, func(_ *testing.T, r *rig) {
					old := r.outgrown(1)[0]
					r.runShares(old, shares...)
					r.ask(command, old)
					r.wantGoneFor(3, old)
				})
			})
		}
	}
}

// All of the work would fit on the nodes that stay, if Nomad placed it well.
func TestRoomIsBoughtThoughOnlyBusyNodesAreContested(t *testing.T) {
	onBothClouds(t, func(_ *testing.T, r *rig) {
		servers := r.outgrown(3)
		r.run(servers[1], needing(7600-r.smallMemory()*8/10))
		r.run(servers[2], needing(7600-r.smallMemory()*4/10))
		r.runShares(servers[0], 70, 25)
		r.ask("retire", servers[0])
		r.wantGoneFor(1, servers[0])
	})
}

func TestRoomIsBoughtForServersThatRetireTogether(t *testing.T) {
	onBothClouds(t, func(_ *testing.T, r *rig) {
		old := r.outgrown(6)
		for _, s := range old {
			r.runShares(s, 80, 30, 30)
		}
		r.ask("retire", old...)
		// At worst, Nomad gives each replica a node of its own.
		r.wantGoneFor(18, old...)
	})
}

func TestNoRoomIsBoughtForAServerWithAReplicaThatNoSizeHolds(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		old := r.outgrown(1)[0]
		r.runShares(old, 80, 30, 30, 150)
		r.ask("retire", old)
		r.follow(15*time.Minute, noMax)
		// One server shows what the small size holds.
		if creates := r.requests(sim.OpCreate); creates > 1 || len(r.servers()) != 1 || !r.exists(old) {
			t.Errorf("%d creates, and %d servers are left", creates, len(r.servers()))
		}
	})
}

func TestRoomIsBoughtForAnyMixOfReplicas(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			onBothClouds(t, func(_ *testing.T, r *rig) {
				random := rand.New(rand.NewPCG(seed, 2))
				amount := func(most int64) int64 { return 20 + random.Int64N(1+random.Int64N(most-20)) }
				old, replicas := r.outgrown(1+int(seed%3)), 0
				for _, s := range old {
					for range 2 + random.IntN(3) {
						r.run(s, nomadsim.JobSpec{Resources: drain.Resources{CPU: amount(1800), MemoryMB: amount(r.smallMemory())}})
						replicas++
					}
				}
				r.ask("retire", old...)
				r.wantGoneFor(replicas+1, old...)
			})
		})
	}
}
