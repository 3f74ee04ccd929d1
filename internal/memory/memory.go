// Package memory holds what one process knows of a pool and has not stored: a record for each server, and the
// backoffs. Losing it costs time, never safety.
package memory

import (
	"cmp"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// goneTime keeps the record of a server that is gone, for snapshots that still show it.
const goneTime = 10 * time.Minute

// swapLife outlasts an evaluation interval, after which the work has been judged again.
const swapLife = 5 * time.Minute

// Server is what is known of one server.
type Server struct {
	Ref cloud.Ref
	// Gone is when a read by its ID confirmed that it has left the pool.
	Gone time.Time
	// Launched is when this process created it.
	Launched time.Time
	// Removal is set while this process removes it. Picked stays true afterwards.
	Removal *Removal
	Picked  bool
	// SparedUntil is kept after it has passed, so that the same veto does not start another hour.
	SparedUntil time.Time
	// setback says why, if its work was the cause of that sparing.
	setback string
	// Kept says why it was just given back, which a snapshot may not show yet.
	Kept Backoff

	ailingSince, deletingSince, seenStopped time.Time
	// joined is true if it has had a node in our Nomad, and its marks do not show that.
	joined, workFailed bool
	// These stand in for the marks of a node that is down, which a server in error does not take.
	ratedDown, downData bool
	// These keep one server from counting twice: against the rollout, and for or against its zone.
	judged, zoneJudged bool
}

// Store is one pool's memory. It is safe for concurrent use, and the zero Store is ready.
type Store struct {
	// Failures has a lock of its own.
	Failures Failures

	mu         sync.Mutex
	servers    map[string]*Server
	removals   int
	strikes    cloud.Strikes
	revision   string
	matched    bool
	sawServer  bool
	firstSeen  time.Time
	lastChange time.Time
	sweepDue   bool
	swaps      map[string]string
	swapsAt    time.Time
	hold       plan.Hold
	holdRead   time.Time
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// record returns the server's record, or a new one. Until the server is listed, that counts as gone.
func (p *Store) record(id string) *Server {
	if p.servers[id] == nil {
		put(&p.servers, id, &Server{Ref: cloud.Ref{ID: id}, Gone: time.Now()})
	}
	return p.servers[id]
}

// Update changes a server's record, and returns a copy of the result.
func (p *Store) Update(id string, change func(*Server)) Server {
	p.mu.Lock()
	defer p.mu.Unlock()
	server := p.record(id)
	change(server)
	return *server
}

// Server returns a copy of a server's record.
func (p *Store) Server(id string) Server { return p.Update(id, func(*Server) {}) }

// Created records a server that this process has made, so that a listing without it is not believed.
func (p *Store) Created(ref cloud.Ref) {
	p.Update(ref.ID, func(s *Server) {
		s.Ref, s.Gone, s.Launched = ref, time.Time{}, time.Now()
		p.lastChange = time.Now()
	})
}

// Spare keeps the server from being picked for an hour, and returns the end of that.
func (p *Store) Spare(id string) time.Time {
	return p.Update(id, func(s *Server) {
		if !s.SparedUntil.After(time.Now()) {
			s.setback = ""
		}
		s.SparedUntil = plan.SparingEnd(time.Now())
	}).SparedUntil
}

// SpareFor is Spare for a server whose work has kept it.
func (p *Store) SpareFor(id, why string) {
	p.Update(id, func(s *Server) { s.SparedUntil, s.setback = plan.SparingEnd(time.Now()), why })
}

// Keep stops the server from being picked for as long as a node's metadata takes to reach Nomad's listing.
func (p *Store) Keep(id, why string) {
	p.Update(id, func(s *Server) { s.Kept = Backoff{Until: time.Now().Add(time.Minute), Why: why} })
}

// Expected returns the servers that are not confirmed to be gone.
func (p *Store) Expected() map[string]cloud.Ref {
	p.mu.Lock()
	defer p.mu.Unlock()
	refs := make(map[string]cloud.Ref, len(p.servers))
	for id, server := range p.servers {
		if server.Gone.IsZero() {
			refs[id] = server.Ref
		}
	}
	return refs
}

// Expect records a server that the cloud has shown.
func (p *Store) Expect(ref cloud.Ref) {
	p.Update(ref.ID, func(s *Server) { s.Ref, s.Gone = ref, time.Time{} })
}

// ConfirmGone records that a server has left the pool.
func (p *Store) ConfirmGone(id string) {
	p.Update(id, func(s *Server) {
		s.Gone = time.Now()
		// Only a removal releases what its server leaves behind.
		p.sweepDue = p.sweepDue || s.Removal == nil
	})
}

// SetSweepDue records whether attachments may have been left behind, and returns what held before.
func (p *Store) SetSweepDue(due bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	due, p.sweepDue = p.sweepDue, due
	return due
}

// SetSwaps records the cheaper size that each server is due to be swapped for. That holds for swapLife.
func (p *Store) SetSwaps(swaps map[string]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.swaps, p.swapsAt = swaps, time.Now()
}

// Activity returns the numbers of removals under way and of servers, and when we last changed the pool's size.
func (p *Store) Activity() (removals, servers int, lastChange time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.removals, len(p.servers), p.lastChange
}

// ForPlan copies out what plans may know.
func (p *Store) ForPlan() plan.Memory {
	known := p.Failures.forPlan()
	p.mu.Lock()
	defer p.mu.Unlock()
	known.Strikes, known.Matched, known.Hold = p.strikes, p.matched, p.hold
	if time.Since(p.swapsAt) < swapLife {
		known.Swaps = p.swaps
	}
	if !p.sawServer {
		known.EmptySince = cmp.Or(p.firstSeen, time.Now())
	}
	for id, s := range p.servers {
		if s.Removal != nil {
			put(&known.Underway, id, plan.Underway{
				Reason: s.Removal.Reason, Committed: s.Removal.Stage() >= Committed, Returning: s.Removal.Returning.Load(), Waiting: s.Removal.Waiting(),
			})
		}
		putIfSet(&known.Setbacks, id, s.setback)
		putIfSet(&known.RatedDown, id, s.ratedDown)
		putIfSet(&known.DownData, id, s.downData)
		putIfSet(&known.Joined, id, s.joined)
		putIfSet(&known.WorkFailed, id, s.workFailed)
		putTime(&known.SeenStopped, id, s.seenStopped)
		if s.Kept.Why != "" && s.Kept.Active() {
			put(&known.Kept, id, s.Kept.Why)
		}
		putTime(&known.SparedUntil, id, s.SparedUntil)
		putTime(&known.UnhealthySince, id, s.ailingSince)
		putTime(&known.DeletingSince, id, s.deletingSince)
		putTime(&known.Launched, id, s.Launched)
	}
	return known
}

func putIfSet[V comparable](values *map[string]V, id string, value V) {
	var none V
	if value != none {
		put(values, id, value)
	}
}

func putTime(times *map[string]time.Time, id string, t time.Time) {
	if !t.IsZero() {
		put(times, id, t)
	}
}

// Learn takes in a survey, and drops the records of servers that are long gone.
func (p *Store) Learn(pool *plan.Pool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if strikes := pool.Strikes(); strikes.At.After(p.strikes.At) {
		p.strikes = strikes
	}
	p.revision = cmp.Or(pool.Revision(), p.revision)
	p.firstSeen = cmp.Or(p.firstSeen, now)
	since := func(holds bool, before time.Time) time.Time {
		if !holds {
			return time.Time{}
		}
		return cmp.Or(before, now)
	}
	for _, m := range pool.Members {
		s := p.record(m.ID)
		p.sawServer = true
		p.matched = p.matched || m.Node != nil
		s.joined = (s.joined || m.Node != nil) && (!pool.MarkedOurs(m) || m.Marks.Node == "")
		if rated, data := pool.RateDown(m); rated {
			s.ratedDown, s.downData = true, s.downData || data
		} else if m.Node != nil && m.Node.Alive() {
			s.ratedDown, s.downData = false, false
		}
		if m.StoppedByPerson() {
			s.seenStopped = now
		} else if m.Phase == plan.Serving {
			s.seenStopped = time.Time{}
		}
		s.ailingSince = since(m.Ailing(), s.ailingSince)
		s.deletingSince = since(m.State == cloud.Deleting, s.deletingSince)
		if until := pool.SparedUntil(m); until.After(now) && until.After(s.SparedUntil) {
			s.SparedUntil = until
		}
		joined := m.Phase == plan.Serving && !s.Launched.IsZero()
		if !s.zoneJudged && (joined || pool.NeverJoined(m)) {
			s.zoneJudged = true
			p.Failures.judgeZone(m.Zone, joined)
		}
	}
	for id, s := range p.servers {
		if !s.Gone.IsZero() && now.Sub(s.Gone) > goneTime && s.Removal == nil {
			delete(p.servers, id)
		}
	}
}

// Judge records how a successor turned out, once. It returns how many in a row have now failed, or 0 if this one
// does not count.
func (p *Store) Judge(verdict plan.Verdict) (failures int) {
	p.Update(verdict.ServerID, func(s *Server) {
		s.workFailed = s.workFailed || verdict.Work && verdict.Failed
		// One of an earlier revision says nothing about the present one.
		if s.judged || p.revision != "" && verdict.Revision != p.revision {
			return
		}
		s.judged = true
		if verdict.Zone == "" || p.Failures.firstStrike(verdict.Zone) {
			p.strikes = verdict.After(p.strikes, time.Now())
			failures = p.strikes.Count
		}
	})
	return failures
}
