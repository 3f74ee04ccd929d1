package plan

import (
	"cmp"
	"math"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan/fit"
)

// limits decides which servers may be retired, and keeps count of those that it has let through.
type limits struct {
	*Pool
	room       *fit.Cluster
	drainSlots int
}

func (p *Pool) newLimits() *limits {
	g := &limits{Pool: p, drainSlots: math.MaxInt}
	if p.memory.DeleteFails {
		g.drainSlots = 1 - len(keep(p.Members, func(m *Member) bool { return m.RetiringFor != "" && m.Node != nil && m.State != cloud.Deleting }))
	}
	if p.policy.MaxConcurrentDrains.Value == 0 {
		return g
	}
	draining := len(keep(p.Members, func(m *Member) bool {
		return m.RetiringFor != "" && m.hasLiveNode() && !m.poweredOff() && !p.memory.Underway[m.ID].Committed
	}))
	g.drainSlots = min(g.drainSlots, p.policy.MaxConcurrentDrains.Of(p.Count+draining)-draining)
	return g
}

// Objection says why the server is not to be picked, and whether that is a doubt that someone should clear up.
func (p *Pool) Objection(m *Member, reason Reason) (why string, doubt bool) {
	if why := p.keptByChoice(m, reason); why != "" {
		return why, false
	}
	why = p.Doubt(m)
	return why, why != ""
}

func (p *Pool) keptByChoice(m *Member, reason Reason) string {
	if why := ServerObjection(m.Instance); why != "" {
		return why
	}
	if until := p.SparedUntil(m); until.After(p.now) {
		return "its last removal was vetoed or refused, so it is spared for an hour"
	}
	if why := cmp.Or(p.memory.Kept[m.ID], p.lastWorkObjection(m, reason)); why != "" || m.Node == nil {
		return why
	}
	if why := NodeObjection(m.Node.Meta); why != "" {
		return why
	}
	allocations := p.Allocations(m)
	switch {
	case m.Node.ID == p.ownNode:
		return "the autoscaler runs on it"
	case ClaimToUndo(m.Node, p.policy.Pool.Name, m.ID) != nil:
		return "an earlier removal of it is not yet finished or undone"
	case m.Node.Draining():
		return "someone else is draining it"
	case !m.Node.Eligible && m.Node.Alive() && !reason.asked() && (!p.policy.IgnoreIneligible || reason != ScaleIn):
		return "someone else made it ineligible"
	case m.Node.Status == drain.Disconnected && !p.partitioned(m) && len(Awaited(allocations, p.policy)) > 0:
		return "its node is disconnected, so its allocations cannot be seen to stop"
	}
	for i := range allocations {
		a := &allocations[i]
		if job := p.work.Jobs[a.Job]; job != nil && job.Protected && !a.Stopping {
			return protectedJob(a.Job)
		} else if job != nil && job.Unreadable != "" && !a.Stopping {
			return "it runs a job that may protect it: " + job.Unreadable
		}
	}
	return WorkObjection(allocations, p.policy, reason)
}

// lastWorkObjection keeps a node's protection through a reboot, in which Nomad gives its allocations up as lost.
func (p *Pool) lastWorkObjection(m *Member, reason Reason) string {
	var why string
	switch {
	case !p.downLately(m):
	case m.Node == nil && m.Marks.DownProtected:
		why = "its last work protects it"
	case m.Node != nil && p.work != nil:
		why = WorkObjection(p.work.Last[m.Node.ID], p.policy, reason)
	}
	if why == "" {
		return ""
	}
	return why + "; its node is down, so that holds until " + Clock(p.downSince(m).Add(p.policy.UnhealthyTimeout))
}

// makeRoom takes the server's node out of the cluster that require_fit judges by, or says why its work has
// nowhere to go.
func (g *limits) makeRoom(m *Member) string {
	if !g.policy.RequireFit || g.work == nil || !m.hasLiveNode() {
		return ""
	}
	if g.room == nil {
		g.room = fit.New(g.NodesForFit(), g.work.Allocations, g.work.Jobs)
	}
	if err := g.room.Remove(m.Node.ID); err != nil {
		return err.Error()
	}
	return ""
}

// NodesForFit shows as draining the nodes that Nomad still offers, but whose servers are going or dead.
func (p *Pool) NodesForFit() []*drain.Node {
	doomed := map[*drain.Node]bool{}
	for _, m := range p.Members {
		if m.Node != nil && (m.Phase == Retiring || m.poweredOff()) {
			doomed[m.Node] = true
		}
	}
	nodes := slices.Clone(p.Index.nodes)
	for i, node := range nodes {
		if (doomed[node] || p.memory.Leaving[node.ID]) && node.Alive() {
			leaving := *node
			leaving.Eligible, leaving.LastDrain = false, &drain.Drain{Status: drain.DrainRunning}
			nodes[i] = &leaving
		}
	}
	return nodes
}

func (g *limits) allow(m *Member, reason Reason, why string) Retirement {
	retirement := Retirement{Member: m, Reason: reason, Why: why}
	if m.hasLiveNode() {
		retirement.Queued = g.drainSlots <= 0
		g.drainSlots--
	}
	return retirement
}

// unread returns the jobs that could overturn the plan, and that Work lacks.
func (p *Pool) unread(plan Plan) (keys []drain.JobKey) {
	if p.work == nil {
		return nil
	}
	seen := map[drain.JobKey]bool{}
	add := func(allocations []drain.Allocation) {
		for _, a := range allocations {
			if _, read := p.work.Jobs[a.Job]; !read && !seen[a.Job] && !a.Stopping {
				seen[a.Job], keys = true, append(keys, a.Job)
			}
		}
	}
	for _, retirement := range plan.Retire {
		add(p.Allocations(retirement.Member))
	}
	for _, placement := range plan.Launch {
		if placement.Replaces != nil {
			add(p.Allocations(placement.Replaces))
		}
	}
	if p.policy.RequireFit && len(plan.Retire) > 0 {
		for _, node := range keep(p.NodesForFit(), (*drain.Node).Draining) {
			add(p.work.Allocations[node.ID])
		}
	}
	return keys
}

// UnreadJobs returns every job on the pool's nodes that Work lacks.
func (p *Pool) UnreadJobs() []drain.JobKey {
	var everyone Plan
	for _, m := range p.Members {
		everyone.Retire = append(everyone.Retire, Retirement{Member: m})
	}
	return p.unread(everyone)
}
