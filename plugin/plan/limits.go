package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
)

const runsAutoscaler = "the autoscaler runs on it"

// limits decides which servers may be retired, and keeps count of those that it has let through.
type limits struct {
	*Pool
	room       *fit.Proof
	departures *Departures
	drainSlots int
	// refused lists the servers whose jobs, once read, may show that they can go after all, or that they are protected.
	refused []*Member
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
	// The harm to a live node's work may pass, and is judged with its room.
	if !m.hasLiveNode() {
		if why := p.Harm(m, reason); why != "" {
			return why, false
		}
	}
	why = p.WhyUnsafe(m)
	return why, why != ""
}

func (p *Pool) keptByChoice(m *Member, reason Reason) string {
	if why := ServerObjection(m.Instance); why != "" {
		return why
	}
	if until := p.SparedUntil(m); until.After(p.now) && (p.setback(m) == "" || p.motive(m, reason) != ByForce) {
		return cmp.Or(p.setback(m), "its last removal was vetoed or refused, so it is spared for an hour")
	}
	if p.ownHost.is(m) {
		return runsAutoscaler
	}
	if p.staysStopped(m) && p.Asked(m) == "" {
		return stoppedText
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
		return runsAutoscaler
	case ClaimToUndo(m.Node, p.policy.Pool.Name, m.ID) != nil:
		return "an earlier removal of it is not yet finished or undone"
	case m.Node.Draining():
		return "someone else is draining it"
	case reason == Repair && m.poweredOff() && !m.Node.Eligible && !SelfDrained(m.Node):
		return "someone else made it ineligible"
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

// setback says why the server is spared, if we gave its drain up, or "".
func (p *Pool) setback(m *Member) string {
	if why := p.memory.Setbacks[m.ID]; why != "" && p.SparedUntil(m).After(p.now) {
		return fmt.Sprintf("its last removal was given up, because %s; it is tried again after %s", why, Clock(p.SparedUntil(m)))
	}
	return ""
}

// keptByWork reports whether the Objection to the server is about its work, and not anybody's choice.
func (p *Pool) keptByWork(m *Member, reason Reason, objection string) bool {
	return objection != "" && (objection == p.setback(m) || objection == p.Harm(m, reason))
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

// admit is the check that every removal passes. It says what the server's work would suffer that the reason does not
// accept. If nothing, it takes the node out of the room that later removals count on.
func (g *limits) admit(m *Member, reason Reason) string {
	if why := g.harm(m, reason); why != "" || g.work == nil || !m.hasLiveNode() {
		return why
	}
	motive := g.motive(m, reason)
	if motive == ForMoney {
		if why := g.leaving().Gathers(m.Node); why != "" {
			g.refused = append(g.refused, m)
			return why
		}
	}
	if !g.policy.RequireFit {
		return ""
	}
	if g.room == nil {
		g.room = fit.New(g.nodesForFit(g.leaving().leaving), g.work.Allocations, g.work.Jobs)
	}
	switch err := g.room.Remove(m.Node.ID); {
	case err == nil:
	case motive == ByForce:
		g.room = nil // the next one is made with this node leaving
	default:
		g.refused = append(g.refused, m)
		return motive.refusalFor(err.Error())
	}
	return ""
}

// harm is Harm, and remembers a refusal that a job may overturn.
func (g *limits) harm(m *Member, reason Reason) string {
	impact := g.Impact(m, reason)
	why := g.motive(m, reason).Refusal(impact)
	if why != "" && impact.Rating != Unfinished {
		g.refused = append(g.refused, m)
	}
	return why
}

func (g *limits) leaving() *Departures {
	if g.departures == nil {
		g.departures = g.NewDepartures()
	}
	return g.departures
}

// waitsFor says which replicas have to be healthy before the server's drain may begin, or "".
func (g *limits) waitsFor(m *Member, reason Reason) string {
	if g.work == nil || !m.hasLiveNode() || g.motive(m, reason) == ByForce {
		return ""
	}
	return cmp.Or(g.Impact(m, reason).Settling, g.leaving().lastReplicas(m.Node))
}

// NodesForFit shows as draining the nodes that Nomad still offers, but whose servers are going or dead.
func (p *Pool) NodesForFit() []*drain.Node { return p.nodesForFit(p.memory.Leaving) }

func (p *Pool) nodesForFit(alsoLeaving map[string]bool) []*drain.Node {
	doomed := map[*drain.Node]bool{}
	for _, m := range p.Members {
		if m.Node != nil && m.doomed() {
			doomed[m.Node] = true
		}
	}
	nodes := slices.Clone(p.Index.nodes)
	for i, node := range nodes {
		if (doomed[node] || alsoLeaving[node.ID]) && node.Alive() {
			leaving := *node
			leaving.Eligible, leaving.LastDrain = false, &drain.Drain{Status: drain.DrainRunning}
			nodes[i] = &leaving
		}
	}
	return nodes
}

// allow counts a removal that admit has let through.
func (g *limits) allow(m *Member, reason Reason, why string) Retirement {
	retirement := g.retirement(m, reason, why)
	if !m.hasLiveNode() {
		return retirement
	}
	retirement.WaitsFor = g.waitsFor(m, reason)
	retirement.Queued = retirement.WaitsFor != "" || g.drainSlots <= 0
	if retirement.WaitsFor == "" {
		g.drainSlots--
	}
	if g.work != nil {
		g.leaving().Add(m.Node)
	}
	return retirement
}

func (p *Pool) retirement(m *Member, reason Reason, why string) Retirement {
	retirement := Retirement{Member: m, Reason: reason, Why: why, Motive: p.motive(m, reason), Work: p.work}
	if !isRollout(reason) && reason != ReplaceAsked {
		return retirement
	}
	if i := slices.IndexFunc(p.Members, func(s *Member) bool { return s.Marks.Replaces == m.ID && s.Phase.Counted() }); i >= 0 {
		retirement.Replacement = new(*p.Members[i].Instance)
	}
	return retirement
}

// Resumed returns the retirement of a server that is Retiring.
func (p *Pool) Resumed(m *Member) Retirement { return p.retirement(m, m.RetiringFor, "") }

// unread returns the jobs that could overturn the plan, and that Work lacks.
func (p *Pool) unread(plan Plan, refused ...*Member) (keys []drain.JobKey) {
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
	for _, m := range refused {
		add(p.Allocations(m))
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
