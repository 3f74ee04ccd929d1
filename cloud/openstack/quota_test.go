package openstack

import (
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// exhausted names the quotas that have no room for the policy's first offer.
func (f *fixture) exhausted(p cloud.Provider) (names []string) {
	f.Helper()
	cost := f.offer(p).Cost
	quotas, err := p.Quotas(f.Context())
	must(f, err)
	for _, quota := range quotas {
		if cost[quota.Name] > 0 && quota.Used+cost[quota.Name] > quota.Limit {
			names = append(names, quota.Name)
		}
	}
	return names
}

func TestTheCreateDecidesOnPinnedCPUs(t *testing.T) {
	for _, unified := range []bool{true, false} {
		simulated(t, func(f *fixture) {
			if unified {
				f.sim.UseUnifiedLimits()
			}
			f.sim.SetQuota("cores", 1)
			f.sim.AddSize(novasim.Flavor{Name: "pinned", Cores: 4, RAMMiB: 4096, DiskGiB: 10, ExtraSpecs: keys{"hw:cpu_policy": "dedicated"}})
			same(f, "exhausted for shared CPUs", f.exhausted(f.provider(keys{"flavor_name": "t1.large"})), []string{"cores"})
			p := f.provider(keys{"flavor_name": "pinned"})
			same(f, "exhausted for pinned CPUs", f.exhausted(p), nil)
			_, err := p.Create(f.Context(), cloud.Launch{Name: "worker-1", Offer: f.offer(p)})
			if unified {
				must(f, err)
			} else {
				wantError(f, err, cloud.ErrQuota, "cores")
			}
		})
	}
}

func TestWhatOfAFlavorIsSureToCount(t *testing.T) {
	for name, c := range map[string]struct {
		specs map[string]any
		want  [2]int
	}{
		"hidden specs": {nil, [2]int{4, 8192}},
		"shared":       {map[string]any{"hw:cpu_policy": "shared", "resources:PCPU": "0"}, [2]int{4, 8192}},
		"mixed":        {map[string]any{"hw:cpu_policy": "mixed"}, [2]int{0, 8192}},
		"by class":     {map[string]any{"resources:PCPU": "4"}, [2]int{0, 8192}},
		"bare metal":   {map[string]any{"resources:VCPU": "0", "resources:MEMORY_MB": "0", "resources:CUSTOM_GOLD": "1"}, [2]int{0, 0}},
	} {
		cores, ram := flavor{Cores: 4, RAMMiB: 8192, ExtraSpecs: c.specs}.counted()
		same(t, name, [2]int{cores, ram}, c.want)
	}
}

func TestAVolumeTypesOwnQuotas(t *testing.T) {
	for quota, limit := range map[string]int{"volumes_ssd": 3, "gigabytes_ssd": 59, "volumes___DEFAULT__": 1, "gigabytes___DEFAULT__": 13} {
		simulated(t, func(f *fixture) {
			f.sim.SetQuota(quota, limit)
			p := f.provider(keys{"boot_volume_size": "20", "boot_volume_type": "SSD", "data_volumes": "10:ssd,7"})
			same(f, "exhausted at first", f.exhausted(p), nil)
			same(f, "state", f.boot(p).State, cloud.Running)
			same(f, "exhausted", f.exhausted(p), []string{quota})
			wantError(f, f.boot(p).Fault, cloud.ErrQuota, quota)
		})
	}
}

func TestAnImageMayChooseItsVolumesType(t *testing.T) {
	s := &serverSpec{volumeGiB: 20, dataVolumes: []volumeSpec{{gib: 7}}}
	for named, want := range map[string]map[string]int{
		"":                                     {"gigabytes_hdd": 27},
		"ssd":                                  {"gigabytes_hdd": 7, "gigabytes_ssd": 20},
		"6f1f0b0c-3b0e-4f0e-9d55-0c6d1f5b7a11": {"gigabytes_hdd": 7},
	} {
		cost := s.volumeCost(resolved{image: image{VolumeType: named}, defaultVolumeType: "hdd"})
		maps.DeleteFunc(cost, func(name string, _ int) bool { return !strings.HasPrefix(name, "gigabytes_") })
		same(t, "with the type "+named, cost, want)
	}
}

func TestCindersTotalsServeWhereItsQuotaSetIsForbidden(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.restrict("GET /volume/v3/*/limits")
		f.sim.SetQuota("gigabytes", 19)
		same(f, "exhausted", f.exhausted(f.provider(keys{"boot_volume_size": "20"})), []string{"gigabytes"})
	})
}

func TestACinderThatIsDownStopsNoLaunchOfUntypedVolumes(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.fail("/volume/", sim.Fault{Status: http.StatusServiceUnavailable})
		same(f, "cost", f.offer(f.provider(keys{"boot_volume_size": "20"})).Cost["gigabytes"], 20)
	})
}
