package decide

import (
	"cmp"
	"math"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

func newPlanner(p *state.Pool) *planner {
	d := &planner{Pool: p, drainSlots: math.MaxInt, retired: map[*state.Server]bool{}}
	if p.Memory.DeleteFails {
		d.drainSlots = 1 - len(lists.Filter(p.Servers, func(s *state.Server) bool {
			return s.RetiringFor != "" && s.Node != nil && s.State != cloud.Deleting && !s.Closed
		}))
	}
	if p.Policy.MaxConcurrentDrains.Value == 0 {
		return d
	}
	draining := len(lists.Filter(p.Servers, func(s *state.Server) bool {
		return s.RetiringFor != "" && s.HasLiveNode() && !s.PoweredOff() && !s.Underway.Irrevocable && !s.Closed
	}))
	d.drainSlots = min(d.drainSlots, p.Policy.MaxConcurrentDrains.Of(p.Count+draining)-draining)
	return d
}

// admit is the check that every removal passes. It says what the server's work would suffer that the reason does not
// accept. If nothing, it takes the node out of the room that later removals count on.
func (d *planner) admit(s *state.Server, reason state.Reason) string {
	if why := d.refusal(s, reason); why != "" || d.Work == nil || !s.HasLiveNode() {
		return why
	}
	// A server is unneeded only if its work has room, whatever the policy or a person would put up with.
	motive := d.motive(s, reason)
	if d.saving {
		motive = state.ForMoney
	}
	if motive == state.ForMoney {
		if why := d.leaving().Gathers(s.Node); why != "" && (!s.Outgoing || !d.leaving().StayApart(s.Node)) {
			d.refused = append(d.refused, s)
			return why
		}
	}
	if !d.Policy.RequireFit && !d.saving {
		return ""
	}
	switch err := d.roomLeft().Remove(s.Node.ID); {
	case err == nil:
	case motive == state.ByForce:
		d.room = nil // the next one is made with this node leaving
	case reason == state.RetireAsked && d.Policy.Demand.On && awaitsOurDrain(s) && roomWouldHelp(d.Pool, s):
		d.refused = append(d.refused, s)
		return err.Error() + "; the pool buys that room first, if its limits allow"
	default:
		d.refused = append(d.refused, s)
		return refusalFor(motive, err.Error())
	}
	return ""
}

// mayDiscard is Objection and admit for a server with no live node, which needs no room and no drain slot.
func (d *planner) mayDiscard(s *state.Server, reason state.Reason) bool {
	objection, _ := Objection(d.Pool, s, reason)
	return objection == "" && !s.HasLiveNode() && d.admit(s, reason) == ""
}

func (d *planner) motive(s *state.Server, reason state.Reason) state.Motive {
	return motiveOf(s, reason, d.saving)
}

func (d *planner) roomLeft() *fit.Proof {
	switch {
	case d.room != nil:
	case d.saving:
		d.room = roomAfterClaims(d.Pool, nodesWithout(d.Pool, d.leaving().leaving), d.others)
	default:
		d.room = fit.New(nodesWithout(d.Pool, d.leaving().leaving), d.Work.Allocations, d.Work.Jobs)
	}
	return d.room
}

// admitNow is admit for a removal that cannot be queued. It records what hinders it.
func (d *planner) admitNow(s *state.Server, reason state.Reason) string {
	if why := d.waitsFor(s, reason); why != "" && harm(d.Pool, s, reason) == "" {
		d.waiting = append(d.waiting, state.PassedOver{Server: s, Why: why})
		return why
	}
	why := d.admit(s, reason)
	if why != "" && d.motive(s, reason) != state.ForMoney {
		d.hinder(s, why)
	}
	return why
}

// refusal is harm, and remembers a refusal that a job may overturn.
func (d *planner) refusal(s *state.Server, reason state.Reason) string {
	impact := ImpactOf(d.Pool, s, reason)
	why := Refusal(d.motive(s, reason), impact)
	if why != "" && impact.Rating != Unfinished {
		d.refused = append(d.refused, s)
	}
	return why
}

func (d *planner) leaving() *departures {
	if d.departures == nil {
		d.departures = newDepartures(d.Pool)
	}
	return d.departures
}

// waitsFor says which replicas have to be healthy before the server's drain may begin, or "".
func (d *planner) waitsFor(s *state.Server, reason state.Reason) string {
	if d.Work == nil || !s.HasLiveNode() || d.motive(s, reason) == state.ByForce {
		return ""
	}
	return cmp.Or(ImpactOf(d.Pool, s, reason).Settling, d.leaving().lastReplicas(s.Node))
}

// nodesForFit shows as draining the nodes that Nomad still offers, but whose servers are going or dead.
func nodesForFit(p *state.Pool) []*drain.Node { return nodesWithout(p, p.Leaving) }

func nodesWithout(p *state.Pool, alsoLeaving map[string]bool) []*drain.Node {
	doomed := map[*drain.Node]bool{}
	for _, s := range p.Listed {
		if s.Node != nil && s.Doomed() {
			doomed[s.Node] = true
		}
	}
	nodes := slices.Clone(p.Nodes)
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
func (d *planner) allow(s *state.Server, reason state.Reason, why string) state.Removal {
	removal := removalOf(d.Pool, s, reason, why)
	removal.Motive = d.motive(s, reason)
	if !s.HasLiveNode() {
		return removal
	}
	removal.WaitsFor = d.waitsFor(s, reason)
	removal.Queued = removal.WaitsFor != "" || d.drainSlots <= 0
	if removal.WaitsFor == "" {
		d.drainSlots--
	}
	if d.Work != nil {
		d.leaving().Add(s.Node)
	}
	return removal
}

func removalOf(p *state.Pool, s *state.Server, reason state.Reason, why string) state.Removal {
	removal := state.Removal{Server: s, Reason: reason, Why: why, Motive: motiveOf(s, reason, false), Work: p.Work}
	if !isRollout(reason) && reason != state.ReplaceAsked {
		return removal
	}
	succeeds := func(other *state.Server) bool {
		return other.Phase.Counted() && (other.Marks.Replaces == s.ID || other.Trade != nil && other.Marks.Trade.Names(s.ID))
	}
	if i := slices.IndexFunc(p.Servers, succeeds); i >= 0 {
		removal.Replacement = new(*p.Servers[i].Instance)
	}
	return removal
}

// Resumed returns the removal of a server that is Retiring.
func Resumed(p *state.Pool, s *state.Server) state.Removal { return removalOf(p, s, s.RetiringFor, "") }
