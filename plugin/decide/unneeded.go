package decide

import (
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/pack"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// A server that is billed by the period may begin to leave this long before the next, or a quarter of a short period.
// A swap has a boot to wait for as well.
const releaseLead, swapLead = 5 * time.Minute, 10 * time.Minute

// findUnneeded returns the servers that the pool can do without, all together, the best first: each is empty, or its
// services are sure to fit elsewhere, with the headroom left. It starts or continues their timers.
func findUnneeded(p *state.Pool, purchase pack.Purchase, timers map[string]state.Timers) (unneeded []*state.Server) {
	// Work that is about to be placed could take the room that our movers count on.
	unsettled := slices.ContainsFunc(purchase.Outcomes, func(o state.Outcome) bool { return o.Kind == state.Blocked && o.OnNodes > 0 })
	var candidates []candidate
	for position, s := range p.Servers {
		unpaired := s.Predecessor == nil && s.Successor == nil
		if !s.Phase.Counted() || s.Phase == state.Booting || !unpaired || purchase.Needed[s.ID] || unsettled && !isIdle(p, s) {
			continue
		}
		if objection, _ := Objection(p, s, state.ScaleIn); objection == "" {
			candidates = append(candidates, candidateOf(p, s, position).forSaving(p))
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	// This planner proves the removals, and makes none.
	proof := newPlanner(p)
	proof.saving, proof.others = true, p.Demand.Others
	spreads, order := newSpreads(p.Nodes, p.Work), newRanking(p)
	for c := range order.each(candidates) {
		s := c.servers[0]
		if s.HasLiveNode() && spreads.LastOfItsValue(s.Node) != "" || proof.admit(s, state.ScaleIn) != "" {
			continue
		}
		if s.HasLiveNode() {
			proof.leaving().Add(s.Node)
			spreads.Remove(s.Node)
		}
		order.inZone[c.zone]--
		timers[s.ID], unneeded = state.Timers{UnneededSince: c.unneededSince}, append(unneeded, s)
	}
	return unneeded
}

// runningSince returns when one of a server's timers began. It begins now unless it has run without a break.
func runningSince(p *state.Pool, s *state.Server, since time.Time) time.Time {
	if since.IsZero() || p.Now.Sub(p.Memory.LastSized) > state.AbsentTime || p.Demand.GivenBatch[s.NodeID()].After(since) {
		return p.Now
	}
	return since
}

func releaseIsDue(p *state.Pool, s *state.Server, timers state.Timers, makesWay bool) bool {
	return p.Now.Sub(timers.UnneededSince) >= p.Policy.Demand.ScaleInAfter && (makesWay || !paidFor(p, s, releaseLead))
}

// paidFor is true for a working server that has more than the lead left of a period that has been billed.
func paidFor(p *state.Pool, s *state.Server, lead time.Duration) bool {
	period := p.Policy.Demand.BillingPeriod
	if period == 0 || s.Phase != state.Serving || s.Created.IsZero() {
		return false
	}
	return period-max(p.Now.Sub(s.Created), 0)%period > min(lead, period/4)
}
