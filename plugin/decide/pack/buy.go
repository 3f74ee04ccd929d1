// Package pack chooses the servers to buy. It packs hopefully, since a wrong purchase costs only another round. It is pure.
package pack

import (
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// cluster is Nomad's nodes, and what runs on them.
type cluster struct {
	nodes []*drain.Node
	work  *state.Work
}

// buyer holds the state of one decision.
type buyer struct {
	tiers   [][]*supply
	options []*option
	nodes   *schedule.Nodes
	// pieces is the work that has no room on a node, and packed is how the servers chosen so far hold it.
	pieces []piece
	packed packing
}

// Buy packs the waiting work hopefully, the hardest first: on nodes, then on servers that are booting, then on new ones.
// Each allocation has one pool that buys for it: the first that could run it, and can grow. What none can take is still
// asked of the first that could run it, so that its limit is reported, and a limit that has been raised is noticed.
func Buy(nodes []*drain.Node, work *state.Work, needs []state.Need, pools []*state.Pool, now time.Time) Purchase {
	purchase := Purchase{Orders: map[string][]state.Order{}, Needed: map[string]bool{}, Reopen: map[string]bool{}, Headroom: map[string]int{}}
	items := itemsOf(needs)
	if len(items) == 0 {
		return purchase
	}
	cluster := cluster{nodes, work}
	noteReuse(cluster, items)
	b := &buyer{tiers: tiersOf(pools)}
	b.useNodes(cluster, pools, items, now, &purchase)
	if len(b.pieces) > 0 {
		b.packed = packing{loads: b.booting(), left: b.pieces}
		for _, withinLimits := range []bool{true, false} {
			for tier := range b.tiers {
				b.buyFrom(tier, withinLimits)
			}
		}
		b.order(&purchase)
		b.record(&purchase)
	}
	for _, it := range items {
		purchase.Outcomes = append(purchase.Outcomes, it.Outcome)
	}
	return purchase
}

// useNodes sorts the items, puts what it can on nodes, and keeps the rest as pieces.
func (b *buyer) useNodes(cluster cluster, pools []*state.Pool, items []*item, now time.Time, purchase *Purchase) {
	var drivers []string
	for _, it := range items {
		drivers = append(drivers, it.needs.Drivers...)
	}
	slices.Sort(drivers)
	room, nodes := binsOf(cluster, pools, items, now)
	b.options, nodes = optionsOf(b.tiers, nodes, slices.Compact(drivers))
	b.nodes = schedule.NewNodes(nodes)
	filters := make(map[*item][]schedule.Filter, len(items))
	for _, it := range items {
		filters[it], it.zones = b.nodes.Filters(&it.needs), make([]zoneSet, len(b.options))
		for _, o := range b.options {
			it.zones[o.index] = o.likelyZones(it, filters[it])
		}
	}
	sortHardestFirst(items, b.options)
	for _, it := range items {
		if it.Refused != "" {
			it.Unplaceable, it.Why = it.Count, it.Refused
			continue
		}
		if it.Kind == state.Headroom {
			room.freeStopping()
		}
		it.OnNodes, it.left = it.reuses, it.Count-it.reuses
		if room.fill(it, filters[it], purchase); it.left > 0 {
			b.pieces = append(b.pieces, piece{cpu: it.needs.Size[schedule.CPU], memory: it.needs.Size[schedule.Memory], left: it.left, item: it})
		}
	}
}

// booting returns the servers that are on their way, with no work yet.
func (b *buyer) booting() (loads []load) {
	for _, o := range b.options {
		for _, server := range o.pool.Servers {
			if !server.Coming || o.pool.ListedSize(server) != o.SizeName {
				continue
			}
			s := slot{option: o, zones: o.offered, booting: true, serverID: server.ID}
			if zone := slices.Index(o.pool.zones, server.HomeZone()); zone >= 0 && o.offered.has(zone) {
				s.zones = 1 << zone
			}
			loads = append(loads, load{slot: s})
		}
	}
	return loads
}

// buyFrom adds the best servers of one tier for the work that is left.
func (b *buyer) buyFrom(tier int, withinLimits bool) {
	if len(b.packed.left) == 0 {
		return
	}
	m := mixer{have: b.packed.slots(), pieces: b.pieces, budget: budget{}}
	for _, pool := range b.tiers[tier] {
		if withinLimits {
			m.budget[pool] = new(pool.Limits.Clone())
		}
	}
	for _, s := range m.have {
		if !s.booting {
			m.budget.take(s.option, 1)
		}
	}
	for _, o := range b.options {
		s := slot{option: o, zones: o.offered, beyond: !withinLimits}
		if withinLimits {
			s.zones = o.open
		}
		if o.tier == tier && o.pool.WhyUnavailable == "" && s.zones != 0 && m.budget.allows(o) > 0 {
			m.choices = append(m.choices, s)
		}
	}
	b.appraise(m.choices)
	for _, p := range pack(m.have, b.pieces).left {
		b.probeIfOpen(&m, p)
	}
	b.appraise(m.choices)
	b.packed = m.cheapest()
}

// appraise gives a worth to the pieces that these choices are bought for: their share of the largest node.
func (b *buyer) appraise(choices []slot) {
	var largest schedule.Amount
	for _, o := range b.options {
		largest[schedule.CPU], largest[schedule.Memory] = max(largest[schedule.CPU], o.room[schedule.CPU]), max(largest[schedule.Memory], o.room[schedule.Memory])
	}
	for i := range b.pieces {
		p := &b.pieces[i]
		p.worth = 0
		if !p.probed && slices.ContainsFunc(choices, func(s slot) bool { return s.takes(p.item, p.zones[s.index]) }) {
			p.worth = float64(p.cpu+1)/float64(max(largest[schedule.CPU], 1)) + float64(p.memory+1)/float64(max(largest[schedule.Memory], 1))
		}
	}
}

// takes is true if the slot may be bought for an item that can run in these zones.
func (s slot) takes(it *item, zones zoneSet) bool {
	return zones&s.zones != 0 && (!s.reserved || len(it.devices) > 0)
}

// probeIfOpen has one server decide where it is open whether new ones would run the piece.
func (b *buyer) probeIfOpen(m *mixer, p piece) {
	if p.probed || p.worth > 0 && !p.unsure() {
		return
	}
	var able []slot
	for _, s := range m.choices {
		zones := p.zones[s.index]
		if p.worth == 0 && (p.Only == "" || p.Only == s.pool.Name) && !b.likelyIn(s.pool, p.item) {
			zones, _ = s.possibleZones(p.item, b.nodes)
		}
		if s.takes(p.item, zones) {
			s.zones, s.probe = s.zones&zones, true
			able = append(able, s)
		}
	}
	if len(able) == 0 {
		return
	}
	probe := slices.MinFunc(able, func(a, b slot) int { return compareSums(a.cost, b.cost) })
	// A server that is on its way will do, unless the work needs room on it too. Of the pool's first, any size tells much.
	needsRoom := p.unsure() && !probe.first.guessed
	comes := slices.IndexFunc(m.have, func(s slot) bool {
		return s.option == probe.option || s.pool == probe.pool && probe.first.guessed && len(p.devices) == 0 && s.bulk >= probe.bulk
	})
	hasRoom := p.unsure() && p.left < p.Count-p.reuses
	switch {
	case hasRoom:
	case comes >= 0 && !needsRoom:
		if !m.have[comes].booting {
			m.have[comes].probe, p.NewServers = true, 1
		}
	case m.budget.allows(probe.option) == 0:
		return
	default:
		m.budget.take(probe.option, 1)
		m.have, p.NewServers = append(m.have, probe), 1
	}
	p.probed, p.Pool, p.Why = true, probe.pool.Name, "one server goes first, since "+openQuestion(p.item, probe.option)
}

// likelyIn is true if some size of the pool is likely to run the item, though it may not be had just now.
func (b *buyer) likelyIn(pool *supply, it *item) bool {
	return slices.ContainsFunc(b.options, func(o *option) bool {
		return o.pool == pool && slot{option: o, zones: o.offered}.takes(it, it.zones[o.index])
	})
}

func openQuestion(it *item, o *option) string {
	switch {
	case it.Kind == state.Blocked && it.needs.Unjudged != "":
		return "it has " + it.needs.Unjudged
	case it.Doubted:
		return "Nomad does not place it on the nodes that seem to have room"
	case o.first.guessed:
		return "no node of the pool has been seen yet"
	}
	return "no node of size " + o.SizeName + " has been seen yet"
}

// order lists the servers to buy. Those beyond a pool's limits come last.
func (b *buyer) order(purchase *Purchase) {
	for _, beyond := range []bool{false, true} {
		for _, l := range b.packed.loads {
			if !l.booting && l.beyond == beyond {
				purchase.Orders[l.pool.Name] = append(purchase.Orders[l.pool.Name], b.orderOf(l))
			}
		}
	}
}

// orderOf names the load's size, and then the others that hold all its work, the cheapest first.
func (b *buyer) orderOf(l load) state.Order {
	zones := ^zoneSet(0)
	pieces := make([]piece, len(l.takes))
	for i, t := range l.takes {
		pieces[i] = piece{left: t.count, item: t.item}
		if t.zones[l.index] != l.offered {
			zones &= t.zones[l.index]
		}
	}
	if l.probe {
		return state.Order{Sizes: []string{l.SizeName}, Zones: l.pool.zoneNames(l.zones)}
	}
	others := slices.DeleteFunc(slices.Clone(b.options), func(o *option) bool {
		if o.pool != l.pool || o == l.option {
			return true
		}
		other := fill(slot{option: o, zones: o.offered & zones}, pieces)
		return other.zones != o.offered&zones || !other.holdsAll(pieces)
	})
	slices.SortStableFunc(others, func(a, b *option) int { return compareSums(a.cost, b.cost) })
	order := state.Order{Sizes: []string{l.SizeName}, Zones: l.pool.zoneNames(zones)}
	for _, o := range others {
		order.Sizes = append(order.Sizes, o.SizeName)
	}
	return order
}

// Purchase is the answer to all waiting work.
type Purchase struct {
	Outcomes []state.Outcome
	// Orders holds the servers that each pool buys, by its name.
	Orders map[string][]state.Order
	// Needed holds the IDs of the servers whose room some waiting work counts on.
	Needed map[string]bool
	// Reopen holds the IDs of the closed servers whose room any work counts on.
	Reopen map[string]bool
	// Headroom holds how many of the headroom's allocations each server has room for, by its ID.
	Headroom map[string]int
}
