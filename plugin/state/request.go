package state

import "time"

func asked(p *Pool, m *Server) Reason {
	switch request := Reason(m.Marks.Request); {
	case m.Phase == Foreign && (request != RetireAsked || !m.Forced):
		return ""
	case p.Hold.Kind == HeldEmpty && m.Phase != Foreign:
		return EmptyAsked
	case (request == ReplaceAsked || request == RetireAsked) && UnrecordedVeto(p, m).IsZero():
		return request
	}
	return ""
}

// UnrecordedVeto returns the sparing that the server's mark lacks after a veto of our drain, or zero if it lacks none.
// A request beside such a veto is the one that it withdrew: the server was locked or in error, and took no marks.
// So whoever makes a new request writes this sparing with it.
func UnrecordedVeto(p *Pool, m *Server) time.Time {
	pool := p.Policy.Pool.Name
	if claimOn(m.Node, pool, m.ID) == nil || !Vetoed(m.Instance, m.Node, pool) || m.Marks.SparedUntil.After(m.Node.LastDrain.Started) {
		return time.Time{}
	}
	return later(m.SparedUntil, SparingEnd(m.Node.LastDrain.Started))
}
