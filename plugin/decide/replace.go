package decide

import (
	"cmp"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// enoughWork is true if a scale-in is waiting, and as many servers work, or soon will, as it wants.
func enoughWork(d *planner) bool {
	if d.Memory.ShrinkingTo == nil {
		return false
	}
	working := lists.Filter(d.Servers, func(s *state.Server) bool { return s.Phase == state.Serving || s.Phase == state.Booting })
	return len(working)+len(d.plan.Launch) >= *d.Memory.ShrinkingTo
}

// beginReplacements launches successors for sick and outdated servers, within the budget. Without a Recipe it begins none.
func beginReplacements(d *planner) {
	if d.Recipe == nil || !d.Hold.MayLaunch() {
		return
	}
	replaced, strikes := beingReplaced(d.Pool), currentStrikes(d.Pool)
	budget := d.Policy.ReplaceBudget.Of(d.Count)
	if halts(strikes) {
		budget = min(budget, 1)
	}
	budget -= len(replaced) + len(d.Trades()) - d.settled
	// A wait for batch work may take days, and must not hold up a repair.
	forRepairs := len(lists.Filter(d.Servers, func(s *state.Server) bool { return replaced[s.ID] && waitsLong(s) }))
	var placer *Placer
	for _, s := range inLine(d.Pool, d.retired) {
		if replaced[s.ID] || replaced[s.Marks.Replaces] && !isSickSecondSuccessor(d.Pool, s) {
			continue
		}
		reason, why := dueFor(d.Pool, s)
		if reason == "" || !mayBegin(d, s, reason, strikes) {
			continue
		}
		if budget <= 0 && (s.Phase != state.Unhealthy || budget+forRepairs <= 0) {
			makeWay(d, s, reason, why)
			continue
		}
		if placer == nil {
			placer = NewPlacer(d.Pool)
		}
		if placeSuccessor(d, placer, s, reason, why) {
			budget--
		}
	}
}

// isSickSecondSuccessor is true for one that counts for itself, since its predecessor is paired with another. It must not
// wait for that pair to end. Otherwise: two processes each launch a successor, the predecessor has to stay, the second
// dies, and it is never repaired.
func isSickSecondSuccessor(p *state.Pool, s *state.Server) bool {
	old := p.Server(s.Marks.Replaces)
	return s.Phase == state.Unhealthy && old != nil && old.Successor != nil && old.Successor != s
}

// makeWay ends a deadlock: demand takes a server that never joined for room to come, which a stranded pair waits for,
// while the server waits for that pair's share of the budget.
func makeWay(d *planner, s *state.Server, reason state.Reason, why string) {
	if d.pairIsStuck && d.Policy.Demand.On && reason == state.NeverJoined && d.mayDiscard(s, reason) {
		d.retire(s, reason, why+", and replace_budget has no room for a successor", failureOf(d, s, d.Revision()))
	}
}

func mayBegin(d *planner, s *state.Server, reason state.Reason, strikes cloud.Strikes) bool {
	objection, _ := Objection(d.Pool, s, reason)
	if why := cmp.Or(objection, d.refusal(s, reason)); why != "" && !repairsAnyway(d.Pool, reason) {
		d.plan.PassedOver = append(d.plan.PassedOver, state.PassedOver{Server: s, Why: why})
		if keptByWork(d.Pool, s, reason, why) && d.motive(s, reason) != state.ForMoney {
			d.hinder(s, why)
		}
		return false
	}
	hold := heldByStrikes(d.Pool, strikes, reason)
	switch {
	case s.Phase == state.Unhealthy && enoughWork(d) && canBeSetAside(d.Pool, s):
		d.plan.SetAside = append(d.plan.SetAside, s)
		return false
	case hold != "":
	case s.Phase == state.Unhealthy && enoughWork(d):
		return false // the scale-in would only remove its successor again
	case d.Memory.ScaleWaiting && s.Phase != state.Unhealthy:
		hold = "replacing waits for a scale-out that fell short"
	case s.Phase != state.Unhealthy && deletesAreRefused(d.Pool):
		hold = "replacing for drift and age waits, because the cloud refuses to delete servers"
	case isRollout(reason) && !d.Policy.ReplaceWindow.Open(d.Now):
		hold = "replacing for drift and age waits for replace_window"
	default:
		return true
	}
	d.delay(s, hold)
	return false
}

// deletesAreRefused holds until a delete succeeds, or none has been tried for an hour. Meanwhile each successor would
// only add a server.
func deletesAreRefused(p *state.Pool) bool {
	return p.Memory.DeleteFails && slices.ContainsFunc(p.Servers, func(s *state.Server) bool {
		return s.Phase == state.Retiring || s.SparedUntil.After(p.Now)
	})
}

// onTrial is true if the last launch of the offer or in its zone failed, and one more is already being tried.
func onTrial(d *planner, offer cloud.Offer) bool {
	key := state.KeyOf(offer)
	if _, bad := d.Memory.BadZones[offer.Zone]; bad && len(d.plan.Launch) > 0 {
		return true
	}
	_, failed := d.Memory.Cooldowns[key]
	return failed && (slices.ContainsFunc(d.plan.Launch, func(p state.Launch) bool { return state.KeyOf(p.Offer) == key }) ||
		slices.ContainsFunc(d.Servers, func(s *state.Server) bool { return s.State == cloud.Building && s.Marks.Zone == key.Zone }))
}

func placeSuccessor(d *planner, placer *Placer, old *state.Server, reason state.Reason, why string) bool {
	placer.inZone[old.Zone]--
	offer, noRoom := placer.Next(orderFor(d.Pool, old))
	if noRoom == nil && onTrial(d, offer) {
		return false
	}
	if noRoom == nil {
		d.plan.Launch = append(d.plan.Launch, state.Launch{Offer: offer, Replaces: old, Why: why})
		return true
	}
	placer.inZone[old.Zone]++
	// A server that serves nothing may go first, or the quota or the money that it holds would keep it for ever.
	if noRoom.Limit() != "" && old.Phase == state.Unhealthy && d.mayDiscard(old, reason) {
		var verdict *state.Verdict
		if reason == state.NeverJoined {
			// The agent will launch the next, so the failures that lead to a back-off are counted here.
			verdict = failureOf(d, old, d.Revision())
		}
		d.retire(old, reason, why+", and "+noRoom.Limit()+" has no room for a successor", verdict)
		return true
	}
	d.plan.NoRoom = noRoom
	d.delay(old, "no successor can be launched: "+noRoom.Why)
	return false
}

// beingReplaced returns the servers whose replacement has begun and is not over.
func beingReplaced(p *state.Pool) map[string]bool {
	replaced := map[string]bool{}
	for _, s := range p.Servers {
		if old := p.Server(s.Marks.Replaces); old != nil && old.Phase != state.Ignored && old.Phase != state.SetAside && old.Phase != state.Foreign && old.State != cloud.Deleting &&
			s.Phase != state.Ignored && s.Phase != state.SetAside && s.State != cloud.Deleting {
			replaced[old.ID] = true
		}
	}
	return replaced
}
