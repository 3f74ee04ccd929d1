package async

import (
	"context"
	"sync"
	"time"
)

// Joined makes one read of a key for all who ask while the one before it runs. It keeps nothing once nobody asks.
type Joined[K comparable, T any] struct {
	read    func(context.Context, K) (T, error)
	timeout time.Duration

	mu   sync.Mutex
	keys map[K]*joinedKey[T]
}

type joinedKey[T any] struct {
	*Shared[T]
	callers int
}

// NewJoined returns one that calls read, for at most timeout.
func NewJoined[K comparable, T any](timeout time.Duration, read func(context.Context, K) (T, error)) *Joined[K, T] {
	return &Joined[K, T]{read: read, timeout: timeout, keys: map[K]*joinedKey[T]{}}
}

// Get returns the result of a read that began after this call. Callers share it, and must not change it.
func (j *Joined[K, T]) Get(ctx context.Context, key K) (T, error) {
	asked := time.Now()
	j.mu.Lock()
	entry := j.keys[key]
	if entry == nil {
		entry = &joinedKey[T]{Shared: NewShared(j.timeout, func(ctx context.Context) (T, error) { return j.read(ctx, key) })}
		j.keys[key] = entry
	}
	entry.callers++
	j.mu.Unlock()
	defer func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		if entry.callers--; entry.callers == 0 {
			delete(j.keys, key)
		}
	}()
	return entry.Get(ctx, asked)
}
