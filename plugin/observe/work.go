package observe

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const workReaders = 16

// CanSeeWork fails unless the token could see all work at some moment after since. Without that, busy nodes look empty.
func (o *Observer) CanSeeWork(ctx context.Context, since time.Time) error {
	_, err := o.seesWork.Get(ctx, since)
	return err
}

// AddWork gives a reading of the pool a fresh listing of the work. It keeps the jobs that the reading has, as old ones.
// This is read only before a removal, so that a token that may not read it can still scale out.
func (o *Observer) AddWork(ctx context.Context, pool *state.Pool, reading *state.Reading) (err error) {
	if reading.OwnNode, err = o.Nomad.OwnNode(ctx); err != nil {
		return err
	}
	work, err := o.Work(ctx, pool)
	if err != nil {
		return err
	}
	if reading.Work != nil {
		work.Jobs, work.OldJobs = maps.Clone(reading.Work.Jobs), map[drain.JobKey]bool{}
		for key := range work.Jobs {
			work.OldJobs[key] = true
		}
	}
	reading.Work = work
	return nil
}

// Work reads what runs in the cluster, and what the pool's silent nodes ran. It is empty if none of that bears on the pool.
func (o *Observer) Work(ctx context.Context, pool *state.Pool) (*state.Work, error) {
	work := &state.Work{Began: time.Now(), Jobs: map[drain.JobKey]*drain.Job{}}
	if !decide.NeedsWork(pool) {
		return work, nil
	}
	err := async.All(func() error {
		return o.CanSeeWork(ctx, time.Now())
	}, func() (err error) {
		if work.Allocations, err = o.Nomad.Allocations(ctx); err == nil {
			work.Deployments, err = o.Deployments(ctx, work.Allocations)
		}
		return err
	}, func() (err error) {
		if decide.NeedsWriters(pool) {
			work.Writers, err = o.Writers(ctx, time.Now())
		}
		return err
	}, func() (err error) {
		work.Last, err = o.silentWork(ctx, pool)
		return err
	})
	return work, async.First(err)
}

// Deployments reads those that have not proven their version, if any service is among the allocations.
func (o *Observer) Deployments(ctx context.Context, byNode map[string][]drain.Allocation) (map[drain.Deployment]string, error) {
	for _, allocations := range byNode {
		if slices.ContainsFunc(allocations, state.ToMove) {
			return o.Nomad.UnprovenDeployments(ctx)
		}
	}
	return nil, nil
}

// Writers reads the services that write to static host volumes, as they were after since. A token that may not is no error.
func (o *Observer) Writers(ctx context.Context, since time.Time) (state.Writers, error) {
	all, err := o.Nomad.Writers(ctx, since)
	if errors.Is(err, drain.ErrDenied) {
		return state.Writers{Unseen: err.Error()}, nil
	}
	return state.Writers{All: all}, err
}

// WorkLostWith reads what rating one node that is down needs.
func (o *Observer) WorkLostWith(ctx context.Context, node *drain.Node) (*state.Work, error) {
	last, err := o.Nomad.LastAllocations(ctx, node.ID)
	work := &state.Work{Last: map[string][]drain.Allocation{node.ID: last}}
	if err == nil && decide.MayHoldData(node, o.Policy) {
		work.Writers, err = o.Writers(ctx, time.Now())
	}
	return work, err
}

// silentWork reads what the pool's silent nodes ran, by node ID.
func (o *Observer) silentWork(ctx context.Context, pool *state.Pool) (map[string][]drain.Allocation, error) {
	silent := decide.Silent(pool)
	last := make([][]drain.Allocation, len(silent))
	err := async.Each(silent, workReaders, func(i int, s *state.Server) (err error) {
		last[i], err = o.Nomad.LastAllocations(ctx, s.Node.ID)
		return err
	})
	byNode := map[string][]drain.Allocation{}
	for i, s := range silent {
		byNode[s.Node.ID] = last[i]
	}
	return byNode, async.First(err)
}

// AddJobs reads these jobs into work. One that fails while Nomad answers about others is added as Unreadable.
func (o *Observer) AddJobs(ctx context.Context, work *state.Work, keys []drain.JobKey) error {
	jobs := make([]*drain.Job, len(keys))
	err := async.Each(keys, workReaders, func(i int, key drain.JobKey) error {
		err := async.Call(func() (err error) {
			jobs[i], err = o.Nomad.Job(ctx, key)
			return err
		})
		if err == nil || errors.Is(err, drain.ErrNotFound) {
			return nil
		}
		jobs[i] = &drain.Job{Unreadable: err.Error()}
		return err
	})
	// CanSeeWork asks for a job too, so it fails if the fault is Nomad's or the token's.
	if err != nil && o.CanSeeWork(ctx, time.Now()) != nil {
		return async.First(err)
	}
	for i, key := range keys {
		work.Jobs[key] = jobs[i]
		delete(work.OldJobs, key)
	}
	return nil
}
