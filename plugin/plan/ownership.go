package plan

import "fmt"

// shownOurs reports whether the server is known to be this cluster's. Two clusters may use one pool's name in one project.
func (p *Pool) shownOurs(m *Member) bool {
	if m.Node != nil || p.cluster.Has(m.Marks.Cluster) {
		return true
	}
	_, launched := p.memory.Launched[m.ID]
	return launched || p.memory.Joined[m.ID]
}

// MarkedOurs reports whether the server's mark alone shows it to be this cluster's.
func (p *Pool) MarkedOurs(m *Member) bool { return p.cluster.Has(m.Marks.Cluster) }

// foreign is false for a server that may yet prove to be ours. That one is counted, and not removed.
func (p *Pool) foreign(m *Member) bool {
	switch {
	case p.shownOurs(m) || m.lookalike != nil:
		return false
	case m.Marks.Cluster != "":
		return p.cluster.Known()
	case m.Marks.Node != "":
		return true
	}
	// With a wrong id_attribute our own servers match no node, and the agent would buy them all again.
	mayBeUnmatched := p.newestUnmatched != nil && !predates(p.newestUnmatched, m)
	return !LaunchHasFailed(m.Instance) && p.olderThan(m, p.policy.JoinTimeout) && !mayBeUnmatched
}

func (m *Member) foreignText() string {
	const fix = "; check the agent's Nomad address, give each cluster its own pool_name, or use retire -force"
	switch {
	case m.Marks.Node != "":
		return fmt.Sprintf("it joined as node %s, which this Nomad does not know, so it may be another cluster's%s", shortID(m.Marks.Node), fix)
	case m.Marks.Cluster != "":
		return "it was launched for another cluster" + fix
	}
	return "it matches no node and has no mark of this cluster, so it may be another cluster's" + fix
}

// forced reports whether a person of this cluster has asked for the server to go, whatever that costs.
func (p *Pool) forced(m *Member) bool {
	marked := m.Marks.Request != "" && m.Marks.Force != "" && (p.shownOurs(m) || p.cluster.Has(m.Marks.Force))
	return marked || p.Hold().Kind == HeldEmpty && p.Hold().Force && p.shownOurs(m)
}

// ForceMark returns the Force mark that a command writes.
func (p *Pool) ForceMark() string {
	if !p.cluster.Known() {
		return "true"
	}
	return p.cluster.Name("")
}
