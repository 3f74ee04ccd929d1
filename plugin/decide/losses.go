package decide

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// CanForce reports whether a ForceMark would count on the server. On a foreign one, it has to name this cluster.
func CanForce(p *state.Pool, s *state.Server) bool {
	return s.Phase != state.Foreign || p.Identity.Known()
}

// LossesOf returns, by server ID, all that would be lost with the Forced servers. ImpactOf gives only the worst.
func LossesOf(p *state.Pool) map[string][]string {
	forced := lists.Filter(p.Servers, (*state.Server).AskedByForce)
	losses := map[string][]string{}
	noRoom := roomWithout(p, forced)
	for _, s := range forced {
		lost := lossesOn(p, s)
		switch jobs := strings.Join(serviceJobs(p.Allocations(s)), ", job "); {
		case noRoom == nil || jobs == "":
		case s.Asked == state.ReplaceAsked:
			lost = append(lost, fmt.Sprintf("job %s may stay down unless the successor has room, as %s", jobs, noRoom))
		default:
			lost = append(lost, fmt.Sprintf("job %s may stay down, as %s", jobs, noRoom))
		}
		losses[s.ID] = lost
	}
	return losses
}

// roomWithout fails unless the services of all these servers are sure to fit elsewhere.
func roomWithout(p *state.Pool, servers []*state.Server) error {
	if p.Work == nil || !p.Policy.RequireFit {
		return nil
	}
	leaving := lists.Filter(servers, (*state.Server).HasLiveNode)
	if len(leaving) == 0 {
		return nil
	}
	room := fit.New(nodesForFit(p), p.Work.Allocations, p.Work.Jobs)
	for _, s := range leaving {
		if err := room.Remove(s.Node.ID); err != nil {
			return err
		}
	}
	return nil
}

func serviceJobs(allocations []drain.Allocation) (names []string) {
	for _, here := range state.SharesOf(allocations) {
		names = append(names, state.JobName(here.Example.Job))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// lossesOn rates each volume, disk and group of the server by itself.
func lossesOn(p *state.Pool, s *state.Server) (lost []string) {
	if s.Phase == state.Foreign {
		return []string{"whatever it runs and holds, which this Nomad can neither see nor drain"}
	}
	add := func(impact Impact) {
		if impact.Rating >= Outage && !slices.Contains(lost, impact.Why) {
			lost = append(lost, impact.Why)
		}
	}
	if s.Node != nil {
		work := cmp.Or(p.Work, noWork)
		rater := Rater{Work: work, Writers: work.Writers, Policy: p.Policy, Reason: s.Asked}
		allocations, node := work.Last[s.Node.ID], *s.Node
		if s.HasLiveNode() {
			allocations = p.Allocations(s)
		}
		for i := range s.Node.HostVolumes {
			node.HostVolumes = s.Node.HostVolumes[i : i+1]
			add(rater.data(&node, nil))
		}
		node.HostVolumes = nil
		for i := range allocations {
			add(rater.data(&node, allocations[i:i+1]))
		}
		for _, here := range state.SharesOf(p.Allocations(s)) {
			add(rater.move(s.Node, here))
		}
	}
	if len(lost) == 0 {
		add(ImpactOf(p, s, s.Asked))
	}
	if !s.HasLiveNode() && unseenWork(p, s) != "" {
		lost = append(lost, "any work that it runs unseen, since "+unseenWork(p, s))
	}
	return lost
}
