package plan

import (
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// longestPartition is how long many nodes may be down together before they count as dead. Nomad itself then forgets them.
const longestPartition = 24 * time.Hour

// health is what the pool as a whole says about how far Nomad's view of it can be trusted.
type health struct {
	size int
	// cutOff counts the servers that are not stopped and whose nodes are silent, and unexplained those of them that the cloud says are running.
	cutOff, unexplained int
	matched, forgotten  int
}

func (p *Pool) measureHealth() health {
	var h health
	for _, m := range p.Members {
		if m.Node != nil {
			h.matched++
		}
		if m.Node == nil && (m.Marks.Node != "" || m.Phase == Foreign) && !m.poweredOff() && !m.collected() && m.State != cloud.Deleting {
			h.forgotten++
		}
		if m.State == cloud.Deleting || m.Phase == Failed || m.Phase == Foreign || m.Phase == Retiring && m.poweredOff() {
			continue
		}
		// Or each successor would shrink the silent share, until a partition no longer looked like one. For the same
		// reason a server that is set aside is still among the silent.
		if m.Predecessor == nil && m.Phase != SetAside {
			h.size++
		}
		if p.cutOff(m) {
			h.cutOff++
			if m.State != cloud.Errored {
				h.unexplained++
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

// much is true for more than a fifth of the pool, and more than one.
func (h health) much(n int) bool { return n > 1 && n*5 > h.size }

func (p *Pool) cutOff(m *Member) bool {
	silent := m.collected() || m.Node != nil && (m.Node.Status == drain.Down || m.Node.Status == drain.Disconnected)
	since := p.downSince(m)
	return silent && !m.poweredOff() && (since.IsZero() || p.now.Sub(since) <= longestPartition)
}

// partitioned is true for a server that may be at work behind a break in the network.
func (p *Pool) partitioned(m *Member) bool {
	silent := p.health.cutOff
	if m.State == cloud.Errored {
		// Its guest may still run. But errors alone are no sign of a partition, or they could never be cleared.
		silent = p.health.unexplained
	}
	return p.cutOff(m) && p.health.much(silent)
}

// WhyUnsafe says why the server may be another cluster's, or may be running work that no drain of ours would move.
// It is empty if neither can be, or if a person has forced the removal of a server that no live node may be on.
func (p *Pool) WhyUnsafe(m *Member) string {
	if m.lookalike == nil && p.forced(m) {
		return ""
	}
	if p.foreign(m) {
		return m.foreignText()
	}
	if why := p.unseenWork(m); why != "" || p.shownOurs(m) || LaunchHasFailed(m.Instance) {
		return why
	}
	return m.foreignText()
}

func (p *Pool) unseenWork(m *Member) string {
	// Some clouds do not record that a server ran, so only a young one's word for it is taken.
	neverRan := LaunchHasFailed(m.Instance) && m.Node == nil
	switch {
	case m.poweredOff() || neverRan && !p.olderThan(m, p.agent.ActionTimeout):
		return ""
	case m.lookalike != nil && predates(m.lookalike, m):
		return fmt.Sprintf("live node %s (%s) has its ID, name or address, but seems older than it; if it is its own, "+
			"the cloud's clock and Nomad's disagree", m.lookalike.Name, shortID(m.lookalike.ID))
	case m.lookalike != nil:
		return fmt.Sprintf("live node %s (%s) has its ID, name or address, but cannot be told to be its own; "+
			"give each node its server's ID and set id_attribute", m.lookalike.Name, shortID(m.lookalike.ID))
	case p.partitioned(m):
		return "Nomad has lost touch with more than a fifth of the pool, which may be a partition"
	case m.Node != nil || m.State == cloud.Errored && p.health.matched > 0:
		return ""
	case m.collected() && (p.knowsItsNomad() || p.MarkedOurs(m)):
		return ""
	case m.Marks.Node != "":
		return m.foreignText()
	case p.health.matched > 0 || neverRan && p.newestUnmatched == nil:
		return ""
	}
	return p.unprovenMapping(m)
}

func (p *Pool) unprovenMapping(m *Member) string {
	const unproven = "no server of the pool matches any node"
	const fix = "; check id_attribute, name_attribute and the agent's Nomad address"
	switch unmatched := p.newestUnmatched; {
	case m.Marks.Launch == "":
		return unproven + ", so it may have joined unseen" + fix
	case p.health.forgotten > 0:
		return unproven + ", and some may have joined nodes that this Nomad does not know" + fix
	case unmatched != nil && !predates(unmatched, m):
		return fmt.Sprintf("%s, and node %s may be its own%s", unproven, unmatched.Name, fix)
	}
	return ""
}

func shortID(id string) string { return id[:min(len(id), 8)] }

// Clock writes a time of day for people.
func Clock(t time.Time) string { return t.UTC().Format("15:04:05 UTC") }
