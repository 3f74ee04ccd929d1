package pool

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// stage is how far a retirement has come.
type stage int

const (
	chosen    stage = iota
	draining        // the drain carries our claim
	committed       // it can no longer be taken back
	finished
)

// keptError ends a retirement with the server staying.
type keptError struct {
	why string
	// spare keeps the server from being picked for an hour, and pickAgain lets it be picked at once.
	spare, pickAgain bool
}

func (k *keptError) Error() string { return "it was kept, because " + k.why }

var errTakenBack = &keptError{why: "it is wanted again", pickAgain: true}

// retirement is the removal of one server, which goes its own way to the end, whoever waits for it.
type retirement struct {
	*run
	server *plan.Member
	nodeID string
	reason plan.Reason
	why    string
	log    hclog.Logger
	// These say what has been done, or may have been, in this process.
	drained, detached, stopped bool

	recall  context.CancelCauseFunc
	changed chan<- struct{}
	done    chan struct{}
	// counted is the waiting scale-in's own.
	counted bool

	// These are guarded by memory.mu.
	stage    stage
	recalled bool
	err      error
}

// retire begins or resumes a retirement, or returns the one that is underway. It pokes changed at each stage.
func (r *run) retire(chosen plan.Retirement, changed chan<- struct{}) *retirement {
	return r.enlist(chosen, changed, false)
}

func (r *run) enlist(chosen plan.Retirement, changed chan<- struct{}, takeBack bool) *retirement {
	ctx, recall := context.WithCancelCause(r.ctx)
	// A copy, since the member's links would keep its whole snapshot in memory for as long as the drain takes.
	instance := *chosen.Instance
	server := &plan.Member{Instance: &instance, Node: chosen.Node, RetiringFor: chosen.RetiringFor}
	t := &retirement{
		run: r, server: server, reason: chosen.Reason, why: chosen.Why, recall: recall, done: make(chan struct{}),
		log: r.log.With("name", server.Name, "id", server.ID, "reason", string(chosen.Reason)),
	}
	if server.Node != nil {
		t.nodeID = server.Node.ID
	}
	isNew := false
	r.memory.with(func() {
		if underway := r.memory.underway[server.ID]; underway != nil {
			t = underway
		} else {
			isNew = true
			put(&r.memory.chosen, server.ID, time.Now())
			put(&r.memory.underway, server.ID, t)
		}
		if changed != nil {
			t.changed = changed
		}
		if takeBack {
			t.callOff(errTakenBack)
		}
	})
	if !isNew {
		recall(nil)
		return t
	}
	r.spawn(func() {
		defer recall(nil)
		t.finish(guard.Call(func() error { return t.carryOut(ctx) }))
	})
	return t
}

// callOff has the retirement undone, unless it is too late or it is over. The caller holds memory.mu.
func (t *retirement) callOff(why *keptError) {
	if t != nil && t.stage < committed {
		t.recalled = true
		t.recall(why)
	}
}

func (t *retirement) carryOut(ctx context.Context) error {
	unlock, err := t.locks.Lock(t.ctx, t.server.ID)
	if err != nil {
		return err
	}
	defer unlock()
	err = t.remove(ctx)
	if calledOff, ok := errors.AsType[*keptError](context.Cause(ctx)); ok && err != nil {
		err = calledOff
	}
	kept, ok := errors.AsType[*keptError](err)
	if !ok {
		return err
	}
	if !kept.pickAgain {
		t.memory.keep(t.server.ID, kept.why)
	}
	how := undoing{why: kept.why, spare: kept.spare, detached: t.detached, stopped: t.stopped}
	if err := t.undo(t.ctx, t.server.Ref, t.nodeID, how); err != nil {
		return err
	}
	return kept
}

// advance moves on, unless the retirement has been taken back.
func (t *retirement) advance(to stage) (ok bool) {
	t.memory.with(func() {
		if ok = !t.recalled; ok {
			t.stage = max(t.stage, to)
			t.poke()
		}
	})
	return ok
}

func (t *retirement) poke() {
	select {
	case t.changed <- struct{}{}:
	default:
	}
}

func (t *retirement) finish(err error) {
	outcome := "removed"
	if _, kept := errors.AsType[*keptError](err); kept {
		outcome = "kept"
	} else if err != nil {
		outcome = "failed"
		if t.ctx.Err() == nil {
			t.log.Warn("cannot remove the server yet", "error", err)
		}
	}
	t.metrics.Removal(t.name, string(t.reason), outcome)
	t.memory.with(func() {
		t.stage, t.err = finished, err
		delete(t.memory.underway, t.server.ID)
		t.memory.lastChange = time.Now()
		if outcome == "failed" {
			put(&t.memory.chores, t.server.ID, t.memory.chores[t.server.ID].after(choreRetry, err))
		} else {
			delete(t.memory.chores, t.server.ID)
		}
		t.poke()
	})
	close(t.done)
}

func (t *retirement) progress() (reached stage, err error) {
	t.memory.with(func() { reached, err = t.stage, t.err })
	return reached, err
}

// wait returns nil once the server is gone.
func (t *retirement) wait(ctx context.Context) error {
	select {
	case <-t.done:
		return t.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
