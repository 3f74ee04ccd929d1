package async

import (
	"sync"

	"github.com/hashicorp/go-hclog"
)

// Group runs background work, and logs its panics.
type Group struct {
	Log hclog.Logger

	mu      sync.Mutex
	closed  bool
	running sync.WaitGroup
}

// Go runs f in the background, under Call.
func (g *Group) Go(f func()) {
	guarded := func() {
		if err := Call(func() error { f(); return nil }); err != nil {
			g.Log.Error("background work failed", "error", err)
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		// Close is already waiting. f sees that its context is over, and only tidies up.
		go guarded()
		return
	}
	g.running.Go(guarded)
}

// Close waits for the work that has begun. The caller has ended its contexts.
func (g *Group) Close() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.running.Wait()
}

// First cuts the errors of like requests, as All and Each join them, down to one.
func First(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()[0]
	}
	return err
}
