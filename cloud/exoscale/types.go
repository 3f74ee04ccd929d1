package exoscale

import (
	"fmt"
	"slices"
	"strings"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting/sizelist"
)

// FullSizeName leaves a pattern to match family and size together.
func (*serverSpec) FullSizeName(text string) string {
	if strings.Contains(text, ".") || isID(text) || sizelist.IsPattern(text) {
		return text
	}
	return "standard." + text
}

// chooseTypes reads the policy's list against all its zones at once, so that a type has one rank in every zone.
func chooseTypes(s *serverSpec, resolvers []*resolver) ([]sizelist.Entry, setting.Problems) {
	if len(resolvers) == 0 {
		return nil, nil
	}
	var sizes []sizelist.Size
	for _, r := range resolvers {
		for _, t := range r.types {
			size := sizelist.Size{Named: typeName(t), CPUs: int(t.Cpus), MemoryMB: int(t.Memory >> 20), Devices: int(t.Gpus), Unusable: r.unusable(t)}
			if i := slices.IndexFunc(sizes, func(other sizelist.Size) bool { return other.Name == size.Name }); i < 0 {
				sizes = append(sizes, size)
			} else if size.Unusable == "" {
				sizes[i] = size
			}
		}
	}
	texts, written := make([]string, len(s.instanceTypes)), map[string]string{}
	for i, text := range s.instanceTypes {
		texts[i] = s.FullSizeName(text)
		written[texts[i]] = text
	}
	entries, problems := sizelist.Expand(keyInstanceType, "instance type", texts, sizes)
	for i := range problems {
		problems[i].Value = written[problems[i].Value]
	}
	return entries, problems
}

// unusable says why a pattern leaves the type out in this zone, or "".
func (r *resolver) unusable(t v3.InstanceType) string {
	switch most := largestDisk(t); {
	case t.Authorized != nil && !*t.Authorized:
		return "is one that the organisation is not authorised to use"
	case most > 0 && r.serverSpec.diskSize > most:
		return fmt.Sprintf("takes a disk_size of at most %d", most)
	case !r.offered(t) && !r.closed():
		return "is not offered in the policy's zones"
	}
	return ""
}

// closed is true of a zone that offers no type at all. It is out of service, which is not the policy's mistake.
func (r *resolver) closed() bool { return !slices.ContainsFunc(r.types, r.offered) }

// typeNames returns the name of every type, by the ID that an instance reports.
func typeNames(resolvers []*resolver) map[string]string {
	names := map[string]string{}
	for _, r := range resolvers {
		for _, t := range r.types {
			names[string(t.ID)] = typeName(t).Name
		}
	}
	return names
}
