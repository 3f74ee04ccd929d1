package histories

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

const (
	// timeToSettle is past a veto's hour and the longest back-off that a history can earn.
	timeToSettle = 6 * time.Hour
	timeAtRest   = 20 * time.Minute
	longestPause = 2 * time.Minute
)

// pause is the time until the next tick. The ticks thin out, since each costs as much as the first.
func pause(began time.Time) time.Duration {
	return min(20*time.Second+time.Since(began)/10, longestPause)
}

// settle checks that each pool gets to the wanted size by itself, and that nothing is left behind.
func (a *agent) settle() bool {
	var why string
	for began := time.Now(); time.Since(began) < timeToSettle; time.Sleep(pause(began)) {
		a.tick()
		a.do(func() {
			why = a.unsettled()
			if a.attend() && why == "" {
				why = "a person has just deleted a server"
			}
		})
		if why == "" {
			return true
		}
	}
	a.look(func() { a.require(18, false, "after %s without faults, %s", timeToSettle, why) })
	return false
}

// attend is what only a person can do. It reports whether they have deleted a server.
func (w *world) attend() (deleted bool) {
	for _, m := range w.machines {
		if m.stoppedByUs && m.stopCrossedAGiveBack() {
			m.stoppedByUs = false // it is theirs to start
		}
	}
	// A node that we picked while a person held it goes back to them, and they release it. So do they one that they shut down.
	for _, n := range w.nodes {
		shutDown := n.selfDrained() && !n.machine.stoppedByUs && !n.machine.running() && n.machine.Marks.Retiring == ""
		// A limit of promise 7: the process that stopped and started it could not see the drain that this began.
		unseen := n.selfDrained() && n.machine.blindStop && n.machine.running() && n.machine.Marks.Retiring == ""
		if (shutDown || unseen || n.heldByPerson && !n.leaving()) && !n.Draining() {
			n.toggle(true)
		}
	}
	for _, p := range w.pools {
		for _, m := range w.unprovable(p) {
			w.tell("a person deletes %s, as the warning asks", m.ID)
			m.gone, deleted = true, true
		}
	}
	return deleted
}

// stopCrossedAGiveBack is a limit that docs/reference/safety.md states: one process stopped the server just as another cleared its
// marks, and was killed before the stop had ended.
func (m *machine) stopCrossedAGiveBack() bool {
	p := m.stopper
	crossed := p.ranBeside(m.givenBackBy) && m.stoppedAt.Sub(m.givenBack).Abs() < slowListing
	return crossed && !m.Marks.Restart && p.dead() && p.died.Sub(m.stoppedAt) < slowListing
}

func (m *machine) matched() bool { return m.node != nil && !m.node.collected }

// unowned is true if nothing shows the server to be this cluster's, and nothing will.
func (m *machine) unowned() bool {
	mayJoin := m.State == cloud.Building && m.doomed == nil || m.running() && m.joinDelay >= 0
	return !m.matched() && m.Marks.Cluster != ourCluster && !mayJoin
}

// unrated is true for a dead server whose node Nomad forgot before a mark could say whether it held data.
func (m *machine) unrated() bool {
	dead := m.State == cloud.Errored || m.State == cloud.Stopped && !m.stoppedByUs
	return dead && m.node != nil && m.node.collected && m.node.listed && m.Marks.Down.IsZero()
}

// unprovable returns the servers that promise 3 keeps for good. Those are the unowned and the unrated, and in a pool of which Nomad
// knows no node, those in error, and those that never joined, if a node that matches no server may be theirs, or another cluster's server
// casts doubt on the address of Nomad.
func (w *world) unprovable(p *pool) []*machine {
	members := w.members(p)
	anyKnown := slices.ContainsFunc(members, (*machine).matched)
	foreigners := slices.ContainsFunc(w.machines, func(m *machine) bool { return m.listedIn == p })
	return slices.DeleteFunc(members, func(m *machine) bool {
		if m.unowned() || m.unrated() {
			return false
		}
		if anyKnown {
			return true
		}
		if m.node != nil {
			return m.State != cloud.Errored
		}
		return time.Since(m.Created) < joinTimeout || !foreigners && !slices.ContainsFunc(w.nodes, func(n *node) bool {
			return !n.machine.ours() && n.FirstSeen.After(m.Created.Add(-2*time.Minute))
		})
	})
}

// rest checks that nothing oscillates: in a settled pool, only age may still replace each server once.
func (a *agent) rest() {
	var created, disruptions, allowed int
	a.look(func() {
		created, disruptions = a.created, a.disruptions
		for _, m := range a.machines {
			if m.ours() && a.rules.maxAge > 0 {
				allowed++
			}
		}
	})
	for began := time.Now(); time.Since(began) < timeAtRest; {
		time.Sleep(2 * time.Minute)
		a.tick()
		a.look(func() {
			for _, p := range a.pools {
				why := a.wrongStatus(p)
				a.require(ruleAgent, why == "", "at rest, %s", why)
			}
		})
	}
	a.look(func() {
		// Each replacement is a drain, a stop and a delete.
		a.require(18, a.created-created <= allowed && a.disruptions-disruptions <= 3*allowed,
			"at rest, %d servers were created and %d disrupted", a.created-created, a.disruptions-disruptions)
	})
}

// onlyAPersonRemoves is true for a dead server that the policy may not delete.
func (w *world) onlyAPersonRemoves(m *machine) bool {
	return m.node != nil && m.node.diedWithData || m.State == cloud.Stopped && !w.rules.deleteStopped
}

// counted leaves out the servers that are rightly set aside.
func (w *world) counted(p *pool) []*machine {
	return slices.DeleteFunc(w.members(p), func(m *machine) bool {
		return m.Marks.SetAside && (w.onlyAPersonRemoves(m) || w.keptForAgent(m))
	})
}

// deadWeight is how many servers the pool may have on top of those wanted: those that do no work and have to stay, if no
// other could go in their place.
func (w *world) deadWeight(p *pool) int {
	idle := slices.DeleteFunc(w.counted(p), func(m *machine) bool {
		// One of a pair does no work for a while, as age replaces a server of a settled pool.
		changesOver := m.Marks.Retiring == "age" || m.node == nil && m.State != cloud.Stopped && m.State != cloud.Errored && w.machine(m.Marks.Replaces) != nil
		return m.works() || changesOver
	})
	staying := slices.DeleteFunc(slices.Clone(idle), func(m *machine) bool {
		// Repair has yet to set this one aside, and may launch a successor for it first.
		awaitsRepair := w.rules.autoRepair && m.State == cloud.Stopped && !w.rules.deleteStopped
		return awaitsRepair || !w.keptForAgent(m) && !w.onlyAPersonRemoves(m)
	})
	if len(staying) == len(idle) || w.rules.autoRepair {
		return len(staying)
	}
	return 0
}

func (w *world) runsAgent(m *machine) bool { return "n-"+m.ID == w.rules.ownNode }

func (w *world) keptForAgent(m *machine) bool { return w.runsAgent(m) && !m.node.collected }

func (a *agent) wrongStatus(p *pool) string {
	status := a.last[p]
	if extra := int(status.Count) - p.wanted; !status.Ready || extra < 0 || extra > a.deadWeight(p) {
		return fmt.Sprintf("Status of %s is %+v, and %d are wanted", p.name, status, p.wanted)
	}
	return ""
}

// unsettled says what keeps the world from being as the policies want it, with nothing left behind.
func (a *agent) unsettled() string {
	for _, p := range a.pools {
		counted := len(a.counted(p))
		if extra := counted - p.wanted; extra < 0 || extra > a.deadWeight(p) {
			return fmt.Sprintf("%s has %d servers, and %d are wanted", p.name, counted, p.wanted)
		}
		for _, m := range a.members(p) {
			if why := a.unsettledMachine(m); why != "" {
				return m.ID + " " + why
			}
		}
		if working := p.count((*machine).works); a.rules.autoRepair && working < p.wanted {
			return fmt.Sprintf("%s is not repaired: %d servers work, and %d are wanted", p.name, working, p.wanted)
		}
		if why := a.wrongStatus(p); why != "" {
			return why
		}
	}
	for _, address := range a.addresses {
		if a.machine(address.Owner.ID) == nil {
			return address.ID + " is left behind"
		}
	}
	for _, n := range a.nodes {
		if n.machine.gone && n.claimed() && a.rules.purge {
			return n.ID + " is not purged"
		}
	}
	return ""
}

func (w *world) unsettledMachine(m *machine) string {
	marks, n := m.Marks, m.node
	switch {
	case m.State == cloud.Errored && m.NeverRan:
		return "is a failed launch"
	case marks.Request != "" && !w.requestLapsed(m):
		return "still has the request " + marks.Request
	case recent(m.unpaired, longestPause):
		// The next Status comes before the Scale that answers the new count, and may begin a repair that this calls off.
		return "has just begun to count for itself"
	case m.State == cloud.Errored:
		return ""
	case m.stoppedByUs && m.State != cloud.Running:
		return "was left stopped"
	case marks.Retiring == markUndone && n.collected && !m.running():
		return ""
	case marks.Retiring != "" || n != nil && !n.collected && !n.Eligible:
		return "is left half retired"
	case m.State == cloud.Stopped:
		return ""
	case !m.running():
		return "is " + string(m.State)
	case n == nil && marks.Launch != "" && marks.Node == "":
		return "has not joined"
	case n == nil:
		return ""
	case n.Status != drain.Ready || marks.Node != n.ID:
		return "is not marked with its ready node"
	case !marks.Down.IsZero():
		return "is still marked as down"
	case marks.Unattached || w.rules.attaches && marks.Launch != "" && !w.hasAddress(m.ID):
		return "lacks its address"
	case n.meta["team"] != "blue" || n.meta[drain.MetaState] != "":
		return "has the wrong node metadata"
	case w.machine(marks.Replaces) != nil && w.runsAgent(w.machine(marks.Replaces)) && !w.machine(marks.Replaces).Marks.SetAside:
		return "" // the successor of a server that has to stay is not rolled, until that is set aside
	case w.rules.onDrift && m.Traits.Image != w.offer("", 0).Traits.Image && !w.runsAgent(m):
		return "has drifted"
	}
	return ""
}
