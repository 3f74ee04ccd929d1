package openstack

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
)

func (f *fixture) sizes(p cloud.Provider) (sizes []string) {
	f.Helper()
	blueprint, err := p.Resolve(f.Context())
	must(f, err)
	for _, offer := range blueprint.Offers {
		if offer.Zone == "az1" {
			sizes = append(sizes, fmt.Sprint(offer.Rank, " ", offer.SizeName, " ", offer.Devices))
		}
	}
	return sizes
}

func TestPatternsLeaveOutFlavorsThatCannotBoot(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.sim.AddImage(novasim.Image{Name: "big", MinDisk: 20, MinRAM: 2048})
		for _, flavor := range []novasim.Flavor{
			{Name: "SCS-8V-16-50", Cores: 8, RAMMiB: 16384, DiskGiB: 50},
			{Name: "SCS-2V-4-50_GNa", Cores: 2, RAMMiB: 4096, DiskGiB: 50, ExtraSpecs: keys{"pci_passthrough:alias": "a30:1"}},
			{Name: "SCS-2V-4-20", Cores: 2, RAMMiB: 4096, DiskGiB: 20},
			{Name: "SCS-2V-4-10", Cores: 2, RAMMiB: 4096, DiskGiB: 10},
			{Name: "SCS-2V-4", Cores: 2, RAMMiB: 4096},
			{Name: "SCS-1V-1-20", Cores: 1, RAMMiB: 1024, DiskGiB: 20},
			{Name: "SCS-4V-8-20", Cores: 4, RAMMiB: 8192, DiskGiB: 20, Disabled: true},
		} {
			f.sim.AddSize(flavor)
		}
		policy := keys{"image_name": "big", "flavor_name": "SCS-*V-*,t1.large"}
		same(f, "sizes", f.sizes(f.provider(policy)), []string{"0 SCS-2V-4-20 0", "1 SCS-8V-16-50 0", "2 t1.large 0", "3 SCS-2V-4-50_GNa 1"})
		same(f, "the size that boots", f.boot(f.provider(policy)).Traits.Size, "SCS-2V-4-20")
		same(f, "sizes with a volume", f.sizes(f.provider(policy, keys{"flavor_name": "scs-2v-4*", "boot_volume_size": "20"})),
			[]string{"0 SCS-2V-4 0", "1 SCS-2V-4-10 0", "2 SCS-2V-4-20 0", "3 SCS-2V-4-50_GNa 1"})
		same(f, "log", f.log.String(), "")

		_, err := f.provider(policy, keys{"flavor_name": "SCS-1V-*,m1.*"}).Resolve(f.Context())
		wantError(f, err, nil, `flavor_name = "SCS-1V-*"`, "image big needs 2048", `flavor_name = "m1.*": the pattern matches no flavor`)
	})
}

func TestFlavorsTakeOneRequestHoweverMany(t *testing.T) {
	simulated(t, func(f *fixture) {
		for cores := range 50 {
			f.sim.AddSize(novasim.Flavor{Name: fmt.Sprint("g", cores), Cores: cores + 1, RAMMiB: 1024, DiskGiB: 10, ExtraSpecs: keys{"resources:VGPU": "1"}})
		}
		p := f.provider(keys{"flavor_name": "g*,t1.*"})
		resolve := func() (last string, requests int) {
			f.wire.Reset()
			sizes := f.sizes(p)
			for _, request := range f.wire.Requests() {
				requests += strings.Count(request.Path, "/flavors")
			}
			return sizes[len(sizes)-1], requests
		}
		same(f, "on Zed", fmt.Sprintln(resolve()), "51 g49 1 1\n")
		f.sim.SetLatestMicroversion(60)
		same(f, "at first on Queens", fmt.Sprintln(resolve()), "51 t1.large 0 2\n")
		same(f, "then on Queens", fmt.Sprintln(resolve()), "51 t1.large 0 1\n")
	})
}

func TestDevicesOfAFlavor(t *testing.T) {
	for _, c := range []struct {
		specs map[string]any
		want  int
	}{
		{map[string]any{"pci_passthrough:alias": "a100:2, nvme: 1"}, 3},
		{map[string]any{"resources1:VGPU": "1", "resources_b:VGPU": "1", "resources:VGPU_DISPLAY_HEAD": "4"}, 2},
		{map[string]any{"resources:PGPU": 2, "resources:CUSTOM_NVIDIA_GPU": "1"}, 3},
		{map[string]any{"accel:device_profile": "fpga"}, 1},
		{map[string]any{"resources:VGPU": "0", "resources:PCPU": "4", "resources:CUSTOM_BAREMETAL": "1", "hw:cpu_policy": "dedicated"}, 0},
		{map[string]any{"pci_passthrough:alias": "", "accel:device_profile": "", "resources:FPGA": "-1"}, 0},
	} {
		same(t, fmt.Sprint(c.specs), flavor{ExtraSpecs: c.specs}.devices(), c.want)
	}
}
