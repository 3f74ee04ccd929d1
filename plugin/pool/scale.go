package pool

import (
	"context"
	"fmt"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// Scale makes the pool's count the wanted one, from a fresh look. Its error is a NoOp if it changed nothing
// and nothing is wrong.
func (p *Pool) Scale(b *Binding, wanted int, dryRun bool) error {
	r := p.use(b)
	ctx, cancel := r.withScaleTimeout()
	defer cancel()
	if dryRun || r.Policy.DryRun {
		return r.rehearse(ctx, wanted)
	}
	defer p.whileScaling()()
	unlock, err := p.locks.lock(ctx, deciding)
	if err != nil {
		return fmt.Errorf("an earlier change of the pool is still running: %w", err)
	}
	defer unlock()

	// The names resolve while the pool is listed, if it looks as if they will be needed.
	resolved := r.resolveLater(ctx)
	if p.lastStatus().Count < max(wanted, r.Policy.MinSize) && !p.memory.pause(outward).active() {
		resolved.start()
	}
	snapshot, err := r.look(ctx, afresh)
	if err != nil {
		return err
	}
	p.memory.fellShort(false)
	switch pool := r.survey(snapshot); {
	case pool.Count < pool.Floor(wanted):
		return r.grow(ctx, snapshot, wanted, resolved)
	case pool.Count > pool.Floor(wanted):
		// Whatever a scale-out was waiting for is no longer wanted.
		p.memory.scaled(outward, nil)
		return r.shrink(ctx, snapshot, wanted)
	case wanted < pool.Count:
		return NoOp(fmt.Sprintf("min_size holds the pool at %d", pool.Count))
	default:
		return NoOp(fmt.Sprintf("the pool already has %d servers", pool.Count))
	}
}

func (r *run) withScaleTimeout() (context.Context, context.CancelFunc) {
	timeout := r.Agent.ScaleTimeout
	return context.WithTimeoutCause(r.ctx, timeout, fmt.Errorf("scale_timeout (%s) has passed", timeout))
}

// topUp grows the pool to min_size, with no Scale call. The caller holds the deciding lock.
func (r *run) topUp() error {
	ctx, cancel := r.withScaleTimeout()
	defer cancel()
	defer r.whileScaling()()
	snapshot, err := r.look(ctx, afresh)
	if err != nil || r.survey(snapshot).Count >= r.Policy.MinSize {
		return err
	}
	r.log.Info("topping the pool up", "min_size", r.Policy.MinSize)
	return r.grow(ctx, snapshot, r.Policy.MinSize, r.resolveLater(ctx))
}

// futureRecipe is a recipe that one goroutine may ask for early, and wait for late.
type futureRecipe struct {
	start  func()
	done   chan struct{}
	recipe *recipe
	err    error
}

func (r *run) resolveLater(ctx context.Context) *futureRecipe {
	future := &futureRecipe{done: make(chan struct{})}
	future.start = func() {
		future.start = func() {}
		r.spawn(func() {
			defer close(future.done)
			future.err = guard.Call(func() (err error) {
				future.recipe, err = r.resolveWithQuotas(ctx)
				return err
			})
		})
	}
	return future
}

func (f *futureRecipe) wait() (*recipe, error) {
	f.start()
	<-f.done
	return f.recipe, f.err
}

// rehearse logs what Scale would do, and writes nothing.
func (r *run) rehearse(ctx context.Context, wanted int) error {
	pool, chosen, err := r.preview(ctx, wanted)
	if err != nil {
		return fmt.Errorf("dry run: %w", err)
	}
	r.log.Info("dry run: nothing will be changed", "count", pool.Count, "wanted", pool.Floor(wanted))
	for _, note := range describe(chosen) {
		r.journal.write(note)
	}
	if chosen.Short > 0 {
		r.log.Warn("dry run: would fall short", "by", chosen.Short, "why", chosen.WhyShort)
	}
	return nil
}

// describe puts a plan in the words of a dry run.
func describe(chosen plan.Plan) (notes []plan.Note) {
	say := func(subject, format string, args ...any) {
		notes = append(notes, plan.Note{Subject: subject, Text: "dry run: " + fmt.Sprintf(format, args...)})
	}
	for _, m := range chosen.TakeBack {
		say(m.Name, "would cancel its drain")
	}
	counts := map[string]int{}
	var kinds []string
	for _, placement := range chosen.Launch {
		kind := plan.Describe(placement.Offer)
		if placement.Replaces != nil {
			say(placement.Replaces.Name, "would replace it with %s: %s", kind, placement.Why)
		} else if counts[kind]++; counts[kind] == 1 {
			kinds = append(kinds, kind)
		}
	}
	for _, kind := range kinds {
		say("", "would create %d × %s", counts[kind], kind)
	}
	for _, retirement := range chosen.Retire {
		say(retirement.Name, "would remove it: %s", retirement.Why)
	}
	for _, spared := range chosen.Spared {
		say(spared.Name, "would spare it: %s", spared.Why)
	}
	return notes
}
