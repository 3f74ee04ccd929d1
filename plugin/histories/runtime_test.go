package histories

import (
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"testing"
	"time"
)

// tuneRuntime makes histories cheaper for the rest of the test. It returns what is to be called after each.
func tuneRuntime(t *testing.T) (afterHistory func()) {
	keepStacksLarge(t)
	percent, afterHistory := 1600, func() {}
	if runtime.GOMAXPROCS(0) == 1 {
		// A collection in the middle of a history would change the order in which its goroutines run.
		percent, afterHistory = -1, runtime.GC
	}
	percent, limit := debug.SetGCPercent(percent), debug.SetMemoryLimit(1<<30)
	t.Cleanup(func() {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	})
	return afterHistory
}

// keepStacksLarge parks goroutines with deep stacks. Go starts a goroutine with a stack of the average size, and a history
// has thousands, which would each have to grow theirs.
func keepStacksLarge(t *testing.T) {
	var parked sync.WaitGroup
	for range 32 {
		parked.Add(1)
		go func() {
			var room [28 << 10]byte
			parked.Done()
			<-t.Context().Done()
			runtime.KeepAlive(&room)
		}()
	}
	parked.Wait()
	runtime.GC()
}

// useOneProcessor has goroutines that wake at one instant run in a fixed order, for the rest of the test.
func useOneProcessor(t *testing.T) {
	before := runtime.GOMAXPROCS(1)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

// stallWatch tells whether the machine has held a history up. Go preempts a goroutine after 10 ms on the real clock, even
// if it had no processor meanwhile, and then runs the others of that instant first.
type stallWatch struct {
	last time.Duration
	seen bool
}

func (s *stallWatch) tick() {
	var now syscall.Timeval
	_ = syscall.Gettimeofday(&now) // package time has the fake clock
	at := time.Duration(now.Nano())
	s.seen = s.seen || s.last != 0 && at-s.last > 5*time.Millisecond
	s.last = at
}
