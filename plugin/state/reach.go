package state

import (
	"cmp"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// DownSince is zero unless the server's node is down, or was when Nomad collected it.
func (p *Pool) DownSince(s *Server) time.Time {
	switch {
	case s.Node == nil:
		return s.Marks.Down
	case s.Node.Alive():
		return time.Time{}
	}
	return cmp.Or(s.Node.StatusSince, s.Memory.AilingSince)
}

// longestPartition is how long many nodes may be down together before they count as dead. Nomad itself then forgets them.
const longestPartition = 24 * time.Hour

// Reach is what the pool as a whole says about how far Nomad's view of it can be trusted.
type Reach struct {
	size int
	// CutOff counts the servers that are not stopped and whose nodes are silent, and unexplained those of them that the cloud says are running.
	CutOff, Unexplained int
	Matched, Forgotten  int
}

func measureReach(p *Pool) Reach {
	var h Reach
	for _, s := range p.Listed {
		if s.Node != nil {
			h.Matched++
		}
		if s.Node == nil && (s.Marks.Node != "" || s.Phase == Foreign) && !s.PoweredOff() && !s.Collected() && s.State != cloud.Deleting {
			h.Forgotten++
		}
		if s.State == cloud.Deleting || s.Phase == Failed || s.Phase == Foreign || s.Phase == Retiring && s.PoweredOff() {
			continue
		}
		// Or each successor would shrink the silent share, until a partition no longer looked like one. For the same
		// reason a server that is set aside is still among the silent.
		if s.Predecessor == nil && (s.Trade == nil || s.Outgoing) && s.Phase != SetAside {
			h.size++
		}
		if s.Phase != Serving && CutOff(p, s) {
			h.CutOff++
			if s.State != cloud.Errored {
				h.Unexplained++
			}
		}
	}
	return h
}

// newest takes a node of unknown age to be the newest.
func newest(nodes []*drain.Node) (found *drain.Node) {
	for _, node := range nodes {
		if found == nil || node.FirstSeen.IsZero() || !found.FirstSeen.IsZero() && node.FirstSeen.After(found.FirstSeen) {
			found = node
		}
	}
	return found
}

// Much is true for more than a fifth of the pool, and more than one.
func (h Reach) Much(n int) bool { return n > 1 && n*5 > h.size }

func CutOff(p *Pool, s *Server) bool {
	silent := s.Collected() || s.Node != nil && (s.Node.Status == drain.Down || s.Node.Status == drain.Disconnected)
	since := p.DownSince(s)
	return silent && !s.PoweredOff() && (since.IsZero() || p.Now.Sub(since) <= longestPartition)
}
