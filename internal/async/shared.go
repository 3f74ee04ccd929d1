package async

import (
	"context"
	"sync"
	"time"
)

// Shared is the latest result of a read. One read runs at a time.
type Shared[T any] struct {
	read    func(context.Context) (T, error)
	timeout time.Duration

	mu     sync.Mutex
	latest *attempt[T]
}

type attempt[T any] struct {
	began time.Time
	done  chan struct{}
	value T
	err   error
}

// NewShared returns one that calls read, for at most timeout, when it needs a result.
func NewShared[T any](timeout time.Duration, read func(context.Context) (T, error)) *Shared[T] {
	return &Shared[T]{read: read, timeout: timeout}
}

// Get returns the result of a read that began after since, or after this call. Callers share the result and
// must not change it. A read outlives a caller that gives up, so a slow one still serves the next caller.
func (v *Shared[T]) Get(ctx context.Context, since time.Time) (T, error) {
	var stale *attempt[T]
	v.mu.Lock()
	if a := v.latest; a != nil && (!a.began.After(since) || a.failed()) {
		stale = a
	}
	v.mu.Unlock()

	var none T
	if stale != nil {
		if err := stale.wait(ctx); err != nil {
			return none, err
		}
	}
	v.mu.Lock()
	if v.latest == stale {
		v.latest = v.begin(context.WithoutCancel(ctx))
	}
	a := v.latest
	v.mu.Unlock()
	if err := a.wait(ctx); err != nil {
		return none, err
	}
	return a.value, a.err
}

func (v *Shared[T]) begin(ctx context.Context) *attempt[T] {
	a := &attempt[T]{began: time.Now(), done: make(chan struct{})}
	go func() {
		defer close(a.done)
		ctx, cancel := context.WithTimeout(ctx, v.timeout)
		defer cancel()
		a.err = Call(func() (err error) {
			a.value, err = v.read(ctx)
			return err
		})
	}()
	return a
}

func (a *attempt[T]) failed() bool {
	select {
	case <-a.done:
		return a.err != nil
	default:
		return false
	}
}

func (a *attempt[T]) wait(ctx context.Context) error {
	select {
	case <-a.done:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
