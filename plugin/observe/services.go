package observe

import (
	"context"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// This file reads what rating one live node needs, but for the Writers: the jobs and all the replicas of its services.
// A thousand drains may ask for the same job, so each read is shared, and none is copied.

// WorkOn reads it afresh. It takes planned instead, which may be nil, if that knows each of the node's services.
func (o *Observer) WorkOn(ctx context.Context, nodeID string, allocations []drain.Allocation, planned *state.Work) (*state.Work, error) {
	if planned != nil && planned.Lists(nodeID, allocations) {
		return planned, nil
	}
	asked := time.Now()
	return workOn(nodeID, allocations, func(key drain.JobKey, _ []drain.Allocation) (*state.Work, error) {
		return o.services.Get(ctx, key, asked)
	})
}

// RecentWorkOn makes do with an earlier read of a job, or with planned, within its decide.Leeway.
// The Began of its result is before the call only if it has.
func (o *Observer) RecentWorkOn(ctx context.Context, nodeID string, allocations []drain.Allocation, planned *state.Work) (*state.Work, error) {
	asked := time.Now()
	return workOn(nodeID, allocations, func(key drain.JobKey, here []drain.Allocation) (*state.Work, error) {
		if planned != nil && asked.Sub(planned.Began) < decide.Leeway(planned, nodeID, here) {
			return planned, nil
		}
		latest, err := o.services.Get(ctx, key, asked.Add(-decide.LongestLeeway))
		if err != nil {
			return nil, err
		}
		if leeway := decide.Leeway(latest, nodeID, here); asked.Sub(latest.Began) > leeway {
			return o.services.Get(ctx, key, asked.Add(-leeway))
		}
		return latest, nil
	})
}

// workOn calls read for each job that has replicas to move, with those replicas.
func workOn(nodeID string, allocations []drain.Allocation, read func(drain.JobKey, []drain.Allocation) (*state.Work, error)) (*state.Work, error) {
	var keys []drain.JobKey
	here := map[drain.JobKey][]drain.Allocation{}
	for _, a := range allocations {
		if !state.ToMove(a) {
			continue
		}
		if here[a.Job] = append(here[a.Job], a); !slices.Contains(keys, a.Job) {
			keys = append(keys, a.Job)
		}
	}
	sources := make([]*state.Work, len(keys))
	err := async.Each(keys, workReaders, func(i int, key drain.JobKey) (err error) {
		sources[i], err = read(key, here[key])
		return err
	})
	if err != nil {
		return nil, async.First(err)
	}
	return state.Excerpt(nodeID, keys, sources), nil
}

// readService returns the Work of one job.
func (o *Observer) readService(ctx context.Context, key drain.JobKey) (_ *state.Work, err error) {
	work := &state.Work{Began: time.Now(), Jobs: map[drain.JobKey]*drain.Job{}}
	if work.Allocations, err = o.Nomad.JobAllocations(ctx, key); err != nil {
		return nil, err
	}
	if err := o.AddJobs(ctx, work, []drain.JobKey{key}); err != nil {
		return nil, err
	}
	work.Deployments, err = o.deployments.Get(ctx, work.Began)
	return work, err
}
