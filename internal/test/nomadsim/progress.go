package nomadsim

import (
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// watchProgress begins a JobSpec's ProgressDeadline, or begins it again. It runs from a deployment's first placement, and
// from each good verdict.
func (s *Sim) watchProgress(d *deployment) {
	if d.job.ProgressDeadline == 0 {
		return
	}
	d.progressBy = time.Now().Add(d.job.ProgressDeadline)
	s.after(d.job.ProgressDeadline, func() {
		if d.status == DeploymentRunning && !time.Now().Before(d.progressBy) && (d.canaries == 0 || d.healthy < d.canaries) {
			s.failAtDeadline(d)
			// The evaluation that follows ends the wait, and no later one takes it up.
			s.unplaced = slices.DeleteFunc(s.unplaced, func(a *allocation) bool { return a.job.is(d.job) })
			d.job.unplaced = 0
		}
	})
}

func (s *Sim) failAtDeadline(d *deployment) {
	d.overdue = true
	s.evaluated++
	s.setDeployment(d, DeploymentFailed)
}

// Rescale is `nomad job scale` with the count that the service has. Its new version takes the allocations over in place,
// and has a deployment that places the rest.
func (s *Sim) Rescale(key drain.JobKey) {
	s.withJob(key, func(old *job) {
		j := s.addVersion(old, old.JobSpec)
		j.promoted = j
		d, missing := s.beginDeployment(j), j.count-j.unplaced
		s.evaluated++
		for _, a := range j.allocations {
			if a.wanted() {
				a.job, a.deployment = j, d
				s.modify(a)
				s.watchProgress(d)
				missing--
			}
		}
		for range missing {
			s.replace(&allocation{job: j, name: j.nextName(), stopTakes: j.StopTakes})
		}
		s.reviewDeployment(j)
	})
}

func (d *deployment) description() string {
	if d.overdue {
		return "Failed due to progress deadline"
	}
	return map[DeploymentStatus]string{
		DeploymentRunning: "Deployment is running", DeploymentPaused: "Deployment is paused", DeploymentFailed: "Deployment marked as failed",
		DeploymentSuccessful: "Deployment completed successfully", DeploymentCancelled: "Cancelled due to newer version of job",
	}[d.status]
}

func (d *deployment) groupsReply() object {
	var placed, unhealthy int
	for _, a := range d.job.allocations {
		if a.deployment != d {
			continue
		}
		placed++
		if a.verdict != nil && !a.verdict.healthy {
			unhealthy++
		}
	}
	return object{Group: object{
		"DesiredCanaries": d.canaries, "Promoted": false, "DesiredTotal": d.job.count, "PlacedAllocs": placed, "UnhealthyAllocs": unhealthy,
	}}
}

// crowdedNodes returns those that a system job asks for, and that have no room for it.
func (s *Sim) crowdedNodes(j *job) (full []*node) {
	if j.Type != System || j.stopped {
		return nil
	}
	for _, n := range s.nodeOrder {
		if n.allocationOf(j) == nil && n.suits(j) && !n.hasRoomFor(j) {
			full = append(full, n)
		}
	}
	return full
}
