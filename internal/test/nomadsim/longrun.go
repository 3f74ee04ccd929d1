package nomadsim

import (
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// This file has the controls of a run that plays a whole workload.

// OnPlacement has f told of each allocation that is placed. A replacement has its predecessor's name. f runs under the
// lock, so it must not call the simulator.
func (s *Sim) OnPlacement(f func(job drain.JobKey, name string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onPlacement = f
}

// ScaleDown lowers a job's count by one, and stops the allocation of this name, or ends its wait.
func (s *Sim) ScaleDown(key drain.JobKey, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	j, waiting := s.jobs[key], len(s.unplaced)
	s.unplaced = slices.DeleteFunc(s.unplaced, func(a *allocation) bool { return a.job.is(j) && a.name == name })
	j.unplaced -= waiting - len(s.unplaced)
	s.scale(j, -1)
	s.evaluated++
	for _, a := range j.allocations {
		if a.name == name {
			a.awaitsReschedule = false
			s.stop(a)
		}
	}
	s.reviewDeployment(j)
}

// Forget drops the ended allocations that were placed over this long ago, the deployments that went well, and the purged
// nodes that are off. Nomad collects them too, and they would slow each step.
func (s *Sim) Forget(age time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetAllocations(func(a *allocation) bool { return a.over() && time.Since(a.placed) > age })
	s.deployments = slices.DeleteFunc(s.deployments, func(d *deployment) bool { return d.status == DeploymentSuccessful })
	gone := func(n *node) bool { return n.purged && n.client == clientOff }
	s.nodeOrder = slices.DeleteFunc(s.nodeOrder, gone)
	maps.DeleteFunc(s.nodes, func(_ string, n *node) bool { return gone(n) })
}
