package lifecycle

import (
	"errors"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/memory"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report"
)

// Report says how a scale-out or scale-in has ended, and returns err.
func (r *Runner) Report(d memory.Direction, err error) error {
	what := map[memory.Direction]report.Activity{memory.Out: report.ScaleOut, memory.In: report.ScaleIn}[d]
	if h, is := errors.AsType[hindered](err); is {
		r.report.Hindered(what, h.servers)
		return err
	}
	outcome := r.memory.Failures.Scaling(d)
	switch {
	case err == nil:
		outcome = memory.Backoff{}
	case outcome.Active():
	case isNoOp(err) && d == memory.In:
		outcome = memory.Backoff{} // the policy itself keeps the servers
	default:
		outcome = memory.Backoff{Why: err.Error()}
	}
	r.report.Scaled(what, outcome.Why, outcome.Until)
	return err
}

func (l *launch) activity() report.Activity {
	if l.request.Marks.Replaces != "" {
		return report.Replace
	}
	return report.ScaleOut
}

func (l *launch) event(kind event.Kind, reason, why string) event.Event {
	offer := l.request.Offer
	return event.Event{Kind: kind, Server: l.request.Name, ServerID: l.ref.ID, Zone: offer.Zone, Size: offer.SizeName, Reason: reason, Why: why}
}

// event names the node too, since that is all that a person may still know of a server once it has been purged.
func (m *removal) event(kind event.Kind, why string) event.Event {
	e := event.Event{Kind: kind, Server: m.progress.Name, ServerID: m.ref.ID, NodeID: m.nodeID(), Reason: m.claim.Reason, Why: why}
	if m.node != nil && m.node.Name != e.Server {
		e.Node = m.node.Name
	}
	return e
}
