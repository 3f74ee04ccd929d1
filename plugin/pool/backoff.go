package pool

import "time"

// schedule is how a pause grows: it doubles from first to longest.
type schedule struct{ first, longest time.Duration }

var (
	scalePauses = schedule{30 * time.Second, 5 * time.Minute}
	// Each try at a failing attachment costs a server, which some clouds bill by the hour.
	attachPauses = schedule{time.Minute, 30 * time.Minute}
	offerRests   = schedule{time.Minute, 30 * time.Minute}
	choreRetry   = schedule{5 * time.Second, 5 * time.Minute}
)

// backoff is a pause after a failure. The zero backoff is over.
type backoff struct {
	failures int
	until    time.Time
	why      string
}

func (b backoff) active() bool { return time.Now().Before(b.until) }

// forgotten is true once it has been quiet for so long that the next failure starts afresh.
func (b backoff) forgotten(s schedule) bool { return time.Since(b.until) > 2*s.longest }

// after returns the next pause. Failures that come during a pause count as the one that began it.
func (b backoff) after(s schedule, cause error) backoff {
	if b.active() {
		return b
	}
	if b.forgotten(s) {
		b.failures = 0
	}
	pause := min(s.first<<min(b.failures, 16), s.longest)
	return backoff{failures: b.failures + 1, until: time.Now().Add(pause), why: cause.Error()}
}
