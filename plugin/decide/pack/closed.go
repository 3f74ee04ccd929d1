package pack

import (
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// reopened returns the closed nodes of the pools that can grow, as they would be once reopened.
func reopened(nodes []*drain.Node, pools []*state.Pool) (open []*drain.Node) {
	closed := map[string]bool{}
	for _, pool := range pools {
		// The first pool is the one that decides, and its dry run says what it would do.
		if pool.WhyUnavailable != "" || pool.Limits.Servers <= 0 || pool.DryRun && pool != pools[0] {
			continue
		}
		for _, server := range pool.Servers {
			if server.Closed {
				closed[server.NodeID()] = true
			}
		}
	}
	for _, node := range nodes {
		// What another pool has said of its node may be out of date.
		if closed[node.ID] && node.Draining() && node.LastDrain.Cordoned {
			open = append(open, asEligible(node))
		}
	}
	return open
}

// unopened returns the nodes that were to have been made eligible by now, as they would be then.
func unopened(nodes []*drain.Node, owners map[string]bin) (open []*drain.Node) {
	for _, node := range nodes {
		if owners[node.ID].unopened && node.JoinedIneligible {
			open = append(open, asEligible(node))
		}
	}
	return open
}

func asEligible(node *drain.Node) *drain.Node {
	copied := *node
	copied.Eligible, copied.LastDrain = true, nil
	return &copied
}
