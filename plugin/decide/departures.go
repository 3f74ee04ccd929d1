package decide

import (
	"fmt"
	"iter"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// departures follows what the nodes that leave take from each group, since removals that are each safe may not be so together.
type departures struct {
	pool    *state.Pool
	leaving map[string]bool
	taken   map[state.GroupKey]taken
}

type taken struct{ nodes, healthy int }

// newDepartures begins with the nodes that are leaving already. The pool must have Work.
func newDepartures(p *state.Pool) *departures {
	d := &departures{pool: p, leaving: map[string]bool{}, taken: map[state.GroupKey]taken{}}
	for _, node := range p.Nodes {
		if node.Draining() || p.Leaving[node.ID] {
			d.Add(node)
		}
	}
	for _, s := range p.Listed {
		if s.Node != nil && s.Doomed() {
			d.Add(s.Node)
		}
	}
	return d
}

// Add counts the node as leaving.
func (d *departures) Add(node *drain.Node) {
	if d.leaving[node.ID] {
		return
	}
	d.leaving[node.ID] = true
	for _, here := range d.shares(node) {
		before := d.taken[state.GroupOf(here.Example)]
		d.taken[state.GroupOf(here.Example)] = taken{before.nodes + 1, before.healthy + here.Healthy}
	}
}

func (d *departures) shares(node *drain.Node) []state.Share {
	return state.SharesOf(d.pool.Work.Allocations[node.ID])
}

// lastReplicas names a group whose other healthy replicas are all leaving, or returns "". The node has to wait for those.
// Otherwise: both nodes drain, the first replacement is called unhealthy, and Nomad moves the last replica all the same.
func (d *departures) lastReplicas(node *drain.Node) string {
	if d.leaving[node.ID] {
		return ""
	}
	for _, here := range d.shares(node) {
		key := state.GroupOf(here.Example)
		if gone := d.taken[key].healthy; gone > 0 && here.Healthy > 0 && d.pool.Work.ReplicasOf(key).Healthy <= gone+here.Healthy {
			return fmt.Sprintf("the other replicas of %s have to move first", key)
		}
	}
	return ""
}

// yieldToForce queues the removals that would take a group's last replicas beside a forced one of the same plan. That one
// waits for nothing, so it has not waited for those that came before it.
func yieldToForce(d *planner) {
	forced := func(r state.Removal) bool { return r.Motive == state.ByForce && r.HasLiveNode() && !r.Queued }
	if d.Work == nil || !slices.ContainsFunc(d.plan.Remove, forced) {
		return
	}
	departures := newDepartures(d.Pool)
	for _, r := range lists.Filter(d.plan.Remove, forced) {
		departures.Add(r.Node)
	}
	for i := range d.plan.Remove {
		r := &d.plan.Remove[i]
		if r.Queued || !r.HasLiveNode() {
			continue
		}
		if why := departures.lastReplicas(r.Node); why != "" {
			r.Queued, r.WaitsFor = true, why
		} else {
			departures.Add(r.Node)
		}
	}
}

// Gathers names a group that runs on several nodes, and could end up on one if this node left too, or returns "".
func (d *departures) Gathers(node *drain.Node) string {
	for key := range d.crowded(node) {
		return fmt.Sprintf("%s could end up on one node; it can go once that group runs on at least three nodes, or has distinct_hosts and a node to move to, or is stopped", key)
	}
	return ""
}

// crowded yields each such group, with the ID of its only other node, or "" if that is leaving too.
func (d *departures) crowded(node *drain.Node) iter.Seq2[state.GroupKey, string] {
	return func(yield func(state.GroupKey, string) bool) {
		for _, here := range d.shares(node) {
			key := state.GroupOf(here.Example)
			all, nodeIDs := d.pool.Work.ReplicasOf(key), d.pool.Work.NodesOf(key)
			others := len(nodeIDs) - d.taken[key].nodes
			if !d.leaving[node.ID] {
				others--
			}
			if len(nodeIDs) < 2 || others > 1 {
				continue
			}
			var other string
			if i := slices.IndexFunc(nodeIDs, func(id string) bool { return id != node.ID && !d.leaving[id] }); i >= 0 {
				other = nodeIDs[i]
			}
			if (other == "" || d.couldTakeAll(other, here.Example, all.Running())) && !yield(key, other) {
				return
			}
		}
	}
}

// keptApart is true for a group whose last replica Nomad puts beside all the others only if no other node has room. That
// node's penalty is then -1, so it scores 0 at best, and is passed over. An affinity or a spread could outweigh that. A job
// that has not been read is taken to have neither, as in all rating.
func keptApart(p *state.Pool, key state.GroupKey) bool {
	job := p.Work.Jobs[key.Job]
	return job == nil || !job.Groups[key.Group].HasAffinity && len(job.Groups[key.Group].Spreads) == 0
}

// StayApart reports whether the groups that Gathers would name stay on several nodes all the same: Nomad keeps each
// apart, and the node's work is sure to fit without their other nodes. It is for a trade, which has bought that room.
func (d *departures) StayApart(node *drain.Node) bool {
	nodes := nodesWithout(d.pool, d.leaving)
	for key, other := range d.crowded(node) {
		at := slices.IndexFunc(nodes, func(n *drain.Node) bool { return n.ID == other })
		if at < 0 || !keptApart(d.pool, key) {
			return false
		}
		nodes[at] = new(*nodes[at])
		nodes[at].Eligible = false
	}
	return fit.New(nodes, d.pool.Work.Allocations, d.pool.Work.Jobs).Check(node.ID) == nil
}

// couldTakeAll reports whether the node has room for so many of the allocation's group, with those that it runs.
func (d *departures) couldTakeAll(nodeID string, a *drain.Allocation, count int) bool {
	return d.hasRoomForAll(d.pool.Index.Node(nodeID), d.pool.Work.Allocations[nodeID], a, count)
}

func (d *departures) hasRoomForAll(node *drain.Node, allocations []drain.Allocation, a *drain.Allocation, count int) bool {
	needs := schedule.NeedsOf(a, d.pool.Work.Jobs[a.Job])
	if node == nil || !node.TakesWork() || needs.Excludes(&needs) {
		return false
	}
	for i := range allocations {
		if state.ToMove(allocations[i]) && state.GroupOf(&allocations[i]) == state.GroupOf(a) {
			count--
		}
	}
	room, devices := schedule.RoomOn(node, allocations), schedule.DeviceNeeds(needs.Devices)
	for ; count > 0 && room.Holds(&needs, devices); count-- {
		room.Take(&needs, devices)
	}
	return count == 0
}
