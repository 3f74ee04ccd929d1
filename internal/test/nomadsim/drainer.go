package nomadsim

import (
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

type lastDrain struct {
	Status               drain.DrainStatus
	StartedAt, UpdatedAt time.Time
	AccessorID           string
	Meta                 map[string]string
}

// Drain is a person's `nomad node drain -enable -m maintenance`. It takes over a drain that is running.
func (s *Sim) Drain(nodeID string, spec drain.Spec) {
	s.withNode(nodeID, func(n *node) { s.updateDrain(n, &spec, false, map[string]string{"message": "maintenance"}) })
}

// DrainWithoutMessage is a person's plain `nomad node drain -enable`. A drain that is running keeps its meta.
func (s *Sim) DrainWithoutMessage(nodeID string, spec drain.Spec) {
	s.withNode(nodeID, func(n *node) { s.updateDrain(n, &spec, false, nil) })
}

// CancelDrain is a person's `nomad node drain -disable`, with or without -keep-ineligible.
func (s *Sim) CancelDrain(nodeID string, keepIneligible bool) {
	s.withNode(nodeID, func(n *node) { s.updateDrain(n, nil, !keepIneligible, nil) })
}

// SetEligible is a person's `nomad node eligibility`. It is false if Nomad refuses, as it does during a drain.
func (s *Sim) SetEligible(nodeID string, eligible bool) (accepted bool) {
	s.withNode(nodeID, func(n *node) { accepted = s.setEligible(n, eligible) })
	return accepted
}

func (s *Sim) setEligible(n *node, eligible bool) bool {
	if n.strategy != nil && eligible {
		return false
	}
	if n.eligible == eligible {
		return true
	}
	n.eligible = eligible
	s.touch(n)
	if eligible {
		n.record("Cluster", "Node marked as eligible for scheduling")
	} else {
		n.record("Cluster", "Node marked as ineligible for scheduling")
	}
	s.offer(n)
	return true
}

func (s *Sim) updateDrain(n *node, strategy *drain.Spec, markEligible bool, meta map[string]string) {
	running := n.strategy != nil
	// The drainer takes no notice of a strategy that is sent again, unless that moves its deadline.
	repeated := running && strategy != nil && *strategy == *n.strategy && strategy.Deadline <= 0
	if !repeated {
		n.strategy, n.migrating = strategy, false
	}
	s.touch(n)
	switch {
	case strategy != nil && running:
		n.record("Drain", "Node drain strategy updated")
	case strategy != nil:
		n.record("Drain", "Node drain strategy set")
		n.lastDrain = &lastDrain{Status: drain.DrainRunning, StartedAt: n.statusUpdated}
	case running:
		n.record("Drain", "Node drain disabled")
		n.lastDrain.Status = drain.DrainCanceled
	}
	// Cancelling a drain that has ended records nothing.
	if strategy != nil || running {
		n.lastDrain.UpdatedAt = n.statusUpdated
		if len(meta) > 0 {
			n.lastDrain.Meta = meta
		}
	}
	if strategy == nil {
		n.eligible = n.eligible || markEligible
		s.offer(n)
		return
	}
	n.eligible = false
	if repeated {
		return
	}
	// The drainer watches only jobs that still want to run here. Without one, nothing wakes it before the deadline.
	n.drainWatched = slices.ContainsFunc(n.allocations, func(a *allocation) bool { return !a.job.onEveryNode() && a.wanted() })
	s.duringDrain(n, drainerDelay, s.completeIfEmpty)
	s.duringDrain(n, migrationDelay, s.migrate)
	if strategy.Deadline != 0 {
		s.duringDrain(n, max(strategy.Deadline, drainerDelay), s.complete)
	}
}

// duringDrain runs step later, unless the node's current drain has ended or changed by then.
func (s *Sim) duringDrain(n *node, delay time.Duration, step func(*node)) {
	strategy := n.strategy
	if strategy == nil {
		return
	}
	s.after(delay, func() {
		if n.strategy == strategy {
			step(n)
		}
	})
}

// migrate stops as many of each service as its migrate block allows, even if they have nowhere to go.
func (s *Sim) migrate(n *node) {
	n.migrating = true
	for _, a := range n.allocations {
		if a.job.Type == Service && a.wanted() && a.job.newest.movable() > 0 {
			s.evict(a)
		}
	}
}

// movable is how many the drainer may stop now. It counts a bad verdict as it does a good one.
func (j *job) movable() int {
	judged := 0
	for _, a := range j.allocations {
		if a.wanted() && a.verdict != nil {
			judged++
		}
	}
	return judged - (j.count - j.migrateBlock().MaxParallel)
}

// wakeDrainer follows a change that may let more of a job move.
func (s *Sim) wakeDrainer(j *job) {
	if j.Type != Service {
		return
	}
	for _, n := range s.nodeOrder {
		if n.migrating && n.strategy != nil && n.allocationOf(j) != nil {
			s.duringDrain(n, drainerDelay, s.migrate)
		}
	}
}

// evict tells an allocation to stop, and places its replacement without waiting. Batch work gets none.
func (s *Sim) evict(a *allocation) {
	a.migrating = true
	s.stop(a)
	if a.job.Type != Service || a.canary && a.job.deployment.halted() {
		return
	}
	s.replace(a)
	a.passedOver = a.next == nil
}

func (s *Sim) completeIfEmpty(n *node) {
	if !slices.ContainsFunc(n.allocations, func(a *allocation) bool { return a.job.Type != System && a.outcome == "" }) {
		s.complete(n)
	}
}

// complete tells what is left to stop, and does not wait for it.
func (s *Sim) complete(n *node) {
	for _, a := range n.allocations {
		if a.wanted() && (a.job.Type != System || !n.strategy.IgnoreSystemJobs) {
			s.evict(a)
		}
	}
	n.strategy = nil
	s.touch(n)
	n.lastDrain.Status, n.lastDrain.UpdatedAt = drain.DrainComplete, n.statusUpdated
	n.record("Drain", "Node drain complete")
}
