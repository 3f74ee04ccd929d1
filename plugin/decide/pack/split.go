package pack

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// part takes up to so many of the item's allocations into an item of their own.
func (it *item) part(count int) *item {
	part := *it
	part.count = min(count, it.count)
	it.count -= part.count
	return &part
}

// splitByIndex makes an item of each allocation that has a volume of its own. Those that run nowhere are the ones that wait.
func splitByIndex(cluster cluster, items []*item) (split []*item) {
	var placed map[drain.JobKey][]string
	for _, it := range items {
		group := it.Spec.Groups[it.Group]
		if slices.ContainsFunc(group.Mounts, func(m drain.Mount) bool { return m.PerAlloc }) {
			if placed == nil {
				placed = map[drain.JobKey][]string{}
				cluster.eachStaying(func(_ *drain.Node, a *drain.Allocation) { placed[a.Job] = append(placed[a.Job], a.Name) })
			}
			for index := 0; index < group.Count && it.count > 0; index++ {
				if !slices.Contains(placed[it.Job], it.allocationName(index)) {
					part := it.part(1)
					part.setNeeds(index)
					split = append(split, part)
				}
			}
		}
		split = append(split, it)
	}
	return split
}

// eachStaying visits the allocations that are not on their way out.
func (c cluster) eachStaying(visit func(*drain.Node, *drain.Allocation)) {
	for _, node := range c.nodes {
		allocations := c.work.Allocations[node.ID]
		for i := range allocations {
			if !allocations[i].Stopping && !node.Draining() {
				visit(node, &allocations[i])
			}
		}
	}
}

// splitByProperty turns a distinct_property into plain constraints: an item for each value that is not used up, and one
// for the values that no node has shown. An item's second such constraint is left to Nomad.
func (b *buyer) splitByProperty(it *item) (parts []*item) {
	if len(it.needs.Properties) == 0 {
		return []*item{it}
	}
	property := it.needs.Properties[0]
	if len(it.needs.Properties) > 1 {
		it.needs.Unjudged = cmp.Or(it.needs.Unjudged, "several distinct_property constraints")
	}
	used, rest := b.usesOf(property), it.needs.Constraints
	perNode := b.differsByNode(property.Attribute)
	for _, value := range b.valuesFor(it, property.Attribute, !perNode) {
		is := drain.Constraint{Attribute: property.Attribute, Operator: "=", Value: value}
		if free := property.Limit - used[value]; free > 0 && it.count > 0 {
			part := it.part(free)
			part.needs.Constraints = append(slices.Clip(it.needs.Constraints), is)
			used[value] += part.count
			parts = append(parts, part)
		}
		// A value that has no use yet is shown all the same.
		used[value] = cmp.Or(used[value], 0)
	}
	for _, value := range slices.Sorted(maps.Keys(used)) {
		rest = append(slices.Clip(rest), drain.Constraint{Attribute: property.Attribute, Operator: "!=", Value: value})
	}
	it.needs.Constraints, it.perNode = rest, min(cmp.Or(it.perNode, property.Limit), property.Limit)
	if !perNode {
		it.needs.Unjudged, it.proven = cmp.Or(it.needs.Unjudged, "a distinct_property on "+property.Attribute), false
	}
	parts = lists.Filter(append(parts, it), func(part *item) bool { return part.count > 0 })
	for _, part := range parts {
		b.examine(part)
	}
	return parts
}

// usesOf counts the allocations at each value. The items of one job add to the same counts.
func (b *buyer) usesOf(property schedule.DistinctProperty) map[string]int {
	if b.uses[property] == nil {
		used := map[string]int{}
		b.cluster.eachStaying(func(node *drain.Node, a *drain.Allocation) {
			if a.Job == property.Job && (property.Group == "" || property.Group == a.Group) {
				value, _ := schedule.Variable(node, property.Attribute)
				used[value]++
			}
		})
		b.uses[property] = used
	}
	return b.uses[property]
}

// differsByNode is true if a variable is unique, or if two nodes of one size and zone have had different values.
func (b *buyer) differsByNode(variable string) bool {
	differs := func(pool *supply) bool {
		values := map[state.Place]string{}
		return pool.isIdentity(variable) || slices.ContainsFunc(pool.samples, func(s sample) bool {
			at := state.Place{Size: s.Size, Zone: s.Zone}
			value, set := schedule.Variable(s.Node, variable)
			values[at] = cmp.Or(values[at], value)
			return set && value != values[at]
		})
	}
	return schedule.IsUnique(variable) || slices.ContainsFunc(slices.Concat(b.tiers...), differs)
}

// valuesFor returns the values at which the item could run. Those of nodes with room come first, and then those of booting
// servers. Otherwise: the next decision picks other values, and buys again.
func (b *buyer) valuesFor(it *item, variable string, ofNewNodes bool) (values []string) {
	add := func(node *drain.Node) {
		if value, set := schedule.Variable(node, variable); set && value != "" && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	for i := range b.bins.all {
		if next := &b.bins.all[i]; next.Holds(&it.needs, it.devices) && it.passes(i) {
			add(next.node)
		}
	}
	if !ofNewNodes {
		return values
	}
	addModels := func(o *option, zones zoneSet) {
		for zone, m := range o.models {
			if zones.has(zone) && it.doubtOf(o, zone).weight < unlikely {
				add(m.node)
			}
		}
	}
	for _, s := range b.coming {
		addModels(s.option, s.zones)
	}
	for _, o := range b.options {
		addModels(o, o.open)
	}
	return values
}
