package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// Placer hands out offers: the first size that can be had, in the emptiest zone, within quota.
// It keeps count as it goes, and is not safe for concurrent use.
type Placer struct {
	cooldowns map[OfferKey]Cooldown
	offers    []cloud.Offer
	inZone    map[string]int
	quotas    map[string]*cloud.Quota
	cooling   map[OfferKey]string
	failed    map[OfferKey]string
	// trials holds how many more servers each bad zone may be given while a good one can be had: 0 or 1.
	trials map[string]int
}

// NoRoom says why nothing more can be launched.
type NoRoom struct {
	Why string
	// Quota is true if a quota is among the causes, and Resting if all are only waiting out an earlier failure.
	Quota, CoolingDown bool
	// Broken is true if an offer rests after a failure that was no lack of capacity.
	Broken bool
}

func (n *NoRoom) Error() string { return n.Why }

// Placer starts from the pool as it is. The snapshot must have a Recipe.
func (p *Pool) Placer() *Placer {
	placer := &Placer{
		offers: p.recipe.Offers, inZone: p.countByZone(), quotas: map[string]*cloud.Quota{},
		cooldowns: p.memory.Cooldowns, cooling: map[OfferKey]string{}, failed: map[OfferKey]string{}, trials: map[string]int{},
	}
	for zone, cooldown := range p.memory.BadZones {
		placer.trials[zone] = 0
		onTrial := func(m *Member) bool { return m.Zone == zone && m.Phase == Booting }
		if !cooldown.Until.After(p.now) && !slices.ContainsFunc(p.Members, onTrial) {
			placer.trials[zone] = 1
		}
	}
	for _, quota := range p.recipe.Quotas {
		placer.quotas[quota.Name] = &quota
	}
	for key, rest := range p.memory.Cooldowns {
		if rest.Until.After(p.now) {
			placer.cooling[key] = "cools down until " + Clock(rest.Until) + " after a failed launch: " + rest.Why
		}
	}
	return placer
}

// Next takes the best offer that meets an order, or says why there is none.
func (pl *Placer) Next(order Order) (cloud.Offer, *NoRoom) {
	var best *cloud.Offer
	for i := range pl.offers {
		offer := &pl.offers[i]
		if !order.takes(offer) || offer.Closed != "" || pl.cooling[KeyOf(*offer)] != "" || pl.HasFailed(*offer) || pl.exhausted(offer) != nil {
			continue
		}
		if best == nil || pl.compare(order, offer, best) < 0 {
			best = offer
		}
	}
	if best == nil {
		return cloud.Offer{}, pl.explain(order)
	}
	pl.Take(*best)
	return *best, nil
}

func (pl *Placer) compare(order Order, a, b *cloud.Offer) int {
	avoided := func(offer *cloud.Offer) int {
		if left, bad := pl.trials[offer.Zone]; bad && left <= 0 {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(avoided(a), avoided(b)), cmp.Compare(order.rank(a), order.rank(b)), cmp.Compare(pl.inZone[a.Zone], pl.inZone[b.Zone]))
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
func (pl *Placer) Fail(offer cloud.Offer, why string) { pl.failed[KeyOf(offer)] = "failed: " + why }

// HasFailed reports whether Fail was called for the offer.
func (pl *Placer) HasFailed(offer cloud.Offer) bool { return pl.failed[KeyOf(offer)] != "" }

func (pl *Placer) count(offer cloud.Offer, sign int) {
	pl.inZone[offer.Zone] += sign
	for name, cost := range offer.Cost {
		if quota := pl.quotas[name]; quota != nil {
			quota.Used += sign * cost
		}
	}
}

func (pl *Placer) exhausted(offer *cloud.Offer) (first *cloud.Quota) {
	for name, cost := range offer.Cost {
		quota := pl.quotas[name]
		if quota != nil && cost > 0 && quota.Used+cost > quota.Limit && (first == nil || name < first.Name) {
			first = quota
		}
	}
	return first
}

func (pl *Placer) explain(order Order) *NoRoom {
	var causes []string
	room := &NoRoom{}
	faulty := false
	for i := range pl.offers {
		offer := &pl.offers[i]
		if !order.takes(offer) {
			continue
		}
		key, what := KeyOf(*offer), Describe(*offer)
		var cause string
		switch quota := pl.exhausted(offer); {
		case offer.Closed != "":
			cause = what + " is closed: " + offer.Closed
		case pl.failed[key] != "":
			cause, faulty = what+" "+pl.failed[key], true
		case quota != nil:
			cause = fmt.Sprintf("the quota of %s has run out (%d of %d used or planned)", quota.Name, quota.Used, quota.Limit)
			room.Quota, faulty = true, true
		default:
			cause, room.CoolingDown = what+" "+pl.cooling[key], true
			room.Broken = room.Broken || !pl.cooldowns[key].Full
		}
		if !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
	}
	room.Why = cmp.Or(strings.Join(causes, "; "), "the cloud offers no zone")
	room.CoolingDown = room.CoolingDown && !faulty
	return room
}

// Describe names an offer for people.
func Describe(offer cloud.Offer) string {
	return offer.SizeName + " in " + cmp.Or(offer.Zone, "any zone")
}
