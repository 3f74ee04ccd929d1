package decide

import (
	"slices"
	"sync"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// needsOf returns all the work that wants room. Each source of such work is one function here.
func needsOf(p *state.Pool, pools []*state.Pool) []state.Need {
	needs := slices.Concat(blocked(p), movers(p, pools), ofKind(p.Foreseen, state.Periodic))
	for _, pool := range pools {
		needs = append(needs, pool.Needs...)
	}
	return needs
}

func ofKind(needs []state.Need, kind state.NeedKind) []state.Need {
	return lists.Filter(needs, func(need state.Need) bool { return need.Kind == kind })
}

// blocked returns the work that Nomad has found no room for, with what is suspected of it.
func blocked(p *state.Pool) []state.Need {
	needs := slices.Clone(p.Demand.Waiting)
	suspects := make([]state.Suspect, len(needs))
	counts, versions := map[state.Suspect]int{}, map[state.Suspect]uint64{}
	for i := range needs {
		need := &needs[i]
		if need.Spec = p.Work.Jobs[need.Job]; need.Spec != nil {
			need.Version = need.Spec.Version
		}
		need.From = deadlineOf(*need)
		suspect := need.Suspect()
		suspects[i] = suspect
		counts[suspect] += need.Count
		versions[suspect] = max(versions[suspect], need.Version)
	}
	brake, placed := p.Memory.Brake, sync.OnceValue(func() map[state.GroupKey]bool { return placedFamilies(p) })
	for i, suspect := range suspects {
		runs := func() bool { return placed()[suspect.Family] }
		needs[i].Suspicion = brake.Suspicions[suspect].Of(counts[suspect], versions[suspect], runs, p.Now)
		needs[i].Wary = p.Now.Before(brake.WaryUntil)
	}
	return needs
}

// movers returns the services on nodes that are leaving. Nomad shows only the next of them as waiting.
func movers(p *state.Pool, pools []*state.Pool) []state.Need {
	retiring := map[string]bool{}
	for _, pool := range pools {
		for _, server := range pool.Servers {
			if server.Phase == state.Retiring {
				retiring[server.NodeID()] = true
			}
		}
	}
	var leaving []drain.Allocation
	for _, node := range p.Nodes {
		if node.Draining() || retiring[node.ID] {
			leaving = append(leaving, p.Work.Allocations[node.ID]...)
		}
	}
	return servicesIn(p, leaving, state.Moving)
}

// servicesIn counts, by group, the allocations that a drain moves.
func servicesIn(p *state.Pool, allocations []drain.Allocation, kind state.NeedKind) (needs []state.Need) {
	position := map[state.GroupKey]int{}
	for _, a := range allocations {
		if a.Pinned || a.Batch || a.Stopping {
			continue
		}
		key := state.GroupOf(&a)
		if _, seen := position[key]; !seen {
			position[key], needs = len(needs), append(needs, state.Need{GroupKey: key, Kind: kind, Spec: p.Work.Jobs[a.Job]})
		}
		needs[position[key]].Count++
	}
	return needs
}
