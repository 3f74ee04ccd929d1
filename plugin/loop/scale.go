package loop

import (
	"context"
	"errors"
	"fmt"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/memory"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/lifecycle"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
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

// Scale makes the pool's count the wanted one, from a fresh look. why is the agent's reason, for the pool's history.
// Its error is a NoOp if it changed nothing and nothing is wrong.
func (p *Pool) Scale(b *Binding, wanted int, dryRun bool, why string) error {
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

	_, lastCount := p.status.Last()
	recipe := r.runner.Prepare(ctx, lastCount, wanted)
	snapshot, err := r.observer.Look(ctx)
	if err != nil {
		return err
	}
	hold := snapshot.Memory.Hold
	if hold.On() {
		return NoOp(hold.String())
	}
	p.shared.Memory.Failures.ForgetShortfall()
	if wanted, err = b.target.sizer.Allow(ctx, r.observer, &snapshot, wanted, recipe); err != nil {
		return err
	}
	switch resize := r.observer.Survey(snapshot).Resize(wanted); {
	case resize.Grows():
		return exported(r.runner.Report(memory.Out, r.grow(ctx, snapshot, resize, recipe)))
	case resize.Shrinks() && !hold.MayRemove():
		return NoOp(hold.String())
	case resize.Shrinks():
		return exported(r.runner.Report(memory.In, r.shrink(ctx, snapshot, resize)))
	default:
		return NoOp(resize.WhyUnchanged())
	}
}

// grow takes our own drains back, and launches what is still missing.
func (r *run) grow(ctx context.Context, snapshot plan.Snapshot, resize plan.Resize, recipe observe.LazyRecipe) error {
	if chosen := r.observer.Survey(snapshot).Scale(resize.To); len(chosen.TakeBack) > 0 {
		err := r.runner.TakeBack(ctx, chosen.TakeBack)
		if err == nil && chosen.OnlyTakesBack() {
			return nil
		}
		// A drain that could not be taken back shows in the next look, and a new server makes up for it.
		if snapshot, err = r.observer.Look(ctx); err != nil {
			return err
		}
		if !r.observer.Survey(snapshot).Resize(resize.To).Grows() {
			return nil
		}
		snapshot.Orders = chosen.Unfilled
	}
	return r.runner.Launch(ctx, snapshot, recipe, resize)
}

// shrink removes what the gate admits, and plans again whenever a server has to stay or a drain's slot comes free.
func (r *run) shrink(ctx context.Context, snapshot plan.Snapshot, resize plan.Resize) error {
	removals, err := r.runner.NewScaleIn(resize)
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
	snapshot, err := r.observer.Look(ctx)
	if err != nil {
		return err
	}
	pool := r.observer.Survey(snapshot)
	if !pool.NeedsTopUp() {
		return nil
	}
	resize := pool.Resize(0)
	p.shared.Background.Log.Info("topping the pool up", "min_size", resize.To)
	return r.runner.Report(memory.Out, r.grow(ctx, snapshot, resize, r.observer.ResolveLazily(ctx)))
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
