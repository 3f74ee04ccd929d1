package decide

import (
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// advancePairs retires each predecessor whose successor serves, and each successor that is of no use.
func advancePairs(d *planner) {
	for _, s := range d.Servers {
		if s.Successor != nil && !d.Hold.On() && !d.retired[s] && !d.retired[s.Successor] {
			advancePair(d, s, s.Successor)
		}
	}
}

func advancePair(d *planner, old, successor *state.Server) {
	reason, why := dueFor(d.Pool, old)
	objection, _ := Objection(d.Pool, old, reason)
	shortcoming := shortcomingOf(d.Pool, old, successor)
	serves, stays := shortcoming == "", reason == "" || objection != ""
	outOfTime := d.OlderThan(successor, d.Policy.JoinTimeout)
	pairStays := objection != "" && repairsAnyway(d.Pool, reason)
	hasServed := serves || successor.Phase != state.Serving && successor.Marks.Node != "" && !isBroken(d.Pool, successor)
	switch {
	case successor.Phase == state.Unhealthy && canBeSetAside(d.Pool, successor) && (outOfTime || isBroken(d.Pool, successor)):
		// It cannot be dropped, and in its pair it would hold a share of the budget for good.
		d.plan.SetAside = append(d.plan.SetAside, successor)
	case successor.Marks.WorkFailed || successor.Memory.WorkFailed:
		dropSuccessor(d, successor, "the work of "+old.Name+" did not become healthy when it moved", state.VerdictOfWork(successor.Instance, true))
	case pairStays && hasServed && canBeSetAside(d.Pool, old):
		d.settled++
		d.plan.SetAside = append(d.plan.SetAside, old)
	case pairStays && hasServed:
		d.settled++
		d.delay(old, fmt.Sprintf("%s has taken the place of %s, which is still billed, and cannot be removed, because %s", successor.Name, old.Name, objection))
	case !serves && outOfTime:
		dropSuccessor(d, successor, shortcoming, failureOf(d, successor, successor.Marks.Revision))
	case pairStays:
	case reason == "" && d.Recipe == nil && d.Policy.ReplaceOnDrift && !outOfTime:
		// Drift cannot be judged just now.
	case stays && successor.Node == nil:
		dropSuccessor(d, successor, old.Name+" stays after all", nil)
	case !serves:
	case stays:
		d.plan.Unpair = append(d.plan.Unpair, successor)
	case reason == state.Drifted && len(successor.Drift) > 0 && old.Phase != state.Unhealthy:
		// Going on would replace the same server for ever. But an outdated server that works is better than a sick one.
		dropSuccessor(d, successor, driftText(successor)+" too", failureOf(d, successor, successor.Marks.Revision))
	case isRollout(reason) && haltedByWork(d.Pool, reason):
		dropSuccessor(d, successor, "the rollout has halted", nil)
	case old.HasLiveNode() && d.drainSlots <= 0:
		d.delay(old, old.Name+" waits for room under max_concurrent_drains")
	default:
		handOver(d, old, reason, why, outOfTime)
	}
}

// shortcomingOf says why the successor cannot take over yet, or "".
func shortcomingOf(p *state.Pool, old, successor *state.Server) string {
	switch filter := p.Policy.Filter; {
	case successor.Phase != state.Serving:
		return successor.Detail
	case successor.Marks.Unattached:
		return "it is not attached"
	case !filter.Matches(successor.Node) && (old.Node == nil || filter.Matches(old.Node)):
		return misfitText(successor)
	}
	return ""
}

func handOver(d *planner, old *state.Server, reason state.Reason, why string, outOfTime bool) {
	successor := old.Successor
	// Only a lack of room counts against the successor.
	var verdict *state.Verdict
	problem := "the work of " + old.Name + " cannot move to it: "
	waits := d.waitsFor(old, reason) != ""
	if !waits && harm(d.Pool, old, reason) == "" {
		verdict, problem = failureOf(d, successor, successor.Marks.Revision), "it made no room for the work of "+old.Name+": "
	}
	switch obstacle := d.admitNow(old, reason); {
	case obstacle == "" && slices.ContainsFunc(d.Allocations(old), state.ToMove):
		// The successor has passed only once that work is healthy.
		d.retire(old, reason, why+", and "+successor.Name+" has taken its place", nil)
	case obstacle == "":
		d.retire(old, reason, why+", and "+successor.Name+" has taken its place", state.VerdictOn(successor.Instance, false))
	case !outOfTime || waits && anyLeaves(d.Pool, d.plan):
		d.delay(old, old.Name+" waits: "+obstacle)
	case dropSuccessor(d, successor, problem+obstacle, verdict):
		d.plan.Postpone = append(d.plan.Postpone, state.PassedOver{Server: old, Why: obstacle})
	default:
		d.pairIsStuck = true
	}
}

// dropSuccessor removes a successor. One that may not be removed stays in its pair and keeps its share of the budget:
// if it counted, the agent would scale in, and a working server would go in its place.
func dropSuccessor(d *planner, successor *state.Server, why string, verdict *state.Verdict) bool {
	if successor.HasLiveNode() && d.drainSlots <= 0 {
		return false
	}
	objection, _ := Objection(d.Pool, successor, state.UselessSuccessor)
	if objection == "" {
		objection = d.admitNow(successor, state.UselessSuccessor)
	}
	if objection != "" {
		d.delay(successor.Predecessor, fmt.Sprintf("successor %s is of no use (%s), and cannot be removed, because %s", successor.Name, why, objection))
		d.pairIsStuck = true
		return false
	}
	d.retire(successor, state.UselessSuccessor, why, verdict)
	return true
}

// failureOf blames the zone of a server that never joined, for as long as there is another zone to try.
func failureOf(d *planner, s *state.Server, revision string) *state.Verdict {
	verdict := &state.Verdict{ServerID: s.ID, Revision: revision, Failed: true}
	goodElsewhere := func(offer cloud.Offer) bool {
		_, bad := d.Memory.BadZones[offer.Zone]
		return offer.Zone != s.Zone && offer.Zone != "" && offer.Closed == "" && !bad
	}
	if s.NeverJoined && d.Recipe != nil && slices.ContainsFunc(d.Recipe.Offers, goodElsewhere) {
		verdict.Zone = s.Zone
	}
	return verdict
}
