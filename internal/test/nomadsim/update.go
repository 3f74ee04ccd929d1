package nomadsim

import (
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Update registers a new version of a service, which cannot be applied in place. With Canaries it places those beside
// the old allocations, and is never promoted. Otherwise it replaces maxParallel at a time, while its deployment runs.
func (s *Sim) Update(key drain.JobKey, maxParallel int, change func(*JobSpec)) {
	s.withJob(key, func(old *job) {
		if d := s.deploy(old, DeploymentRunning, change); d.canaries == 0 {
			s.roll(d, maxParallel)
		}
	})
}

// Deploy is an Update that is caught at its start: its deployment has this status, and the old allocations stay.
// With Canaries it places those.
func (s *Sim) Deploy(key drain.JobKey, status DeploymentStatus, change func(*JobSpec)) {
	s.withJob(key, func(old *job) { s.deploy(old, status, change) })
}

func (s *Sim) deploy(old *job, status DeploymentStatus, change func(*JobSpec)) *deployment {
	spec := old.JobSpec
	if change != nil {
		change(&spec)
	}
	next := s.addVersion(old, spec)
	d := s.beginDeployment(next)
	d.canaries = next.Canaries
	if d.canaries == 0 {
		next.promoted = next
	}
	s.evaluated++
	for i := range d.canaries {
		s.replace(&allocation{job: next, name: next.nameAt(i), stopTakes: next.StopTakes, canary: true})
	}
	s.setDeployment(d, status)
	s.wakeDrainer(next)
	return d
}

// roll looks each second at what may be replaced next. What was blocked is tried anew, as by a new evaluation.
func (s *Sim) roll(d *deployment, maxParallel int) {
	j, waiting, waitedSince := d.job, len(s.unplaced), d.job.blocked
	waited := j.unplaced
	defer func() {
		if j.unplaced != waited {
			s.evaluated++
		}
	}()
	s.unplaced = slices.DeleteFunc(s.unplaced, func(a *allocation) bool { return a.job == j && a.updates != nil })
	j.unplaced -= waiting - len(s.unplaced)
	outdated := slices.DeleteFunc(slices.Clone(j.allocations), func(a *allocation) bool { return a.job == j || !a.wanted() })
	if !d.active() || len(outdated) == 0 {
		return
	}
	slots := maxParallel
	for _, a := range j.allocations {
		if a.job == j && !a.stopping && (!a.healthy() || time.Since(a.placed) < minHealthyTime) {
			slots--
		}
	}
	if d.status == DeploymentRunning {
		for _, a := range outdated[:min(max(slots, 0), len(outdated))] {
			s.placeOver(a, j)
		}
	}
	if waited > 0 {
		j.blocked = waitedSince
	}
	s.after(time.Second, func() { s.roll(d, maxParallel) })
}

// placeOver follows Nomad's computePlacements: a successor may use its predecessor's room. If it finds no node, the
// predecessor runs on.
func (s *Sim) placeOver(old *allocation, next *job) {
	successor := &allocation{job: next, name: old.name, stopTakes: next.StopTakes, updates: old}
	old.outcome = "complete"
	i := slices.IndexFunc(s.nodeOrder, func(n *node) bool { return n.takes(next) })
	old.outcome = ""
	if i < 0 {
		s.block(successor)
		return
	}
	s.succeed(successor, s.nodeOrder[i])
}
