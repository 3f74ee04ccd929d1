package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const (
	firstDrainReport = 30 * time.Second
	drainReportEvery = 5 * time.Minute
	// settlingTime is longer than Nomad takes to call the drain of an empty node complete.
	settlingTime = 2 * time.Second
	// nudgeDeadline stands in for a shorter one, or for none.
	nudgeDeadline = time.Hour
	// writersLife is how old a listing of the Writers may be, except in the last check before a delete.
	writersLife = 30 * time.Second
)

// drainWatch follows a drain's progress, and keeps the delete check from reading, writing or logging the same thing too often.
type drainWatch struct {
	workRead, nextNudge, nextReport time.Time
	// seen is the node's allocations at the last read, and moved when they were last seen to get anywhere.
	seen  []drain.Allocation
	moved time.Time
	// drainedAt is when the work was first seen to have ended.
	drainedAt time.Time
	// hadServices is true once the drain is known to move some.
	hadServices                          bool
	drained, warnedOfError, warnedOfMeta bool
}

func (w *drainWatch) note(look decide.DrainLook) {
	same := slices.EqualFunc(w.seen, look.Allocations, func(a, b drain.Allocation) bool {
		return a.ID == b.ID && a.Stopping == b.Stopping && a.Move == b.Move
	})
	if !same || w.moved.IsZero() || look.Moving() {
		w.moved = look.Now
	}
	w.seen = look.Allocations
	w.hadServices = w.hadServices || slices.ContainsFunc(look.Allocations, func(a drain.Allocation) bool { return a.Service() })
}

// workReader is the Observer's WorkOn or RecentWorkOn.
type workReader func(ctx context.Context, nodeID string, allocations []drain.Allocation, planned *state.Work) (*state.Work, error)

// lookAtDrain reads a live node's work.
func (r *Remover) lookAtDrain(ctx context.Context, m *removal, node *drain.Node, workOn workReader) (look decide.DrainLook, err error) {
	look = decide.DrainLook{Node: node, Policy: m.policy, Claim: m.claim}
	if look.Allocations, err = r.nomad.NodeAllocations(ctx, node.ID); err != nil {
		return look, err
	}
	look.Now = time.Now()
	if look.Work, err = workOn(ctx, node.ID, look.Allocations, m.planned); err != nil {
		return look, err
	}
	// Nothing lands on a node that is drained, so one listing from after that is final.
	since := look.Now.Add(-writersLife)
	if len(look.Running()) == 0 && state.Claimed(node, r.pool, m.ref.ID) {
		m.watch.drainedAt = cmp.Or(m.watch.drainedAt, look.Now)
		since = m.watch.drainedAt
	}
	if decide.MayHoldData(node, m.policy) {
		look.Writers, err = r.observer.Writers(ctx, since)
	}
	return look, err
}

// watchDrain returns errNotYet until the node's work has really ended. It returns the leftovers that were not waited for.
func (r *Remover) watchDrain(ctx context.Context, m *removal, node *drain.Node, age time.Duration) ([]drain.Allocation, error) {
	complete := node.LastDrain.Status == drain.DrainComplete
	if !complete && time.Since(m.watch.workRead) < settlingTime {
		return nil, errNotYet
	}
	if m.planned != nil && time.Since(m.planned.Began) > decide.LongestLeeway {
		m.planned = nil
	}
	look, err := r.lookAtDrain(ctx, m, node, r.observer.RecentWorkOn)
	if err != nil {
		return nil, err
	}
	m.watch.workRead = look.Now
	m.watch.note(look)
	look.Age, look.Still = age, look.Now.Sub(m.watch.moved)
	// An earlier read of the other replicas is enough to go on waiting, and for nothing else.
	if step, _ := look.Next(); step != decide.KeepWaiting && look.Work.Began.Before(look.Now) {
		if look.Work, err = r.observer.WorkOn(ctx, node.ID, look.Allocations, nil); err != nil {
			return nil, err
		}
	}
	// A token that may not see the work is shown none, so it is tried after the read.
	idle := state.Idle(look.Running())
	if idle {
		if err := r.observer.CanSeeWork(ctx, look.Now); errors.Is(err, drain.ErrDenied) {
			return nil, keep(err.Error())
		} else if err != nil {
			return nil, err
		}
	}
	switch step, why := look.Next(); step {
	case decide.Drained:
		return look.Leftovers(), nil
	case decide.Refuse:
		return nil, keep(why)
	case decide.GiveUp:
		return nil, &keptError{why: why, spare: true, setback: true}
	case decide.WorkFailed:
		return nil, r.workFailed(m, why)
	case decide.StopTheRest:
		err = r.changeDrain(ctx, m, drain.Spec{Deadline: -1, IgnoreSystemJobs: m.policy.Drain.IgnoreSystemJobs})
		m.log.Warn("stopping what still runs on the node", "allocations", decide.DescribeAllocations(look.Running()))
	case decide.Resume:
		err = r.changeDrain(ctx, m, look.Spec())
	case decide.Cordon:
		err = r.nomad.Cordon(ctx, node.ID, m.claim)
	case decide.KeepWaiting:
		if !complete && idle {
			err = r.nudge(ctx, m)
		}
	}
	r.reportWait(m, look)
	return nil, cmp.Or(err, errNotYet)
}

func (r *Remover) reportWait(m *removal, look decide.DrainLook) {
	if look.LongWait() {
		m.progress.BeginWaiting()
	}
	if look.Now.After(m.watch.nextReport) {
		m.watch.nextReport = look.Now.Add(drainReportEvery)
		awaited := decide.DescribeAllocations(append(look.Running(), look.Leftovers()...))
		m.log.Info("the drain is waiting for allocations", "allocations", awaited, "for", look.Age.Round(time.Second).String())
	}
}

// workFailed blames the successor, if there is one. Its predecessor is then not spared. Otherwise: the pair is split,
// the agent scales in, and a server that works goes in the successor's place.
func (r *Remover) workFailed(m *removal, why string) error {
	if m.replacement == nil {
		return &keptError{why: why, spare: true, setback: true}
	}
	r.Judge(state.VerdictOfWork(m.replacement, true))
	return keep(why)
}

// changeDrain sends our drain again, unless it has been vetoed or has ended since the last read.
func (r *Remover) changeDrain(ctx context.Context, m *removal, spec drain.Spec) error {
	node, err := r.observer.Node(ctx, m.node.ID)
	if err != nil || !state.Claimed(node, r.pool, m.ref.ID) || !node.Draining() {
		return err
	}
	return r.nomad.Drain(ctx, node.ID, m.claim, spec)
}

// nudge wakes a drain that has only system jobs left. Nomad does not watch allocations that were already stopping
// when the drain began, so it would wait for the deadline. Only a new deadline makes it look again.
func (r *Remover) nudge(ctx context.Context, m *removal) error {
	m.watch.nextNudge = cmp.Or(m.watch.nextNudge, time.Now().Add(settlingTime))
	if time.Now().Before(m.watch.nextNudge) {
		return nil
	}
	m.watch.nextNudge = time.Now().Add(firstDrainReport)
	spec := m.policy.Drain
	spec.Deadline = max(spec.Deadline, nudgeDeadline)
	return r.changeDrain(ctx, m, spec)
}
