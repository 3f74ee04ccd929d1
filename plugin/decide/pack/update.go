package pack

import (
	"cmp"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// rollout is a blocked service's allocations, any of which may be of an older version.
type rollout struct {
	*item
	running, stopping int
	// hosts has the nodes that take work and run some of it, and outdated counts those of another size on each.
	hosts    []*drain.Node
	outdated map[*drain.Node]int
}

// noteReuse finds the items that a rolling update has queued. Each of those stops a predecessor as it is placed, and
// so may leave room for the next. A canary stops none.
func noteReuse(cluster cluster, items []*item) {
	rollouts := map[state.GroupKey]*rollout{}
	for _, it := range items {
		if job := it.Spec; it.Kind == state.Blocked && job.Unreadable == "" && !job.Batch && job.Groups[it.Group].Canaries == 0 {
			rollouts[it.GroupKey] = &rollout{item: it, outdated: map[*drain.Node]int{}}
		}
	}
	if len(rollouts) == 0 {
		return
	}
	for _, node := range cluster.nodes {
		allocations := cluster.work.Allocations[node.ID]
		for i := range allocations {
			if r := rollouts[state.GroupOf(&allocations[i])]; r != nil {
				r.add(node, &allocations[i])
			}
		}
	}
	for key, r := range rollouts {
		predecessors := r.running + r.Count - r.Spec.Groups[key.Group].Count
		if predecessors <= 0 {
			continue
		}
		reuses := min(r.roomLeftBy(cluster, predecessors), r.Count)
		if r.stopping == 0 {
			// Nomad has tried each in its own predecessor's room, so the first needs room elsewhere.
			reuses = min(reuses, r.Count-1)
		}
		r.OnNodes, r.count = reuses, r.Count-reuses
	}
}

func (r *rollout) isOutdated(a *drain.Allocation) bool {
	return a.Job == r.Job && a.Group == r.Group && schedule.AmountOf(a.Resources, 1) != r.needs.Size
}

func (r *rollout) add(node *drain.Node, a *drain.Allocation) {
	if !a.Stopping {
		r.running++
	}
	if !r.isOutdated(a) || !node.TakesWork() {
		return
	}
	if a.Stopping {
		r.stopping++
	}
	if r.outdated[node]++; r.outdated[node] == 1 {
		r.hosts = append(r.hosts, node)
	}
}

// roomLeftBy returns how many have room once so many more predecessors have stopped. Nomad picks those, and we hope
// for the ones that share a node.
func (r *rollout) roomLeftBy(cluster cluster, predecessors int) (fitting int) {
	slices.SortStableFunc(r.hosts, func(a, b *drain.Node) int { return cmp.Compare(r.outdated[b], r.outdated[a]) })
	goes := func(a drain.Allocation) bool {
		if !r.isOutdated(&a) {
			return false
		}
		if !a.Stopping {
			predecessors--
		}
		return a.Stopping || predecessors >= 0
	}
	for _, node := range r.hosts {
		staying := slices.DeleteFunc(slices.Clone(cluster.work.Allocations[node.ID]), goes)
		if len(staying) == len(cluster.work.Allocations[node.ID]) {
			continue
		}
		room := schedule.RoomOn(node, staying)
		for taken := 0; taken < r.Count && room.Holds(&r.needs, r.devices); taken++ {
			room.Take(&r.needs, r.devices)
			fitting++
		}
	}
	return fitting
}

// freeStopping gives the bins the room of the allocations that are stopping. Work that waits is better off with a new
// server, since a stop may take long. The headroom is not, or each update would buy one.
func (b *bins) freeStopping() {
	for i := range b.all {
		next := &b.all[i]
		for d, size := range next.stopping {
			next.Free[d] += size
		}
		next.stopping = schedule.Amount{}
	}
}

func stoppingIn(allocations []drain.Allocation) (sum schedule.Amount) {
	for i := range allocations {
		if a := &allocations[i]; a.Stopping {
			for d, size := range schedule.AmountOf(a.Resources, 1) {
				sum[d] += size
			}
		}
	}
	return sum
}
