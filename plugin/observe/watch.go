package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

// Servers that began together end together, so the watcher hurries after each change, and then slows down.
const (
	briskPoll   = 120 * time.Millisecond
	steadyPoll  = 500 * time.Millisecond
	slowestPoll = 5 * time.Second
	// reactionTime lets those who waited for a listing say whether it showed a change.
	reactionTime = 10 * time.Millisecond
	// quickListing is the longest that a listing may take and still stand in for a read of one server.
	quickListing = 3 * time.Second
	// gatheringTime lets drains that end together share the first such listing. It outlasts one poll of a drain, since
	// those that a poll just misses would otherwise need a listing of their own.
	gatheringTime = 130 * time.Millisecond
	// stragglerTime is the longest that a listing waits for requests of ours that are under way.
	stragglerTime = 2 * time.Second
)

// watcher lists the pool for everyone who waits for a server to change, for as long as anyone does.
type watcher struct {
	// quick is the listing that Reread shares. It is not tried before slowUntil.
	quick *async.Shared[[]cloud.Instance]

	mu      sync.Mutex
	waiting int
	// deleting holds the servers of those that wait for a deletion, and writing counts the calls of Write.
	deleting   map[string]cloud.Ref
	writing    int
	next       *Listing // nil while nobody polls
	lastChange time.Time
	slowUntil  time.Time
}

func (w *watcher) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// Listing is the pool's servers at one time.
type Listing struct {
	ByID  map[string]*cloud.Instance
	Began time.Time
	// deleted is set in the place of ByID if everyone waits for a deletion, and each is either over or under way.
	deleted map[string]bool
	done    chan struct{}
	err     error
}

// Write runs a request whose effect will be awaited. Listings wait a little for it, so that one serves a whole batch.
func (o *Observer) Write(request func() error) error {
	o.watcher.locked(func() { o.watcher.writing++ })
	defer o.watcher.locked(func() { o.watcher.writing-- })
	return request()
}

// awaitWrites does not wait in a large scale-in, where some request is always under way.
func (o *Observer) awaitWrites(ctx context.Context) {
	for began := time.Now(); time.Since(began) < stragglerTime; {
		var writing int
		o.watcher.locked(func() { writing = o.watcher.writing })
		if removals, _, _ := o.Memory.Activity(); writing == 0 || removals > o.Agent.APIConcurrency || async.Sleep(ctx, 2*reactionTime) != nil {
			return
		}
	}
}

// Await returns once a listing that began after the call satisfies it. Listings that fail are waited out.
func (o *Observer) Await(ctx context.Context, timeout time.Duration, satisfied func(*Listing) bool) error {
	return o.await(ctx, timeout, cloud.Ref{}, satisfied)
}

// await is told the server whose deletion it waits for, if it does.
func (o *Observer) await(ctx context.Context, timeout time.Duration, deleting cloud.Ref, satisfied func(*Listing) bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
	defer cancel()
	w := &o.watcher
	w.locked(func() {
		w.waiting++
		if deleting.ID != "" {
			w.deleting[deleting.ID] = deleting
		}
		if w.next == nil {
			w.next, w.lastChange = &Listing{done: make(chan struct{})}, time.Now()
			o.background.Go(o.poll)
		}
	})
	defer w.locked(func() {
		w.waiting, w.lastChange = w.waiting-1, time.Now()
		delete(w.deleting, deleting.ID)
	})

	var lastErr error
	for {
		var next *Listing
		w.locked(func() { next = w.next })
		select {
		case <-next.done:
			lastErr = next.err
			if lastErr == nil && satisfied(next) {
				return nil
			}
		case <-o.ctx.Done():
			return context.Cause(o.ctx)
		case <-ctx.Done():
			if lastErr != nil {
				return fmt.Errorf("%w: %w", context.Cause(ctx), lastErr)
			}
			return context.Cause(ctx)
		}
	}
}

// AwaitServer is Await for one server, which is nil once it is gone. It returns a copy of the last that it saw.
func (o *Observer) AwaitServer(ctx context.Context, id string, satisfied func(*cloud.Instance) bool) (seen *cloud.Instance, err error) {
	err = o.Await(ctx, o.Agent.ActionTimeout, func(listing *Listing) bool {
		seen = listing.ByID[id]
		return seen == nil || satisfied(seen)
	})
	if seen != nil {
		seen = new(*seen)
	}
	return seen, err
}

// AwaitDeletion is AwaitServer for one whose delete has been accepted. failed says whether the deletion has.
func (o *Observer) AwaitDeletion(ctx context.Context, ref cloud.Ref, failed func(*cloud.Instance) bool) (left *cloud.Instance, err error) {
	err = o.await(ctx, o.Agent.ActionTimeout, ref, func(listing *Listing) bool {
		left = listing.ByID[ref.ID]
		if listing.deleted != nil {
			return listing.deleted[ref.ID]
		}
		return left == nil || failed(left)
	})
	return left, err
}

// Reread is Server for one that is being removed. When many are, they share a listing that began after the call,
// since Nova takes as long over one server as over a list of ten. Only a running server is taken from it.
func (o *Observer) Reread(ctx context.Context, ref cloud.Ref) (*cloud.Instance, error) {
	removals, servers, _ := o.Memory.Activity()
	var slow bool
	o.watcher.locked(func() { slow = time.Now().Before(o.watcher.slowUntil) })
	if removals > max(servers/10, 1) && !slow {
		asked := time.Now()
		o.awaitWrites(ctx)
		_ = async.Sleep(ctx, gatheringTime)
		instances, err := o.watcher.quick.Get(ctx, asked)
		i := slices.IndexFunc(instances, func(i cloud.Instance) bool { return i.ID == ref.ID })
		if err == nil && i >= 0 && instances[i].State == cloud.Running {
			return new(instances[i]), nil
		}
	}
	return o.Server(ctx, ref)
}

func (o *Observer) listQuickly(ctx context.Context) ([]cloud.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, quickListing)
	defer cancel()
	instances, err := o.Cloud.List(ctx, time.Now())
	if err != nil {
		o.watcher.locked(func() { o.watcher.slowUntil = time.Now().Add(time.Minute) })
	}
	return instances, err
}

func (o *Observer) poll() {
	var took, tookBefore time.Duration
	for listed := time.Now(); ; {
		// Pausing as long as listings take leaves a slow cloud half of its time for the work itself.
		// One alone may only have queued behind our own writes.
		usual := min(took, tookBefore)
		_ = async.Sleep(o.ctx, max(reactionTime, max(briskPoll, min(usual, slowestPoll))-time.Since(listed)))
		_ = async.Sleep(o.ctx, o.pollInterval()-max(took, time.Since(listed)))
		o.awaitWrites(o.ctx)
		listing, deleting := o.watcher.takeNext()
		if listing == nil || o.ctx.Err() != nil {
			return
		}
		listing.Began, tookBefore = time.Now(), took
		listing.err = async.Call(func() (err error) {
			took, err = o.fill(listing, deleting)
			return err
		})
		// The time spent on confirming deletions counts as pause.
		listed = listing.Began.Add(took)
		if listing.err != nil {
			listed = time.Now()
		}
		close(listing.done)
	}
}

// takeNext returns the listing to make, or nil if nobody waits for one. If all wait for deletions, it returns those too.
func (w *watcher) takeNext() (listing *Listing, deleting []cloud.Ref) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting == 0 {
		w.next = nil
		return nil, nil
	}
	if len(w.deleting) == w.waiting {
		deleting = slices.Collect(maps.Values(w.deleting))
	}
	listing, w.next = w.next, &Listing{done: make(chan struct{})}
	return listing, deleting
}

func (o *Observer) pollInterval() time.Duration {
	var quiet time.Duration
	o.watcher.locked(func() { quiet = time.Since(o.watcher.lastChange) })
	if removals, _, _ := o.Memory.Activity(); removals > o.Agent.APIConcurrency {
		// Their next requests will fill the cap, so a late start could not be made up.
		return min(quiet/30, slowestPoll)
	}
	return min(max(min(quiet/2, steadyPoll), quiet/15), slowestPoll)
}

func (o *Observer) fill(listing *Listing, deleting []cloud.Ref) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(o.ctx, o.Agent.StatusTimeout)
	defer cancel()
	if lister, ok := o.Cloud.(cloud.DeletionLister); ok && len(deleting) > 0 {
		deleted, _ := lister.Deleted(ctx, deleting)
		unknown := func(ref cloud.Ref) bool {
			_, known := deleted[ref.ID]
			return !known
		}
		if !slices.ContainsFunc(deleting, unknown) {
			listing.deleted = deleted
			for _, ref := range deleting {
				if deleted[ref.ID] {
					o.Memory.ConfirmGone(ref.ID)
				}
			}
			return time.Since(listing.Began), nil
		}
	}
	instances, took, err := o.list(ctx, listing.Began)
	listing.ByID = make(map[string]*cloud.Instance, len(instances))
	for i := range instances {
		listing.ByID[instances[i].ID] = &instances[i]
	}
	return took, err
}
