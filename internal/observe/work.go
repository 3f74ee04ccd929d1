package observe

import (
	"context"
	"errors"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

const workReaders = 16

// CanSeeWork fails unless the token could see all work at some moment after since. Without that, busy nodes look empty.
func (o *Observer) CanSeeWork(ctx context.Context, since time.Time) error {
	_, err := o.seesWork.Get(ctx, since)
	return err
}

// Work reads what runs in the cluster, and what the pool's silent nodes ran.
func (o *Observer) Work(ctx context.Context, pool *plan.Pool) (*plan.Work, error) {
	work := &plan.Work{Jobs: map[drain.JobKey]*drain.Job{}}
	err := guard.All(func() error {
		return o.CanSeeWork(ctx, time.Now())
	}, func() (err error) {
		work.Allocations, err = o.Nomad.Allocations(ctx)
		return err
	}, func() (err error) {
		work.Last, err = o.SilentWork(ctx, pool)
		return err
	})
	return work, guard.First(err)
}

// SilentWork reads what the pool's silent nodes ran, by node ID.
func (o *Observer) SilentWork(ctx context.Context, pool *plan.Pool) (map[string][]drain.Allocation, error) {
	silent := pool.Silent()
	last := make([][]drain.Allocation, len(silent))
	err := guard.Each(silent, workReaders, func(i int, m *plan.Member) (err error) {
		last[i], err = o.LastWork(ctx, m.Node.ID)
		return err
	})
	byNode := map[string][]drain.Allocation{}
	for i, m := range silent {
		byNode[m.Node.ID] = last[i]
	}
	return byNode, guard.First(err)
}

// LastWork reads what a node ran when it went down.
func (o *Observer) LastWork(ctx context.Context, nodeID string) ([]drain.Allocation, error) {
	if reader, ok := o.Nomad.(drain.LastWorkReader); ok {
		return reader.LastAllocations(ctx, nodeID)
	}
	return o.Nomad.NodeAllocations(ctx, nodeID)
}

// AddJobs reads these jobs into work. One that fails while Nomad answers about others is added as Unreadable.
func (o *Observer) AddJobs(ctx context.Context, work *plan.Work, keys []drain.JobKey) error {
	jobs := make([]*drain.Job, len(keys))
	err := guard.Each(keys, workReaders, func(i int, key drain.JobKey) error {
		err := guard.Call(func() (err error) {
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
		return guard.First(err)
	}
	for i, key := range keys {
		work.Jobs[key] = jobs[i]
	}
	return nil
}
