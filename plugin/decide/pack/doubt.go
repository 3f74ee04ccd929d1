package pack

import (
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
)

// doubt says how far it is a guess that a new node of one size, in one zone, would run some work.
type doubt struct {
	// weight is a sum of the constants below. Work is bought for in full only where it is 0.
	weight int
	// local is true if another zone may have another answer.
	local bool
	// why names what is in doubt, or what the node would lack.
	why string
}

// The weights.
const (
	// hoped is for what all signs speak for, and unknown for what nothing speaks for or against.
	hoped, unknown = 1, 4
	// unlikely is for what other nodes have lacked.
	unlikely = 16
	ruledOut = 1 << 20
)

func (d doubt) and(other doubt) doubt {
	if other.weight > d.weight && d.possible() {
		d.why = other.why
	}
	d.weight, d.local = min(d.weight+other.weight, ruledOut), d.local || other.local
	return d
}

func (d doubt) possible() bool { return d.weight < ruledOut }

// doubts holds one for each option and each of its pool's zones.
type doubts [][]doubt

// judge returns the doubts that a filter raises. It works them out once, since many jobs share a filter.
func (c *catalog) judge(f schedule.Filter) doubts {
	if known, judged := c.judged[f.Key]; judged {
		return known
	}
	all := make(doubts, len(c.options))
	var e *evidence
	for _, o := range c.options {
		if e == nil || e.pool != o.pool {
			e = evidenceOn(f, o.pool)
		}
		all[o.index] = make([]doubt, len(o.models))
		for zone := range o.models {
			if o.models[zone] == nil {
				continue
			}
			if weight := e.weigh(o, zone); weight > 0 {
				kind := f.Subject.Kind
				all[o.index][zone] = doubt{weight, kind == schedule.Setup || kind == schedule.Local, f.Lack}
			}
		}
	}
	c.judged[f.Key] = all
	return all
}

// doubtOf is about one allocation of the item on an empty node.
func (it *item) doubtOf(o *option, zone int) doubt {
	m := o.models[zone]
	if m == nil || it.Only != "" && it.Only != o.pool.Name {
		return doubt{weight: ruledOut}
	}
	d := doubt{}
	for _, byFilter := range it.doubts {
		d = d.and(byFilter[o.index][zone])
	}
	if !d.possible() {
		return d
	}
	return d.and(m.roomDoubt(it)).and(m.deviceDoubt(it, o.size))
}

// roomDoubt leaves the devices to deviceDoubt.
func (m *model) roomDoubt(it *item) doubt {
	switch holds := m.room.Holds(&it.needs, nil); {
	case holds && (it.needs.Size[schedule.Cores] == 0 || !m.guessed):
		return doubt{}
	case holds:
		return doubt{weight: hoped, why: "no cores to reserve"}
	}
	needs := it.needs
	needs.Devices = nil
	if lack := m.mostRoom.Lack(&needs); lack != "" {
		return doubt{weight: ruledOut, why: lack}
	}
	return doubt{weight: unknown, why: "too little room"}
}

func (m *model) deviceDoubt(it *item, size *size) doubt {
	if len(it.devices) == 0 {
		return doubt{}
	}
	asked, lack := 0, "too few devices for "+schedule.RequestNames(it.needs.Devices)
	for _, need := range it.devices {
		asked += need.Count
	}
	serves := schedule.DeviceSlots(it.devices, m.room.FreeDevices) > 0
	// Only a live node shows a device's attributes.
	described := !slices.ContainsFunc(m.node.Devices, func(d drain.Device) bool { return d.Attributes == nil })
	switch {
	case serves && m.devicesKnown:
		return doubt{}
	case size.Devices > 0 && asked > size.Devices:
		return doubt{weight: ruledOut, why: fmt.Sprintf("it needs %d devices, and the size has %d", asked, size.Devices)}
	case serves:
		return doubt{weight: hoped, why: lack}
	case !m.devicesKnown || !described && schedule.DeviceSlots(schedule.ByNameAlone(it.devices), m.room.FreeDevices) > 0:
		return doubt{weight: unknown, why: lack}
	}
	return doubt{weight: ruledOut, why: lack}
}
