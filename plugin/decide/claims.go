package decide

import (
	"maps"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// roomAfterClaims returns the room among these nodes that a saving may count on. The pool's headroom comes first. Then come
// the claims that are sure to fit: the other pools' headroom, and the work of the servers that leave before the pool's own.
// Batch work has to fit like a service, though it never moves, since more of its kind is likely to come.
func roomAfterClaims(p *state.Pool, nodes []*drain.Node, others []*state.Pool) *fit.Proof {
	allocations, jobs := make(map[string][]drain.Allocation, len(p.Work.Allocations)), maps.Clone(p.Work.Jobs)
	maps.Copy(allocations, p.Work.Allocations)
	closed, claims := yieldedTo(p, others)
	for i, node := range nodes {
		if closed[node.ID] {
			nodes[i] = new(*node)
			nodes[i].Eligible = false
		}
	}
	// To fit, a headroom is the work of a node that leaves.
	keepFree := func(headroom state.Need, lastDrain *drain.Drain) (nodeID string) {
		node := &drain.Node{ID: "headroom of " + headroom.Job.ID, LastDrain: lastDrain}
		nodes, jobs[headroom.Job] = append(nodes, node), headroom.Spec
		allocations[node.ID] = slices.Repeat([]drain.Allocation{{Name: headroom.Name(), Job: headroom.Job}}, headroom.Count)
		return node.ID
	}
	if own := headroomOf(p.Policy); own.Count > 0 {
		keepFree(own, &drain.Drain{Status: drain.DrainRunning})
	}
	for _, other := range others {
		for _, need := range other.Needs {
			if need.Kind == state.Headroom && need.Count > 0 && !other.DryRun {
				claims = slices.Insert(claims, 0, keepFree(need, nil))
			}
		}
		for _, s := range other.Servers {
			if s.Unneeded && !s.Retired && s.Phase == state.Serving {
				allocations[s.NodeID()] = withBatchToMove(p, s.NodeID())
			}
		}
	}
	for _, s := range p.Servers {
		switch {
		case leavesItsPair(p, s) || isRetired(p, s):
			claims = append(claims, s.Node.ID)
		case s.Phase == state.Serving:
			allocations[s.Node.ID] = withBatchToMove(p, s.Node.ID)
		case s.Closed:
			nodes, allocations[closedWorkOf(s)] = append(nodes, &drain.Node{ID: closedWorkOf(s)}), withBatchToMove(p, s.Node.ID)
		}
	}
	room := fit.New(nodes, allocations, jobs)
	for _, id := range claims {
		_ = room.Remove(id)
	}
	return room
}

// closedWorkOf names the node that stands for a closed server's batch work, which claims room only once it is removed.
func closedWorkOf(s *state.Server) (nodeID string) { return "batch work of " + s.ID }

// claimForClosedWork comes before any more nodes are closed. Otherwise: ten nodes are half full, five are closed, the
// other five seem to have twice the room that the work needs, and so on down to one.
func claimForClosedWork(p *state.Pool, room *fit.Proof) {
	for _, s := range p.Servers {
		if s.Closed {
			_ = room.Remove(closedWorkOf(s))
		}
	}
}

// yieldedTo returns the other pools' nodes that offer the pool no room, and those of them that leave before its own.
// A pool of lower priority is given back first. Of two equals, the first by name goes ahead. Otherwise: each counts on the
// other's node, and both drain, since two targets share no lock.
func yieldedTo(p *state.Pool, others []*state.Pool) (closed map[string]bool, leaving []string) {
	closed = map[string]bool{}
	for _, other := range others {
		lower := other.Priority < p.Priority
		ahead := lower || other.Priority == p.Priority && other.Name < p.Name
		for _, server := range other.Servers {
			closed[server.NodeID()] = lower
			if ahead && server.Unneeded || server.Retired {
				closed[server.NodeID()], leaving = true, append(leaving, server.NodeID())
			}
		}
	}
	return closed, leaving
}
