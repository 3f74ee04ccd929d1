package histories

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Rules 1 to 20 are the promises of docs/safety.md. These two have no number there.
const (
	ruleSuccessorFirst = 101 + iota
	ruleAgent
)

const (
	// readToWrite is the few requests from the plugin's last read to its write.
	readToWrite = 300 * time.Millisecond
	// stallTime is how long a drain with no deadline may stand still.
	stallTime = 30 * time.Minute
	// retryTime is how long the plugin may go on with a step that keeps failing: action_timeout, and one slow look.
	retryTime = 2*time.Minute + slowListing
)

// deadlineOf is 0 for a drain that has none. Saving money never has one.
func (w *world) deadlineOf(n *node) time.Duration {
	if n.claimed() && n.LastDrain.Claim.Saving {
		return 0
	}
	return w.rules.deadline
}

// taskPatience is how long after a drain began a task that does not stop may hold it up.
func (w *world) taskPatience(n *node) time.Duration {
	if deadline := w.deadlineOf(n); deadline > 0 {
		return deadline + 15*time.Minute
	}
	return stallTime
}

// forcedPatience is how long a removal with -force waits for a disk or a volume.
func (w *world) forcedPatience() time.Duration {
	return cmp.Or(2*w.rules.deadline, stallTime) - time.Second
}

func (w *world) require(rule int, holds bool, format string, args ...any) {
	if !holds {
		violation := fmt.Sprintf("rule %d: ", rule) + fmt.Sprintf(format, args...)
		if len(w.violations) == 0 {
			w.tellState()
		}
		w.tell("VIOLATION %s", violation)
		w.violations = append(w.violations, violation)
	}
}

// recent is true for a change that came between the plugin's last read and its write. Neither Nomad nor the
// clouds can write on a condition, so that moment cannot be closed.
func recent(changed time.Time, allowance time.Duration) bool {
	return time.Since(changed) < allowance+readToWrite
}

// justChanged is true if a person, the node itself or another process has changed it in that moment.
func (p *process) justChanged(n *node) bool {
	return n.changedUnseen() || p.ranBeside(n.undoer) && recent(n.undoneAt, 0)
}

// changedUnseen is true if a person has changed the node, or shut its server down, in that moment.
func (n *node) changedUnseen() bool {
	return recent(n.changed, 0) || n.selfDrained() && recent(n.machine.changed, 0)
}

func (n *node) underVeto() bool { return !n.vetoed.IsZero() && time.Since(n.vetoed) < time.Hour }

// checkRemoval runs as a machine is stopped or deleted.
func (p *process) checkRemoval(m *machine) {
	p.disruptions++
	p.seen["removal"]++
	n := m.node
	p.require(9, !m.Marks.Protected || recent(m.changed, slowListing), "%s is protected, and was removed", m.ID)
	p.checkStopped(m)
	if n == nil || p.justChanged(n) {
		return
	}
	p.checkSilence(n, "")
	switch {
	case !m.running():
	case p.waived(m) && !n.Alive():
	case p.wrongNomad:
		neverSeen := m.Marks.Node == "" && m.Marks.Launch != ""
		p.require(3, neverSeen, "%s was removed on the word of the wrong Nomad", m.ID)
	case n.collected && m.Marks.Down.IsZero():
		p.require(3, m.Marks.Node == "", "%s was removed, though its node is unknown and was never seen down", m.ID)
	case !n.Alive():
		p.measurePartition(m.pool)
		since := m.pool.partitionSince
		p.require(3, since.IsZero() || recent(since, slowListing) || p.missedAny(m.pool), "%s was removed during a partition", m.ID)
	default:
		p.checkDrained(n)
	}
}

// checkStopped keeps a server that a person has stopped, unless a removal had begun or they have asked for one.
func (p *process) checkStopped(m *machine) {
	theirs := m.State == cloud.Stopped && !m.stoppedByUs && !recent(m.changed, slowListing) && !m.pickedRunning
	p.require(11, !theirs || p.rules.deleteStopped || m.pickedOnRequest || p.requested(m), "%s was stopped by a person, and was deleted", m.ID)
}

func (p *process) requested(m *machine) bool {
	return !p.asked[m].IsZero() || recent(p.heard[m.pool].emptied, retryTime)
}

// notePick runs as a removal first leaves its trace.
func (p *process) notePick(m *machine) {
	m.pickedRunning = m.State != cloud.Stopped || m.stoppedByUs || recent(m.changed, slowListing)
	m.pickedByForce = false
	m.pickedOnRequest, m.pickedByForce = p.requested(m), p.waived(m)
}

func (p *process) checkDrained(n *node) {
	m := n.machine
	p.require(9, n.ID != p.rules.ownNode && !n.protected(), "%s is protected or runs the agent, and was removed", m.ID)
	p.require(4, !n.underVeto(), "%s was removed within an hour of a veto", m.ID)
	drained := n.claimed() && n.LastDrain.Claim.ServerID == m.ID && n.LastDrain.Status == drain.DrainComplete
	p.require(2, drained, "%s was removed without a complete drain of ours", m.ID)
	p.checkMoves(n)
	for _, a := range n.allocations {
		switch {
		case a.Leftover != "":
			// Only a deadline ends the wait for a volume, and nothing that for a disk.
			deadline := p.deadlineOf(n)
			overdue := deadline > 0 && time.Since(n.drainedAt) > 2*deadline-time.Second
			p.require(15, overdue && !a.copiesDisk || p.waived(m) && time.Since(n.drainedAt) > p.forcedPatience(), "%s was removed while %s still needed it", m.ID, a.ID)
		case a.terminal:
			p.require(15, false, "%s was removed under the poststop task of %s", m.ID, a.ID)
		case a.Batch && !a.Stopping:
			p.require(ruleBatch, false, "%s was removed under %s", m.ID, a.ID)
		default:
			p.require(2, a.System && p.rules.ignoreSystem, "%s was removed while %s still ran", m.ID, a.ID)
		}
	}
}

// checkSilence runs as a node is drained for the reason, or as its server is removed.
func (p *process) checkSilence(n *node, reason string) {
	// Once Nomad's record is out of reach, only a mark from this silence can tell.
	marked := n.machine.markedDown
	unknown := (n.collected || p.wrongNomad) && (marked.Before(n.StatusSince) || recent(marked, slowListing))
	if n.Alive() || n.leaving() || unknown || n.machine.stoppedByUs || time.Since(n.StatusSince) >= unhealthyTimeout {
		return
	}
	busy := slices.ContainsFunc(n.lastWork, func(a drain.Allocation) bool { return !a.System && !a.Stopping })
	p.require(16, !n.guarded, "%s ran a protected job until it went down, and was taken", n.ID)
	p.require(16, !busy || !p.rules.onlyEmpty || reason != "scale-in", "%s was not empty when it went down, and was taken", n.ID)
}

// mustStay is true if something outside the plugin forbids the server's removal, or did when it last looked.
func (p *process) mustStay(m *machine) bool {
	refused := m.Marks.Protected || m.Locked || m.undeletable || p.lasting.strikes(deletesRefused, m.Zone)
	if refused || recent(p.healed, retryTime) || p.wrongNomad {
		return true
	}
	n := m.node
	if n == nil {
		return m.hasStrayNamesake() || p.allForgotten(m.pool)
	}
	doubted := n.collected || n.stuckAs != "" || !n.Alive() && (p.mayBePartition(m.pool) || m.hasStrayNamesake())
	return doubted || n.protected() || n.underVeto() || n.ID == p.rules.ownNode || recent(n.changed, slowListing)
}

// allForgotten is a case of promise 3: Nomad knows no node of the pool, though a server that is not off has joined one.
func (w *world) allForgotten(p *pool) bool {
	members := w.members(p)
	return !slices.ContainsFunc(members, (*machine).matched) && slices.ContainsFunc(members, func(m *machine) bool {
		return m.Marks.Node != "" && m.Marks.Down.IsZero() && m.State != cloud.Stopped
	})
}

// hasStrayNamesake is true if a deleted server's node has the same name, and has yet to go down. It could be a new client
// on this server.
func (m *machine) hasStrayNamesake() bool {
	return slices.ContainsFunc(m.pool.ever, func(other *machine) bool {
		return other.gone && other.Name == m.Name && other.node != nil && other.node.Alive()
	})
}

// mayBePartition is true if another node of the pool is silent too, or was just now. The share is the plugin's to judge.
func (w *world) mayBePartition(p *pool) bool {
	silent := 0
	for _, m := range p.ever {
		if n := m.node; n != nil && (!m.gone && !n.Alive() || recent(n.changed, slowListing)) {
			silent++
		}
	}
	return silent > 1 || recent(p.partitionEnd, slowListing)
}

// checkGiveBack runs as a drain is undone or a server started. Neither another process's drain, nor the client's
// answer to our own stop, is a reason to.
func (p *process) checkGiveBack(m *machine) {
	n := m.node
	if n == nil || !n.leaving() || p.mustStay(m) {
		return
	}
	if n.interrupted() && n.undoneAt.After(n.drainedAt) {
		return // the undo was judged when it came, just as the server was stopped, and this only finishes it
	}
	call := p.scales[m.pool]
	wanted := p.rules.minSize
	if call != nil && call.running {
		wanted = max(wanted, call.wanted)
	}
	needed := m.pool.count(func(m *machine) bool { return p.steady(m) && m.works() && !p.justMissed(m) && !p.mayStillRemove(m) }) < wanted
	gaveUp := time.Since(n.drainedAt) > p.taskPatience(n)-time.Second || recent(p.lastOutage, retryTime)
	busy := p.rules.onlyEmpty && n.load(time.Now()) > 0
	// A shutdown that is not ours may have wiped a veto.
	stoppedByPerson := n.interrupted() && !m.stoppedByUs
	endangered := recent(n.endangered, retryTime) || p.hazard(n) != "" || len(p.moves(n)) > 0
	if needed || gaveUp || busy || endangered || stoppedByPerson {
		return
	}
	p.require(19, n.drainer == p, "the drain of %s is in force, and another process undid it", n.ID)
	p.require(17, !n.interrupted(), "%s drained itself as we stopped it, and was given back for that", n.ID)
}

// missedSelfDrain is true if the client has drained itself out of the process's sight. Once the server is marked to be
// started again, that cannot be told from a shutdown during its removal.
func (p *process) missedSelfDrain(n *node) bool {
	return n.selfDrained() && (p.wrongNomad || recent(n.LastDrain.Started, slowListing+time.Second))
}

// checkTakeBack runs as an undone claim is put on a node, which is how a client's own drain is ended.
func (p *process) checkTakeBack(n *node, claim drain.Claim) {
	// A node that was picked after its client had drained itself stays ineligible, so nothing is taken from anyone.
	picked := n.selfDrained() && claim.WasIneligible
	// One process stopped the server just as another gave it back, so its client found no claim to wipe.
	ourStop := n.selfDrained() && !n.heldByPerson
	p.require(4, n.interrupted() || n.withheld() || picked || ourStop || p.justChanged(n), "%s was taken back, though no removal of ours had it", n.ID)
	p.checkGiveBack(n.machine)
}

// checkMark runs before the marks change.
func (p *process) checkMark(m *machine, changes cloud.MarkChanges) {
	n := m.node
	if until := cloud.ParseMarks(changes).SparedUntil; n != nil && until.After(m.Marks.SparedUntil) && n.interrupted() && m.stoppedByUs {
		p.require(17, p.mustStay(m) || recent(p.lastOutage, retryTime), "%s drained itself as we stopped it, and was spared for that", n.ID)
	}
}
