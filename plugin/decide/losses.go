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
func CanForce(p *state.Pool, m *state.Server) bool {
	return m.Phase != state.Foreign || p.Identity.Known()
}

// LossesOf returns, by server ID, all that would be lost with the Forced servers. Impact gives only the worst.
func LossesOf(p *state.Pool) map[string][]string {
	forced := lists.Filter(p.Servers, (*state.Server).AskedByForce)
	losses := map[string][]string{}
	noRoom := roomWithout(p, forced)
	for _, m := range forced {
		lost := lossesOn(p, m)
		switch jobs := strings.Join(serviceJobs(p.Allocations(m)), ", job "); {
		case noRoom == nil || jobs == "":
		case m.Asked == state.ReplaceAsked:
			lost = append(lost, fmt.Sprintf("job %s may stay down unless the successor has room, as %s", jobs, noRoom))
		default:
			lost = append(lost, fmt.Sprintf("job %s may stay down, as %s", jobs, noRoom))
		}
		losses[m.ID] = lost
	}
	return losses
}

// roomWithout fails unless the services of all these servers are sure to fit elsewhere.
func roomWithout(p *state.Pool, members []*state.Server) error {
	if p.Work == nil || !p.Policy.RequireFit {
		return nil
	}
	leaving := lists.Filter(members, (*state.Server).HasLiveNode)
	if len(leaving) == 0 {
		return nil
	}
	room := fit.New(NodesForFit(p), p.Work.Allocations, p.Work.Jobs)
	for _, m := range leaving {
		if err := room.Remove(m.Node.ID); err != nil {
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
func lossesOn(p *state.Pool, m *state.Server) (lost []string) {
	if m.Phase == state.Foreign {
		return []string{"whatever it runs and holds, which this Nomad can neither see nor drain"}
	}
	add := func(impact Impact) {
		if impact.Rating >= Outage && !slices.Contains(lost, impact.Why) {
			lost = append(lost, impact.Why)
		}
	}
	if m.Node != nil {
		work := cmp.Or(p.Work, noWork)
		rater := Rater{Work: work, Writers: work.Writers, Policy: p.Policy, Reason: m.Asked}
		allocations, node := work.Last[m.Node.ID], *m.Node
		if m.HasLiveNode() {
			allocations = p.Allocations(m)
		}
		for i := range m.Node.HostVolumes {
			node.HostVolumes = m.Node.HostVolumes[i : i+1]
			add(rater.data(&node, nil))
		}
		node.HostVolumes = nil
		for i := range allocations {
			add(rater.data(&node, allocations[i:i+1]))
		}
		for _, here := range state.SharesOf(p.Allocations(m)) {
			add(rater.move(m.Node, here))
		}
	}
	if len(lost) == 0 {
		add(ImpactOf(p, m, m.Asked))
	}
	if !m.HasLiveNode() && unseenWork(p, m) != "" {
		lost = append(lost, "any work that it runs unseen, since "+unseenWork(p, m))
	}
	return lost
}
