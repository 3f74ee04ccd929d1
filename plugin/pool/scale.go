package pool

import (
	"context"
	"errors"
	"fmt"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lifecycle"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/memory"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/observe"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/wait"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// NoOp is Scale's error when it changed nothing and nothing is wrong, or when it is backing off.
type NoOp string

func (n NoOp) Error() string { return string(n) }

// exported gives a NoOp the type that callers know.
func exported(err error) error {
	if noOp, is := errors.AsType[lifecycle.NoOp](err); is {
		return NoOp(noOp)
	}
	return err
}

// Scale makes the pool's count the wanted one, from a fresh look. Its error is a NoOp if it changed nothing
// and nothing is wrong.
func (p *Pool) Scale(b *Binding, wanted int, dryRun bool) error {
	return p.ScaleBecause(b, wanted, dryRun, "")
}

// ScaleBecause is Scale with the agent's reason, for the pool's history.
func (p *Pool) ScaleBecause(b *Binding, wanted int, dryRun bool, why string) error {
	r := p.use(b)
	ctx, cancel := r.withScaleTimeout()
	defer cancel()
	if dryRun || b.Policy.DryRun {
		return p.dryRun(ctx, r, wanted)
	}
	defer p.report.Asked(wanted, why)()
	// The agent asks at every interval, so a hold that its Status has seen costs no further look.
	if hold := p.shared.Memory.Hold(); hold.On() {
		return NoOp(hold.String())
	}
	defer p.whileScaling()()
	unlock, err := p.shared.Size.Lock(ctx, lifecycle.SizeLock)
	if err != nil {
		return fmt.Errorf("an earlier change of the pool is still running: %w", err)
	}
	defer unlock()

	// The names resolve while the pool is listed, if it looks as if they will be needed.
	failures, recipe := &p.shared.Memory.Failures, r.resolveOnce(ctx)
	if _, count := p.status.Last(); count < max(wanted, b.Policy.MinSize) && !failures.Scaling(memory.Out).Active() {
		p.shared.Background.Go(func() { _, _ = recipe() })
	}
	snapshot, err := r.observer.Look(ctx)
	if err != nil {
		return err
	}
	if hold := snapshot.Memory.Hold; hold.On() {
		return NoOp(hold.String())
	}
	failures.FellShort(memory.Out, wanted, false)
	if wanted, err = r.allow(ctx, &snapshot, wanted, recipe); err != nil {
		return err
	}
	switch pool := r.observer.Survey(snapshot); {
	case pool.Count < pool.Floor(wanted):
		return exported(r.runner.Scaled(memory.Out, r.grow(ctx, snapshot, pool.Floor(wanted), recipe)))
	case pool.Count > pool.Floor(wanted):
		return exported(r.runner.Scaled(memory.In, r.shrink(ctx, snapshot, pool.Count, pool.Floor(wanted))))
	case wanted < pool.Count:
		return NoOp(fmt.Sprintf("min_size holds the pool at %d", pool.Count))
	default:
		return NoOp(fmt.Sprintf("the pool already has %d servers", pool.Count))
	}
}

// grow takes our own drains back, and launches what is still missing.
func (r *run) grow(ctx context.Context, snapshot plan.Snapshot, wanted int, recipe recipeFunc) error {
	pool := r.observer.Survey(snapshot)
	from := pool.Count
	if chosen := pool.Scale(wanted); len(chosen.TakeBack) > 0 {
		err := r.runner.TakeBack(ctx, chosen.TakeBack)
		if err == nil && from+len(chosen.TakeBack) == wanted {
			return nil
		}
		if snapshot, err = r.observer.Look(ctx); err != nil {
			return err
		}
		if r.observer.Survey(snapshot).Count >= wanted {
			return nil
		}
		snapshot.Orders = chosen.Unfilled
	}
	return r.runner.Launch(ctx, snapshot, recipe, from, wanted)
}

// shrink removes what the gate admits, and plans again whenever a server has to stay or a drain's slot comes free.
func (r *run) shrink(ctx context.Context, snapshot plan.Snapshot, from, wanted int) error {
	removals, err := r.runner.NewScaleIn(from, wanted)
	if err != nil {
		return err
	}
	err = removals.Start(ctx, snapshot)
	for err == nil && removals.Wait(ctx) {
		if snapshot, err = r.observer.Look(ctx); err == nil {
			err = removals.Start(ctx, snapshot)
		}
	}
	return removals.Finish(ctx, err)
}

// topUp grows the pool to min_size, with no Scale call. The caller holds the size lock.
func (p *Pool) topUp(r *run) error {
	ctx, cancel := r.withScaleTimeout()
	defer cancel()
	defer p.whileScaling()()
	minSize := r.binding.Policy.MinSize
	snapshot, err := r.observer.Look(ctx)
	if err != nil || !r.observer.Survey(snapshot).NeedsTopUp() {
		return err
	}
	p.shared.Background.Log.Info("topping the pool up", "min_size", minSize)
	return r.runner.Scaled(memory.Out, r.grow(ctx, snapshot, minSize, r.resolveOnce(ctx)))
}

// whileScaling holds the pool not ready until the function that it returns is called.
func (p *Pool) whileScaling() (done func()) {
	p.status.Invalidate(+1)
	return func() { p.status.Invalidate(-1) }
}

func (r *run) withScaleTimeout() (context.Context, context.CancelFunc) {
	timeout := r.binding.Agent.ScaleTimeout
	return context.WithTimeoutCause(r.ctx, timeout, fmt.Errorf("scale_timeout (%s) has passed", timeout))
}

// recipeFunc resolves the policy's names at its first call, and gives every caller that result.
type recipeFunc func() (*observe.Recipe, error)

func (r *run) resolveOnce(ctx context.Context) recipeFunc {
	return wait.Once(func() (*observe.Recipe, error) { return r.observer.ResolveForLaunch(ctx) })
}
