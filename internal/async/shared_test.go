package async_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

const readTime = 10 * time.Second

// numbered returns a Value whose reads give 1, 2, 3 and so on. The first fails with firstErr.
func numbered(t *testing.T, timeout time.Duration, firstErr error) *async.Shared[int32] {
	var reads, running atomic.Int32
	return async.NewShared(timeout, func(ctx context.Context) (int32, error) {
		if running.Add(1) > 1 {
			t.Error("two reads run at once")
		}
		defer running.Add(-1)
		number := reads.Add(1)
		select {
		case <-time.After(readTime):
		case <-ctx.Done():
			return 0, ctx.Err()
		}
		if number == 1 && firstErr != nil {
			return 0, firstErr
		}
		return number, nil
	})
}

func want(t *testing.T, value *async.Shared[int32], since time.Time, number int32, wantErr error) {
	t.Helper()
	if got, err := value.Get(t.Context(), since); got != number || !errors.Is(err, wantErr) {
		t.Errorf("got read %d and the error %v, want %d and %v", got, err, number, wantErr)
	}
}

func TestCallersShareAReadThatIsNewEnough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		value, began := numbered(t, time.Minute, nil), time.Now()
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() { want(t, value, began.Add(-1), 1, nil) })
			time.Sleep(time.Second)
		}
		callers.Wait()
		want(t, value, began, 2, nil) // a read that began at that very moment may have come first
		want(t, value, time.Now().Add(time.Hour), 3, nil)
	})
}

func TestLatecomersShareTheNextRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		value, began := numbered(t, time.Minute, nil), time.Now()
		var callers sync.WaitGroup
		callers.Go(func() { want(t, value, began, 1, nil) })
		for range 5 {
			time.Sleep(time.Second)
			callers.Go(func() { want(t, value, time.Now(), 2, nil) })
		}
		if callers.Wait(); time.Since(began) != 2*readTime {
			t.Errorf("took %s, want two reads", time.Since(began))
		}
	})
}

func TestAFailureIsSharedButNotKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outage := errors.New("outage")
		value := numbered(t, time.Minute, outage)
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() { want(t, value, time.Time{}, 0, outage) })
		}
		callers.Wait()
		want(t, value, time.Time{}, 2, nil)
	})
}

func TestAReadOutlivesACallerThatGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		value, began, impatience := numbered(t, time.Minute, nil), time.Now(), errors.New("impatience")
		for range 2 { // the first waits for its own read, and the second for one that is too old for it
			ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, impatience)
			if _, err := value.Get(ctx, time.Now()); !errors.Is(err, impatience) {
				t.Errorf("got the error %v, want the context's cause", err)
			}
			cancel()
		}
		if want(t, value, time.Time{}, 1, nil); time.Since(began) != readTime {
			t.Errorf("took %s, want one read", time.Since(began))
		}
	})
}

func TestAReadIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		want(t, numbered(t, readTime/2, nil), time.Time{}, 0, context.DeadlineExceeded)
	})
}

func TestAPanicIsAnError(t *testing.T) {
	value := async.NewShared(time.Minute, func(context.Context) (int, error) { panic("nil listing") })
	if _, err := value.Get(t.Context(), time.Time{}); err == nil || !strings.Contains(err.Error(), "nil listing") {
		t.Errorf("got the error %v, want the panic", err)
	}
}
