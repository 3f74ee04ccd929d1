package state

import (
	"cmp"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// goneTime keeps what is known of a server that is gone, for readings that still show it.
const goneTime = 10 * time.Minute

// ServerMemory is what is remembered of one server. A change makes a new one, so a Server may point to it.
type ServerMemory struct {
	Ref cloud.Ref
	// Expected is true from when the server is created or listed, until a read by its ID confirms that it has left the pool.
	Expected  bool
	goneSince time.Time
	// Launched is when this process created it, which needs no trust in the cloud's clock.
	Launched time.Time
	// Picked is true once this process has begun to remove it.
	Picked bool
	// SparedUntil is kept after it has passed, so that the same veto does not start another hour.
	SparedUntil time.Time
	// Setback says why, if its work was the cause of that sparing.
	Setback string
	// GivenBack says why it was just given back, which a reading may not show yet.
	GivenBack Backoff

	AilingSince, DeletingSince time.Time
	// SeenStopped is when it was last seen StoppedByPerson.
	SeenStopped time.Time
	// Joined and WorkFailed stand in for the marks Cluster and Node, and WorkFailed, where those are not written.
	Joined, WorkFailed bool
	// RatedDown is true if its node is down, and its last work has been read. DownData stands in for that mark, which a
	// server in error does not take.
	RatedDown, DownData bool
	Timers
	charge charge
	// These keep one server from counting twice: against the rollout, and for or against its zone.
	judged, zoneJudged bool
	// seenBooting is when it last was, until bootTimed.
	seenBooting time.Time
	bootTimed   bool
}

var unknownServer = new(ServerMemory)

// PoolMemory is what was remembered of a pool as a whole when it was merged.
type PoolMemory struct {
	Backoffs
	Strikes cloud.Strikes
	// Matched is true once this process has matched a server of the pool to a node, so its Nomad is the pool's.
	Matched bool
	// EmptySince is when this process first listed the pool, if it has never seen a server in it but foreign ones.
	EmptySince time.Time
	// FirstSized and LastSized are when the pool was sized by the work. The servers' Timers are as of the latter.
	FirstSized, LastSized time.Time
	Answers               Answers
	Brake                 Brake
	Boots                 Boots
	// Runs is by periodic job.
	Runs map[drain.JobKey]RunTimes
}

// Memory is one pool's part of a Store.
type Memory struct {
	// Failures has a lock of its own.
	Failures Failures

	store   *Store
	pool    PoolMemory
	servers map[string]*ServerMemory
	// changes counts the writes to servers.
	changes    uint64
	removals   map[string]*Progress
	underway   int
	revision   string
	sawServer  bool
	lastChange time.Time
	sweepDue   bool
	hold       Hold
	holdRead   time.Time
	shapes     []Shape
	trials     []string
	notice     Notice
}

func (m *Memory) locked(do func()) {
	m.store.mu.Lock()
	defer m.store.mu.Unlock()
	do()
}

func (m *Memory) server(id string) *ServerMemory { return cmp.Or(m.servers[id], unknownServer) }

func (m *Memory) update(id string, change func(*ServerMemory)) *ServerMemory {
	before := m.server(id)
	after := *before
	change(&after)
	return m.revise(id, before, after)
}

// revise makes a new ServerMemory only if something has changed.
func (m *Memory) revise(id string, before *ServerMemory, after ServerMemory) *ServerMemory {
	if after == *before {
		return before
	}
	changed := new(after)
	put(&m.servers, id, changed)
	m.changes++
	return changed
}

// Update changes what is remembered of a server.
func (m *Memory) Update(id string, change func(*ServerMemory)) {
	m.locked(func() { m.update(id, change) })
}

// Server returns what is remembered of one.
func (m *Memory) Server(id string) (s *ServerMemory) {
	m.locked(func() { s = m.server(id) })
	return s
}

// Created records a server that this process has made, so that a listing without it is not believed.
func (m *Memory) Created(ref cloud.Ref, now time.Time) {
	m.Update(ref.ID, func(s *ServerMemory) {
		s.Ref, s.Expected, s.Launched = ref, true, now
		m.lastChange = now
	})
}

// Spare keeps the server from being picked for an hour, and returns the end of that. A setback says why its work has
// kept it. Without one, that of a sparing in force still stands.
func (m *Memory) Spare(id, setback string, now time.Time) time.Time {
	m.Update(id, func(s *ServerMemory) { s.spare(setback, now) })
	return sparingEnd(now)
}

func (s *ServerMemory) spare(setback string, now time.Time) {
	if setback != "" || !s.SparedUntil.After(now) {
		s.Setback = setback
	}
	s.SparedUntil = sparingEnd(now)
}

// Keep stops the server from being picked for as long as a node's metadata takes to reach Nomad's listing.
func (m *Memory) Keep(id, why string, now time.Time) {
	m.Update(id, func(s *ServerMemory) { s.GivenBack = Backoff{Until: now.Add(time.Minute), Why: why} })
}

// Expected returns the servers that are not confirmed to be gone.
func (m *Memory) Expected() (refs map[string]cloud.Ref) {
	m.locked(func() {
		refs = make(map[string]cloud.Ref, len(m.servers))
		for id, s := range m.servers {
			if s.Expected {
				refs[id] = s.Ref
			}
		}
	})
	return refs
}

// Expect records a server that the cloud has shown.
func (m *Memory) Expect(ref cloud.Ref) {
	m.Update(ref.ID, func(s *ServerMemory) { s.Ref, s.Expected = ref, true })
}

// ConfirmGone records that a server has left the pool.
func (m *Memory) ConfirmGone(id string) {
	m.Update(id, func(s *ServerMemory) {
		s.Expected, s.goneSince = false, time.Time{}
		// Only a removal releases what its server leaves behind.
		m.sweepDue = m.sweepDue || m.removal(id) == nil
	})
}

// SetSweepDue records whether attachments may have been left behind, and returns what held before.
func (m *Memory) SetSweepDue(due bool) (before bool) {
	m.locked(func() { before, m.sweepDue = m.sweepDue, due })
	return before
}

// Activity returns the numbers of removals under way and of servers, and when we last changed the pool's size.
func (m *Memory) Activity() (removals, servers int, lastChange time.Time) {
	m.locked(func() { removals, servers, lastChange = m.underway, len(m.servers), m.lastChange })
	return removals, servers, lastChange
}

// Moment is for a Reading that is about to begin.
func (m *Memory) Moment() (moment Moment) {
	m.locked(func() { moment = m.store.moment })
	return moment
}

// Judge records how a successor turned out, once. It returns how many in a row have now failed, or 0 if this one
// does not count.
func (m *Memory) Judge(verdict Verdict, now time.Time) (failures int) {
	m.Update(verdict.ServerID, func(s *ServerMemory) {
		s.WorkFailed = s.WorkFailed || verdict.Work && verdict.Failed
		// One of an earlier revision says nothing about the present one.
		if s.judged || m.revision != "" && verdict.Revision != m.revision {
			return
		}
		s.judged = true
		if verdict.Zone == "" || m.Failures.firstStrike(verdict.Zone) {
			m.pool.Strikes = verdict.After(m.pool.Strikes, now)
			failures = m.pool.Strikes.Count
		}
	})
	return failures
}
