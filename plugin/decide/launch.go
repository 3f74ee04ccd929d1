package decide

import (
	"context"
	"errors"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// Blame is what a failed launch counts against.
type Blame int

// A zone that is blamed is used last. An offer that is blamed is not used until it has cooled down.
const (
	BlameNothing Blame = iota
	BlameZone
	BlameOffer
)

// JudgeFault returns a failed launch's outcome, as the metrics name it, and what it counts against.
func JudgeFault(fault error) (outcome string, blame Blame) {
	switch {
	case errors.Is(fault, cloud.ErrQuota):
		return "quota", BlameNothing
	case errors.Is(fault, cloud.ErrNoCapacity):
		return "no_capacity", BlameOffer
	case errors.Is(fault, cloud.ErrTransient) || errors.Is(fault, context.DeadlineExceeded):
		return "failed", BlameZone
	}
	return "failed", BlameOffer
}

// VerdictOnLaunch counts a successor's failed launch against the rollout. A lack of room says nothing against the image.
func VerdictOnLaunch(ref cloud.Ref, marks cloud.Marks, fault error) *state.Verdict {
	if !marks.Succeeds() || errors.Is(fault, cloud.ErrNoCapacity) || errors.Is(fault, cloud.ErrQuota) {
		return nil
	}
	return &state.Verdict{ServerID: ref.ID, Revision: marks.Revision, Failed: true}
}

// NeedsAttach reports whether the instance is new, and ready for what it still lacks.
func NeedsAttach(instance *cloud.Instance) bool {
	return instance.Marks.Unattached && (instance.State == cloud.Running || instance.AwaitsAttach)
}

// Unjoined returns those of the servers that have no ready node, and names those of them that have no prospect of one.
func Unjoined(p *state.Pool, serverIDs []string) (unjoined, hopeless []string) {
	for _, id := range serverIDs {
		switch s := p.Server(id); {
		case s == nil:
			hopeless = append(hopeless, id+" (it is gone)")
		case s.Node != nil && s.Node.Status == drain.Ready:
			continue
		case s.Phase != state.Booting:
			hopeless = append(hopeless, s.Name+" ("+s.Detail+")")
		}
		unjoined = append(unjoined, id)
	}
	return unjoined, hopeless
}

// hasServed reports whether the server is marked as joined, has been given work, or may have served unseen. Its launch has
// then not failed. Otherwise: it joins while the plugin is away, is down when the plugin returns, and so gets no mark.
func hasServed(p *state.Pool, s *state.Server) bool {
	joinedLongAgo := s.Node != nil && !s.Node.FirstSeen.IsZero() && p.Now.Sub(s.Node.FirstSeen) > p.Policy.JoinTimeout
	return s.Marks.Node != "" || joinedLongAgo || !state.Idle(p.Allocations(s))
}

// discardFailedLaunch removes a new server that is of no use. It passes the same checks as any other removal.
func discardFailedLaunch(d *planner) {
	s := d.Server(d.goal.FailedLaunch.ServerID)
	if s == nil || s.Node != nil && d.needsWork() {
		return
	}
	objection, _ := Objection(d.Pool, s, state.LaunchFailed)
	switch {
	case s.Underway.Returning:
		// Otherwise: its removal has ended since the reading began, and a new one would begin unchecked.
		objection = "it has just been given back"
	case s.Phase == state.Retiring:
		objection = ""
	case objection != "":
	case hasServed(d.Pool, s):
		objection = "it has begun to serve"
	case s.HasLiveNode() && d.drainSlots <= 0:
		objection = "there is no room under max_concurrent_drains"
	default:
		objection = d.admit(s, state.LaunchFailed)
	}
	if objection != "" {
		d.plan.PassedOver = append(d.plan.PassedOver, state.PassedOver{Server: s, Why: objection})
		return
	}
	d.plan.Remove = append(d.plan.Remove, removalOf(d.Pool, s, state.LaunchFailed, d.goal.FailedLaunch.Why))
}
