package async_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

var errTimeUp = errors.New("the time is up")

func TestForEndsWithTheTimeOrTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, errTimeUp)
		defer cancel()
		began := time.Now()
		for _, step := range []struct {
			length, ends time.Duration
			want         error
		}{{-time.Hour, 0, nil}, {time.Second, time.Second, nil}, {time.Hour, time.Minute, errTimeUp}, {0, time.Minute, errTimeUp}} {
			if err := async.Sleep(ctx, step.length); !errors.Is(err, step.want) || time.Since(began) != step.ends {
				t.Errorf("a wait of %s ended at %s with %v, want %s and %v", step.length, time.Since(began), err, step.ends, step.want)
			}
		}
	})
}

func TestLockIsHeldByOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks async.Locks
		first := locks.Try("a")
		if first == nil || locks.Try("a") != nil || !locks.Taken("a") || locks.Taken("b") {
			t.Fatal("the first Try did not take that lock, and that one alone")
		}
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, errTimeUp)
		defer cancel()
		if _, err := locks.Lock(ctx, "a"); !errors.Is(err, errTimeUp) {
			t.Errorf("a waiter that gave up got %v", err)
		}

		time.AfterFunc(time.Second, first)
		second, err := locks.Lock(t.Context(), "a")
		if err != nil {
			t.Fatal(err)
		}
		if first(); !locks.Taken("a") {
			t.Error("unlocking twice freed the next holder's lock")
		}
		if second(); locks.Taken("a") {
			t.Error("the lock is still taken")
		}
	})
}
