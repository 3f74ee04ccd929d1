package decide

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const (
	// usualDrainDeadline bounds the wait for a drain where the policy sets no deadline.
	usualDrainDeadline = 15 * time.Minute
	// HiddenServerWait bounds the wait for servers that may be hidden, since the nodes may be someone else's.
	HiddenServerWait = time.Hour
)

// NotReady says, by name, why the agent should wait before it scales. It is empty if the pool is ready.
// Every cause runs out, so that no broken machine blocks the pool.
func NotReady(p *state.Pool) (causes []string) {
	for _, s := range p.Servers {
		if cause := whyUnsettled(p, s); cause != "" {
			causes = append(causes, fmt.Sprintf("%s %s", s.Name, cause))
		}
	}
	since := p.Memory.EmptySince
	if since.IsZero() || p.Now.Sub(since) > HiddenServerWait {
		return causes
	}
	if nodes := unlistedNodes(p); len(nodes) > 0 {
		causes = append(causes, fmt.Sprintf("the cloud lists no server, but node %s is alive and has the pool's name, so a part of the cloud may be down", nodes[0].Name))
	}
	return causes
}

// unlistedNodes returns the live nodes that match no server, and are named as the pool names its servers.
func unlistedNodes(p *state.Pool) []*drain.Node {
	prefix := state.HostLabel(p.Policy.Pool.FixedName + p.Policy.Pool.NamePrefix)
	return lists.Filter(p.UnmatchedNodes, func(node *drain.Node) bool {
		names := state.UsualNames(node)
		return slices.ContainsFunc(state.AppendLabels(nil, names[:]...), func(label string) bool { return strings.HasPrefix(label, prefix) })
	})
}

// Unlisted returns the server IDs that such nodes give. Nova leaves the servers of a cell that is down out of its
// listings, so only a read by ID tells whether they are the pool's.
func Unlisted(p *state.Pool) (serverIDs []string) {
	for _, node := range unlistedNodes(p) {
		if id := state.Attribute(node, cmp.Or(p.Agent.IDAttribute, state.DefaultIDAttribute)); id != "" {
			serverIDs = append(serverIDs, id)
		}
	}
	return serverIDs
}

// waitsLong is true for a server whose drain of ours may take long.
func waitsLong(s *state.Server) bool {
	return s.Phase == state.Retiring && (s.Underway.Waiting || s.Node != nil && s.Node.Draining() && s.Node.LastDrain.Cordoned)
}

func whyUnsettled(p *state.Pool, s *state.Server) string {
	within := func(since time.Time, bound time.Duration) bool { return p.Now.Sub(since) <= bound }
	drainBound := p.Policy.Drain.Deadline
	if drainBound <= 0 {
		drainBound = usualDrainDeadline
	}
	replacing := s.Phase == state.Booting && s.Marks.Replaces != "" || s.Phase == state.Retiring && s.RetiringFor != state.ScaleIn
	switch {
	case replacing || s.Phase == state.Ignored || p.Policy.Demand.On || waitsLong(s):
	case s.Phase == state.Booting && s.State == cloud.Building && within(s.Created, p.Agent.ActionTimeout):
		return "is being built"
	case !s.HasLiveNode():
	case s.Phase == state.Booting && s.Node.Status == drain.Initializing && !p.Policy.IgnoreInit && within(s.Node.StatusSince, p.Agent.ActionTimeout):
		return "is initializing"
	case s.Node.Draining() && !p.Policy.IgnoreDrain && within(s.Node.LastDrain.Started, drainBound):
		return "is draining"
	}
	return ""
}
