package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// BenchmarkQueryWithTrades sizes 1,000 nodes that each run ten services, and could each be swapped for one of 30 sizes.
func BenchmarkQueryWithTrades(b *testing.B) {
	for name, least := range map[string]float64{"off": 0, "on": 0.1} {
		b.Run(name, func(b *testing.B) {
			w := newWorld()
			w.policy.Demand, w.policy.MinSize = config.Demand{On: true, ScaleInAfter: time.Hour, SwapMinSaving: least}, 1000
			w.Demand, w.Recipe.Offers = new(state.Demand), nil
			w.policy.Prices = config.Prices{}
			for cpus := 1; cpus <= 30; cpus++ {
				size := "small"
				if cpus < 30 {
					size = fmt.Sprint("size", cpus)
				}
				w.policy.Prices[size] = float64(cpus)
				w.Recipe.Offers = append(w.Recipe.Offers, cloud.Offer{Zone: "x", Rank: cpus, SizeName: size, Traits: traits(size), CPUs: cpus, MemoryMB: 1024 * cpus})
			}
			for i := range 1000 {
				s := w.add(fmt.Sprint("worker-", i))
				for j := range 10 {
					job := (i*7 + j*13) % 500
					runs(fmt.Sprint("job-", job), int64(2+job%5))(w, s)
				}
			}
			pool := w.merge()
			b.ReportAllocs()
			for b.Loop() {
				sizing := decide.Decide(pool, state.Goal{Count: &state.CountRange{Max: state.NoLimit}, ByWork: true, Advice: true}).Sizing
				if found := len(sizing.Proposals); found > 0 != (least > 0) {
					b.Fatalf("there are %d proposals", found)
				}
			}
		})
	}
}
