package exoscale_test

import (
	"fmt"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
)

func TestPatternsLeaveOutTypesThatCannotBeUsed(t *testing.T) {
	simulate(t, func(f *fixture) {
		sizes := func(policy keys) (sizes []string) {
			for _, offer := range f.offers(f.provider(policy)) {
				sizes = append(sizes, fmt.Sprint(offer.Zone, " ", offer.Rank, " ", offer.SizeName, " ", offer.Devices))
			}
			return sizes
		}
		f.equal("one zone", sizes(keys{"zones": "de-fra-1", "instance_type": "*,tiny"}), []string{
			"de-fra-1 0 standard.medium 0", "de-fra-1 1 standard.large 0", "de-fra-1 2 standard.tiny 0", "de-fra-1 3 " + exosim.GPUSize + " 2",
		})
		f.equal("two zones, and a large disk", sizes(keys{"zones": "de-fra-1,ch-gva-2", "instance_type": "*.*", "disk_size": "800"}), []string{
			"de-fra-1 1 " + exosim.GPUSize + " 2", "ch-gva-2 0 " + exosim.RareSize + " 0", "ch-gva-2 1 " + exosim.GPUSize + " 2",
		})
		for pattern, want := range map[string]string{"gpu3.*": "not authorised", "memory.*": "not offered", "cpu.*": "matches no instance type"} {
			_, err := f.provider(keys{"zones": "de-fra-1", "instance_type": pattern}).Resolve(f.Context())
			f.fails(err, want, cloud.ErrInvalid)
		}
	})
}

func TestAPatternDrawsOnTheQuotaOfItsGPUs(t *testing.T) {
	simulate(t, func(f *fixture) {
		quotas, err := f.provider(keys{"instance_type": "gpua*"}).Quotas(f.Context())
		f.must(err)
		found := false
		for _, quota := range quotas {
			found = found || quota.Name == exosim.GPUQuota
		}
		f.equal("the quota is read", found, true)
	})
}
