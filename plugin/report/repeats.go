package report

import (
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
)

const (
	// retellAfter is how long the same failure of one size in one zone is no news.
	retellAfter = 6 * time.Hour
	// longestHold bounds the wait for a try's outcome, which does not come if its boot is slow.
	longestHold = 10 * time.Minute
)

// repeats leaves out launches that only fail as the one before did, or a stuck pool would push all else out of its history.
type repeats struct {
	failures map[offer]toldFailure
	// tries holds, by ID, the servers of an offer that has been failing.
	tries map[string]*try
}

type offer struct{ zone, size string }

type toldFailure struct {
	reason string
	at     time.Time
}

// try holds a server's events back until they turn out to be news.
type try struct {
	events []event.Event
	began  time.Time
	failed bool
}

func newRepeats() repeats { return repeats{map[offer]toldFailure{}, map[string]*try{}} }

func offerOf(e event.Event) offer { return offer{e.Zone, e.Size} }

// sift returns what is to be told now that e has happened. lead is told just before e, or not at all.
func (p *repeats) sift(now time.Time, e event.Event, lead ...event.Event) []event.Event {
	last, t := p.failures[offerOf(e)], p.tries[e.ServerID]
	failing := now.Sub(last.at) < retellAfter
	again := e.Kind == event.LaunchFailed && failing && last.reason == e.Reason
	events := append(lead, e)
	switch {
	case e.Kind == event.Created && failing:
		p.tries[e.ServerID] = &try{events: events, began: now}
		return nil
	case again && t != nil:
		t.events, t.failed = append(t.events, e), true
		return nil
	case again && e.ServerID == "":
		return nil
	case e.Kind == event.Removed && t != nil && t.failed:
		delete(p.tries, e.ServerID)
		return nil
	case e.Kind == event.LaunchFailed:
		p.failures[offerOf(e)] = toldFailure{e.Reason, now}
	}
	return append(p.release(e.ServerID), events...)
}

// worked ends the run of failures of the server's offer, and returns what was held back.
func (p *repeats) worked(created event.Event) []event.Event {
	delete(p.failures, offerOf(created))
	return p.release(created.ServerID)
}

// overdue returns the events of tries that have neither worked nor failed in time.
func (p *repeats) overdue(now time.Time) (events []event.Event) {
	for _, id := range slices.Sorted(maps.Keys(p.tries)) {
		switch t := p.tries[id]; {
		case now.Sub(t.began) < longestHold:
		case t.failed:
			delete(p.tries, id) // the cloud has removed it itself
		default:
			events = append(events, p.release(id)...)
		}
	}
	return events
}

func (p *repeats) release(id string) []event.Event {
	t := p.tries[id]
	if t == nil {
		return nil
	}
	delete(p.tries, id)
	return t.events
}
