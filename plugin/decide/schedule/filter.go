package schedule

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Filter is a need that a node meets or not, whatever is moved to it.
type Filter struct {
	Lack    string // what is wrong with a node that fails
	Passing Set
	// Key is the same for filters that make the same test.
	Key     string
	Subject Subject
}

func (f Filter) about(subject Subject) Filter {
	f.Subject = subject
	return f
}

// testBuilder returns a test of a node, by its index. It is called only once for each filter, as many jobs share one.
type testBuilder func() func(int) bool

func each(ns *Nodes, passes func(*drain.Node) bool) testBuilder {
	return func() func(int) bool { return func(i int) bool { return passes(ns.all[i]) } }
}

// filter takes lack and detail together for the test's name.
func (ns *Nodes) filter(lack, detail string, build testBuilder) Filter {
	key := lack + detail
	passing, known := ns.passing[key]
	if !known {
		passing = NewSet(len(ns.all))
		passes := build()
		for i := range ns.all {
			if passes(i) {
				passing.Add(i)
			}
		}
		ns.passing[key] = passing
	}
	return Filter{Lack: lack, Passing: passing, Key: key}
}

// classFilters is for a test that the scheduler makes on one node of each computed class, though the others may differ.
func (ns *Nodes) classFilters(lack, detail string, kind SubjectKind, passes func(*drain.Node) bool) []Filter {
	own := ns.filter(lack, detail, each(ns, passes)).about(Subject{Kind: kind})
	return []Filter{own, ns.filter("taken by Nomad to be like a node with "+lack, detail, func() func(int) bool {
		doubted := map[string]bool{}
		for i, node := range ns.all {
			if !own.Passing.Has(i) && node.ComputedClass != "" {
				doubted[node.ComputedClass] = true
			}
		}
		return func(i int) bool { return !own.Passing.Has(i) || !doubted[ns.all[i].ComputedClass] }
	})}
}

// Filters returns the tests of a job's datacenters, node pool, drivers, host volumes and constraints. The scheduler uses
// no node that fails one.
func (ns *Nodes) Filters(n *Needs) (filters []Filter) {
	add := func(lack string, subject Subject, build testBuilder) {
		filters = append(filters, ns.filter(lack, "", build).about(subject))
	}
	addPlain := func(lack string, subject Subject, passes func(*drain.Node) bool) {
		add(lack, subject, each(ns, passes))
	}

	if len(n.Datacenters) > 0 {
		add(fmt.Sprintf("not in datacenters %q", n.Datacenters), Subject{Kind: Setup, Variable: "${node.datacenter}", patterns: n.Datacenters},
			func() func(int) bool { return ns.inDatacenters(n.Datacenters) })
	}
	if n.NodePool != allNodePools {
		addPlain(fmt.Sprintf("not in node pool %q", n.NodePool), Subject{Kind: Image, Variable: "${node.pool}"},
			func(h *drain.Node) bool { return cmp.Or(h.NodePool, defaultNodePool) == n.NodePool })
	}
	for _, driver := range n.Drivers {
		addPlain(fmt.Sprintf("no driver %q", driver), Subject{Kind: Image}, func(h *drain.Node) bool { return slices.Contains(h.Drivers, driver) })
	}
	for _, wanted := range n.Volumes {
		lack := fmt.Sprintf("no writable host volume %q", wanted.Name)
		if wanted.ReadOnly {
			lack = fmt.Sprintf("no host volume %q", wanted.Name)
		}
		subject := Subject{Kind: Setup}
		if slices.ContainsFunc(n.HostMounts, func(m HostMount) bool { return m.Name == wanted.Name && m.Dynamic }) {
			subject.Kind = DynamicVolume
		}
		addPlain(lack, subject, func(h *drain.Node) bool {
			return slices.ContainsFunc(h.HostVolumes, func(v drain.HostVolume) bool {
				return v.Name == wanted.Name && (wanted.ReadOnly || !v.ReadOnly)
			})
		})
	}
	for _, c := range n.Constraints {
		add(fmt.Sprintf("fails the constraint %q %s %q", c.Attribute, c.Operator, c.Value), subjectOf(c), func() func(int) bool { return ns.satisfying(c) })
	}
	return filters
}

// FineFilters returns the other tests. They err on the side of refusing, so the scheduler might
// still use a node that fails one.
func (ns *Nodes) FineFilters(n *Needs) []Filter {
	filters := slices.Concat(ns.networkFilters(n), ns.volumeFilters(n))
	for _, property := range n.Properties {
		set := drain.Constraint{Attribute: property.Attribute, Operator: "is_set"}
		lack := fmt.Sprintf("no %s for its distinct_property", property.Attribute)
		filters = append(filters, ns.filter(lack, "", func() func(int) bool { return ns.satisfying(set) }).about(subjectOf(set)))
	}
	if len(n.Devices) > 0 {
		needs := DeviceNeeds(n.Devices)
		equipped := func(node *drain.Node) bool { return DeviceSlots(needs, node.Devices) > 0 }
		filters = append(filters, ns.classFilters("too few suitable devices for "+RequestNames(n.Devices), fmt.Sprintf("%#v", n.Devices), Caution, equipped)...)
	}
	return filters
}

func (ns *Nodes) inDatacenters(patterns []string) func(int) bool {
	matches := datacenterMatcher(patterns)
	return func(i int) bool { return matches(ns.all[i].Datacenter) }
}

func datacenterMatcher(patterns []string) func(string) bool {
	choices := make([]string, len(patterns))
	for i, pattern := range patterns {
		choices[i] = strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")
	}
	return matcher("^(?s:" + strings.Join(choices, "|") + ")$")
}
