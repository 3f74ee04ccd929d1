package state

import (
	"fmt"
	"time"
)

// Suspicion is what is remembered of a group that keeps waiting although it seems to have room.
type Suspicion struct {
	count                         int
	version                       uint64
	overlookedSince, untakenSince time.Time
	doubted                       bool
	refusals                      int
	refusedUntil                  time.Time
}

const firstRefusal, longestRefusal = 15 * time.Minute, 4 * time.Hour

// Apply returns the work with what is suspected of it. Once some of it has been placed, or its job has changed, nothing is.
func (s Suspicion) Apply(w Need, now time.Time) Need {
	if w.Count < s.count || w.Version != s.version {
		return w
	}
	w.Doubted = s.doubted
	if now.Before(s.refusedUntil) {
		w.Refused = fmt.Sprintf("an empty node that seemed to suit it did not take it, so no more are bought until %s; see `nomad job status`", Clock(s.refusedUntil))
	}
	return w
}

// After returns the suspicion that follows from an outcome.
func (s Suspicion) After(o Outcome, now time.Time) Suspicion {
	if o.Count < s.count || o.Version != s.version {
		s = Suspicion{}
	}
	s.count, s.version = o.Count, o.Version
	s.overlookedSince, s.untakenSince = sinceIf(o.Overlooked, s.overlookedSince, now), sinceIf(o.Untaken, s.untakenSince, now)
	s.doubted = s.doubted || o.Overlooked && now.Sub(s.overlookedSince) >= Grace
	if o.Untaken && now.Sub(s.untakenSince) >= Grace {
		s.refusedUntil = now.Add(min(firstRefusal<<min(s.refusals, 8), longestRefusal))
		s.refusals++
	}
	return s
}
