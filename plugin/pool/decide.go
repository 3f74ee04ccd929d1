package pool

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

const (
	// Reading only the jobs on chosen nodes is cheapest, but each round can overturn the choice.
	lazyJobRounds = 4
	jobReaders    = 16
)

func (r *run) readOwnNode(ctx context.Context) (string, error) {
	own, err := r.nomad.OwnNode(ctx)
	if err == nil {
		r.ownNode.Store(&own)
	}
	return own, err
}

// readWork fails if the token cannot see all work, since busy nodes would then look empty.
func (r *run) readWork(ctx context.Context) (*plan.Work, error) {
	work := &plan.Work{Jobs: map[drain.JobKey]*drain.Job{}}
	err := guard.All(func() error {
		_, err := r.seesWork.Get(ctx, time.Now())
		return err
	}, func() (err error) {
		work.Allocations, err = r.nomad.Allocations(ctx)
		return err
	})
	return work, firstOf(err)
}

// decide makes a plan that may remove nodes, and reads as much about their work as the plan needs.
func (r *run) decide(ctx context.Context, snapshot plan.Snapshot, choose func(*plan.Pool) plan.Plan) (*plan.Pool, plan.Plan, error) {
	own, err := r.readOwnNode(ctx)
	if snapshot.OwnNode = own; err == nil && r.survey(snapshot).NeedsWork() {
		snapshot.Work, err = r.readWork(ctx)
	}
	for round := 1; err == nil; round++ {
		pool := r.survey(snapshot)
		chosen := choose(pool)
		if len(chosen.Unread) == 0 {
			return pool, chosen, nil
		}
		if round >= lazyJobRounds {
			chosen.Unread = append(chosen.Unread, pool.UnreadJobs()...)
		}
		err = r.readJobs(ctx, snapshot.Work, chosen.Unread)
	}
	return nil, plan.Plan{}, fmt.Errorf("refusing to remove nodes without seeing their work: %w", err)
}

func (r *run) readJobs(ctx context.Context, work *plan.Work, keys []drain.JobKey) error {
	jobs := make([]*drain.Job, len(keys))
	err := guard.Each(keys, jobReaders, func(i int, key drain.JobKey) (err error) {
		if jobs[i], err = r.nomad.Job(ctx, key); errors.Is(err, drain.ErrNotFound) {
			return nil
		}
		return err
	})
	for i, key := range keys {
		work.Jobs[key] = jobs[i]
	}
	return firstOf(err)
}
