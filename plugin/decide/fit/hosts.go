package fit

import (
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
)

// host is a node that can take work, and what is free on it.
type host struct {
	schedule.Room
	node    *drain.Node
	index   int
	removed bool
}

// hosts is the nodes that took work to begin with.
type hosts struct {
	all     []host
	nodes   *schedule.Nodes
	byID    map[string]*host
	tenants map[drain.JobKey][]tenant
	// coreMHz is that of the fastest core.
	coreMHz int64
}

// tenant is where an allocation of a job is.
type tenant struct {
	host  int
	group string
}

func newHosts(nodes []*drain.Node, allocations map[string][]drain.Allocation) *hosts {
	hs := &hosts{all: make([]host, 0, len(nodes)), byID: make(map[string]*host, len(nodes)), tenants: map[drain.JobKey][]tenant{}}
	open := make([]*drain.Node, 0, len(nodes))
	for _, node := range nodes {
		if !node.TakesWork() {
			continue
		}
		index := len(hs.all)
		for _, allocation := range allocations[node.ID] {
			hs.tenants[allocation.Job] = append(hs.tenants[allocation.Job], tenant{index, allocation.Group})
		}
		hs.all = append(hs.all, host{Room: schedule.RoomOn(node, allocations[node.ID]), node: node, index: index})
		hs.coreMHz = max(hs.coreMHz, node.CoreMHz)
		open, hs.byID[node.ID] = append(open, node), &hs.all[index]
	}
	hs.nodes = schedule.NewNodes(open)
	return hs
}

// staying returns nil unless the node takes work and has not been removed.
func (hs *hosts) staying(nodeID string) *host {
	if h := hs.byID[nodeID]; h != nil && !h.removed {
		return h
	}
	return nil
}
