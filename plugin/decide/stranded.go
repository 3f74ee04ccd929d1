package decide

import (
	"cmp"
	"errors"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/pack"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// stranded returns the work of the servers that are to go and cannot, for want of room: a successor is too small or has
// been filled, or a person has retired one with none. A pool that is sized by demand has no room to spare, so without a
// purchase they would stay for good.
func stranded(p *state.Pool) (needs []state.Need) {
	refusals := refusalsOf(p)
	beyondHelp := unplaceable(p, refusals)
	isBeyondHelp := func(need state.Need) bool { return beyondHelp[need.GroupKey] }
	contestSeen := false
	for _, r := range refusals {
		switch {
		case slices.ContainsFunc(r.homeless, isBeyondHelp):
			// Servers for the rest of its work would stand idle for good.
			needs = append(needs, lists.Filter(r.homeless, isBeyondHelp)...)
		case r.contest != nil && !contestSeen:
			// What is bought for the first contest may end the others too.
			needs, contestSeen = append(needs, withRivals(r.work, r.contest)...), true
		default:
			needs = append(needs, r.work...)
		}
	}
	return needs
}

// refusal is the work of a server that fit does not let go.
type refusal struct {
	// homeless is the part of the work that fits on no node.
	work, homeless []state.Need
	// contest is set if all of it has room, and only a purchase can make that sure.
	contest *fit.ContestedError
}

func refusalsOf(p *state.Pool) (refusals []refusal) {
	var room *fit.Proof
	// A contest with the work of another node ends when that has moved.
	var othersMove bool
	for _, old := range p.Servers {
		retired := isRetired(p, old)
		if !retired && !leavesItsPair(p, old) || !roomWouldHelp(p, old) {
			continue
		}
		if room == nil {
			room = fit.New(nodesForFit(p), p.Work.Allocations, p.Work.Jobs)
			othersMove = slices.ContainsFunc(p.Nodes, func(node *drain.Node) bool { return room.Leaving(node.ID) && isMovingOut(p, node) })
		}
		err := room.Remove(old.Node.ID)
		if err == nil {
			othersMove = othersMove || hasServices(p, old)
			continue
		}
		r := refusal{work: replacing(p, p.Allocations(old), retired), homeless: replacing(p, room.Homeless(old.Node.ID), retired)}
		if len(r.homeless) == 0 && !othersMove {
			r.contest, _ = errors.AsType[*fit.ContestedError](err)
		}
		// An idle successor is dropped instead, unless more of its like would do.
		if retired || r.contest != nil || !isIdle(p, cmp.Or(old.Successor, old)) {
			refusals = append(refusals, r)
		}
	}
	return refusals
}

// replacing leaves a replacement's work to its own pool. Any pool may buy for that of a server that is retired.
func replacing(p *state.Pool, allocations []drain.Allocation, retired bool) []state.Need {
	needs := servicesIn(p, allocations, state.Replacing)
	for i := range needs {
		if !retired {
			needs[i].Only = p.Name
		}
	}
	return needs
}

// unplaceable returns the homeless groups that no new server could take either.
func unplaceable(p *state.Pool, refusals []refusal) map[state.GroupKey]bool {
	var homeless []state.Need
	for _, r := range refusals {
		homeless = append(homeless, r.homeless...)
	}
	groups := map[state.GroupKey]bool{}
	for _, o := range pack.Buy(p.Nodes, p.Work, homeless, append([]*state.Pool{p}, p.Demand.Others...), p.Now).Outcomes {
		groups[o.GroupKey] = groups[o.GroupKey] || o.Unplaceable > 0
	}
	return groups
}

// isMovingOut is for a node that leaves. It is false while its drain is suspended, which may last for hours.
func isMovingOut(p *state.Pool, node *drain.Node) bool {
	suspended := node.Draining() && node.LastDrain.Cordoned
	return !suspended && slices.ContainsFunc(p.Work.Allocations[node.ID], state.ToMove)
}

// withRivals has the contested allocation ask for one more server, and keep the idle ones. Otherwise: a server is bought
// for a large replica, a small one could land there first, the proof fails, the purchase sees room for both, and the old
// server and the new one stay for good. It ends, since each rival can spoil only one node.
func withRivals(needs []state.Need, contest *fit.ContestedError) []state.Need {
	i := slices.IndexFunc(needs, func(need state.Need) bool { return need.GroupKey == state.GroupOf(contest.Allocation) })
	if i < 0 {
		return needs
	}
	contested := needs[i]
	contested.Count, contested.Rivals = 1, contest.Rivals
	needs[i].Count--
	return append(needs, contested)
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
