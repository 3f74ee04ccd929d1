package observe

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// notReadYet stands for a running job until it is read. Like any unreadable job, it keeps the nodes that run it.
var notReadYet = &drain.Job{Unreadable: "it has not been read yet"}

// inUse is a job that runs on a watched node, has just run there, or has an overdue deployment. version is the latest on those nodes.
type inUse struct {
	key     drain.JobKey
	version uint64
	system  bool
}

func (c *WorkCache) jobsOn(watched []string) (jobs []inUse) {
	position := map[drain.JobKey]int{}
	for _, id := range watched {
		for i := range c.allocations[id] {
			a := &c.allocations[id][i]
			at, seen := position[a.Job]
			if !seen {
				at, jobs = len(jobs), append(jobs, inUse{key: a.Job, system: a.System})
				position[a.Job] = at
			}
			jobs[at].version = max(jobs[at].version, a.Version)
		}
	}
	others := slices.SortedFunc(c.placements.latestJobs(), byName)
	for _, d := range c.overdue.all {
		others = append(others, d.Job)
	}
	for _, key := range others {
		if _, seen := position[key]; !seen {
			position[key], jobs = len(jobs), append(jobs, inUse{key: key})
		}
	}
	return jobs
}

func byName(a, b drain.JobKey) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.ID, b.ID))
}

// due returns the reads that would bring the jobs up to date. What a purchase needs comes first, and what has been read
// before comes last, the oldest first.
func (c *WorkCache) due(running []inUse, known map[drain.JobKey]cachedJob) []jobRead {
	var system, waiting, others, again []jobRead
	blocked := map[drain.JobKey]bool{}
	stale := map[drain.JobKey]bool{}
	for _, job := range running {
		stale[job.key] = c.mayHaveChanged(known[job.key], job.version)
	}
	for _, b := range slices.Concat(c.queue.System, c.queue.Jobs) {
		blocked[b.Key] = true
		cached := known[b.Key]
		read := jobRead{key: b.Key, spec: cached.evaluation != b.Evaluation || stale[b.Key], blocked: &b, version: c.queue.Version}
		switch _, counted := cached.waiting(b); {
		case !counted:
			waiting = append(waiting, read)
		case read.spec || cached.countsMayHaveChanged(c.queue.Version):
			again = append(again, read)
		}
	}
	for _, job := range running {
		read := jobRead{key: job.key, spec: true}
		switch _, seen := known[job.key]; {
		case blocked[job.key]:
		case !seen && job.system:
			system = append(system, read)
		case !seen:
			others = append(others, read)
		case stale[job.key]:
			again = append(again, read)
		}
	}
	lastRead := func(read jobRead) time.Time {
		if read.spec {
			return known[read.key].read
		}
		return known[read.key].queued.read
	}
	slices.SortStableFunc(again, func(a, b jobRead) int { return lastRead(a).Compare(lastRead(b)) })
	return slices.Concat(system, waiting, others, again)
}

// mayHaveChanged is false while nothing has happened in the cluster since the job was read, so a quiet one costs nothing.
// The job's age goes by the clock. Otherwise: it is read, it changes, the cluster falls quiet, and it never grows old.
func (c *WorkCache) mayHaveChanged(cached cachedJob, runningVersion uint64) bool {
	overtaken := cached.job != nil && cached.job.Version < runningVersion
	return cached.unreadable() || c.listed.After(cached.read) && (overtaken || time.Since(cached.read) > jobLife)
}

// countsMayHaveChanged allows for the summary's being written only after the job's evaluation has been blocked.
func (c cachedJob) countsMayHaveChanged(queueVersion string) bool {
	return c.job != nil && soleAllocation(c.job) == nil && (c.queued.version != queueVersion || time.Since(c.queued.read) > jobLife)
}

// waiting returns how many of each group wait, or false if that has yet to be read. An unreadable job has one nameless
// group. A count holds only until some of the job is placed. Otherwise: ten wait, six are placed, they are seen to fill
// their nodes, and room is bought for ten.
func (c cachedJob) waiting(b drain.BlockedJob) (byGroup map[string]int, counted bool) {
	switch sole := soleAllocation(c.job); {
	case c.unreadable():
		return map[string]int{"": 1}, true
	case c.evaluation != b.Evaluation:
		return nil, false
	case c.job == nil || sole != nil:
		return sole, true
	case c.queued.blocked.Evaluation != b.Evaluation || c.queued.blocked.Revision != b.Revision:
		return nil, false
	}
	return c.queued.byGroup, true
}

// soleAllocation saves a request for each of thousands of dispatched jobs: if a batch job of one is blocked, that one waits.
func soleAllocation(job *drain.Job) map[string]int {
	if job != nil && job.Batch && len(job.Groups) == 1 {
		for name, group := range job.Groups {
			if group.Count == 1 {
				return map[string]int{name: 1}
			}
		}
	}
	return nil
}

// addWaiting gives the demand the waiting work that has been read, and the work its jobs.
func (c *WorkCache) addWaiting(known map[drain.JobKey]cachedJob, work *state.Work, demand *state.Demand) {
	for _, b := range c.queue.Jobs {
		cached, seen := known[b.Key]
		if seen {
			work.Jobs[b.Key] = cached.job
		}
		queued, counted := cached.waiting(b)
		if !counted {
			demand.Unread++
		}
		for _, group := range slices.Sorted(maps.Keys(queued)) {
			key := state.GroupKey{Job: b.Key, Group: group}
			demand.Waiting = append(demand.Waiting, state.Need{GroupKey: key, Kind: state.Blocked, Count: queued[group], Since: b.Since, Priority: b.Priority})
		}
	}
}
