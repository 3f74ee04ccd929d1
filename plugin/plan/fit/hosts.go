package fit

import (
	"cmp"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// The dimensions that allocations use up.
const (
	cpu = iota
	memory
	disk
	places // under the node's limit on allocations
	dimensions
)

// unlimitedPlaces stands in for no limit on allocations: no node runs as many.
const unlimitedPlaces = 1 << 20

type amount [dimensions]int64

func amountOf(r drain.Resources, allocations int) amount {
	return amount{cpu: r.CPU, memory: r.MemoryMB, disk: r.DiskMB, places: int64(allocations)}
}

// host is a node that can take work, and what is free on it.
type host struct {
	*drain.Node
	index     int
	room      amount
	heldPorts []int
	devices   []drain.Device // the free ones
	removed   bool
}

// hosts is the nodes that took work to begin with.
type hosts struct {
	all     []host
	byID    map[string]*host
	tenants map[drain.JobKey][]tenant

	passing map[string]hostSet // by the name of a filter
	columns map[string][]operand
}

// tenant is where an allocation of a job is.
type tenant struct {
	host  int
	group string
}

func newHosts(nodes []*drain.Node, allocations map[string][]drain.Allocation) *hosts {
	hs := &hosts{
		all: make([]host, 0, len(nodes)), byID: make(map[string]*host, len(nodes)), tenants: map[drain.JobKey][]tenant{},
		passing: map[string]hostSet{}, columns: map[string][]operand{},
	}
	for _, node := range nodes {
		if node.Status != drain.Ready || !node.Eligible || node.Draining() {
			continue
		}
		h := host{
			Node: node, index: len(hs.all), devices: slices.Clone(node.Devices),
			room: amountOf(node.Capacity, cmp.Or(node.MaxAllocs, unlimitedPlaces)),
		}
		for _, allocation := range allocations[node.ID] {
			h.hold(&allocation)
			hs.tenants[allocation.Job] = append(hs.tenants[allocation.Job], tenant{h.index, allocation.Group})
		}
		hs.all = append(hs.all, h)
	}
	for i := range hs.all {
		hs.byID[hs.all[i].ID] = &hs.all[i]
	}
	return hs
}

func (h *host) hold(allocation *drain.Allocation) {
	for d, used := range amountOf(allocation.Resources, 1) {
		h.room[d] -= used
	}
	h.heldPorts = append(h.heldPorts, allocation.Ports...)
	for _, held := range allocation.Devices {
		for i, device := range h.devices {
			if device.Vendor == held.Vendor && device.Type == held.Type && device.Model == held.Model {
				h.devices[i].Count = max(device.Count-held.Count, 0)
			}
		}
	}
}

func (h *host) portTaken(port int) bool {
	return slices.Contains(h.heldPorts, port) ||
		slices.ContainsFunc(h.ReservedPorts, func(r drain.PortRange) bool { return r.First <= port && port <= r.Last })
}

// staying returns nil unless the node takes work and has not been removed.
func (hs *hosts) staying(nodeID string) *host {
	if h := hs.byID[nodeID]; h != nil && !h.removed {
		return h
	}
	return nil
}

// hostSet holds one bit for each index of a host.
type hostSet []uint64

func (hs *hosts) newSet() hostSet { return make(hostSet, (len(hs.all)+63)/64) }

func (s hostSet) add(index int)      { s[index/64] |= 1 << (index % 64) }
func (s hostSet) has(index int) bool { return s[index/64]&(1<<(index%64)) != 0 }

func (s hostSet) meets(other hostSet) bool {
	for i, word := range s {
		if word&other[i] != 0 {
			return true
		}
	}
	return false
}
