package decide

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// Placer hands out offers: the best size that can be had, in the emptiest zone, within the quotas and the budgets.
// It keeps count as it goes, and is not safe for concurrent use.
type Placer struct {
	priced    func(cloud.Offer) *state.Offer
	cooldowns map[state.OfferKey]state.Cooldown
	offers    []cloud.Offer
	byPrice   map[string]int
	inZone    map[string]int
	limits    state.Limits
	// quotas are as they were before any server was taken, and taken counts those.
	quotas  []cloud.Quota
	taken   int
	cooling map[state.OfferKey]string
	failed  map[state.OfferKey]string
	// trials holds how many more servers each bad zone may be given while a good one can be had: 0 or 1.
	trials map[string]int
}

// NewPlacer starts from the pool as it is. Without a Recipe it has no offers, as when a plan only takes drains back.
func NewPlacer(p *state.Pool) *Placer {
	placer := &Placer{
		priced: p.Priced, byPrice: ranksByPrice(p), inZone: countByZone(p), limits: p.Limits.Clone(), quotas: p.Limits.Quotas,
		cooldowns: p.Memory.Cooldowns, cooling: map[state.OfferKey]string{}, failed: map[state.OfferKey]string{}, trials: map[string]int{},
	}
	if p.Recipe != nil {
		placer.offers = p.Recipe.Offers
	}
	for zone, cooldown := range p.Memory.BadZones {
		placer.trials[zone] = 0
		onTrial := func(s *state.Server) bool { return s.Zone == zone && s.Phase == state.Booting }
		if !cooldown.Until.After(p.Now) && !slices.ContainsFunc(p.Servers, onTrial) {
			placer.trials[zone] = 1
		}
	}
	for key, cooldown := range p.Memory.Cooldowns {
		if cooldown.Until.After(p.Now) {
			placer.cooling[key] = "cools down until " + state.Clock(cooldown.Until) + " after a failed launch: " + cooldown.Why
		}
	}
	return placer
}

// Next takes the best offer that meets an order, or says why there is none.
func (pl *Placer) Next(order state.Order) (cloud.Offer, *state.NoRoom) {
	var best *cloud.Offer
	for i := range pl.offers {
		offer := &pl.offers[i]
		if !order.Takes(offer) || offer.Closed != "" || pl.cooling[state.KeyOf(*offer)] != "" || pl.HasFailed(*offer) || pl.limits.Exhausted(offer.Cost) != nil {
			continue
		}
		if (best == nil || pl.compare(order, offer, best) < 0) && pl.unaffordable(order, *offer) == nil {
			best = offer
		}
	}
	if best == nil {
		return cloud.Offer{}, pl.explain(order)
	}
	pl.Take(*best)
	return *best, nil
}

// unaffordable says why there is no money for the offer, or is nil.
func (pl *Placer) unaffordable(order state.Order, offered cloud.Offer) *state.NoRoom {
	if len(pl.limits.Budgets) == 0 {
		return nil
	}
	offer := pl.priced(offered)
	refusal := pl.limits.Unaffordable(offer)
	if shared := pl.limits.Shared(); refusal == nil && shared != nil && order.Outbid && offer.Price > 0 {
		return &state.NoRoom{Money: state.BudgetReached, Why: "what is left of " + shared.Name() + " goes to work that comes first"}
	}
	return refusal
}

func (pl *Placer) compare(order state.Order, a, b *cloud.Offer) int {
	avoided := func(offer *cloud.Offer) int {
		if left, bad := pl.trials[offer.Zone]; bad && left <= 0 {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(avoided(a), avoided(b)), cmp.Compare(pl.rank(order, a), pl.rank(order, b)), cmp.Compare(pl.inZone[a.Zone], pl.inZone[b.Zone]))
}

// rank goes by price for an order that names no size, such as one for min_size.
func (pl *Placer) rank(order state.Order, offer *cloud.Offer) int {
	if len(order.Sizes) == 0 && pl.byPrice != nil {
		return pl.byPrice[offer.SizeName]
	}
	return order.Rank(offer)
}

// ranksByPrice gives each size its place: the cheapest first, then those without a price, and those with a device last.
// It is nil where the order of the list decides: without prices, or in a pool that is not sized by demand.
func ranksByPrice(p *state.Pool) map[string]int {
	if !p.Policy.Demand.On || !slices.ContainsFunc(p.Offers, func(offer state.Offer) bool { return offer.Priced }) {
		return nil
	}
	price := func(offer state.Offer) float64 {
		if !offer.Priced {
			return math.Inf(1)
		}
		return offer.Price
	}
	sorted := slices.SortedStableFunc(slices.Values(p.Offers), func(a, b state.Offer) int {
		return cmp.Or(cmp.Compare(min(a.Devices, 1), min(b.Devices, 1)), cmp.Compare(price(a), price(b)), cmp.Compare(a.Rank, b.Rank))
	})
	ranks := map[string]int{}
	for i, offer := range sorted {
		ranks[offer.SizeName] = i
	}
	return ranks
}

// Take counts a server of this offer.
func (pl *Placer) Take(offer cloud.Offer) {
	pl.count(offer, +1)
	if pl.trials[offer.Zone] > 0 {
		pl.trials[offer.Zone]--
	}
}

// Avoid has the zone used only when no other can be.
func (pl *Placer) Avoid(zone string) { pl.trials[zone] = 0 }

// GiveBack undoes Take, for a server that was never made or is gone again.
func (pl *Placer) GiveBack(offer cloud.Offer) { pl.count(offer, -1) }

// Fail takes the offer off the table.
func (pl *Placer) Fail(offer cloud.Offer, why string) {
	pl.failed[state.KeyOf(offer)] = "failed: " + why
}

// HasFailed reports whether Fail was called for the offer.
func (pl *Placer) HasFailed(offer cloud.Offer) bool { return pl.failed[state.KeyOf(offer)] != "" }

func (pl *Placer) count(offer cloud.Offer, sign int) {
	pl.inZone[offer.Zone] += sign
	pl.taken += sign
	pl.limits.Take(pl.priced(offer), sign)
}

func (pl *Placer) explain(order state.Order) *state.NoRoom {
	var causes []string
	room := &state.NoRoom{}
	faulty := false
	// That the budget is reached is said once, for the cheapest size.
	reached, cheapest := "", math.Inf(1)
	for i := range pl.offers {
		offer := &pl.offers[i]
		if !order.Takes(offer) {
			continue
		}
		key, what := state.KeyOf(*offer), Describe(*offer)
		var cause string
		switch quota, noMoney := pl.limits.Exhausted(offer.Cost), pl.unaffordable(order, *offer); {
		case offer.Closed != "":
			cause = what + " is closed: " + offer.Closed
		case pl.failed[key] != "":
			cause, faulty = what+" "+pl.failed[key], true
		case noMoney != nil:
			cause, room.Waits = noMoney.Why, true
			// A size without a price is not the cause while another size only lacks the money.
			if room.Money == "" || room.Money == state.NoPrice {
				room.Money = noMoney.Money
			}
			if noMoney.Money == state.BudgetReached {
				if price := pl.priced(*offer).Price; price < cheapest {
					reached, cheapest = cause, price
				}
				continue
			}
		case quota != nil:
			cause = pl.explainQuota(*quota)
			room.Quota, faulty = true, true
		default:
			cause, room.Waits = what+" "+pl.cooling[key], true
			room.Broken = room.Broken || !pl.cooldowns[key].Full
		}
		if !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
	}
	if reached != "" {
		causes = append(causes, reached)
	}
	room.Why = cmp.Or(strings.Join(causes, "; "), "the cloud offers no zone")
	room.Waits = room.Waits && !faulty
	return room
}

// explainQuota does not say that a quota has run out if only the plan fills it.
func (pl *Placer) explainQuota(quota cloud.Quota) string {
	before := pl.quotas[slices.IndexFunc(pl.quotas, func(q cloud.Quota) bool { return q.Name == quota.Name })]
	if pl.taken <= 0 || before.Used >= quota.Used {
		return fmt.Sprintf("the quota of %s has run out (%d of %d used or planned)", quota.Name, quota.Used, quota.Limit)
	}
	servers := "1 new server"
	if pl.taken > 1 {
		servers = fmt.Sprintf("%d new servers", pl.taken)
	}
	return fmt.Sprintf("the quota of %s allows only %s (%d of %d were in use)", quota.Name, servers, before.Used, quota.Limit)
}

// Describe names an offer for people.
func Describe(offer cloud.Offer) string {
	return offer.SizeName + " in " + cmp.Or(offer.Zone, "any zone")
}

func countByZone(p *state.Pool) map[string]int {
	counts := map[string]int{}
	for _, s := range p.Listed {
		if s.Phase.Counted() && s.Successor == nil {
			counts[s.Zone]++
		}
	}
	return counts
}
