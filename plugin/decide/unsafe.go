package decide

import (
	"fmt"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// partitioned is true for a server that may be at work behind a break in the network.
func partitioned(p *state.Pool, m *state.Server) bool {
	silent := p.Reach.CutOff
	if m.State == cloud.Errored {
		// Its guest may still run. But errors alone are no sign of a partition, or they could never be cleared.
		silent = p.Reach.Unexplained
	}
	return state.CutOff(p, m) && p.Reach.Much(silent)
}

// WhyUnsafe says why the server may be another cluster's, or may be running work that no drain of ours would move.
// It is empty if neither can be, or if a person has forced the removal of a server that no live node may be on.
func WhyUnsafe(p *state.Pool, m *state.Server) string {
	if m.Lookalike == nil && m.Forced {
		return ""
	}
	if state.IsForeign(p, m) {
		return m.ForeignText()
	}
	if why := unseenWork(p, m); why != "" || state.ShownOurs(p, m) || state.LaunchHasFailed(m.Instance) {
		return why
	}
	return m.ForeignText()
}

func unseenWork(p *state.Pool, m *state.Server) string {
	// Some clouds do not record that a server ran, so only a young one's word for it is taken.
	neverRan := state.LaunchHasFailed(m.Instance) && m.Node == nil
	switch {
	case m.PoweredOff() || neverRan && !p.OlderThan(m, p.Agent.ActionTimeout):
		return ""
	case m.Lookalike != nil && state.Predates(m.Lookalike, m):
		return fmt.Sprintf("live node %s (%s) has its ID, name or address, but seems older than it; if it is its own, "+
			"the cloud's clock and Nomad's disagree", m.Lookalike.Name, state.ShortID(m.Lookalike.ID))
	case m.Lookalike != nil:
		return fmt.Sprintf("live node %s (%s) has its ID, name or address, but cannot be told to be its own; "+
			"give each node its server's ID and set id_attribute", m.Lookalike.Name, state.ShortID(m.Lookalike.ID))
	case partitioned(p, m):
		return "Nomad has lost touch with more than a fifth of the pool, which may be a partition"
	case m.Node != nil || m.State == cloud.Errored && p.Reach.Matched > 0:
		return ""
	case m.Collected() && (knowsItsNomad(p) || p.MarkedOurs(m)):
		return ""
	case m.Marks.Node != "":
		return m.ForeignText()
	case p.Reach.Matched > 0 || neverRan && p.NewestUnmatched == nil:
		return ""
	}
	return unprovenMapping(p, m)
}

func unprovenMapping(p *state.Pool, m *state.Server) string {
	const unproven = "no server of the pool matches any node"
	const fix = "; check id_attribute, name_attribute and the agent's Nomad address"
	switch unmatched := p.NewestUnmatched; {
	case m.Marks.Launch == "":
		return unproven + ", so it may have joined unseen" + fix
	case p.Reach.Forgotten > 0:
		return unproven + ", and some may have joined nodes that this Nomad does not know" + fix
	case unmatched != nil && !state.Predates(unmatched, m):
		return fmt.Sprintf("%s, and node %s may be its own%s", unproven, unmatched.Name, fix)
	}
	return ""
}
