package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
)

// bareClient is the floor. It has logged in and resolved its names before the clock starts, and knows nothing of
// Nomad. It sends the provider's own requests under the same cap, one for each create, stop and delete, and one
// to confirm each deletion. Meanwhile it lists the pool again and again, and moves each server on as soon as it can.
type bareClient struct {
	provider cloud.Provider
	offers   []cloud.Offer
	// pause is the time between the end of one listing and the start of the next.
	pause time.Duration
}

func newBareClient(ctx context.Context, subject cloudtest.Subject, pool string, pause time.Duration) (*bareClient, error) {
	provider, err := subject.Provider(cloud.PoolSpec{Name: pool, NamePrefix: "worker-", SpreadZones: true})
	if err != nil {
		return nil, err
	}
	blueprint, err := provider.Resolve(ctx)
	if err == nil {
		_, err = provider.List(ctx, time.Now())
	}
	return &bareClient{provider: provider, offers: blueprint.Offers, pause: pause}, err
}

// step is a request for one server, and what a listing must show before the next. A server that is not listed is nil.
type step struct {
	send    func(context.Context, *cloud.Ref) error
	reached func(*cloud.Instance) bool
}

func (c *bareClient) create(ctx context.Context, servers int) error {
	refs := make([]cloud.Ref, servers)
	for i := range refs {
		refs[i].Zone = c.offers[i%len(c.offers)].Zone
	}
	return c.walk(ctx, refs, step{
		func(ctx context.Context, ref *cloud.Ref) (err error) {
			offer := c.offers[slices.IndexFunc(c.offers, func(o cloud.Offer) bool { return o.Zone == ref.Zone })]
			token := uuid.NewString()
			*ref, err = c.provider.Create(ctx, cloud.Launch{Name: "worker-" + token[:13], Offer: offer, Marks: cloud.Marks{Launch: token, Zone: offer.Zone}})
			return err
		},
		func(i *cloud.Instance) bool { return i != nil && i.State == cloud.Running },
	})
}

// allBut lists the pool, and leaves out so many.
func (c *bareClient) allBut(ctx context.Context, kept int) (refs []cloud.Ref, err error) {
	instances, err := c.provider.List(ctx, time.Now())
	for _, instance := range instances[min(kept, len(instances)):] {
		refs = append(refs, instance.Ref)
	}
	return refs, err
}

func (c *bareClient) remove(ctx context.Context, refs []cloud.Ref, stopFirst bool) error {
	steps := []step{{
		func(ctx context.Context, ref *cloud.Ref) error { return c.provider.SetPower(ctx, *ref, false) },
		func(i *cloud.Instance) bool { return i != nil && i.State == cloud.Stopped },
	}, {
		func(ctx context.Context, ref *cloud.Ref) error { return c.provider.Delete(ctx, *ref) },
		func(i *cloud.Instance) bool { return i == nil },
	}, {
		send: func(ctx context.Context, ref *cloud.Ref) error {
			if _, err := c.provider.Get(ctx, *ref); !errors.Is(err, cloud.ErrNotFound) {
				return errors.Join(fmt.Errorf("the deletion of %s is not confirmed", ref.ID), err)
			}
			return nil
		},
	}}
	if !stopFirst {
		steps = steps[1:]
	}
	return c.walk(ctx, refs, steps...)
}

// walk takes every server through the steps, each at its own pace.
func (c *bareClient) walk(ctx context.Context, refs []cloud.Ref, steps ...step) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	watch := &watch{waiting: map[string]waiter{}}
	var polling sync.WaitGroup
	polling.Go(func() { fail(watch.poll(ctx, c)) })
	defer polling.Wait()
	defer fail(nil)

	// Writes queue here, so that a listing never waits behind more than one round of them.
	slots := make(chan struct{}, requestCap)
	_ = async.Each(refs, len(refs), func(_ int, ref cloud.Ref) error {
		for _, s := range steps {
			slots <- struct{}{}
			err := s.send(ctx, &ref)
			if <-slots; err != nil {
				fail(err)
				break
			}
			if s.reached != nil {
				watch.await(ctx, ref.ID, s.reached)
			}
		}
		return nil
	})
	return context.Cause(ctx)
}

// watch is the servers that wait for a listing to show something.
type watch struct {
	mu      sync.Mutex
	waiting map[string]waiter
}

type waiter struct {
	reached func(*cloud.Instance) bool
	done    chan struct{}
}

func (w *watch) await(ctx context.Context, id string, reached func(*cloud.Instance) bool) {
	done := make(chan struct{})
	w.mu.Lock()
	w.waiting[id] = waiter{reached, done}
	w.mu.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (w *watch) poll(ctx context.Context, c *bareClient) error {
	for {
		_ = async.Sleep(ctx, c.pause)
		w.mu.Lock()
		waiting := maps.Clone(w.waiting)
		w.mu.Unlock()
		instances, err := c.provider.List(ctx, time.Now())
		if err != nil {
			return err
		}
		listed := map[string]*cloud.Instance{}
		for i, instance := range instances {
			listed[instance.ID] = &instances[i]
			// A wait for the server to be gone outlasts an error, so that failed launches can be cleared up.
			if one, waits := waiting[instance.ID]; waits && instance.State == cloud.Errored && !one.reached(nil) {
				return fmt.Errorf("%s is in error: %v", instance.Name, instance.Fault)
			}
		}
		w.mu.Lock()
		for id, one := range waiting {
			if one.reached(listed[id]) {
				delete(w.waiting, id)
				close(one.done)
			}
		}
		w.mu.Unlock()
	}
}
