package decide

import (
	"cmp"
	"fmt"
	"maps"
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
	stranded := strandedOn(p, forced)
	for _, s := range forced {
		losses[s.ID] = append(lossesOn(p, s), stranded[s.ID]...)
	}
	return losses
}

// strandedOn names, by server ID, each job that is not sure to fit elsewhere once all these servers leave.
func strandedOn(p *state.Pool, servers []*state.Server) map[string][]string {
	servers = lists.Filter(servers, (*state.Server).HasLiveNode)
	if p.Work == nil || !p.Policy.RequireFit || len(servers) == 0 {
		return nil
	}
	leaving := newDepartures(p).leaving
	for _, s := range servers {
		leaving[s.Node.ID] = true
	}
	asked := maps.Clone(p.Work.Allocations)
	room := fit.New(nodesWithout(p, leaving), asked, p.Work.Jobs)
	stranded := map[string][]string{}
	for _, s := range servers {
		named := map[drain.JobKey]bool{}
		for _, a := range lists.Filter(p.Allocations(s), state.ToMove) {
			// The proof has counted every mover. It names only the first that it refuses, and tries the node's own first.
			asked[s.Node.ID] = []drain.Allocation{a}
			err := room.Check(s.Node.ID)
			if err == nil || named[a.Job] || !strings.Contains(err.Error(), fmt.Sprintf("%s (%.8s)", a.Name, a.ID)) {
				continue
			}
			named[a.Job] = true
			fate := "may stay down"
			if slices.ContainsFunc(p.Work.NodesOf(state.GroupOf(&a)), func(id string) bool { return !leaving[id] }) {
				fate = "may stay short of replicas"
			}
			if s.Asked == state.ReplaceAsked {
				fate += " unless the successor has room"
			}
			stranded[s.ID] = append(stranded[s.ID], fmt.Sprintf("job %s %s, as %s", state.JobName(a.Job), fate, err))
		}
		slices.Sort(stranded[s.ID])
	}
	return stranded
}

func lossesOn(p *state.Pool, s *state.Server) (lost []string) {
	if s.Phase == state.Foreign {
		return []string{"whatever it runs and holds, which this Nomad can neither see nor drain"}
	}
	add := func(impact Impact) {
		if impact.Rating >= Outage && !slices.Contains(lost, impact.Why) {
			lost = append(lost, impact.Why)
		}
	}
	for _, impact := range impactsOn(p, s, s.Asked) {
		add(impact)
	}
	if len(lost) == 0 {
		add(ImpactOf(p, s, s.Asked))
	}
	if !s.HasLiveNode() && unseenWork(p, s) != "" {
		lost = append(lost, "any work that it runs unseen, since "+unseenWork(p, s))
	}
	return lost
}

// impactsOn rates each volume, disk and group of the server by itself, and its batch work.
func impactsOn(p *state.Pool, s *state.Server, reason state.Reason) (impacts []Impact) {
	if s.Node == nil {
		return nil
	}
	work := cmp.Or(p.Work, noWork)
	rater := Rater{Work: work, Writers: work.Writers, Policy: p.Policy, Reason: reason}
	allocations, node := work.Last[s.Node.ID], *s.Node
	if s.HasLiveNode() {
		allocations = p.Allocations(s)
	}
	for i := range s.Node.HostVolumes {
		node.HostVolumes = s.Node.HostVolumes[i : i+1]
		impacts = append(impacts, rater.data(&node, nil))
	}
	node.HostVolumes = nil
	for i := range allocations {
		impacts = append(impacts, rater.data(&node, allocations[i:i+1]))
	}
	if !s.HasLiveNode() {
		return impacts
	}
	for _, here := range state.SharesOf(allocations) {
		impacts = append(impacts, rater.move(s.Node, here))
	}
	return append(impacts, rater.Rate(&node, lists.Filter(allocations, unfinished)))
}
