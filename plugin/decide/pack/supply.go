package pack

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// supply is a pool with its offers laid out by size and zone.
type supply struct {
	*state.Pool
	// sizes is in the policy's order.
	sizes []size
	zones []string
	// samples holds its Shapes. blank is the place, among the same nodes, of one that has only what the policy declares.
	samples []sample
	blank   int
	// live holds the places of its own nodes.
	live []int
}

// size is an offer in all of its zones.
type size struct {
	state.Offer
	// offered holds the zones that have it, and open those of them where a launch may be tried now.
	offered, open zoneSet
}

// zoneSet has a bit for each of a supply's zones.
type zoneSet uint64

const mostZones = 64

func (z zoneSet) has(zone int) bool { return z&(1<<zone) != 0 }

func (z zoneSet) first() int { return bits.TrailingZeros64(uint64(z)) }

func supplyOf(pool *state.Pool) *supply {
	s, offers := &supply{Pool: pool}, slices.Clone(pool.Offers)
	if len(offers) == 0 {
		offers = []state.Offer{{Open: true}} // it stands in while the policy's names are unresolved
	}
	slices.SortStableFunc(offers, func(a, b state.Offer) int { return cmp.Compare(a.Rank, b.Rank) })
	for _, offer := range offers {
		s.addOffer(offer)
	}
	return s
}

func (s *supply) addOffer(offer state.Offer) {
	if !slices.Contains(s.zones, offer.Zone) && len(s.zones) < mostZones {
		s.zones = append(s.zones, offer.Zone)
	}
	zone := slices.Index(s.zones, offer.Zone)
	if zone < 0 {
		return
	}
	if s.size(offer.SizeName) == nil {
		s.sizes = append(s.sizes, size{Offer: offer})
	}
	size := s.size(offer.SizeName)
	size.offered |= 1 << zone
	if offer.Open {
		size.open |= 1 << zone
	}
}

func (s *supply) size(name string) *size {
	if i := slices.IndexFunc(s.sizes, func(size size) bool { return size.SizeName == name }); i >= 0 {
		return &s.sizes[i]
	}
	return nil
}

func (s *supply) priced() bool {
	return slices.ContainsFunc(s.sizes, func(size size) bool { return size.Priced })
}

// zoneNames returns nil for all zones.
func (s *supply) zoneNames(zones zoneSet) (names []string) {
	for i, name := range s.zones {
		if zones.has(i) {
			names = append(names, name)
		}
	}
	if len(names) == len(s.zones) {
		return nil
	}
	return names
}
