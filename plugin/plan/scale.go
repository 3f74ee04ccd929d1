package plan

import (
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Floor raises a wanted count to min_size.
func (p *Pool) Floor(wanted int) int { return max(wanted, p.policy.MinSize) }

// NeedsTopUp reports whether the pool is below min_size, and may grow.
func (p *Pool) NeedsTopUp() bool { return p.Count < p.policy.MinSize && p.Hold().MayLaunch() }

// Scale plans the way to the wanted count, or to min_size if that is more. Without a Recipe it launches nothing.
func (p *Pool) Scale(wanted int) Plan {
	resize := p.Resize(wanted)
	if p.Hold().On() || resize.Shrinks() && !p.Hold().MayRemove() {
		return p.heldAt(wanted)
	}
	if resize.Shrinks() {
		return p.shrink(resize.From - resize.To)
	}
	return p.grow(resize.To - resize.From)
}

func (p *Pool) grow(missing int) (plan Plan) {
	ordered := min(missing, len(p.orders))
	plan.Unfilled = append(slices.Clone(p.orders[:ordered]), make([]Order, missing-ordered)...)
	for _, m := range p.retrievable() {
		offer, listed := p.OfferOf(m)
		if i := slices.IndexFunc(plan.Unfilled, func(order Order) bool { return !listed || order.takes(&offer) }); i >= 0 {
			plan.TakeBack, plan.Unfilled = append(plan.TakeBack, m), slices.Delete(plan.Unfilled, i, i+1)
		}
	}
	plan.Short = len(plan.Unfilled)
	if plan.Short == 0 || p.recipe == nil {
		return plan
	}
	placer := p.Placer()
	for _, m := range plan.TakeBack {
		placer.inZone[m.Zone]++
	}
	for _, order := range plan.Unfilled {
		offer, noRoom := placer.Next(order)
		if noRoom == nil {
			plan.Launch = append(plan.Launch, Placement{Offer: offer, Order: order})
			plan.Short--
			continue
		}
		plan.NoRoom, plan.WhyShort, plan.Faulty = noRoom, noRoom.Why, plan.Faulty || !noRoom.CoolingDown
		if len(order.Sizes) == 0 {
			break
		}
	}
	return plan
}

// retrievable returns our scale-in drains whose cancelling gives one serving node each, the latest first,
// since those have moved the least work.
func (p *Pool) retrievable() []*Member {
	replaced := p.beingReplaced()
	members := keep(p.Members, func(m *Member) bool {
		unwanted := (m.RetiringFor == ScaleIn || m.RetiringFor == EmptyAsked) && p.Asked(m) == ""
		return unwanted && m.State == cloud.Running && !p.memory.Underway[m.ID].Committed &&
			Claimed(m.Node, p.policy.Pool.Name, m.ID) && m.Node.Status == drain.Ready &&
			!m.Node.LastDrain.Claim.WasIneligible && !replaced[m.ID] && !p.hasPredecessor(m)
	})
	slices.SortStableFunc(members, func(a, b *Member) int { return b.Node.LastDrain.Started.Compare(a.Node.LastDrain.Started) })
	// One that is being given back is waited for. Otherwise: another is launched, it returns, and there is one too many.
	returning := keep(p.Members, func(m *Member) bool {
		return p.memory.Underway[m.ID].Returning && m.State == cloud.Running && m.Node != nil && m.Node.TakesWork() && !replaced[m.ID] && !p.hasPredecessor(m)
	})
	return append(returning, members...)
}

func (p *Pool) hasPredecessor(m *Member) bool {
	old := p.byID[m.Marks.Replaces]
	return old != nil && old.Phase.Counted()
}
