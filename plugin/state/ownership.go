package state

import "fmt"

// ShownOurs reports whether the server is known to be this cluster's. Two clusters may use one pool's name in one project.
func ShownOurs(p *Pool, m *Server) bool {
	if m.Node != nil || p.Identity.Has(m.Marks.Cluster) {
		return true
	}
	return !m.Memory.Launched.IsZero() || m.Memory.Joined
}

// MarkedOurs reports whether the server's mark alone shows it to be this cluster's.
func (p *Pool) MarkedOurs(m *Server) bool { return p.Identity.Has(m.Marks.Cluster) }

// IsForeign is false for a server that may yet prove to be ours. That one is counted, and not removed.
func IsForeign(p *Pool, m *Server) bool {
	switch {
	case ShownOurs(p, m) || m.Lookalike != nil:
		return false
	case m.Marks.Cluster != "":
		return p.Identity.Known()
	case m.Marks.Node != "":
		return true
	}
	// With a wrong id_attribute our own servers match no node, and the agent would buy them all again.
	mayBeUnmatched := p.NewestUnmatched != nil && !Predates(p.NewestUnmatched, m)
	return !LaunchHasFailed(m.Instance) && p.OlderThan(m, p.Policy.JoinTimeout) && !mayBeUnmatched
}

func (m *Server) ForeignText() string {
	const fix = "; check the agent's Nomad address, give each cluster its own pool_name, or use retire -force"
	switch {
	case m.Marks.Node != "":
		return fmt.Sprintf("it joined as node %s, which this Nomad does not know, so it may be another cluster's%s", ShortID(m.Marks.Node), fix)
	case m.Marks.Cluster != "":
		return "it was launched for another cluster" + fix
	}
	return "it matches no node and has no mark of this cluster, so it may be another cluster's" + fix
}

func forced(p *Pool, m *Server) bool {
	marked := m.Marks.Request != "" && m.Marks.Force != "" && (ShownOurs(p, m) || p.Identity.Has(m.Marks.Force))
	return marked || p.Hold.Kind == HeldEmpty && p.Hold.Force && ShownOurs(p, m)
}

// ForceMark returns the Force mark that a command writes.
func ForceMark(p *Pool) string {
	if !p.Identity.Known() {
		return "true"
	}
	return p.Identity.Name("")
}
