package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

var missBackoff = Doubling{15 * time.Minute, 4 * time.Hour}

// Place is a size, by its name, in a zone.
type Place struct{ Size, Zone string }

// Brake is what is remembered of work that did not land on the room that it seemed to have. A target's pools share it.
type Brake struct {
	Suspicions map[Suspect]Suspicion
	// Until WaryUntil, work that runs in no pool yet gets only trials, since a whole round of servers was wasted.
	WaryUntil time.Time
}

// Suspect names the groups of one family that have the same needs. Otherwise: a job is mended, and its next dispatch
// waits out the backoff of an old one.
type Suspect struct {
	Family GroupKey
	needs  string
}

// Suspect returns the key of its suspicion.
func (w *Need) Suspect() Suspect {
	suspect := Suspect{Family: w.Family()}
	if job := w.Spec; job != nil && suspect.Family != w.GroupKey {
		g := job.Groups[w.Group]
		suspect.needs = fmt.Sprint(job.Datacenters, job.NodePool, job.Constraints,
			g.Resources, g.Cores, g.Constraints, g.Drivers, g.StaticPorts, g.HostVolumes, g.Devices, g.NetworkModes, g.HostNetworks, g.Unjudged)
	}
	return suspect
}

// Suspicion is what is remembered of work that keeps waiting although it seems to have room.
type Suspicion struct {
	count   int
	version uint64
	// Since is when it was first seen to wait, or last seen to be placed.
	Since           time.Time
	overlookedSince time.Time
	// Doubted is true if Nomad has left it waiting beside room that we see, so it has a need that we do not.
	Doubted bool
	// Misses is by pool.
	Misses map[string]Miss
}

// Miss is what is remembered of a pool's nodes that did not take some work.
type Miss struct {
	Backoff
	// Places holds where they were. Each other offer is tried before one of these is again.
	Places []Place
	// At is when the last was found out.
	At time.Time

	untakenSince time.Time
}

// Of returns the suspicion of so many waiting allocations. Once some have been placed, or their job has changed, there is none.
// Fewer wait after a cancellation too, so runs is asked whether any of the family has been given a node.
func (s Suspicion) Of(count int, version uint64, runs func() bool, now time.Time) Suspicion {
	if count < s.count && runs() || version != s.version {
		s = Suspicion{}
	}
	s.count, s.version, s.Since = count, version, cmp.Or(s.Since, now)
	return s
}

// Missed reports whether some pool has backed off for it.
func (s Suspicion) Missed() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.Misses)), func(m Miss) bool { return m.Failures > 0 })
}

// After returns the suspicion that follows from the Overlooked and the Untaken of the family's outcomes.
func (s Suspicion) After(overlooked bool, untaken map[string]Place, now time.Time) Suspicion {
	s.overlookedSince = sinceIf(overlooked, s.overlookedSince, now)
	s.Doubted = s.Doubted || overlooked && now.Sub(s.overlookedSince) >= Grace
	before := s.Misses
	s.Misses = nil
	for pool, miss := range before {
		miss.untakenSince = time.Time{}
		put(&s.Misses, pool, miss)
	}
	for pool, place := range untaken {
		miss := before[pool].after(place, now)
		put(&s.Misses, pool, miss)
		s.Doubted = s.Doubted || miss.Active(now)
	}
	return s
}

func (m Miss) after(place Place, now time.Time) Miss {
	if m.untakenSince = cmp.Or(m.untakenSince, now); now.Sub(m.untakenSince) < Grace {
		return m
	}
	if slices.Contains(m.Places, place) {
		m.Places = nil // all have had their turn
	}
	backoff := m.After(missBackoff, "", now)
	backoff.Why = fmt.Sprintf("a node that should have suited it did not take it, so no more are bought until %s; see `nomad job status`", Clock(backoff.Until))
	return Miss{Backoff: backoff, At: now, Places: append(slices.Clip(m.Places), place)}
}
