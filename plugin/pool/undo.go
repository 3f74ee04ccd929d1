package pool

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

var errGone = errors.New("the server is being deleted, and cannot be kept")

type undoing struct {
	why                      string
	spare, detached, stopped bool
}

// undo puts a server back in service. The server's mark goes last, so that a crash leaves the worker a trace.
func (r *run) undo(ctx context.Context, ref cloud.Ref, nodeID string, how undoing) error {
	instance, err := r.get(ctx, ref)
	if err != nil {
		// A drain must not run on to its deadline because the cloud is down. The rest can wait for the worker.
		if node, _ := r.node(ctx, nodeID); node != nil && node.Draining() {
			err = errors.Join(err, r.giveNodeBack(ctx, node, ref.ID))
		}
		return err
	}
	if instance == nil || instance.State == cloud.Deleting {
		return errGone
	}
	ours := instance.Pool == r.name
	var startErr error
	if ours && (how.stopped || instance.Marks.Restart) {
		if startErr = r.restart(ctx, instance); mayPass(startErr) || ctx.Err() != nil {
			return errors.Join(startErr, ctx.Err())
		}
	}
	node, err := r.node(ctx, nodeID)
	if err != nil {
		return err
	}
	wanted := instance.Marks
	wanted.Retiring, wanted.Restart = plan.MarkAfterUndo(instance, node), false
	if how.spare || plan.Vetoed(instance, node, r.name) && instance.Marks.Retiring != "" {
		wanted.SparedUntil = r.memory.spare(ref.ID)
	}
	if err := r.giveNodeBack(ctx, node, ref.ID); err != nil {
		return err
	}
	if r.firstTry(ref.ID) {
		r.log.Info("keeping server", "name", instance.Name, "id", ref.ID, "why", how.why)
	}
	if startErr != nil || !ours {
		return startErr
	}
	if (how.detached || instance.Marks.Retiring != "") && instance.State == cloud.Running && !instance.Marks.Unattached {
		if err := r.provider.Attach(ctx, *instance); attachMayPass(err) || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		} else if err != nil {
			r.log.Warn("cannot attach the server again", "name", instance.Name, "error", err)
		}
	}
	if err := r.mark(ctx, instance, wanted); err != nil && !errors.Is(err, cloud.ErrConflict) && !errors.Is(err, cloud.ErrRefused) {
		return err
	}
	return nil
}

func (r *run) giveNodeBack(ctx context.Context, node *drain.Node, serverID string) error {
	if claim := plan.ClaimToUndo(node, r.name, serverID); claim != nil {
		if err := r.nomad.Undo(ctx, node.ID, *claim); err != nil {
			return err
		}
	}
	if node != nil && node.LastDrain != nil && node.Status == drain.Ready {
		// The worker takes the tags off later if this fails.
		_ = r.nomad.SetMeta(ctx, node.ID, plan.NoRetirementTags())
	}
	return nil
}

// restart starts a server that we stopped, and updates instance to what the cloud then shows.
func (r *run) restart(ctx context.Context, instance *cloud.Instance) error {
	reach := func(satisfied func(*cloud.Instance) bool) error {
		seen, err := r.awaitServer(ctx, instance.ID, satisfied)
		if seen != nil {
			*instance = *seen
		}
		return err
	}
	var err error
	if instance.State == cloud.Stopping {
		err = reach(func(i *cloud.Instance) bool { return i.State != cloud.Stopping })
	}
	if err == nil && instance.State == cloud.Stopped {
		if err = r.provider.SetPower(ctx, instance.Ref, true); err == nil {
			began := time.Now()
			err = reach(func(i *cloud.Instance) bool { return i.State == cloud.Running || i.State == cloud.Errored })
			r.log.Debug("started the server again", "name", instance.Name, "took", time.Since(began).String())
		}
	}
	if err != nil {
		return fmt.Errorf("cannot start the server again: %w", err)
	}
	return nil
}
