package pack

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

var mixes = flag.Int("mixes", 400, "how many random purchases to compare with the best")

func randomSizes(rng *rand.Rand, count int) (sizes []state.Offer) {
	for i := range count {
		cpus := 1 << rng.IntN(4)
		if i == 0 {
			cpus = 4
		}
		gigabytes := max(cpus<<rng.IntN(4), 8*(1-min(i, 1)))
		price := (0.02*float64(cpus) + 0.005*float64(gigabytes)) * (0.7 + 0.6*rng.Float64())
		sizes = append(sizes, offer(fmt.Sprint("size", i), cpus, gigabytes, price))
	}
	return sizes
}

// randomWork fits the first of the randomSizes.
func randomWork(rng *rand.Rand, jobs, mostOfEach int) (waiting queue, allocations []drain.Resources) {
	waiting = queue{}
	for range jobs {
		needs, count := drain.Resources{CPU: 100 + rng.Int64N(3000), MemoryMB: 100 + rng.Int64N(7000)}, 1+rng.IntN(mostOfEach)
		waiting.wait(count, drain.Group{Resources: needs})
		for range count {
			allocations = append(allocations, needs)
		}
	}
	return waiting, allocations
}

// leastCost tries every way to divide the allocations among servers of these sizes.
func leastCost(allocations []drain.Resources, sizes []state.Offer) float64 {
	sets := 1 << len(allocations)
	alone, least := make([]float64, sets), make([]float64, sets)
	for set := 1; set < sets; set++ {
		var sum drain.Resources
		for i, a := range allocations {
			if set&(1<<i) != 0 {
				sum.CPU, sum.MemoryMB = sum.CPU+a.CPU, sum.MemoryMB+a.MemoryMB
			}
		}
		alone[set], least[set] = math.Inf(1), math.Inf(1)
		for _, s := range sizes {
			if sum.CPU <= int64(s.CPUs)*1000 && sum.MemoryMB <= int64(s.MemoryMB) {
				alone[set] = min(alone[set], s.Price)
			}
		}
		for part := set; part > 0; part = (part - 1) & set {
			least[set] = min(least[set], alone[part]+least[set^part])
		}
	}
	return least[sets-1]
}

func costOf(purchase Purchase, pool *state.Pool) (cost float64) {
	for _, order := range purchase.Orders[pool.Name] {
		cost += supplyOf(pool).size(order.Sizes[0]).Price
	}
	return cost
}

func onlyOpen(pool *state.Pool, size string) *state.Pool {
	narrowed := *pool
	narrowed.Offers = slices.Clone(pool.Offers)
	for i, offer := range pool.Offers {
		narrowed.Offers[i].Open = offer.SizeName == size
	}
	return &narrowed
}

func TestMixIsNearTheBest(t *testing.T) {
	var excess, worst float64
	for seed := range *mixes {
		rng := rand.New(rand.NewPCG(uint64(seed), 1))
		pool := emptyPool("workers", randomSizes(rng, 2+rng.IntN(5))...)
		waiting, allocations := randomWork(rng, 1+rng.IntN(3), 3)
		cost, best := costOf(waiting.buy(pool), pool), leastCost(allocations, pool.Offers)
		if compareSums(cost, best) < 0 {
			t.Fatalf("seed %d: %g cannot hold the work, which costs %g at least", seed, cost, best)
		}
		for _, s := range pool.Offers {
			// The best packing of one size is a floor, but Nomad's order may call for an extra server beside it.
			if single := max(leastCost(allocations, []state.Offer{s}), costOf(waiting.buy(onlyOpen(pool, s.SizeName)), pool)); compareSums(cost, single) > 0 {
				t.Errorf("seed %d: the mix costs %g, and %s alone %g", seed, cost, s.SizeName, single)
			}
		}
		excess, worst = excess+cost/best-1, max(worst, cost/best-1)
	}
	mean := excess / float64(*mixes)
	t.Logf("the mix costs %.2f%% more than the best on average, and %.1f%% at most", 100*mean, 100*worst)
	if mean > 0.05 {
		t.Errorf("that is over 5%%")
	}
}

// The next decision sees the servers only as booting, in any order.
func TestWhatIsBoughtIsEnoughForTheNextDecision(t *testing.T) {
	for seed := range *mixes / 2 {
		rng := rand.New(rand.NewPCG(uint64(seed), 2))
		pool := emptyPool("workers", randomSizes(rng, 2+rng.IntN(5))...)
		waiting, _ := randomWork(rng, 1+rng.IntN(12), 12)
		orders := waiting.buy(pool).Orders[pool.Name]
		rng.Shuffle(len(orders), func(i, j int) { orders[i], orders[j] = orders[j], orders[i] })
		next := waiting.buy(pool.WithOrders(orders))
		for _, o := range next.Outcomes {
			if o.OnBooting != o.Count {
				t.Errorf("seed %d: %d servers have room for %d of the %d of %s", seed, len(orders), o.OnBooting, o.Count, o.Name())
			}
		}
	}
}

func BenchmarkMix(b *testing.B) {
	for _, sizes := range []int{1, 50} {
		b.Run(fmt.Sprint(sizes, " sizes"), func(b *testing.B) {
			rng := rand.New(rand.NewPCG(1, 3))
			pool, waiting := emptyPool("workers", randomSizes(rng, sizes)...), queue{}
			for range 1000 {
				waiting.wait(10, drain.Group{Resources: drain.Resources{CPU: 100 + rng.Int64N(1500), MemoryMB: 200 + rng.Int64N(4000)}})
			}
			for b.Loop() {
				waiting.buy(pool)
			}
		})
	}
}
