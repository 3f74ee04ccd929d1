package pool

import (
	"context"
	"fmt"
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
	unlock, err := p.locks.Lock(ctx, deciding)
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
