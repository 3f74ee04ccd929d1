package nomadsim

import (
	"maps"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// CollectGarbage has Nomad forget the nodes that are down, as `nomad system gc` or the passing of a day does.
func (s *Sim) CollectGarbage() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.nodeOrder {
		if !n.purged && n.status == drain.Down {
			s.purge(n)
		}
	}
}

// CollectAllocations has Nomad forget those that have ended, as the passing of an hour does. Their jobs stay. A batch job
// that is not dead keeps those of its newest version.
func (s *Sim) CollectAllocations() {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := map[*job]bool{}
	for _, j := range s.jobs {
		kept[j] = j.Type == Batch && j.status() != "dead"
	}
	s.nextIndex()
	s.forgetAllocations(func(a *allocation) bool { return a.over() && !kept[a.job] })
}

// CollectJobs has Nomad forget the jobs that were stopped and the batch jobs that are dead, if all their allocations have
// ended, as the passing of four hours does.
func (s *Sim) CollectJobs() {
	s.mu.Lock()
	defer s.mu.Unlock()
	collected := map[*registration]bool{}
	for _, j := range s.jobs {
		ends := j.stopped || j.Type == Batch || j.Type == SysBatch
		if ends && j.status() == "dead" && !slices.ContainsFunc(j.allocations, func(a *allocation) bool { return !a.over() }) {
			collected[j.registration] = true
			s.forgetJob(j)
		}
	}
	s.forgetAllocations(func(a *allocation) bool { return collected[a.job.registration] })
}

func (a *allocation) over() bool { return a.outcome != "" && !a.alive && !a.awaitsReschedule }

func (s *Sim) forgetJob(j *job) {
	delete(s.jobs, j.key())
	s.nextIndex()
	s.deployments = slices.DeleteFunc(s.deployments, func(d *deployment) bool { return d.job.is(j) })
}

func (s *Sim) forgetAllocations(gone func(*allocation) bool) {
	jobs := map[*registration]bool{}
	for _, a := range s.allocations {
		if gone(a) {
			jobs[a.job.registration] = true
		}
	}
	for j := range jobs {
		j.allocations = slices.DeleteFunc(j.allocations, gone)
	}
	for _, n := range s.nodeOrder {
		n.allocations = slices.DeleteFunc(n.allocations, gone)
	}
	s.allocations = slices.DeleteFunc(s.allocations, gone)
	maps.DeleteFunc(s.allocationByID, func(_ string, a *allocation) bool { return gone(a) })
}
