package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

// step is one thing that a W does to a server, whose state is a T.
type step[W, T any] struct {
	name string
	// needed is pure.
	needed func(subject *T, now time.Time) bool
	run    func(W, context.Context, *T) error
	// repeats is true if the step runs whenever it is needed, and not just once.
	repeats bool
}

// nextStep returns the first step that is needed and not yet done, or nil.
func nextStep[W, T any](steps []step[W, T], subject *T, done []string, now time.Time) *step[W, T] {
	for i, s := range steps {
		if (s.repeats || !slices.Contains(done, s.name)) && s.needed(subject, now) {
			return &steps[i]
		}
	}
	return nil
}

// retry is a step's error when the step is to be tried again, after any earlier one that is needed by then.
type retry struct {
	error
	// patience counts from the step's first try. least is the shortest pause, a second by default.
	patience, least time.Duration
	// giveUp returns the step's result once patience has run out. Without it, the error stands.
	giveUp func() error
}

const forever = time.Duration(1<<63 - 1)

// runSteps runs the next step until there is none, or one fails.
func runSteps[W, T any](ctx context.Context, worker W, steps []step[W, T], subject *T, serverID string) error {
	var done []string
	firstTry := map[string]time.Time{}
	for s := nextStep(steps, subject, done, time.Now()); s != nil; s = nextStep(steps, subject, done, time.Now()) {
		if firstTry[s.name].IsZero() {
			firstTry[s.name] = time.Now()
		}
		err := s.run(worker, ctx, subject)
		if again, ok := errors.AsType[retry](err); ok {
			began := firstTry[s.name]
			switch {
			case time.Since(began) <= again.patience:
				if err := async.Sleep(ctx, pace(began, again.least)+stagger(serverID)); err != nil {
					return err
				}
				continue
			case again.giveUp != nil:
				err = again.giveUp()
			default:
				err = again.error
			}
		}
		if err != nil {
			return err
		}
		done = append(done, s.name)
		delete(firstTry, s.name)
	}
	return nil
}

// stagger gives servers whose steps have failed together a fixed order for their next try, so that a history can be replayed.
func stagger(serverID string) time.Duration {
	return time.Duration(crc32.ChecksumIEEE([]byte(serverID))) % (100 * time.Microsecond)
}

// pace is the time until the next try of something that has taken this long already.
func pace(began time.Time, least time.Duration) time.Duration {
	return min(max(time.Since(began)/8, cmp.Or(least, time.Second)), 5*time.Second)
}
