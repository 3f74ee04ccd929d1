package histories

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// The rules of what a removal may cost the work.
const (
	// ruleData: no data is deleted.
	ruleData = 301 + iota
	// ruleBatch: no batch work is stopped.
	ruleBatch
	// ruleReplicas: no group loses its last healthy replica, unless the table of docs/safety.md allows it.
	ruleReplicas
	// ruleNotStuck: what may go does go.
	ruleNotStuck
)

const (
	// watchTime is from one look at a drain to the next, and on to its undoing.
	watchTime = 7 * time.Second
	// modelStep is how coarsely the model dates what happens by itself.
	modelStep = time.Second
)

// dataOn names data that has lived only on the node since before then, or returns "".
func (w *world) dataOn(n *node, then time.Time) string {
	if !n.volumeMade.IsZero() && n.volumeMade.Before(then) {
		return "a dynamic volume"
	}
	for _, s := range w.services() {
		if wrote := s.wrote[n]; !wrote.IsZero() && wrote.Before(then) {
			return "a static volume"
		}
		if s.sticky && s.count(func(a *allocation) bool { return a.node == n && a.placed.Before(then) }) > 0 {
			return "a sticky disk"
		}
	}
	if !n.Alive() && slices.ContainsFunc(n.lastWork, func(a drain.Allocation) bool { return a.StickyDisk && !a.Stopping }) {
		return "a sticky disk"
	}
	return ""
}

// frailty says why a replica that is stopped might not come back, or returns "".
func (s *service) frailty() string {
	switch {
	case s.deployment != "":
		return "its deployment is " + s.deployment
	case s.maxParallel == 0:
		return "it may not migrate"
	case s.count(healthy) < len(s.slots):
		return fmt.Sprintf("%d of its %d replicas are healthy", s.count(healthy), len(s.slots))
	}
	return ""
}

func (s *service) on(n *node) int { return s.count(func(a *allocation) bool { return a.node == n }) }

func (s *service) healthyOn(n *node) int {
	return s.count(func(a *allocation) bool { return a.node == n && healthy(a) })
}

// hazard says what the node's removal would cost that only force accepts, leaving room aside, or returns "".
func (w *world) hazard(n *node) string {
	for _, s := range w.services() {
		if s.on(n) > 0 && s.frailty() != "" {
			return s.frailty()
		}
	}
	if w.mayHoldData(n) {
		return "it may hold data"
	}
	return ""
}

// mayHoldData is also true while a writer has no allocation. Nomad shows that as it does one whose allocations it has collected.
func (w *world) mayHoldData(n *node) bool {
	unplaced := slices.ContainsFunc(w.services(), func(s *service) bool { return s.writes && len(s.wrote) == 0 })
	return unplaced || w.dataOn(n, time.Now().Add(modelStep)) != ""
}

// noteHazards records when each node that is leaving last had a reason in its work to be given back, and which have
// died with data.
func (w *world) noteHazards() {
	if w.workload == nil {
		return
	}
	for _, n := range w.nodes {
		if n.leaving() && (w.hazard(n) != "" || len(w.moves(n)) > 0) {
			n.endangered = time.Now()
		}
		n.diedWithData = !n.Alive() && (n.diedWithData || w.mayHoldData(n))
	}
}

// noteUnreadable gives the nodes that are leaving a reason to be given back: the fit of a job that cannot be read cannot be
// judged. A fault here stands for a request that has failed after all of the transport's retries.
func (w *world) noteUnreadable(job drain.JobKey) {
	for _, n := range w.nodes {
		if n.leaving() && slices.ContainsFunc(n.allocations, func(a *allocation) bool { return a.Job == job && a.Service() }) {
			n.endangered = time.Now()
		}
	}
}

// waived is true if a person has accepted whatever the server's removal costs.
func (p *process) waived(m *machine) bool {
	return m.Marks.Force != "" || recent(p.heard[m.pool].forced, retryTime) || m.pickedByForce
}

// checkWork runs before each new drain of a live node.
func (p *process) checkWork(n *node, claim drain.Claim) {
	n.forMoney = p.savesMoney(n, claim.Reason)
	if slices.ContainsFunc(n.allocations, func(a *allocation) bool { return a.Batch && !a.Stopping }) {
		p.seen["drain that waits for batch work"]++
	}
	if p.waived(n.machine) {
		p.seen["forced drain"]++
		return
	}
	data := p.dataOn(n, time.Now().Add(-modelStep-readToWrite))
	p.require(ruleData, data == "", "%s was drained, though it holds %s", n.ID, data)
	for _, s := range p.services() {
		// What does not work on a new server can only gain by leaving it.
		failedHere := s.healthyOn(n) == 0 && (claim.Reason == "unneeded-successor" || claim.Reason == "launch-failed")
		if s.on(n) == 0 || failedHere || s.justChanged() {
			continue
		}
		p.require(ruleReplicas, s.frailty() == "", "%s was drained under %s, though %s", n.ID, s.key.ID, s.frailty())
		staying := s.count(func(a *allocation) bool {
			return a.node != n && (!a.node.drains() || p.racedFor(a.node) || overtakenByForce(n, a.node) || recent(a.node.changed, slowListing))
		})
		p.require(ruleReplicas, staying > 0 || s.on(n) == len(s.wanted()), "%s was drained while the other replicas of %s were leaving too", n.ID, s.key.ID)
	}
	if n.forMoney {
		p.checkSaving(n)
	}
}

// overtakenByForce is true if another pool's forced drain has just begun. It waits for nothing, so it may have been planned
// after this node's, and have reached Nomad first.
func overtakenByForce(n, other *node) bool {
	return other.machine.pool != n.machine.pool && other.machine.pickedByForce && recent(other.drainedAt, 0)
}

// savesMoney is true for a drain that neither the policy's limits nor a person ask for.
func (p *process) savesMoney(n *node, reason string) bool {
	call := p.scales[n.machine.pool]
	return reason == "cheaper" || p.queue != nil && reason == "scale-in" && call != nil && !call.belowNeed
}

func (p *process) checkSaving(n *node) {
	for _, a := range n.allocations {
		j := p.queue.job(a.Job)
		if j == nil || !a.Service() || a.Stopping || j.count != 1 || recent(a.placed, modelStep) || recent(j.changed, modelStep) {
			continue
		}
		p.seen["interruption to save money"]++
		p.require(ruleReplicas, p.rules.mayInterrupt, "%s was drained to save money, which interrupts %s", n.ID, j.key.ID)
	}
}

// checkMigration runs as a drain of ours stops these replicas.
func (w *world) checkMigration(s *service, n *node, leaving []*slot) {
	if n.machine.pickedByForce {
		return
	}
	// What lands on a node between the last read and the drain is moved before the next look.
	w.require(ruleData, !s.sticky || n.drainedAt.Sub(leaving[0].current.placed) < modelStep+readToWrite,
		"the drain of %s discards the sticky disk of %s", n.ID, s.key.ID)
	if len(s.slots) == 1 {
		w.seen["move of a group of one"]++
	}
	lost := 0
	for _, slot := range leaving {
		if healthy(slot.current) {
			lost++
		}
	}
	switch {
	case lost == 0 || lost < s.count(healthy):
		w.seen["safe move"]++
	case s.frailty() == "" && lost == len(s.slots) && lost <= s.maxParallel:
		w.seen["interruption"]++
	case w.clock.Sub(s.upset) < watchTime:
		w.seen["last replica lost in a race"]++
	case w.clock.Sub(w.absent) < retryTime || w.clock.Sub(n.machine.unanswered) < retryTime:
		// Nomad's drainer goes on after a bad verdict, and only a plugin that runs, and reaches Nomad, can stop it.
		w.seen["last replica lost unwatched"]++
	default:
		w.require(ruleReplicas, false, "the drain of %s stops the last healthy replica of %s: %s", n.ID, s.key.ID, s.frailty())
	}
}

// checkBatchStop runs as a drain of ours stops batch work, which is not run again.
func (w *world) checkBatchStop(n *node, a *allocation) {
	w.seen["batch work stopped at the deadline"]++
	deadline := w.rules.deadline
	allowed := deadline > 0 && !n.forMoney && w.clock.Sub(n.drainedAt) >= deadline-modelStep
	w.require(ruleBatch, allowed, "the drain of %s stops %s after %s", n.ID, a.ID, w.clock.Sub(n.drainedAt))
}

// noteMatched runs as a look at the pool has succeeded.
func (p *process) noteMatched(pool *pool) {
	for _, m := range p.machines {
		if m.pool == pool && m.matched() && p.shown[m.node] && !p.known[m].IsZero() {
			p.matched[m.node] = true
			if m.node.Alive() && !recent(m.node.StatusSince, slowListing) {
				delete(p.sawData, m.node)
			}
		}
	}
}

// checkData runs as a server is deleted.
func (p *process) checkData(m *machine) {
	n := m.node
	if n == nil {
		return
	}
	// A node may register again between the last read and the delete.
	forgotten := n.collected || !p.shown[n] && recent(n.StatusSince, readToWrite)
	switch data := p.dataOn(n, time.Now().Add(-readToWrite)); {
	case data == "":
	case p.waived(m):
		p.seen["data deleted by force"]++
	case forgotten && m.Marks.Node == "" && !p.matched[n]:
		// It joined, died and was forgotten before it was marked or this process saw it, which nothing tells from never having joined.
		p.seen["data deleted with a node that was never recorded"]++
	case p.wrongNomad && m.Marks.Cluster == p.cluster() && m.Marks.Node == "":
		// Where promise 3 ends: it was launched at one Nomad and joined another, which nothing tells from never joining.
		p.seen["data deleted with a server that joined another Nomad"]++
	case n.collected && !m.Marks.Down.IsZero() && m.markedDown.Before(n.StatusSince):
		// It came back, died again and was forgotten, while it was locked or out of sight. Its mark is from the time before.
		p.seen["data deleted with a node whose return was never recorded"]++
	default:
		p.require(ruleData, false, "%s was deleted with %s", m.ID, data)
	}
}

// checkMoves runs as the server of a live node is stopped or deleted. It is the way back until its work is healthy elsewhere.
func (p *process) checkMoves(n *node) {
	for _, a := range p.moves(n) {
		excused := p.waived(n.machine) || a.Move == drain.Unplaced && !p.rules.requireFit || recent(a.service.changed, modelStep)
		p.require(ruleReplicas, excused, "%s was removed after the move of %s, though %s", n.machine.ID, a.ID, a.Leftover)
	}
}
