package cases

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
)

func TestAPricesFileIsFollowedAndNeverStopsThePool(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		path := r.writeFile("not a list")
		save := func(content string) {
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			r.tick(3 * time.Minute)
		}
		r.set(keys{"prices_file": path, "replace_on_drift": "true"})
		servers := r.grow(2)
		r.tick(3 * time.Minute)
		r.wantLoggedOnce("its sizes have no price", "holds no prices")
		save(r.cloud.Sizes()[0] + ",0.02")
		save(r.cloud.Sizes()[0] + ",n/a")
		r.wantLoggedOnce("its last prices stay")
		save(r.cloud.Sizes()[0] + ";0,020")
		r.wantLoggedOnce("the prices have changed")

		for price := range 6 {
			r.set(keys{"prices": fmt.Sprint(r.cloud.Sizes()[0], "=", price)})
			r.tick(time.Minute)
		}
		r.wantServers(servers...)
		if lines := r.log.with("two policies take turns"); len(lines) > 0 {
			t.Errorf("new prices were taken for a rival policy: %v", lines)
		}
	})
}

func TestMetricsGiveTheCostAndItsAllocatedShare(t *testing.T) {
	for _, kind := range []cloudKind{nova, exo} {
		onRealClock(t, kind, func(t *testing.T, r *rig) {
			scrape := r.serveMetrics()
			small, large := r.cloud.Sizes()[0], r.cloud.Sizes()[1]
			busy := r.seed(2, func(_ cloudtest.Machine, g *guest) {
				g.Capacity = drain.Resources{CPU: 4000, MemoryMB: 4096, DiskMB: 10_000}
			})[0]
			r.run(busy, nomadsim.JobSpec{ID: "web", Resources: drain.Resources{CPU: 1000, MemoryMB: 2048}})
			r.add(cloudtest.Machine{Size: large})
			await := func(want ...string) {
				t.Helper()
				var got []string
				for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
					r.status()
					got = nil
					for line := range strings.SplitSeq(scrape(), "\n") {
						if gauge, ours := strings.CutPrefix(line, "nomad_cloud_target_"); ours && strings.Contains(line, "size=") {
							got = append(got, gauge)
						}
					}
					if fmt.Sprint(got) == fmt.Sprint(want) {
						return
					}
				}
				t.Fatalf("the gauges are %q, want %q", got, want)
			}
			gauge := func(name, size string, value float64) string {
				return fmt.Sprintf(`%s{pool="workers",size=%q} %v`, name, size, value)
			}
			r.set(keys{"prices": small + "=0.25"})
			await(gauge("allocated_cost_per_hour", small, 0.125), gauge("cost_per_hour", small, 0.5), gauge("unpriced_servers", large, 1))
			r.set(keys{"prices": large + "=1"})
			await(gauge("allocated_cost_per_hour", large, 0), gauge("cost_per_hour", large, 1), gauge("unpriced_servers", small, 2))
			r.set(keys{"prices": ""})
			await()
		})
	}
}
