// Package async has the ways to run, share and wait for work. It keeps a panic from ending the process, because the agent
// never restarts a plugin.
package async

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
)

// Call runs f and turns a panic into an error that carries the stack.
func Call(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error, please report it: %v\n%s", cause, debug.Stack())
		}
	}()
	return f()
}

// All runs the functions concurrently, each under Call, and joins their errors in order.
func All(fs ...func() error) error {
	return Each(fs, len(fs), func(_ int, f func() error) error { return f() })
}

// Each runs f on every item, at most limit at a time, each under Call, and joins the errors in order.
func Each[T any](items []T, limit int, f func(i int, item T) error) error {
	errs := make([]error, len(items))
	slots := make(chan struct{}, max(limit, 1))
	var running sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			errs[i] = Call(func() error { return f(i, item) })
		})
	}
	running.Wait()
	return errors.Join(errs...)
}
