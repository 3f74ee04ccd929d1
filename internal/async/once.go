package async

import "sync"

// Once is sync.OnceValues, but its callers wait on a channel. A fake clock does not advance while one waits on a mutex.
func Once[T any](f func() (T, error)) func() (T, error) {
	get, turn := sync.OnceValues(f), make(chan struct{}, 1)
	return func() (T, error) {
		turn <- struct{}{}
		defer func() { <-turn }()
		return get()
	}
}
