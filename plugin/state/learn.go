package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// recall gives a pool that is being merged, and its servers, what is remembered of them. It returns how many changes
// the memory has had.
func (m *Memory) recall(p *Pool) (changes uint64) {
	m.locked(func() {
		changes = m.changes
		p.Index, p.Leaving = m.store.index, m.store.leavingSince(p.Began, p.Now)
		p.Shapes, p.Trials, p.Hold = m.shapes, m.trials, *cmp.Or(p.SupposedHold, &m.hold)
		for _, s := range p.Listed {
			s.Memory = m.server(s.ID)
		}
		for id, progress := range m.removals {
			// One that has ended since the reading began may show in one listing and not in the other.
			if s := p.byID[id]; s != nil && progress.outlasts(p.Began) {
				s.Underway = progress.underway()
			}
		}
	})
	if p.Hold.On() {
		p.WhyUnavailable = p.Hold.String()
	}
	return changes
}

// learn takes in what a merge has shown, and brings the pool's own view of the memory up to date. recalled is from recall.
func (m *Memory) learn(p *Pool, recalled uint64) {
	m.locked(func() {
		m.store.index = p.Index
		m.revision = cmp.Or(p.Revision(), m.revision)
		p.Memory.Strikes = m.pool.Strikes
		if strikes := StrikesOf(p); strikes.At.After(m.pool.Strikes.At) {
			m.pool.Strikes = strikes
		}
		m.sawServer = m.sawServer || slices.ContainsFunc(p.Listed, func(s *Server) bool { return s.Phase != Foreign })
		m.pool.EmptySince = sinceIf(!m.sawServer, m.pool.EmptySince, p.Now)
		m.learnServers(p, m.changes != recalled)
		m.dropGone(p.Now)
		p.Memory = m.pool
		p.Memory.Backoffs, p.Memory.Brake = m.Failures.Backoffs(p.Now), m.store.brake
	})
}

// learnServers looks each server up again only if the memory has changed since it was recalled.
func (m *Memory) learnServers(p *Pool, changed bool) {
	cashier := m.store.account(p.Name).open(p)
	var launches []*Server
	for _, s := range p.Listed {
		m.pool.Matched = m.pool.Matched || s.Node != nil
		if changed {
			s.Memory = m.server(s.ID)
		}
		// With update, each server's copy would go on the heap at each merge.
		known := *s.Memory
		learnServer(p, s, &known)
		known.charge = cashier.chargeFor(s, known.charge)
		s.Memory = m.revise(s.ID, s.Memory, known)
		if s.NeverJoined || !known.Launched.IsZero() && (!known.bootTimed || !known.zoneJudged) {
			launches = append(launches, s)
		}
	}
	cashier.close()
	// The newest has the last word on its zone.
	for _, s := range oldestFirst(launches) {
		s.Memory = m.update(s.ID, func(known *ServerMemory) { m.learnLaunch(p, s, known) })
	}
}

func learnServer(p *Pool, s *Server, known *ServerMemory) {
	known.Joined = (known.Joined || s.Node != nil) && (!p.MarkedOurs(s) || s.Marks.Node == "")
	if s.HasLiveNode() {
		known.RatedDown, known.DownData = false, false
	}
	if s.StoppedByPerson() {
		known.SeenStopped = p.Now
	} else if s.Phase == Serving {
		known.SeenStopped = time.Time{}
	}
	known.AilingSince = sinceIf(s.Ailing(), known.AilingSince, p.Now)
	known.DeletingSince = sinceIf(s.State == cloud.Deleting, known.DeletingSince, p.Now)
	// Otherwise: we give a drain up, a person vetoes it before we have undone it, and force takes the sparing for ours.
	if known.Setback != "" && vetoedLately(p, s) {
		known.Setback = ""
	}
	if s.SparedUntil.After(p.Now) && s.SparedUntil.After(known.SparedUntil) {
		known.SparedUntil = s.SparedUntil
	}
}

func (m *Memory) learnLaunch(p *Pool, s *Server, known *ServerMemory) {
	m.timeBoot(p, s, known)
	joined := s.Phase == Serving && !known.Launched.IsZero()
	if !known.zoneJudged && (joined || s.NeverJoined) {
		known.zoneJudged = true
		m.Failures.judgeZone(s.Zone, joined, p.Now)
	}
}

func (m *Memory) dropGone(now time.Time) {
	maps.DeleteFunc(m.removals, func(_ string, progress *Progress) bool { return progress.longOver(now) })
	for id, s := range m.servers {
		switch {
		case s.Expected || m.removal(id) != nil:
		case s.goneSince.IsZero():
			m.update(id, func(s *ServerMemory) { s.goneSince = now })
		case now.Sub(s.goneSince) > goneTime:
			delete(m.servers, id)
			m.changes++
		}
	}
}

// sinceIf returns since when something has held without a break, or zero if it does not hold.
func sinceIf(holds bool, before, now time.Time) time.Time {
	if !holds {
		return time.Time{}
	}
	return cmp.Or(before, now)
}
