// Package observe reads the cloud and Nomad for one pool, and writes to neither. It takes snapshots, shares
// listings among those who wait for a server to change, and keeps the answer to Status.
package observe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/memory"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report"
)

// Sources is what an Observer reads from.
type Sources struct {
	plan.Settings
	Cloud  cloud.Provider
	Nomad  drain.Nomad
	Getenv func(string) string
	Report *report.Reporter
	// Index is that of the latest survey of any pool of the target.
	Index *atomic.Pointer[plan.NodeIndex]
}

// Observer looks at one pool under one config.
type Observer struct {
	Sources
	// ctx ends the reads that outlive their callers.
	ctx        context.Context
	log        hclog.Logger
	memory     *memory.Store
	background *async.Group
	watcher    watcher
	// recipe is the latest that resolved.
	recipe atomic.Pointer[Recipe]
	// These are shared by the removals that need them at the same moment.
	strictLook *async.Shared[Seen]
	seesWork   *async.Shared[struct{}]
	// cluster is the latest Identity that could be read.
	cluster atomic.Pointer[drain.Identity]
	// askUntil is findUnlisted's, by server ID. Only one Status look runs at a time.
	askUntil map[string]time.Time
	// recordFails is true once a failed read of the pool's record has been logged.
	recordFails atomic.Bool
}

// New returns an Observer whose reads end with ctx.
func New(ctx context.Context, sources Sources, known *memory.Store, background *async.Group) *Observer {
	o := &Observer{Sources: sources, ctx: ctx, log: background.Log, memory: known, background: background}
	o.strictLook = shared(o, func(ctx context.Context) (Seen, error) {
		snapshot, err := o.snapshot(ctx, time.Time{}, 1)
		if err != nil {
			return Seen{}, err
		}
		return Seen{snapshot, o.Survey(snapshot)}, nil
	})
	o.seesWork = shared(o, func(ctx context.Context) (struct{}, error) { return struct{}{}, o.Nomad.CanSeeWork(ctx) })
	o.watcher.quick, o.watcher.deleting = shared(o, o.listQuickly), map[string]cloud.Ref{}
	return o
}

// shared makes a read that outlives its caller, but not the Observer's context.
func shared[T any](o *Observer, read func(context.Context) (T, error)) *async.Shared[T] {
	return async.NewShared(o.Agent.StatusTimeout, func(ctx context.Context) (T, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(o.ctx, cancel)()
		return read(ctx)
	})
}

// Look takes a snapshot from listings that begin after this call.
func (o *Observer) Look(ctx context.Context) (plan.Snapshot, error) {
	return o.snapshotWithHold(ctx, time.Time{})
}

// snapshotWithHold is for whoever may start something. It reads the listings, the pool's record and Nomad's Identity at once.
func (o *Observer) snapshotWithHold(ctx context.Context, since time.Time) (s plan.Snapshot, err error) {
	ctx, cancel := context.WithTimeout(ctx, o.Agent.StatusTimeout)
	defer cancel()
	reportHold := func() {}
	err = async.All(func() (err error) {
		s, err = o.snapshot(ctx, since, 2)
		return err
	}, func() error {
		reportHold = o.readHold(ctx)
		return nil
	}, func() error {
		// Without it fewer servers are shown to be ours, which removes none.
		if identity, err := o.Nomad.Identity(ctx); err == nil {
			o.cluster.Store(&identity)
		}
		return nil
	})
	if err == nil {
		reportHold()
	}
	s.Memory.Hold, s.Cluster = o.memory.Hold(), o.Cluster()
	return s, err
}

// Cluster returns Nomad's Identity, as the latest look has found it.
func (o *Observer) Cluster() drain.Identity {
	if identity := o.cluster.Load(); identity != nil {
		return *identity
	}
	return drain.Identity{}
}

// Seen is a snapshot with its survey.
type Seen struct {
	Snapshot plan.Snapshot
	Pool     *plan.Pool
}

// LookStrictly reads Nomad last, so that a node cannot join unseen during a slow listing of the cloud.
func (o *Observer) LookStrictly(ctx context.Context) (Seen, error) {
	return o.strictLook.Get(ctx, time.Now())
}

// snapshot uses listings that began after since, or new ones if that is zero. It makes so many at once.
func (o *Observer) snapshot(ctx context.Context, since time.Time, atOnce int) (s plan.Snapshot, err error) {
	ctx, cancel := context.WithTimeout(ctx, o.Agent.StatusTimeout)
	defer cancel()
	notBefore := func() time.Time {
		if since.IsZero() {
			return time.Now()
		}
		return since
	}
	s.Taken, s.Memory, s.Cluster = notBefore(), o.memory.ForPlan(), o.Cluster()
	reads := []func() error{func() (err error) {
		s.Instances, _, err = o.list(ctx, notBefore())
		return err
	}, func() (err error) {
		s.Nodes, err = o.Nomad.Nodes(ctx, notBefore())
		return err
	}}
	err = async.Each(reads, atOnce, func(_ int, read func() error) error { return read() })
	if cached := o.recipe.Load(); cached != nil {
		s.Recipe = &plan.Recipe{Blueprint: cached.Blueprint, Template: cached.Template}
	}
	return o.WithMemory(s), err
}

// WithMemory brings a snapshot's memory up to date. A removal that has ended since may show in one listing and
// not in the other, so it is still taken to be under way.
func (o *Observer) WithMemory(s plan.Snapshot) plan.Snapshot {
	now := o.memory.ForPlan()
	if len(s.Memory.Underway) > 0 {
		underway := maps.Clone(s.Memory.Underway)
		maps.Copy(underway, now.Underway)
		now.Underway = underway
	}
	s.Memory = now
	return s
}

// Survey makes sense of a snapshot, and remembers what it shows.
func (o *Observer) Survey(snapshot plan.Snapshot) *plan.Pool {
	snapshot.Index, snapshot.OwnHost = o.Index.Load(), ownHost()
	pool := plan.Survey(snapshot, o.Settings, time.Now())
	o.Index.Store(pool.Index)
	o.memory.Learn(pool)
	return pool
}

// list returns the pool's servers. One that was known and is not listed counts as gone only once the cloud says so.
func (o *Observer) list(ctx context.Context, since time.Time) (instances []cloud.Instance, took time.Duration, err error) {
	missing, began := o.memory.Expected(), time.Now()
	if instances, err = o.Cloud.List(ctx, since); err != nil {
		return nil, 0, fmt.Errorf("cannot list the pool: %w", err)
	}
	took = time.Since(began)
	for i := range instances {
		if _, expected := missing[instances[i].ID]; !expected {
			o.memory.Expect(instances[i].Ref)
		}
		delete(missing, instances[i].ID)
	}
	unlisted, err := o.confirm(ctx, slices.Collect(maps.Values(missing)))
	// The provider may share its listing.
	return append(slices.Clip(instances), unlisted...), took, err
}

// confirm returns those of the servers that are in the pool after all, and records that the others are not.
func (o *Observer) confirm(ctx context.Context, refs []cloud.Ref) (present []cloud.Instance, err error) {
	var deleted map[string]bool
	if lister, ok := o.Cloud.(cloud.DeletionLister); ok && len(refs) > 1 {
		// If this fails, each is read by itself.
		deleted, _ = lister.Deleted(ctx, refs)
	}
	found := make([]*cloud.Instance, len(refs))
	err = async.Each(refs, o.Agent.APIConcurrency, func(i int, ref cloud.Ref) (err error) {
		if !deleted[ref.ID] {
			found[i], err = o.Server(ctx, ref)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether a server that is not listed is gone: %w", async.First(err))
	}
	for i, instance := range found {
		if instance != nil && instance.Pool == o.Policy.Pool.Name {
			o.memory.Expect(instance.Ref)
			present = append(present, *instance)
		} else {
			o.memory.ConfirmGone(refs[i].ID)
		}
	}
	return present, nil
}

// findUnlisted asks the cloud, once each, for the servers that unmatched nodes name as theirs. One that cannot be read
// may be the pool's, so it fails the look, but only for a while, since it may as well be someone else's.
func (o *Observer) findUnlisted(ctx context.Context, pool *plan.Pool) (found []cloud.Instance, err error) {
	asked := map[string]time.Time{}
	for _, id := range pool.Unlisted() {
		until, known := o.askUntil[id]
		if !known {
			until = time.Now().Add(plan.HiddenServerWait)
		}
		asked[id] = until
		if err != nil || time.Now().After(until) || pool.Member(id) != nil {
			continue
		}
		present, readErr := o.confirm(ctx, []cloud.Ref{{ID: id}})
		// A node may give an ID that the cloud takes for no ID at all.
		if readErr == nil || errors.Is(readErr, cloud.ErrInvalid) {
			found, asked[id] = append(found, present...), time.Time{}
		} else {
			err = readErr
		}
	}
	o.askUntil = asked
	return found, err
}

// Server reads one server afresh. It returns nil for one that is gone.
func (o *Observer) Server(ctx context.Context, ref cloud.Ref) (*cloud.Instance, error) {
	return ReadServer(ctx, o.Cloud, ref)
}

// ReadServer is Server for one who has no Observer.
func ReadServer(ctx context.Context, provider cloud.Provider, ref cloud.Ref) (*cloud.Instance, error) {
	instance, err := provider.Get(ctx, ref)
	if errors.Is(err, cloud.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &instance, nil
}

// Node reads one node afresh. It returns nil for one that Nomad does not know, and for no ID.
func (o *Observer) Node(ctx context.Context, id string) (*drain.Node, error) {
	if id == "" {
		return nil, nil
	}
	node, err := o.Nomad.Node(ctx, id)
	if errors.Is(err, drain.ErrNotFound) {
		return nil, nil
	}
	return node, err
}
