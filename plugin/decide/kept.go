package decide

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// Stay explains a server that cannot go: its work keeps it, or it is set aside or foreign.
type Stay struct {
	*state.Server
	Rating Rating
	// Why names the job or volume, and Fix what would let the server go.
	Why, Fix string
	// Hindered is true if the policy or a person wants it gone now.
	Hindered bool
}

// Hindered returns the servers that their work keeps from a replacement, a request, or a scale-in to the policy's max.
// next is the plan of its upkeep. A dry run is hindered in nothing.
func Hindered(p *state.Pool, next state.Plan, most int) []state.Spared {
	if p.Policy.DryRun || p.Work == nil {
		return nil
	}
	hindered := slices.Clone(next.Hindered)
	if p.Floor(most) < p.Count {
		hindered = append(hindered, Decide(p, state.Exactly(most)).Hindered...)
	}
	seen := map[string]bool{}
	return lists.Filter(hindered, func(s state.Spared) bool {
		first := !seen[s.ID]
		seen[s.ID] = true
		return first
	})
}

// StaysOf judges each server as if it alone were to go, by the motive that applies to it. It is exact once there are no
// UnreadJobs. next and most are as for Hindered.
func StaysOf(p *state.Pool, next state.Plan, most int) (stays []Stay) {
	hindrances := map[string]string{}
	for _, s := range Hindered(p, next, most) {
		hindrances[s.ID] = s.Why
	}
	leaves := map[string]bool{}
	for _, removal := range next.Remove {
		leaves[removal.ID] = true
	}
	// Above its max a scale-in is the policy's, even in a pool that is sized by demand.
	judge := stayJudge{Pool: p, saving: p.Policy.Demand.On && p.Count <= p.Floor(most)}
	for _, m := range p.Servers {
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
			stay.Server, stay.Hindered = m, hindered
			stays = append(stays, stay)
		}
	}
	return stays
}

// stayJudge has its last fields once it has met a live node.
type stayJudge struct {
	*state.Pool
	saving     bool
	departures *Departures
	spreads    *Spreads
	room       *fit.Proof
}

func (j *stayJudge) stayOf(m *state.Server) Stay {
	switch {
	case m.Phase == state.Foreign:
		return stayFor(NoWork, m.Detail)
	case m.Phase == state.SetAside:
		return j.setAside(m)
	case j.Work == nil:
	case m.Phase == state.Retiring:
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

func (j *stayJudge) setAside(m *state.Server) Stay {
	reason := cmp.Or(m.Asked, state.Repair)
	if impact := ImpactOf(j.Pool, m, reason); Refusal(motiveOf(m, reason, j.saving), impact) != "" {
		return j.withFix(m, reason, impact)
	}
	objection, _ := Objection(j.Pool, m, reason)
	if objection == stoppedText {
		return stayFor(NoWork, objection)
	}
	return Stay{Why: cmp.Or(objection, m.Detail), Fix: "bring its node back, or retire it once nothing keeps it"}
}

func (j *stayJudge) awaitingBatch(m *state.Server) Stay {
	allocations := j.Allocations(m)
	i := slices.IndexFunc(allocations, unfinished)
	if i < 0 {
		return Stay{}
	}
	fix := "it goes once that has ended, or its job is stopped"
	if d := m.Node.LastDrain; j.Policy.Drain.Deadline != 0 && (d == nil || d.Claim == nil || !d.Claim.Saving) {
		fix += ", or at node_drain_deadline"
	}
	return Stay{Rating: Unfinished, Why: "its drain waits for the batch work " + allocations[i].Name, Fix: fix}
}

// counted makes the checks of admit, and keeps no count.
func (j *stayJudge) counted(m *state.Server) Stay {
	reason, _ := dueFor(j.Pool, m)
	if asked := m.Asked; asked != "" {
		reason = asked
	}
	// A successor brings its own room.
	bringsRoom := reason != "" && reason != state.RetireAsked && reason != state.EmptyAsked || m.Predecessor != nil
	reason = cmp.Or(reason, state.ScaleIn)
	motive, impact := motiveOf(m, reason, j.saving), ImpactOf(j.Pool, m, reason)
	if why, fix := protectingJob(j.Pool, m); why != "" {
		return Stay{Rating: impact.Rating, Why: why, Fix: fix}
	}
	if Refusal(motive, impact) != "" {
		return j.withFix(m, reason, impact)
	}
	if !m.HasLiveNode() || bringsRoom || motive == state.ByForce {
		return Stay{}
	}
	if j.departures == nil {
		j.departures, j.spreads = NewDepartures(j.Pool), NewSpreads(j.Nodes, j.Work)
		j.room = fit.New(NodesForFit(j.Pool), j.Work.Allocations, j.Work.Jobs)
	}
	if err := j.room.Check(m.Node.ID); err != nil && j.Policy.RequireFit {
		return j.withFix(m, reason, Impact{Rating: Outage, Why: err.Error(), Fix: "make room for it on another node"})
	}
	if motive == state.ForMoney {
		return stayFor(impact.Rating, cmp.Or(j.departures.Gathers(m.Node), j.spreads.LastOfItsValue(m.Node)))
	}
	return Stay{}
}

func protectingJob(p *state.Pool, m *state.Server) (why, fix string) {
	for _, a := range p.Allocations(m) {
		switch job := p.Work.Jobs[a.Job]; {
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
func (j *stayJudge) withFix(m *state.Server, reason state.Reason, impact Impact) Stay {
	stay := Stay{Rating: impact.Rating, Why: impact.Why, Fix: refusalFor(motiveOf(m, reason, j.saving), impact.Fix)}
	protection := ServerObjection(m.Instance)
	if m.Node != nil {
		protection = cmp.Or(protection, NodeObjection(m.Node.Meta))
	}
	if protection != "" {
		stay.Fix = impact.Fix + "; besides, " + protection
	}
	return stay
}
