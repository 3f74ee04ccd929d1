package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// removalSteps take a server from chosen to gone. The delete check comes back before each later step that follows an
// effect or a wait, so every stop and delete comes straight after one. A keptError from any step gives the server back.
var removalSteps = []step[*Remover, removal]{
	{name: "mark the server", run: (*Remover).markRetiring, needed: func(m *removal, _ time.Time) bool {
		return !m.resumed && m.inState(cloud.Running, cloud.Stopped)
	}},
	{name: "check that it still exists", run: (*Remover).checkExists, needed: func(m *removal, _ time.Time) bool {
		return !m.resumed && !m.marked && m.server != nil && m.node != nil && m.server.Marks.Node != m.node.ID
	}},
	{name: "drain the node", run: (*Remover).drainNode, needed: func(m *removal, _ time.Time) bool { return !m.resumed && m.server != nil }},
	{name: "wait until it is safe to delete", run: (*Remover).waitUntilSafeToDelete, repeats: true, needed: func(m *removal, now time.Time) bool {
		return m.server != nil && now.Sub(m.checked) > checkLife
	}},
	{name: "detach", run: (*Remover).detach, needed: func(m *removal, _ time.Time) bool { return m.server != nil }},
	{name: "mark it to be started if it is kept", run: spendsCheck((*Remover).markRestart), needed: func(m *removal, _ time.Time) bool {
		return m.needsStop() && !m.server.Marks.Restart
	}},
	{name: "stop", run: spendsCheck((*Remover).stop), needed: func(m *removal, _ time.Time) bool { return m.needsStop() }},
	{name: "delete", run: spendsCheck((*Remover).delete), needed: func(m *removal, _ time.Time) bool { return m.server != nil }},
	{name: "release its attachments", run: (*Remover).releaseAll, needed: func(*removal, time.Time) bool { return true }},
	{name: "purge the node", run: (*Remover).purgeNode, needed: func(m *removal, _ time.Time) bool { return m.policy.Purge && m.node != nil }},
}

// spendsCheck has the delete check made again after each try of the step.
func spendsCheck(run func(*Remover, context.Context, *removal) error) func(*Remover, context.Context, *removal) error {
	return func(r *Remover, ctx context.Context, m *removal) error {
		m.checked = time.Time{}
		return run(r, ctx, m)
	}
}

func (r *Remover) markRetiring(ctx context.Context, m *removal) error {
	// A stale mark that the plan saw may have been cleared since, so these are written in any case.
	m.server.Marks.Retiring, m.server.Marks.Restart = "", false
	if m.claim.WasIneligible {
		m.server.Marks.WasIneligible = false
	}
	wanted := m.server.Marks
	wanted.Retiring, wanted.WasIneligible = m.claim.Reason, m.claim.WasIneligible
	wanted.Restart = m.policy.StopFirst && m.server.State == cloud.Running
	if m.node != nil && m.node.Alive() {
		wanted.Node = m.node.ID // or a purge of the node would make it look as if it had never joined
	}
	// Some clouds and states forbid the write, and the drain's claim is then record enough.
	// But no drain is worth beginning while the cloud is out of reach.
	err := r.observer.Write(func() error { return r.mark(ctx, m.server, wanted) })
	if mayPass(err) || ctx.Err() != nil {
		return fmt.Errorf("cannot mark the server: %w", cmp.Or(err, ctx.Err()))
	}
	m.marked = err == nil
	return nil
}

// checkExists is for a server that took no mark, and whose node is not on record. Otherwise: a slow listing shows a server
// that has since been deleted, a new one joins with its address, and that node is drained in its place.
func (r *Remover) checkExists(ctx context.Context, m *removal) error {
	server, err := r.observer.Server(ctx, m.ref)
	if err == nil && server == nil {
		m.server, m.node = nil, nil
	}
	return err
}

func (r *Remover) drainNode(ctx context.Context, m *removal) (err error) {
	if m.node == nil {
		m.log.Info("removing server, which has no node", "why", m.why)
		return nil
	}
	look := decide.DrainLook{Policy: m.policy, Claim: m.claim}
	if m.node.Alive() {
		if look, err = r.lookBeforeDrain(ctx, m); err != nil {
			return err
		}
		m.watch.hadServices = slices.ContainsFunc(look.Allocations, state.ToMove)
	}
	// Nomad cannot drain on a condition, so the node is read at the last moment.
	node, err := r.observer.Node(ctx, m.node.ID)
	if err != nil {
		return err
	}
	if state.Claimed(node, r.pool, m.ref.ID) {
		// A second process has chosen it too. Either may finish the removal.
		m.claim, m.ownsDrain = *node.LastDrain.Claim, true
		m.progress.Advance(state.Draining)
		return nil
	}
	if err := checkUnchanged(m.node, node); err != nil {
		return err
	}
	m.ownsDrain, m.drainSent = true, time.Now()
	// Otherwise: we give a drain up, force drains it again, a person vetoes that, and force takes the sparing for ours.
	r.memory.Update(m.ref.ID, func(s *state.ServerMemory) { s.Setback = "" })
	if err := r.nomad.Drain(ctx, node.ID, m.claim, look.Spec()); err != nil {
		// If only the reply was lost, the claim shows.
		if node, _ := r.observer.Node(ctx, node.ID); !state.Claimed(node, r.pool, m.ref.ID) {
			return err
		}
	}
	// Nomad records a claim only with a drain that runs. If this fails, the first look at the drain does it.
	if look.HoldsForVerdict() {
		_ = r.nomad.Cordon(ctx, node.ID, m.claim)
	}
	m.progress.Advance(state.Draining)
	m.log.Info("draining node", "node", node.ID, "why", m.why)
	r.report.Emit(m.event(event.Draining, m.why))
	r.tag(ctx, m, node, "draining")
	return nil
}

// lookBeforeDrain rates the live node once more. It returns a keptError if that has to stay.
func (r *Remover) lookBeforeDrain(ctx context.Context, m *removal) (decide.DrainLook, error) {
	look, err := r.lookAtDrain(ctx, m, m.node, r.observer.WorkOn)
	if err != nil {
		return look, err
	}
	look.NotBegun = true
	if why := r.liveObjection(ctx, m); why != "" {
		return look, keep(why)
	}
	// Otherwise: the mark or one of those reads is slow, a group's other replica fails meanwhile, and we drain its last.
	if asked := time.Now(); asked.Sub(look.Work.Began) > countLife {
		look.Work, err = r.observer.RecentWorkOn(ctx, m.node.ID, look.Allocations, m.planned)
		// An earlier read is enough to begin, and not to give the server back.
		if err == nil && look.Work.Began.Before(asked) && look.Objection() != "" {
			look.Work, err = r.observer.WorkOn(ctx, m.node.ID, look.Allocations, nil)
		}
	}
	if err != nil {
		return look, err
	}
	return look, keep(look.Objection())
}

// tag is best effort: a client that is dead or frozen cannot be tagged, and is retired all the same.
func (r *Remover) tag(ctx context.Context, m *removal, node *drain.Node, state string) {
	if node.Status != drain.Ready {
		return
	}
	if err := r.nomad.SetMeta(ctx, node.ID, decide.RetirementTags(state, m.progress.Reason, r.pool)); err != nil {
		m.log.Debug("cannot tag the node", "state", state, "error", err)
	}
}

func (r *Remover) detach(ctx context.Context, m *removal) error {
	m.detached = true
	owns, err := r.cloud.Detach(ctx, *m.server)
	if err != nil {
		return retry{error: err, patience: r.agent.ActionTimeout, giveUp: func() error {
			if errors.Is(err, cloud.ErrWouldLeak) {
				return err
			}
			// A broken load balancer must not keep the pool from shrinking. The sweep retries.
			m.log.Warn("cannot detach the server, and going on without", "error", err)
			return nil
		}}
	}
	m.ownsNothing = !owns
	if owns {
		m.checked = time.Time{}
	}
	return nil
}

// markRestart is for a server that was not running when it was picked, that took no mark, or that has lost it.
func (r *Remover) markRestart(ctx context.Context, m *removal) error {
	wanted := m.server.Marks
	wanted.Retiring, wanted.Restart, wanted.WasIneligible = m.claim.Reason, true, m.claim.WasIneligible
	_ = r.mark(ctx, m.server, wanted)
	return nil
}

// stop never fails: a server that will not stop is deleted as it is.
func (r *Remover) stop(ctx context.Context, m *removal) error {
	if !m.stopped {
		m.log.Info("stopping server")
	}
	m.stopped = true
	err := r.observer.Write(func() error { return r.cloud.SetPower(ctx, m.ref, false) })
	var seen *cloud.Instance
	if accepted := time.Now(); err == nil {
		seen, err = r.observer.AwaitServer(ctx, m.ref.ID, func(i *cloud.Instance) bool {
			return i.State == cloud.Stopped || i.State == cloud.Errored || i.State == cloud.Deleting ||
				i.State == cloud.Running && time.Since(accepted) > takeHoldTime
		})
	}
	if err == nil && seen != nil && seen.State == cloud.Running {
		err, _ = r.faultOf(ctx, m.ref)
	}
	if seen != nil && seen.State == cloud.Stopped {
		// Otherwise: our listing is slow, another process gives the server back, we stop it, and no mark says so.
		m.server = seen
		_ = r.markRestart(ctx, m)
	}
	goOn := func() error {
		m.log.Warn("the server did not stop", "error", err)
		return nil
	}
	switch {
	case err == nil:
		m.justSeen = seen
		return nil
	case mayPass(err) || ctx.Err() != nil:
		return retry{error: err, patience: r.agent.ActionTimeout, giveUp: goOn}
	}
	return goOn()
}

// delete tries for a while, and then has the server given back.
func (r *Remover) delete(ctx context.Context, m *removal) error {
	var refusal error
	if m.server.State != cloud.Deleting {
		refusal = r.observer.Write(func() error { return r.cloud.Delete(ctx, m.ref) })
	}
	m.deleteAccepted = m.deleteAccepted || refusal == nil
	for accepted := time.Now(); refusal == nil; {
		left, err := r.observer.AwaitDeletion(ctx, m.ref, func(i *cloud.Instance) bool {
			return i.State != cloud.Deleting && time.Since(accepted) > takeHoldTime
		})
		switch {
		case err == nil && left == nil:
			m.server = nil
			return nil
		case err == nil:
			fault, _ := r.faultOf(ctx, m.ref)
			refusal = fmt.Errorf("the delete was accepted, and then failed: %w", fault)
		default:
			// A delete that has hit a fault can take a while to show as failed.
			stuck, _ := r.observer.Server(ctx, m.ref)
			if stuck == nil || stuck.Fault == nil || m.progress.Reason == state.LaunchFailed || time.Since(accepted) > faultShowsTime {
				return fmt.Errorf("the cloud has yet to finish deleting it (action_timeout: %w)", err)
			}
		}
	}
	patience := r.agent.ActionTimeout
	if errors.Is(refusal, cloud.ErrRefused) {
		patience /= 4
	}
	return retry{error: refusal, patience: patience, giveUp: func() error {
		r.memory.Failures.Deleted(refusal, time.Now())
		return &keptError{why: "the cloud refused to delete it: " + refusal.Error(), spare: true}
	}}
}

// releaseAll leaves to the sweep what it cannot release.
func (r *Remover) releaseAll(ctx context.Context, m *removal) error {
	m.log.Info("deleted server")
	r.report.Emit(m.event(event.Removed, m.why))
	if m.progress.Reason != state.LaunchFailed {
		// Its quota is free, and the cloud takes deletes.
		r.memory.Failures.Scaled(state.Out, nil, time.Now())
		r.memory.Failures.Deleted(nil, time.Now())
	}
	if m.ownsNothing {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, r.agent.ActionTimeout)
	defer cancel()
	attachments, err := r.cloud.Attachments(ctx, m.ref.ID)
	for _, attachment := range attachments {
		err = errors.Join(err, r.release(ctx, attachment))
	}
	if err != nil && r.ctx.Err() == nil {
		m.log.Warn("cannot release what a deleted server left behind yet", "error", err)
		r.memory.SetSweepDue(true)
	}
	return nil
}

func (r *Remover) purgeNode(ctx context.Context, m *removal) error {
	if err := r.purge(ctx, m.node.ID, m.progress.Name); err != nil {
		m.log.Warn("cannot purge the node yet", "error", err)
	}
	return nil
}
