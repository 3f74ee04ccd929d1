package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// Order says what one new server must be, for the work that it is bought for. The zero Order takes any offer.
type Order struct {
	// Sizes holds the names of those that will do, the best first. Zones is empty if any will.
	Sizes, Zones []string
}

func (o Order) takes(offer *cloud.Offer) bool {
	return (len(o.Sizes) == 0 || slices.Contains(o.Sizes, offer.SizeName)) && (len(o.Zones) == 0 || slices.Contains(o.Zones, offer.Zone))
}

// rank is an offer's place among those that the order takes.
func (o Order) rank(offer *cloud.Offer) int {
	if len(o.Sizes) == 0 {
		return offer.Rank
	}
	return slices.Index(o.Sizes, offer.SizeName)
}

// Quotas returns those that the snapshot's Recipe has read.
func (p *Pool) Quotas() []cloud.Quota {
	if p.recipe == nil {
		return nil
	}
	return p.recipe.Quotas
}

// CanLaunch reports whether the offer may be tried now, quotas aside.
func (p *Pool) CanLaunch(offer cloud.Offer) bool {
	return offer.Closed == "" && !p.memory.Cooldowns[KeyOf(offer)].Until.After(p.now) && !p.memory.ScaleOutPaused
}

// OfferOf returns an offer of the server's size, with its zone, if the policy lists that size.
func (p *Pool) OfferOf(m *Member) (offer cloud.Offer, listed bool) {
	offers := p.Offers()
	i := slices.IndexFunc(offers, func(offer cloud.Offer) bool { return m.Traits.Size != "" && offer.Traits.Size == m.Traits.Size })
	if i < 0 {
		return offer, false
	}
	offer = offers[i]
	offer.Zone = m.Zone
	return offer, true
}

// Saves reports whether a server of this size in its place would save swap_min_saving or more.
func (p *Pool) Saves(m *Member, size string) bool {
	const rounding = 1e-9
	offer, listed := p.OfferOf(m)
	before, known := p.policy.Prices.Of(offer.SizeName)
	after, knownToo := p.policy.Prices.Of(size)
	return listed && known && knownToo && p.swaps() && before-after+rounding >= p.policy.Demand.SwapMinSaving
}

func (p *Pool) swaps() bool { return p.policy.Demand.On && p.policy.Demand.SwapMinSaving > 0 }

// swapText says why the server is swapped for a cheaper one, or "". Once it has a successor, their sizes alone tell, so
// that a restart goes on with the swap.
func (p *Pool) swapText(m *Member) string {
	size := p.memory.Swaps[m.ID]
	if m.Successor != nil {
		offer, _ := p.OfferOf(m.Successor)
		size = offer.SizeName
	}
	if size == "" || !p.Saves(m, size) {
		return ""
	}
	if p.work != nil && p.idle(m) {
		return fmt.Sprintf("it is idle, so the cheaper size %s will do", size)
	}
	return fmt.Sprintf("its services fit the cheaper size %s", size)
}

// orderFor says what a successor must be. Where servers are chosen for the work, it is as like its predecessor as can be.
// In any pool, one that is to take work over is in the same zone.
func (p *Pool) orderFor(old *Member, reason Reason) (order Order) {
	if !p.policy.Demand.On && p.idle(old) {
		return order
	}
	if p.policy.Demand.On {
		order.Sizes = p.sizesLike(old)
	}
	if reason == Cheaper {
		order.Sizes = []string{p.memory.Swaps[old.ID]}
	}
	_, bad := p.memory.BadZones[old.Zone]
	inZone := Order{Sizes: order.Sizes, Zones: []string{old.Zone}}
	// Its work may ask for the zone.
	if old.Phase == Serving && !bad && slices.ContainsFunc(p.Offers(), func(offer cloud.Offer) bool { return inZone.takes(&offer) && p.CanLaunch(offer) }) {
		return inZone
	}
	return order
}

// sizesLike returns the server's own size and those that are no smaller, the smallest first. If its size is no longer
// listed its node is the measure, and the largest will do if none is as large.
func (p *Pool) sizesLike(m *Member) (sizes []string) {
	own, listed := p.OfferOf(m)
	if listed {
		sizes = []string{own.SizeName}
	} else if m.Node != nil {
		own.CPUs, _ = strconv.Atoi(m.Node.Attributes.Get("cpu.numcores"))
		own.MemoryMB, own.Devices = int(m.Node.Capacity.MemoryMB), len(m.Node.Devices)
	}
	offers := keep(p.Offers(), func(offer cloud.Offer) bool { return (offer.Devices > 0) == (own.Devices > 0) })
	slices.SortStableFunc(offers, func(a, b cloud.Offer) int {
		return cmp.Or(cmp.Compare(a.MemoryMB, b.MemoryMB), cmp.Compare(a.CPUs, b.CPUs), cmp.Compare(a.Rank, b.Rank))
	})
	for i, offer := range offers {
		holds := offer.CPUs >= own.CPUs && offer.MemoryMB >= own.MemoryMB && offer.Devices >= own.Devices
		if (holds || len(sizes) == 0 && i == len(offers)-1) && !slices.Contains(sizes, offer.SizeName) {
			sizes = append(sizes, offer.SizeName)
		}
	}
	return sizes
}
