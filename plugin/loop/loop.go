// Package loop runs a pool's evaluations: observe, merge, decide, commit, apply. The agent's calls and the commands all
// come through it, and differ only in their goal and in where they stop.
package loop

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/lifecycle"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/usage"
)

var (
	errClosed = errors.New("the plugin is shutting down")
	errDryRun = errors.New("the policy has become a dry run")
)

// Loop serves one pool, across changes of config.
type Loop struct {
	lifecycle.Workers
	memory *state.Memory
	report *report.Reporter
	log    hclog.Logger
	status status
	usage  usage.Recorder
	// size is held by whoever changes the pool's size, from the look until the change shows.
	size async.Locks
	life context.Context
	end  context.CancelCauseFunc

	// These keep the same thing from being logged or read again and again.
	replacing, shrinking, toppingUp report.Journal
	leftOut                         report.Journal
	announced                       atomic.Value
	learntLoaded                    atomic.Bool
	shares                          atomic.Pointer[shares]

	mu       sync.Mutex
	current  *run
	work     context.Context // ends when all work must stop
	stopWork context.CancelCauseFunc
}

// run is a Loop under one Binding. Work keeps the run that it began with, so new config never lands halfway.
type run struct {
	*Loop
	*Binding
	ctx      context.Context
	observer *observe.Observer
	env      *lifecycle.Env
	launcher *lifecycle.Launcher
	remover  *lifecycle.Remover
	tidier   *lifecycle.Tidier

	lastGlance     atomic.Pointer[glance]
	fruitlessLooks atomic.Int64
	lastDryRun     atomic.Value
}

// New returns the loop of the pool that a binding names. It does nothing until it is asked.
func New(b *Binding) *Loop {
	name, options := b.Policy.Pool.Name, b.target.options
	l := &Loop{memory: b.target.store.Pool(name), log: options.Log.With("pool", name)}
	l.Background.Log, l.Metrics = l.log, options.Metrics
	l.report = report.New(name, options.Metrics, &l.Background)
	l.life, l.end = context.WithCancelCause(context.Background())
	l.work, l.stopWork = context.WithCancelCause(l.life)
	return l
}

// Close stops all work where it stands, as a crash would, and waits for it.
func (l *Loop) Close() {
	l.end(errClosed)
	l.Background.Close()
	l.usage.Close()
}

// Busy reports whether the pool is being scaled, or a server is being removed.
func (l *Loop) Busy() bool {
	removals, _, _ := l.memory.Activity()
	return removals > 0 || l.size.Taken("")
}

func (l *Loop) use(b *Binding) *run {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil && l.current.Binding == b {
		return l.current
	}
	if b.Policy.DryRun {
		l.stopWork(errDryRun)
		l.work, l.stopWork = context.WithCancelCause(l.life)
	}
	l.status.invalidate(0)
	l.report.Configure(l.work, b.reportConfig())
	r := &run{Loop: l, Binding: b, ctx: l.work}
	options := b.target.options
	r.observer = observe.New(r.ctx, observe.Sources{
		Settings: b.Settings, Cloud: b.provider, Nomad: options.Nomad, Getenv: options.Getenv, Peers: options.Peers,
		Exchange: options.Exchange, Report: l.report, Store: &b.target.store, Memory: l.memory, Cache: &b.target.cache,
	}, &l.Background)
	r.env = lifecycle.NewEnv(r.ctx, r.observer, &l.Workers, r.superseded)
	r.launcher, r.remover = lifecycle.NewLauncher(r.env, r.discard), lifecycle.NewRemover(r.env)
	r.tidier = lifecycle.NewTidier(r.launcher, r.remover)
	l.current = r
	return r
}

// superseded is true once there is a newer config.
func (r *run) superseded() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current != r
}
