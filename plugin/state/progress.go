package state

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Stage is how far a removal has come.
type Stage int

// The stages.
const (
	Admitted    Stage = iota
	Draining          // the drain carries our claim
	Irrevocable       // it can no longer be called off
	Ended
)

// Progress follows one server's removal, which others may wait for or call off.
type Progress struct {
	Name   string
	Reason Reason
	// Returning is set once the server is to stay.
	Returning atomic.Bool

	reached [Ended + 1]chan struct{}
	// The Store's lock guards these, which are zero until it has ended.
	endedAs Moment
	endedAt time.Time

	mu                   sync.Mutex
	stage                Stage
	cancel               context.CancelCauseFunc
	calledOff, err       error
	waiting, irrevocable bool
	changed              chan<- struct{}
}

// Underway is how far this process had come with a removal when the pool was merged. The zero Underway is none.
type Underway struct {
	Reason Reason
	// Irrevocable is true once it is too late to take it back.
	Irrevocable bool
	// Returning is true once the server is to stay, and is being given back.
	Returning bool
	// Waiting is true once its drain may take long, and the agent need not wait for it.
	Waiting bool
}

// On reports whether there is one.
func (u Underway) On() bool { return u.Reason != "" }

// Removal returns the progress of the one that is under way for a server, or nil.
func (m *Memory) Removal(id string) (progress *Progress) {
	m.locked(func() { progress = m.removal(id) })
	return progress
}

func (m *Memory) removal(id string) *Progress {
	if progress := m.removals[id]; progress != nil && progress.endedAs == 0 {
		return progress
	}
	return nil
}

// Resume is for a removal that the marks show. A new one begins only in Commit.
func (m *Memory) Resume(removal Removal) Removal {
	m.locked(func() { removal.Progress = m.beginRemoval(removal) })
	return removal
}

// beginRemoval returns the progress of the one that is under way, if there is such.
func (m *Memory) beginRemoval(removal Removal) *Progress {
	if progress := m.removal(removal.ID); progress != nil {
		return progress
	}
	progress := &Progress{Name: removal.Name, Reason: removal.Reason}
	for stage := Draining; stage <= Ended; stage++ {
		progress.reached[stage] = make(chan struct{})
	}
	put(&m.removals, removal.ID, progress)
	m.update(removal.ID, func(s *ServerMemory) { s.Picked = true })
	m.underway++
	return progress
}

// EndRemoval records how the server's removal ended: with nil if the server is gone.
func (m *Memory) EndRemoval(id string, err error, now time.Time) {
	m.locked(func() {
		r := m.removals[id]
		m.store.moment++
		m.underway--
		r.endedAs, r.endedAt, m.lastChange = m.store.moment, now, now
		r.mu.Lock()
		defer r.mu.Unlock()
		r.err = err
		r.moveTo(Ended)
	})
}

func (r *Progress) outlasts(moment Moment) bool { return r.endedAs == 0 || r.endedAs > moment }

func (r *Progress) longOver(now time.Time) bool {
	return r.endedAs != 0 && now.Sub(r.endedAt) > goneTime
}

func (r *Progress) underway() Underway {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Underway{Reason: r.Reason, Irrevocable: r.irrevocable, Returning: r.Returning.Load(), Waiting: r.waiting}
}

// Take returns true to its first caller, who is to carry the removal out until cancel is called.
func (r *Progress) Take(cancel context.CancelCauseFunc) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cancel != nil {
		return false
	}
	if r.cancel = cancel; r.calledOff != nil {
		cancel(r.calledOff)
	}
	return true
}

func (r *Progress) moveTo(stage Stage) {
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
func (r *Progress) Notify(changed chan<- struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.changed = changed
}

// Advance moves on, unless the removal has been called off.
func (r *Progress) Advance(to Stage) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calledOff == nil {
		r.irrevocable = r.irrevocable || to == Irrevocable
		r.moveTo(to)
	}
	return r.calledOff == nil
}

// BeginWaiting records that the drain may take long, so that nothing else waits for it.
func (r *Progress) BeginWaiting() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = true
	r.moveTo(r.stage)
}

// Waiting is true from BeginWaiting on.
func (r *Progress) Waiting() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.waiting
}

// CallOff ends the removal with this cause, unless it is too late.
func (r *Progress) CallOff(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage >= Irrevocable {
		return
	}
	if r.calledOff = cmp.Or(r.calledOff, cause); r.cancel != nil {
		r.cancel(cause)
	}
}

// Stage returns how far it has come.
func (r *Progress) Stage() Stage {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stage
}

// Wait returns once the removal has come this far, with its error if it has ended.
func (r *Progress) Wait(ctx context.Context, stage Stage) error {
	select {
	case <-r.reached[stage]:
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage < stage {
		return context.Cause(ctx)
	}
	return r.err
}
