package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/memory"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// auditEvery is how often names are resolved again, and attachments are checked, with no other cause.
const auditEvery = 5 * time.Minute

var (
	resolveJob = job{what: "resolve the policy's names"}
	sweepJob   = job{what: "release what deleted servers left behind"}
	tidyJob    = job{what: "tidy marks and metadata"}
	replaceJob = job{what: "replace servers"}
	topUpJob   = job{what: "top the pool up to min_size"}
)

// Reconcile starts the work that is half done or overdue. Only a Status call's look leads here, so nothing begins
// once those calls stop. topUp grows the pool to min_size.
func (r *Runner) Reconcile(pool *plan.Pool, topUp func() error) {
	if r.superseded() {
		return
	}
	r.jobs.forget(func(s jobState) bool { return s.pause.Stale(jobBackoff) })
	r.startJob(resolveJob, "", func() (time.Duration, error) {
		_, err := r.observer.Resolve(r.ctx)
		return auditEvery, err
	})
	r.reportCost(pool)
	r.considerReplacing(pool)
	if r.policy.DryRun {
		r.shared.toppingUp.Update(r.log, pool.DryRunTopUp()...)
		return
	}

	chores := pool.Chores()
	for _, m := range chores.Finish {
		if r.free(m) && r.jobs.state(serverJob(m.ID)).due() {
			r.remove(pool.Resumed(m), nil)
		}
	}
	for _, spared := range chores.CancelDrain {
		if removal := r.memory.Server(spared.ID).Removal; removal != nil {
			removal.CallOff(&keptError{why: spared.Why})
		}
	}
	givenBack := r.forEach(chores.Undo, r.undoStale)
	r.forEach(chores.Discard, r.resumeLaunch)
	r.forEach(chores.Attach, r.resumeLaunch)
	for _, m := range chores.Linger {
		r.startJob(job{"delete the server again", m.ID}, m.Name, func() (time.Duration, error) { return plan.LingerTime, r.deleteAgain(r.ctx, m) })
	}
	if len(chores.Marks)+len(chores.Meta)+len(chores.Orphans) > 0 {
		r.startJob(tidyJob, "", func() (time.Duration, error) { return 0, r.tidy(r.ctx, chores, givenBack) })
	}
	if !r.jobs.state(sweepJob).running && r.memory.SetSweepDue(false) {
		r.jobs.ended(sweepJob, 0, nil)
	}
	r.startJob(sweepJob, "", func() (time.Duration, error) { return auditEvery, r.sweep(r.ctx, pool) })
	if pool.NeedsTopUp() && !r.memory.Failures.Scaling(memory.Out).Active() {
		r.startSizingJob(topUpJob, func() (time.Duration, error) {
			if err := topUp(); !isNoOp(err) {
				return 0, err
			}
			return jobBackoff.First, nil
		})
	}
}

// free is true if nothing is launching or removing the server.
func (r *Runner) free(m *plan.Member) bool {
	return !r.shared.servers.Taken(m.ID) && !r.shared.launches.Taken(m.Marks.Launch)
}

// forEach starts the chore for each server that is free and due, and returns their IDs.
func (r *Runner) forEach(members []*plan.Member, chore func(context.Context, *plan.Member) error) map[string]bool {
	started := map[string]bool{}
	for _, m := range members {
		if r.free(m) && r.startJob(serverJob(m.ID), m.Name, func() (time.Duration, error) { return 0, chore(r.ctx, m) }) {
			started[m.ID] = true
		}
	}
	return started
}

// undoStale clears up after a removal that no longer holds.
func (r *Runner) undoStale(ctx context.Context, m *plan.Member) error {
	unlock := r.shared.servers.Try(m.ID)
	if unlock == nil {
		return nil
	}
	defer unlock()
	g := &giveBack{ref: m.Ref, why: "its removal was cut short"}
	if m.Node != nil {
		g.nodeID = m.Node.ID
	}
	if plan.Vetoed(m.Instance, m.Node, r.pool) {
		g.why = "someone cancelled its drain"
	}
	if err := runSteps(ctx, r, giveBackSteps, g); !errors.Is(err, errGone) && !errors.Is(err, errStillRetiring) {
		return err
	}
	return nil
}

// resumeLaunch attaches or removes a new server that no Scale is looking after.
func (r *Runner) resumeLaunch(ctx context.Context, m *plan.Member) error {
	server, err := r.observer.Server(ctx, m.Ref)
	if err != nil || server == nil || server.Pool != r.pool || !plan.LaunchHasFailed(server) && !plan.NeedsAttach(server) {
		return err
	}
	offer := cloud.Offer{Zone: m.Marks.Zone, Traits: m.Traits}
	l := &launch{request: cloud.Launch{Name: m.Name, Offer: offer, Marks: server.Marks}, ref: m.Ref, server: server}
	stays, err := r.boot(ctx, l)
	r.backOffIfUnattached(l)
	if stays || l.broke() && !l.removed {
		return err
	}
	return nil
}

// deleteAgain needs no delete check: the cloud has already accepted the deletion, and it cannot be undone.
func (r *Runner) deleteAgain(ctx context.Context, m *plan.Member) error {
	server, err := r.observer.Server(ctx, m.Ref)
	if err != nil || server == nil || server.State != cloud.Deleting {
		return err
	}
	return r.cloud.Delete(ctx, m.Ref)
}
