package report

import (
	"context"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
)

const (
	// beatJitter keeps the pools of a target from all writing at once.
	beatJitter = 5 * time.Second
	// beatRetry is short, so that a live plugin is not taken for dead long after an outage of Nomad.
	beatRetry = 15 * time.Second
)

// heart shows that the process lives. It has its own timer, since a policy's interval or schedule may leave hours
// between the agent's calls.
type heart struct {
	process string
	beating bool
	// lastBeat is when the latest heartbeat that did not fail began.
	lastBeat time.Time
}

func (r *Reporter) owesBeats() bool {
	return !r.silent() && r.config.Records.On() && r.stopped.IsZero()
}

func (r *Reporter) startBeating() {
	if !r.beating && r.owesBeats() {
		r.beating = true
		r.background.Go(r.keepBeating)
	}
}

func (r *Reporter) keepBeating() {
	for failing := false; ; {
		ctx, config, beat, owed := r.nextBeat()
		if !owed {
			return
		}
		pause, err := record.HeartbeatEvery, r.beat(ctx, config, beat)
		if err != nil && ctx.Err() == nil {
			pause = beatRetry
			if !failing {
				r.background.Log.Warn("no heartbeat is sent, so status -strict will fail", "error", err)
			}
		}
		failing = err != nil
		select {
		case <-time.After(pause - async.Jitter(beatJitter)):
		case <-r.hurry:
		case <-ctx.Done():
		}
	}
}

// nextBeat ends the heartbeat if none is owed.
func (r *Reporter) nextBeat() (ctx context.Context, config Config, beat record.Heartbeat, owed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.beating = r.owesBeats()
	return r.ctx, r.config, record.Heartbeat{Process: r.process, Leads: r.lastBeat.IsZero() || r.answered.After(r.lastBeat)}, r.beating
}

func (r *Reporter) beat(ctx context.Context, config Config, beat record.Heartbeat) error {
	if config.CheckAPM != nil {
		if err := config.CheckAPM(); err != nil {
			return err
		}
	}
	began := time.Now()
	if err := config.Records.Beat(ctx, r.pool, beat); err != nil {
		if ctx.Err() == nil {
			r.metrics.RecordWrite(r.pool, "failed")
		}
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastBeat = began
	return nil
}
