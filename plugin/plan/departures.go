package plan

import (
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
)

// Departures follows what the nodes that leave take from each group, since removals that are each safe may not be so together.
type Departures struct {
	pool    *Pool
	leaving map[string]bool
	taken   map[groupKey]taken
}

type taken struct{ nodes, healthy int }

// NewDepartures begins with the nodes that are leaving already. The pool must have Work.
func (p *Pool) NewDepartures() *Departures {
	d := &Departures{pool: p, leaving: map[string]bool{}, taken: map[groupKey]taken{}}
	for _, node := range p.Index.nodes {
		if node.Draining() || p.memory.Leaving[node.ID] {
			d.Add(node)
		}
	}
	for _, m := range p.Members {
		if m.Node != nil && m.doomed() {
			d.Add(m.Node)
		}
	}
	return d
}

// Add counts the node as leaving.
func (d *Departures) Add(node *drain.Node) {
	if d.leaving[node.ID] {
		return
	}
	d.leaving[node.ID] = true
	for _, here := range d.shares(node) {
		before := d.taken[groupOf(here.example)]
		d.taken[groupOf(here.example)] = taken{before.nodes + 1, before.healthy + here.healthy}
	}
}

func (d *Departures) shares(node *drain.Node) []share {
	return sharesOf(d.pool.work.Allocations[node.ID])
}

// lastReplicas names a group whose other healthy replicas are all leaving, or returns "". The node has to wait for those.
// Otherwise: both nodes drain, the first replacement is called unhealthy, and Nomad moves the last replica all the same.
func (d *Departures) lastReplicas(node *drain.Node) string {
	if d.leaving[node.ID] {
		return ""
	}
	for _, here := range d.shares(node) {
		key := groupOf(here.example)
		if gone := d.taken[key].healthy; gone > 0 && here.healthy > 0 && d.pool.work.replicasOf(key).healthy <= gone+here.healthy {
			return fmt.Sprintf("the other replicas of %s have to move first", key)
		}
	}
	return ""
}

// Gathers names a group that runs on several nodes, and could end up on one if this node left too, or returns "".
func (d *Departures) Gathers(node *drain.Node) string {
	for _, here := range d.shares(node) {
		key := groupOf(here.example)
		all := d.pool.work.replicasOf(key)
		if len(all.nodeIDs) < 2 || len(all.nodeIDs)-d.taken[key].nodes > 2 {
			continue
		}
		i := slices.IndexFunc(all.nodeIDs, func(id string) bool { return id != node.ID && !d.leaving[id] })
		if i < 0 || d.couldTakeAll(all.nodeIDs[i], here.example, all.running()) {
			return fmt.Sprintf("%s could end up on one node; it can go once that group runs on three, or is stopped", key)
		}
	}
	return ""
}

// couldTakeAll reports whether the node has room for so many of the allocation's group, with those that it runs.
func (d *Departures) couldTakeAll(nodeID string, a *drain.Allocation, count int) bool {
	node, allocations := d.pool.Index.node(nodeID), d.pool.work.Allocations[nodeID]
	needs := schedule.NeedsOf(a, d.pool.work.Jobs[a.Job])
	if node == nil || !node.TakesWork() || needs.Excludes(&needs) {
		return false
	}
	for i := range allocations {
		if ToMove(allocations[i]) && groupOf(&allocations[i]) == groupOf(a) {
			count--
		}
	}
	room, devices := schedule.RoomOn(node, allocations), schedule.DeviceNeeds(needs.Devices)
	for ; count > 0 && room.Holds(&needs, devices); count-- {
		room.Take(&needs, devices)
	}
	return count == 0
}
