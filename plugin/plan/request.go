package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// The reasons that a person gives. The first two are also the values of a server's Request mark.
const (
	ReplaceAsked Reason = "replace"
	RetireAsked  Reason = "retire"
	EmptyAsked   Reason = "empty"
)

func (r Reason) asked() bool { return r == ReplaceAsked || r == RetireAsked || r == EmptyAsked }

func (r Reason) askedText() string { return "someone ran the command " + string(r) }

// Asked returns what a person has asked to become of the server, or "".
func (p *Pool) Asked(m *Member) Reason {
	switch request := Reason(m.Marks.Request); {
	case m.Phase == Foreign && (request != RetireAsked || !p.forced(m)):
		return ""
	case p.Hold().Kind == HeldEmpty && m.Phase != Foreign:
		return EmptyAsked
	case (request == ReplaceAsked || request == RetireAsked) && p.UnrecordedVeto(m).IsZero():
		return request
	}
	return ""
}

// UnrecordedVeto returns the sparing that the server's mark lacks after a veto of our drain, or zero if it lacks none.
// A request beside such a veto is the one that it withdrew: the server was locked or in error, and took no marks.
// So whoever makes a new request writes this sparing with it.
func (p *Pool) UnrecordedVeto(m *Member) time.Time {
	pool := p.policy.Pool.Name
	if claimOn(m.Node, pool, m.ID) == nil || !Vetoed(m.Instance, m.Node, pool) || m.Marks.SparedUntil.After(m.Node.LastDrain.Started) {
		return time.Time{}
	}
	return later(p.SparedUntil(m), SparingEnd(m.Node.LastDrain.Started))
}

// retireAsked retires the servers that are to go with no successor, and returns them.
func (r *replacer) retireAsked() map[*Member]bool {
	asked := keep(r.Members, func(m *Member) bool {
		reason := r.Asked(m)
		return (m.Phase.Counted() || m.Phase == SetAside || m.Phase == Foreign) && (reason == RetireAsked || reason == EmptyAsked)
	})
	// The idle go first, or work would move onto them, only to move again.
	asked = append(keep(asked, r.idle), keep(asked, func(m *Member) bool { return !r.idle(m) })...)
	retired := map[*Member]bool{}
	for _, m := range asked {
		reason := r.Asked(m)
		objection, _ := r.Objection(m, reason)
		if objection == "" && m.hasLiveNode() && r.drainSlots <= 0 {
			r.hold(m, "retiring waits for room under max_concurrent_drains, or for a delete to succeed")
			continue
		}
		if r.keptByWork(m, reason, objection) {
			r.hinder(m, objection)
		}
		if objection == "" {
			objection = r.admitNow(m, reason)
		}
		if objection != "" {
			r.hold(m, fmt.Sprintf("%s is not retired yet, because %s", m.Name, objection))
			continue
		}
		r.retire(m, reason, reason.askedText(), nil)
		retired[m] = true
	}
	return retired
}

func (p *Pool) idle(m *Member) bool { return Idle(p.Allocations(m)) }

// inLine returns the servers that may get a successor: the sick, then those that a person named, then the oldest.
func (p *Pool) inLine(retired map[*Member]bool) []*Member {
	var sick, named, rest []*Member
	for _, m := range p.Members {
		switch asked := p.Asked(m); {
		case retired[m] || !m.Phase.Counted():
		case m.Phase == Unhealthy:
			sick = append(sick, m)
		case asked == ReplaceAsked:
			named = append(named, m)
		case m.Phase == Serving && asked == "":
			rest = append(rest, m)
		}
	}
	return slices.Concat(sick, named, rest)
}

// RequestStage says how far a request has come.
type RequestStage string

// The stages.
const (
	// RequestDue waits only for the plugin's next look.
	RequestDue      RequestStage = "due"
	RequestUnderway RequestStage = "underway"
	RequestWaiting  RequestStage = "waiting"
)

// Progress says what happens now to a server that has been Asked to go, or why nothing does.
// next is the result of Replace, made with the Recipe and the Work.
func (p *Pool) Progress(m *Member, next Plan) (RequestStage, string) {
	launch := slices.IndexFunc(next.Launch, func(l Placement) bool { return l.Replaces == m })
	spared := slices.IndexFunc(next.Spared, func(s Spared) bool { return s.Member == m })
	retires := func(m *Member) bool {
		return slices.ContainsFunc(next.Retire, func(r Retirement) bool { return r.Member == m })
	}
	switch {
	case m.Phase == Retiring:
		return RequestUnderway, p.removalText(m)
	case p.policy.DryRun:
		return RequestWaiting, "the policy is a dry run; but an agent that started before dry-run was set goes ahead"
	case !p.Hold().MayRemove():
		return RequestWaiting, p.Hold().String()
	case m.Phase == Ignored:
		return RequestWaiting, m.Detail
	case m.Phase == Failed:
		return RequestWaiting, cmp.Or(ServerObjection(m.Instance), p.WhyUnsafe(m), "it is removed as a failed launch")
	case retires(m) && m.hasLiveNode():
		return RequestDue, "its node is to be drained, and the server deleted"
	case retires(m):
		return RequestDue, "it has no live node, and is to be deleted"
	case launch >= 0:
		return RequestDue, "a successor is to be launched first: " + Describe(next.Launch[launch].Offer)
	case spared >= 0:
		return RequestWaiting, next.Spared[spared].Why
	case next.heldBy[m.ID] != "":
		return RequestWaiting, next.heldBy[m.ID]
	case m.Successor != nil:
		return p.successorProgress(m, retires(m.Successor))
	case m.Predecessor != nil:
		return RequestWaiting, "it has yet to take the place of " + m.Predecessor.Name
	case p.recipe == nil:
		return RequestWaiting, "no successor can be planned, since the policy's names or its template do not resolve"
	}
	return RequestWaiting, "it waits for its turn under replace_budget"
}

func (p *Pool) successorProgress(m *Member, dropped bool) (RequestStage, string) {
	objection, _ := p.Objection(m, p.Asked(m))
	shortcoming := p.shortcoming(m, m.Successor)
	switch {
	case objection != "":
		return RequestWaiting, objection
	case dropped:
		return RequestWaiting, fmt.Sprintf("successor %s is of no use, and is to be removed: %s", m.Successor.Name, cmp.Or(shortcoming, "it made no room"))
	}
	return RequestUnderway, fmt.Sprintf("successor %s is on its way: %s", m.Successor.Name, shortcoming)
}

func (p *Pool) removalText(m *Member) string {
	switch left := len(Awaited(p.Allocations(m), p.policy)); {
	case m.State == cloud.Deleting:
		return "it is being deleted"
	case m.poweredOff() || !m.hasLiveNode():
		return "it is out of service, and about to be deleted"
	case m.Node.Draining() && m.Node.LastDrain.Cordoned:
		return "its node takes no new work, and waits for its batch work to end"
	case left > 0:
		return fmt.Sprintf("its node is draining; allocations left: %d", left)
	}
	return "its node is draining"
}
