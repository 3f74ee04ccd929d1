package decide

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// mostLaunches bounds what is foreseen of a job that launches every second.
const mostLaunches = 32

// coming is a launch of one group that is foreseen.
type coming struct {
	state.Need
	periodic *drain.Periodic
	asked    string
}

// periodicOf returns the room that the next launches of periodic jobs will need, beyond what earlier ones will have left.
// So a short job that runs every minute needs the room of one launch, and jobs that run one after another share theirs.
func periodicOf(p *state.Pool) (needs []state.Need) {
	if !LaunchIsNear(p, p.Demand) {
		return nil
	}
	launches := launchesOf(p)
	runs, room := runsAfter(p, launches), slots{}
	var all []coming
	for _, periodic := range p.Demand.Periodic {
		live := launches[periodic.Key]
		times := nextLaunches(p, periodic, live)
		if len(times)+len(live) == 0 {
			continue
		}
		for _, group := range slices.Sorted(maps.Keys(periodic.Job.Groups)) {
			asked := askedOf(periodic, group)
			room[asked] = append(room[asked], liveSlots(p, periodic, group, live, runs[periodic.Key])...)
			all = append(all, comingOf(p, periodic, group, asked, times)...)
		}
	}
	slices.SortStableFunc(all, func(a, b coming) int { return a.From.Compare(b.From) })
	for _, c := range all {
		next := slotOf(p, c.periodic, c.Group, c.Count, c.From, runs[c.periodic.Key])
		if c.Count = room.take(c.asked, next, c.From); c.Count > 0 {
			needs = append(needs, c.Need)
		}
	}
	return needs
}

func liveSlots(p *state.Pool, periodic *drain.Periodic, group string, live map[drain.JobKey]*launch, runs state.RunTimes) (held []slot) {
	for _, key := range slices.SortedFunc(maps.Keys(live), func(a, b drain.JobKey) int { return cmp.Compare(a.ID, b.ID) }) {
		s := slotOf(p, periodic, group, live[key].byGroup[group], cmp.Or(runs.Live[key], p.Now), runs)
		if !live[key].runs {
			s.freeForOthers = time.Time{} // it has no room yet
		}
		held = append(held, s)
	}
	return held
}

func comingOf(p *state.Pool, periodic *drain.Periodic, group, asked string, times []time.Time) (all []coming) {
	spec, end := periodic.Job.Groups[group], keepBefore(p)
	for _, at := range times {
		if from := at.Add(spec.Patience.MaxWait); !from.After(end) {
			key := state.GroupKey{Job: periodic.Key.LaunchAt(at), Group: group}
			need := state.Need{GroupKey: key, Kind: state.Periodic, Count: spec.Count, From: from, Priority: periodic.Priority, Spec: periodic.Job}
			all = append(all, coming{need, periodic, asked})
		}
	}
	return all
}

// LaunchIsNear reports whether a periodic job launches soon enough to matter to the pool.
func LaunchIsNear(p *state.Pool, demand *state.Demand) bool {
	return demand != nil && slices.ContainsFunc(demand.Periodic, func(periodic *drain.Periodic) bool {
		next := periodic.Schedule.Next(p.Now.Add(-state.Grace))
		return !next.IsZero() && !next.After(keepBefore(p))
	})
}

// nextLaunches also has one whose time has just passed, and that has not been seen. Otherwise: its time comes, our listing
// of the work is a second old, and the server that was bought for it seems unneeded.
func nextLaunches(p *state.Pool, periodic *drain.Periodic, live map[drain.JobKey]*launch) (times []time.Time) {
	if periodic.ProhibitOverlap && len(live) > 0 {
		return nil // Nomad skips the launch, or else that takes the room of this one
	}
	end := keepBefore(p)
	for at := periodic.Schedule.Next(p.Now.Add(-state.Grace)); !at.IsZero() && !at.After(end) && len(times) < mostLaunches; at = periodic.Schedule.Next(at) {
		key := periodic.Key.LaunchAt(at)
		if live[key] == nil && (at.After(p.Now) || at.After(periodic.Job.Submitted) && !wasPlaced(p, key)) {
			times = append(times, at)
		}
	}
	return times
}

// isForeseen is true for a launch of a periodic job whose schedule is known.
func isForeseen(p *state.Pool, job drain.JobKey) bool {
	launcher, _, launched := job.Launcher()
	return launched && slices.ContainsFunc(p.Demand.Periodic, func(periodic *drain.Periodic) bool { return periodic.Key == launcher })
}

func wasPlaced(p *state.Pool, job drain.JobKey) bool {
	for _, placements := range p.Demand.Placed {
		if slices.ContainsFunc(state.FoundAfter(placements, p.Now.Add(-2*state.Grace)), func(a state.Placement) bool { return a.Job == job }) {
			return true
		}
	}
	return false
}
