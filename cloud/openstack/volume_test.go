package openstack

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestDataVolumes(t *testing.T) {
	for bootSize, want := range map[string][]string{"": {"100 ssd", "5 __DEFAULT__", "5 __DEFAULT__"}, "20": {"20 __DEFAULT__", "100 ssd", "5 __DEFAULT__", "5 __DEFAULT__"}} {
		simulated(t, func(f *fixture) {
			f.sim.SetQuota("volumes", 9)
			f.sim.SetQuota("gigabytes", 999)
			p := f.provider(keys{"data_volumes": "100: SSD, 5, 5", "boot_volume_size": bootSize})
			instance := f.boot(p)
			var made []string
			for _, v := range f.sim.Volumes() {
				made = append(made, fmt.Sprint(v.GiB, " ", v.Type))
			}
			same(f, "volumes", made, want)
			same(f, "whether a listing shows the image", instance.Traits.Image != "", bootSize == "")
			quotas, err := p.Quotas(f.Context())
			must(f, err)
			cost := f.offer(p).Cost
			same(f, "quotas", quotas, []cloud.Quota{{Name: "volumes", Limit: 9, Used: cost["volumes"]}, {Name: "gigabytes", Limit: 999, Used: cost["gigabytes"]}})

			must(f, p.Delete(f.Context(), instance.Ref))
			time.Sleep(2 * stepTime)
			same(f, "volumes after the delete", f.sim.Volumes(), nil)
		})
	}
}

func TestWrongDataVolumes(t *testing.T) {
	for _, text := range []string{"0", "10GB", "ssd:10", "10:", "-1", "1e3", strings.Repeat("1,", maxDataVolumes) + "1"} {
		_, problems := checked(cloud.PoolSpec{}, keys{"image_name": "i", "flavor_name": "f", "data_volumes": text})
		wantError(t, problems.Err(), nil, "data_volumes = ")
	}
	simulated(t, func(f *fixture) {
		_, err := f.provider(keys{"data_volumes": "10:sdd,20:sdd", "boot_volume_size": "5", "boot_volume_type": "hdd"}).Resolve(f.Context())
		wantError(f, err, nil, "2 problems", `boot_volume_type = "hdd"`, `data_volumes = "sdd"`, "are ssd")
	})
}

const slowVolume = 10 * time.Minute

// abandon returns a server whose build has given up on its boot volume.
func (f *fixture) abandon() (cloud.Provider, cloud.Instance) {
	f.sim.SetVolumeTime(slowVolume)
	p := f.provider(keys{"boot_volume_size": "20"})
	id := f.boot(p).ID
	time.Sleep(slowVolume / 2)
	instance := f.get(p, id)
	wantError(f, instance.Fault, nil, f.sim.Volumes()[0].ID)
	return p, instance
}

func TestAbandonedVolumeIsDeletedOnceItIsMade(t *testing.T) {
	for _, faultListed := range []bool{true, false} {
		simulated(t, func(f *fixture) {
			p, instance := f.abandon()
			if !faultListed {
				instance.Fault = nil
			}
			owns, err := p.Detach(f.Context(), instance)
			must(f, err)
			same(f, "owns", owns, true)
			f.sim.RemoveMachine(instance.ID)
			left, err := p.Attachments(f.Context(), instance.ID)
			must(f, err)
			wantError(f, p.Release(f.Context(), left[0]), cloud.ErrConflict, f.sim.Volumes()[0].ID)

			time.Sleep(slowVolume)
			f.pool.Name = "Workers"
			same(f, "another pool's attachments", f.attachments(f.provider()), nil)
			f.pool.Name = testPool
			restarted := f.provider() // under a policy that has no volumes any more
			same(f, "attachments", f.attachments(restarted), left)
			for range 2 {
				must(f, restarted.Release(f.Context(), left[0]))
			}
			same(f, "leftovers", f.sim.Leftovers(), nil)
		})
	}
}

func TestAbandonedVolumeThatSomeoneUsesStays(t *testing.T) {
	simulated(t, func(f *fixture) {
		p, instance := f.abandon()
		f.detach(p, instance.ID)
		time.Sleep(slowVolume)
		left := f.attachments(p)
		f.sim.AttachVolume(left[0].ID, f.byHand())
		wantError(f, p.Release(f.Context(), left[0]), cloud.ErrRefused)
		same(f, "attachments", f.attachments(p), nil)
	})
}

func TestAbandonedVolumeOutOfReachIsNamed(t *testing.T) {
	simulated(t, func(f *fixture) {
		p, instance := f.abandon()
		f.fail("/volumes", sim.Fault{Status: http.StatusForbidden, Body: "{}"})
		f.detach(p, instance.ID)
		same(f, "named in a warning", strings.Contains(f.log.String(), "volume="+f.sim.Volumes()[0].ID), true)
		same(f, "attachments", f.attachments(p), nil)
	})
}

func TestFailedServerStaysWhileItsAbandonedVolumeCannotBeMarked(t *testing.T) {
	simulated(t, func(f *fixture) {
		p, instance := f.abandon()
		f.fail("/volumes", sim.Fault{Status: http.StatusServiceUnavailable, Body: "{}"})
		_, err := p.Detach(f.Context(), instance)
		wantError(f, err, cloud.ErrWouldLeak)
	})
}
