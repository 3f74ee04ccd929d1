package decide

import (
	"cmp"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// worstAccepted is the table of docs/safety.md. To accept Unfinished is to drain the node, and wait for its batch work.
var worstAccepted = [...]Rating{
	state.ForMoney:  SafeMove,
	state.ForPolicy: Unfinished,
	state.ForPerson: Unfinished,
	state.ByForce:   Data,
}

// Refusal says why a removal with this impact may not go on, and what would let it. It is empty if it may.
func Refusal(motive state.Motive, impact Impact) string {
	if impact.Rating <= worstAccepted[motive] || impact.Consented {
		return ""
	}
	return refusalFor(motive, impact.Why+"; "+impact.Fix)
}

func refusalFor(motive state.Motive, text string) string {
	switch motive {
	case state.ForPerson:
		return text + "; -force accepts the loss"
	case state.ForPolicy:
		return text + "; retire -force accepts the loss"
	}
	return text
}

// ClaimedMotive returns the motive that a drain's claim records. One of a release that recorded none is the policy's or a person's.
func ClaimedMotive(claim drain.Claim) state.Motive {
	switch {
	case claim.Forced:
		return state.ByForce
	case claim.Saving:
		return state.ForMoney
	case state.Reason(claim.Reason).IsRequest():
		return state.ForPerson
	}
	return state.ForPolicy
}

// motiveOf returns that of removing the server for this reason. A scale-in that picks a server which a person has asked
// to go is theirs. Any other is the policy's, unless it is only a saving.
func motiveOf(s *state.Server, reason state.Reason, saving bool) state.Motive {
	asked := reason.IsRequest() || reason == state.ScaleIn && s.Asked != ""
	switch {
	case asked && s.Forced:
		return state.ByForce
	case asked:
		return state.ForPerson
	case reason == state.Cheaper || reason == state.ScaleIn && saving:
		return state.ForMoney
	}
	return state.ForPolicy
}

// ImpactOf rates the server. Without Work, only what its node and its marks show is known.
func ImpactOf(p *state.Pool, s *state.Server, reason state.Reason) (impact Impact) {
	work := cmp.Or(p.Work, noWork)
	rater := Rater{Work: work, Writers: work.Writers, Policy: p.Policy, Reason: reason}
	switch {
	case s.HasLiveNode():
		return rater.Rate(s.Node, p.Allocations(s))
	case s.Node != nil:
		impact = rater.Rate(s.Node, work.Last[s.Node.ID])
	}
	// Without the mark, which a server in error does not take, only a process that rated its node knows what that held.
	// A running one is kept by WhyUnsafe, if it is marked with its node.
	dead := s.State == cloud.Errored || s.PoweredOff()
	joined := s.Marks.Node != "" && dead || s.Marks.Node == "" && s.Memory.Joined
	unrated := joined && s.Node == nil && s.Marks.Down.IsZero() && !s.Memory.RatedDown
	switch {
	case impact.Rating == Data:
	case s.Marks.DownData || s.Memory.DownData:
		return Impact{Rating: Data, Why: "its node held a host volume or a sticky disk when it went down", Fix: "bring the node back"}
	// The mark of a removal is no rating. Otherwise: the plugin dies in a drain, the node is given a volume, someone stops
	// the server, Nomad forgets the node, and the next process deletes it.
	case unrated && !s.Underway.Irrevocable:
		return Impact{Rating: Data, Why: "Nomad has forgotten its node, which may have held data", Fix: "delete it by hand"}
	}
	return impact
}

// rateDown returns a Plan's RatedDown.
func rateDown(p *state.Pool) map[string]bool {
	if p.Work == nil || len(p.Work.Last) == 0 {
		return nil
	}
	rated := map[string]bool{}
	for _, s := range p.Servers {
		if _, read := p.Work.Last[s.NodeID()]; read && !s.HasLiveNode() {
			rated[s.ID] = ImpactOf(p, s, state.Repair).Rating == Data
		}
	}
	return rated
}

var noWork = new(state.Work)

// harm says what removing the server for this reason would cost its work, if the table does not accept that, or "".
func harm(p *state.Pool, s *state.Server, reason state.Reason) string {
	return Refusal(motiveOf(s, reason, false), ImpactOf(p, s, reason))
}
