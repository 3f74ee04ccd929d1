package plan

import (
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// usualDrainDeadline bounds the wait for a drain where the policy sets no deadline.
const usualDrainDeadline = 15 * time.Minute

// NotReady says, by name, why the agent should wait before it scales. It is empty if the pool is ready.
// Every cause runs out, so that no broken machine blocks the pool.
func (p *Pool) NotReady() (causes []string) {
	for _, m := range p.Members {
		if cause := p.unsettled(m); cause != "" {
			causes = append(causes, fmt.Sprintf("%s %s", m.Name, cause))
		}
	}
	return causes
}

func (p *Pool) unsettled(m *Member) string {
	within := func(since time.Time, bound time.Duration) bool { return p.now.Sub(since) <= bound }
	drainBound := p.policy.Drain.Deadline
	if drainBound <= 0 {
		drainBound = usualDrainDeadline
	}
	replacing := m.Phase == Booting && m.Marks.Replaces != "" || m.Phase == Retiring && m.RetiringFor != ScaleIn
	switch {
	case replacing || m.Phase == Ignored:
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
