package decide

import (
	"cmp"
	"fmt"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const runsAutoscaler = "the autoscaler runs on it"

// Objection says why the server is not to be picked, and whether it is unsafe for a cause that someone should clear up.
func Objection(p *state.Pool, s *state.Server, reason state.Reason) (why string, unsafe bool) {
	if why := keptByChoice(p, s, reason); why != "" {
		return why, false
	}
	// The harm to a live node's work may pass, and is judged with its room.
	if !s.HasLiveNode() {
		if why := harm(p, s, reason); why != "" {
			return why, false
		}
	}
	why = WhyUnsafe(p, s)
	return why, why != ""
}

func sparedText(p *state.Pool, s *state.Server) string {
	return cmp.Or(setbackOf(p, s), "a person vetoed its last removal, or the cloud refused it, so it is spared for an hour")
}

func keptByChoice(p *state.Pool, s *state.Server, reason state.Reason) string {
	if why := ServerObjection(s.Instance); why != "" {
		return why
	}
	if until := s.SparedUntil; until.After(p.Now) && (setbackOf(p, s) == "" || motiveOf(s, reason, false) != state.ByForce) {
		return sparedText(p, s)
	}
	if p.OwnHost.Is(s) {
		return runsAutoscaler
	}
	if staysStopped(p, s) && s.Asked == "" {
		return stoppedText
	}
	if why := cmp.Or(justKept(p, s), lastWorkObjection(p, s, reason)); why != "" || s.Node == nil {
		return why
	}
	if why := NodeObjection(s.Node.Meta); why != "" {
		return why
	}
	allocations := p.Allocations(s)
	switch {
	case s.Node.ID == p.OwnNode:
		return runsAutoscaler
	case state.ClaimToUndo(s.Node, p.Name, s.ID) != nil:
		return "an earlier removal of it is not yet finished or undone"
	case s.Node.Draining():
		return "someone else is draining it"
	case reason == state.Repair && s.PoweredOff() && !s.Node.Eligible && !state.SelfDrained(s.Node):
		return "someone else made it ineligible"
	case !s.Node.Eligible && s.Node.Alive() && !reason.IsRequest() && (!p.Policy.IgnoreIneligible || reason != state.ScaleIn):
		return "someone else made it ineligible"
	case s.Node.Status == drain.Disconnected && !partitioned(p, s) && len(awaited(allocations, p.Policy)) > 0:
		return "its node is disconnected, so its allocations cannot be seen to stop"
	}
	if why, _ := protectingJob(p, s); why != "" {
		return why
	}
	return WorkObjection(allocations, p.Policy, reason)
}

func justKept(p *state.Pool, s *state.Server) string {
	if !s.Memory.GivenBack.Active(p.Now) {
		return ""
	}
	return s.Memory.GivenBack.Why
}

// setbackOf says why the server is spared, if we gave its drain up, or "".
func setbackOf(p *state.Pool, s *state.Server) string {
	if why := s.Memory.Setback; why != "" && s.SparedUntil.After(p.Now) {
		return fmt.Sprintf("its last removal was given up, because %s; it is tried again after %s", why, state.Clock(s.SparedUntil))
	}
	return ""
}

// keptByWork reports whether the Objection to the server is about its work, and not anybody's choice.
func keptByWork(p *state.Pool, s *state.Server, reason state.Reason, objection string) bool {
	return objection != "" && (objection == setbackOf(p, s) || objection == harm(p, s, reason))
}

// lastWorkObjection keeps a node's protection through a reboot, in which Nomad gives its allocations up as lost.
func lastWorkObjection(p *state.Pool, s *state.Server, reason state.Reason) string {
	var why string
	switch {
	case !downLately(p, s):
	case s.Node == nil && s.Marks.DownProtected:
		why = "its last work protects it"
	case s.Node != nil && p.Work != nil:
		why = WorkObjection(p.Work.Last[s.Node.ID], p.Policy, reason)
	}
	if why == "" {
		return ""
	}
	return why + "; its node is down, so that holds until " + state.Clock(p.DownSince(s).Add(p.Policy.UnhealthyTimeout))
}
