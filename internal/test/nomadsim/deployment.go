package nomadsim

import (
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// DeploymentStatus is how far a version of a service has got. One with unpromoted canaries is running.
type DeploymentStatus string

// The statuses of a deployment.
const (
	DeploymentRunning    DeploymentStatus = "running"
	DeploymentPaused     DeploymentStatus = "paused"
	DeploymentFailed     DeploymentStatus = "failed"
	DeploymentSuccessful DeploymentStatus = "successful"
	DeploymentCancelled  DeploymentStatus = "cancelled"
)

// progressDeadline is Nomad's default.
const progressDeadline = 10 * time.Minute

type deployment struct {
	id          string
	job         *job
	createIndex uint64
	status      DeploymentStatus
	canaries    int // those that wait for promotion
	healthy     int
	progressBy  time.Time // zero until a ProgressDeadline runs
	overdue     bool      // it has failed for want of progress
}

func (d *deployment) active() bool {
	return d.status == DeploymentRunning || d.status == DeploymentPaused
}

func (d *deployment) halted() bool {
	return d.status == DeploymentPaused || d.status == DeploymentFailed
}

// SetDeployment changes the status of a job's latest deployment, as `nomad deployment pause`, `resume` and `fail` do.
func (s *Sim) SetDeployment(key drain.JobKey, status DeploymentStatus) {
	s.withJob(key, func(j *job) {
		if j.deployment == nil {
			panic(fmt.Sprintf("nomadsim: the job %v has no deployment: call Submit, Update or Deploy first", key))
		}
		s.setDeployment(j.deployment, status)
		s.reviewDeployment(j)
		s.placeEverywhere()
	})
}

func (s *Sim) beginDeployment(j *job) *deployment {
	index := s.nextIndex()
	j.deployment = &deployment{id: fmt.Sprintf("%08x-0000-4000-9000-%012x", index, index), job: j, createIndex: index, status: DeploymentRunning}
	s.deployments = append(s.deployments, j.deployment)
	return j.deployment
}

func (s *Sim) setDeployment(d *deployment, status DeploymentStatus) {
	d.status = status
	s.nextIndex()
	if status == DeploymentSuccessful {
		d.canaries, d.job.promoted = 0, d.job
	}
}

// reviewDeployment ends one that is running, once the whole count is healthy at its version.
func (s *Sim) reviewDeployment(j *job) {
	d := j.deployment
	if d == nil || d.status != DeploymentRunning {
		return
	}
	d.healthy = 0
	for _, a := range j.allocations {
		if a.job == d.job && a.wanted() && a.healthy() {
			d.healthy++
		}
	}
	if d.canaries == 0 && d.healthy >= j.count {
		s.setDeployment(d, DeploymentSuccessful)
	}
}

// failWithoutProgress follows a bad verdict. For a deployment that only waits for room, see watchProgress.
func (s *Sim) failWithoutProgress(d *deployment) {
	healthy := d.healthy
	s.after(progressDeadline, func() {
		if d.status == DeploymentRunning && d.healthy <= healthy {
			s.failAtDeadline(d)
		}
	})
}

// nextVersion is the one that its replacement runs: the newest, even if that has failed, unless only canaries may run it.
func (a *allocation) nextVersion() *job {
	if a.canary {
		return a.job.newest
	}
	return a.job.promoted
}

// heldBack is true of a drained allocation that found no node, while the job's deployment forbids filling the gap.
func (a *allocation) heldBack() bool {
	d := a.job.deployment
	return a.passedOver && d != nil && (d.halted() || d.canaries > 0 && !a.canary)
}
