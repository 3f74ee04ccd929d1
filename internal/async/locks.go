package async

import (
	"context"
	"sync"
)

// Locks is a set of named locks. Unlike a mutex, one may be held across requests, since a waiter can give up.
// The zero Locks is ready.
type Locks struct {
	mu   sync.Mutex
	held map[string]chan struct{}
}

// Try returns the way to unlock, or nil if the lock is taken.
func (l *Locks) Try(name string) (unlock func()) {
	unlock, _ = l.claim(name)
	return unlock
}

// Lock returns the way to unlock, or the cause if the context ends first.
func (l *Locks) Lock(ctx context.Context, name string) (unlock func(), err error) {
	for {
		unlock, freed := l.claim(name)
		if unlock != nil {
			return unlock, nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
		}
		// The end of the context also frees the lock, if its holder shares it.
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
}

// Taken reports whether anyone holds the lock.
func (l *Locks) Taken(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held[name] != nil
}

// claim returns the way to unlock, or else a channel that closes when the holder does.
func (l *Locks) claim(name string) (unlock func(), freed <-chan struct{}) {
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
