package histories

import (
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// checkDrain runs before each drain that does not merely repeat one of ours.
func (p *process) checkDrain(n *node, claim drain.Claim) {
	p.disruptions++
	p.drains++
	p.seen["drain for "+claim.Reason]++
	m := n.machine
	if claim.Reason != "launch-failed" { // that ends what has begun
		p.checkUnpaused(m)
	}
	p.require(11, claim.Reason != "empty" || recent(p.heard[m.pool].emptied, slowListing), "%s was drained to empty a pool that is not held empty", n.ID)
	if !p.justChanged(n) {
		p.require(4, !n.underVeto(), "%s was picked within an hour of a veto", n.ID)
		p.require(4, !n.Draining() || n.LastDrain.Claim != nil, "someone else's drain of %s was taken over", n.ID)
		p.require(9, n.ID != p.rules.ownNode && !n.protected(), "%s is protected or runs the agent, and was drained", n.ID)
		p.checkSilence(n, claim.Reason)
	}
	// The node of a server that has just died may be taken for its heir's. Draining it moves no work.
	p.require(1, m.ID == claim.ServerID && m.pool.name == claim.Pool || m.gone, "%s was drained for %s, which is not its server", n.ID, claim.ServerID)

	// A node may come back between the last read and the drain.
	wasDown := !n.Alive() || recent(n.StatusSince, 0)
	optedIn := map[string]bool{"drift": p.rules.onDrift, "age": p.rules.maxAge > 0, "repair": p.rules.autoRepair, "cheaper": p.rules.keys["swap_min_saving"] != "", "replace": true}
	if claim.Reason == "replace" || claim.Reason == "retire" {
		p.checkAsked(n)
	}
	if allowed, replacing := optedIn[claim.Reason]; replacing {
		p.require(11, allowed, "%s was drained for %s, which the policy does not ask for", n.ID, claim.Reason)
		traded := claim.Reason == "cheaper" && len(p.tradedFor(m)) > 0
		p.require(ruleSuccessorFirst, traded || (claim.Reason == "repair" || claim.Reason == "replace") && wasDown || slices.ContainsFunc(p.nodes, func(heir *node) bool {
			// A second process may unpair the two between this one's look and its drain. The successor has still served.
			justUnpaired := heir.machine.succeeded == claim.ServerID && recent(heir.machine.unpaired, slowListing)
			return (heir.machine.Marks.Replaces == claim.ServerID || justUnpaired) && recent(heir.served, slowListing)
		}), "%s was drained before a successor served", n.ID)
	}
	if claim.Reason == "launch-failed" {
		served := n.load(time.Now().Add(-slowListing)) > 0 || m.worked.Sub(n.joined) > joinTimeout
		p.require(12, !served, "%s has served, and was drained as a failed launch", n.ID)
	}
	// It may have been picked, and marked, before anyone asked for force.
	m.pickedByForce = m.pickedByForce || claim.Forced && p.waived(m)
	// A node that was down at the last read takes no drain's slot, and has no work to fit.
	if !wasDown {
		p.checkDrainLimit(n)
		p.checkFit(n)
		p.checkWork(n, claim)
	}
	if claim.Reason == "scale-in" && m.works() {
		p.checkCapacity(m)
		m.takenBy = p
	}
}

// racedFor is true if a process beside this one has drained the node too lately to have been seen.
func (p *process) racedFor(n *node) bool {
	return p.ranBeside(n.drainer) && recent(n.drainedAt, slowListing)
}

func (p *process) checkDrainLimit(n *node) {
	draining := 0
	for _, other := range p.nodes {
		m := other.machine
		closed := other.claimed() && other.LastDrain.Claim.Saving && (other.LastDrain.Cordoned || other.waited && recent(other.LastDrain.Updated, slowListing+time.Second))
		if m.pool == n.machine.pool && !closed && other.Draining() && other.claimed() && m.running() && other.Alive() &&
			other.StatusSince.Add(slowListing).Before(other.LastDrain.Started) && !p.racedFor(other) && !p.justMissed(m) {
			draining++
		}
	}
	limit := p.rules.maxDrains
	p.require(12, limit == 0 || draining < limit, "%d nodes were draining already, and %s joined them", draining, n.ID)
}

// checkFit holds the work of this node, and of those that leave any pool, against the room on the nodes that stay.
// What others have changed since the plugin last looked counts in its favour.
func (p *process) checkFit(n *node) {
	looked := time.Now().Add(-slowListing)
	work, room := n.toMove(looked), 0
	for _, other := range p.nodes {
		switch {
		case other == n:
		case other.claimed() && overtakenByForce(n, other):
			room += other.room(looked)
		case other.claimed() && !p.racedFor(other):
			work += other.toMove(looked)
			if other.machine.pool != n.machine.pool && recent(other.drainedAt, time.Second) {
				p.seen["drain beside another pool's"]++
			}
		case other.served.After(looked):
			room += other.room(looked)
		}
	}
	fits := n.toMove(looked) == 0 || work <= room
	p.require(12, fits || !p.rules.requireFit || p.waived(n.machine), "%s was drained, which leaves room for %d of %d allocations", n.ID, room, work)
}

// checkCapacity runs as a scale-in takes a working server: as many must go on working as are wanted, or as worked
// before. One that has stopped working since the call began, and not by this scale-in, is not held against it.
func (p *process) checkCapacity(taken *machine) {
	call := p.scales[taken.pool]
	if call == nil {
		p.require(13, false, "%s was drained for a scale-in that nobody asked for", taken.ID)
		return
	}
	works := func(m *machine) bool { return m != taken && m.takenBy != p && !m.worked.Before(call.began) }
	left := taken.pool.count(works)
	// Two processes may each have given a server a successor. While the first stands, the second counts for itself.
	members := p.members(taken.pool)
	for i, m := range members {
		old := p.machine(m.Marks.Replaces)
		firstIsIdle := slices.ContainsFunc(members[:i], func(first *machine) bool { return first.Marks.Replaces == m.Marks.Replaces && !works(first) })
		if old != nil && works(old) && works(m) && firstIsIdle {
			left++
		}
	}
	p.require(13, left >= min(call.wanted, call.worked),
		"without %s, %d servers work; %d did, and %d are wanted", taken.ID, left, call.worked, call.wanted)
}
