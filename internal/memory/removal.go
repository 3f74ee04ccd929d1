package memory

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// Stage is how far a removal has come.
type Stage int

// The stages.
const (
	Admitted  Stage = iota
	Draining        // the drain carries our claim
	Committed       // it can no longer be called off
	Ended
)

// Removal is the progress of one server's removal, which others may wait for or call off.
type Removal struct {
	Name   string
	Reason plan.Reason
	// Returning is set once the server is to stay.
	Returning atomic.Bool

	cancel  context.CancelCauseFunc
	reached [Ended + 1]chan struct{}

	mu        sync.Mutex
	stage     Stage
	calledOff bool
	waiting   bool
	err       error
	endedAt   time.Time
	changed   chan<- struct{}
}

// BeginRemoval records a new removal that cancel can call off, or returns the one that is under way.
func (p *Store) BeginRemoval(chosen plan.Retirement, cancel context.CancelCauseFunc) (removal *Removal, isNew bool) {
	record := p.Update(chosen.ID, func(s *Server) {
		if s.Removal != nil {
			return
		}
		isNew, s.Picked = true, true
		s.Removal = &Removal{Name: chosen.Name, Reason: chosen.Reason, cancel: cancel}
		for stage := Draining; stage <= Ended; stage++ {
			s.Removal.reached[stage] = make(chan struct{})
		}
		p.removals++
	})
	return record.Removal, isNew
}

// EndRemoval records how the server's removal ended: with nil if the server is gone.
func (p *Store) EndRemoval(id string, err error) {
	p.Update(id, func(s *Server) {
		s.Removal.mu.Lock()
		s.Removal.err, s.Removal.endedAt = err, time.Now()
		s.Removal.moveTo(Ended)
		s.Removal.mu.Unlock()
		s.Removal, p.lastChange = nil, time.Now()
		p.removals--
	})
}

func (r *Removal) moveTo(stage Stage) {
	for r.stage < stage {
		r.stage++
		close(r.reached[r.stage])
	}
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// Notify has the channel told of each later stage, if it has room.
func (r *Removal) Notify(changed chan<- struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.changed = changed
}

// Advance moves on, unless the removal has been called off.
func (r *Removal) Advance(to Stage) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.calledOff {
		r.moveTo(to)
	}
	return !r.calledOff
}

// BeginWaiting records that the drain may take long, so that nothing else waits for it.
func (r *Removal) BeginWaiting() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = true
	r.moveTo(r.stage)
}

// Waiting is true from BeginWaiting on.
func (r *Removal) Waiting() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.waiting
}

// CallOff ends the removal with this cause, unless it is too late.
func (r *Removal) CallOff(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage < Committed {
		r.calledOff = true
		r.cancel(cause)
	}
}

// Stage returns how far it has come.
func (r *Removal) Stage() Stage {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stage
}

// EndedAt is zero while the removal is under way.
func (r *Removal) EndedAt() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.endedAt
}

// Wait returns once the removal has come this far, with its error if it has ended.
func (r *Removal) Wait(ctx context.Context, stage Stage) error {
	select {
	case <-r.reached[stage]:
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
