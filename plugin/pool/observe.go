package pool

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

const (
	// Reading only the jobs on chosen nodes is cheapest, but each round can overturn the choice.
	lazyJobRounds = 4
	jobReaders    = 16
)

// list returns the pool's servers. One that was known and is not listed counts as gone only once a Get agrees.
func (r *run) list(ctx context.Context, since time.Time) (instances []cloud.Instance, listingTook time.Duration, err error) {
	var missing map[string]cloud.Ref
	r.memory.with(func() { missing = maps.Clone(r.memory.known) })
	began := time.Now()
	if instances, err = r.provider.List(ctx, since); err != nil {
		return nil, 0, fmt.Errorf("cannot list the pool: %w", err)
	}
	listingTook = time.Since(began)
	r.memory.with(func() {
		for i := range instances {
			ref := instances[i].Ref
			if _, wasKnown := missing[ref.ID]; !wasKnown {
				put(&r.memory.known, ref.ID, ref)
			}
			delete(missing, ref.ID)
		}
	})
	found := make([]*cloud.Instance, len(missing))
	err = guard.Each(slices.Collect(maps.Values(missing)), r.Agent.APIConcurrency, func(i int, ref cloud.Ref) (err error) {
		found[i], err = r.confirm(ctx, ref)
		return err
	})
	if err != nil {
		return nil, 0, fmt.Errorf("cannot tell whether a server that is no longer listed is gone: %w", firstOf(err))
	}
	instances = slices.Clip(instances) // the provider may share it
	for _, instance := range found {
		if instance != nil {
			instances = append(instances, *instance)
		}
	}
	return instances, listingTook, nil
}

// confirm returns the server if it is still in the pool, and otherwise forgets it.
func (r *run) confirm(ctx context.Context, ref cloud.Ref) (*cloud.Instance, error) {
	instance, err := r.get(ctx, ref)
	if err != nil || instance != nil && instance.Pool == r.name {
		return instance, err
	}
	r.memory.with(func() {
		delete(r.memory.known, ref.ID)
		if r.memory.underway[ref.ID] == nil {
			delete(r.memory.chores, sweepJob) // nobody is about to release what it leaves behind
		}
	})
	return nil, nil
}

// get returns nil for a server that is gone.
func (r *run) get(ctx context.Context, ref cloud.Ref) (*cloud.Instance, error) {
	instance, err := r.provider.Get(ctx, ref)
	if errors.Is(err, cloud.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &instance, nil
}

// node returns nil for a node that Nomad does not know, and for no ID.
func (r *run) node(ctx context.Context, id string) (*drain.Node, error) {
	if id == "" {
		return nil, nil
	}
	node, err := r.nomad.Node(ctx, id)
	if errors.Is(err, drain.ErrNotFound) {
		return nil, nil
	}
	return node, err
}

// look takes a snapshot from listings that began after since, or after this call.
func (r *run) look(ctx context.Context, since time.Time) (plan.Snapshot, error) {
	return r.snapshot(ctx, since, guard.All)
}

// lookStrictly reads Nomad last, so that a node cannot join unseen during a slow listing of the cloud.
func (r *run) lookStrictly(ctx context.Context) (*plan.Pool, error) {
	snapshot, err := r.snapshot(ctx, afresh, func(reads ...func() error) error {
		return guard.Each(reads, 1, func(_ int, read func() error) error { return read() })
	})
	if err != nil {
		return nil, err
	}
	return r.survey(snapshot), nil
}

// afresh is the since that only a listing begun after the call satisfies.
var afresh time.Time

func (r *run) snapshot(ctx context.Context, since time.Time, do func(...func() error) error) (s plan.Snapshot, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.Agent.StatusTimeout)
	defer cancel()
	notBefore := func() time.Time {
		if since.Equal(afresh) {
			return time.Now()
		}
		return since
	}
	before := r.memory.recall()
	err = do(func() (err error) {
		s.Instances, _, err = r.list(ctx, notBefore())
		return err
	}, func() (err error) {
		s.Nodes, err = r.nomad.Nodes(ctx, notBefore())
		return err
	})
	// A retirement that ended meanwhile may show in one listing and not in the other.
	s.Memory = r.memory.recall()
	for id, underway := range before.Underway {
		if _, still := s.Memory.Underway[id]; !still {
			put(&s.Memory.Underway, id, underway)
		}
	}
	if own := r.ownNode.Load(); own != nil {
		s.OwnNode = *own
	}
	if cached := r.recipe.Load(); cached != nil {
		s.Recipe = &plan.Recipe{Blueprint: cached.Blueprint, Template: cached.Template}
	}
	return s, err
}

func (r *run) survey(snapshot plan.Snapshot) *plan.Pool {
	pool := plan.Survey(snapshot, r.Settings, time.Now())
	r.memory.learn(pool)
	return pool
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
	own, err := r.nomad.OwnNode(ctx)
	if err == nil {
		r.ownNode.Store(&own)
		snapshot.OwnNode = own
	}
	if err == nil && r.survey(snapshot).NeedsWork() {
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

// firstOf cuts the errors of like requests, as package guard joins them, down to one.
func firstOf(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()[0]
	}
	return err
}
