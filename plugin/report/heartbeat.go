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
	*outlet
	health  *health
	process string
	beating bool
	// lastBeat is when the latest heartbeat that did not fail began.
	lastBeat time.Time
}

func (h *heart) owesBeats() bool {
	return !h.silent() && h.config.Records.On() && h.stopped.IsZero()
}

func (h *heart) start() {
	if !h.beating && h.owesBeats() {
		h.beating = true
		h.background.Go(h.keepBeating)
	}
}

func (h *heart) keepBeating() {
	for failing := false; ; {
		ctx, config, beat, owed := h.nextBeat()
		if !owed {
			return
		}
		pause, err := record.HeartbeatEvery, h.beat(ctx, config, beat)
		if err != nil && ctx.Err() == nil {
			pause = beatRetry
			if !failing {
				h.background.Log.Warn("no heartbeat is sent, so status -strict will fail", "error", err)
			}
		}
		failing = err != nil
		select {
		case <-time.After(pause - async.Jitter(beatJitter)):
		case <-h.hurry:
		case <-ctx.Done():
		}
	}
}

// nextBeat ends the heartbeat if none is owed.
func (h *heart) nextBeat() (ctx context.Context, config Config, beat record.Heartbeat, owed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.beating = h.owesBeats()
	return h.ctx, h.config, record.Heartbeat{Process: h.process, Leads: h.lastBeat.IsZero() || h.health.answered.After(h.lastBeat)}, h.beating
}

func (h *heart) beat(ctx context.Context, config Config, beat record.Heartbeat) error {
	if config.CheckAPM != nil {
		if err := config.CheckAPM(); err != nil {
			return err
		}
	}
	began := time.Now()
	if err := config.Records.Beat(ctx, h.pool, beat); err != nil {
		if ctx.Err() == nil {
			h.metrics.RecordWrite(h.pool, "failed")
		}
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastBeat = began
	return nil
}
