package state

import "time"

func asked(p *Pool, s *Server) Reason {
	switch request := Reason(s.Marks.Request); {
	case s.Phase == Foreign && (request != RetireAsked || !s.Forced):
		return ""
	case p.Hold.Kind == HeldEmpty && s.Phase != Foreign:
		return EmptyAsked
	case (request == ReplaceAsked || request == RetireAsked) && UnrecordedVeto(p, s).IsZero():
		return request
	}
	return ""
}

// UnrecordedVeto returns the sparing that the server's mark lacks after a veto of our drain, or zero if it lacks none.
// A request beside such a veto is the one that it withdrew: the server was locked or in error, and took no marks.
// So whoever makes a new request writes this sparing with it.
func UnrecordedVeto(p *Pool, s *Server) time.Time {
	pool := p.Policy.Pool.Name
	if claimOn(s.Node, pool, s.ID) == nil || !Vetoed(s.Instance, s.Node, pool) || s.Marks.SparedUntil.After(s.Node.LastDrain.Started) {
		return time.Time{}
	}
	return later(s.SparedUntil, sparingEnd(s.Node.LastDrain.Started))
}
