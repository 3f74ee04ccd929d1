package fit

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// filter is a need that a node meets or not, whatever runs on it.
type filter struct {
	lack    string // what is wrong with a node that fails; it also names the filter
	passing hostSet
}

func (hs *hosts) filtersFor(n *needs) []filter {
	var filters []filter
	// A test is built only once for each filter, as many jobs share one.
	add := func(lack string, build func() func(*host) bool) {
		if _, known := hs.passing[lack]; !known {
			passing, passes := hs.newSet(), build()
			for i := range hs.all {
				if passes(&hs.all[i]) {
					passing.add(i)
				}
			}
			hs.passing[lack] = passing
		}
		filters = append(filters, filter{lack, hs.passing[lack]})
	}
	addPlain := func(lack string, passes func(*host) bool) { add(lack, func() func(*host) bool { return passes }) }

	if len(n.datacenters) > 0 {
		add(fmt.Sprintf("not in datacenters %q", n.datacenters), func() func(*host) bool { return inDatacenters(n.datacenters) })
	}
	if n.nodePool != allNodePools {
		addPlain(fmt.Sprintf("not in node pool %q", n.nodePool), func(h *host) bool { return cmp.Or(h.NodePool, defaultNodePool) == n.nodePool })
	}
	for _, driver := range n.drivers {
		addPlain(fmt.Sprintf("no driver %q", driver), func(h *host) bool { return slices.Contains(h.Drivers, driver) })
	}
	for _, wanted := range n.volumes {
		lack := fmt.Sprintf("no writable host volume %q", wanted.Name)
		if wanted.ReadOnly {
			lack = fmt.Sprintf("no host volume %q", wanted.Name)
		}
		addPlain(lack, func(h *host) bool {
			return slices.ContainsFunc(h.HostVolumes, func(v drain.HostVolume) bool {
				return v.Name == wanted.Name && (wanted.ReadOnly || !v.ReadOnly)
			})
		})
	}
	for _, c := range n.constraints {
		add(fmt.Sprintf("fails the constraint %q %s %q", c.Attribute, c.Operator, c.Value), func() func(*host) bool { return hs.satisfying(c) })
	}
	return filters
}

func inDatacenters(patterns []string) func(*host) bool {
	choices := make([]string, len(patterns))
	for i, pattern := range patterns {
		choices[i] = strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")
	}
	matches := matcher("^(?s:" + strings.Join(choices, "|") + ")$")
	return func(h *host) bool { return matches(h.Datacenter) }
}
