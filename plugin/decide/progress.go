package decide

import (
	"cmp"
	"fmt"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// RequestStage says how far a request has come.
type RequestStage string

// The stages.
const (
	// RequestDue waits only for the plugin's next look.
	RequestDue      RequestStage = "due"
	RequestUnderway RequestStage = "underway"
	RequestWaiting  RequestStage = "waiting"
)

// ProgressOf says what happens now to a server that has been Asked to go, or why nothing does.
// The intents are those of the pool's upkeep, planned with the Recipe and the Work.
func ProgressOf(p *state.Pool, m *state.Server, intents map[string]state.Intent) (RequestStage, string) {
	next := intents[m.ID]
	switch {
	case m.Phase == state.Retiring:
		return RequestUnderway, removalText(p, m)
	case p.Policy.DryRun:
		return RequestWaiting, "the policy is a dry run; but an agent that started before dry-run was set goes ahead"
	case !p.Hold.MayRemove():
		return RequestWaiting, p.Hold.String()
	case m.Phase == state.Ignored:
		return RequestWaiting, m.Detail
	case m.Phase == state.Failed:
		return RequestWaiting, cmp.Or(ServerObjection(m.Instance), WhyUnsafe(p, m), "it is removed as a failed launch")
	case next.Removes && m.HasLiveNode():
		return RequestDue, "its node is to be drained, and the server deleted"
	case next.Removes:
		return RequestDue, "it has no live node, and is to be deleted"
	case next.Successor != nil:
		return RequestDue, "a successor is to be launched first: " + Describe(next.Successor.Offer)
	case next.PassesOver:
		return RequestWaiting, next.WhyPassedOver
	case next.DelayedBy != "":
		return RequestWaiting, next.DelayedBy
	case m.Successor != nil:
		return successorProgress(p, m, intents[m.Successor.ID].Removes)
	case m.Predecessor != nil:
		return RequestWaiting, "it has yet to take the place of " + m.Predecessor.Name
	case p.Recipe == nil:
		return RequestWaiting, "no successor can be planned, since the policy's names or its template do not resolve"
	}
	return RequestWaiting, "it waits for its turn under replace_budget"
}

func successorProgress(p *state.Pool, s *state.Server, dropped bool) (RequestStage, string) {
	objection, _ := Objection(p, s, s.Asked)
	shortcoming := shortcomingOf(p, s, s.Successor)
	switch {
	case objection != "":
		return RequestWaiting, objection
	case dropped:
		return RequestWaiting, fmt.Sprintf("successor %s is of no use, and is to be removed: %s", s.Successor.Name, cmp.Or(shortcoming, "it made no room"))
	}
	return RequestUnderway, fmt.Sprintf("successor %s is on its way: %s", s.Successor.Name, shortcoming)
}

func removalText(p *state.Pool, s *state.Server) string {
	switch left := len(awaited(p.Allocations(s), p.Policy)); {
	case s.State == cloud.Deleting:
		return "it is being deleted"
	case s.PoweredOff() || !s.HasLiveNode():
		return "it is out of service, and about to be deleted"
	case s.Node.Draining() && s.Node.LastDrain.Cordoned && hasServices(p, s) && !s.Node.LastDrain.Claim.Forced:
		return "its node takes no new work, and waits for Nomad's verdict on the replicas that are starting there"
	case s.Node.Draining() && s.Node.LastDrain.Cordoned:
		return "its node takes no new work, and waits for its batch work to end"
	case left > 0:
		return fmt.Sprintf("its node is draining; allocations left: %d", left)
	}
	return "its node is draining"
}
