package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Phase is where a server stands, from the cloud's state and its node.
type Phase string

// The phases. The first that fits wins.
const (
	Foreign   Phase = "foreign"
	Retiring  Phase = "retiring"
	Failed    Phase = "failed"
	Ignored   Phase = "ignored"
	SetAside  Phase = "set-aside"
	Unhealthy Phase = "unhealthy"
	Booting   Phase = "booting"
	Held      Phase = "held"
	Serving   Phase = "serving"
)

// Phases returns them all, in order.
func Phases() []Phase {
	return []Phase{Foreign, Retiring, Failed, Ignored, SetAside, Unhealthy, Booting, Held, Serving}
}

// Counted reports whether a server in this phase is part of the pool's count.
func (p Phase) Counted() bool { return p == Serving || p == Held || p == Booting || p == Unhealthy }

// Member is a server of the pool, with what we make of it.
type Member struct {
	*cloud.Instance
	Node  *drain.Node // nil if none is known to be its own
	Phase Phase
	// Detail says more about the phase, for people.
	Detail string
	// RetiringFor is set while we are retiring it.
	RetiringFor Reason
	// Drift says how it differs from the policy. It is empty without a Recipe.
	Drift []string
	// Predecessor and Successor link two counted servers that count as one.
	Predecessor, Successor *Member

	// lookalike is a live node that may run on this server, and that is not known to be any server's.
	lookalike *drain.Node
}

func (m *Member) hasLiveNode() bool { return m.Node != nil && m.Node.Alive() }

func (m *Member) poweredOff() bool { return m.State == cloud.Stopped || m.State == cloud.Stopping }

// doomed is true if the server's node will take no more work, whatever Nomad says of it.
func (m *Member) doomed() bool { return m.Phase == Retiring || m.poweredOff() }

// collected is true if the server's node was seen down, and Nomad has since forgotten it.
func (m *Member) collected() bool { return m.Node == nil && !m.Marks.Down.IsZero() }

// Ailing reports whether the server is unhealthy, or will be if it stays as it is.
func (m *Member) Ailing() bool {
	return m.Phase == Unhealthy || m.Phase == SetAside || m.initializingAgain()
}

func (m *Member) initializingAgain() bool {
	return m.Marks.Node != "" && m.Node != nil && m.Node.Status == drain.Initializing
}

func (p *Pool) stuckInitializing(m *Member) bool {
	tooLong := func(since time.Time) bool { return !since.IsZero() && p.now.Sub(since) > p.policy.JoinTimeout }
	return m.initializingAgain() && (tooLong(m.Node.StatusSince) || tooLong(p.memory.UnhealthySince[m.ID]))
}

// LaunchHasFailed reports whether the instance is in error and shows no sign of ever having run.
func LaunchHasFailed(instance *cloud.Instance) bool {
	return instance.State == cloud.Errored && instance.NeverRan && instance.Marks.Node == ""
}

func (p *Pool) phaseOf(m *Member) (Phase, string) {
	ignored := slices.ContainsFunc(p.agent.IgnoredStates, func(s string) bool { return strings.EqualFold(s, m.CloudState) })
	if _, underway := p.memory.Underway[m.ID]; !underway && !ignored && m.State != cloud.Deleting && p.foreign(m) {
		return Foreign, m.foreignText()
	}
	if m.RetiringFor = p.retiringFor(m); m.RetiringFor != "" {
		return Retiring, string(m.RetiringFor)
	}
	switch {
	case m.State == cloud.Deleting:
		return Retiring, "it is being deleted"
	case LaunchHasFailed(m.Instance) && m.Node == nil && (m.Marks.Launch != "" || !ignored):
		return Failed, "its launch failed"
	case ignored:
		return Ignored, "its state " + m.CloudState + " is in ignored_states"
	case m.poweredOff():
		return Unhealthy, "it is stopped"
	case m.State == cloud.Errored:
		return Unhealthy, "it is in error"
	case m.collected():
		return Unhealthy, "its node went down, and Nomad has collected it"
	case m.Node == nil && m.Marks.Node != "":
		return Unhealthy, "Nomad does not know its node"
	case m.Node != nil && (m.Node.Status == drain.Down || m.Node.Status == drain.Disconnected):
		return Unhealthy, "its node is " + string(m.Node.Status)
	case p.stuckInitializing(m):
		return Unhealthy, fmt.Sprintf("its node has been initializing again for over %s", p.policy.JoinTimeout)
	case p.overdue(m):
		return Unhealthy, fmt.Sprintf("it has not joined within %s", p.policy.JoinTimeout)
	case m.State == cloud.Building && m.Node == nil:
		return Booting, "the cloud is building it"
	case m.Node == nil:
		return Booting, "it has not joined yet"
	case m.Node.Status != drain.Ready:
		return Booting, "its node is " + string(m.Node.Status)
	case m.Node.Draining():
		return Held, "someone else is draining it"
	case !m.Node.Eligible:
		return Held, "someone else made it ineligible"
	}
	return Serving, ""
}

func (p *Pool) retiringFor(m *Member) Reason {
	if underway, ok := p.memory.Underway[m.ID]; ok {
		return underway.Reason
	}
	if Claimed(m.Node, p.policy.Pool.Name, m.ID) {
		return Reason(m.Node.LastDrain.Claim.Reason)
	}
	if RemovalInForce(m.Instance, m.Node, p.policy.Pool.Name) {
		return Reason(m.Marks.Retiring)
	}
	// The mark alone may be stale, so it binds only a server that can be running nothing.
	if m.Node == nil && m.poweredOff() && m.Marks.Retiring != markUndone && p.shownOurs(m) {
		return Reason(m.Marks.Retiring)
	}
	return ""
}

// overdue is true for a server that has never been ready, and is out of time.
func (p *Pool) overdue(m *Member) bool {
	unjoined := m.Marks.Node == "" && (m.Node == nil || m.Node.Status == drain.Initializing)
	return unjoined && p.olderThan(m, p.policy.JoinTimeout)
}

// NeverJoined reports whether we launched the server, and it runs, and has had its time to join.
func (p *Pool) NeverJoined(m *Member) bool {
	return m.Phase == Unhealthy && m.Marks.Launch != "" && p.overdue(m) && !m.poweredOff() && m.State != cloud.Errored
}
