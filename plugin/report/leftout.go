package report

import (
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// LeftOutCauses holds each activity that Nomad itself can leave undone, with its one cause.
var LeftOutCauses = []struct {
	What  Activity
	Cause state.LeftOutCause
}{{Deployment, state.PastDeadline}, {SystemJob, state.Crowded}}

// LeftOut takes in the pool's work that Nomad does not place, however many servers are bought. It returns what to log.
func (r *Reporter) LeftOut(work []state.LeftOut) (notes []state.Note) {
	r.change(func() {
		for _, kind := range LeftOutCauses {
			if why := decide.LeftOutText(work, kind.Cause); why == "" {
				r.clear(kind.What)
			} else {
				r.hinder(kind.What, cause(kind.Cause), why, time.Time{})
				notes = append(notes, state.Note{Text: why, Warning: true})
			}
		}
	})
	return notes
}

// BacksOff takes in why the pool buys nothing for some work, and until when. why is empty if there is none.
func (r *Reporter) BacksOff(why string, until time.Time) {
	r.change(func() {
		if why == "" {
			r.clear(Placement)
		} else {
			r.hinder(Placement, causeNotTaken, why, until)
		}
	})
}
