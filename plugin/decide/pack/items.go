package pack

import (
	"cmp"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// item is waiting work with its needs.
type item struct {
	state.Outcome
	needs   schedule.Needs
	devices []schedule.DeviceNeed
	// zones holds, for each option, where an empty node of it is likely to run one allocation.
	zones []zoneSet
	// reuses is how many of it will have the room of the allocations that they replace.
	reuses int
	// left counts its allocations that have no room on a node. probed is true once one server is to decide for the rest.
	left   int
	probed bool
}

// unsure is true where our picture of the work is in doubt.
func (it *item) unsure() bool {
	return it.Kind == state.Blocked && (it.Doubted || it.needs.Unjudged != "")
}

func itemsOf(needs []state.Need) (items []*item) {
	for _, need := range needs {
		if need.Spec == nil || need.Count == 0 {
			continue
		}
		if need.Spec.Unreadable != "" {
			need.Refused = need.Spec.Unreadable
			items = append(items, &item{Outcome: state.Outcome{Need: need}})
		} else if _, exists := need.Spec.Groups[need.Group]; exists {
			rough := schedule.RoughNeedsOf(&drain.Allocation{Job: need.Job, Group: need.Group}, need.Spec)
			items = append(items, &item{Outcome: state.Outcome{Need: need}, needs: rough, devices: schedule.DeviceNeeds(rough.Devices)})
		}
	}
	return items
}

// sortHardestFirst puts work that needs a device first, and then work that only some zones suit. Work of which a node takes
// only one follows: packed later, it would get servers of its own beside full ones, and Nomad would leave some empty.
// Each kind goes by its largest share of the largest node. The headroom comes last.
func sortHardestFirst(items []*item, options []*option) {
	var largest schedule.Amount
	for _, o := range options {
		for d, size := range o.room {
			largest[d] = max(largest[d], size)
		}
	}
	hardness := make(map[*item]float64, len(items))
	for _, it := range items {
		var share float64
		for d, size := range it.needs.Size {
			share = max(share, min(float64(size)/float64(max(largest[d], 1)), 1))
		}
		switch {
		case it.Kind == state.Headroom:
			share = -1
		case len(it.devices) > 0:
			share += 6
		case slices.ContainsFunc(options, func(o *option) bool { return it.zones[o.index] != 0 && it.zones[o.index] != o.offered }):
			share += 4
		case it.needs.Distinct.On || len(it.needs.Ports) > 0:
			share += 2
		}
		hardness[it] = share
	}
	slices.SortStableFunc(items, func(a, b *item) int { return cmp.Compare(hardness[b], hardness[a]) })
}
