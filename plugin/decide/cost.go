package decide

import (
	"maps"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// Cost is what some servers cost, size by size, in the order of the sizes' names.
type Cost []SizeCount

// SizeCount is the servers of one size.
type SizeCount struct {
	Size    string
	Servers int
	// Price is one server's in an hour. It means nothing unless Priced is true.
	Price  float64
	Priced bool
}

// Hourly returns what the servers with a price cost, and how many have none.
func (c Cost) Hourly() (priced float64, unpriced int) {
	for _, size := range c {
		if size.Priced {
			priced += size.Price * float64(size.Servers)
		} else {
			unpriced += size.Servers
		}
	}
	return priced, unpriced
}

// CostOf is that of the pool as it is.
func CostOf(p *state.Pool) Cost {
	servers := map[string]int{}
	for _, s := range p.Servers {
		if s.Billed() {
			servers[p.SizeName(s)]++
		}
	}
	return priceSizes(p, servers)
}

// CostAfter is that of the pool once the plans, and the removals and replacements under way, have ended.
// The plans may come from other merges of the pool.
func CostAfter(p *state.Pool, plans ...state.Plan) Cost {
	retired, kept, unpaired := map[string]bool{}, map[string]bool{}, map[string]bool{}
	var launches []state.Launch
	for _, change := range plans {
		for _, removal := range change.Remove {
			retired[removal.ID] = true
		}
		for _, s := range change.TakeBack {
			kept[s.ID] = true
		}
		for _, s := range change.Unpair {
			unpaired[s.ID] = true
		}
		launches = append(launches, change.Launch...)
	}
	servers, replaced := map[string]int{}, map[string]bool{}
	for _, launch := range launches {
		if old := launch.Replaces; old != nil {
			// A server that a scale-in takes gets no successor.
			if retired[old.ID] {
				continue
			}
			replaced[old.ID] = true
		}
		for _, s := range p.Servers {
			replaced[s.ID] = replaced[s.ID] || launch.Trade.New > 0 && launch.Trade.Names(s.ID)
		}
		servers[launch.Offer.SizeName]++
	}
	for _, s := range p.Servers {
		givesWay := s.Successor != nil && !retired[s.Successor.ID] && !unpaired[s.Successor.ID]
		if s.Outgoing {
			givesWay = !slices.ContainsFunc(s.Trade.New, func(other *state.Server) bool { return retired[other.ID] || unpaired[other.ID] })
		}
		leaves := retired[s.ID] || replaced[s.ID] || givesWay || s.Phase == state.Retiring && !kept[s.ID]
		if s.Billed() && !leaves {
			servers[p.SizeName(s)]++
		}
	}
	return priceSizes(p, servers)
}

func priceSizes(p *state.Pool, servers map[string]int) (cost Cost) {
	for _, size := range slices.Sorted(maps.Keys(servers)) {
		price, priced := p.Policy.Prices.Of(size)
		cost = append(cost, SizeCount{Size: size, Servers: servers[size], Price: price, Priced: priced})
	}
	return cost
}
