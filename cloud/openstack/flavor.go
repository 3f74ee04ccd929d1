package openstack

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting/sizelist"
)

type flavor struct {
	resource
	Cores   int `json:"vcpus"`
	RAMMiB  int `json:"ram"`
	DiskGiB int `json:"disk"`
	// Only an administrator's listing holds disabled flavors.
	Disabled bool `json:"OS-FLV-DISABLED:disabled"`
	// ExtraSpecs is missing before Rocky, and where the cloud's policy hides it.
	ExtraSpecs map[string]any `json:"extra_specs"`
}

// deviceResource matches a request to Placement, in any group, for a class that is a device.
// Custom classes also name bare-metal machines and licences, so only their names can tell.
var deviceResource = regexp.MustCompile(`^resources[\w-]*:(VGPU|PGPU|FPGA|PCI_DEVICE|CUSTOM_\w*(GPU|FPGA)\w*|CUSTOM_PCI_\w+)$`)

func (f flavor) devices() (count int) {
	number := func(text string) int {
		n, _ := strconv.Atoi(strings.TrimSpace(text))
		return max(n, 0)
	}
	for key, given := range f.ExtraSpecs {
		switch value := fmt.Sprint(given); {
		case key == "pci_passthrough:alias":
			for request := range strings.SplitSeq(value, ",") {
				_, n, _ := strings.Cut(request, ":")
				count += number(n)
			}
		case key == "accel:device_profile" && value != "":
			count++ // only Cyborg knows how many the profile holds
		case deviceResource.MatchString(key):
			count += number(value)
		}
	}
	return count
}

// counted returns how much of the flavor's cores and RAM is sure to count towards those quotas. Legacy quotas count it
// all. Unified limits count what is asked of Placement, which for pinned CPUs is PCPU, a limit that Nova does not report.
// Nothing tells which kind a cloud has, so the create decides on the rest.
func (f flavor) counted() (cores, ramMiB int) {
	asked := func(class string, otherwise int) int {
		amount, err := strconv.Atoi(fmt.Sprint(f.ExtraSpecs["resources:"+class]))
		if err != nil {
			return otherwise
		}
		return amount
	}
	cores = min(asked("VCPU", f.Cores), f.Cores)
	if policy := fmt.Sprint(f.ExtraSpecs["hw:cpu_policy"]); policy == "dedicated" || policy == "mixed" || asked("PCPU", 0) > 0 {
		cores = 0
	}
	return cores, min(asked("MEMORY_MB", f.RAMMiB), f.RAMMiB)
}

// readFlavors returns all that the policy could mean.
func (p *provider) readFlavors(ctx context.Context) ([]flavor, error) {
	r := request{service: nova, path: "flavors/detail", query: everyProjects, doing: "look up the flavors"}
	if !p.lacksExtraSpecs.Load() {
		r.microversion = extraSpecsMicroversion
	}
	flavors, listErr := list[flavor](ctx, p.session, r, "flavors")
	if r.microversion != "" && refusedWith(listErr, http.StatusNotAcceptable, "") {
		p.lacksExtraSpecs.Store(true)
		return p.readFlavors(ctx)
	}
	if listErr != nil && !forbidden(listErr) {
		return nil, listErr
	}
	// Some clouds unlist old flavors that still boot.
	for _, id := range p.serverSpec.flavors().values {
		if _, err := find("", "", id, flavors); err == nil || sizelist.IsPattern(id) && listErr == nil {
			continue
		}
		one := request{service: nova, path: pathOf("flavors", id), doing: r.doing, microversion: r.microversion}
		unlisted, err := get[flavor](ctx, p.session, one, "flavor")
		switch {
		case err == nil:
			flavors = append(flavors, unlisted)
		case !missed(err):
			return nil, err
		case listErr != nil:
			return nil, listErr
		}
	}
	return flavors, nil
}

// chooseFlavors returns those that the policy lists, in order of preference.
func (p *provider) chooseFlavors(all []flavor, i image) ([]flavor, error) {
	sizes := make([]sizelist.Size, len(all))
	for n, f := range all {
		sizes[n] = sizelist.Size{Named: f.named(), CPUs: f.Cores, MemoryMB: f.RAMMiB, DiskGB: f.DiskGiB, Devices: f.devices(), Unusable: p.unusable(f, i)}
	}
	listed := p.serverSpec.flavors()
	entries, problems := sizelist.Expand(listed.key, "flavor", listed.values, sizes)
	chosen := make([]flavor, len(entries))
	for n, entry := range entries {
		chosen[n] = all[slices.IndexFunc(all, func(f flavor) bool { return f.ID == entry.ID })]
	}
	return chosen, problems.Err()
}

// unusable says why a pattern leaves the flavor out, or "". checkFit says as much of one that is named.
func (p *provider) unusable(f flavor, i image) string {
	ownDisk := p.serverSpec.volumeGiB == 0 && i.ID != "" && i.OwnVolumes == nil
	switch {
	case f.Disabled:
		return "is disabled"
	case f.RAMMiB > 0 && f.RAMMiB < i.MinRAMMiB:
		return fmt.Sprintf("has %d MiB of RAM, and image %s needs %d", f.RAMMiB, i.Name, i.MinRAMMiB)
	case ownDisk && f.DiskGiB == 0:
		return "has no disk, and boot_volume_size is not set"
	case ownDisk && f.DiskGiB < i.diskGiB():
		return fmt.Sprintf("has a disk of %d GiB, and image %s needs %d", f.DiskGiB, i.Name, i.diskGiB())
	}
	return ""
}
