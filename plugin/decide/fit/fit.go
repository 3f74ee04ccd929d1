// Package fit judges whether Nomad can place the work of the nodes that we take away. It is pure.
//
// Finding one packing would prove nothing, as the scheduler picks its own order and nodes. An allocation is
// blocked only if the other movers have spoilt every node that could take it. So for each kind of mover we
// weigh what it takes to spoil all those nodes against the most that the others can spoil: see measure.
package fit

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
)

// Proof is the nodes that stay and the allocations that must move. It is not safe for concurrent use.
type Proof struct {
	allocations map[string][]drain.Allocation
	jobs        map[drain.JobKey]*drain.Job

	nodes map[string]*drain.Node
	// leaving is true for the nodes whose allocations already count as movers.
	leaving map[string]bool
	hosts   *hosts

	kinds       []*kind
	byGroup     map[groupKey]*kind
	bySize      map[schedule.Amount]*firstKind
	bySignature map[string]*kind
	// lastRefused is asked first, as what stopped one removal tends to stop the next.
	lastRefused *kind
	// moving is the size of all movers together.
	moving schedule.Amount

	censuses map[schedule.DistinctProperty]*census
	// placed is nil until a census needs it.
	placed map[drain.JobKey][]placement
}

// removal is what taking one node away would change. It is empty for a node that is leaving already.
type removal struct {
	node  *drain.Node
	lost  *host // nil unless it takes work
	added []movers
}

// movers is some allocations of one kind.
type movers struct {
	kind    *kind
	count   int64
	example *drain.Allocation
}

// New takes allocations by node ID, and keeps its arguments without changing them. The allocations of a job that
// is absent from jobs are judged by their resources alone. A nil job is gone, and its allocations need not move.
func New(nodes []*drain.Node, allocations map[string][]drain.Allocation, jobs map[drain.JobKey]*drain.Job) *Proof {
	c := &Proof{
		allocations: allocations, jobs: jobs, hosts: newHosts(nodes, allocations),
		nodes: make(map[string]*drain.Node, len(nodes)), leaving: map[string]bool{},
		byGroup: map[groupKey]*kind{}, bySize: map[schedule.Amount]*firstKind{}, bySignature: map[string]*kind{},
		censuses: map[schedule.DistinctProperty]*census{},
	}
	for _, node := range nodes {
		c.nodes[node.ID] = node
	}
	for _, node := range nodes {
		if node.Draining() {
			c.commit(&removal{node: node, added: c.moversOn(node.ID)})
		}
	}
	return c
}

// Remove takes the node away if its allocations, with those of the nodes removed before and of those that are
// draining, are sure to find room on the nodes that stay. Otherwise it changes nothing, and its error names an
// allocation and what that lacks. One that cannot be judged holds up only its own node, but takes room like any other.
func (c *Proof) Remove(nodeID string) error { return c.judge(nodeID, c.commit) }

// Check is Remove without taking the node away.
func (c *Proof) Check(nodeID string) error { return c.judge(nodeID, func(*removal) {}) }

// Leaving reports whether the node has been taken away, or was draining to begin with.
func (c *Proof) Leaving(nodeID string) bool { return c.leaving[nodeID] }

// Homeless returns the node's allocations that no node which stays could take, even with no other work to move.
func (c *Proof) Homeless(nodeID string) (homeless []drain.Allocation) {
	_, r := c.removalOf(nodeID)
	for _, a := range c.allocations[nodeID] {
		if k := c.moverKind(&a); k != nil && k.obstaclesAfter(r)[none] == 0 {
			homeless = append(homeless, a)
		}
	}
	return homeless
}

func (c *Proof) removalOf(nodeID string) (own []movers, r *removal) {
	if own = c.moversOn(nodeID); c.leaving[nodeID] {
		return own, &removal{}
	}
	return own, &removal{c.nodes[nodeID], c.hosts.staying(nodeID), own}
}

// moversAfter counts all that would have to move. Each takes one of a node's places.
func (c *Proof) moversAfter(r *removal) int {
	count := c.moving[schedule.Places]
	for _, m := range r.added {
		count += m.count
	}
	return int(count)
}

func (c *Proof) judge(nodeID string, accept func(*removal)) error {
	if c.nodes[nodeID] == nil {
		return fmt.Errorf("node %s is not in Nomad's listing, so its work cannot be judged", nodeID)
	}
	own, r := c.removalOf(nodeID)
	for _, m := range own {
		if m.kind.Unjudged != "" || !c.fits(m.kind, r) {
			return m.kind.refusal(m.example, r, c.moversAfter(r)-1)
		}
	}
	blocked := func(k *kind) bool { return k != nil && k.moving > 0 && k.Unjudged == "" && !c.fits(k, r) }
	if !blocked(c.lastRefused) {
		i := slices.IndexFunc(c.kinds, blocked)
		if i < 0 {
			accept(r)
			return nil
		}
		c.lastRefused = c.kinds[i]
	}
	return c.lastRefused.refusal(c.lastRefused.example, r, c.moversAfter(r)-1)
}

func (c *Proof) fits(k *kind, r *removal) bool { return k.sureToFit(r) || c.hasRefuge(k, r) }

func (c *Proof) commit(r *removal) {
	if r.node == nil {
		return
	}
	for _, k := range c.kinds {
		k.supply, k.threat = k.after(r)
		if r.lost != nil {
			k.tally[k.obstacleOn(r.lost)]--
		}
		if k.spread != nil {
			k.spread.commit(r)
		}
	}
	for _, census := range c.censuses {
		census.release(r.node)
	}
	for _, m := range r.added {
		c.moving = plus(c.moving, m)
		m.kind.moving += m.count
		m.kind.example = m.example
	}
	if r.lost != nil {
		r.lost.removed = true
	}
	c.leaving[r.node.ID] = true
}

func (c *Proof) moversOn(nodeID string) []movers {
	var found []movers
	for i := range c.allocations[nodeID] {
		allocation := &c.allocations[nodeID][i]
		k := c.moverKind(allocation)
		if k == nil {
			continue
		}
		if at := slices.IndexFunc(found, func(m movers) bool { return m.kind == k }); at >= 0 {
			found[at].count++
		} else {
			found = append(found, movers{k, 1, allocation})
		}
	}
	return found
}

// moverKind is nil for an allocation that need not move.
func (c *Proof) moverKind(allocation *drain.Allocation) *kind {
	job, read := c.jobs[allocation.Job]
	if !allocation.Service() || allocation.Stopping || read && job == nil {
		return nil
	}
	return c.kindOf(allocation, job)
}

type groupKey struct {
	job       drain.JobKey
	group     string
	resources drain.Resources
	cores     int
	// name is set if each allocation has volumes of its own.
	name string
}

// kindOf gives groups with the same needs one kind, as each dispatch of a batch job is a job of its own.
func (c *Proof) kindOf(allocation *drain.Allocation, job *drain.Job) *kind {
	key := groupKey{job: allocation.Job, group: allocation.Group, resources: allocation.Resources, cores: allocation.Cores}
	var attached map[string]int
	if job != nil {
		attached = job.Attached
		if slices.ContainsFunc(job.Groups[allocation.Group].Mounts, func(m drain.Mount) bool { return m.PerAlloc }) {
			key.name = allocation.Name
		}
	}
	if k := c.byGroup[key]; k != nil {
		return k
	}
	c.byGroup[key] = c.kindWith(schedule.NeedsOf(allocation, job), attached)
	return c.byGroup[key]
}

// firstKind is a kind with the needs that it was made from.
type firstKind struct {
	*kind
	needs schedule.Needs
}

// kindWith tries the first kind of that size before it writes a signature, which takes longer than all else in a proof.
func (c *Proof) kindWith(needs schedule.Needs, attached map[string]int) *kind {
	add := func() *kind {
		k := newKind(needs, attached, c.censusesOf(needs.Properties), c.hosts, c.kinds)
		c.kinds = append(c.kinds, k)
		return k
	}
	first := c.bySize[needs.Size]
	if first == nil {
		c.bySize[needs.Size] = &firstKind{add(), needs}
		return c.bySize[needs.Size].kind
	}
	if reflect.DeepEqual(&first.needs, &needs) {
		return first.kind
	}
	signature := fmt.Sprintf("%#v", needs)
	if c.bySignature[signature] == nil {
		c.bySignature[signature] = add()
	}
	return c.bySignature[signature]
}
