package fit

import (
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
)

// mostRefuges keeps a refusal cheap in a large cluster.
const mostRefuges = 4

// roomiest returns the homes that are hardest to spoil.
func (k *kind) roomiest(homes []*host) (refuges []*host) {
	var sizes []int64
	for _, h := range homes {
		size := k.weightOn(h)[bulk]
		at := slices.IndexFunc(sizes, func(other int64) bool { return other < size })
		if at < 0 {
			at = len(sizes)
		}
		if kept := min(len(sizes)+1, mostRefuges); at < kept {
			refuges, sizes = slices.Insert(refuges, at, h)[:kept], slices.Insert(sizes, at, size)[:kept]
		}
	}
	return refuges
}

// hasRefuge is a second proof: one host takes the kind even if all the other movers go there first. The gauges miss
// that where some need CPU and others memory, and would keep a full node's work from an empty one of the same size.
func (c *Proof) hasRefuge(k *kind, r *removal) bool {
	total := c.moving
	for _, m := range r.added {
		total = plus(total, m)
	}
	holdsAll := func(h *host) bool {
		free := k.freeOn(h)
		for d, need := range total {
			if k.Size[d] > 0 && free[d] < need {
				return false
			}
		}
		return h != r.lost && !h.removed
	}
	if k.spread == nil && !slices.ContainsFunc(k.refuges, holdsAll) || k.spread != nil && !k.spread.keepsRefuge(r, holdsAll) {
		return false
	}
	// Ports, distinct_hosts, single writers and devices are no sums, so no other mover may want the same.
	rivals := func(other *kind, count int64) int64 {
		if k.relations[other.id] == exclusive || len(k.deviceNeeds) > 0 && len(other.deviceNeeds) > 0 {
			return count
		}
		return 0
	}
	others := -rivals(k, 1)
	for _, other := range c.kinds {
		others += rivals(other, other.moving)
	}
	for _, m := range r.added {
		others += rivals(m.kind, m.count)
	}
	return others == 0
}

func plus(total schedule.Amount, m movers) schedule.Amount {
	for d, size := range m.kind.Size {
		total[d] += size * m.count
	}
	return total
}
