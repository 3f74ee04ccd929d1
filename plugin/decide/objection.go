package decide

import (
	"cmp"
	"fmt"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const runsAutoscaler = "the autoscaler runs on it"

// Objection says why the server is not to be picked, and whether that is a doubt that someone should clear up.
func Objection(p *state.Pool, m *state.Server, reason state.Reason) (why string, doubt bool) {
	if why := keptByChoice(p, m, reason); why != "" {
		return why, false
	}
	// The harm to a live node's work may pass, and is judged with its room.
	if !m.HasLiveNode() {
		if why := Harm(p, m, reason); why != "" {
			return why, false
		}
	}
	why = WhyUnsafe(p, m)
	return why, why != ""
}

func keptByChoice(p *state.Pool, m *state.Server, reason state.Reason) string {
	if why := ServerObjection(m.Instance); why != "" {
		return why
	}
	if until := m.SparedUntil; until.After(p.Now) && (setbackOf(p, m) == "" || motiveOf(m, reason, false) != state.ByForce) {
		return cmp.Or(setbackOf(p, m), "its last removal was vetoed or refused, so it is spared for an hour")
	}
	if p.OwnHost.Is(m) {
		return runsAutoscaler
	}
	if staysStopped(p, m) && m.Asked == "" {
		return stoppedText
	}
	if why := cmp.Or(justKept(p, m), lastWorkObjection(p, m, reason)); why != "" || m.Node == nil {
		return why
	}
	if why := NodeObjection(m.Node.Meta); why != "" {
		return why
	}
	allocations := p.Allocations(m)
	switch {
	case m.Node.ID == p.OwnNode:
		return runsAutoscaler
	case state.ClaimToUndo(m.Node, p.Name, m.ID) != nil:
		return "an earlier removal of it is not yet finished or undone"
	case m.Node.Draining():
		return "someone else is draining it"
	case reason == state.Repair && m.PoweredOff() && !m.Node.Eligible && !state.SelfDrained(m.Node):
		return "someone else made it ineligible"
	case !m.Node.Eligible && m.Node.Alive() && !reason.IsRequest() && (!p.Policy.IgnoreIneligible || reason != state.ScaleIn):
		return "someone else made it ineligible"
	case m.Node.Status == drain.Disconnected && !partitioned(p, m) && len(Awaited(allocations, p.Policy)) > 0:
		return "its node is disconnected, so its allocations cannot be seen to stop"
	}
	for i := range allocations {
		a := &allocations[i]
		if job := p.Work.Jobs[a.Job]; job != nil && job.Protected && !a.Stopping {
			return protectedJob(a.Job)
		} else if job != nil && job.Unreadable != "" && !a.Stopping {
			return "it runs a job that may protect it: " + job.Unreadable
		}
	}
	return WorkObjection(allocations, p.Policy, reason)
}

func justKept(p *state.Pool, m *state.Server) string {
	if !m.Memory.Kept.Active(p.Now) {
		return ""
	}
	return m.Memory.Kept.Why
}

// setbackOf says why the server is spared, if we gave its drain up, or "".
func setbackOf(p *state.Pool, m *state.Server) string {
	if why := m.Memory.Setback; why != "" && m.SparedUntil.After(p.Now) {
		return fmt.Sprintf("its last removal was given up, because %s; it is tried again after %s", why, state.Clock(m.SparedUntil))
	}
	return ""
}

// keptByWork reports whether the Objection to the server is about its work, and not anybody's choice.
func keptByWork(p *state.Pool, m *state.Server, reason state.Reason, objection string) bool {
	return objection != "" && (objection == setbackOf(p, m) || objection == Harm(p, m, reason))
}

// lastWorkObjection keeps a node's protection through a reboot, in which Nomad gives its allocations up as lost.
func lastWorkObjection(p *state.Pool, m *state.Server, reason state.Reason) string {
	var why string
	switch {
	case !downLately(p, m):
	case m.Node == nil && m.Marks.DownProtected:
		why = "its last work protects it"
	case m.Node != nil && p.Work != nil:
		why = WorkObjection(p.Work.Last[m.Node.ID], p.Policy, reason)
	}
	if why == "" {
		return ""
	}
	return why + "; its node is down, so that holds until " + state.Clock(p.DownSince(m).Add(p.Policy.UnhealthyTimeout))
}
