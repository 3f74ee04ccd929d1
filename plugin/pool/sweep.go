package pool

import (
	"context"
	"errors"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// sweep releases our attachments whose servers are gone.
func (r *run) sweep(ctx context.Context, pool *plan.Pool) error {
	attachments, err := r.provider.Attachments(ctx, "")
	if err != nil {
		return err
	}
	return firstOf(guard.Each(attachments, tidiers, func(_ int, attachment cloud.Attachment) error {
		if pool.Member(attachment.Owner.ID) != nil || r.locks.Taken(attachment.Owner.ID) {
			return nil
		}
		if owner, err := r.get(ctx, attachment.Owner); err != nil || owner != nil {
			return err
		}
		return r.release(ctx, attachment)
	}))
}

// releaseAllOf releases what a server that is gone has left. The sweep takes over if that fails.
func (r *run) releaseAllOf(ctx context.Context, serverID string) {
	ctx, cancel := context.WithTimeout(ctx, r.Agent.ActionTimeout)
	defer cancel()
	attachments, err := r.provider.Attachments(ctx, serverID)
	for _, attachment := range attachments {
		err = errors.Join(err, r.release(ctx, attachment))
	}
	if err != nil && r.ctx.Err() == nil {
		r.log.Warn("cannot release what a deleted server left behind yet", "id", serverID, "error", err)
		r.memory.with(func() { delete(r.memory.chores, sweepJob) })
	}
}

func (r *run) release(ctx context.Context, attachment cloud.Attachment) error {
	err := r.provider.Release(ctx, attachment)
	if errors.Is(err, cloud.ErrRefused) {
		r.log.Debug("leaving a "+attachment.Kind+" that someone has put to other use", "name", attachment.Label, "why", err)
		return nil
	}
	if err == nil {
		r.log.Info("released "+attachment.Kind, "name", attachment.Label, "server", attachment.Owner.ID)
	}
	return err
}
