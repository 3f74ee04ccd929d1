package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

var missBackoff = Schedule{15 * time.Minute, 4 * time.Hour}

// Place is a size, by its name, in a zone.
type Place struct{ Size, Zone string }

// Suspicion is what is remembered of a family of groups that keeps waiting although it seems to have room.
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

	untakenSince time.Time
}

// Of returns the suspicion of so many waiting allocations. Once some have been placed, or their job has changed, there is none.
func (s Suspicion) Of(count int, version uint64, now time.Time) Suspicion {
	if count < s.count || version != s.version {
		s = Suspicion{}
	}
	s.count, s.version, s.Since = count, version, cmp.Or(s.Since, now)
	return s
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
	return Miss{Backoff: backoff, Places: append(slices.Clip(m.Places), place)}
}
