package demand

import (
	"cmp"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
)

// item is waiting work with its needs.
type item struct {
	Outcome
	needs   schedule.Needs
	devices []schedule.DeviceNeed
	// only is the one pool that may buy for it, if there is such.
	only string
	// zones holds, for each option, where an empty node of it is likely to run one allocation.
	zones []zoneSet
	// reuses is how many of it will have the room of the allocations that they replace.
	reuses int
	// left counts its allocations that have no room on a node. probed is true once one server is to decide for the rest.
	left   int
	probed bool
}

// unsure is true where our picture of the work is in doubt.
func (it *item) unsure() bool { return it.Kind == Blocked && (it.Doubted || it.needs.Unjudged != "") }

func itemsOf(cluster Cluster, pools []Supply) (items []*item) {
	add := func(w Want, only string) {
		if w.Spec == nil || w.Count == 0 {
			return
		}
		if w.Spec.Unreadable != "" {
			w.Refused = w.Spec.Unreadable
			items = append(items, &item{Outcome: Outcome{Waiting: w.Waiting}, only: only})
		} else if _, exists := w.Spec.Groups[w.Group]; exists {
			needs := schedule.RoughNeedsOf(&drain.Allocation{Job: w.Job, Group: w.Group}, w.Spec)
			items = append(items, &item{Outcome: Outcome{Waiting: w.Waiting}, needs: needs, devices: schedule.DeviceNeeds(needs.Devices), only: only})
		}
	}
	for _, w := range append(slices.Clone(cluster.Waiting), movers(cluster, pools)...) {
		add(Want{Waiting: w, Spec: cluster.Work.Jobs[w.Job]}, "")
	}
	for _, pool := range pools {
		for _, w := range pool.Wants {
			if w.AnyPool {
				add(w, "")
			} else {
				add(w, pool.Name)
			}
		}
	}
	return items
}

// movers returns the services on nodes that are leaving. Nomad shows only the next of them as waiting.
func movers(cluster Cluster, pools []Supply) []Waiting {
	retiring := map[string]bool{}
	for _, pool := range pools {
		for _, server := range pool.Servers {
			if server.Retiring {
				retiring[server.NodeID] = true
			}
		}
	}
	var leaving []drain.Allocation
	for _, node := range cluster.Nodes {
		if node.Draining() || retiring[node.ID] {
			leaving = append(leaving, cluster.Work.Allocations[node.ID]...)
		}
	}
	return servicesIn(leaving, Draining)
}

// servicesIn counts, by group, the allocations that a drain moves.
func servicesIn(allocations []drain.Allocation, kind Kind) (waiting []Waiting) {
	position := map[Key]int{}
	for _, a := range allocations {
		if a.Pinned || a.Batch || a.Stopping {
			continue
		}
		key := Key{a.Job, a.Group}
		if _, seen := position[key]; !seen {
			position[key], waiting = len(waiting), append(waiting, Waiting{Key: key, Kind: kind})
		}
		waiting[position[key]].Count++
	}
	return waiting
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
		case it.Kind == Headroom:
			share = -1
		case len(it.devices) > 0:
			share += 6
		case slices.ContainsFunc(options, func(o *option) bool { return it.zones[o.index] != 0 && it.zones[o.index] != o.Offered }):
			share += 4
		case it.needs.Distinct.On || len(it.needs.Ports) > 0:
			share += 2
		}
		hardness[it] = share
	}
	slices.SortStableFunc(items, func(a, b *item) int { return cmp.Compare(hardness[b], hardness[a]) })
}
