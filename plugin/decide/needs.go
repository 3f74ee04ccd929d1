package decide

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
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

// stranded returns the work of the servers that are to go and cannot, for want of room: other work has filled a successor,
// or a person has retired one with none. A pool that is sized by demand has no room to spare, so without a purchase they
// would stay for good.
func stranded(p *state.Pool) (needs []state.Need) {
	var room *fit.Proof
	for _, old := range p.Servers {
		retired := isRetired(p, old)
		// An empty successor that makes no room is dropped instead.
		replaced := leavesItsPair(p, old) && !isIdle(p, cmp.Or(old.Successor, old))
		if !retired && !replaced || !roomWouldHelp(p, old) {
			continue
		}
		if room == nil {
			room = fit.New(nodesForFit(p), p.Work.Allocations, p.Work.Jobs)
		}
		refusal := room.Remove(old.Node.ID)
		if refusal == nil {
			continue
		}
		for _, need := range outbidRivals(p, servicesIn(p, p.Allocations(old), state.Replacing), refusal) {
			if !retired {
				need.Only = p.Name
			}
			needs = append(needs, need)
		}
	}
	return needs
}

// outbidRivals asks for one more place for each allocation that could take a group's room, if even an idle node is not
// sure to keep that. Otherwise: a server is bought for a large replica, a small one could land there first, the proof
// fails, the purchase sees room for both, and the old server and the idle ones stay for good.
func outbidRivals(p *state.Pool, needs []state.Need, refusal error) []state.Need {
	contested, ok := errors.AsType[*fit.ContestedError](refusal)
	if !ok || !slices.ContainsFunc(contested.Roomiest, func(nodeID string) bool { return state.Idle(p.Work.Allocations[nodeID]) }) {
		return needs
	}
	all := 0
	for _, need := range needs {
		all += need.Count
	}
	if i := slices.IndexFunc(needs, func(need state.Need) bool { return need.GroupKey == state.GroupOf(contested.Allocation) }); i >= 0 {
		needs[i].Count = all
	}
	return needs
}

// roomWouldHelp is false if some of the server's work cannot be judged, since no amount of room admits that.
func roomWouldHelp(p *state.Pool, s *state.Server) bool {
	return !slices.ContainsFunc(p.Allocations(s), func(a drain.Allocation) bool {
		return !a.Pinned && schedule.NeedsOf(&a, p.Work.Jobs[a.Job]).Unjudged != ""
	})
}

// awaitsOurDrain is true for a server that serves. So it is for one that a person has made ineligible, and then asked to go.
func awaitsOurDrain(s *state.Server) bool {
	return s.Phase == state.Serving || s.Phase == state.Held && s.Asked != "" && !s.Node.Draining()
}

// leavesItsPair is true for the one of two working servers that has to go for their replacement to end. That is the
// predecessor, unless the successor has drifted too.
func leavesItsPair(p *state.Pool, s *state.Server) bool {
	old, successor := s, s.Successor
	if s.Predecessor != nil {
		old, successor = s.Predecessor, s
	}
	switch {
	case successor == nil || !awaitsOurDrain(old) || successor.Phase != state.Serving:
		return false
	case p.Policy.ReplaceOnDrift && len(old.Drift) > 0 && len(successor.Drift) > 0:
		return s == successor
	}
	return s == old
}

// isRetired is true for a working server that a person has asked to go, and that may.
func isRetired(p *state.Pool, s *state.Server) bool {
	if !awaitsOurDrain(s) || s.Asked != state.RetireAsked && s.Asked != state.EmptyAsked {
		return false
	}
	objection, _ := Objection(p, s, s.Asked)
	return objection == "" && harm(p, s, s.Asked) == ""
}
