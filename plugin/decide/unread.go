package decide

import (
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// unreadFor returns the jobs that could overturn the plan, and that Work lacks.
func unreadFor(p *state.Pool, plan state.Plan, refused ...*state.Server) (keys []drain.JobKey) {
	if p.Work == nil || p.Work.Cached {
		return nil
	}
	seen := map[drain.JobKey]bool{}
	add := func(allocations []drain.Allocation) {
		for _, a := range allocations {
			if _, read := p.Work.Jobs[a.Job]; (!read || p.Work.OldJobs[a.Job]) && !seen[a.Job] && !a.Stopping {
				seen[a.Job], keys = true, append(keys, a.Job)
			}
		}
	}
	for _, removal := range plan.Remove {
		add(p.Allocations(removal.Server))
	}
	for _, launch := range plan.Launch {
		if launch.Replaces != nil {
			add(p.Allocations(launch.Replaces))
		}
	}
	for _, s := range refused {
		add(p.Allocations(s))
	}
	if p.Policy.RequireFit && len(plan.Remove) > 0 {
		for _, node := range lists.Filter(nodesForFit(p), (*drain.Node).Draining) {
			add(p.Work.Allocations[node.ID])
		}
	}
	return keys
}

// UnreadJobs returns every job on the pool's nodes that Work lacks.
func UnreadJobs(p *state.Pool) []drain.JobKey {
	var everyone state.Plan
	for _, s := range p.Servers {
		everyone.Remove = append(everyone.Remove, state.Removal{Server: s})
	}
	return unreadFor(p, everyone)
}

// NeedsWork reports whether choosing among these servers needs the Work.
func NeedsWork(p *state.Pool) bool {
	return slices.ContainsFunc(p.Servers, (*state.Server).HasLiveNode) || len(Silent(p)) > 0 || NeedsWriters(p)
}

// NeedsWriters reports whether rating these servers needs the Writers of that Work.
func NeedsWriters(p *state.Pool) bool {
	return slices.ContainsFunc(p.Servers, func(s *state.Server) bool { return s.Node != nil && MayHoldData(s.Node, p.Policy) })
}

// Silent returns the servers whose nodes are down, and whose last work still protects them or has yet to be marked.
func Silent(p *state.Pool) []*state.Server {
	return lists.Filter(p.Servers, func(s *state.Server) bool {
		return s.Node != nil && !s.Node.Alive() && s.Phase.Counted() && (downLately(p, s) || s.Marks.Down.IsZero())
	})
}

func downLately(p *state.Pool, s *state.Server) bool {
	since := p.DownSince(s)
	return !since.IsZero() && p.Now.Sub(since) <= p.Policy.UnhealthyTimeout
}
