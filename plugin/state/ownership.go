package state

import "fmt"

// ShownOurs reports whether the server is known to be this cluster's. Two clusters may use one pool's name in one project.
func ShownOurs(p *Pool, s *Server) bool {
	if s.Node != nil || p.Identity.Has(s.Marks.Cluster) {
		return true
	}
	// A launch shows nothing once the server has joined unseen. Otherwise: we launch it at the wrong Nomad, the right
	// one's plugin marks it, and later its node as down, and we put our own name on it and delete it.
	joinedUnseen := s.Marks.Node != "" || s.Marks.Cluster != "" && p.Identity.Known()
	return !s.Memory.Launched.IsZero() && !joinedUnseen || s.Memory.Joined
}

// MarkedOurs reports whether the server's mark alone shows it to be this cluster's.
func (p *Pool) MarkedOurs(s *Server) bool { return p.Identity.Has(s.Marks.Cluster) }

// IsForeign is false for a server that may yet prove to be ours. That one is counted, and not removed.
func IsForeign(p *Pool, s *Server) bool {
	switch {
	case ShownOurs(p, s) || s.Lookalike != nil:
		return false
	case s.Marks.Cluster != "":
		return p.Identity.Known()
	case s.Marks.Node != "":
		return true
	}
	// With a wrong id_attribute our own servers match no node, and the agent would buy them all again.
	mayBeUnmatched := p.NewestUnmatched != nil && !Predates(p.NewestUnmatched, s)
	return !LaunchHasFailed(s.Instance) && p.OlderThan(s, p.Policy.JoinTimeout) && !mayBeUnmatched
}

func (s *Server) ForeignText() string {
	const fix = "; check the agent's Nomad address, give each cluster its own pool_name, or use retire -force"
	switch {
	case s.Marks.Node != "":
		return fmt.Sprintf("it joined as node %s, which this Nomad does not know, so it may be another cluster's%s", ShortID(s.Marks.Node), fix)
	case s.Marks.Cluster != "":
		return "it was launched for another cluster" + fix
	}
	return "it matches no node and has no mark of this cluster, so it may be another cluster's" + fix
}

func forced(p *Pool, s *Server) bool {
	marked := s.Marks.Request != "" && s.Marks.Force != "" && (ShownOurs(p, s) || p.Identity.Has(s.Marks.Force))
	return marked || p.Hold.Kind == HeldEmpty && p.Hold.Force && ShownOurs(p, s)
}

// ForceMark returns the Force mark that a command writes.
func ForceMark(p *Pool) string {
	if !p.Identity.Known() {
		return "true"
	}
	return p.Identity.Name("")
}
