package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

type replacer struct {
	*limits
	plan Plan
	// settled counts the pairs that take no share of the budget: the successor has served, and the old one must stay.
	settled int
	// stranded is true if a pair holds its share of the budget until the pool has more room, or its successor may go.
	stranded bool
	// waiting lists the servers that wait for replicas elsewhere to become healthy.
	waiting []Spared
}

// Replace plans the next steps of replacing sick and outdated servers: a successor is launched, and its
// predecessor is retired once the successor serves. Without a Recipe it begins no replacement.
// It also retires the servers that a person has asked to go.
func (p *Pool) Replace() Plan {
	if !p.Hold().MayRemove() {
		return Plan{}
	}
	r := replacer{limits: p.newLimits()}
	retired := r.retireAsked()
	r.retireSetAside(retired)
	for _, m := range p.Members {
		if m.Successor != nil && !p.Hold().On() && !retired[m] && !retired[m.Successor] {
			r.advance(m, m.Successor)
		}
	}
	if p.recipe != nil && p.Hold().MayLaunch() {
		r.begin(retired)
	}
	if !p.anyLeaves(r.plan) {
		r.plan.Hindered = append(r.plan.Hindered, r.waiting...)
	}
	r.plan.Unread = p.unread(r.plan, r.refused...)
	return r.plan
}

// admitNow is admit for a removal that cannot be queued. It records what hinders it.
func (r *replacer) admitNow(m *Member, reason Reason) string {
	if why := r.waitsFor(m, reason); why != "" && r.Harm(m, reason) == "" {
		r.waiting = append(r.waiting, Spared{m, why})
		return why
	}
	why := r.admit(m, reason)
	if why != "" && r.motive(m, reason) != ForMoney {
		r.hinder(m, why)
	}
	return why
}

func (r *replacer) hinder(m *Member, why string) {
	r.plan.Hindered = append(r.plan.Hindered, Spared{m, why})
}

// due says whether and why the server should be replaced. One that has a successor has waited long enough.
func (p *Pool) due(m *Member) (Reason, string) {
	switch {
	case p.NeverJoined(m):
		return NeverJoined, m.Detail
	case m.Phase == Unhealthy && p.policy.AutoRepair && p.broken(m):
		return Repair, m.Detail
	case p.Asked(m) == ReplaceAsked:
		return ReplaceAsked, ReplaceAsked.askedText()
	case m.Phase != Serving && m.Successor == nil:
		return "", ""
	case p.policy.ReplaceOnDrift && len(m.Drift) > 0:
		return Drifted, m.driftText()
	case p.policy.MaxAge > 0 && p.olderThan(m, p.policy.MaxAge):
		return Aged, fmt.Sprintf("it is older than max_age (%s)", p.policy.MaxAge)
	case p.swapText(m) != "":
		return Cheaper, p.swapText(m)
	}
	return "", ""
}

func (p *Pool) broken(m *Member) bool {
	since, seen := p.memory.UnhealthySince[m.ID]
	switch {
	case m.Phase != Unhealthy:
		return false
	case m.Node != nil && !m.Node.Eligible && !SelfDrained(m.Node) && !m.poweredOff():
		return false // someone is working on it
	case !p.downSince(m).IsZero():
		since, seen = p.downSince(m), true
	case m.poweredOff() || m.State == cloud.Errored:
	case m.Node == nil && (m.Marks.Node == "" || !p.knowsItsNomad() && !p.MarkedOurs(m)):
		return false // it may be at work under a name, or in a Nomad, that we do not see
	}
	return m.Successor != nil || seen && p.now.Sub(since) > p.policy.UnhealthyTimeout
}

// repairsAnyway is true if the server gets a successor even though it may not be deleted.
func (p *Pool) repairsAnyway(reason Reason) bool {
	return p.policy.AutoRepair && (reason == Repair || reason == NeverJoined && p.knowsItsNomad())
}

func (p *Pool) knowsItsNomad() bool { return p.health.matched > 0 || p.memory.Matched }

// enoughWork is true if a scale-in is waiting, and as many servers work, or soon will, as it wants.
func (r *replacer) enoughWork() bool {
	if r.memory.ShrinkingTo == nil {
		return false
	}
	working := keep(r.Members, func(m *Member) bool { return m.Phase == Serving || m.Phase == Booting })
	return len(working)+len(r.plan.Launch) >= *r.memory.ShrinkingTo
}

func (r *replacer) advance(old, successor *Member) {
	reason, why := r.due(old)
	objection, _ := r.Objection(old, reason)
	shortcoming := r.shortcoming(old, successor)
	serves, stays := shortcoming == "", reason == "" || objection != ""
	outOfTime := r.olderThan(successor, r.policy.JoinTimeout)
	pairStays := objection != "" && r.repairsAnyway(reason)
	hasServed := serves || successor.Phase != Serving && successor.Marks.Node != "" && !r.broken(successor)
	switch {
	case successor.Phase == Unhealthy && r.canBeSetAside(successor) && (outOfTime || r.broken(successor)):
		// It cannot be dropped, and in its pair it would hold a share of the budget for good.
		r.plan.SetAside = append(r.plan.SetAside, successor)
	case successor.Marks.WorkFailed || r.memory.WorkFailed[successor.ID]:
		r.drop(successor, "the work of "+old.Name+" did not become healthy when it moved", VerdictOfWork(successor.Instance, true))
	case pairStays && hasServed && r.canBeSetAside(old):
		r.settled++
		r.plan.SetAside = append(r.plan.SetAside, old)
	case pairStays && hasServed:
		r.settled++
		r.hold(old, fmt.Sprintf("%s has taken the place of %s, which is still billed, and cannot be removed, because %s", successor.Name, old.Name, objection))
	case !serves && outOfTime:
		r.drop(successor, shortcoming, r.failure(successor, successor.Marks.Revision))
	case pairStays:
	case reason == "" && r.recipe == nil && (r.policy.ReplaceOnDrift || r.swaps()) && !outOfTime:
		// Drift and prices cannot be judged just now.
	case stays && successor.Node == nil:
		r.drop(successor, old.Name+" stays after all", nil)
	case !serves:
	case stays:
		r.plan.Unpair = append(r.plan.Unpair, successor)
	case reason == Drifted && len(successor.Drift) > 0 && old.Phase != Unhealthy:
		// Going on would replace the same server for ever. But an outdated server that works is better than a sick one.
		r.drop(successor, successor.driftText()+" too", r.failure(successor, successor.Marks.Revision))
	case isRollout(reason) && r.haltedByWork(reason):
		r.drop(successor, "the rollout has halted", nil)
	case old.hasLiveNode() && r.drainSlots <= 0:
		r.hold(old, old.Name+" waits for room under max_concurrent_drains")
	default:
		r.handOver(old, reason, why, outOfTime)
	}
}

// shortcoming says why the successor cannot take over yet, or "".
func (p *Pool) shortcoming(old, successor *Member) string {
	switch filter := p.policy.Filter; {
	case successor.Phase != Serving:
		return successor.Detail
	case successor.Marks.Unattached:
		return "it is not attached"
	case !filter.Matches(successor.Node) && (old.Node == nil || filter.Matches(old.Node)):
		return successor.misfitText()
	}
	return ""
}

func (r *replacer) handOver(old *Member, reason Reason, why string, outOfTime bool) {
	successor := old.Successor
	// Only a lack of room counts against the successor.
	var verdict *Verdict
	problem := "the work of " + old.Name + " cannot move to it: "
	waits := r.waitsFor(old, reason) != ""
	if !waits && r.Harm(old, reason) == "" {
		verdict, problem = r.failure(successor, successor.Marks.Revision), "it made no room for the work of "+old.Name+": "
	}
	switch obstacle := r.admitNow(old, reason); {
	case obstacle == "" && slices.ContainsFunc(r.Allocations(old), ToMove):
		// The successor has passed only once that work is healthy.
		r.retire(old, reason, why+", and "+successor.Name+" has taken its place", nil)
	case obstacle == "":
		r.retire(old, reason, why+", and "+successor.Name+" has taken its place", VerdictOn(successor.Instance, false))
	case !outOfTime || waits && r.anyLeaves(r.plan):
		r.hold(old, old.Name+" waits: "+obstacle)
	case r.drop(successor, problem+obstacle, verdict):
		r.plan.Postpone = append(r.plan.Postpone, Spared{old, obstacle})
	default:
		r.stranded = true
	}
}

// drop removes a successor. One that may not be removed stays in its pair and keeps its share of the budget:
// if it counted, the agent would scale in, and a working server would go in its place.
func (r *replacer) drop(successor *Member, why string, verdict *Verdict) bool {
	if successor.hasLiveNode() && r.drainSlots <= 0 {
		return false
	}
	objection, _ := r.Objection(successor, Unneeded)
	if objection == "" {
		objection = r.admitNow(successor, Unneeded)
	}
	if objection != "" {
		r.hold(successor.Predecessor, fmt.Sprintf("successor %s is of no use (%s), and cannot be removed, because %s", successor.Name, why, objection))
		r.stranded = true
		return false
	}
	r.retire(successor, Unneeded, why, verdict)
	return true
}

// failure blames the zone of a server that never joined, for as long as there is another zone to try.
func (r *replacer) failure(m *Member, revision string) *Verdict {
	verdict := &Verdict{ServerID: m.ID, Revision: revision, Failed: true}
	goodElsewhere := func(offer cloud.Offer) bool {
		_, bad := r.memory.BadZones[offer.Zone]
		return offer.Zone != m.Zone && offer.Zone != "" && offer.Closed == "" && !bad
	}
	if r.NeverJoined(m) && r.recipe != nil && slices.ContainsFunc(r.recipe.Offers, goodElsewhere) {
		verdict.Zone = m.Zone
	}
	return verdict
}

func (r *replacer) retire(m *Member, reason Reason, why string, verdict *Verdict) {
	retirement := r.allow(m, reason, why)
	retirement.Verdict = verdict
	r.plan.Retire = append(r.plan.Retire, retirement)
}

func (r *replacer) hold(m *Member, why string) {
	if r.plan.heldBy == nil {
		r.plan.heldBy = map[string]string{}
	}
	r.plan.heldBy[m.ID] = why
	if !slices.Contains(r.plan.Holds, why) {
		r.plan.Holds = append(r.plan.Holds, why)
	}
}

// begin launches successors within the budget.
func (r *replacer) begin(retired map[*Member]bool) {
	replaced, strikes := r.beingReplaced(), r.currentStrikes()
	budget := r.policy.ReplaceBudget.Of(r.Count)
	if halts(strikes) {
		budget = min(budget, 1)
	}
	budget -= len(replaced) - r.settled
	// A wait for batch work may take days, and must not hold up a repair.
	forRepairs := len(keep(r.Members, func(m *Member) bool { return replaced[m.ID] && r.waits(m) }))
	var placer *Placer
	for _, m := range r.inLine(retired) {
		if replaced[m.ID] || replaced[m.Marks.Replaces] {
			continue
		}
		reason, why := r.due(m)
		if reason == "" || !r.mayBegin(m, reason, strikes) {
			continue
		}
		if budget <= 0 && (m.Phase != Unhealthy || budget+forRepairs <= 0) {
			r.makeWay(m, reason, why)
			continue
		}
		if placer == nil {
			placer = r.Placer()
		}
		if r.place(placer, m, reason, why) {
			budget--
		}
	}
}

// makeWay ends a deadlock: demand takes a server that never joined for room to come, which a stranded pair waits for,
// while the server waits for that pair's share of the budget.
func (r *replacer) makeWay(m *Member, reason Reason, why string) {
	if objection, _ := r.Objection(m, reason); objection == "" && r.stranded && r.policy.Demand.On && reason == NeverJoined && !m.hasLiveNode() {
		r.retire(m, reason, why+", and replace_budget has no room for a successor", r.failure(m, r.Revision()))
	}
}

func (r *replacer) mayBegin(m *Member, reason Reason, strikes cloud.Strikes) bool {
	objection, _ := r.Objection(m, reason)
	if why := cmp.Or(objection, r.harm(m, reason)); why != "" && !r.repairsAnyway(reason) {
		r.plan.Spared = append(r.plan.Spared, Spared{m, why})
		if r.keptByWork(m, reason, why) && r.motive(m, reason) != ForMoney {
			r.hinder(m, why)
		}
		return false
	}
	hold := r.heldByStrikes(strikes, reason)
	switch {
	case m.Phase == Unhealthy && r.enoughWork() && r.canBeSetAside(m):
		r.plan.SetAside = append(r.plan.SetAside, m)
		return false
	case hold != "":
	case m.Phase == Unhealthy && r.enoughWork():
		return false // the scale-in would only remove its successor again
	case r.memory.ScaleWaiting && m.Phase != Unhealthy:
		hold = "replacing waits for a scale-out that fell short"
	case m.Phase != Unhealthy && r.deletesAreRefused():
		hold = "replacing for drift and age waits, because the cloud refuses to delete servers"
	case isRollout(reason) && !r.policy.ReplaceWindow.Open(r.now):
		hold = "replacing for drift and age waits for replace_window"
	default:
		return true
	}
	r.hold(m, hold)
	return false
}

// deletesAreRefused holds until a delete succeeds, or none has been tried for an hour. Meanwhile each successor would
// only add a server.
func (p *Pool) deletesAreRefused() bool {
	return p.memory.DeleteFails && slices.ContainsFunc(p.Members, func(m *Member) bool {
		return m.Phase == Retiring || p.SparedUntil(m).After(p.now)
	})
}

// onTrial is true if the last launch of the offer or in its zone failed, and one more is already being tried.
func (r *replacer) onTrial(offer cloud.Offer) bool {
	key := KeyOf(offer)
	if _, bad := r.memory.BadZones[offer.Zone]; bad && len(r.plan.Launch) > 0 {
		return true
	}
	_, failed := r.memory.Cooldowns[key]
	return failed && (slices.ContainsFunc(r.plan.Launch, func(p Placement) bool { return KeyOf(p.Offer) == key }) ||
		slices.ContainsFunc(r.Members, func(m *Member) bool { return m.State == cloud.Building && m.Marks.Zone == key.Zone }))
}

func (r *replacer) place(placer *Placer, old *Member, reason Reason, why string) bool {
	placer.inZone[old.Zone]--
	offer, noRoom := placer.Next(r.orderFor(old, reason))
	if noRoom == nil && r.onTrial(offer) {
		return false
	}
	if noRoom == nil {
		r.plan.Launch = append(r.plan.Launch, Placement{Offer: offer, Replaces: old, Why: why})
		return true
	}
	placer.inZone[old.Zone]++
	// A server that serves nothing may go first, or the quota that it holds would keep it for ever.
	if objection, _ := r.Objection(old, reason); objection == "" && noRoom.Quota && old.Phase == Unhealthy && !old.hasLiveNode() {
		var verdict *Verdict
		if reason == NeverJoined {
			// The agent will launch the next, so the failures that lead to a back-off are counted here.
			verdict = r.failure(old, r.Revision())
		}
		r.retire(old, reason, why+", and the quota has no room for a successor", verdict)
		return true
	}
	r.plan.NoRoom = noRoom
	r.hold(old, "no successor can be launched: "+noRoom.Why)
	return false
}

// beingReplaced returns the servers whose replacement has begun and is not over.
func (p *Pool) beingReplaced() map[string]bool {
	replaced := map[string]bool{}
	for _, m := range p.Members {
		if old := p.byID[m.Marks.Replaces]; old != nil && old.Phase != Ignored && old.Phase != SetAside && old.Phase != Foreign && old.State != cloud.Deleting &&
			m.Phase != Ignored && m.Phase != SetAside && m.State != cloud.Deleting {
			replaced[old.ID] = true
		}
	}
	return replaced
}
