package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const (
	// A delete check, or the choice of a server, that is older than this is made again.
	checkLife = 250 * time.Millisecond
	// takeHoldTime is how long an accepted stop or delete may take to show.
	takeHoldTime   = 15 * time.Second
	faultShowsTime = 10 * time.Minute
)

// Remover takes servers from chosen to gone, or gives them back.
type Remover struct{ *Env }

// NewRemover returns one that has begun nothing.
func NewRemover(env *Env) *Remover { return &Remover{env} }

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

// removal is the state of one server's removal.
type removal struct {
	progress *state.Progress
	policy   *config.Policy
	log      hclog.Logger
	why      string
	ref      cloud.Ref
	// server is as it was last read, and nil once it is gone. node is as the plan saw it.
	server *cloud.Instance
	node   *drain.Node
	// replacement is the successor that has taken its place, if any. planned is the plan's Work, until the drain begins.
	replacement *cloud.Instance
	planned     *state.Work
	// joinedAs is the ID of a node that has registered since, for a server that had none.
	joinedAs string
	// resumed is true if the marks and the claim were there before this removal began.
	resumed bool
	marked  bool
	// checked is when the delete check last passed. justSeen is a read of the server that the next one may use.
	checked     time.Time
	justSeen    *cloud.Instance
	drainSent   time.Time
	ownsNothing bool
	watch       drainWatch
	effects
}

// effects is what a removal has done, or may have, and so what giving the server back must undo.
type effects struct {
	claim                        drain.Claim
	ownsDrain, detached, stopped bool
	// deleteAccepted is false for a delete that got an error. Otherwise: the cloud refuses it, a person vetoes the
	// drain and stops the server, and we take its client's own drain for our doing.
	deleteAccepted bool
}

// shutDown is true if the server's client may have drained itself because of us.
func (e effects) shutDown() bool { return e.stopped || e.deleteAccepted }

func (m *removal) inState(a, b cloud.State) bool {
	return m.server != nil && (m.server.State == a || m.server.State == b)
}

func (m *removal) needsStop() bool {
	return m.policy.StopFirst && m.inState(cloud.Running, cloud.Stopping)
}

func (m *removal) nodeID() string {
	if m.node == nil {
		return ""
	}
	return m.node.ID
}

// Start carries out a removal that has been committed or resumed, unless that is being done already. It goes its own
// way to the end, whoever waits for it. If it has been called off, it only gives the server back.
func (r *Remover) Start(chosen state.Removal) {
	ctx, cancel := context.WithCancelCause(r.ctx)
	if !chosen.Progress.Take(cancel) {
		cancel(nil)
		return
	}
	// It copies the server, since its links would keep the whole reading in memory for the whole drain.
	m := &removal{
		progress: chosen.Progress, policy: r.policy, why: chosen.Why, ref: chosen.Ref, server: new(*chosen.Instance), node: chosen.Node,
		replacement: chosen.Replacement, planned: chosen.Work,
		resumed: chosen.RetiringFor != "", effects: effects{claim: state.ClaimFor(chosen, r.pool), ownsDrain: chosen.RetiringFor != ""},
		log: r.log.With("name", chosen.Name, "id", chosen.ID, "reason", string(chosen.Reason)),
	}
	r.workers.Background.Go(func() {
		defer cancel(nil)
		r.endRemoval(m, async.Call(func() error { return r.carryOut(ctx, m) }))
	})
}

// AwaitDrain returns once a removal shows in Nomad, or has failed before that.
func (r *Remover) AwaitDrain(removal state.Removal) error {
	ctx, cancel := context.WithTimeout(r.ctx, r.agent.ActionTimeout)
	defer cancel()
	if err := removal.Progress.Wait(ctx, state.Draining); !IsKept(err) && ctx.Err() == nil {
		return err
	}
	return nil
}

// TakeBack cancels our own drains, and returns once their nodes are eligible again.
func (r *Remover) TakeBack(ctx context.Context, servers []*state.Server) error {
	return async.Each(servers, len(servers), func(_ int, m *state.Server) error {
		removal := r.memory.Resume(state.Removal{Server: m, Reason: m.RetiringFor})
		why := "it is wanted again"
		if m.Closed {
			why = "its closed node is reopened, since the pool needs it again"
		}
		removal.Progress.CallOff(&keptError{why: why, pickAgain: true})
		r.Start(removal)
		if !IsKept(removal.Progress.Wait(ctx, state.Ended)) {
			return fmt.Errorf("%s could not be taken back", m.Name)
		}
		return nil
	})
}

func (r *Remover) carryOut(ctx context.Context, m *removal) error {
	chosen := time.Now()
	unlock, err := r.workers.servers.Lock(r.ctx, m.ref.ID)
	if err != nil {
		return err
	}
	defer unlock()
	// Otherwise: it waits while the server is given back, a replica moves or a person pauses the pool, and it drains all the same.
	if !m.resumed && time.Since(chosen) > checkLife {
		return &keptError{why: "it was busy with something else, so it has to be chosen anew", pickAgain: true}
	}
	if m.resumed && m.progress.Advance(state.Draining) {
		m.log.Info("resuming the server's removal")
	}
	err = runSteps(ctx, r, removalSteps, m, m.ref.ID)
	if calledOff, ok := errors.AsType[*keptError](context.Cause(ctx)); ok && err != nil {
		err = calledOff
	}
	kept, ok := errors.AsType[*keptError](err)
	if !ok {
		return err
	}
	m.progress.Returning.Store(true)
	// Otherwise: another process gives the server back and drains it anew while we start it, and we undo that drain.
	m.ownsDrain = m.ownsDrain && !kept.undone
	if !kept.pickAgain {
		r.memory.Keep(m.ref.ID, kept.why, time.Now())
	}
	if kept.setback {
		m.log.Warn("giving the drain up", "why", kept.why)
		r.memory.Spare(m.ref.ID, kept.why, time.Now())
	}
	err = r.restore(r.ctx, &giveBack{ref: m.ref, nodeID: cmp.Or(m.nodeID(), m.joinedAs), why: kept.why, spare: kept.spare, effects: m.effects})
	if err != nil && !errors.Is(err, errStillRetiring) {
		return err
	}
	return kept
}

func (r *Remover) endRemoval(m *removal, err error) {
	outcome, failure := "removed", error(nil)
	if IsKept(err) {
		outcome = "kept"
	} else if err != nil {
		outcome, failure = "failed", err
	}
	if failure != nil && r.ctx.Err() == nil {
		m.log.Warn("cannot remove the server yet", "error", err)
		if r.routines.FirstTry(serverRoutine(m.ref.ID)) {
			r.report.Emit(m.event(event.RemovalFailed, err.Error()))
		}
	}
	r.workers.Metrics.Removal(r.pool, m.claim.Reason, outcome)
	r.routines.ended(serverRoutine(m.ref.ID), 0, failure)
	r.memory.EndRemoval(m.ref.ID, err, time.Now())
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
		if look, err = r.lookAtDrain(ctx, m, m.node, m.planned); err != nil {
			return err
		}
		if why := cmp.Or(look.Objection(), r.liveObjection(ctx, m)); why != "" {
			return keep(why)
		}
		m.watch.hadServices = slices.ContainsFunc(look.Allocations, state.ToMove)
	}
	m.planned = nil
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
	m.progress.Advance(state.Draining)
	m.log.Info("draining node", "node", node.ID, "why", m.why)
	r.report.Emit(m.event(event.Draining, m.why))
	r.tag(ctx, m, node, "draining")
	return nil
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
