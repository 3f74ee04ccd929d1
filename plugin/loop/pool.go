package loop

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/lifecycle"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report"
)

var (
	errClosed = errors.New("the plugin is shutting down")
	errDryRun = errors.New("the policy has become a dry run")
)

// Pool is what outlives a change of config: who is working on what, caches and timers. The state that
// matters is in the marks.
type Pool struct {
	shared lifecycle.Shared
	status observe.Status
	report *report.Reporter
	life   context.Context
	end    context.CancelCauseFunc

	mu       sync.Mutex
	current  *run
	work     context.Context // ends when all work must stop
	stopWork context.CancelCauseFunc
}

// run is a pool under one Binding. Work keeps the run that it began with, so new config never lands halfway.
type run struct {
	ctx        context.Context
	binding    *Binding
	observer   *observe.Observer
	runner     *lifecycle.Runner
	superseded func() bool
}

// New returns the pool that a binding names. It does nothing until it is asked.
func New(b *Binding) *Pool {
	p := &Pool{}
	p.shared.Background.Log = b.options.Log.With("pool", b.Policy.Pool.Name)
	p.shared.Metrics, p.status.Metrics = b.options.Metrics, b.options.Metrics
	p.report = report.New(b.Policy.Pool.Name, b.options.Metrics, &p.shared.Background)
	p.life, p.end = context.WithCancelCause(context.Background())
	p.work, p.stopWork = context.WithCancelCause(p.life)
	return p
}

// Close stops all work where it stands, as a crash would, and waits for it.
func (p *Pool) Close() {
	p.end(errClosed)
	p.shared.Background.Close()
}

// Busy reports whether the pool is being scaled, or a server is being removed.
func (p *Pool) Busy() bool {
	removals, _, _ := p.shared.Memory.Activity()
	return removals > 0 || p.shared.Size.Taken(lifecycle.SizeLock)
}

// Status is the answer to the agent.
type Status struct {
	Ready bool
	Count int
}

// Status looks at the pool, starts the work that is due, and answers before the deadline (0 if the agent named none).
// A look that takes longer goes on, and serves the next call.
func (p *Pool) Status(b *Binding, deadline time.Duration) Status {
	r := p.use(b)
	ready, count := p.status.Get(r.observer, deadline, r.superseded, func(pool *plan.Pool) {
		r.runner.Reconcile(pool, func() error { return p.topUp(r) })
	})
	p.report.Answered(ready)
	return Status{Ready: ready, Count: count}
}

func (p *Pool) use(b *Binding) *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil && p.current.binding == b {
		return p.current
	}
	if b.Policy.DryRun {
		p.stopWork(errDryRun)
		p.work, p.stopWork = context.WithCancelCause(p.life)
	}
	p.status.Invalidate(0)
	p.report.Configure(p.work, b.reportConfig())

	r := &run{ctx: p.work, binding: b}
	r.superseded = func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.current != r
	}
	r.observer = observe.New(r.ctx, observe.Sources{
		Settings: b.Settings, Cloud: b.provider, Nomad: b.options.Nomad, Getenv: b.options.Getenv, Index: &b.target.index,
		Report: p.report,
	}, &p.shared.Memory, &p.shared.Background)
	r.runner = lifecycle.New(r.ctx, r.observer, b.target.gate, &p.shared, r.superseded)
	p.current = r
	return r
}
