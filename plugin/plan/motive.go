package plan

import (
	"cmp"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Motive is who wants a removal, which decides what it may cost the work.
type Motive int

// The motives.
const (
	// ForPolicy is the agent's count, max, drift, age and repair.
	ForPolicy Motive = iota
	// ForMoney is consolidation, and a cheaper size.
	ForMoney
	// ForPerson is retire, replace and empty, and ByForce is those with -force.
	ForPerson
	ByForce
)

// worstAccepted is the table of docs/safety.md. To accept Unfinished is to drain the node, and wait for its batch work.
var worstAccepted = [...]Rating{
	ForMoney:  SafeMove,
	ForPolicy: Unfinished,
	ForPerson: Unfinished,
	ByForce:   Data,
}

// Refusal says why a removal with this impact may not go on, and what would let it. It is empty if it may.
func (m Motive) Refusal(impact Impact) string {
	if impact.Rating <= worstAccepted[m] || impact.Consented {
		return ""
	}
	return m.refusalFor(impact.Why + "; " + impact.Fix)
}

func (m Motive) refusalFor(text string) string {
	switch m {
	case ForPerson:
		return text + "; -force accepts the loss"
	case ForPolicy:
		return text + "; retire -force accepts the loss"
	}
	return text
}

// MotiveOf returns the motive that a drain's claim records. One of a release that recorded none is the policy's or a person's.
func MotiveOf(claim drain.Claim) Motive {
	switch {
	case claim.Forced:
		return ByForce
	case claim.Saving:
		return ForMoney
	case Reason(claim.Reason).asked():
		return ForPerson
	}
	return ForPolicy
}

// motive returns that of removing the server for this reason. A scale-in that picks a server which a person has asked
// to go is theirs. One of a pool that is sized by demand only saves money, unless the agent wants fewer than the work needs.
func (p *Pool) motive(m *Member, reason Reason) Motive {
	asked := reason.asked() || reason == ScaleIn && p.Asked(m) != ""
	switch {
	case asked && p.forced(m):
		return ByForce
	case asked:
		return ForPerson
	case reason == Cheaper || reason == ScaleIn && p.policy.Demand.On && (p.release == nil || p.release.Unneeded[m.ID]):
		return ForMoney
	}
	return ForPolicy
}

// Impact rates the server. Without Work, only what its node and its marks show is known.
func (p *Pool) Impact(m *Member, reason Reason) (impact Impact) {
	work := cmp.Or(p.work, noWork)
	rater := Rater{Work: work, Writers: work.Writers, Policy: p.policy, Reason: reason}
	switch {
	case m.hasLiveNode():
		return rater.Rate(m.Node, p.Allocations(m))
	case m.Node != nil:
		impact = rater.Rate(m.Node, work.Last[m.Node.ID])
	}
	// Without the mark, which a server in error does not take, only a process that rated its node knows what that held.
	// A running one is in Doubt, if it is marked with its node.
	dead := m.State == cloud.Errored || m.poweredOff()
	joined := m.Marks.Node != "" && dead || m.Marks.Node == "" && p.memory.Joined[m.ID]
	unrated := joined && m.Node == nil && m.Marks.Down.IsZero() && !p.memory.RatedDown[m.ID]
	switch {
	case impact.Rating == Data:
	case m.Marks.DownData || p.memory.DownData[m.ID]:
		return Impact{Rating: Data, Why: "its node held a host volume or a sticky disk when it went down", Fix: "bring the node back"}
	case unrated && m.RetiringFor == "":
		return Impact{Rating: Data, Why: "Nomad has forgotten its node, which may have held data", Fix: "delete it by hand"}
	}
	return impact
}

// RateDown reports whether the server's node is down and its last work has been read, and whether it holds data.
func (p *Pool) RateDown(m *Member) (rated, data bool) {
	if m.Node == nil || m.Node.Alive() || p.work == nil {
		return false, false
	}
	_, rated = p.work.Last[m.Node.ID]
	return rated, rated && p.Impact(m, Repair).Rating == Data
}

var noWork = new(Work)

// Harm says what removing the server for this reason would cost its work, if the table does not accept that, or "".
func (p *Pool) Harm(m *Member, reason Reason) string {
	return p.motive(m, reason).Refusal(p.Impact(m, reason))
}
