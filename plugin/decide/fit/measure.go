package fit

import (
	"math"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
)

// measure is how hard nodes are to spoil for one kind of mover, or how much of that other movers can spoil.
// It holds several gauges. In each, any movers that together leave a node unable to take the kind weigh at least
// as much as that node. So if the nodes outweigh all the other movers in even one gauge, some node is left.
//
// Slots are exact for movers of one size, but let a tiny mover spoil a whole slot of a large one.
// Bulk is fair to small movers, but gives up to one allocation's room away on each node. A mover that spoils a
// node outright, as by taking a port, weighs as much as the heaviest node, so bulk is also gauged with the
// weight of a node capped.
type measure [gauges]int64

const (
	slots = iota // how many of the kind fit
	bulk         // in the dimension where it matters most
	bulkToTypical
	bulkToAQuarter
	gauges
)

const (
	typicalBulk = 1 << 30 // of the median host
	maxBulk     = 1 << 40 // keeps sums from overflowing
	sampleSize  = 64
)

func newMeasure(count, size int64) measure {
	return measure{slots: count, bulk: min(size, maxBulk), bulkToTypical: min(size, typicalBulk), bulkToAQuarter: min(size, typicalBulk/4)}
}

func (m *measure) add(other measure, times int64) {
	for g := range m {
		m[g] += other[g] * times
	}
}

func (m *measure) outweighs(other measure) bool {
	for g := range m {
		if m[g] > other[g] {
			return true
		}
	}
	return false
}

// bulkRates compares the dimensions by how much of each it takes to spoil a median host.
// Any rates would be sound. These make scarce dimensions count, and plentiful ones not.
func (k *kind) bulkRates(homes []*host) (rates schedule.Amount) {
	for d, need := range k.Size {
		if need == 0 {
			continue
		}
		var sample []int64
		for i := 0; i < len(homes); i += len(homes)/sampleSize + 1 {
			sample = append(sample, k.freeOn(homes[i])[d]-need+1)
		}
		if slices.Sort(sample); len(sample) > 0 {
			rates[d] = divideUp(typicalBulk, sample[len(sample)/2])
		}
	}
	return rates
}

// weightOn is what it takes to spoil a host that has room for the kind.
func (k *kind) weightOn(h *host) measure {
	count, size := schedule.DeviceSlots(k.deviceNeeds, h.FreeDevices), int64(math.MaxInt64)
	if k.alone {
		count = 1
	}
	free := k.freeOn(h)
	for d, need := range k.Size {
		if need > 0 {
			count = min(count, free[d]/need)
			size = min(size, (free[d]-need+1)*k.bulkPerUnit[d])
		}
	}
	return newMeasure(count, size)
}

// harmBy is the most that one mover of another kind, or another of the same, can spoil.
func (k *kind) harmBy(rival *kind) measure {
	switch k.relations[rival.id] {
	case apart:
		return measure{}
	case exclusive:
		return k.heaviest
	}
	count, size := schedule.DeviceSlotsTaken(k.deviceNeeds, rival.deviceNeeds), int64(0)
	if count > 0 {
		size = k.heaviest[bulk] // bulk does not count devices
	}
	for d, need := range k.Size {
		if need == 0 {
			continue
		}
		size = max(size, rival.Size[d]*k.bulkPerUnit[d])
		if rival.Size[d] > count*need { // seldom, which spares most divisions
			count = divideUp(rival.Size[d], need)
		}
	}
	return newMeasure(min(count, k.heaviest[slots]), min(size, k.heaviest[bulk]))
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }
