package nomadsim

import "time"

// This file is what follows the end of an allocation's main task: its poststop task, the copying of its disk, and the
// release of its volume.

const poststopTask = "cleanup"

// FailAllocation has its main task fail, with no replacement. It is failed at once, while its poststop task runs.
func (s *Sim) FailAllocation(id string) {
	s.withAllocation(id, func(a *allocation) {
		if a.outcome == "" && a.node.reachable() {
			s.fail(a)
		}
	})
}

// ReleaseVolume ends an allocation's claim on its CSI volume now.
func (s *Sim) ReleaseVolume(allocationID string) {
	s.withAllocation(allocationID, func(a *allocation) { a.claimsVolume = false })
}

func (s *Sim) withAllocation(id string, f func(*allocation)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.allocationByID[id]; a != nil {
		f(a)
	}
}

func (s *Sim) afterUnlessNever(delay time.Duration, f func()) {
	if delay != Never {
		s.after(delay, f)
	}
}

func (s *Sim) endMainTask(a *allocation) {
	switch {
	case !a.alive || a.job.PoststopTakes == 0:
		s.finish(a)
	case !a.inPoststop:
		a.inPoststop = true
		s.afterUnlessNever(a.job.PoststopTakes, func() { s.finish(a) })
	}
}

// unmount begins once every task has ended. Only a client in touch can release a claim.
func (s *Sim) unmount(a *allocation) {
	if a.claimsVolume {
		s.afterUnlessNever(a.job.UnmountTakes, func() { a.claimsVolume = a.claimsVolume && !a.node.reachable() })
	}
}

// copyDisk has a successor copy from a predecessor that has ended, and then go on.
func (s *Sim) copyDisk(next *allocation) {
	done := func() {
		next.diskFrom = nil
		s.prepare(next)
	}
	if next.diskFrom.node.client == clientOff {
		done() // it starts with an empty disk
		return
	}
	s.afterUnlessNever(next.job.DiskCopyTakes, done)
}

// leftovers says what would be lost with the machine, besides the tasks that run.
func (n *node) leftovers() []string {
	var all []string
	for _, a := range n.allocations {
		if a.next != nil && a.next.diskFrom == a && a.next.wanted() {
			all = append(all, "the disk of "+a.name)
		}
		if a.claimsVolume {
			all = append(all, "the volume of "+a.name)
		}
	}
	return all
}
