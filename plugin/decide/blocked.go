package decide

import (
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// NeedsRecipe reports whether replacing stands still for want of a Recipe: a server is due, or drift cannot be judged.
func NeedsRecipe(p *state.Pool) bool {
	if p.Recipe != nil || !p.Hold.MayLaunch() {
		return false
	}
	return slices.ContainsFunc(inLine(p, nil), func(s *state.Server) bool {
		reason, _ := dueFor(p, s)
		kept := keptByChoice(p, s, reason) != "" && !repairsAnyway(p, reason)
		return (reason != "" || p.Policy.ReplaceOnDrift) && s.Successor == nil && !kept
	})
}

// BlockedRequests returns the servers that have been Asked to go, if they all wait while nothing moves that could make way.
// A pause or a dry run blocks nothing, as it is meant. next is the plan of its upkeep.
func BlockedRequests(p *state.Pool, next state.Plan) []*state.Server {
	moves := func(s *state.Server) bool {
		return s.Phase == state.Retiring || s.Phase == state.Booting
	}
	if p.Policy.DryRun || !p.Hold.MayRemove() || next.Acts() || slices.ContainsFunc(p.Servers, moves) {
		return nil
	}
	intents := next.Intents()
	return lists.Filter(p.Servers, func(s *state.Server) bool {
		if s.Asked == "" {
			return false
		}
		stage, _ := ProgressOf(p, s, intents)
		return stage == RequestWaiting
	})
}
