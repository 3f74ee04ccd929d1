// Package lifecycle carries plans out. A server's launch, its removal and the undoing of a removal are each a list of
// named steps. Every step can be repeated, so resuming after a crash is the ordinary path.
package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/admit"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/memory"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report/metrics"
)

// SizeLock is held by whoever changes the pool's size, from the look until the change shows.
const SizeLock = "size"

// Shared is what the Runners of one pool have in common, so that work begun under an old config is not begun again.
type Shared struct {
	Memory     memory.Store
	Background async.Group
	Metrics    *metrics.Metrics
	// Size has the SizeLock.
	Size async.Locks
	// These are held by whoever works on a server, by its ID, and on a launch, by its token.
	servers, launches               async.Locks
	jobs                            jobs
	replacing, shrinking, toppingUp observe.Journal
	shares                          atomic.Pointer[shares]
}

// Runner does one pool's work under one config. Work keeps the Runner that it began with.
type Runner struct {
	// ctx ends when all work must stop. superseded is true once there is a newer config.
	ctx        context.Context
	superseded func() bool

	pool     string
	agent    *config.Agent
	policy   *config.Policy
	cloud    cloud.Provider
	nomad    drain.Nomad
	observer *observe.Observer
	gate     *admit.Gate
	shared   *Shared
	memory   *memory.Store
	log      hclog.Logger
	report   *report.Reporter
	jobs     *jobs

	cloudClock, nomadClock observe.Journal
	outlook                atomic.Pointer[outlook]
	fruitlessLooks         atomic.Int64
}

// New returns a Runner whose work stops, as a crash would stop it, when ctx ends.
func New(ctx context.Context, o *observe.Observer, gate *admit.Gate, shared *Shared, superseded func() bool) *Runner {
	// The operator may have fixed whatever we were backing off from.
	shared.Memory.Failures.Forget()
	shared.jobs.forget(func(jobState) bool { return true })
	return &Runner{
		jobs: &shared.jobs, report: o.Report,
		ctx: ctx, superseded: superseded, pool: o.Policy.Pool.Name, agent: o.Agent, policy: o.Policy, cloud: o.Cloud, nomad: o.Nomad,
		observer: o, gate: gate, shared: shared, memory: &shared.Memory, log: shared.Background.Log,
	}
}

// step is one thing to do to a server, whose state is a T.
type step[T any] struct {
	name string
	// needed is pure.
	needed func(state *T, now time.Time) bool
	run    func(*Runner, context.Context, *T) error
	// repeats is true if the step runs whenever it is needed, and not just once.
	repeats bool
}

// nextStep returns the first step that is needed and not yet done, or nil.
func nextStep[T any](steps []step[T], state *T, done []string, now time.Time) *step[T] {
	for i, s := range steps {
		if (s.repeats || !slices.Contains(done, s.name)) && s.needed(state, now) {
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
func runSteps[T any](ctx context.Context, r *Runner, steps []step[T], state *T) error {
	var done []string
	firstTry := map[string]time.Time{}
	for s := nextStep(steps, state, done, time.Now()); s != nil; s = nextStep(steps, state, done, time.Now()) {
		if firstTry[s.name].IsZero() {
			firstTry[s.name] = time.Now()
		}
		err := s.run(r, ctx, state)
		if again, ok := errors.AsType[retry](err); ok {
			began := firstTry[s.name]
			switch {
			case time.Since(began) <= again.patience:
				if err := async.Sleep(ctx, pace(began, again.least)); err != nil {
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

// pace is the time until the next try of something that has taken this long already.
func pace(began time.Time, least time.Duration) time.Duration {
	return min(max(time.Since(began)/8, cmp.Or(least, time.Second)), 5*time.Second)
}

// mayPass is true for an error that says nothing against trying again.
func mayPass(err error) bool {
	return errors.Is(err, cloud.ErrTransient) || errors.Is(err, cloud.ErrUnknownOutcome)
}

// attachMayPass also allows for a port or a load balancer that is not ready.
func attachMayPass(err error) bool {
	return mayPass(err) || errors.Is(err, cloud.ErrConflict) || errors.Is(err, context.DeadlineExceeded)
}

// mark makes the server's marks the wanted ones, touching only those that differ.
func (r *Runner) mark(ctx context.Context, instance *cloud.Instance, wanted cloud.Marks) error {
	changes := instance.Marks.ChangesTo(wanted)
	if len(changes) == 0 {
		return nil
	}
	return r.cloud.Mark(ctx, instance.Ref, changes)
}

// faultOf reads why the last operation on a server failed, which listings leave out. err is that of a failed read.
func (r *Runner) faultOf(ctx context.Context, ref cloud.Ref) (fault, err error) {
	instance, err := r.cloud.Get(ctx, ref)
	switch {
	case errors.Is(err, cloud.ErrNotFound):
		return fmt.Errorf("the server vanished: %w", err), nil
	case err != nil:
		return fmt.Errorf("the cloud's reason cannot be read: %s", err.Error()), err
	case instance.Fault == nil:
		return errors.New("the cloud gave no reason"), nil
	}
	return instance.Fault, nil
}

// checkClock warns once if a service dated what we have just done far from our own time.
func (r *Runner) checkClock(journal *observe.Journal, whose string, theirs, ours time.Time) {
	if !theirs.IsZero() && !ours.IsZero() {
		journal.Update(r.log, plan.ClockNotes(whose, theirs.Sub(ours))...)
	}
}

// NoOp says that nothing was changed and nothing is wrong, or that we are backing off.
type NoOp string

func (n NoOp) Error() string { return string(n) }

func isNoOp(err error) bool {
	_, is := errors.AsType[NoOp](err)
	return is
}

func (r *Runner) backingOff(d memory.Direction) error {
	if backoff := r.memory.Failures.Scaling(d); backoff.Active() {
		return NoOp(fmt.Sprintf("backing off until %s, after: %s", plan.Clock(backoff.Until), backoff.Why))
	}
	return nil
}

// causes gathers why work fell short, each cause once.
type causes []string

func (c *causes) add(text string) {
	if text != "" && !slices.Contains(*c, text) {
		*c = append(*c, text)
	}
}

func (c causes) String() string { return plan.Abridge(c, 4) }
