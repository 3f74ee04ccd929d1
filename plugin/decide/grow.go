package decide

import (
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// grow takes our own drains back, and launches what is still missing: first what the orders describe, and then any offer.
func grow(d *planner, orders []state.Order) {
	plan := &d.plan
	ordered := min(plan.Short, len(orders))
	plan.Unfilled = append(slices.Clone(orders[:ordered]), make([]state.Order, plan.Short-ordered)...)
	for _, m := range retrievable(d.Pool) {
		offer, listed := d.OfferOf(m)
		if i := slices.IndexFunc(plan.Unfilled, func(order state.Order) bool { return !listed || order.Takes(&offer.Offer) }); i >= 0 {
			plan.TakeBack, plan.Unfilled = append(plan.TakeBack, m), slices.Delete(plan.Unfilled, i, i+1)
		}
	}
	if plan.Short = len(plan.Unfilled); plan.Short == 0 || backsOff(d, state.Out) {
		return
	}
	// A drain is taken back at once, and the next plan launches the rest.
	plan.Unread.Offers = !d.Resolved && (len(plan.TakeBack) == 0 || d.goal.Again)
	if d.Recipe == nil {
		return
	}
	placer := NewPlacer(d.Pool)
	for _, m := range plan.TakeBack {
		placer.inZone[m.Zone]++
	}
	for _, order := range plan.Unfilled {
		offer, noRoom := placer.Next(order)
		if noRoom == nil {
			plan.Launch = append(plan.Launch, state.Launch{Offer: offer, Order: order})
			plan.Short--
			continue
		}
		plan.NoRoom, plan.WhyShort, plan.Faulty = noRoom, noRoom.Why, plan.Faulty || !noRoom.CoolingDown
		if len(order.Sizes) == 0 {
			break
		}
	}
}

// retrievable returns our scale-in drains whose cancelling gives one serving node each, the latest first,
// since those have moved the least work.
func retrievable(p *state.Pool) []*state.Server {
	replaced := beingReplaced(p)
	members := lists.Filter(p.Servers, func(m *state.Server) bool {
		unwanted := (m.RetiringFor == state.ScaleIn || m.RetiringFor == state.EmptyAsked) && m.Asked == ""
		return unwanted && m.State == cloud.Running && !m.Underway.Committed &&
			state.Claimed(m.Node, p.Name, m.ID) && m.Node.Status == drain.Ready &&
			!m.Node.LastDrain.Claim.WasIneligible && !replaced[m.ID] && !hasPredecessor(p, m)
	})
	slices.SortStableFunc(members, func(a, b *state.Server) int { return b.Node.LastDrain.Started.Compare(a.Node.LastDrain.Started) })
	// One that is being given back is waited for. Otherwise: another is launched, it returns, and there is one too many.
	returning := lists.Filter(p.Servers, func(m *state.Server) bool {
		return m.Underway.Returning && m.State == cloud.Running && m.Node != nil && m.Node.TakesWork() && !replaced[m.ID] && !hasPredecessor(p, m)
	})
	return append(returning, members...)
}

func hasPredecessor(p *state.Pool, m *state.Server) bool {
	old := p.Server(m.Marks.Replaces)
	return old != nil && old.Phase.Counted()
}
