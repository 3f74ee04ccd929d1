package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// troubles is what holds the pool up.
type troubles struct {
	stuck map[Activity]*obstacle
	// launchCause is why a scale-out's launches have failed, since the last scale-out that did not. Its error cannot
	// say: a boot may fail after Scale has returned, and the next Scale then only backs off.
	launchCause cause
}

type obstacle struct {
	record.Obstacle
	// told is the cause that was last announced, if any was.
	told string
}

// LaunchFailed counts and emits a failed launch of ScaleOut or Replace. The event's Reason is its outcome.
func (r *Reporter) LaunchFailed(what Activity, e event.Event) {
	r.metrics.Launch(r.pool, e.Reason)
	r.change(func() {
		if what == ScaleOut {
			r.launchCause = cause(e.Reason)
		}
		r.emit(r.repeats.sift(time.Now(), e)...)
	})
}

// Launched counts a server of ScaleOut or Replace that runs, given the event of its creation.
func (r *Reporter) Launched(what Activity, created event.Event) {
	r.metrics.Launch(r.pool, "running")
	r.change(func() {
		r.emit(r.repeats.worked(created)...)
		if what == Replace {
			r.clear(Replace)
		}
	})
}

// Planned takes in the plan of a scale-out, which may stop launches before they are sent.
func (r *Reporter) Planned(chosen state.Plan) {
	if chosen.NoRoom != nil {
		r.countQuota(chosen)
		r.Refused(chosen.NoRoom)
	}
}

// Refused takes in why a launch of a scale-out was not sent.
func (r *Reporter) Refused(noRoom *state.NoRoom) {
	r.change(func() { r.launchCause = causeOf(noRoom) })
}

func (r *Reporter) countQuota(chosen state.Plan) {
	if chosen.NoRoom != nil && chosen.NoRoom.Quota {
		r.metrics.Launch(r.pool, string(causeQuota))
	}
}

// Scaled takes in how a scale-out or scale-in has ended. failure is "" if nothing is wrong.
func (r *Reporter) Scaled(what Activity, failure string, backoffEnds time.Time) {
	r.change(func() {
		switch {
		case failure != "" && what == ScaleOut:
			r.hinder(what, cmp.Or(r.launchCause, causeFailed), failure, backoffEnds)
		case failure != "":
			r.hinder(what, causeFailed, failure, backoffEnds)
		case what == ScaleIn:
			r.clear(what)
		case r.stuck[what] == nil:
			// A scale-out that was stuck is cleared by a look, since its servers may yet fail to boot.
			r.launchCause = ""
		}
	})
}

// Hindered takes in the servers that the activity would remove, and that their work keeps.
func (r *Reporter) Hindered(what Activity, servers []state.PassedOver) {
	r.change(func() { r.hinder(what, causeWork, decide.Summarise(servers), time.Time{}) })
}

// Replacing takes in the latest plan of replacements, and what kept it from being made or carried out.
func (r *Reporter) Replacing(chosen state.Plan, err error) {
	r.countQuota(chosen)
	r.change(func() {
		// A try that is under way has yet to show that the cause has passed.
		trying := len(chosen.Launch) > 0 || r.latest != nil && r.latest.launching
		switch {
		case chosen.NoRoom != nil && err == nil:
			r.hinder(Replace, causeOf(chosen.NoRoom), "no successor can be launched: "+chosen.NoRoom.Why, time.Time{})
		case err != nil:
			r.hinder(Replace, causeOf(err), "cannot replace or retire servers: "+err.Error(), time.Time{})
		case len(chosen.Hindered) > 0:
			r.hinder(Replace, causeWork, decide.Summarise(chosen.Hindered), time.Time{})
		case !trying:
			r.clear(Replace)
		}
	})
}

// Unread takes in a failed read of the pool's record. Read ends it.
func (r *Reporter) Unread(err error) {
	r.change(func() {
		r.hinder(Record, causeOf(err), "cannot read the pool's record, so a pause, resume or empty may go unseen: "+err.Error(), time.Time{})
	})
}

// Sized takes in how reading the work has ended, for a pool that is sized by demand.
func (r *Reporter) Sized(err error) {
	r.change(func() {
		if err == nil {
			r.clear(Demand)
		} else {
			r.hinder(Demand, causeOf(err), "cannot read the work: "+err.Error(), time.Time{})
		}
	})
}

// LoggedUsage takes in how a write of the usage log has ended.
func (r *Reporter) LoggedUsage(err error) {
	r.change(func() {
		if err == nil {
			r.clear(UsageLog)
		} else {
			r.hinder(UsageLog, causeOf(err), "cannot write the usage log: "+err.Error(), time.Time{})
		}
	})
}

// hinder keeps the words that it has while the cause and the backoff are the same. An error may name another port or
// request each time, and each change costs a write. What keeps a server has no such noise, nor has a budget.
func (r *Reporter) hinder(what Activity, c cause, why string, until time.Time) {
	o := r.stuck[what]
	if o == nil {
		o = &obstacle{Obstacle: record.Obstacle{What: string(what), Since: time.Now().UTC().Truncate(time.Second)}}
		if r.stuck == nil {
			r.stuck = map[Activity]*obstacle{}
		}
		r.stuck[what] = o
	}
	if until = until.UTC().Truncate(time.Second); o.Cause != string(c) || !o.Until.Equal(until) || c.namesWork() || state.IsMoneyCause(string(c)) {
		o.Cause, o.Why, o.Until = string(c), r.clean(why), until
	}
}

func (r *Reporter) clear(what Activity) {
	o := r.stuck[what]
	if o == nil {
		return
	}
	delete(r.stuck, what)
	if what == ScaleOut {
		r.launchCause = ""
	}
	if o.told != "" {
		r.emit(event.Event{Kind: event.Unstuck, What: o.What, Reason: o.Cause, Why: "after " + time.Since(o.Since).Round(time.Second).String()})
	}
}

// announce runs at each Status, after its look, which may have shown that a failure holds nothing up.
func (r *Reporter) announce() {
	for _, what := range slices.Sorted(maps.Keys(r.stuck)) {
		o := r.stuck[what]
		switch {
		case r.blind && what != Look && what.mayBlip() && o.told == "":
			r.clear(what) // it may be no more than the outage
		case (what.mayBlip() || cause(o.Cause).mayBlip()) && time.Since(o.Since) < blipTime:
		case o.told != o.Cause:
			o.told = o.Cause
			r.emit(event.Event{Kind: event.Stuck, What: o.What, Reason: o.Cause, Why: o.Why})
		}
	}
}

// obstacles returns those that have been announced.
func (t *troubles) obstacles() (told []record.Obstacle) {
	for _, what := range slices.Sorted(maps.Keys(t.stuck)) {
		if o := t.stuck[what]; o.told != "" {
			told = append(told, o.Obstacle)
		}
	}
	return told
}
