package histories

import (
	"slices"
	"time"
)

// timeToBeSure is long enough for the next step of a rollout, or of a scale-in, to show.
const timeToBeSure = 15 * time.Minute

// calm follows a storm. The faults have ended, but the jobs, their data and an empty stay: all that may go has to.
func (a *agent) calm() bool {
	why, stuck := "", time.Now()
	for began := time.Now(); time.Since(began) < timeToSettle; time.Sleep(pause(began)) {
		a.tick()
		a.do(func() {
			a.attend()
			if overdue := a.overdue(); overdue != "" {
				why, stuck = overdue, time.Now()
			}
		})
		if time.Since(stuck) > timeToBeSure {
			a.look(a.noteStays)
			return true
		}
	}
	a.look(func() { a.require(ruleNotStuck, false, "after %s without faults, %s", timeToSettle, why) })
	return false
}

// noteStays counts what keeps servers in the pools that are larger than wanted.
func (w *world) noteStays() {
	for _, m := range w.machines {
		p := m.pool
		if !m.works() || p == nil || p.hold.kind != "empty" && p.count((*machine).works) <= p.wanted {
			continue
		}
		if data := w.dataOn(m.node, time.Now()); data != "" {
			w.seen["stay for "+data]++
		}
		for _, s := range w.services() {
			if s.on(m.node) > 0 && s.deployment != "" {
				w.seen["stay for a "+s.deployment+" deployment"]++
			}
		}
	}
}

// overdue names a server that should go, and that nothing keeps.
func (w *world) overdue() string {
	for _, p := range w.pools {
		members := w.members(p)
		// A pair whose successor may not go either can hold the whole budget.
		paired := slices.ContainsFunc(members, func(m *machine) bool { return w.machine(m.Marks.Replaces) != nil && !w.mayGo(m) })
		for _, m := range members {
			forced := m.Marks.Force != "" && m.Marks.Request == "retire" || p.hold.force
			switch {
			case m.running() && m.node != nil && m.node.claimed():
				return m.ID + " is still leaving"
			case !m.works() || w.runsAgent(m) || m.node.protected():
			case forced:
				return m.ID + " stays in spite of -force"
			case !w.mayGo(m):
			case p.hold.kind == "empty" || m.Marks.Request == "retire":
				return m.ID + " stays, though a person wants it to go"
			case w.machine(m.Marks.Replaces) != nil || slices.ContainsFunc(members, func(s *machine) bool { return s.Marks.Replaces == m.ID }):
			case p.count((*machine).works) > p.wanted && (!w.rules.onlyEmpty || m.node.load(time.Now()) == 0):
				return m.ID + " stays in a pool that is too large"
			case !paired && w.rules.onDrift && m.Traits.Image != w.offer("", 0).Traits.Image && !w.workCannotStart():
				return m.ID + " has drifted"
			}
		}
	}
	return ""
}

// mayGo is true if the server's work would lose nothing that the policy does not accept.
func (w *world) mayGo(m *machine) bool {
	if !m.works() || w.hazard(m.node) != "" {
		return false
	}
	room := 0
	for _, other := range w.nodes {
		if other != m.node && other.machine.works() {
			room += other.room(time.Now())
		}
	}
	toMove := m.node.toMove(time.Now())
	return toMove == 0 || toMove <= room && !w.workCannotStart()
}

// workCannotStart is true while a node is in service on which no replica becomes healthy.
func (w *world) workCannotStart() bool {
	return slices.ContainsFunc(w.machines, func(m *machine) bool { return m.works() && w.breaksWork(m) })
}
