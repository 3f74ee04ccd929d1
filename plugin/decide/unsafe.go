package decide

import (
	"fmt"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// partitioned is true for a server that may be at work behind a break in the network.
func partitioned(p *state.Pool, s *state.Server) bool {
	silent := p.Reach.CutOff
	if s.State == cloud.Errored {
		// Its guest may still run. But errors alone are no sign of a partition, or they could never be cleared.
		silent = p.Reach.Unexplained
	}
	return state.CutOff(p, s) && p.Reach.Much(silent)
}

// WhyUnsafe says why the server may be another cluster's, or may be running work that no drain of ours would move.
// It is empty if neither can be, or if a person has forced the removal of a server that no live node may be on.
func WhyUnsafe(p *state.Pool, s *state.Server) string {
	if s.Lookalike == nil && s.Forced {
		return ""
	}
	if state.IsForeign(p, s) {
		return s.ForeignText()
	}
	if why := unseenWork(p, s); why != "" || state.ShownOurs(p, s) || state.LaunchHasFailed(s.Instance) {
		return why
	}
	return s.ForeignText()
}

func unseenWork(p *state.Pool, s *state.Server) string {
	// Some clouds do not record that a server ran, so only a young one's word for it is taken.
	neverRan := state.LaunchHasFailed(s.Instance) && s.Node == nil
	switch {
	case s.PoweredOff() || neverRan && !p.OlderThan(s, p.Agent.ActionTimeout):
		return ""
	case s.Lookalike != nil && state.Predates(s.Lookalike, s):
		return fmt.Sprintf("live node %s (%s) has its ID, name or address, but seems older than it; if it is its own, "+
			"the cloud's clock and Nomad's disagree", s.Lookalike.Name, state.ShortID(s.Lookalike.ID))
	case s.Lookalike != nil:
		return fmt.Sprintf("live node %s (%s) has its ID, name or address, but cannot be told to be its own; "+
			"give each node its server's ID and set id_attribute", s.Lookalike.Name, state.ShortID(s.Lookalike.ID))
	case partitioned(p, s):
		return "Nomad has lost touch with more than a fifth of the pool, which may be a partition"
	case s.Node != nil || s.State == cloud.Errored && p.Reach.Matched > 0:
		return ""
	case s.Collected() && (knowsItsNomad(p) || p.MarkedOurs(s)):
		return ""
	case s.Marks.Node != "":
		return s.ForeignText()
	case p.Reach.Matched > 0 || neverRan && p.NewestUnmatched == nil:
		return ""
	}
	return unprovenMapping(p, s)
}

func unprovenMapping(p *state.Pool, s *state.Server) string {
	const unproven = "no server of the pool matches any node"
	const fix = "; check id_attribute, name_attribute and the agent's Nomad address"
	switch unmatched := p.NewestUnmatched; {
	case s.Marks.Launch == "":
		return unproven + ", so it may have joined unseen" + fix
	case p.Reach.Forgotten > 0:
		return unproven + ", and some may have joined nodes that this Nomad does not know" + fix
	case unmatched != nil && !state.Predates(unmatched, s):
		return fmt.Sprintf("%s, and node %s may be its own%s", unproven, unmatched.Name, fix)
	}
	return ""
}
