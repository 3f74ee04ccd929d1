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

// keeper writes the pool's record.
type keeper struct {
	*outlet
	health                *health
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

func (k *keeper) queue(e event.Event) {
	if k.config.Records.On() {
		k.unwritten = append(k.unwritten[max(0, len(k.unwritten)+1-record.MaxEvents):], e)
	}
}

// read takes in the stored record. It has that written again if it was purged, or if another agent has led meanwhile.
func (k *keeper) read(stored record.Record) (lost bool) {
	k.lastRead, k.holdExpired = &stored, stored.Hold.Expired(time.Now())
	ours := k.written
	if lost = ours != nil && time.Since(ours.Changed) > rewriteAfter && !sameWrite(stored.Running, ours); lost {
		k.written, k.writtenLearnt = nil, record.Learnt{}
	}
	return lost
}

func sameWrite(a, b *record.Running) bool {
	return a != nil && b != nil && a.Changed.Equal(b.Changed) && a.Policy == b.Policy
}

func (k *keeper) running() record.Running {
	return record.Running{
		Stopped: k.stopped, HeartbeatSeconds: int(record.HeartbeatEvery.Seconds()),
		Version: k.config.Version, Policy: k.config.Digest, Wanted: k.health.wanted(), Stuck: k.health.obstacles(),
	}
}

func (k *keeper) hasNews() bool {
	if k.silent() || !k.config.Records.On() {
		return false
	}
	if k.written == nil || len(k.unwritten) > 0 || k.holdExpired || !k.learnt.Equal(k.writtenLearnt) {
		return true
	}
	now := k.running()
	now.Changed = k.written.Changed
	return !reflect.DeepEqual(now, *k.written)
}

func (k *keeper) start() {
	if k.writing == nil && k.hasNews() {
		k.writing = make(chan struct{})
		k.background.Go(k.keepWriting)
	}
}

func (k *keeper) keepWriting() {
	failing := false
	for pause := gatherTime; ; {
		ctx, news := k.nextWrite(failing)
		if !news {
			return
		}
		select {
		case <-time.After(pause):
		case <-k.hurry:
		case <-ctx.Done():
		}
		switch err := k.write(); {
		case ctx.Err() != nil:
		case err == nil:
			failing, pause = false, gatherTime
		default:
			k.metrics.RecordWrite(k.pool, "failed")
			if !failing {
				k.background.Log.Warn("cannot write the pool's record, and will keep trying", "error", err)
			}
			failing, pause = true, min(2*pause, longestWait)
		}
	}
}

// nextWrite ends the writer if there is nothing to write, or no time for another try.
func (k *keeper) nextWrite(failing bool) (ctx context.Context, news bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if news = k.hasNews() && (!failing || k.stopped.IsZero()); !news {
		close(k.writing)
		k.writing = nil
	}
	return k.ctx, news
}

// write judges the hold by what it reads itself, since someone may just have extended the pause.
func (k *keeper) write() error {
	k.mu.Lock()
	ctx, records, news, before := k.ctx, k.config.Records, k.hasNews(), k.written
	running, events, learnt := k.running(), slices.Clone(k.unwritten), k.learnt
	k.mu.Unlock()
	if !news {
		return nil
	}
	running.Changed = time.Now().UTC().Truncate(time.Millisecond)
	err := records.Update(ctx, k.pool, func(stored *record.Record) error {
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
	k.metrics.RecordWrite(k.pool, "written")
	k.mu.Lock()
	defer k.mu.Unlock()
	k.unwritten = slices.DeleteFunc(k.unwritten, func(e event.Event) bool { return slices.Contains(events, e) })
	k.holdExpired = false
	if records == k.config.Records {
		k.written, k.writtenLearnt = &running, learnt
	}
	return nil
}
