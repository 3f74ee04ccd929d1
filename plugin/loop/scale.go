package loop

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/lifecycle"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// Scale makes the pool's count the wanted one, from a fresh look. why is the agent's reason, for the pool's history.
// Its error is a lifecycle.NoOp if it changed nothing and nothing is wrong.
func (l *Loop) Scale(b *Binding, wanted int, dryRun bool, why string) error {
	r := l.use(b)
	ctx, cancel := r.withScaleTimeout()
	defer cancel()
	goal := func(p *state.Pool) state.Goal { return decide.GoalFor(p, wanted) }
	if dryRun || b.Policy.DryRun {
		return r.dryRun(ctx, goal)
	}
	defer l.report.Asked(wanted, why)()
	// The agent asks at every interval, so a hold that its Status has seen costs no further look.
	if hold := l.memory.Hold(); hold.On() {
		return r.declineFor(hold, wanted)
	}
	defer l.whileScaling()()
	unlock, err := l.size.Lock(ctx, "")
	if err != nil {
		return fmt.Errorf("an earlier change of the pool is still running: %w", err)
	}
	defer unlock()
	q := question{goal: goal, recipe: r.recipeFor(ctx, wanted)}
	reading, err := r.observer.Look(ctx)
	if err != nil {
		return err
	}
	if hold := l.memory.Hold(); hold.On() {
		return r.declineFor(hold, wanted)
	}
	l.memory.Failures.ForgetShortfall()
	e, err := r.evaluate(ctx, reading, q)
	switch shrinks := e.plan.To < e.plan.From; {
	case shrinks && !e.pool.Hold.MayRemove():
		return lifecycle.NoOp(e.pool.Hold.String())
	case shrinks:
		return r.reportScale(state.In, r.scaleIn(ctx, e, err))
	case err != nil:
		return err
	case e.plan.To > e.plan.From:
		return r.reportScale(state.Out, r.scaleOut(ctx, e, q.recipe))
	}
	return lifecycle.NoOp(e.plan.WhyUnchanged)
}

// declineFor answers a Scale during a hold, and remembers a scale-in as one that waits. Otherwise: the hold ends,
// upkeep gives a sick server a successor before the agent asks again, and the scale-in deletes that at once.
func (r *run) declineFor(hold state.Hold, wanted int) error {
	_, count := r.status.last()
	wanted = max(wanted, r.Policy.MinSize)
	r.memory.Failures.FellShort(state.In, wanted, wanted < count, time.Now())
	return lifecycle.NoOp(hold.String())
}

// recipeFor has the names resolve while the pool is listed, if its last count suggests that a launch will need them.
func (r *run) recipeFor(ctx context.Context, wanted int) observe.LazyRecipe {
	_, lastCount := r.status.last()
	if lastCount < max(wanted, r.Policy.MinSize) && !r.memory.Failures.Scaling(state.Out).Active(time.Now()) {
		return r.observer.ResolveEarly(ctx)
	}
	return r.observer.ResolveLazily(ctx)
}

// again makes a further plan for the Scale that began with this one.
func (r *run) again(ctx context.Context, first evaluation, recipe observe.LazyRecipe) (evaluation, error) {
	goal := func(p *state.Pool) state.Goal { return decide.GoalAfter(p, first.goal, first.plan) }
	return r.lookAndEvaluate(ctx, question{goal: goal, recipe: recipe})
}

// scaleOut takes our own drains back, and launches what is still missing.
func (r *run) scaleOut(ctx context.Context, first evaluation, recipe observe.LazyRecipe) error {
	e := first
	if len(e.plan.TakeBack) > 0 {
		err := r.remover.TakeBack(ctx, e.plan.TakeBack)
		if err == nil && e.plan.OnlyTakesBack() {
			return nil
		}
		// A drain that could not be taken back shows in the next look, and a new server makes up for it.
		if e, err = r.again(ctx, first, recipe); err != nil || e.plan.To <= e.plan.From {
			return err
		}
	}
	return r.launcher.ScaleOut(ctx, e.pool, e.plan, recipe, first.plan.From)
}

// topUp grows the pool to min_size, with no Scale call. The caller holds the size lock.
func (r *run) topUp() error {
	ctx, cancel := r.withScaleTimeout()
	defer cancel()
	defer r.whileScaling()()
	q := question{recipe: r.observer.ResolveLazily(ctx), goal: func(p *state.Pool) state.Goal {
		if !decide.NeedsTopUp(p) {
			return state.Goal{}
		}
		return state.Exactly(p.Policy.MinSize)
	}}
	e, err := r.lookAndEvaluate(ctx, q)
	if err != nil || e.goal.Count == nil {
		return err
	}
	r.log.Info("topping the pool up", "min_size", e.plan.To)
	return r.reportScale(state.Out, r.scaleOut(ctx, e, q.recipe))
}

// reportScale says how a scale-out or scale-in has ended, and returns err.
func (r *run) reportScale(d state.Direction, err error) error {
	what := map[state.Direction]report.Activity{state.Out: report.ScaleOut, state.In: report.ScaleIn}[d]
	if h, is := errors.AsType[hindered](err); is {
		r.report.Hindered(what, h.servers)
		return err
	}
	outcome := r.memory.Failures.Scaling(d)
	switch _, goesOn := errors.AsType[unhurried](err); {
	case err == nil || goesOn:
		outcome = state.Backoff{}
	case outcome.Active(time.Now()):
	case lifecycle.IsNoOp(err) && d == state.In:
		outcome = state.Backoff{} // the policy itself keeps the servers
	default:
		outcome = state.Backoff{Why: err.Error()}
	}
	r.report.Scaled(what, outcome.Why, outcome.Until)
	return err
}

// whileScaling holds the pool not ready until the function that it returns is called.
func (l *Loop) whileScaling() (done func()) {
	l.status.invalidate(+1)
	return func() { l.status.invalidate(-1) }
}

func (r *run) withScaleTimeout() (context.Context, context.CancelFunc) {
	timeout := r.Agent.ScaleTimeout
	return context.WithTimeoutCause(r.ctx, timeout, fmt.Errorf("scale_timeout (%s) has passed", timeout))
}
