package histories

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

type modelNomad struct{ *process }

// known returns the nodes that the plugin's Nomad has, which is none if it is pointed at the wrong one.
func (c modelNomad) known() []*node {
	if c.weather.wrongNomad {
		return nil
	}
	return c.nodes
}

func (c modelNomad) withNode(ctx context.Context, id string, lostReply error, f func(*node) error) error {
	return c.call(ctx, false, lostReply, func() error {
		i := slices.IndexFunc(c.known(), func(n *node) bool { return n.ID == id })
		if i < 0 {
			return drain.ErrNotFound
		}
		n := c.nodes[i]
		c.require(1, lostReply == nil || n.machine.ours(), "%s is not the node of a server of ours, and was changed", n.ID)
		return f(n)
	})
}

func (n *node) report() *drain.Node {
	copied := n.Node
	if n.LastDrain != nil {
		copied.LastDrain = new(*n.LastDrain)
	}
	return &copied
}

func (n *node) work() (allocations []drain.Allocation) {
	for _, a := range n.allocations {
		allocations = append(allocations, a.Allocation)
	}
	return allocations
}

func (n *node) setMeta(key string, value *string) {
	if delete(n.meta, key); value != nil {
		n.meta[key] = *value
	}
	n.Meta = drain.NewProperties(n.meta)
}

func (c modelNomad) Nodes(ctx context.Context, _ time.Time) (nodes []*drain.Node, err error) {
	err = c.call(ctx, false, nil, func() error {
		for _, n := range c.known() {
			nodes = append(nodes, n.report())
		}
		return nil
	})
	return nodes, err
}

func (c modelNomad) Node(ctx context.Context, id string) (found *drain.Node, err error) {
	err = c.withNode(ctx, id, nil, func(n *node) error { found = n.report(); return nil })
	return found, err
}

func (c modelNomad) OwnNode(context.Context) (string, error) { return c.rules.ownNode, nil }

func (c modelNomad) CanSeeWork(ctx context.Context) error {
	return c.call(ctx, false, nil, func() error { return nil })
}

func (c modelNomad) Allocations(ctx context.Context) (map[string][]drain.Allocation, error) {
	byNode := map[string][]drain.Allocation{}
	return byNode, c.call(ctx, false, nil, func() error {
		for _, n := range c.known() {
			byNode[n.ID] = n.work()
			for i := range byNode[n.ID] {
				byNode[n.ID][i].Protected = false
			}
		}
		return nil
	})
}

func (c modelNomad) NodeAllocations(ctx context.Context, id string) (allocations []drain.Allocation, err error) {
	err = c.withNode(ctx, id, nil, func(n *node) error { allocations = n.work(); return nil })
	return allocations, err
}

func (c modelNomad) Job(ctx context.Context, key drain.JobKey) (*drain.Job, error) {
	job := &drain.Job{
		Protected: key.ID == "precious", Datacenters: []string{"*"}, NodePool: "default",
		Groups: map[string]drain.Group{"": {Resources: allocationSize}},
	}
	return job, c.call(ctx, false, nil, func() error { return nil })
}

func (n *node) startDrain(claim *drain.Claim, spec drain.Spec) {
	now := time.Now().Truncate(time.Second)
	if !n.Draining() {
		n.LastDrain = &drain.Drain{Status: drain.DrainRunning, Started: now}
	}
	n.LastDrain.Claim, n.LastDrain.Updated, n.Eligible, n.spec, n.stalled = claim, now, false, spec, false
}

// cancelDrain records nothing about a drain that is already complete.
func (n *node) cancelDrain(eligible bool) {
	if n.Draining() {
		n.LastDrain.Status, n.LastDrain.Updated = drain.DrainCanceled, time.Now().Truncate(time.Second)
	}
	n.Eligible = n.Eligible || eligible
}

// withheld is true while a drain of ours, and nothing else, keeps the node out of service.
func (n *node) withheld() bool {
	d := n.LastDrain
	return d != nil && d.Claim != nil && !n.Eligible && d.Status != drain.DrainCanceled && d.Overridden.IsZero()
}

func (n *node) claimed() bool { return n.withheld() && !n.LastDrain.Claim.Undone }

func (c modelNomad) Drain(ctx context.Context, id string, claim drain.Claim, spec drain.Spec) error {
	return c.withNode(ctx, id, errInjected, func(n *node) error {
		c.tell("drain %s for %s: %s", n.ID, claim.ServerID, claim.Reason)
		again := n.claimed() && n.Draining()
		if !again {
			c.checkDrain(n, claim)
		}
		// What a person did after our last read came too late to be seen.
		if recent(n.vetoed, 0) {
			n.vetoed, n.heldByPerson = time.Time{}, false
		}
		if recent(n.changed, 0) && !claim.WasIneligible {
			n.heldByPerson = false
		}
		n.startDrain(&claim, spec)
		n.stalled = !again && c.chance(0.2)
		return nil
	})
}

// Undo takes two writes, as the real one does.
func (c modelNomad) Undo(ctx context.Context, id string, claim drain.Claim) error {
	claim.Undone = true
	ours := false
	err := c.withNode(ctx, id, errInjected, func(n *node) error {
		if ours = n.withheld(); ours {
			c.tell("undo the drain of %s", n.ID)
			n.startDrain(&claim, drain.Spec{IgnoreSystemJobs: true})
		}
		return nil
	})
	if err != nil || !ours {
		return err
	}
	return c.withNode(ctx, id, errInjected, func(n *node) error {
		eligible := !claim.WasIneligible
		c.require(4, !eligible || !n.heldByPerson || recent(n.changed, 0), "%s was made eligible, though a person holds it", n.ID)
		n.heldByPerson = n.heldByPerson && !eligible
		n.cancelDrain(eligible)
		c.seen["undo"]++
		return nil
	})
}

var errNoPath = errors.New("no path to the node")

func (c modelNomad) SetMeta(ctx context.Context, id string, meta map[string]*string) error {
	return c.withNode(ctx, id, errInjected, func(n *node) error {
		if !n.machine.running() || n.machine.cutOff {
			return errNoPath
		}
		for key, value := range meta {
			n.setMeta(key, value)
		}
		return nil
	})
}

func (c modelNomad) LiveMeta(ctx context.Context, id string) (meta map[string]string, err error) {
	err = c.withNode(ctx, id, nil, func(n *node) error {
		if !n.machine.running() || n.machine.cutOff {
			return errNoPath
		}
		meta = maps.Clone(n.meta)
		return nil
	})
	return meta, err
}

func (c modelNomad) Purge(ctx context.Context, id string) error {
	err := c.withNode(ctx, id, errInjected, func(n *node) error {
		c.tell("purge %s", n.ID)
		c.require(5, n.machine.gone, "%s was purged while its server exists", n.ID)
		c.nodes = slices.DeleteFunc(c.nodes, func(other *node) bool { return other == n })
		return nil
	})
	if errors.Is(err, drain.ErrNotFound) {
		return nil
	}
	return err
}
