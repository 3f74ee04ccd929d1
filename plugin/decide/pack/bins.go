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
	// stopping is the room that is about to come free.
	stopping schedule.Amount
	// pool and serverID are empty for a node of no pool.
	pool, serverID string
	// settled is true once Nomad has had time to offer it to the waiting work.
	settled bool
	// idle is true for a pool's node that runs only system jobs.
	idle bool
	// closed is true if its pool has to reopen it first.
	closed bool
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
	owners, closed := map[string]bin{}, map[string]bool{}
	declared := map[string]state.Declared{}
	for _, pool := range pools {
		declared[pool.Name] = pool.Declared
		for _, server := range pool.Servers {
			owners[server.NodeID()] = bin{pool: pool.Name, serverID: server.ID, closed: server.Closed}
			closed[server.NodeID()] = server.Phase != state.Serving && server.Phase != state.Ignored && !server.Closed
		}
	}
	for _, node := range slices.Concat(cluster.nodes, reopened(cluster.nodes, pools)) {
		if !node.TakesWork() || closed[node.ID] {
			continue
		}
		next, allocations := owners[node.ID], cluster.work.Allocations[node.ID]
		next.Room, next.idle = schedule.RoomOn(node, allocations), next.pool != "" && state.Idle(allocations)
		next.stopping, next.settled = stoppingIn(allocations), now.Sub(node.FirstSeen).Abs() >= state.Grace && !next.closed
		for _, a := range allocations {
			if tenants, distinct := b.tenants[a.Job]; distinct && !a.Stopping {
				b.tenants[a.Job] = append(tenants, tenant{len(b.all), a.Group})
			}
		}
		if !next.settled {
			node = withMeta(node, declared[next.pool])
		}
		nodes, b.all = append(nodes, node), append(b.all, next)
	}
	return b, nodes
}

// suits is false for room that the item cannot count on.
func (b *bin) suits(it *item) bool {
	switch {
	case it.Kind == state.Replacing:
		// admit has found the busy nodes' room too uncertain. A roll counts only on its own pool. Otherwise: its max holds
		// it up, it takes the room of another pool's headroom, and that pool buys a server and releases it, again and again.
		return b.idle && (it.Only == "" || it.Only == b.pool)
	case it.unsure():
		return b.idle || !b.settled // a busy node that Nomad has passed over is no room
	}
	return true
}

// fill puts as much of the item on nodes as they hold, the first that fits.
func (b *bins) fill(it *item, filters []schedule.Filter, purchase *Purchase) {
	distinct := it.needs.Distinct
	var barred map[int]bool
	if distinct.On {
		barred = map[int]bool{}
		for _, t := range b.tenants[it.Job] {
			barred[t.bin] = barred[t.bin] || distinct.Group == "" || distinct.Group == t.group
		}
	}
	for i := 0; i < len(b.all) && it.left > 0; i++ {
		next := &b.all[i]
		if !next.Holds(&it.needs, it.devices) || !next.suits(it) || barred[i] ||
			slices.ContainsFunc(filters, func(f schedule.Filter) bool { return !f.Passing.Has(i) }) {
			continue
		}
		taken := takeFrom(&next.Room, it, it.left)
		it.left -= taken
		if tenants, tracked := b.tenants[it.Job]; tracked {
			b.tenants[it.Job] = append(tenants, tenant{i, it.Group})
		}
		it.OnNodes += taken
		it.Overlooked = it.Overlooked || next.settled
		it.Untaken = it.Untaken || next.settled && next.idle
		if next.pool == "" {
			continue
		}
		it.Pool = next.pool
		if next.closed {
			purchase.Reopen[next.serverID] = true
		}
		switch it.Kind {
		case state.Blocked, state.Replacing:
			purchase.Needed[next.serverID] = true
		case state.Headroom:
			purchase.Headroom[next.serverID] += taken
		case state.Moving:
		}
	}
}

// takeFrom puts up to so many of the item's allocations in the room, and returns how many.
func takeFrom(room *schedule.Room, it *item, most int) (taken int) {
	if it.needs.Distinct.On {
		most = min(most, 1)
	}
	for ; taken < most && room.Holds(&it.needs, it.devices); taken++ {
		room.Take(&it.needs, it.devices)
	}
	return taken
}
