package decide

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/pack"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// A server that is billed by the period may begin to leave this long before the next, or a quarter of a short period.
// A swap has a boot to wait for as well.
const releaseLead, swapLead = 5 * time.Minute, 10 * time.Minute

// findUnneeded returns the servers that the pool can do without, all together, the best first: the work of each is sure to
// fit elsewhere, with the headroom left. It starts or continues their timers, and says why each other server stays.
func findUnneeded(p *state.Pool, purchase pack.Purchase, sizing *state.Sizing) []*state.Server {
	timers := sizing.Timers
	// Work that is about to be placed could take the room that our movers count on.
	unsettled := slices.ContainsFunc(purchase.Outcomes, func(o state.Outcome) bool { return o.Kind == state.Blocked && o.OnNodes > 0 })
	// In a trade, the new servers' room is spoken for, and the old ones' is about to go.
	unsettled = unsettled || len(p.Trades()) > 0
	var candidates []candidate
	// atWork holds the servers that nothing but their own work may keep.
	var atWork []*state.Server
	for _, s := range p.Servers {
		if sizing.WhyStays[s.ID] = whyTied(p, s, purchase, unsettled); sizing.WhyStays[s.ID] != "" {
			timers[s.ID] = state.Timers{TiedAt: p.Now}
			continue
		}
		objection, _ := Objection(p, s, state.ScaleIn)
		if objection == "" && mayClose(p, s) {
			candidates = append(candidates, candidateOf(p, s).forSaving(p))
		} else {
			sizing.WhyStays[s.ID] = cmp.Or(objection, "it runs batch work that has lasted, and saves nothing until that ends")
		}
		if s.Phase != state.Serving || objection != "" && !protectedByWork(p, s, objection) {
			timers[s.ID] = state.Timers{TiedAt: p.Now}
			continue
		}
		atWork = append(atWork, s)
		if !s.Memory.TiedAt.IsZero() {
			timers[s.ID] = state.Timers{TiedAt: s.Memory.TiedAt}
		}
	}
	unneeded := proveUnneeded(p, candidates, sizing)
	passTimersOn(p, atWork, timers)
	return unneeded
}

// whyTied says why a server is not even tried, or "".
func whyTied(p *state.Pool, s *state.Server, purchase pack.Purchase, unsettled bool) string {
	switch {
	case s.Closed:
		return "it is closed, and goes when its batch work has ended"
	case !s.Phase.Counted() || s.Phase == state.Booting:
		return strings.TrimSuffix("it is "+string(s.Phase)+": "+s.Detail, ": ")
	case !s.Alone():
		return "it is part of a replacement"
	case purchase.Needed[s.ID]:
		return "waiting work counts on its room"
	case unsettled && hasServices(p, s):
		return "its services wait for other work to be placed"
	}
	return ""
}

func protectedByWork(p *state.Pool, s *state.Server, objection string) bool {
	byJob, _ := protectingJob(p, s)
	return objection == byJob || objection == WorkObjection(p.Allocations(s), p.Policy, state.ScaleIn)
}

func proveUnneeded(p *state.Pool, candidates []candidate, sizing *state.Sizing) (unneeded []*state.Server) {
	if len(candidates) == 0 {
		return nil
	}
	// This planner proves the removals, and makes none.
	proof := newPlanner(p)
	proof.saving, proof.others = true, p.Demand.Others
	spreads, order := newSpreads(p.Nodes, p.Work), newRanking(p)
	closing, kept := false, keptForLaunches(p, proof.roomLeft())
	for c := range order.each(candidates) {
		s := c.servers[0]
		if kept[s.ID] {
			sizing.WhyStays[s.ID] = "a periodic job counts on its room"
			continue
		}
		if !closing && hasBatch(p, s) {
			closing = true
			claimForClosedWork(p, proof.roomLeft())
		}
		var why string
		if s.HasLiveNode() {
			why = spreads.LastOfItsValue(s.Node)
		}
		if why == "" {
			why = besideBatch(p, s, proof.admit(s, state.ScaleIn))
		}
		if sizing.WhyStays[s.ID] = why; why != "" {
			continue
		}
		if s.HasLiveNode() {
			proof.leaving().Add(s.Node)
			spreads.Remove(s.Node)
		}
		order.inZone[c.zone]--
		sizing.Timers[s.ID] = state.Timers{UnneededSince: c.unneededSince, TiedAt: sizing.Timers[s.ID].TiedAt}
		unneeded = append(unneeded, s)
	}
	return unneeded
}

// besideBatch explains a proof's refusal, since that speaks of batch work as if it could move.
func besideBatch(p *state.Pool, s *state.Server, refusal string) string {
	if refusal == "" || !hasBatch(p, s) || hasServices(p, s) || harm(p, s, state.ScaleIn) != "" {
		return refusal
	}
	return "it runs batch work, which is left to end; it stays open meanwhile, since the pool is short of room for work like its own: " + refusal
}

// unbrokenSince returns when a timer began. It begins now unless it has run without a break.
func unbrokenSince(p *state.Pool, since time.Time) time.Time {
	if since.IsZero() || p.Now.Sub(p.Memory.LastSized) > state.AbsentTime {
		return p.Now
	}
	return since
}

// runningSince is unbrokenSince for a timer that any batch work on the server breaks too.
func runningSince(p *state.Pool, s *state.Server, since time.Time) time.Time {
	if len(state.FoundAfter(p.Demand.Placed[s.NodeID()], since)) > 0 {
		return p.Now
	}
	return unbrokenSince(p, since)
}

func releaseIsDue(p *state.Pool, s *state.Server, timers state.Timers, makesWay bool) bool {
	if makesWay && hasBatch(p, s) {
		return false // to close it would free no quota, and no place under max
	}
	return p.Now.Sub(timers.UnneededSince) >= releaseWait(p, s) && (makesWay || !paidFor(p, s, releaseLead))
}

func releaseWait(p *state.Pool, s *state.Server) time.Duration {
	if hasBatch(p, s) && hasServices(p, s) {
		return 2 * p.Policy.Demand.ScaleInAfter // they move at the first gap in its batch work, unless none comes
	}
	return p.Policy.Demand.ScaleInAfter
}

// paidFor is true for a working server that has more than the lead left of a period that has been billed.
func paidFor(p *state.Pool, s *state.Server, lead time.Duration) bool {
	period := p.Policy.Demand.BillingPeriod
	if period == 0 || s.Phase != state.Serving || s.Created.IsZero() {
		return false
	}
	return period-max(p.Now.Sub(s.Created), 0)%period > min(lead, period/4)
}
