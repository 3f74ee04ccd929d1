package decide

import (
	"cmp"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/pack"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

func closedServers(p *state.Pool) []*state.Server {
	return lists.Filter(p.Servers, func(s *state.Server) bool { return s.Closed })
}

// toReopen returns the closed servers whose room the work counts on. If the agent allows too few servers for the purchase
// beside the other closed ones, those follow: their room is then what the work has to wait for.
func toReopen(p *state.Pool, purchase pack.Purchase, goal state.Goal) []*state.Server {
	if goal.Again {
		return nil // a further plan only launches
	}
	closed, orders := closedServers(p), len(purchase.Orders[p.Name])
	wanted := lists.Filter(closed, func(s *state.Server) bool { return purchase.Reopen[s.ID] })
	if goal.Advice || orders == 0 || p.Count+len(closed)+orders <= goal.Count.Max {
		return wanted
	}
	return append(wanted, lists.Filter(closed, func(s *state.Server) bool { return !purchase.Reopen[s.ID] })...)
}

// stayClosed returns a Sizing's StayClosed.
func stayClosed(p *state.Pool, need workNeed) int {
	if len(need.orders) == 0 || need.count <= p.Count {
		return 0
	}
	return len(closedServers(p)) - len(need.reopen)
}

// noLongerSurplus returns the closed servers to reopen though no work waits. One whose work would no longer fit on the open
// nodes is needed again. Otherwise: the pool fills up, its last job ends, it goes at once, and the next job waits for a boot.
func noLongerSurplus(p *state.Pool, unneeded, due []*state.Server) []*state.Server {
	closed := closedServers(p)
	if len(closed) == 0 || p.WhyUnavailable != "" || len(due) > 0 && mayShrink(p) {
		return nil
	}
	room := roomAfterClaims(p, nodesForFit(p), p.Demand.Others)
	for _, s := range closed {
		// One at a time, since its room may be enough for the others.
		if hasBatch(p, s) && room.Remove(closedWorkOf(s)) != nil {
			return []*state.Server{s}
		}
	}
	return inPlaceOfIdle(p, unneeded, due)
}

// inPlaceOfIdle returns at most one closed server whose batch work goes on, and whose reopening lets an idle one go.
// Otherwise: a job runs for days on a closed node, and min_size or the headroom keeps an empty one beside it.
func inPlaceOfIdle(p *state.Pool, unneeded, due []*state.Server) []*state.Server {
	lasting := lists.Filter(closedServers(p), func(s *state.Server) bool {
		return hasBatch(p, s) && p.Now.Sub(s.Node.LastDrain.Started) >= p.Policy.Demand.ScaleInAfter
	})
	if len(lasting) == 0 {
		return nil
	}
	emptiest := slices.MinFunc(lasting, func(a, b *state.Server) int { return cmp.Compare(candidateOf(p, a).load, candidateOf(p, b).load) })
	idle := func(s *state.Server) bool {
		objection, _ := Objection(p, s, state.ScaleIn)
		return s.Phase == state.Serving && s.Alone() && objection == "" && ImpactOf(p, s, state.ScaleIn).Rating == NoWork
	}
	keptByMinSize := !mayShrink(p) && slices.ContainsFunc(due, idle)
	if keptByMinSize || len(unneeded) == 0 && freesOneOf(p, emptiest, lists.Filter(p.Servers, idle)) {
		return []*state.Server{emptiest}
	}
	return nil
}

// freesOneOf reports whether one of these servers would be unneeded, and is not now, with the closed one open.
func freesOneOf(p *state.Pool, closed *state.Server, servers []*state.Server) bool {
	if len(servers) == 0 {
		return false
	}
	before, nodes := roomAfterClaims(p, nodesForFit(p), p.Demand.Others), nodesForFit(p)
	open := *closed.Node
	open.Eligible, open.LastDrain = true, nil
	nodes[slices.Index(p.Nodes, closed.Node)] = &open
	after := roomAfterClaims(p, nodes, p.Demand.Others)
	return slices.ContainsFunc(servers, func(s *state.Server) bool { return before.Check(s.Node.ID) != nil && after.Check(s.Node.ID) == nil })
}
