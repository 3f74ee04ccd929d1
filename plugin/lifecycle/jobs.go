package lifecycle

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/memory"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

var jobBackoff = memory.Schedule{First: 5 * time.Second, Longest: 5 * time.Minute}

// job names a piece of background work: what it does, and the ID of the server or node that it does it to, if any.
type job struct{ what, id string }

// serverJob is whatever moves a server along its steps. A failure of one holds them all back.
func serverJob(id string) job { return job{"finish the work on the server", id} }

// jobs keeps each job from running twice at once, or too soon after it last ended.
type jobs struct {
	mu     sync.Mutex
	states map[job]jobState
}

type jobState struct {
	// lasting is true if its last failure will not pass by itself.
	running, lasting bool
	pause            memory.Backoff
}

func (j *jobs) update(key job, change func(*jobState)) (before jobState) {
	j.mu.Lock()
	defer j.mu.Unlock()
	before = j.states[key]
	state := before
	change(&state)
	switch {
	case state == jobState{}:
		delete(j.states, key)
	case j.states == nil:
		j.states = map[job]jobState{key: state}
	default:
		j.states[key] = state
	}
	return before
}

func (s jobState) due() bool { return !s.running && !s.pause.Active() }

func (j *jobs) state(key job) jobState { return j.update(key, func(*jobState) {}) }

func (j *jobs) firstTry(key job) bool { return j.state(key).pause.Failures == 0 }

// begin reports whether the job was due, and has it running if so.
func (j *jobs) begin(key job) bool {
	return j.update(key, func(s *jobState) { s.running = s.running || s.due() }).due()
}

// ended sets the job's pause: this long after a success, and ever longer after failures.
func (j *jobs) ended(key job, pause time.Duration, err error) (before jobState) {
	return j.update(key, func(s *jobState) {
		s.lasting = err != nil && !attachMayPass(err)
		switch {
		case err != nil:
			s.pause = s.pause.After(jobBackoff, err.Error())
		case pause > 0:
			s.pause = memory.Backoff{Until: time.Now().Add(pause)}
		default:
			s.pause = memory.Backoff{}
		}
	})
}

// forget ends the pauses of these jobs.
func (j *jobs) forget(which func(jobState) bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(j.states, func(_ job, s jobState) bool { return !s.running && which(s) })
}

// startJob runs f in the background if the job is due. f returns how long it pauses after a success.
func (r *Runner) startJob(key job, subject string, f func() (time.Duration, error)) (started bool) {
	if started = r.jobs.begin(key); started {
		r.shared.Background.Go(func() { r.runJob(key, subject, f) })
	}
	return started
}

// runJob runs a job that has begun. A failure is logged once, and again if it turns into a lasting one.
func (r *Runner) runJob(key job, subject string, f func() (time.Duration, error)) {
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
		observe.Write(r.log, plan.Note{Subject: subject, Text: fmt.Sprintf("cannot %s, and will keep trying: %v", key.what, err), Warning: true})
	}
}

// startSizingJob is for a job that changes the pool's size. It does not begin while a Scale runs.
func (r *Runner) startSizingJob(key job, f func() (time.Duration, error)) {
	r.startJob(key, "", func() (time.Duration, error) {
		unlock := r.shared.Size.Try(SizeLock)
		if unlock == nil {
			return 0, nil
		}
		defer unlock()
		return f()
	})
}
