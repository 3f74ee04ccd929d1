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
func Hindered(p *state.Pool, next state.Plan, most int) []state.PassedOver {
	if p.Policy.DryRun || p.Work == nil {
		return nil
	}
	hindered := slices.Clone(next.Hindered)
	if p.Floor(most) < p.Count {
		hindered = append(hindered, Decide(p, state.Exactly(most)).Hindered...)
	}
	seen := map[string]bool{}
	return lists.Filter(hindered, func(s state.PassedOver) bool {
		first := !seen[s.ID]
		seen[s.ID] = true
		return first
	})
}

// StaysOf judges each server as if it alone were to go, by the motive that applies to it. It is exact once there are no
// UnreadJobs. next and most are as for Hindered.
func StaysOf(p *state.Pool, next state.Plan, most int) (stays []Stay) {
	hindrances := map[string]string{}
	for _, kept := range Hindered(p, next, most) {
		hindrances[kept.ID] = kept.Why
	}
	leaves := map[string]bool{}
	for _, removal := range next.Remove {
		leaves[removal.ID] = true
	}
	// Above its max a scale-in is the policy's, even in a pool that is sized by demand.
	judge := stayJudge{Pool: p, saving: p.Policy.Demand.On && p.Count <= p.Floor(most)}
	for _, s := range p.Servers {
		if leaves[s.ID] {
			continue
		}
		stay := judge.stayOf(s)
		hindrance, hindered := hindrances[s.ID]
		if stay.Why == "" && hindered {
			// It could go alone, and not with those that go before it.
			stay = Stay{Rating: Outage, Why: hindrance, Fix: "it is tried again by itself"}
		}
		if stay.Why != "" {
			stay.Server, stay.Hindered = s, hindered
			stays = append(stays, stay)
		}
	}
	return stays
}

// stayJudge has its last fields once it has met a live node.
type stayJudge struct {
	*state.Pool
	saving     bool
	departures *departures
	spreads    *spreads
	room       *fit.Proof
}

func (j *stayJudge) stayOf(s *state.Server) Stay {
	switch {
	case s.Phase == state.Foreign:
		return stayFor(NoWork, s.Detail)
	case s.Phase == state.SetAside:
		return j.setAside(s)
	case j.Work == nil:
	case s.Phase == state.Retiring:
		return j.awaitingBatch(s)
	case s.Phase.Counted():
		return j.counted(s)
	}
	return Stay{}
}

// stayFor takes a text that gives the reason, and after a semicolon the fix.
func stayFor(rating Rating, text string) Stay {
	why, fix, _ := strings.Cut(text, "; ")
	return Stay{Rating: rating, Why: why, Fix: fix}
}

func (j *stayJudge) setAside(s *state.Server) Stay {
	reason := cmp.Or(s.Asked, state.Repair)
	if impact := ImpactOf(j.Pool, s, reason); Refusal(motiveOf(s, reason, j.saving), impact) != "" {
		return j.withFix(s, reason, impact)
	}
	objection, _ := Objection(j.Pool, s, reason)
	if objection == stoppedText {
		return stayFor(NoWork, objection)
	}
	return Stay{Why: cmp.Or(objection, s.Detail), Fix: "bring its node back, or retire it once nothing keeps it"}
}

func (j *stayJudge) awaitingBatch(s *state.Server) Stay {
	allocations := j.Allocations(s)
	i := slices.IndexFunc(allocations, unfinished)
	if i < 0 {
		return Stay{}
	}
	fix := "it goes once that has ended, or its job is stopped"
	if d := s.Node.LastDrain; j.Policy.Drain.Deadline != 0 && (d == nil || d.Claim == nil || !d.Claim.Saving) {
		fix += ", or at node_drain_deadline"
	}
	if s.Closed {
		return Stay{Rating: Unfinished, Why: "its node is closed, and waits for the batch work " + allocations[i].Name, Fix: fix + "; it is reopened if other work needs it"}
	}
	return Stay{Rating: Unfinished, Why: "its drain waits for the batch work " + allocations[i].Name, Fix: fix}
}

// counted makes all the checks of admit, where that stops at the first, and keeps no count.
func (j *stayJudge) counted(s *state.Server) Stay {
	reason, _ := dueFor(j.Pool, s)
	if asked := s.Asked; asked != "" {
		reason = asked
	}
	// A successor brings its own room.
	bringsRoom := reason != "" && reason != state.RetireAsked && reason != state.EmptyAsked || s.Predecessor != nil
	reason = cmp.Or(reason, state.ScaleIn)
	motive, impacts := motiveOf(s, reason, j.saving), append([]Impact{ImpactOf(j.Pool, s, reason)}, impactsOn(j.Pool, s, reason)...)
	obstacles := lists.Filter(impacts, func(impact Impact) bool {
		return Refusal(motive, impact) != "" || motive == state.ForMoney && impact.Rating == Unfinished
	})
	if s.HasLiveNode() && !bringsRoom && motive != state.ByForce {
		obstacles = append(obstacles, j.obstaclesElsewhere(s.Node, motive)...)
	}
	slices.SortStableFunc(obstacles, func(a, b Impact) int { return cmp.Compare(b.Rating, a.Rating) })
	var stay Stay
	if stay.Why, stay.Fix = protectingJob(j.Pool, s); stay.Why == "" {
		if len(obstacles) == 0 {
			return j.spared(s)
		}
		stay = j.withFix(s, reason, obstacles[0])
	}
	stay.Fix += besides(stay.Why, obstacles)
	if len(obstacles) > 0 {
		stay.Rating = obstacles[0].Rating
	}
	// The node's rating may come from work that does not keep it.
	if worst := impacts[0]; worst.Rating > stay.Rating {
		if stay.Rating = worst.Rating; worst.Why != "" {
			stay.Fix += fmt.Sprintf(" (it is rated %s since %s, which does not keep it)", worst.Rating, worst.Why)
		}
	}
	return stay
}

// spared explains a server that a pool sized by demand might otherwise release.
func (j *stayJudge) spared(s *state.Server) Stay {
	if !j.saving || !s.SparedUntil.After(j.Now) {
		return Stay{}
	}
	return Stay{Rating: ImpactOf(j.Pool, s, state.ScaleIn).Rating, Why: sparedText(j.Pool, s), Fix: "it can go from " + state.Clock(s.SparedUntil)}
}

// obstaclesElsewhere returns what the other nodes lack for this one to go.
func (j *stayJudge) obstaclesElsewhere(node *drain.Node, motive state.Motive) (obstacles []Impact) {
	if j.departures == nil {
		j.departures, j.spreads = newDepartures(j.Pool), newSpreads(j.Nodes, j.Work)
		j.room = fit.New(nodesForFit(j.Pool), j.Work.Allocations, j.Work.Jobs)
	}
	if err := j.room.Check(node.ID); err != nil && (j.Policy.RequireFit || motive == state.ForMoney) {
		obstacles = append(obstacles, Impact{Rating: Outage, Why: err.Error(), Fix: "make room for it on another node"})
	}
	if motive != state.ForMoney {
		return obstacles
	}
	for _, text := range []string{j.departures.Gathers(node), j.spreads.LastOfItsValue(node)} {
		if stay := stayFor(SafeMove, text); text != "" {
			obstacles = append(obstacles, Impact{Rating: stay.Rating, Why: stay.Why, Fix: stay.Fix})
		}
	}
	return obstacles
}

// besides gives the obstacles other than the one that has been said, since to mend that one alone would not free the server.
func besides(said string, obstacles []Impact) (text string) {
	const mostNamed = 2
	seen, others := map[string]bool{said: true}, 0
	for _, obstacle := range obstacles {
		if seen[obstacle.Why] {
			continue
		}
		seen[obstacle.Why] = true
		if others++; others <= mostNamed {
			text += "; besides, " + obstacle.Why + "; " + obstacle.Fix
		}
	}
	if others > mostNamed {
		text += fmt.Sprintf("; and %d more", others-mostNamed)
	}
	return text
}

// withFix offers -force only where it would help.
func (j *stayJudge) withFix(s *state.Server, reason state.Reason, impact Impact) Stay {
	stay := Stay{Rating: impact.Rating, Why: impact.Why, Fix: refusalFor(motiveOf(s, reason, j.saving), impact.Fix)}
	protection := ServerObjection(s.Instance)
	if s.Node != nil {
		protection = cmp.Or(protection, NodeObjection(s.Node.Meta))
	}
	if protection != "" {
		stay.Fix = impact.Fix + "; besides, " + protection
	}
	return stay
}
