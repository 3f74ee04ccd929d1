package plan

import (
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// health is what the pool as a whole says about how far Nomad's view of it can be trusted.
type health struct {
	size, unhealthy int
	// cutOff counts the servers whose nodes are silent, and unexplained those of them that the cloud says are running.
	cutOff, unexplained int
	matched, forgotten  int
	newestStranger      *drain.Node
}

func (p *Pool) measureHealth() health {
	var h health
	for _, m := range p.Members {
		if m.Node != nil {
			h.matched++
		}
		if m.State == cloud.Deleting || m.Phase == Failed || m.Phase == Retiring && m.poweredOff() {
			continue
		}
		h.size++
		if m.Phase == Unhealthy {
			h.unhealthy++
		}
		if cutOff(m) {
			h.cutOff++
			if !m.poweredOff() && m.State != cloud.Errored {
				h.unexplained++
			}
		}
		if m.Node == nil && m.Marks.Node != "" && !m.poweredOff() {
			h.forgotten++
		}
	}
	for _, node := range p.Strangers {
		if h.newestStranger == nil || node.FirstSeen.IsZero() ||
			!h.newestStranger.FirstSeen.IsZero() && node.FirstSeen.After(h.newestStranger.FirstSeen) {
			h.newestStranger = node
		}
	}
	return h
}

// much is true for more than a fifth of the pool, and more than one.
func (h health) much(n int) bool { return n > 1 && n*5 > h.size }

func cutOff(m *Member) bool {
	return m.Node != nil && (m.Node.Status == drain.Down || m.Node.Status == drain.Disconnected)
}

// partitioned is true for a server that may be at work behind a break in the network.
func (p *Pool) partitioned(m *Member) bool {
	silent := p.health.cutOff
	if m.State == cloud.Errored {
		// Its guest may still run. But errors alone are no sign of a partition, or they could never be cleared.
		silent = p.health.unexplained
	}
	return !m.poweredOff() && cutOff(m) && p.health.much(silent)
}

// Doubt says why the server may be running work that no drain of ours would move. It is empty if it cannot be.
func (p *Pool) Doubt(m *Member) string {
	switch {
	case m.poweredOff() || LaunchHasFailed(m.Instance) && m.Node == nil:
		return ""
	case m.lookalike != nil:
		return fmt.Sprintf("live node %s (%s) has its ID, name or address, but cannot be told to be its own; "+
			"give each node its server's ID and set id_attribute", m.lookalike.Name, shortID(m.lookalike.ID))
	case p.partitioned(m):
		return "Nomad has lost touch with more than a fifth of the pool, which may be a partition"
	case m.Node != nil || m.State == cloud.Errored && p.health.matched > 0:
		return ""
	case m.Marks.Node != "":
		return fmt.Sprintf("it joined as node %s, which this Nomad does not know, so it may be another cluster's; "+
			"check the agent's Nomad address, or stop or delete the server by hand", shortID(m.Marks.Node))
	case p.health.matched > 0:
		return ""
	}
	return p.unprovenMapping(m)
}

func (p *Pool) unprovenMapping(m *Member) string {
	const unproven = "no server of the pool matches any node"
	const mend = "; check id_attribute, name_attribute and the agent's Nomad address"
	switch stranger := p.health.newestStranger; {
	case m.Marks.Launch == "":
		return unproven + ", so it may have joined unseen" + mend
	case p.health.forgotten > 0:
		return unproven + ", and some joined nodes that this Nomad does not know" + mend
	case stranger != nil && !predates(stranger, m):
		return fmt.Sprintf("%s, and node %s may be its own%s", unproven, stranger.Name, mend)
	}
	return ""
}

func shortID(id string) string { return id[:min(len(id), 8)] }

// Clock writes a time of day for people.
func Clock(t time.Time) string { return t.UTC().Format("15:04:05 UTC") }
