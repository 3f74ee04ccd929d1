package pool

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

const (
	// tidiers leaves most of the request slots to work that is urgent.
	tidiers = 4
	// metaDelay outlasts the time that metadata takes to show in a node.
	metaDelay = 15 * time.Second
	// orphanDelay is about the time that a node takes to go down after its server.
	orphanDelay = 10 * time.Second
)

// tidy does the small writes. Each has its own timer, so one that keeps failing holds up no other.
func (r *run) tidy(ctx context.Context, chores plan.Chores) error {
	var steps []func() error
	add := func(timer, what, subject string, step func() (time.Duration, error)) {
		steps = append(steps, func() error {
			if ctx.Err() == nil && r.due(timer) {
				r.attempt(timer, what, subject, step)
			}
			return nil
		})
	}
	for _, chore := range chores.Marks {
		add("mark "+chore.ID, "mark the server", chore.Name, r.exclusively(chore.Member, 0, func() error { return r.remark(ctx, chore) }))
	}
	for _, chore := range chores.Meta {
		add("meta "+chore.ID, "set the node's metadata", chore.Name, r.exclusively(chore.Member, metaDelay, func() error {
			err := r.nomad.SetMeta(ctx, chore.Node.ID, chore.Changes)
			if err == nil {
				r.log.Info("updated node metadata", "name", chore.Name, "keys", fmt.Sprint(slices.Sorted(maps.Keys(chore.Changes))))
			}
			return err
		}))
	}
	for _, node := range chores.Orphans {
		add("orphan "+node.ID, "clear up the node", node.Name, func() (time.Duration, error) { return orphanDelay, r.clearOrphan(ctx, node) })
	}
	return guard.Each(steps, tidiers, func(_ int, step func() error) error { return step() })
}

// exclusively makes a step that leaves the server alone if it is being launched or retired.
func (r *run) exclusively(m *plan.Member, rest time.Duration, step func() error) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		if r.locks.Taken(m.Marks.Launch) {
			return 0, nil
		}
		unlock := r.locks.Try(m.ID)
		if unlock == nil {
			return 0, nil
		}
		defer unlock()
		return rest, step()
	}
}

func (r *run) remark(ctx context.Context, chore plan.MarkChore) error {
	if err := r.mark(ctx, chore.Instance, chore.Wanted); err != nil {
		if r.leaving(ctx, chore.Ref) {
			return nil
		}
		return err
	}
	if chore.Marks.Node != "" || chore.Wanted.Node == "" {
		return nil
	}
	r.log.Info("server has joined", "name", chore.Name, "id", chore.ID, "node", chore.Wanted.Node)
	if chore.Marks.Launch != "" && !chore.Created.IsZero() && !chore.Node.FirstSeen.IsZero() {
		r.metrics.Joined(r.name, max(chore.Node.FirstSeen.Sub(chore.Created), 0))
	}
	return nil
}

// clearOrphan deals with a node that we drained for a server that has since left the pool.
func (r *run) clearOrphan(ctx context.Context, node *drain.Node) error {
	serverID := node.LastDrain.Claim.ServerID
	if r.locks.Taken(serverID) {
		return nil
	}
	instance, err := r.get(ctx, cloud.Ref{ID: serverID})
	switch {
	case err != nil:
		return err
	case instance != nil && instance.Pool != r.name && instance.State != cloud.Deleting:
		return r.undo(ctx, instance.Ref, node.ID, undoing{why: "it no longer carries the pool's mark"})
	case instance == nil && !node.Alive():
		return r.purge(ctx, node.ID, node.Name)
	case instance == nil && r.Policy.Filter.Matches(node) && !node.Draining() && time.Since(node.LastDrain.Updated) > plan.LingerTime:
		// It is not made eligible, since a pool of the same name in another cloud may be retiring it.
		return fmt.Errorf("it was drained for server %s, which is gone, and it lives on; make it eligible if it should work", serverID)
	}
	return nil
}

func (r *run) purge(ctx context.Context, nodeID, name string) error {
	err := r.nomad.Purge(ctx, nodeID)
	if err == nil {
		r.log.Info("purged node", "name", name, "node", nodeID)
	}
	return err
}
