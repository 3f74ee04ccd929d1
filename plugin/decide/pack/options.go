package pack

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// unpricedFactor makes a size with no price dearer than any with one.
const unpricedFactor = 1e6

// option is one size of one pool.
type option struct {
	*size
	pool *supply
	// index is its place in the order that breaks ties. Pools of one tier are bought from together.
	index, tier int
	// models has an entry for each of the pool's zones, which is nil where the size is not offered, and nodes has their
	// places among the scheduler's nodes. Any of them will do for room, and first is one.
	models []*model
	nodes  []int
	first  *model
	room   schedule.Amount
	// bulk is its share of the largest size, and cost is its price, or else its bulk.
	bulk, cost float64
	// reserved is true if it is bought only for work that asks for a device.
	reserved bool
}

// tiersOf sorts the pools by priority, and those that change nothing last. Those of one priority that have prices share
// a tier, and so are chosen among by price. The others follow, by name.
func tiersOf(pools []*state.Pool) (tiers [][]*supply) {
	rank := func(a, b *supply) int {
		return cmp.Or(compareBools(a.DryRun, b.DryRun), cmp.Compare(b.Priority, a.Priority), compareBools(b.priced(), a.priced()))
	}
	sorted := make([]*supply, len(pools))
	for i := range pools {
		sorted[i] = supplyOf(pools[i])
	}
	slices.SortFunc(sorted, func(a, b *supply) int { return cmp.Or(rank(a, b), cmp.Compare(a.Name, b.Name)) })
	for i, pool := range sorted {
		if i == 0 || rank(sorted[i-1], pool) != 0 || !pool.priced() {
			tiers = append(tiers, nil)
		}
		tiers[len(tiers)-1] = append(tiers[len(tiers)-1], pool)
	}
	return tiers
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// optionsOf models each size in each zone, and adds those nodes to the given ones. A guessed node has these drivers,
// or every start from zero would take two rounds.
func optionsOf(tiers [][]*supply, nodes []*drain.Node, drivers []string) ([]*option, []*drain.Node) {
	var options []*option
	for tier, pools := range tiers {
		for _, pool := range pools {
			plain := slices.ContainsFunc(pool.sizes, func(size size) bool { return size.Devices == 0 })
			for i := range pool.sizes {
				o := &option{size: &pool.sizes[i], pool: pool, index: len(options), tier: tier}
				o.reserved = plain && o.Devices > 0
				if nodes = o.addModels(nodes, drivers); o.first != nil {
					options = append(options, o)
				}
			}
		}
	}
	setCosts(options)
	return options, nodes
}

func (o *option) addModels(nodes []*drain.Node, drivers []string) []*drain.Node {
	o.models, o.nodes = make([]*model, len(o.pool.zones)), make([]int, len(o.pool.zones))
	for zone, name := range o.pool.zones {
		if !o.offered.has(zone) {
			continue
		}
		m := o.pool.modelOf(o.size, name)
		if m == nil {
			continue
		}
		if m.guessed {
			m.node.Drivers = drivers
		}
		o.models[zone], o.nodes[zone], nodes = m, len(nodes), append(nodes, m.node)
		if o.first == nil {
			o.first, o.room = m, m.emptyRoom().Free
		}
	}
	return nodes
}

func (m *model) emptyRoom() schedule.Room { return schedule.RoomOn(m.node, m.overhead) }

// setCosts measures bulk by the cloud's figures, so that two of one size tie exactly with one of twice that.
func setCosts(options []*option) {
	figures := func(o *option) (cpus, memory float64) {
		capacity := o.first.node.Capacity
		return cmp.Or(float64(o.CPUs), float64(capacity.CPU)/likelyMHz), cmp.Or(float64(o.MemoryMB), float64(capacity.MemoryMB))
	}
	mostCPUs, mostMemory := 1.0, 1.0
	for _, o := range options {
		cpus, memory := figures(o)
		mostCPUs, mostMemory = max(mostCPUs, cpus), max(mostMemory, memory)
	}
	for _, o := range options {
		cpus, memory := figures(o)
		o.bulk = cpus/mostCPUs + memory/mostMemory
		switch {
		case o.Priced:
			o.cost = o.Price
		case o.pool.priced():
			o.cost = o.bulk * unpricedFactor
		default:
			o.cost = o.bulk
		}
	}
}

// likelyZones returns where an empty node of the option is likely to run one allocation with these needs.
func (o *option) likelyZones(it *item, filters []schedule.Filter) (zones zoneSet) {
	if room := o.first.emptyRoom(); it.Only != "" && it.Only != o.pool.Name || !room.Holds(&it.needs, it.devices) {
		return 0
	}
	for zone, m := range o.models {
		if m != nil && lackOf(filters, o.nodes[zone]) == "" {
			zones |= 1 << zone
		}
	}
	return zones
}

// possibleZones returns where it may run one, for all that is known, and otherwise says why it could not.
func (o *option) possibleZones(it *item, nodes *schedule.Nodes) (zones zoneSet, lack string) {
	needs := o.first.decided(it.needs)
	filters := nodes.Filters(&needs)
	var named zoneSet
	for zone, m := range o.models {
		if m == nil {
			continue
		}
		if why := lackOf(filters, o.nodes[zone]); why != "" {
			lack = why
			continue
		}
		zones |= 1 << zone
		if namesZone(&it.needs, o.pool.zones[zone]) {
			named |= 1 << zone
		}
	}
	if zones == 0 {
		return 0, lack
	}
	if asked := devicesAsked(it); o.Devices > 0 && asked > o.Devices {
		return 0, fmt.Sprintf("it needs %d devices, and the size has %d", asked, o.Devices)
	}
	largest := *o.first.node
	largest.Capacity = o.first.most
	room := schedule.RoomOn(&largest, o.first.overhead)
	if lack = room.Lack(&needs); lack != "" {
		return 0, lack
	}
	return cmp.Or(named, zones), ""
}

func devicesAsked(it *item) (count int) {
	for _, need := range it.devices {
		count += need.Count
	}
	return count
}

func lackOf(filters []schedule.Filter, node int) string {
	for _, filter := range filters {
		if !filter.Passing.Has(node) {
			return filter.Lack
		}
	}
	return ""
}

// budget holds what is left of the limits that apply.
type budget map[*supply]*state.Limits

func (b budget) clone() budget {
	cloned := make(budget, len(b))
	for pool, limits := range b {
		cloned[pool] = new(limits.Clone())
	}
	return cloned
}

// allows returns how many more servers of the option there is room for.
func (b budget) allows(o *option) int {
	if b[o.pool] == nil {
		return state.NoLimit
	}
	return b[o.pool].Allows(o.Cost)
}

// take counts so many servers of the option, or gives them back.
func (b budget) take(o *option, servers int) {
	if b[o.pool] != nil {
		b[o.pool].Take(o.Cost, servers)
	}
}
