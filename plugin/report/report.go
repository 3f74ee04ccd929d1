// Package report tells people what happens to a pool and what holds it up: in the metrics, in the pool's record, and
// by webhook. What the core calls here only changes memory, so no reader can slow it down.
package report

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/redact"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report/metrics"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report/webhook"
)

// Config is where reports go under one policy and agent config.
type Config struct {
	// Digest is the policy's.
	Digest string
	// Version is the plugin's.
	Version string
	DryRun  bool
	Records record.Client
	Hook    *webhook.Hook // nil for none
	Secrets *redact.Filter
	// CheckAPM fails once the process that sizes the pool has died, which ends the heartbeat. It may be nil.
	CheckAPM func() error
}

// Reporter serves one pool, across changes of config.
type Reporter struct {
	*outlet
	health
	repeats repeats

	heart     heart
	keeper    keeper
	explainer explainer
	poster    poster
}

// New returns a Reporter that sends nothing until it has a config and the agent has called.
func New(pool string, m *metrics.Metrics, background *async.Group) *Reporter {
	o := &outlet{pool: pool, metrics: m, background: background, hurry: make(chan struct{})}
	r := &Reporter{outlet: o, repeats: newRepeats()}
	r.heart = heart{outlet: o, health: &r.health, process: rand.Text()}
	r.keeper = keeper{outlet: o, health: &r.health}
	r.explainer = explainer{outlet: o, boughtFor: map[string]purpose{}}
	r.poster = poster{outlet: o}
	return r
}

// Configure takes a new config. Writing under it stops when ctx ends.
func (r *Reporter) Configure(ctx context.Context, config Config) {
	r.change(func() {
		before := r.config
		r.ctx, r.config = ctx, config
		if config.DryRun {
			r.keeper.unwritten, r.poster.unposted = nil, nil
		}
		if config.Records != before.Records {
			r.keeper.written, r.keeper.lastRead, r.explainer.explained = nil, nil, nil
		}
		if config.Digest != before.Digest {
			clear(r.repeats.failures)
			// The pool may no longer be sized by demand.
			r.clear(Demand)
			r.clear(Deployment)
			r.clear(SystemJob)
			r.emit(event.Event{Kind: event.PolicyChanged, Why: "the policy's digest is now " + config.Digest})
		}
	})
}

// Emit stamps an event with the time and the pool, and queues it for the record and the webhook.
func (r *Reporter) Emit(e event.Event) {
	r.change(func() {
		var lead []event.Event
		if e.Kind == event.Created {
			r.explainer.notePurpose(e.ServerID, cmp.Or(e.For, e.Why))
		}
		if e.Kind == event.Created && r.purchase != "" {
			lead = append(lead, event.Event{Kind: event.Scaling, Why: "buying " + r.purchase})
			r.purchase = ""
		}
		r.emit(r.repeats.sift(time.Now(), e, lead...)...)
	})
}

// change runs f under the lock, and then has all readers catch up.
func (r *Reporter) change(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
	if r.active {
		r.metrics.SetHealth(r.pool, r.forMetrics())
		r.heart.start()
		r.keeper.start()
		r.poster.start()
	}
}

func (r *Reporter) activate() {
	if !r.active {
		r.active, r.began = true, time.Now()
		r.emit(event.Event{Kind: event.Started, Why: "the policy's digest is " + r.config.Digest})
	}
}

func (r *Reporter) emit(events ...event.Event) {
	if r.silent() {
		return
	}
	for _, e := range events {
		e.Time, e.Pool = time.Now().UTC().Truncate(time.Millisecond), r.pool
		e.Server, e.Node, e.Why, e.For = r.clean(e.Server), r.clean(e.Node), r.clean(e.Why), r.clean(e.For)
		r.keeper.queue(e)
		r.poster.queue(e)
	}
}

// Learnt returns what the record held when it was last read, and reads it if it never was. Without a record it is nil.
func (r *Reporter) Learnt(ctx context.Context) (record.Learnt, error) {
	r.mu.Lock()
	records, last := r.config.Records, r.keeper.lastRead
	r.mu.Unlock()
	if last == nil && records.On() {
		stored, err := records.Read(ctx, r.pool)
		if err != nil {
			return record.Learnt{}, err
		}
		r.Read(stored)
		last = &stored
	}
	if last == nil {
		return record.Learnt{}, nil
	}
	return last.Learnt, nil
}

// SaveLearnt has it written in the background, if it has changed. It should stay under 16 KiB.
func (r *Reporter) SaveLearnt(learnt record.Learnt) {
	r.change(func() { r.keeper.learnt.Update(learnt) })
}

// Read takes in the record as a look has just read it.
func (r *Reporter) Read(stored record.Record) {
	r.change(func() {
		r.clear(Record)
		r.poster.forwardRequests(stored, r.keeper.lastRead != nil)
		if lost := r.keeper.read(stored); lost {
			r.explainer.explained = nil
		}
	})
}

// SignOff records that the plugin lets go of the pool, and waits until all is sent or ctx ends.
func (r *Reporter) SignOff(ctx context.Context) {
	r.change(func() {
		if r.stopped.IsZero() {
			r.stopped = time.Now().UTC().Truncate(time.Second)
			close(r.hurry)
		}
	})
	r.mu.Lock()
	writing, posting := r.keeper.writing, r.poster.posting
	r.mu.Unlock()
	for _, done := range []chan struct{}{writing, posting} {
		if done != nil {
			select {
			case <-done:
			case <-ctx.Done():
			}
		}
	}
}
