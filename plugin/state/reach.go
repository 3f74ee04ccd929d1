package state

import (
	"cmp"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// DownSince is zero unless the server's node is down, or was when Nomad collected it.
func (p *Pool) DownSince(m *Server) time.Time {
	switch {
	case m.Node == nil:
		return m.Marks.Down
	case m.Node.Alive():
		return time.Time{}
	}
	return cmp.Or(m.Node.StatusSince, m.Memory.AilingSince)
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
	for _, m := range p.Servers {
		if m.Node != nil {
			h.Matched++
		}
		if m.Node == nil && (m.Marks.Node != "" || m.Phase == Foreign) && !m.PoweredOff() && !m.Collected() && m.State != cloud.Deleting {
			h.Forgotten++
		}
		if m.State == cloud.Deleting || m.Phase == Failed || m.Phase == Foreign || m.Phase == Retiring && m.PoweredOff() {
			continue
		}
		// Or each successor would shrink the silent share, until a partition no longer looked like one. For the same
		// reason a server that is set aside is still among the silent.
		if m.Predecessor == nil && m.Phase != SetAside {
			h.size++
		}
		if CutOff(p, m) {
			h.CutOff++
			if m.State != cloud.Errored {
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

func CutOff(p *Pool, m *Server) bool {
	silent := m.Collected() || m.Node != nil && (m.Node.Status == drain.Down || m.Node.Status == drain.Disconnected)
	since := p.DownSince(m)
	return silent && !m.PoweredOff() && (since.IsZero() || p.Now.Sub(since) <= longestPartition)
}
