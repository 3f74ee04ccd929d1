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

func stuckInitializing(p *Pool, s *Server) bool {
	tooLong := func(since time.Time) bool { return !since.IsZero() && p.Now.Sub(since) > p.Policy.JoinTimeout }
	return s.initializingAgain() && (tooLong(s.Node.StatusSince) || tooLong(s.Memory.AilingSince))
}

// LaunchHasFailed reports whether the instance is in error and shows no sign of ever having run.
func LaunchHasFailed(instance *cloud.Instance) bool {
	return instance.State == cloud.Errored && instance.NeverRan && instance.Marks.Node == ""
}

func phaseOf(p *Pool, s *Server) (Phase, string) {
	ignored := slices.ContainsFunc(p.Agent.IgnoredStates, func(name string) bool { return strings.EqualFold(name, s.CloudState) })
	if !s.Underway.On() && !ignored && s.State != cloud.Deleting && IsForeign(p, s) {
		return Foreign, s.ForeignText()
	}
	if s.RetiringFor = retiringFor(p, s); s.RetiringFor != "" {
		return Retiring, string(s.RetiringFor)
	}
	switch {
	case s.State == cloud.Deleting:
		return Retiring, "it is being deleted"
	case LaunchHasFailed(s.Instance) && s.Node == nil && (s.Marks.Launch != "" || !ignored):
		return Failed, "its launch failed"
	case ignored:
		return Ignored, "its state " + s.CloudState + " is in ignored_states"
	case s.PoweredOff():
		return Unhealthy, "it is stopped"
	case s.State == cloud.Errored:
		return Unhealthy, "it is in error"
	case s.Collected():
		return Unhealthy, "its node went down, and Nomad has collected it"
	case s.Node == nil && s.Marks.Node != "":
		return Unhealthy, "Nomad does not know its node"
	case s.Node != nil && (s.Node.Status == drain.Down || s.Node.Status == drain.Disconnected):
		return Unhealthy, "its node is " + string(s.Node.Status)
	case stuckInitializing(p, s):
		return Unhealthy, fmt.Sprintf("its node has been initializing again for over %s", p.Policy.JoinTimeout)
	case overdue(p, s):
		return Unhealthy, fmt.Sprintf("it has not joined within %s", p.Policy.JoinTimeout)
	case s.State == cloud.Building && s.Node == nil:
		return Booting, "the cloud is building it"
	case s.Node == nil:
		return Booting, "it has not joined yet"
	case s.Node.Status != drain.Ready:
		return Booting, "its node is " + string(s.Node.Status)
	case s.Node.Draining():
		return Held, "someone else is draining it"
	case s.Node.JoinedIneligible:
		return Held, "its node joined ineligible, and nothing has made it eligible"
	case !s.Node.Eligible:
		return Held, "someone else made it ineligible"
	}
	return Serving, ""
}

func retiringFor(p *Pool, s *Server) Reason {
	if s.Underway.On() {
		return s.Underway.Reason
	}
	if Claimed(s.Node, p.Policy.Pool.Name, s.ID) {
		return Reason(s.Node.LastDrain.Claim.Reason)
	}
	if RemovalInForce(s.Instance, s.Node, p.Policy.Pool.Name) {
		return Reason(s.Marks.Retiring)
	}
	// The mark alone may be stale, so it binds only a server that can be running nothing.
	if s.Node == nil && s.PoweredOff() && s.Marks.Retiring != markUndone && ShownOurs(p, s) {
		return Reason(s.Marks.Retiring)
	}
	return ""
}

// overdue is true for a server that has never been ready, and is out of time.
func overdue(p *Pool, s *Server) bool {
	unjoined := s.Marks.Node == "" && (s.Node == nil || s.Node.Status == drain.Initializing)
	return unjoined && p.OlderThan(s, p.Policy.JoinTimeout)
}

func neverJoined(p *Pool, s *Server) bool {
	return s.Phase == Unhealthy && s.Marks.Launch != "" && overdue(p, s) && !s.PoweredOff() && s.State != cloud.Errored
}
