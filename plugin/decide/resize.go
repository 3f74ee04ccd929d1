package decide

import (
	"cmp"
	"fmt"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// GoalFor returns the goal of a Scale to the wanted count. In a pool that is sized by demand, the agent has been told a
// count. What it wants beyond that is its own wish, such as its min or max. Within that, the work decides afresh.
func GoalFor(p *state.Pool, wanted int) state.Goal {
	goal := state.Exactly(wanted)
	if goal.ByWork = p.Policy.Demand.On; !goal.ByWork {
		return goal
	}
	switch told := *cmp.Or(p.Memory.Answers.Told, &p.Count); {
	case p.Count < wanted && wanted <= told:
		goal.Count.Min = p.Count
	case told <= wanted && wanted < p.Count:
		goal.Count.Max = p.Count
	}
	return goal
}

// GoalAfter returns the goal of a further plan of one Scale, which goes on in the direction of its first, and no further.
func GoalAfter(p *state.Pool, goal state.Goal, first state.Plan) state.Goal {
	span := state.CountRange{Min: max(goal.Count.Min, p.Count), Max: max(first.To, p.Count)}
	if first.To < first.From {
		span = state.CountRange{Min: min(first.To, p.Count), Max: min(goal.Count.Max, p.Count)}
	}
	goal.Count, goal.Again = &span, true
	return goal
}

// NeedsTopUp reports whether the pool is below min_size, and may grow.
func NeedsTopUp(p *state.Pool) bool { return p.Count < p.Policy.MinSize && p.Hold.MayLaunch() }

// resize plans the way to a count within the goal's span, or to min_size if that is more.
func resize(d *planner) {
	span, need := *d.goal.Count, workNeed{count: d.Count}
	if d.goal.ByWork {
		var known bool
		if need, known = sizeByWork(d); !known || d.goal.Advice {
			return
		}
	}
	d.plan.To = countWithin(d.Pool, span, need.count)
	if d.goal.Again {
		// A pool that falls below min_size during a scale-in is topped up after it.
		d.plan.To = min(d.plan.To, max(span.Max, d.Count))
	}
	d.plan.Short = max(d.plan.To-d.Count, d.Count-d.plan.To)
	switch shrinks := d.plan.To < d.Count; {
	case d.plan.Short == 0 && span.Max < d.Count:
		d.plan.WhyUnchanged = fmt.Sprintf("min_size holds the pool at %d", d.Count)
	case d.plan.Short == 0:
		d.plan.WhyUnchanged = fmt.Sprintf("the pool already has %d servers", d.Count)
	case d.Hold.On() || shrinks && !d.Hold.MayRemove():
		d.plan.WhyShort = d.Hold.String()
	case !shrinks:
		grow(d, need.reopen, need.orders)
	case !d.goal.Again && backsOff(d, state.In):
	case !d.needsWork():
		shrink(d, need.due)
	}
}

func countWithin(p *state.Pool, span state.CountRange, count int) int {
	return p.Floor(min(max(count, span.Min), span.Max))
}

// backsOff reports whether scaling this way has to wait, and has the plan say so.
func backsOff(d *planner, direction state.Direction) bool {
	backoff := d.Memory.Scaling[direction]
	if d.plan.BacksOff = backoff.Active(d.Now); d.plan.BacksOff {
		d.plan.WhyShort = fmt.Sprintf("backing off until %s, after: %s", state.Clock(backoff.Until), backoff.Why)
	}
	return d.plan.BacksOff
}
