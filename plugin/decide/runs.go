package decide

import (
	"cmp"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// launch is one of a periodic job that runs or waits.
type launch struct {
	// byGroup counts its allocations.
	byGroup map[string]int
	runs    bool
}

// launchesOf returns the launches that have yet to end, by their periodic job.
func launchesOf(p *state.Pool) map[drain.JobKey]map[drain.JobKey]*launch {
	if len(p.Demand.Periodic) == 0 {
		return nil
	}
	launches := map[drain.JobKey]map[drain.JobKey]*launch{}
	add := func(key state.GroupKey, count int, runs bool) {
		periodic, _, launched := key.Job.Launcher()
		if !launched {
			return
		}
		if launches[periodic] == nil {
			launches[periodic] = map[drain.JobKey]*launch{}
		}
		l := cmp.Or(launches[periodic][key.Job], &launch{byGroup: map[string]int{}})
		l.byGroup[key.Group] += count
		l.runs = l.runs || runs
		launches[periodic][key.Job] = l
	}
	for _, allocations := range p.Work.Allocations {
		for i := range allocations {
			if a := &allocations[i]; unfinished(*a) {
				add(state.GroupOf(a), 1, true)
			}
		}
	}
	for _, need := range p.Demand.Waiting {
		add(need.GroupKey, need.Count, false)
	}
	return launches
}

// runsAfter returns what is to be remembered of each periodic job's launches.
func runsAfter(p *state.Pool, launches map[drain.JobKey]map[drain.JobKey]*launch) map[drain.JobKey]state.RunTimes {
	if len(p.Demand.Periodic) == 0 {
		return nil
	}
	all, brief := make(map[drain.JobKey]state.RunTimes, len(p.Demand.Periodic)), endedUnseen(p, launches)
	for _, periodic := range p.Demand.Periodic {
		before := p.Memory.Runs[periodic.Key]
		runs := state.RunTimes{Seen: p.Now, Lasted: before.Lasted}
		for key, l := range launches[periodic.Key] {
			if !l.runs {
				continue
			}
			began := p.Now
			if before.Seen.IsZero() {
				_, began, _ = key.Launcher() // it began before this process
			}
			if runs.Live == nil {
				runs.Live = map[drain.JobKey]time.Time{}
			}
			runs.Live[key] = cmp.Or(before.Live[key], began)
		}
		var lasted time.Duration
		if brief[periodic.Key] {
			lasted = time.Second
		}
		for key, began := range before.Live {
			if launches[periodic.Key][key] == nil {
				lasted = max(lasted, before.Seen.Sub(began), time.Second)
			}
		}
		runs.Lasted = cmp.Or(lasted, runs.Lasted)
		all[periodic.Key] = runs
	}
	return all
}

// endedUnseen returns the periodic jobs with a launch that has come and gone since the pool was last sized.
func endedUnseen(p *state.Pool, launches map[drain.JobKey]map[drain.JobKey]*launch) map[drain.JobKey]bool {
	brief := map[drain.JobKey]bool{}
	for _, placements := range p.Demand.Placed {
		for _, placed := range state.FoundAfter(placements, p.Memory.LastSized) {
			// One that is newer than our listing of the work has yet to be seen running.
			if periodic, _, launched := placed.Job.Launcher(); launched && placed.Stopping && launches[periodic][placed.Job] == nil {
				brief[periodic] = true
			}
		}
	}
	return brief
}
