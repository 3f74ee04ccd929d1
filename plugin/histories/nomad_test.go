package histories

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

const ourCluster = "our-cluster"

type modelNomad struct{ *process }

func (modelNomad) Introduce(context.Context, drain.Introduction) (string, error) {
	return "", drain.ErrNoIntroductions
}

// visible returns the nodes that the plugin's Nomad has, which is none if it is pointed at the wrong one.
func (c modelNomad) visible() []*node {
	if c.wrongNomad {
		return nil
	}
	return c.nodes
}

func (c modelNomad) withNode(ctx context.Context, what, id string, lostReply error, f func(*node) error) error {
	return c.call(ctx, what+id, false, lostReply, func() error {
		i := slices.IndexFunc(c.visible(), func(n *node) bool { return n.ID == id })
		if i < 0 {
			return drain.ErrNotFound
		}
		n := c.nodes[i]
		c.require(1, lostReply == nil || n.machine.ours(), "%s is not the node of a server of ours, and was changed", n.ID)
		return f(n)
	})
}

// report returns the same copy for as long as the node has not changed, as the real client does.
func (n *node) report() *drain.Node {
	if n.reported == nil || !reflect.DeepEqual(n.reported, &n.Node) {
		n.reported = new(n.Node)
		if n.LastDrain != nil {
			n.reported.LastDrain = new(*n.LastDrain)
		}
	}
	return n.reported
}

func (c modelNomad) Nodes(ctx context.Context, _ time.Time) (nodes []*drain.Node, err error) {
	err = c.call(ctx, "Nodes", false, nil, func() error {
		for _, n := range c.visible() {
			nodes = append(nodes, n.report())
			c.shown[n], n.listed = true, true
		}
		return nil
	})
	return nodes, err
}

func (c modelNomad) Node(ctx context.Context, id string) (found *drain.Node, err error) {
	err = c.withNode(ctx, "Node", id, nil, func(n *node) error { found = n.report(); return nil })
	return found, err
}

func (c modelNomad) OwnNode(context.Context) (string, error) { return c.rules.ownNode, nil }

func (p *process) cluster() string {
	if p.wrongNomad {
		return "wrong-cluster"
	}
	return ourCluster
}

// Identity keeps its answer for some minutes, as the real one does.
func (c modelNomad) Identity(ctx context.Context) (drain.Identity, error) {
	var known bool
	c.look(func() { known = time.Since(c.identified) < 5*time.Minute })
	if !known {
		if err := c.call(ctx, "Identity", false, nil, func() error { c.identified = time.Now(); return nil }); err != nil {
			return drain.Identity{}, err
		}
	}
	return drain.Identity{Alive: []string{c.cluster()}}, nil
}

func (c modelNomad) CanSeeWork(ctx context.Context) error {
	return c.call(ctx, "CanSeeWork", false, nil, func() error { return nil })
}

func (c modelNomad) Allocations(ctx context.Context) (map[string][]drain.Allocation, error) {
	return c.listAllocations(ctx, "Allocations", func(drain.JobKey) bool { return true })
}

func (c modelNomad) JobAllocations(ctx context.Context, key drain.JobKey) (map[string][]drain.Allocation, error) {
	return c.listAllocations(ctx, "JobAllocations"+key.ID, func(job drain.JobKey) bool { return job == key })
}

// listAllocations leaves out what only a node's own listing shows.
func (c modelNomad) listAllocations(ctx context.Context, what string, wanted func(drain.JobKey) bool) (map[string][]drain.Allocation, error) {
	byNode := map[string][]drain.Allocation{}
	return byNode, c.call(ctx, what, false, nil, func() error {
		for _, n := range c.visible() {
			for _, a := range n.work(false) {
				if wanted(a.Job) {
					a.Protected, a.StickyDisk = false, false
					byNode[n.ID] = append(byNode[n.ID], a)
				}
			}
		}
		return nil
	})
}

func (c modelNomad) UnprovenDeployments(ctx context.Context) (map[drain.Deployment]string, error) {
	statuses := map[drain.Deployment]string{}
	return statuses, c.call(ctx, "UnprovenDeployments", false, nil, func() error {
		for _, s := range c.services() {
			if s.deployment != "" {
				statuses[drain.Deployment{Job: s.key, Version: s.version}] = s.deployment
			}
		}
		return nil
	})
}

func (c modelNomad) Writers(ctx context.Context, _ time.Time) (writers []drain.Writer, err error) {
	err = c.call(ctx, "Writers", false, nil, func() error { writers = c.writers(); return nil })
	return writers, err
}

func (c modelNomad) NodeAllocations(ctx context.Context, id string) (allocations []drain.Allocation, err error) {
	err = c.withNode(ctx, "NodeAllocations", id, nil, func(n *node) error {
		allocations = n.work(true)
		for _, a := range c.moves(n) {
			allocations = append(allocations, a.Allocation)
		}
		return nil
	})
	return allocations, err
}

func (c modelNomad) LastAllocations(ctx context.Context, id string) (allocations []drain.Allocation, err error) {
	err = c.withNode(ctx, "LastAllocations", id, nil, func(n *node) error {
		allocations = n.lastWork
		c.sawData[n] = c.sawData[n] || n.diedWithData
		if n.Alive() {
			allocations = n.work(false)
		}
		return nil
	})
	return allocations, err
}

func (c modelNomad) Job(ctx context.Context, key drain.JobKey) (*drain.Job, error) {
	job := &drain.Job{
		Protected: key.ID == "precious", Datacenters: []string{"*"}, NodePool: "default",
		Groups: map[string]drain.Group{"": {Resources: allocationSize}},
	}
	err := c.call(ctx, "Job"+key.ID, false, nil, func() error {
		if s := c.service(key); s != nil {
			*job = *s.spec()
		}
		return c.queuedSpec(key, job)
	})
	if errors.Is(err, errInjected) {
		c.look(func() { c.noteUnreadable(key) })
	}
	return job, err
}

func (c modelNomad) Drain(ctx context.Context, id string, claim drain.Claim, spec drain.Spec) error {
	return c.withNode(ctx, "Drain", id, errInjected, func(n *node) error {
		c.tell("drain %s with %+v, deadline %s", n.ID, claim, spec.Deadline)
		// A drain may end, or be vetoed, between the last read and its repeat.
		again := n.claimed() && (n.Draining() || recent(n.LastDrain.Updated, 0)) || n.interrupted() || recent(n.vetoed, 0)
		if claim.Undone {
			c.checkTakeBack(n, claim)
		} else if !again {
			if n.machine.Marks.Retiring == "" {
				c.notePick(n.machine)
			}
			c.checkDrain(n, claim)
		}
		if !n.leaving() && !claim.Undone {
			n.drainer, n.drainedAt = c.process, time.Now()
		}
		// What a person did after our last read came too late to be seen.
		if recent(n.vetoed, 0) {
			n.vetoed, n.heldByPerson = time.Time{}, claim.WasIneligible
		}
		if n.changedUnseen() && !claim.WasIneligible {
			n.heldByPerson = false
		}
		n.startDrain(&claim, spec)
		n.stalled = !again && c.chance(0.2)
		return nil
	})
}

// Cordon changes nothing unless a drain is running, whoever began that.
func (c modelNomad) Cordon(ctx context.Context, id string, claim drain.Claim) error {
	return c.withNode(ctx, "Cordon", id, errInjected, func(n *node) error {
		if !n.drains() {
			return nil
		}
		c.tell("cordon %s", n.ID)
		c.seen["cordon"]++
		c.require(4, n.claimed() || c.justChanged(n), "someone else's drain of %s was cordoned", n.ID)
		n.LastDrain.Claim, n.LastDrain.Cordoned, n.LastDrain.Updated = &claim, true, time.Now().Truncate(time.Second)
		n.LastDrain.HasDeadline = false
		return nil
	})
}

// Undo takes two writes, as the real one does.
func (c modelNomad) Undo(ctx context.Context, id string, claim drain.Claim) error {
	claim.Undone = true
	ours := false
	err := c.withNode(ctx, "Undo", id, errInjected, func(n *node) error {
		if ours = n.withheld(); ours {
			c.tell("undo the drain of %s", n.ID)
			c.checkGiveBack(n.machine)
			n.undoer, n.undoneAt = c.process, time.Now()
			n.startDrain(&claim, drain.Spec{IgnoreSystemJobs: true})
		}
		return nil
	})
	if err != nil || !ours {
		return err
	}
	return c.withNode(ctx, "Undo", id, errInjected, func(n *node) error {
		eligible := !claim.WasIneligible
		c.require(4, !eligible || !n.heldByPerson || n.changedUnseen(), "%s was made eligible, though a person holds it", n.ID)
		n.heldByPerson = n.heldByPerson && !eligible
		n.cancelDrain(eligible)
		n.undoer, n.undoneAt = c.process, time.Now()
		c.seen["undo"]++
		return nil
	})
}

var errNoPath = errors.New("no path to the node")

func (c modelNomad) SetMeta(ctx context.Context, id string, meta map[string]*string) error {
	return c.withNode(ctx, "SetMeta", id, errInjected, func(n *node) error {
		if !n.reachable() {
			return errNoPath
		}
		for key, value := range meta {
			n.setMeta(key, value)
		}
		return nil
	})
}

func (c modelNomad) LiveMeta(ctx context.Context, id string) (meta map[string]string, err error) {
	err = c.withNode(ctx, "LiveMeta", id, nil, func(n *node) error {
		if !n.reachable() {
			return errNoPath
		}
		meta = maps.Clone(n.meta)
		return nil
	})
	return meta, err
}

func (c modelNomad) Purge(ctx context.Context, id string) error {
	err := c.withNode(ctx, "Purge", id, errInjected, func(n *node) error {
		c.tell("purge %s", n.ID)
		c.require(5, n.machine.gone, "%s was purged while its server exists", n.ID)
		n.allocations = nil
		c.nodes = slices.DeleteFunc(c.nodes, func(other *node) bool { return other == n })
		return nil
	})
	if errors.Is(err, drain.ErrNotFound) {
		return nil
	}
	return err
}
