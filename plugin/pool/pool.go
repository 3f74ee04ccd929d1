package pool

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/fresh"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/metrics"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/wait"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// deciding is the lock that whoever changes the pool's size holds, from the look until the change shows.
// The other locks are named by a server's ID, a launch's token, or a job of the worker.
const deciding = "deciding"

var (
	errClosed = errors.New("the plugin is shutting down")
	errDryRun = errors.New("the policy has become a dry run")
)

// Pool is what outlives a change of config: who is working on what, caches and timers. The state that
// matters is in the marks.
type Pool struct {
	name    string
	log     hclog.Logger
	metrics *metrics.Metrics
	journal journal
	memory  memory
	locks   wait.Locks
	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup

	mu       sync.Mutex
	current  *run
	work     context.Context // ends when all work must stop
	stopWork context.CancelCauseFunc
	status   statusState
}

// New returns the pool that a binding names. It does nothing until it is asked.
func New(b *Binding) *Pool {
	name := b.Policy.Pool.Name
	p := &Pool{name: name, log: b.options.Log.With("pool", name), metrics: b.options.Metrics}
	p.journal.log = p.log
	p.life, p.end = context.WithCancelCause(context.Background())
	p.work, p.stopWork = context.WithCancelCause(p.life)
	return p
}

// Close stops all work where it stands, as a crash would, and waits for it.
func (p *Pool) Close() {
	p.mu.Lock()
	p.end(errClosed)
	p.mu.Unlock()
	p.running.Wait()
}

// run is a pool under one Binding. Work keeps the run that it began with, so new config never lands halfway.
type run struct {
	*Pool
	*Binding
	ctx     context.Context
	watcher watcher
	// recipe is the latest that resolved.
	recipe atomic.Pointer[recipe]
	// ownNode is read only before a removal, so that a token that may not read it can still scale out.
	ownNode atomic.Pointer[string]
	// strictLook and seesWork are shared by the retirements that need them at the same moment.
	strictLook *fresh.Value[*plan.Pool]
	seesWork   *fresh.Value[struct{}]
}

func (p *Pool) use(b *Binding) *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil && p.current.Binding == b {
		return p.current
	}
	if b.Policy.DryRun {
		p.stopWork(errDryRun)
		p.work, p.stopWork = context.WithCancelCause(p.life)
	}
	// The operator may have mended whatever we were backing off from.
	p.memory.forgetFailures()
	p.status.epoch++

	r := &run{Pool: p, Binding: b, ctx: p.work}
	r.strictLook = shared(r, r.lookStrictly)
	r.seesWork = shared(r, func(ctx context.Context) (struct{}, error) { return struct{}{}, r.nomad.CanSeeWork(ctx) })
	p.current = r
	return r
}

// shared makes a read that outlives its caller, but not the run.
func shared[T any](r *run, read func(context.Context) (T, error)) *fresh.Value[T] {
	return fresh.New(r.Agent.StatusTimeout, func(ctx context.Context) (T, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(r.ctx, cancel)()
		return read(ctx)
	})
}

func (r *run) superseded() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current != r
}

// spawn runs f in the background, and survives its panic.
func (p *Pool) spawn(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	guarded := func() {
		if err := guard.Call(func() error { f(); return nil }); err != nil {
			p.log.Error("background work failed", "error", err)
		}
	}
	if p.life.Err() != nil {
		// Close is already waiting. f sees that its context is over, and only tidies up.
		go guarded()
		return
	}
	p.running.Go(guarded)
}

// pace is the time until the next poll of something that has taken this long already.
func pace(began time.Time, least time.Duration) time.Duration {
	return min(max(time.Since(began)/8, least), 5*time.Second)
}
