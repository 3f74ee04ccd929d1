package transport

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

// rateMargin keeps uneven delays on the way from crowding one more request into the cloud's second.
const rateMargin = 0.97

// gate decides when a request may begin.
type gate struct {
	slots   *slots
	limiter *rate.Limiter

	mu          sync.Mutex
	pausedUntil time.Time
}

func newGate(concurrency int, perSecond float64) *gate {
	limit := rate.Inf
	if perSecond >= 1 {
		perSecond = math.Floor(perSecond) // at 2.5, some seconds would hold three
	}
	if perSecond > 0 {
		limit = rate.Limit(perSecond * rateMargin)
	}
	// Any burst would come on top of the second's steady share.
	return &gate{slots: newSlots(concurrency), limiter: rate.NewLimiter(limit, 1)}
}

// enter takes a slot, or returns nil if the context ends. Pacing comes last, so that requests which queued for
// a slot or sat out a pause do not leave together.
func (g *gate) enter(ctx context.Context, method string) *slot {
	taken := g.slots.take(ctx, method)
	if taken == nil {
		return nil
	}
	for async.Sleep(ctx, g.pauseLeft()) == nil && async.Sleep(ctx, g.limiter.Reserve().Delay()) == nil {
		if g.pauseLeft() <= 0 {
			taken.begin()
			return taken
		}
	}
	taken.leave()
	return nil
}

// pause holds back every request for at least this long.
func (g *gate) pause(length time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if until := time.Now().Add(length); until.After(g.pausedUntil) {
		g.pausedUntil = until
	}
}

func (g *gate) pauseLeft() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Until(g.pausedUntil)
}
