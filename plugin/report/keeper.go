package report

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
)

const (
	// gatherTime is how long a change waits for others to share its write.
	gatherTime = 2 * time.Second
	// After a failure the wait doubles up to longestWait.
	longestWait = 5 * time.Minute
	// rewriteAfter keeps two processes that run one pool from overwriting each other at every look.
	rewriteAfter = 5 * time.Minute
)

// keeper is what the record has yet to be told.
type keeper struct {
	unwritten             []event.Event
	learnt, writtenLearnt record.Learnt
	// written is nil if the record is not known to hold what this process knows.
	written  *record.Running
	lastRead *record.Record
	// holdExpired is true from a read of a pause whose time is up until the next write.
	holdExpired bool
	// writing is nil unless the writer runs, and is closed when that ends.
	writing chan struct{}
}

func (r *Reporter) queueWrite(e event.Event) {
	if r.config.Records.On() {
		r.unwritten = append(r.unwritten[max(0, len(r.unwritten)+1-record.MaxEvents):], e)
	}
}

// checkWritten has the record written again if it was purged, or if another agent has led meanwhile.
func (r *Reporter) checkWritten(stored record.Record) {
	ours := r.written
	if ours != nil && time.Since(ours.Changed) > rewriteAfter && !sameWrite(stored.Running, ours) {
		r.written, r.writtenLearnt, r.explained = nil, record.Learnt{}, nil
	}
}

func sameWrite(a, b *record.Running) bool {
	return a != nil && b != nil && a.Changed.Equal(b.Changed) && a.Policy == b.Policy
}

func (r *Reporter) running() record.Running {
	return record.Running{
		Stopped: r.stopped, HeartbeatSeconds: int(record.HeartbeatEvery.Seconds()),
		Version: r.config.Version, Policy: r.config.Digest, Wanted: r.wanted(), Stuck: r.obstacles(),
	}
}

func (r *Reporter) hasNews() bool {
	if r.silent() || !r.config.Records.On() {
		return false
	}
	if r.written == nil || len(r.unwritten) > 0 || r.holdExpired || !r.learnt.Equal(r.writtenLearnt) {
		return true
	}
	now := r.running()
	now.Changed = r.written.Changed
	return !reflect.DeepEqual(now, *r.written)
}

func (r *Reporter) startWriting() {
	if r.writing == nil && r.hasNews() {
		r.writing = make(chan struct{})
		r.background.Go(r.keepWriting)
	}
}

func (r *Reporter) keepWriting() {
	failing := false
	for pause := gatherTime; ; {
		ctx, news := r.nextWrite(failing)
		if !news {
			return
		}
		select {
		case <-time.After(pause):
		case <-r.hurry:
		case <-ctx.Done():
		}
		switch err := r.write(); {
		case ctx.Err() != nil:
		case err == nil:
			failing, pause = false, gatherTime
		default:
			r.metrics.RecordWrite(r.pool, "failed")
			if !failing {
				r.background.Log.Warn("cannot write the pool's record, and will keep trying", "error", err)
			}
			failing, pause = true, min(2*pause, longestWait)
		}
	}
}

// nextWrite ends the writer if there is nothing to write, or no time for another try.
func (r *Reporter) nextWrite(failing bool) (ctx context.Context, news bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if news = r.hasNews() && (!failing || r.stopped.IsZero()); !news {
		close(r.writing)
		r.writing = nil
	}
	return r.ctx, news
}

// write judges the hold by what it reads itself, since someone may just have extended the pause.
func (r *Reporter) write() error {
	r.mu.Lock()
	ctx, records, news, before := r.ctx, r.config.Records, r.hasNews(), r.written
	running, events, learnt := r.running(), slices.Clone(r.unwritten), r.learnt
	r.mu.Unlock()
	if !news {
		return nil
	}
	running.Changed = time.Now().UTC().Truncate(time.Millisecond)
	err := records.Update(ctx, r.pool, func(stored *record.Record) error {
		stored.DropExpiredHold(time.Now())
		stored.Add(events...)
		// A process that ends must not speak for one that has taken over.
		if running.Stopped.IsZero() || stored.Running == nil || sameWrite(stored.Running, before) {
			stored.Running = &running
		}
		stored.Update(learnt)
		return nil
	})
	if err != nil {
		return err
	}
	r.metrics.RecordWrite(r.pool, "written")
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unwritten = slices.DeleteFunc(r.unwritten, func(e event.Event) bool { return slices.Contains(events, e) })
	r.holdExpired = false
	if records == r.config.Records {
		r.written, r.writtenLearnt = &running, learnt
	}
	return nil
}
