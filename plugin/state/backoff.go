package state

import "time"

// Doubling is how a backoff grows: it doubles from First to Longest.
type Doubling struct{ First, Longest time.Duration }

var (
	scaleBackoff = Doubling{30 * time.Second, 5 * time.Minute}
	// Each try at a failing attachment costs a server, which some clouds bill by the hour.
	attachBackoff = Doubling{time.Minute, 30 * time.Minute}
	// Each try at a delete that is refused costs a drain, which moves work.
	deleteBackoff = Doubling{30 * time.Second, 30 * time.Minute}
	offerCooldown = Doubling{time.Minute, 30 * time.Minute}
	zoneCooldown  = Doubling{15 * time.Minute, 4 * time.Hour}
)

// Backoff is a pause after a failure. The zero Backoff is over.
type Backoff struct {
	Failures int
	Until    time.Time
	Why      string
}

// Active reports whether the pause is still on.
func (b Backoff) Active(now time.Time) bool { return now.Before(b.Until) }

// Stale is true once it has been quiet for so long that the next failure starts afresh.
func (b Backoff) Stale(s Doubling, now time.Time) bool { return now.Sub(b.Until) > 2*s.Longest }

// After returns the next pause. Failures that come during a pause count as the one that began it.
func (b Backoff) After(s Doubling, why string, now time.Time) Backoff {
	if b.Active(now) {
		return b
	}
	if b.Stale(s, now) {
		b.Failures = 0
	}
	pause := min(s.First<<min(b.Failures, 16), s.Longest)
	return Backoff{Failures: b.Failures + 1, Until: now.Add(pause), Why: why}
}
