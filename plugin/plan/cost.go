package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// unknownSize stands for a size that the cloud does not report.
const unknownSize = "unknown"

// Cost is what some servers cost, size by size, in the order of the sizes' names.
type Cost []SizeCost

// SizeCost is the servers of one size.
type SizeCost struct {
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

// SizeName returns the name by which the server's size has its price. Without a Recipe, it may be only an ID.
func (p *Pool) SizeName(m *Member) string {
	var name string
	if p.recipe != nil {
		name = p.recipe.SizeNames[m.Traits.Size]
	}
	return cmp.Or(name, m.Traits.Size, unknownSize)
}

// Billed takes a stopped server to cost as much as a running one, since clouds differ and too much is the safer guess.
func (m *Member) Billed() bool {
	return m.State != cloud.Deleting && m.Phase != Failed && m.Phase != Foreign
}

// Cost is that of the pool as it is.
func (p *Pool) Cost() Cost {
	servers := map[string]int{}
	for _, m := range p.Members {
		if m.Billed() {
			servers[p.SizeName(m)]++
		}
	}
	return p.costOf(servers)
}

// CostAfter is that of the pool once the plans, and the removals and replacements under way, have ended.
// The plans may come from other surveys of the pool.
func (p *Pool) CostAfter(plans ...Plan) Cost {
	retired, kept, unpaired := map[string]bool{}, map[string]bool{}, map[string]bool{}
	var launches []Placement
	for _, change := range plans {
		for _, retirement := range change.Retire {
			retired[retirement.ID] = true
		}
		for _, m := range change.TakeBack {
			kept[m.ID] = true
		}
		for _, m := range change.Unpair {
			unpaired[m.ID] = true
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
		servers[launch.Offer.SizeName]++
	}
	for _, m := range p.Members {
		givesWay := m.Successor != nil && !retired[m.Successor.ID] && !unpaired[m.Successor.ID]
		leaves := retired[m.ID] || replaced[m.ID] || givesWay || m.Phase == Retiring && !kept[m.ID]
		if m.Billed() && !leaves {
			servers[p.SizeName(m)]++
		}
	}
	return p.costOf(servers)
}

func (p *Pool) costOf(servers map[string]int) (cost Cost) {
	for _, size := range slices.Sorted(maps.Keys(servers)) {
		price, priced := p.policy.Prices.Of(size)
		cost = append(cost, SizeCost{Size: size, Servers: servers[size], Price: price, Priced: priced})
	}
	return cost
}

// AllocatedShare is how much of a node its allocations hold, from 0 to 1: of CPU, memory and devices, the fullest.
func AllocatedShare(node *drain.Node, allocations []drain.Allocation) float64 {
	count := func(devices []drain.Device) (n int64) {
		for _, device := range devices {
			n += int64(device.Count)
		}
		return n
	}
	var cpu, memory, devices int64
	for _, a := range allocations {
		cpu += a.Resources.CPU
		memory += a.Resources.MemoryMB
		devices += count(a.Devices)
	}
	share := func(held, capacity int64) float64 {
		if capacity <= 0 {
			return 0
		}
		return min(float64(held)/float64(capacity), 1)
	}
	return max(share(cpu, node.Capacity.CPU), share(memory, node.Capacity.MemoryMB), share(devices, count(node.Devices)))
}
