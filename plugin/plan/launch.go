package plan

import (
	"context"
	"errors"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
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
func VerdictOnLaunch(ref cloud.Ref, marks cloud.Marks, fault error) *Verdict {
	if marks.Replaces == "" || errors.Is(fault, cloud.ErrNoCapacity) || errors.Is(fault, cloud.ErrQuota) {
		return nil
	}
	return &Verdict{ServerID: ref.ID, Revision: marks.Revision, Failed: true}
}

// NeedsAttach reports whether the instance is new, and ready for what it still lacks.
func NeedsAttach(instance *cloud.Instance) bool {
	return instance.Marks.Unattached && (instance.State == cloud.Running || instance.AwaitsAttach)
}

// Unjoined returns those of the servers that have no ready node, and names those of them that have no prospect of one.
func (p *Pool) Unjoined(serverIDs []string) (unjoined, hopeless []string) {
	for _, id := range serverIDs {
		switch m := p.byID[id]; {
		case m == nil:
			hopeless = append(hopeless, id+" (it is gone)")
		case m.Node != nil && m.Node.Status == drain.Ready:
			continue
		case m.Phase != Booting:
			hopeless = append(hopeless, m.Name+" ("+m.Detail+")")
		}
		unjoined = append(unjoined, id)
	}
	return unjoined, hopeless
}

// Discard plans the removal of a new server that is of no use. It passes the same checks as any other removal.
func (p *Pool) Discard(serverID, why string) (plan Plan) {
	m := p.byID[serverID]
	if m == nil {
		return plan
	}
	g := p.newLimits()
	objection, _ := p.Objection(m, LaunchFailed)
	switch {
	case m.Phase == Retiring:
		objection = ""
	case objection != "":
	case p.HasServed(m):
		objection = "it has begun to serve"
	case m.hasLiveNode() && g.drainSlots <= 0:
		objection = "there is no room under max_concurrent_drains"
	default:
		objection = g.admit(m, LaunchFailed)
	}
	if objection != "" {
		plan.Spared = []Spared{{m, objection}}
		return plan
	}
	plan.Retire = []Retirement{p.retirement(m, LaunchFailed, why)}
	plan.Unread = p.unread(plan)
	return plan
}

// HasServed reports whether the server is marked as joined, or has been given work. Its launch has then not failed.
func (p *Pool) HasServed(m *Member) bool { return m.Marks.Node != "" || !Idle(p.Allocations(m)) }
