package pool

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/fresh"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/wait"
)

// Servers that began together end together, so the watcher hurries after each change, and then slows down.
const (
	briskPoll   = 120 * time.Millisecond
	steadyPoll  = 500 * time.Millisecond
	slowestPoll = 5 * time.Second
	// reactionTime lets those who waited for a listing say whether it showed a change.
	reactionTime = 10 * time.Millisecond
	// quickListing is the longest that a listing may take and still stand in for a read of one server.
	quickListing = time.Second
	// gatheringTime lets drains that end together share the first such listing.
	gatheringTime = 50 * time.Millisecond
)

// watcher lists the pool for everyone who waits for a server to change, for as long as anyone does.
type watcher struct {
	mu         sync.Mutex
	waiting    int
	next       *round // nil while nobody polls
	lastChange time.Time
	// quick is the listing that rereads share. It is not tried before slowUntil.
	quick     *fresh.Value[[]cloud.Instance]
	slowUntil time.Time
}

// round is one listing.
type round struct {
	done  chan struct{}
	byID  map[string]*cloud.Instance
	began time.Time
	err   error
}

// await returns once a listing that began after the call satisfies it. Listings that fail are waited out.
func (r *run) await(ctx context.Context, timeout time.Duration, satisfied func(*round) bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
	defer cancel()
	w := &r.watcher
	w.mu.Lock()
	if w.waiting++; w.next == nil {
		w.next, w.lastChange = &round{done: make(chan struct{})}, time.Now()
		r.spawn(r.poll)
	}
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.waiting, w.lastChange = w.waiting-1, time.Now()
	}()

	var lastErr error
	for {
		w.mu.Lock()
		next := w.next
		w.mu.Unlock()
		select {
		case <-next.done:
			if lastErr = next.err; lastErr == nil && satisfied(next) {
				return nil
			}
		case <-ctx.Done():
			if lastErr != nil {
				return fmt.Errorf("%w: %w", context.Cause(ctx), lastErr)
			}
			return context.Cause(ctx)
		}
		if r.ctx.Err() != nil {
			return context.Cause(r.ctx)
		}
	}
}

// awaitServer is await for one server, which is nil once it is gone. It returns the last that it saw.
func (r *run) awaitServer(ctx context.Context, id string, satisfied func(*cloud.Instance) bool) (seen *cloud.Instance, err error) {
	err = r.await(ctx, r.Agent.ActionTimeout, func(listing *round) bool {
		seen = listing.byID[id]
		return seen == nil || satisfied(seen)
	})
	return seen, err
}

// reread is get for one of the pool's servers. When many retire at once they share a listing that began after the
// call, since Nova takes as long over one server as over a list of ten. Only a running server is taken from it.
func (r *run) reread(ctx context.Context, ref cloud.Ref) (*cloud.Instance, error) {
	var many bool
	r.memory.with(func() { many = len(r.memory.underway) > max(len(r.memory.known)/10, 1) })
	w := &r.watcher
	w.mu.Lock()
	if w.quick == nil {
		w.quick = shared(r, func(ctx context.Context) ([]cloud.Instance, error) {
			ctx, cancel := context.WithTimeout(ctx, quickListing)
			defer cancel()
			instances, err := r.provider.List(ctx, time.Now())
			if err != nil {
				w.mu.Lock()
				defer w.mu.Unlock()
				w.slowUntil = time.Now().Add(time.Minute)
			}
			return instances, err
		})
	}
	worthwhile := many && time.Now().After(w.slowUntil)
	w.mu.Unlock()
	if worthwhile {
		asked := time.Now()
		_ = wait.For(ctx, gatheringTime)
		instances, err := w.quick.Get(ctx, asked)
		i := slices.IndexFunc(instances, func(i cloud.Instance) bool { return i.ID == ref.ID })
		if err == nil && i >= 0 && instances[i].State == cloud.Running {
			return new(instances[i]), nil
		}
	}
	return r.get(ctx, ref)
}

func (r *run) poll() {
	w := &r.watcher
	var took, tookBefore time.Duration
	for listed := time.Now(); ; {
		// Resting as long as listings take leaves a slow cloud half of its time for the work itself.
		// One alone may only have queued behind our own writes.
		usual := min(took, tookBefore)
		_ = wait.For(r.ctx, max(reactionTime, max(briskPoll, min(usual, slowestPoll))-time.Since(listed)))
		_ = wait.For(r.ctx, r.pollInterval()-max(took, time.Since(listed)))

		w.mu.Lock()
		this := w.next
		if w.waiting == 0 {
			w.next = nil
			w.mu.Unlock()
			return
		}
		w.next = &round{done: make(chan struct{})}
		w.mu.Unlock()

		this.began, tookBefore = time.Now(), took
		this.err = guard.Call(func() (err error) {
			took, err = r.fill(this)
			return err
		})
		// The time spent on confirming deletions counts as rest.
		if listed = this.began.Add(took); this.err != nil {
			listed = time.Now()
		}
		close(this.done)
	}
}

func (r *run) pollInterval() time.Duration {
	r.watcher.mu.Lock()
	quiet := time.Since(r.watcher.lastChange)
	r.watcher.mu.Unlock()
	var retiring int
	r.memory.with(func() { retiring = len(r.memory.underway) })
	if retiring > r.Agent.APIConcurrency {
		// Their next requests will fill the cap, so a late start could not be made up.
		return min(quiet/30, slowestPoll)
	}
	return min(max(min(quiet/2, steadyPoll), quiet/15), slowestPoll)
}

func (r *run) fill(listing *round) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(r.ctx, r.Agent.StatusTimeout)
	defer cancel()
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	instances, took, err := r.list(ctx, listing.began)
	listing.byID = make(map[string]*cloud.Instance, len(instances))
	for i := range instances {
		listing.byID[instances[i].ID] = &instances[i]
	}
	return took, err
}
