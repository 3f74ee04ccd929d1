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

var jobBackoff = state.Schedule{First: 5 * time.Second, Longest: 5 * time.Minute}

// Job names a piece of background work: what it does, and the ID of the server or node that it does it to, if any.
type Job struct{ What, ID string }

// serverJob is whatever moves a server along its steps. A failure of one holds them all back.
func serverJob(id string) Job { return Job{"finish the work on the server", id} }

// Jobs keeps each job from running twice at once, or too soon after it last ended.
type Jobs struct {
	mu     sync.Mutex
	states map[Job]jobState
}

type jobState struct {
	// lasting is true if its last failure will not pass by itself.
	running, lasting bool
	pause            state.Backoff
}

func (j *Jobs) update(key Job, change func(*jobState)) (before jobState) {
	j.mu.Lock()
	defer j.mu.Unlock()
	before = j.states[key]
	state := before
	change(&state)
	switch {
	case state == jobState{}:
		delete(j.states, key)
	case j.states == nil:
		j.states = map[Job]jobState{key: state}
	default:
		j.states[key] = state
	}
	return before
}

func (s jobState) due() bool { return !s.running && !s.pause.Active(time.Now()) }

func (j *Jobs) state(key Job) jobState { return j.update(key, func(*jobState) {}) }

// FirstTry is false while the job keeps failing.
func (j *Jobs) FirstTry(key Job) bool { return j.state(key).pause.Failures == 0 }

// begin reports whether the job was due, and has it running if so.
func (j *Jobs) begin(key Job) bool {
	return j.update(key, func(s *jobState) { s.running = s.running || s.due() }).due()
}

// ended sets the job's pause: this long after a success, and ever longer after failures.
func (j *Jobs) ended(key Job, pause time.Duration, err error) (before jobState) {
	return j.update(key, func(s *jobState) {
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

// forget ends the pauses of these jobs.
func (j *Jobs) forget(which func(jobState) bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(j.states, func(_ Job, s jobState) bool { return !s.running && which(s) })
}

// ForgetStale drops the jobs that have long been quiet.
func (j *Jobs) ForgetStale() {
	j.forget(func(s jobState) bool { return s.pause.Stale(jobBackoff, time.Now()) })
}

// EndPause makes the job due.
func (j *Jobs) EndPause(key Job) { j.ended(key, 0, nil) }

// Failure says why the job last failed, or is empty if it did not.
func (j *Jobs) Failure(key Job) string { return j.state(key).pause.Why }

// StartJob runs f in the background if the job is due. f returns how long it pauses after a success.
func (r *Env) StartJob(key Job, subject string, f func() (time.Duration, error)) (started bool) {
	if started = r.jobs.begin(key); started {
		r.workers.Background.Go(func() { r.runJob(key, subject, f) })
	}
	return started
}

// runJob runs a job that has begun. A failure is logged once, and again if it turns into a lasting one.
func (r *Env) runJob(key Job, subject string, f func() (time.Duration, error)) {
	defer r.jobs.update(key, func(s *jobState) { s.running = false })
	var pause time.Duration
	err := async.Call(func() (err error) {
		pause, err = f()
		return err
	})
	if r.ctx.Err() != nil || r.superseded() {
		return
	}
	before := r.jobs.ended(key, pause, err)
	isNews := before.pause.Failures == 0 || !before.lasting && !attachMayPass(err)
	if err != nil && isNews {
		report.Log(r.log, state.Note{Subject: subject, Text: fmt.Sprintf("cannot %s, and will keep trying: %v", key.What, err), Warning: true})
	}
}
