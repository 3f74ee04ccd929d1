package lifecycle

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

var jobBackoff = state.Doubling{First: 5 * time.Second, Longest: 5 * time.Minute}

// Routine names a piece of background work: what it does, and the ID of the server or node that it does it to, if any.
type Routine struct{ What, ID string }

// serverRoutine is whatever moves a server along its steps. A failure of one holds them all back.
func serverRoutine(id string) Routine { return Routine{"finish the work on the server", id} }

// Routines keeps each routine from running twice at once, or too soon after it last ended.
type Routines struct {
	mu     sync.Mutex
	states map[Routine]routineState
}

type routineState struct {
	// lasting is true if its last failure will not pass by itself.
	running, lasting bool
	pause            state.Backoff
}

func (rs *Routines) update(key Routine, change func(*routineState)) (before routineState) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	before = rs.states[key]
	state := before
	change(&state)
	switch {
	case state == routineState{}:
		delete(rs.states, key)
	case rs.states == nil:
		rs.states = map[Routine]routineState{key: state}
	default:
		rs.states[key] = state
	}
	return before
}

func (s routineState) due() bool { return !s.running && !s.pause.Active(time.Now()) }

func (rs *Routines) state(key Routine) routineState { return rs.update(key, func(*routineState) {}) }

// FirstTry is false while the routine keeps failing.
func (rs *Routines) FirstTry(key Routine) bool { return rs.state(key).pause.Failures == 0 }

// begin reports whether the routine was due, and has it running if so.
func (rs *Routines) begin(key Routine) bool {
	return rs.update(key, func(s *routineState) { s.running = s.running || s.due() }).due()
}

// ended sets the routine's pause: this long after a success, and ever longer after failures.
func (rs *Routines) ended(key Routine, pause time.Duration, err error) (before routineState) {
	return rs.update(key, func(s *routineState) {
		s.lasting = err != nil && !attachMayPass(err)
		switch {
		case err != nil:
			s.pause = s.pause.After(jobBackoff, err.Error(), time.Now())
		case pause > 0:
			s.pause = state.Backoff{Until: time.Now().Add(pause)}
		default:
			s.pause = state.Backoff{}
		}
	})
}

// forget ends the pauses of these routines.
func (rs *Routines) forget(which func(routineState) bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	maps.DeleteFunc(rs.states, func(_ Routine, s routineState) bool { return !s.running && which(s) })
}

// ForgetStale drops the routines that have long been quiet.
func (rs *Routines) ForgetStale() {
	rs.forget(func(s routineState) bool { return s.pause.Stale(jobBackoff, time.Now()) })
}

// EndPause makes the routine due.
func (rs *Routines) EndPause(key Routine) { rs.ended(key, 0, nil) }

// Failure says why the routine last failed, or is empty if it did not.
func (rs *Routines) Failure(key Routine) string { return rs.state(key).pause.Why }

// StartRoutine runs f in the background if the routine is due. f returns how long it pauses after a success.
func (r *Env) StartRoutine(key Routine, subject string, f func() (time.Duration, error)) (started bool) {
	if started = r.routines.begin(key); started {
		r.workers.Background.Go(func() { r.runRoutine(key, subject, f) })
	}
	return started
}

// runRoutine runs a routine that has begun. A failure is logged once, and again if it turns into a lasting one.
func (r *Env) runRoutine(key Routine, subject string, f func() (time.Duration, error)) {
	defer r.routines.update(key, func(s *routineState) { s.running = false })
	var pause time.Duration
	err := async.Call(func() (err error) {
		pause, err = f()
		return err
	})
	if r.ctx.Err() != nil || r.superseded() {
		return
	}
	before := r.routines.ended(key, pause, err)
	isNews := before.pause.Failures == 0 || !before.lasting && !attachMayPass(err)
	if err != nil && isNews {
		report.Log(r.log, state.Note{Subject: subject, Text: fmt.Sprintf("cannot %s, and will keep trying: %v", key.What, err), Warning: true})
	}
}
