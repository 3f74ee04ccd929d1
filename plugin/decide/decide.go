// Package decide makes every choice, and has no effects. A real run, a dry run and the commands all ask Decide.
// Nothing in it reads a clock or makes a request.
package decide

import (
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// proposers is every reason to change a pool, in order. Each adds to the plan what admit lets through, so an earlier one
// has the first claim on the room, the drain slots and the quotas.
var proposers = []struct {
	applies func(*planner) bool
	propose func(*planner)
}{
	{func(d *planner) bool { return d.goal.FailedLaunch != nil }, discardFailedLaunch},
	{func(d *planner) bool { return d.goal.Count != nil }, resize},
	{keepsUp, retireAsked},
	{keepsUp, retireSetAside},
	{keepsUp, advancePairs},
	{keepsUp, advanceTrades},
	{keepsUp, beginReplacements},
	{keepsUp, beginTrade},
}

func keepsUp(d *planner) bool { return d.goal.Upkeep && d.Hold.MayRemove() }

// Decide plans the next steps towards the goal. If the plan's Unread asks for anything, it is only a first look.
func Decide(p *state.Pool, goal state.Goal) state.Plan {
	d := newPlanner(p)
	d.goal, d.plan.From, d.plan.To = goal, p.Count, p.Count
	for _, proposer := range proposers {
		if proposer.applies(d) {
			proposer.propose(d)
		}
	}
	yieldToForce(d)
	if !anyLeaves(p, d.plan) {
		d.plan.Hindered = append(d.plan.Hindered, d.waiting...)
	}
	if goal.Upkeep && d.plan.Acts() {
		d.needsWork()
	}
	d.plan.Unread.Jobs = unreadFor(p, d.plan, d.refused...)
	d.plan.RatedDown = rateDown(p)
	return d.plan
}

// planner is one decision in the making.
type planner struct {
	*state.Pool
	goal state.Goal
	plan state.Plan
	// saving is true if removals that no person has asked for only save money.
	saving bool

	// These are what admit and allow keep count of.
	room       *fit.Proof
	departures *departures
	drainSlots int
	// others holds the pools whose claims on the room come first. It is used only while saving.
	others []*state.Pool

	// refused lists the servers whose jobs, once read, may show that they can go after all, or that they are protected.
	refused []*state.Server
	// waiting lists the servers that wait for replicas elsewhere to become healthy.
	waiting []state.PassedOver
	// retired holds the servers that a request removes.
	retired map[*state.Server]bool
	// settled counts the pairs that take no share of the budget: the successor has served, and the old one must stay.
	settled int
	// pairIsStuck is true if a pair holds its share of the budget until the pool has more room, or its successor may go.
	pairIsStuck bool
}

// needsWork reports whether a fresh listing of the work has yet to be read, and asks for it if so.
func (d *planner) needsWork() bool {
	d.plan.Unread.Work = d.Work == nil || d.Work.Cached
	return d.plan.Unread.Work
}

// hinder records a server that the policy or a person wants gone, and that its work keeps.
func (d *planner) hinder(s *state.Server, why string) {
	d.plan.Hindered = append(d.plan.Hindered, state.PassedOver{Server: s, Why: why})
}

// delay records why a server's replacement waits.
func (d *planner) delay(s *state.Server, why string) {
	if d.plan.DelayedBy == nil {
		d.plan.DelayedBy = map[string]string{}
	}
	d.plan.DelayedBy[s.ID] = why
	if !slices.Contains(d.plan.Delays, why) {
		d.plan.Delays = append(d.plan.Delays, why)
	}
}

// retire adds a removal that admit has let through.
func (d *planner) retire(s *state.Server, reason state.Reason, why string, verdict *state.Verdict) {
	removal := d.allow(s, reason, why)
	removal.Verdict = verdict
	d.plan.Remove = append(d.plan.Remove, removal)
}

// anyLeaves is true if a removal is under way or begins, whose moves may be all that the others wait for.
func anyLeaves(p *state.Pool, plan state.Plan) bool {
	return slices.ContainsFunc(plan.Remove, func(r state.Removal) bool { return !r.Queued }) ||
		slices.ContainsFunc(p.Servers, func(s *state.Server) bool { return s.Phase == state.Retiring && !waitsLong(s) })
}
