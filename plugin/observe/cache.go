package observe

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const (
	// sharingTime is the oldest that a read may be which another pool asked for.
	sharingTime = time.Second
	// jobLife is how long a running job's spec is trusted. It is read afresh before a drain.
	jobLife = time.Minute
)

// WorkCache keeps a settled cluster's cost to one request a tick. It serves all the pools of one target.
type WorkCache struct {
	// lock guards the rest, and is held across requests.
	lock async.Locks
	// read is when the queue was last read, and listed the allocations, which took so long.
	read, listed, tokenTried time.Time
	took                     time.Duration
	version                  string
	allocations              map[string][]drain.Allocation
	deployments              map[drain.Deployment]string
	waiting                  []state.Need
	jobs                     map[drain.JobKey]cachedJob
	placements               placements
}

type cachedJob struct {
	job        *drain.Job
	read       time.Time
	evaluation string
}

// Lock is held from when a pool hears of the others until it has told them of its purchase. Otherwise: two pools each
// hear that the other buys nothing, and both buy for the same work.
func (c *WorkCache) Lock(ctx context.Context) (unlock func(), err error) { return c.lock.Lock(ctx, "") }

// work returns it as it was after since, with the jobs of all that waits or runs on the watched nodes. It fills in the demand.
func (c *WorkCache) work(ctx context.Context, o *Observer, watched []string, since time.Time, demand *state.Demand) (*state.Work, error) {
	if c.jobs == nil {
		c.jobs = map[drain.JobKey]cachedJob{}
	}
	if c.read.IsZero() || !c.read.After(since) {
		if err := c.refresh(ctx, o, watched); err != nil {
			return nil, err
		}
	}
	unread := map[drain.JobKey]string{}
	work := &state.Work{Cached: true, Allocations: c.allocations, Deployments: c.deployments, Jobs: map[drain.JobKey]*drain.Job{}}
	for _, id := range watched {
		for _, a := range c.allocations[id] {
			work.Jobs[a.Job] = nil
			if cached, known := c.jobs[a.Job]; !known || c.listed.Sub(cached.read) > jobLife {
				unread[a.Job] = cached.evaluation
			}
		}
	}
	for key := range c.placements.latestJobs() {
		work.Jobs[key] = nil
		if _, known := c.jobs[key]; !known {
			unread[key] = ""
		}
	}
	if err := c.readJobs(ctx, o, unread); err != nil {
		return nil, err
	}
	for _, w := range c.waiting {
		work.Jobs[w.Job] = nil
	}
	for key := range work.Jobs {
		work.Jobs[key] = c.jobs[key].job
	}
	maps.DeleteFunc(c.jobs, func(key drain.JobKey, cached cachedJob) bool {
		_, used := work.Jobs[key]
		return !used && time.Since(cached.read) > jobLife
	})
	demand.Waiting, demand.Placed = c.waiting, c.placements.byNode
	return work, nil
}

// refresh reads the allocations only if they may have changed, and the waiting work after them. In the other order:
// work is seen waiting, is placed, is seen to fill its node, and gets a second one.
func (c *WorkCache) refresh(ctx context.Context, o *Observer, watched []string) error {
	began := time.Now()
	queue, err := o.Nomad.Blocked(ctx)
	if err != nil {
		return err
	}
	// Nomad evaluates nothing when an allocation ends well, and may not when one becomes healthy.
	ending := slices.ContainsFunc(watched, func(id string) bool {
		return slices.ContainsFunc(c.allocations[id], func(a drain.Allocation) bool {
			return a.Batch || a.Stopping || a.Service() && a.Health != drain.Healthy
		})
	})
	for _, status := range c.deployments {
		ending = ending || status == drain.DeploymentRunning
	}
	changed := c.allocations == nil || queue.Version != c.version || ending
	// A large cluster that is always changing is not listed more than a tenth of the time.
	if changed && (len(queue.Jobs) > 0 || time.Since(c.listed) >= 10*c.took) {
		if err := c.list(ctx, o); err != nil {
			return err
		}
		if queue.Version != c.version {
			if err := c.placements.read(ctx, o.Nomad, watched); err != nil {
				return err
			}
		}
		c.version = queue.Version
		if len(queue.Jobs) > 0 {
			if queue, err = o.Nomad.Blocked(ctx); err != nil {
				return err
			}
		}
	}
	if c.waiting, err = c.readWaiting(ctx, o, queue.Jobs); err == nil {
		c.read = began
	}
	return err
}

func (c *WorkCache) list(ctx context.Context, o *Observer) error {
	began := time.Now()
	if began.Sub(c.tokenTried) > jobLife {
		if err := o.CanSeeWork(ctx, began); err != nil {
			return err
		}
		c.tokenTried = began
	}
	allocations, err := o.Nomad.Allocations(ctx)
	if err != nil {
		return err
	}
	deployments, err := o.Deployments(ctx, allocations)
	if err == nil {
		c.allocations, c.deployments, c.listed, c.took = allocations, deployments, began, time.Since(began)
	}
	return err
}

func (c *WorkCache) readWaiting(ctx context.Context, o *Observer, blocked []drain.BlockedJob) ([]state.Need, error) {
	unread := map[drain.JobKey]string{}
	for _, b := range blocked {
		if c.jobs[b.Key].evaluation != b.Evaluation {
			unread[b.Key] = b.Evaluation
		}
	}
	if err := c.readJobs(ctx, o, unread); err != nil {
		return nil, err
	}
	waiting := make([][]state.Need, len(blocked))
	err := async.Each(blocked, workReaders, func(i int, b drain.BlockedJob) (err error) {
		job := c.jobs[b.Key].job
		if job != nil && job.Unreadable != "" {
			waiting[i] = []state.Need{{GroupKey: state.GroupKey{Job: b.Key}, Kind: state.Blocked, Count: 1, Since: b.Since}}
			return nil
		}
		queued := soleAllocation(job)
		if queued == nil {
			if queued, err = o.Nomad.Queued(ctx, b.Key); errors.Is(err, drain.ErrNotFound) {
				return nil
			}
		}
		for _, group := range slices.Sorted(maps.Keys(queued)) {
			waiting[i] = append(waiting[i], state.Need{GroupKey: state.GroupKey{Job: b.Key, Group: group}, Kind: state.Blocked, Count: queued[group], Since: b.Since})
		}
		return err
	})
	return slices.Concat(waiting...), async.First(err)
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

// readJobs reads these jobs, each for the evaluation given.
func (c *WorkCache) readJobs(ctx context.Context, o *Observer, evaluations map[drain.JobKey]string) error {
	read := &state.Work{Jobs: map[drain.JobKey]*drain.Job{}}
	if err := o.AddJobs(ctx, read, slices.Collect(maps.Keys(evaluations))); err != nil {
		return err
	}
	for key, job := range read.Jobs {
		c.jobs[key] = cachedJob{job, time.Now(), evaluations[key]}
		if job != nil && job.Unreadable != "" {
			c.jobs[key] = cachedJob{job: job} // to be tried again at the next query
		}
	}
	return nil
}
