package demand

import (
	"cmp"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// stranded returns the work of the servers that are to go and cannot, for want of room: other work has filled a successor,
// or a person has retired one with none. A pool that is sized by demand has no room to spare, so without a purchase they
// would stay for good.
func stranded(cluster Cluster, pool Pool) (wants []Want) {
	var room *fit.Proof
	for _, old := range pool.Survey.Members {
		if old.Phase != plan.Serving {
			continue
		}
		retired := isRetired(pool.Survey, old)
		allocations := cluster.Work.Allocations[old.Node.ID]
		// No amount of room lets the gate pass what it cannot judge, and a new server may not suit what buying cannot.
		unjudged := func(a drain.Allocation) bool {
			job := cluster.Work.Jobs[a.Job]
			return !a.Pinned && (schedule.RoughNeedsOf(&a, job).Unjudged != "" || schedule.NeedsOf(&a, job).Unjudged != "")
		}
		// An empty successor that makes no room is dropped instead.
		replaced := leavesItsPair(pool, old) && !plan.Idle(cluster.Work.Allocations[cmp.Or(old.Successor, old).Node.ID])
		if !retired && !replaced || slices.ContainsFunc(allocations, unjudged) {
			continue
		}
		if room == nil {
			room = fit.New(pool.Survey.NodesForFit(), cluster.Work.Allocations, cluster.Work.Jobs)
		}
		if room.Remove(old.Node.ID) == nil {
			continue
		}
		for _, w := range servicesIn(allocations, Replacing) {
			wants = append(wants, Want{Waiting: w, Spec: cluster.Work.Jobs[w.Job], AnyPool: retired})
		}
	}
	return wants
}

// leavesItsPair is true for the one of two serving servers that has to go for their replacement to end. That is the
// predecessor, unless the successor has drifted too.
func leavesItsPair(pool Pool, m *plan.Member) bool {
	old, successor := m, m.Successor
	if m.Predecessor != nil {
		old, successor = m.Predecessor, m
	}
	switch {
	case successor == nil || old.Phase != plan.Serving || successor.Phase != plan.Serving:
		return false
	case pool.Policy.ReplaceOnDrift && len(old.Drift) > 0 && len(successor.Drift) > 0:
		return m == successor
	}
	return m == old
}

// isRetired is true for a serving server that a person has asked to go, and that may.
func isRetired(survey *plan.Pool, m *plan.Member) bool {
	asked := survey.Asked(m)
	if m.Phase != plan.Serving || asked != plan.RetireAsked && asked != plan.EmptyAsked {
		return false
	}
	objection, _ := survey.Objection(m, asked)
	return objection == "" && survey.Harm(m, asked) == ""
}
