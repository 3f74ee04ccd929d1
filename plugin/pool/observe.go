package pool

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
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
	snapshot.Index = r.index.Load()
	pool := plan.Survey(snapshot, r.Settings, time.Now())
	r.index.Store(pool.Index)
	r.memory.learn(pool)
	return pool
}
