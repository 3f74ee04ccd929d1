package report

import (
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
)

// maxUnposted bounds the events that wait for a slow receiver. The oldest make way.
const maxUnposted = 1000

// poster is what the webhook has yet to be told.
type poster struct {
	unposted []event.Event
	// requests holds the command line's events that have been posted, or that were there before this process.
	requests []event.Event
	// posting is nil unless events are being posted, and is closed when that ends.
	posting chan struct{}
	// losing is true from a lost event until one is sent with none left waiting.
	losing bool
}

func (r *Reporter) queuePost(e event.Event) {
	if r.config.Hook == nil {
		return
	}
	if len(r.unposted) == maxUnposted {
		r.unposted = r.unposted[1:]
		r.lose("dropped", "the receiver is too slow")
	}
	r.unposted = append(r.unposted, e)
}

// forwardRequests posts what the command line has added to the record since the last read.
func (r *Reporter) forwardRequests(stored record.Record) {
	if r.config.Hook == nil {
		return
	}
	for _, e := range stored.Events() {
		if e.By == "" || slices.Contains(r.requests, e) {
			continue
		}
		r.requests = append(r.requests[max(0, len(r.requests)+1-2*record.MaxEvents):], e)
		if r.lastRead != nil && !r.silent() {
			e.Pool, e.By, e.Why = r.pool, r.clean(e.By), r.clean(e.Why)
			r.queuePost(e)
		}
	}
}

func (r *Reporter) startPosting() {
	if r.posting == nil && len(r.unposted) > 0 {
		r.posting = make(chan struct{})
		r.background.Go(func() {
			for r.postNext() {
			}
		})
	}
}

// postNext sends one event at a time, so that they arrive in order.
func (r *Reporter) postNext() (more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ctx, hook := r.ctx, r.config.Hook
	if len(r.unposted) == 0 || hook == nil || r.silent() {
		close(r.posting)
		r.posting, r.unposted = nil, nil
		return false
	}
	e := r.unposted[0]
	r.unposted = r.unposted[1:]
	err := func() error {
		r.mu.Unlock()
		defer r.mu.Lock()
		return hook.Post(ctx, e)
	}()
	if err == nil {
		r.losing = r.losing && len(r.unposted) > 0
		r.metrics.WebhookEvent(r.pool, "sent")
	} else if ctx.Err() == nil {
		r.lose("failed", err.Error())
	}
	return true
}

func (r *Reporter) lose(outcome, why string) {
	r.metrics.WebhookEvent(r.pool, outcome)
	if !r.losing {
		r.background.Log.Warn("an event did not reach webhook_url", "why", why)
	}
	r.losing = true
}
