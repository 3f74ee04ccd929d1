// Package pack chooses the servers to buy. It packs hopefully, since a wrong purchase costs only another round. It is pure.
package pack

import (
	"slices"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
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
	*catalog
	cluster  cluster
	now      time.Time
	purchase Purchase
	bins     bins
	// shared is the agent's budget, or nil.
	shared *state.Budget
	// coming is the servers that are on their way.
	coming []slot
	// uses is usesOf's.
	uses   map[schedule.DistinctProperty]map[string]int
	trials []*trial
	// owners holds the pool of each server, by its ID.
	owners map[string]*supply
	// pieces is the work that has no room on a node, and packed is how the servers chosen so far hold it.
	pieces []piece
	packed packing
	// heldUp holds the levels that a limit has left work of.
	heldUp map[int]bool
}

// buy makes one whole purchase, in these turns.
func buy(c cluster, needs []state.Need, pools []*state.Pool, t turns, now time.Time) *buyer {
	b := &buyer{cluster: c, now: now, uses: map[schedule.DistinctProperty]map[string]int{}, owners: map[string]*supply{}}
	b.purchase = Purchase{
		Orders: map[string][]state.Order{}, Needed: map[string]bool{}, Reopen: map[string]bool{},
		Foreseen: map[string][]state.Need{}, Trials: map[string]bool{},
	}
	groups := itemsOf(needs)
	if len(groups) == 0 {
		return b
	}
	b.shared = pools[0].Limits.Shared()
	noteReuse(b.cluster, groups)
	b.useNodes(t.sort(b.prepare(pools, splitByIndex(b.cluster, groups))))
	if len(b.pieces) > 0 {
		b.buyInTurns(t)
		b.buyBeyondLimits()
		b.addExtras()
		b.order()
		b.record()
	}
	for _, it := range groups {
		b.purchase.Outcomes = append(b.purchase.Outcomes, *it.Outcome)
	}
	return b
}

// prepare finds the room and the offers. It returns the items, the hardest first, each with where it is likely to run.
func (b *buyer) prepare(pools []*state.Pool, groups []*item) (items []*item) {
	var drivers []string
	for _, it := range groups {
		drivers = append(drivers, it.needs.Drivers...)
	}
	slices.Sort(drivers)
	var nodes []*drain.Node
	b.bins, nodes = binsOf(b.cluster, pools, groups, b.now)
	b.catalog = catalogOf(pools, nodes, slices.Compact(drivers), b.cluster.work.SystemJobs)
	b.bins.giveOffers(b.catalog)
	for _, pool := range slices.Concat(b.tiers...) {
		for _, server := range pool.Servers {
			if b.owners[server.ID] = pool; !server.Coming {
				continue
			}
			if s, offered := b.slotOf(pool, server); offered {
				b.coming = append(b.coming, s)
			}
		}
	}
	running := sync.OnceValue(b.bins.families)
	for _, it := range groups {
		it.proven = it.needsProof() && running()[it.Family()]
		b.examine(it)
		items = append(items, b.splitByProperty(it)...)
	}
	for _, it := range items {
		b.findZones(it)
	}
	sortHardestFirst(items, b.options)
	return items
}

// slotOf returns a server as the offer that it was bought as. One in a zone that is not offered may be in any.
func (c *catalog) slotOf(pool *supply, server *state.Server) (s slot, offered bool) {
	size := pool.ListedSize(server)
	i := slices.IndexFunc(c.options, func(o *option) bool { return o.pool == pool && o.SizeName == size })
	if i < 0 {
		return s, false
	}
	s = slot{option: c.options[i], zones: c.options[i].offered, booting: true, serverID: server.ID}
	if zone := slices.Index(pool.zones, server.HomeZone()); zone >= 0 && s.offered.has(zone) {
		s.zones = 1 << zone
	}
	return s, true
}

func (b *buyer) findZones(it *item) {
	it.zones = make([]zoneSet, len(b.options))
	if len(it.Suspicion.Misses) > 0 {
		for _, o := range b.options {
			for zone := range o.models {
				if it.doubtOf(o, zone).possible() && (!o.reserved || len(it.devices) > 0) {
					it.possible = append(it.possible, poolPlace{o.pool, o.place(zone)})
				}
			}
		}
	}
	for _, o := range b.options {
		for zone := range o.models {
			if it.doubtOf(o, zone).weight == 0 && !it.barredFrom(o.pool, o.place(zone), b.now) {
				it.zones[o.index] |= 1 << zone
			}
		}
	}
}

// useNodes puts what it can on nodes, and keeps the rest as pieces.
func (b *buyer) useNodes(items []*item) {
	for _, it := range items {
		if it.refusal != "" {
			it.Unplaceable, it.Why = it.Count, it.refusal
			continue
		}
		if it.Kind.Foreseen() {
			b.bins.freeStopping()
		}
		it.left = it.count
		if b.bins.fill(it, b.now, &b.purchase); it.left > 0 {
			b.pieces = append(b.pieces, piece{cpu: it.needs.Size[schedule.CPU], memory: it.needs.Size[schedule.Memory], left: it.left, item: it})
		}
	}
}

// addComing adds some of the servers that are on their way, with no work yet.
func (b *buyer) addComing(which func(slot) bool) {
	for _, s := range lists.Filter(b.coming, which) {
		b.packed.loads = append(b.packed.loads, load{slot: s})
	}
}

// buyFrom adds the best servers of one tier for the work that is left.
func (b *buyer) buyFrom(tier int, withinLimits bool) {
	if len(b.packed.left) == 0 {
		return
	}
	m := b.mixerFor(tier, withinLimits)
	b.appraise(m.choices)
	b.tryAll(m)
	b.appraise(m.choices)
	b.packed = m.cheapest()
}

func (b *buyer) mixerFor(tier int, withinLimits bool) *mixer {
	m := &mixer{tier: tier, have: b.packed.slots(), pieces: b.pieces, budget: budget{}}
	for _, pool := range b.tiers[tier] {
		if withinLimits {
			m.budget[pool] = pool.LimitsWith(b.shared)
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
	return m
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
		if !p.onTrial && !p.needsTrial() && slices.ContainsFunc(choices, func(s slot) bool { return s.takes(p.item, p.zones[s.index]) }) {
			p.worth = float64(p.cpu+1)/float64(max(largest[schedule.CPU], 1)) + float64(p.memory+1)/float64(max(largest[schedule.Memory], 1))
		}
	}
}

// takes is true if the slot may be bought for an item that can run in these zones.
func (s slot) takes(it *item, zones zoneSet) bool {
	return zones&s.zones != 0 && (!s.reserved || len(it.devices) > 0)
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
	if l.trial {
		return state.Order{Sizes: []string{l.SizeName}, Zones: l.pool.zoneNames(l.zones)}
	}
	others := slices.DeleteFunc(slices.Clone(b.options), func(o *option) bool {
		if o.pool != l.pool || o == l.option {
			return true
		}
		other := fill(slot{option: o, zones: o.offered & zones}, &shelf{pieces: pieces})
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
	// Foreseen holds the part of the foreseen work that each server has room for, by its ID.
	Foreseen map[string][]state.Need
	// Trials holds the IDs of the servers that are to show whether some work runs on their like.
	Trials map[string]bool
}
