package pool

import (
	"context"
	"sync"
)

// deciding is the lock that whoever changes the pool's size holds, from the look until the change shows.
// The other locks are named by a server's ID, a launch's token, or a job of the worker.
const deciding = "deciding"

// locks is a set of named locks that can be tried, and waited for under a context.
type locks struct {
	mu   sync.Mutex
	held map[string]chan struct{}
}

// try returns the way to unlock, or else a channel that closes when the holder does.
func (l *locks) try(name string) (unlock func(), freed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if holder, taken := l.held[name]; taken {
		return nil, holder
	}
	if l.held == nil {
		l.held = map[string]chan struct{}{}
	}
	done := make(chan struct{})
	l.held[name] = done
	return sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.held, name)
		close(done)
	}), nil
}

func (l *locks) lock(ctx context.Context, name string) (unlock func(), err error) {
	for {
		unlock, freed := l.try(name)
		if unlock != nil {
			return unlock, nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (l *locks) taken(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held[name] != nil
}
