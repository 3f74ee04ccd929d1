// Package fit judges whether Nomad can place the work of the nodes that we take away. It is pure.
//
// Finding one packing would prove nothing, as the scheduler picks its own order and nodes. An allocation is
// blocked only if the other movers have spoilt every node that could take it. So for each kind of mover we
// weigh what it takes to spoil all those nodes against the most that the others can spoil: see measure.
package fit

import (
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/schedule"
)

// Cluster is the nodes that stay and the allocations that must move. It is not safe for concurrent use.
type Cluster struct {
	allocations map[string][]drain.Allocation
	jobs        map[drain.JobKey]*drain.Job

	// leaving has every node, and is true for those whose allocations already count as movers.
	leaving map[string]bool
	hosts   *hosts

	kinds       []*kind
	byGroup     map[groupKey]*kind
	bySignature map[string]*kind
	// lastRefused is asked first, as what stopped one removal tends to stop the next.
	lastRefused *kind
	// moving is the size of all movers together.
	moving schedule.Amount
}

// movers is some allocations of one kind.
type movers struct {
	kind    *kind
	count   int64
	example *drain.Allocation
}

// New takes allocations by node ID, and keeps its arguments without changing them. The allocations of a job that
// is absent from jobs are judged by their resources alone. A nil job is gone, and its allocations need not move.
func New(nodes []*drain.Node, allocations map[string][]drain.Allocation, jobs map[drain.JobKey]*drain.Job) *Cluster {
	c := &Cluster{
		allocations: allocations, jobs: jobs, hosts: newHosts(nodes, allocations),
		leaving: make(map[string]bool, len(nodes)), byGroup: map[groupKey]*kind{}, bySignature: map[string]*kind{},
	}
	for _, node := range nodes {
		c.leaving[node.ID] = false
		if node.Draining() {
			c.commit(node.ID, c.moversOn(node.ID))
		}
	}
	return c
}

// Remove takes the node away if its allocations, with those of the nodes removed before and of those that are
// draining, are sure to find room on the nodes that stay. Otherwise it changes nothing, and its error names an
// allocation and what that lacks.
func (c *Cluster) Remove(nodeID string) error {
	leaving, known := c.leaving[nodeID]
	if !known {
		return fmt.Errorf("node %s is not in Nomad's listing, so its work cannot be judged", nodeID)
	}
	var added []movers
	if !leaving {
		added = c.moversOn(nodeID)
	}
	lost := c.hosts.staying(nodeID)
	for _, m := range added {
		if !m.kind.sureToFit(lost, added) && !c.hasRefuge(m.kind, lost, added) {
			return m.kind.refusal(m.example, lost)
		}
	}
	blocked := func(k *kind) bool {
		return k != nil && k.moving > 0 && !k.sureToFit(lost, added) && !c.hasRefuge(k, lost, added)
	}
	if !blocked(c.lastRefused) {
		i := slices.IndexFunc(c.kinds, blocked)
		if i < 0 {
			c.commit(nodeID, added)
			return nil
		}
		c.lastRefused = c.kinds[i]
	}
	return c.lastRefused.refusal(c.lastRefused.example, lost)
}

func (c *Cluster) commit(nodeID string, added []movers) {
	lost := c.hosts.staying(nodeID)
	for _, k := range c.kinds {
		k.supply, k.threat = k.after(lost, added)
		if lost != nil {
			k.tally[k.obstacleOn(lost)]--
		}
	}
	for _, m := range added {
		c.moving = plus(c.moving, m)
		m.kind.moving += m.count
		m.kind.example = m.example
	}
	if lost != nil {
		lost.removed = true
	}
	c.leaving[nodeID] = true
}

func (c *Cluster) moversOn(nodeID string) []movers {
	var found []movers
	for i := range c.allocations[nodeID] {
		allocation := &c.allocations[nodeID][i]
		job, read := c.jobs[allocation.Job]
		if !allocation.Service() || allocation.Stopping || read && job == nil {
			continue
		}
		k := c.kindOf(allocation, job)
		if at := slices.IndexFunc(found, func(m movers) bool { return m.kind == k }); at >= 0 {
			found[at].count++
		} else {
			found = append(found, movers{k, 1, allocation})
		}
	}
	return found
}

type groupKey struct {
	job       drain.JobKey
	group     string
	resources drain.Resources
}

// kindOf gives groups with the same needs one kind, as each dispatch of a batch job is a job of its own.
func (c *Cluster) kindOf(allocation *drain.Allocation, job *drain.Job) *kind {
	key := groupKey{allocation.Job, allocation.Group, allocation.Resources}
	if k := c.byGroup[key]; k != nil {
		return k
	}
	needs := schedule.NeedsOf(allocation, job)
	signature := fmt.Sprintf("%#v", needs)
	k := c.bySignature[signature]
	if k == nil {
		k = newKind(needs, c.hosts, c.kinds)
		c.kinds, c.bySignature[signature] = append(c.kinds, k), k
	}
	c.byGroup[key] = k
	return k
}
