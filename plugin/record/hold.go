package record

import (
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
)

// HoldKind is how a pool is held. One that this release does not know is to be taken as Paused.
type HoldKind string

// The holds.
const (
	Paused HoldKind = "paused"
	// PausedUntil is a kind of its own for the sake of a release that does not know Until. Otherwise: its pause finds
	// the pool paused already, writes nothing, and the person's pause ends at a time that they never saw.
	PausedUntil HoldKind = "paused-until"
	HeldEmpty   HoldKind = "empty"
)

// reasonExpired is that of the event by which a pause ends by itself.
const reasonExpired = "expired"

// Hold is a person's pause of a pool, or their wish that it be empty.
type Hold struct {
	Kind HoldKind  `json:"kind"`
	By   string    `json:"by"`
	At   time.Time `json:"at"`
	// Until is the end of a PausedUntil.
	Until time.Time `json:"until,omitzero"`
	Why   string    `json:"why,omitempty"`
	// Force is true if the person gave -force.
	Force bool `json:"force,omitempty"`
}

// Expired reports whether this is a pause whose time is up. It then holds nothing, though it is still stored.
func (h *Hold) Expired(now time.Time) bool {
	return h != nil && h.Kind == PausedUntil && !h.Until.IsZero() && !now.Before(h.Until)
}

// DropExpiredHold replaces a pause whose time is up with the event of its end. One write does both, so the event is
// there once, however many processes find the pause.
func (r *Record) DropExpiredHold(now time.Time) {
	if r.Hold.Expired(now) {
		r.Add(event.Event{Time: r.Hold.Until, Kind: event.Resumed, Reason: reasonExpired, By: r.Hold.By, Why: "the pause has reached its end"})
		r.Hold = nil
	}
}
