package demand

import (
	"maps"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
)

// roomFor returns the room that the pool's services may count on. Its headroom comes first. Then come the claims that
// are sure to fit: the other pools' headroom, and the work of the servers that leave before the pool's own.
func roomFor(cluster Cluster, pool Pool, others []Supply) *fit.Proof {
	nodes, allocations, jobs := pool.Survey.NodesForFit(), maps.Clone(cluster.Work.Allocations), maps.Clone(cluster.Work.Jobs)
	closed, claims := yieldedTo(pool, others)
	for i, node := range nodes {
		if closed[node.ID] {
			nodes[i] = new(*node)
			nodes[i].Eligible = false
		}
	}
	// To fit, a headroom is the work of a node that leaves.
	keepFree := func(headroom Want, lastDrain *drain.Drain) (nodeID string) {
		node := &drain.Node{ID: "headroom of " + headroom.Job.ID, LastDrain: lastDrain}
		nodes, jobs[headroom.Job] = append(nodes, node), headroom.Spec
		allocations[node.ID] = slices.Repeat([]drain.Allocation{{Name: headroom.Name(), Job: headroom.Job}}, headroom.Count)
		return node.ID
	}
	if own := headroomOf(pool.Policy); own.Count > 0 {
		keepFree(own, &drain.Drain{Status: drain.DrainRunning})
	}
	for _, other := range others {
		for _, w := range other.Wants {
			if w.Kind == Headroom && w.Count > 0 && !other.DryRun {
				claims = slices.Insert(claims, 0, keepFree(w, nil))
			}
		}
	}
	for _, m := range pool.Survey.Members {
		if leavesItsPair(pool, m) || isRetired(pool.Survey, m) {
			claims = append(claims, m.Node.ID)
		}
	}
	room := fit.New(nodes, allocations, jobs)
	for _, id := range claims {
		_ = room.Remove(id)
	}
	return room
}

// yieldedTo returns the other pools' nodes that offer the pool no room, and those of them that leave before its own.
// A pool of lower priority is given back first. Of two equals, the first by name goes ahead. Otherwise: each counts on the
// other's node, and both drain, since two targets share no gate.
func yieldedTo(pool Pool, others []Supply) (closed map[string]bool, leaving []string) {
	closed = map[string]bool{}
	for _, other := range others {
		lower := other.Priority < pool.Policy.Demand.Priority
		ahead := lower || other.Priority == pool.Policy.Demand.Priority && other.Name < pool.Policy.Pool.Name
		for _, server := range other.Servers {
			closed[server.NodeID] = lower
			if ahead && server.Unneeded || server.Retired {
				closed[server.NodeID], leaving = true, append(leaving, server.NodeID)
			}
		}
	}
	return closed, leaving
}
