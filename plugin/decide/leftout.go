package decide

import (
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/pack"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// leftOutOf returns the pool's share of the work that Nomad leaves out. A system job's count is that of the pool's nodes.
func leftOutOf(p *state.Pool, pools []*state.Pool) (ours []state.LeftOut) {
	var overdue []state.LeftOut
	for _, l := range p.Demand.LeftOut {
		if l.Cause == state.PastDeadline {
			overdue = append(overdue, l)
		} else if l.Count = min(l.Count, crowdedNodes(p, l.GroupKey)); l.Count > 0 {
			ours = append(ours, l)
		}
	}
	return append(ours, meantFor(p, pools, overdue)...)
}

// meantFor returns the services that run on the pool's nodes, or that the pool would have room for if they still waited.
func meantFor(p *state.Pool, pools []*state.Pool, services []state.LeftOut) []state.LeftOut {
	var needs []state.Need
	for _, l := range services {
		needs = append(needs, state.Need{GroupKey: l.GroupKey, Kind: state.Blocked, Count: l.Count, Spec: p.Work.Jobs[l.Job]})
	}
	if len(needs) == 0 {
		return nil
	}
	outcomes := pack.Buy(p.Nodes, p.Work, needs, pools, p.Now).Outcomes
	return lists.Filter(services, func(l state.LeftOut) bool {
		return slices.ContainsFunc(outcomes, func(o state.Outcome) bool { return o.GroupKey == l.GroupKey && o.Pool == p.Name }) ||
			slices.ContainsFunc(p.Servers, func(s *state.Server) bool { return runsGroup(p, s, l.GroupKey) })
	})
}

// crowdedNodes counts the pool's nodes that a system job's group asks for, and that have had time to get it and lack it.
// Nomad names only one such node for each evaluation, which may be another pool's.
func crowdedNodes(p *state.Pool, group state.GroupKey) (count int) {
	var lacking []*drain.Node
	for _, s := range p.Servers {
		if s.Phase == state.Serving && s.Node.TakesWork() && p.Now.Sub(s.Node.FirstSeen).Abs() >= state.Grace && !runsGroup(p, s, group) {
			lacking = append(lacking, s.Node)
		}
	}
	needs := schedule.NeedsOf(&drain.Allocation{Job: group.Job, Group: group.Group}, p.Work.Jobs[group.Job])
	filters := schedule.NewNodes(lacking).Filters(&needs)
	for i := range lacking {
		if !slices.ContainsFunc(filters, func(f schedule.Filter) bool { return !f.Passing.Has(i) }) {
			count++
		}
	}
	return count
}

func runsGroup(p *state.Pool, s *state.Server, group state.GroupKey) bool {
	return slices.ContainsFunc(p.Allocations(s), func(a drain.Allocation) bool { return state.GroupOf(&a) == group })
}

// LeftOutText names the work that is left out for this cause, and the cure. It is empty if there is none.
func LeftOutText(work []state.LeftOut, cause state.LeftOutCause) string {
	const mostNames = 3
	var names []string
	for _, l := range work {
		if l.Cause == cause {
			names = append(names, l.Name())
		}
	}
	slices.Sort(names)
	switch named := lists.Abridge(names, mostNames); {
	case len(names) == 0:
		return ""
	case cause == state.Crowded:
		return named + ": a system job has no room on some nodes, and new ones do not help; " +
			"run it with a priority at least 10 above the work there, or make it smaller"
	default:
		return named + ": the progress_deadline passed before there was room, and Nomad will not try again; " +
			"run `nomad job scale` with the same count, and raise progress_deadline"
	}
}
