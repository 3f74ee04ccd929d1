package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
)

// Stay explains a server that cannot go: its work keeps it, or it is set aside or foreign.
type Stay struct {
	*Member
	Rating Rating
	// Why names the job or volume, and Fix what would let the server go.
	Why, Fix string
	// Hindered is true if the policy or a person wants it gone now.
	Hindered bool
}

// Hindered returns the servers that their work keeps from a replacement, a request, or a scale-in to the policy's max.
// next is the result of Replace. A dry run is hindered in nothing.
func (p *Pool) Hindered(next Plan, most int) []Spared {
	if p.policy.DryRun || p.work == nil {
		return nil
	}
	hindered := slices.Clone(next.Hindered)
	if p.Resize(most).Shrinks() {
		hindered = append(hindered, p.cappedAt(most).Scale(most).Hindered...)
	}
	seen := map[string]bool{}
	return keep(hindered, func(s Spared) bool {
		first := !seen[s.ID]
		seen[s.ID] = true
		return first
	})
}

// cappedAt makes a scale-in the policy's while the count is above its max, even in a pool that is sized by demand.
func (p *Pool) cappedAt(most int) *Pool {
	capped := *p
	if p.Resize(most).Shrinks() {
		capped.release = new(Release)
	}
	return &capped
}

// Stays judges each server as if it alone were to go, by the motive that applies to it. It is exact once there are no
// UnreadJobs. next and most are as for Hindered.
func (p *Pool) Stays(next Plan, most int) (stays []Stay) {
	hindrances := map[string]string{}
	for _, s := range p.Hindered(next, most) {
		hindrances[s.ID] = s.Why
	}
	leaves := map[string]bool{}
	for _, retirement := range next.Retire {
		leaves[retirement.ID] = true
	}
	judge := stayJudge{Pool: p.cappedAt(most)}
	for _, m := range p.Members {
		if leaves[m.ID] {
			continue
		}
		stay := judge.stayOf(m)
		hindrance, hindered := hindrances[m.ID]
		if stay.Why == "" && hindered {
			// It could go alone, and not with those that go before it.
			stay = Stay{Rating: Outage, Why: hindrance, Fix: "it is tried again by itself"}
		}
		if stay.Why != "" {
			stay.Member, stay.Hindered = m, hindered
			stays = append(stays, stay)
		}
	}
	return stays
}

// stayJudge has its other fields once it has met a live node.
type stayJudge struct {
	*Pool
	departures *Departures
	spreads    *Spreads
	room       *fit.Proof
}

func (j *stayJudge) stayOf(m *Member) Stay {
	switch {
	case m.Phase == Foreign:
		return stayFor(NoWork, m.Detail)
	case m.Phase == SetAside:
		return j.setAside(m)
	case j.work == nil:
	case m.Phase == Retiring:
		return j.awaitingBatch(m)
	case m.Phase.Counted():
		return j.counted(m)
	}
	return Stay{}
}

// stayFor takes a text that gives the reason, and after a semicolon the fix.
func stayFor(rating Rating, text string) Stay {
	why, fix, _ := strings.Cut(text, "; ")
	return Stay{Rating: rating, Why: why, Fix: fix}
}

func (j *stayJudge) setAside(m *Member) Stay {
	reason := cmp.Or(j.Asked(m), Repair)
	if impact := j.Impact(m, reason); j.motive(m, reason).Refusal(impact) != "" {
		return j.withFix(m, reason, impact)
	}
	objection, _ := j.Objection(m, reason)
	if objection == stoppedText {
		return stayFor(NoWork, objection)
	}
	return Stay{Why: cmp.Or(objection, m.Detail), Fix: "bring its node back, or retire it once nothing keeps it"}
}

func (j *stayJudge) awaitingBatch(m *Member) Stay {
	allocations := j.Allocations(m)
	i := slices.IndexFunc(allocations, unfinished)
	if i < 0 {
		return Stay{}
	}
	fix := "it goes once that has ended, or its job is stopped"
	if d := m.Node.LastDrain; j.policy.Drain.Deadline != 0 && (d == nil || d.Claim == nil || !d.Claim.Saving) {
		fix += ", or at node_drain_deadline"
	}
	return Stay{Rating: Unfinished, Why: "its drain waits for the batch work " + allocations[i].Name, Fix: fix}
}

// counted makes the checks of admit, and keeps no count.
func (j *stayJudge) counted(m *Member) Stay {
	reason, _ := j.due(m)
	if asked := j.Asked(m); asked != "" {
		reason = asked
	}
	// A successor brings its own room.
	bringsRoom := reason != "" && reason != RetireAsked && reason != EmptyAsked || m.Predecessor != nil
	reason = cmp.Or(reason, ScaleIn)
	motive, impact := j.motive(m, reason), j.Impact(m, reason)
	if why, fix := j.protectingJob(m); why != "" {
		return Stay{Rating: impact.Rating, Why: why, Fix: fix}
	}
	if motive.Refusal(impact) != "" {
		return j.withFix(m, reason, impact)
	}
	if !m.hasLiveNode() || bringsRoom || motive == ByForce {
		return Stay{}
	}
	if j.departures == nil {
		j.departures, j.spreads = j.NewDepartures(), NewSpreads(j.Nodes(), j.work)
		j.room = fit.New(j.NodesForFit(), j.work.Allocations, j.work.Jobs)
	}
	if err := j.room.Check(m.Node.ID); err != nil && j.policy.RequireFit {
		return j.withFix(m, reason, Impact{Rating: Outage, Why: err.Error(), Fix: "make room for it on another node"})
	}
	if motive == ForMoney {
		return stayFor(impact.Rating, cmp.Or(j.departures.Gathers(m.Node), j.spreads.LastOfItsValue(m.Node)))
	}
	return Stay{}
}

func (p *Pool) protectingJob(m *Member) (why, fix string) {
	for _, a := range p.Allocations(m) {
		switch job := p.work.Jobs[a.Job]; {
		case a.Stopping:
		case a.Protected || job != nil && job.Protected:
			return protectedJob(a.Job), "take that meta off, or stop the job"
		case job != nil && job.Unreadable != "":
			return "it runs a job that may protect it: " + job.Unreadable, "make that job readable, or stop it"
		}
	}
	return "", ""
}

// withFix offers -force only where it would help.
func (p *Pool) withFix(m *Member, reason Reason, impact Impact) Stay {
	stay := Stay{Rating: impact.Rating, Why: impact.Why, Fix: p.motive(m, reason).refusalFor(impact.Fix)}
	protection := ServerObjection(m.Instance)
	if m.Node != nil {
		protection = cmp.Or(protection, NodeObjection(m.Node.Meta))
	}
	if protection != "" {
		stay.Fix = impact.Fix + "; besides, " + protection
	}
	return stay
}

// Forced reports whether the server has been Asked to go, with -force.
func (p *Pool) Forced(m *Member) bool { return p.Asked(m) != "" && p.forced(m) }

// CanForce reports whether a ForceMark would count on the server. On a foreign one, it has to name this cluster.
func (p *Pool) CanForce(m *Member) bool { return m.Phase != Foreign || p.cluster.Known() }

// Losses returns, by server ID, all that would be lost with the Forced servers. Impact gives only the worst.
func (p *Pool) Losses() map[string][]string {
	forced := keep(p.Members, p.Forced)
	losses := map[string][]string{}
	noRoom := p.roomWithout(forced)
	for _, m := range forced {
		lost := p.lossesOn(m)
		switch jobs := strings.Join(serviceJobs(p.Allocations(m)), ", job "); {
		case noRoom == nil || jobs == "":
		case p.Asked(m) == ReplaceAsked:
			lost = append(lost, fmt.Sprintf("job %s may stay down unless the successor has room, as %s", jobs, noRoom))
		default:
			lost = append(lost, fmt.Sprintf("job %s may stay down, as %s", jobs, noRoom))
		}
		losses[m.ID] = lost
	}
	return losses
}

// roomWithout fails unless the services of all these servers are sure to fit elsewhere.
func (p *Pool) roomWithout(members []*Member) error {
	if p.work == nil || !p.policy.RequireFit {
		return nil
	}
	leaving := keep(members, (*Member).hasLiveNode)
	if len(leaving) == 0 {
		return nil
	}
	room := fit.New(p.NodesForFit(), p.work.Allocations, p.work.Jobs)
	for _, m := range leaving {
		if err := room.Remove(m.Node.ID); err != nil {
			return err
		}
	}
	return nil
}

func serviceJobs(allocations []drain.Allocation) (names []string) {
	for _, here := range sharesOf(allocations) {
		names = append(names, jobName(here.example.Job))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// lossesOn rates each volume, disk and group of the server by itself.
func (p *Pool) lossesOn(m *Member) (lost []string) {
	if m.Phase == Foreign {
		return []string{"whatever it runs and holds, which this Nomad can neither see nor drain"}
	}
	add := func(impact Impact) {
		if impact.Rating >= Outage && !slices.Contains(lost, impact.Why) {
			lost = append(lost, impact.Why)
		}
	}
	if m.Node != nil {
		work := cmp.Or(p.work, noWork)
		rater := Rater{Work: work, Writers: work.Writers, Policy: p.policy, Reason: p.Asked(m)}
		allocations, node := work.Last[m.Node.ID], *m.Node
		if m.hasLiveNode() {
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
		for _, here := range sharesOf(p.Allocations(m)) {
			add(rater.move(m.Node, here))
		}
	}
	if len(lost) == 0 {
		add(p.Impact(m, p.Asked(m)))
	}
	if !m.hasLiveNode() && p.unseenWork(m) != "" {
		lost = append(lost, "any work that it runs unseen, since "+p.unseenWork(m))
	}
	return lost
}
