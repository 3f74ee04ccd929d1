package decide_test

import (
	"fmt"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// BenchmarkScaleIn merges a pool with ten allocations a node, from 500 jobs, and plans to remove a tenth of it.
// No server has a record of its node, so each is matched by name and address.
func BenchmarkScaleIn(b *testing.B) {
	fixedName := all(named("fixed"), hostname("fixed"))
	for _, variant := range []struct {
		name       string
		requireFit bool
		even, odd  change
	}{
		{"plain", false, nothing, nothing},
		{"require_fit", true, nothing, nothing},
		{"fixed_name", false, fixedName, fixedName},
		{"fixed_name_half_booting", false, fixedName, all(fixedName, booting)},
	} {
		for _, size := range []int{1_000, 10_000} {
			b.Run(fmt.Sprintf("%s/%d", variant.name, size), func(b *testing.B) {
				w := newWorld()
				w.policy.RequireFit, w.policy.Pool.SpreadZones = variant.requireFit, true
				for i := range size {
					s := w.add(fmt.Sprintf("worker-%013d", i), unrecorded, zone(w.Recipe.Offers[i%3].Zone), [2]change{variant.even, variant.odd}[i%2])
					for j := range 10 {
						job := (i*7 + j*13) % 500
						runs(fmt.Sprint("job-", job), int64(2+job%5))(w, s)
					}
				}
				reading, settings := w.reading()
				b.ReportAllocs()
				for b.Loop() {
					if chosen := decide.Decide(new(state.Store).Pool(poolName).Merge(reading, settings, now), state.Exactly(size-size/10)); len(chosen.Remove) != size/10 {
						b.Fatalf("retires %d: %s", len(chosen.Remove), chosen.WhyShort)
					}
				}
			})
		}
	}
}
