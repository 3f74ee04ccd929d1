package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

const (
	// usualDrainDeadline bounds the wait for a drain where the policy sets no deadline.
	usualDrainDeadline = 15 * time.Minute
	// HiddenServerWait bounds the wait for servers that may be hidden, since the nodes may be someone else's.
	HiddenServerWait = time.Hour
)

// NotReady says, by name, why the agent should wait before it scales. It is empty if the pool is ready.
// Every cause runs out, so that no broken machine blocks the pool.
func (p *Pool) NotReady() (causes []string) {
	for _, m := range p.Members {
		if cause := p.unsettled(m); cause != "" {
			causes = append(causes, fmt.Sprintf("%s %s", m.Name, cause))
		}
	}
	since := p.memory.EmptySince
	if len(p.Members) > 0 || since.IsZero() || p.now.Sub(since) > HiddenServerWait {
		return causes
	}
	if nodes := p.unlistedNodes(); len(nodes) > 0 {
		causes = append(causes, fmt.Sprintf("the cloud lists no server, but node %s is alive and has the pool's name, so a part of the cloud may be down", nodes[0].Name))
	}
	return causes
}

// unlistedNodes returns the live nodes that match no server, and are named as the pool names its servers.
func (p *Pool) unlistedNodes() []*drain.Node {
	prefix := hostLabel(p.policy.Pool.FixedName + p.policy.Pool.NamePrefix)
	return keep(p.UnmatchedNodes, func(node *drain.Node) bool {
		names := usualNames(node)
		return slices.ContainsFunc(appendLabels(nil, names[:]...), func(label string) bool { return strings.HasPrefix(label, prefix) })
	})
}

// Unlisted returns the server IDs that such nodes give. Nova leaves the servers of a cell that is down out of its
// listings, so only a read by ID tells whether they are the pool's.
func (p *Pool) Unlisted() (serverIDs []string) {
	for _, node := range p.unlistedNodes() {
		if id := Attribute(node, cmp.Or(p.agent.IDAttribute, defaultIDAttribute)); id != "" {
			serverIDs = append(serverIDs, id)
		}
	}
	return serverIDs
}

// waits is true for a server whose drain of ours may take long.
func (p *Pool) waits(m *Member) bool {
	return m.Phase == Retiring && (p.memory.Underway[m.ID].Waiting || m.Node != nil && m.Node.Draining() && m.Node.LastDrain.Cordoned)
}

func (p *Pool) unsettled(m *Member) string {
	within := func(since time.Time, bound time.Duration) bool { return p.now.Sub(since) <= bound }
	drainBound := p.policy.Drain.Deadline
	if drainBound <= 0 {
		drainBound = usualDrainDeadline
	}
	replacing := m.Phase == Booting && m.Marks.Replaces != "" || m.Phase == Retiring && m.RetiringFor != ScaleIn
	switch {
	case replacing || m.Phase == Ignored || p.policy.Demand.On || p.waits(m):
	case m.Phase == Booting && m.State == cloud.Building && within(m.Created, p.agent.ActionTimeout):
		return "is being built"
	case !m.hasLiveNode():
	case m.Phase == Booting && m.Node.Status == drain.Initializing && !p.policy.IgnoreInit && within(m.Node.StatusSince, p.agent.ActionTimeout):
		return "is initializing"
	case m.Node.Draining() && !p.policy.IgnoreDrain && within(m.Node.LastDrain.Started, drainBound):
		return "is draining"
	}
	return ""
}
