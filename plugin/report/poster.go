package report

import (
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
)

// maxUnposted bounds the events that wait for a slow receiver. The oldest make way.
const maxUnposted = 1000

// poster sends events to the webhook.
type poster struct {
	*outlet
	unposted []event.Event
	// requests holds the command line's events that have been posted, or that were there before this process.
	requests []event.Event
	// posting is nil unless events are being posted, and is closed when that ends.
	posting chan struct{}
	// losing is true from a lost event until one is sent with none left waiting.
	losing bool
}

func (p *poster) queue(e event.Event) {
	if p.config.Hook == nil {
		return
	}
	if len(p.unposted) == maxUnposted {
		p.unposted = p.unposted[1:]
		p.lose("dropped", "the receiver is too slow")
	}
	p.unposted = append(p.unposted, e)
}

// forwardRequests posts what the command line has added to the record since the last read, if there was one.
func (p *poster) forwardRequests(stored record.Record, readBefore bool) {
	if p.config.Hook == nil {
		return
	}
	for _, e := range stored.Events() {
		if e.By == "" || slices.Contains(p.requests, e) {
			continue
		}
		p.requests = append(p.requests[max(0, len(p.requests)+1-2*record.MaxEvents):], e)
		if readBefore && !p.silent() {
			e.Pool, e.By, e.Why = p.pool, p.clean(e.By), p.clean(e.Why)
			p.queue(e)
		}
	}
}

func (p *poster) start() {
	if p.posting == nil && len(p.unposted) > 0 {
		p.posting = make(chan struct{})
		p.background.Go(func() {
			for p.postNext() {
			}
		})
	}
}

// postNext sends one event at a time, so that they arrive in order.
func (p *poster) postNext() (more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	ctx, hook := p.ctx, p.config.Hook
	if len(p.unposted) == 0 || hook == nil || p.silent() {
		close(p.posting)
		p.posting, p.unposted = nil, nil
		return false
	}
	e := p.unposted[0]
	p.unposted = p.unposted[1:]
	err := func() error {
		p.mu.Unlock()
		defer p.mu.Lock()
		return hook.Post(ctx, e)
	}()
	if err == nil {
		p.losing = p.losing && len(p.unposted) > 0
		p.metrics.WebhookEvent(p.pool, "sent")
	} else if ctx.Err() == nil {
		p.lose("failed", err.Error())
	}
	return true
}

func (p *poster) lose(outcome, why string) {
	p.metrics.WebhookEvent(p.pool, outcome)
	if !p.losing {
		p.background.Log.Warn("an event did not reach webhook_url", "why", why)
	}
	p.losing = true
}
