package async_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

func TestCall(t *testing.T) {
	for _, want := range []error{nil, errors.New("plain")} {
		if err := async.Call(func() error { return want }); !errors.Is(err, want) {
			t.Errorf("got the error %v, want %v", err, want)
		}
	}
	for cause, text := range map[any]string{"broken": "broken", nil: "nil"} {
		err := async.Call(func() error { panic(cause) })
		if err == nil || !strings.Contains(err.Error(), text) || !strings.Contains(err.Error(), "guard_test.go") {
			t.Errorf("got the error %v, want the panic and its stack", err)
		}
	}
}

func TestAllRunsTogetherAndJoinsInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, began := errors.New("slow"), time.Now()
		err := async.All(
			func() error { time.Sleep(time.Minute); return slow },
			func() error { time.Sleep(time.Second); return nil },
			func() error { panic("quick") },
		)
		if !errors.Is(err, slow) || !strings.HasPrefix(err.Error(), "slow\ninternal error, please report it: quick") {
			t.Errorf("got the error %v, want both in order", err)
		}
		if took := time.Since(began); took != time.Minute {
			t.Errorf("took %s, want as long as the slowest", took)
		}
		if err := async.All(); err != nil {
			t.Errorf("nothing to do gave %v", err)
		}
	})
}

func TestEachKeepsToItsLimitPastPanics(t *testing.T) {
	for limit, want := range map[int]time.Duration{-1: 6 * time.Second, 0: 6 * time.Second, 2: 3 * time.Second, 100: time.Second} {
		synctest.Test(t, func(t *testing.T) {
			seen, began := make([]string, 6), time.Now()
			err := async.Each(strings.Split("abcdef", ""), limit, func(i int, item string) error {
				seen[i] = item
				time.Sleep(time.Second)
				panic(item)
			})
			if took := time.Since(began); err == nil || took != want || strings.Join(seen, "") != "abcdef" {
				t.Errorf("limit %d: saw %q in %s, want all in %s; an error: %t", limit, seen, took, want, err != nil)
			}
		})
	}
}
