package state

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

func stuckInitializing(p *Pool, m *Server) bool {
	tooLong := func(since time.Time) bool { return !since.IsZero() && p.Now.Sub(since) > p.Policy.JoinTimeout }
	return m.initializingAgain() && (tooLong(m.Node.StatusSince) || tooLong(m.Memory.AilingSince))
}

// LaunchHasFailed reports whether the instance is in error and shows no sign of ever having run.
func LaunchHasFailed(instance *cloud.Instance) bool {
	return instance.State == cloud.Errored && instance.NeverRan && instance.Marks.Node == ""
}

func phaseOf(p *Pool, m *Server) (Phase, string) {
	ignored := slices.ContainsFunc(p.Agent.IgnoredStates, func(s string) bool { return strings.EqualFold(s, m.CloudState) })
	if !m.Underway.On() && !ignored && m.State != cloud.Deleting && IsForeign(p, m) {
		return Foreign, m.ForeignText()
	}
	if m.RetiringFor = retiringFor(p, m); m.RetiringFor != "" {
		return Retiring, string(m.RetiringFor)
	}
	switch {
	case m.State == cloud.Deleting:
		return Retiring, "it is being deleted"
	case LaunchHasFailed(m.Instance) && m.Node == nil && (m.Marks.Launch != "" || !ignored):
		return Failed, "its launch failed"
	case ignored:
		return Ignored, "its state " + m.CloudState + " is in ignored_states"
	case m.PoweredOff():
		return Unhealthy, "it is stopped"
	case m.State == cloud.Errored:
		return Unhealthy, "it is in error"
	case m.Collected():
		return Unhealthy, "its node went down, and Nomad has collected it"
	case m.Node == nil && m.Marks.Node != "":
		return Unhealthy, "Nomad does not know its node"
	case m.Node != nil && (m.Node.Status == drain.Down || m.Node.Status == drain.Disconnected):
		return Unhealthy, "its node is " + string(m.Node.Status)
	case stuckInitializing(p, m):
		return Unhealthy, fmt.Sprintf("its node has been initializing again for over %s", p.Policy.JoinTimeout)
	case overdue(p, m):
		return Unhealthy, fmt.Sprintf("it has not joined within %s", p.Policy.JoinTimeout)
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

func retiringFor(p *Pool, m *Server) Reason {
	if m.Underway.On() {
		return m.Underway.Reason
	}
	if Claimed(m.Node, p.Policy.Pool.Name, m.ID) {
		return Reason(m.Node.LastDrain.Claim.Reason)
	}
	if RemovalInForce(m.Instance, m.Node, p.Policy.Pool.Name) {
		return Reason(m.Marks.Retiring)
	}
	// The mark alone may be stale, so it binds only a server that can be running nothing.
	if m.Node == nil && m.PoweredOff() && m.Marks.Retiring != markUndone && ShownOurs(p, m) {
		return Reason(m.Marks.Retiring)
	}
	return ""
}

// overdue is true for a server that has never been ready, and is out of time.
func overdue(p *Pool, m *Server) bool {
	unjoined := m.Marks.Node == "" && (m.Node == nil || m.Node.Status == drain.Initializing)
	return unjoined && p.OlderThan(m, p.Policy.JoinTimeout)
}

func neverJoined(p *Pool, m *Server) bool {
	return m.Phase == Unhealthy && m.Marks.Launch != "" && overdue(p, m) && !m.PoweredOff() && m.State != cloud.Errored
}
