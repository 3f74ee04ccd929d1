package report

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report/metrics"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const (
	// The agent repeats a Scale that fell short at each interval, and never says that it has changed its mind. So a wish
	// is over once it has let this many chances pass, over this long.
	wishChances, wishLife = 3, time.Minute
	// Gauges outlive the last Status, and the last look, by three intervals, within these bounds.
	shortestLife, longestLife = 2 * time.Minute, time.Hour
)

// health is what is known of how the pool is doing.
type health struct {
	ready                     bool
	began, answered, lastLook time.Time
	interval                  time.Duration
	// latest is nil until the pool has been seen, and blind is true while it cannot be.
	latest *look
	blind  bool
	wish   *wish
	// told is the count that the work last needed, or 0 for a pool that is not sized by demand.
	told int
	// purchase is what Buying was told, until it is emitted.
	purchase string
	troubles
}

// look is what matters here of one look.
type look struct {
	count, floor, serving, requested int
	launching, leaving               bool
	hold                             state.Hold
	budgets                          []metrics.Budget
}

func lookOf(pool *state.Pool) look {
	seen := look{count: pool.Count, floor: pool.Floor(0), hold: pool.Hold}
	for _, s := range pool.Servers {
		if s.Phase == state.Serving {
			seen.serving++
		}
		if s.Asked != "" {
			seen.requested++
		}
		seen.launching = seen.launching || s.State == cloud.Building || s.Phase == state.Failed
		seen.leaving = seen.leaving || s.Phase == state.Retiring && !s.Closed
	}
	for _, budget := range pool.Limits.Budgets {
		seen.budgets = append(seen.budgets, metrics.Budget{
			Scope: budget.Scope(), Limit: budget.Limit, Spent: state.Rounded(budget.Spent), SpentKnown: budget.Unknown == nil,
		})
	}
	return seen
}

// unhindered returns what the look shows to be no longer held up. A try that is under way has yet to show that.
func (s look) unhindered(wanted int) []Activity {
	free := []Activity{Look}
	if s.count >= wanted && !s.launching || s.hold.On() {
		free = append(free, ScaleOut)
	}
	if s.count <= wanted && !s.leaving || s.hold.On() {
		free = append(free, ScaleIn)
	}
	return free
}

// wish is the count of the latest Scale.
type wish struct {
	count, scaling, chances int
	ended                   time.Time
	// forWork is false if the agent wants more than the work needed, as for its min or another check.
	forWork bool
}

// Asked notes a Scale's count, and the agent's reason. The wish stands at least until done is called.
func (r *Reporter) Asked(count int, why string) (done func()) {
	var w *wish
	r.change(func() {
		r.activate()
		if r.wish == nil || r.wish.count != count {
			r.wish = &wish{count: count}
			text := fmt.Sprintf("the agent wants %d", count)
			if why != "" {
				text += ": " + why
			}
			// Or work that comes and goes would push all else out of the history of a pool that cannot grow.
			if r.stuck[ScaleOut] == nil || r.latest == nil || count <= r.latest.count {
				r.emit(event.Event{Kind: event.Scaling, Why: text})
			}
		}
		w = r.wish
		w.scaling++
		w.forWork = count <= r.told
	})
	return func() {
		r.change(func() {
			w.scaling, w.chances, w.ended = w.scaling-1, 0, time.Now()
			r.purchase = ""
		})
	}
}

// Told notes the answer to a query about a pool of this count. Once the work needs no more servers, a wish that it led
// to is over. An answer never makes a wish, since the agent passes over one that is beyond its min or max.
func (r *Reporter) Told(answer, count int) {
	r.change(func() {
		r.told = answer
		if w := r.wish; w != nil && w.forWork && w.scaling == 0 && answer < w.count && answer <= count {
			r.wish = nil
		}
	})
}

// Buying says what the running Scale buys, and for which work. That is emitted only if a server comes of it, since a
// pool that is stuck decides to buy at every interval.
func (r *Reporter) Buying(what string) { r.change(func() { r.purchase = what }) }

// Answered notes what Status has told the agent.
func (r *Reporter) Answered(ready bool) {
	r.change(func() {
		r.activate()
		if !r.answered.IsZero() {
			r.interval = time.Since(r.answered)
		}
		r.ready, r.answered = ready, time.Now()
		if !r.blind && time.Since(cmp.Or(r.lastLook, r.began)) > r.life() {
			r.blind = true
			r.hinder(Look, causeSlow, "still waiting for the cloud or Nomad to answer", time.Time{})
		}
		if w := r.wish; w != nil && w.scaling == 0 && ready {
			if w.chances++; w.chances >= wishChances && time.Since(w.ended) >= wishLife {
				r.wish = nil
			}
		}
		r.emit(r.repeats.overdue(time.Now())...)
		r.announce()
	})
}

// Looked takes in a look of Status, or its failure.
func (r *Reporter) Looked(pool *state.Pool, err error) {
	if err != nil {
		r.change(func() {
			r.blind = true
			r.hinder(Look, causeOf(err), "cannot see the pool: "+err.Error(), time.Time{})
		})
		return
	}
	seen := lookOf(pool)
	halt, known := decide.HaltOf(pool)
	r.change(func() {
		r.latest, r.blind, r.lastLook = &seen, false, time.Now()
		for _, what := range seen.unhindered(*r.wanted()) {
			r.clear(what)
		}
		if halt.Why != "" {
			r.hinder(Roll, causeHalted, halt.Why, halt.Until)
		} else if known {
			r.clear(Roll)
		}
	})
}

// wanted is nil while nothing is known. An agent that asks for nothing is content with the count.
func (h *health) wanted() *int {
	switch {
	case h.latest == nil && h.wish == nil:
		return nil
	case h.latest == nil:
		return new(h.wish.count)
	case h.latest.hold.Kind == state.HeldEmpty:
		return new(0)
	case h.wish != nil:
		return new(max(h.wish.count, h.latest.floor))
	}
	return new(max(h.latest.count, h.latest.floor))
}

func (h *health) life() time.Duration { return min(max(3*h.interval, shortestLife), longestLife) }

func (r *Reporter) forMetrics() metrics.Health {
	h := metrics.Health{
		Until:    r.answered.Add(r.life()),
		LastLook: r.lastLook, Ready: r.ready, DryRun: r.config.DryRun,
	}
	for _, o := range r.obstacles() {
		// Nothing else is tried while the pool cannot be seen, so it may no longer hold.
		if !r.blind || o.What == string(Look) {
			h.Stuck = append(h.Stuck, metrics.Obstacle{What: o.What, Cause: o.Cause, Until: o.Until})
		}
	}
	if s := r.latest; s != nil && !r.blind {
		h.Figures = &metrics.Figures{
			Wanted: *r.wanted(), Counted: s.count, Serving: s.serving, Requested: s.requested, Budgets: s.budgets,
			Paused: s.hold.On() && s.hold.Kind != state.HoldUnknown, RollHalted: r.stuck[Roll] != nil,
		}
	}
	return h
}
