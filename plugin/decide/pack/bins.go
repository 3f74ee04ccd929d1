package pack

import (
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// bin is the room on a node.
type bin struct {
	schedule.Room
	node *drain.Node
	// allocations is what runs there, and stopping the room that is about to come free.
	allocations []drain.Allocation
	stopping    schedule.Amount
	// pool and serverID are empty for a node of no pool.
	pool, serverID string
	// option and zone are its offer. option is nil if a new node of that offer would be no guide to it.
	option *option
	zone   int
	// settled is true once Nomad has had time to offer it to the waiting work, and young while it may still be getting ready.
	settled, young bool
	// idle is true for a pool's node that runs only system jobs, and promised once work is counting on what it lacks.
	idle, promised bool
	// closed is true if its pool has to reopen it first, and unopened if it joined ineligible and has had its time.
	closed, unopened bool
}

// bins is the room on the nodes that take work, in the order of those nodes.
type bins struct {
	all []bin
	// tenants holds the bins that each job with distinct_hosts has an allocation in.
	tenants map[drain.JobKey][]tenant
}

type tenant struct {
	bin   int
	group string
}

// binsOf leaves out the nodes of servers that do not serve.
func binsOf(cluster cluster, pools []*state.Pool, items []*item, now time.Time) (b bins, nodes []*drain.Node) {
	b.tenants = map[drain.JobKey][]tenant{}
	for _, it := range items {
		if it.needs.Distinct.On {
			b.tenants[it.Job] = []tenant{}
		}
	}
	owners, outOfService := map[string]bin{}, map[string]bool{}
	declared := map[string]state.Declared{}
	for _, pool := range pools {
		declared[pool.Name] = pool.Declared
		for _, server := range pool.Servers {
			owners[server.NodeID()] = bin{pool: pool.Name, serverID: server.ID, closed: server.Closed, unopened: server.Unopened}
			outOfService[server.NodeID()] = server.Phase != state.Serving && server.Phase != state.Ignored && !server.Closed && !server.Unopened
		}
	}
	for _, node := range slices.Concat(cluster.nodes, reopened(cluster.nodes, pools), unopened(cluster.nodes, owners)) {
		if !node.TakesWork() || outOfService[node.ID] {
			continue
		}
		next, allocations := owners[node.ID], cluster.work.Allocations[node.ID]
		next.Room, next.idle = schedule.RoomOn(node, allocations), next.pool != "" && state.Idle(allocations)
		next.node, next.allocations, next.young = node, allocations, declared[next.pool].IsYoung(node, now)
		next.stopping, next.settled = stoppingIn(allocations), now.Sub(node.FirstSeen).Abs() >= state.Grace && !next.closed
		for _, a := range allocations {
			if tenants, distinct := b.tenants[a.Job]; distinct && !a.Stopping {
				b.tenants[a.Job] = append(tenants, tenant{len(b.all), a.Group})
			}
		}
		if next.young || !next.settled {
			node = withMeta(node, declared[next.pool])
		}
		nodes, b.all = append(nodes, node), append(b.all, next)
	}
	return b, nodes
}

// giveOffers tells the bins what they were bought as. A young one is given the devices that it will have.
func (b *bins) giveOffers(c *catalog) {
	places := map[string]int{}
	for i := range b.all {
		places[b.all[i].serverID] = i
	}
	for _, pool := range slices.Concat(c.tiers...) {
		for _, server := range pool.Servers {
			place, joined := places[server.ID]
			if !joined || b.all[place].pool != pool.Name || len(server.Drift) > 0 {
				continue
			}
			next := &b.all[place]
			pool.live = append(pool.live, place)
			s, offered := c.slotOf(pool, server)
			if !offered {
				continue
			}
			next.option, next.zone = s.option, s.zones.first()
			if m := s.models[next.zone]; next.young && m.devicesKnown && len(next.node.Devices) == 0 {
				next.FreeDevices = slices.Clone(m.room.FreeDevices)
			}
		}
	}
}

func (it *item) passes(node int) bool {
	return !slices.ContainsFunc(it.filters, func(f schedule.Filter) bool { return !f.Passing.Has(node) })
}

func (b *bin) runs(it *item) bool {
	return slices.ContainsFunc(b.allocations, func(a drain.Allocation) bool { return state.GroupOf(&a).Family() == it.Family() })
}

// families returns those that run on a node of some pool.
func (b *bins) families() map[state.GroupKey]bool {
	families := map[state.GroupKey]bool{}
	for _, next := range b.all {
		for i := range next.allocations {
			if next.pool != "" {
				families[state.GroupOf(&next.allocations[i]).Family()] = true
			}
		}
	}
	return families
}

// joinedFor is true for a pool's node that may have been bought for the item.
func (b *bin) joinedFor(it *item) bool {
	return it.Kind == state.Blocked && b.pool != "" && (b.young || b.node.FirstSeen.After(it.Suspicion.Since))
}

// suits is false for room that the item cannot count on.
func (b *bin) suits(it *item, now time.Time) bool {
	switch {
	case b.unopened:
		// Only the work that it was bought for counts on it, and so backs off. Otherwise: a script fails to open the
		// nodes, and the whole order is bought again after each join_timeout.
		miss := it.Suspicion.Misses[b.pool]
		return b.joinedFor(it) && !miss.Active(now) && b.node.FirstSeen.After(miss.At)
	case it.Kind == state.Replacing:
		// admit has found the busy nodes' room too uncertain. A roll counts only on its own pool. Otherwise: its max holds
		// it up, it takes the room of another pool's headroom, and that pool buys a server and releases it, again and again.
		return b.idle && (it.Only == "" || it.Only == b.pool)
	case it.Suspicion.Misses[b.pool].Active(now) || b.option != nil && it.barredFrom(b.option.pool, b.option.place(b.zone), now):
		return false
	case it.unsure():
		// A busy node that Nomad has passed over is no room. Nor is one that has taken all that it can.
		return b.idle || !b.settled || b.joinedFor(it) && !b.runs(it)
	}
	return true
}

// fill puts as much of the item on nodes as they hold, the first that fits.
func (b *bins) fill(it *item, now time.Time, purchase *Purchase) {
	distinct := it.needs.Distinct
	var barred map[int]bool
	if distinct.On {
		barred = map[int]bool{}
		for _, t := range b.tenants[it.Job] {
			barred[t.bin] = barred[t.bin] || distinct.Group == "" || distinct.Group == t.group
		}
	}
	rivals := it.Rivals
	for i := 0; i < len(b.all) && it.left > 0; i++ {
		next := &b.all[i]
		holds := next.Holds(&it.needs, it.devices)
		if !holds && !next.young && !next.idle || barred[i] || !next.suits(it, now) {
			continue
		}
		var taken int
		switch passes := it.passes(i); {
		case !holds || !passes:
			taken = next.takeLater(it, passes)
		case rivals > 0:
			rivals--
			next.noteUse(it, 0, purchase)
		default:
			taken = takeFrom(&next.Room, it, it.left)
			next.notePassedOver(it)
		}
		if taken == 0 {
			continue
		}
		if tenants, tracked := b.tenants[it.Job]; tracked {
			b.tenants[it.Job] = append(tenants, tenant{i, it.Group})
		}
		it.left -= taken
		it.OnNodes += taken
		next.noteUse(it, taken, purchase)
	}
}

// notePassedOver is for a node with room for work that still waits.
func (b *bin) notePassedOver(it *item) {
	if it.Kind != state.Blocked || !b.settled {
		return
	}
	joinedFor := b.joinedFor(it)
	hasSome := joinedFor && b.runs(it)
	it.Overlooked = it.Overlooked || !b.young || hasSome
	if !b.young && (b.idle || joinedFor && !hasSome) {
		b.noteMiss(it)
	}
}

func (b *bin) noteMiss(it *item) {
	if it.Untaken == nil {
		it.Untaken = map[string]state.Place{}
	}
	if it.Untaken[b.pool] = (state.Place{}); b.option != nil {
		it.Untaken[b.pool] = b.option.place(b.zone)
	}
}

// takeLater is for a node that cannot take the item as it is. It returns how many count on it all the same. Otherwise: a new
// node lacks what its like have had, for a minute or for good, and another is bought at every boot.
func (b *bin) takeLater(it *item, passes bool) (taken int) {
	if b.option == nil || !b.young && !b.joinedFor(it) {
		return 0
	}
	whole := schedule.RoomOn(b.node, b.allocations)
	lacks := !passes || b.idle && !whole.Holds(&it.needs, it.devices) || len(it.devices) > 0 && len(b.node.Devices) == 0
	doubt := it.doubtOf(b.option, b.zone)
	switch {
	case !lacks || !doubt.possible() || !b.young && !b.idle && passes:
		return 0
	case doubt.weight > 0 && b.young:
		it.readying = append(it.readying, b)
		return 0
	case b.Holds(&it.needs, it.devices):
		taken = takeFrom(&b.Room, it, it.left)
	case b.idle && !b.promised && whole.Free == b.Free:
		room := b.option.models[b.zone].emptyRoom()
		taken, b.promised = takeFrom(&room, it, it.left), true
	}
	if taken > 0 && !b.young {
		b.noteMiss(it)
	}
	return taken
}

func (b *bin) noteUse(it *item, taken int, purchase *Purchase) {
	if b.pool == "" {
		return
	}
	it.Pool = b.pool
	if b.closed {
		purchase.Reopen[b.serverID] = true
	}
	// No evaluation need have seen it boot. Otherwise: two jobs are in doubt, one counts on each new node, and the other
	// gets a new trial at every evaluation.
	if it.needsTrial() && b.idle && (b.young || !b.settled) {
		purchase.Trials[b.serverID] = true
	}
	switch it.Kind {
	case state.Blocked, state.Replacing:
		purchase.Needed[b.serverID] = true
	case state.Headroom, state.Periodic:
		part := it.Need
		part.Count = taken
		purchase.Foreseen[b.serverID] = append(purchase.Foreseen[b.serverID], part)
	case state.Moving:
	}
}

// takeFrom puts up to so many of the item's allocations in the room, and returns how many.
func takeFrom(room *schedule.Room, it *item, most int) (taken int) {
	if it.perNode > 0 {
		most = min(most, it.perNode)
	}
	for ; taken < most && room.Holds(&it.needs, it.devices); taken++ {
		room.Take(&it.needs, it.devices)
	}
	return taken
}
