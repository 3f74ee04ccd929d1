package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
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

// tidy does the small writes. Each is a job of its own, with its own backoff.
//
// The marks go in a pass of their own, and a server that this look gives back gets no write. Otherwise: a write takes
// the server's lock, its other write or its give-back finds that taken, and is lost until the next look.
func (r *Runner) tidy(ctx context.Context, chores plan.Chores, givenBack map[string]bool) error {
	var marks, rest []func()
	add := func(pass *[]func(), key job, subject string, write func() (time.Duration, error)) {
		*pass = append(*pass, func() {
			if ctx.Err() == nil && !givenBack[key.id] && r.jobs.begin(key) {
				r.runJob(key, subject, write)
			}
		})
	}
	for _, chore := range chores.Marks {
		add(&marks, job{"mark the server", chore.ID}, chore.Name, r.ifFree(chore.Member, 0, func() error { return r.updateMarks(ctx, chore) }))
	}
	for _, chore := range chores.Meta {
		add(&rest, job{"set the node's metadata", chore.ID}, chore.Name, r.ifFree(chore.Member, metaDelay, func() error {
			err := r.nomad.SetMeta(ctx, chore.Node.ID, chore.Changes)
			if err == nil {
				r.log.Info("updated node metadata", "name", chore.Name, "keys", fmt.Sprint(slices.Sorted(maps.Keys(chore.Changes))))
			}
			return err
		}))
	}
	for _, node := range chores.Orphans {
		add(&rest, job{"clear up the node", node.ID}, node.Name, func() (time.Duration, error) { return orphanDelay, r.clearOrphan(ctx, node) })
	}
	run := func(_ int, write func()) error { write(); return nil }
	return errors.Join(async.Each(marks, tidiers, run), async.Each(rest, tidiers, run))
}

// ifFree makes a job that leaves the server alone if it is being launched or removed.
func (r *Runner) ifFree(m *plan.Member, pause time.Duration, write func() error) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		if r.shared.launches.Taken(m.Marks.Launch) {
			return 0, nil
		}
		unlock := r.shared.servers.Try(m.ID)
		if unlock == nil {
			return 0, nil
		}
		defer unlock()
		return pause, write()
	}
}

func (r *Runner) updateMarks(ctx context.Context, chore plan.MarkChore) error {
	if chore.Wanted.Down.After(chore.Marks.Down) {
		work, err := r.observer.WorkLostWith(ctx, chore.Node)
		if err != nil {
			return err
		}
		last := work.Last[chore.Node.ID]
		impact := plan.Rater{Work: work, Writers: work.Writers, Policy: r.policy}.Rate(chore.Node, last)
		// Nomad may since have collected the allocation that an earlier mark went by.
		chore.Wanted.DownData = chore.Marks.DownData || impact.Rating == plan.Data
		chore.Wanted.DownProtected = plan.WorkObjection(last, r.policy, plan.ScaleIn) != ""
	}
	if err := r.mark(ctx, chore.Instance, chore.Wanted); err != nil {
		if server, readErr := r.observer.Server(ctx, chore.Ref); readErr == nil && (server == nil || server.State == cloud.Deleting) {
			return nil
		}
		return err
	}
	if chore.Marks.Node != "" || chore.Wanted.Node == "" {
		return nil
	}
	r.log.Info("server has joined", "name", chore.Name, "id", chore.ID, "node", chore.Wanted.Node)
	if chore.Marks.Launch != "" && !chore.Created.IsZero() && !chore.Node.FirstSeen.IsZero() {
		r.shared.Metrics.Joined(r.pool, max(chore.Node.FirstSeen.Sub(chore.Created), 0))
	}
	return nil
}

// clearOrphan deals with a node that we drained for a server that has since left the pool.
func (r *Runner) clearOrphan(ctx context.Context, node *drain.Node) error {
	serverID := node.LastDrain.Claim.ServerID
	if r.shared.servers.Taken(serverID) {
		return nil
	}
	server, err := r.observer.Server(ctx, cloud.Ref{ID: serverID})
	if err != nil {
		return err
	}
	switch fateOf(node, server, r.policy, time.Now()) {
	case giveOrphanBack:
		return runSteps(ctx, r, giveBackSteps, &giveBack{ref: server.Ref, nodeID: node.ID, why: "it no longer carries the pool's mark", effects: effects{ownsDrain: true}})
	case purgeOrphan:
		return r.purge(ctx, node.ID, node.Name)
	case warnOfOrphan:
		return fmt.Errorf("it was drained for server %s, which is gone, and it lives on; make it eligible if it should work", serverID)
	default:
		return nil
	}
}

func (r *Runner) purge(ctx context.Context, nodeID, name string) error {
	err := r.nomad.Purge(ctx, nodeID)
	if err == nil {
		r.log.Info("purged node", "name", name, "node", nodeID)
	}
	return err
}

// sweep releases our attachments whose servers are gone.
func (r *Runner) sweep(ctx context.Context, pool *plan.Pool) error {
	attachments, err := r.cloud.Attachments(ctx, "")
	if err != nil {
		return err
	}
	return async.First(async.Each(attachments, tidiers, func(_ int, attachment cloud.Attachment) error {
		if pool.Member(attachment.Owner.ID) != nil || r.shared.servers.Taken(attachment.Owner.ID) {
			return nil
		}
		if owner, err := r.observer.Server(ctx, attachment.Owner); err != nil || owner != nil {
			return err
		}
		return r.release(ctx, attachment)
	}))
}

func (r *Runner) release(ctx context.Context, attachment cloud.Attachment) error {
	err := r.cloud.Release(ctx, attachment)
	if errors.Is(err, cloud.ErrRefused) {
		r.log.Debug("leaving a "+attachment.Kind+" that someone has put to other use", "name", attachment.Label, "why", err)
		return nil
	}
	if err == nil {
		r.log.Info("released "+attachment.Kind, "name", attachment.Label, "server", attachment.Owner.ID)
	}
	return err
}
