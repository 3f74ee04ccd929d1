package pool

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// The worker's jobs. Each runs alone, and the name is its lock and its timer.
const (
	resolveJob = "resolve the policy's names"
	sweepJob   = "release what deleted servers left behind"
	tidyJob    = "tidy marks and metadata"
	replaceJob = "replace servers"
	topUpJob   = "top the pool up to min_size"
)

// auditEvery is how often names are resolved again, and attachments are checked, with no other cause.
const auditEvery = 5 * time.Minute

// tend is the pool's worker. Only a Status call's look starts it, so it begins nothing once those calls stop.
func (r *run) tend(pool *plan.Pool) {
	if r.superseded() {
		return
	}
	r.job(resolveJob, func(ctx context.Context) (time.Duration, error) {
		_, err := r.resolve(ctx)
		return auditEvery, err
	})
	r.considerReplacing(pool)
	if r.Policy.DryRun {
		var notes []string
		if pool.Count < r.Policy.MinSize {
			notes = append(notes, fmt.Sprintf("would top the pool up from %d to min_size (%d)", pool.Count, r.Policy.MinSize))
		}
		r.journal.update(topUpJob, notesOf("dry run: ", notes))
		return
	}

	chores := pool.Chores()
	for _, m := range chores.Finish {
		if r.free(m) {
			r.retire(plan.Retirement{Member: m, Reason: m.RetiringFor}, nil)
		}
	}
	for _, spared := range chores.Recall {
		r.memory.with(func() { r.memory.underway[spared.ID].callOff(&keptError{why: spared.Why}) })
	}
	r.forEach(chores.Undo, "undo a removal", r.undoStale)
	r.forEach(chores.Discard, "remove a failed launch", r.discard)
	r.forEach(chores.Attach, "attach a new server", r.attachLate)
	for _, m := range chores.Linger {
		r.job("delete "+m.ID+" again", func(ctx context.Context) (time.Duration, error) { return plan.LingerTime, r.deleteAgain(ctx, m) })
	}
	if len(chores.Marks)+len(chores.Meta)+len(chores.Orphans) > 0 {
		r.job(tidyJob, func(ctx context.Context) (time.Duration, error) { return 0, r.tidy(ctx, chores) })
	}
	r.job(sweepJob, func(ctx context.Context) (time.Duration, error) { return auditEvery, r.sweep(ctx, pool) })
	if pool.Count < r.Policy.MinSize && !r.memory.pause(outward).active() {
		r.decidingJob(topUpJob, func(context.Context) (time.Duration, error) {
			err := r.topUp()
			if _, idle := errors.AsType[NoOp](err); idle {
				return choreRetry.first, nil
			}
			return 0, err
		})
	}
}

// free is true if nothing is working on the server, and its last chore is not waiting to be retried.
func (r *run) free(m *plan.Member) bool {
	return !r.locks.Taken(m.ID) && !r.locks.Taken(m.Marks.Launch) && r.due(m.ID)
}

func (r *run) due(name string) (due bool) {
	r.memory.with(func() { due = !r.memory.chores[name].active() })
	return due
}

func (r *run) firstTry(name string) (first bool) {
	r.memory.with(func() { first = r.memory.chores[name].failures == 0 })
	return first
}

// forEach starts a chore for each server that is free. The chore locks the server itself if it must.
func (r *run) forEach(members []*plan.Member, what string, chore func(context.Context, *plan.Member) error) {
	for _, m := range members {
		if !r.free(m) {
			continue
		}
		if unlock := r.locks.Try("chore " + m.ID); unlock != nil {
			r.spawn(func() {
				defer unlock()
				r.attempt(m.ID, what, m.Name, func() (time.Duration, error) { return 0, chore(r.ctx, m) })
			})
		}
	}
}

// job starts f in the background unless it is running or resting. f returns how long it rests after a success.
func (r *run) job(name string, f func(context.Context) (time.Duration, error)) {
	if !r.due(name) {
		return
	}
	if unlock := r.locks.Try(name); unlock != nil {
		r.spawn(func() {
			defer unlock()
			r.attempt(name, name, "", func() (time.Duration, error) { return f(r.ctx) })
		})
	}
}

// decidingJob is a job that changes the pool's size. It does not begin while a Scale runs.
func (r *run) decidingJob(name string, f func(context.Context) (time.Duration, error)) {
	r.job(name, func(ctx context.Context) (time.Duration, error) {
		unlock := r.locks.Try(deciding)
		if unlock == nil {
			return 0, nil
		}
		defer unlock()
		return f(ctx)
	})
}

// attempt runs f and sets the timer of that name. A failure is logged once, and retried ever more slowly.
func (r *run) attempt(timer, what, subject string, f func() (time.Duration, error)) {
	var rest time.Duration
	err := guard.Call(func() (err error) {
		rest, err = f()
		return err
	})
	if r.ctx.Err() != nil || r.superseded() {
		return
	}
	var before backoff
	r.memory.with(func() {
		switch before = r.memory.chores[timer]; {
		case err != nil:
			put(&r.memory.chores, timer, before.after(choreRetry, err))
		case rest > 0:
			put(&r.memory.chores, timer, backoff{until: time.Now().Add(rest)})
		default:
			delete(r.memory.chores, timer)
		}
	})
	if err != nil && before.failures == 0 {
		r.journal.write(plan.Note{Subject: subject, Text: fmt.Sprintf("cannot %s, and will keep trying: %v", what, err), Warning: true})
	}
}
