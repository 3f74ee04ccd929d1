package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const (
	// A delete check, or the choice of a server, that is older than this is made again.
	checkLife = 250 * time.Millisecond
	// countLife is how long a count of any group's replicas is good enough to begin a drain on.
	countLife = time.Second
	// takeHoldTime is how long an accepted stop or delete may take to show.
	takeHoldTime   = 15 * time.Second
	faultShowsTime = 10 * time.Minute
)

// Remover takes servers from chosen to gone, or gives them back.
type Remover struct{ *Env }

// NewRemover returns one that has begun nothing.
func NewRemover(env *Env) *Remover { return &Remover{env} }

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
	// replacement is the successor that has taken its place, if any. planned is the plan's Work, until that is too old.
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
