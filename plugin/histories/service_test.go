package histories

import (
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

const (
	healthyDeadline = 5 * time.Minute
	// progressDeadline is shorter than Nomad's default, so that a deployment can fail within a storm.
	progressDeadline = 3 * time.Minute
	firstReschedule  = 30 * time.Second
	serviceGroup     = "main"
)

// fate is how a replica fares once it has been set up.
type fate int

const (
	thrives fate = iota
	// crashes ends the allocation, which is rescheduled.
	crashes
	// languishes runs on, and is called unhealthy at its healthy_deadline.
	languishes
)

// service is a job of one group, which Nomad keeps at its count.
type service struct {
	key         drain.JobKey
	slots       []*slot
	maxParallel int
	sticky      bool
	// writes is true if it mounts staticVolume for writing. wrote holds when it first ran on each node.
	writes bool
	wrote  map[*node]time.Time
	// version is the newest, and flaw the fate of all that run it.
	version uint64
	flaw    fate
	// deployment is the status of the newest version's, and empty once that has succeeded.
	deployment string
	progressed time.Time
	stopped    bool
	// changed is when anything about it last did. upset is when it last suffered something that no drain of ours began.
	changed, upset time.Time
}

// slot is one of a service's count.
type slot struct {
	// current is nil while the slot is empty. One that has crashed stays until it is rescheduled.
	current *allocation
	// moved holds those that a drain has stopped, until a later one is healthy.
	moved      []*allocation
	failures   int
	passedOver bool // it found no room as it was drained
}

// replica is what an allocation of a service has besides.
type replica struct {
	service  *service
	node     *node
	previous *allocation // which has to end before this one is set up
	fate     fate
	// due is the time of its verdict, and after a crash that of its rescheduling.
	setUp, due time.Time
	crashed    bool
}

func (a *allocation) onItsNode() bool { return slices.Contains(a.node.allocations, a) }

// wanted returns the replicas that Nomad wants to run, and that have not ended.
func (s *service) wanted() (replicas []*allocation) {
	for _, slot := range s.slots {
		if a := slot.current; a != nil && !a.Stopping && a.onItsNode() {
			replicas = append(replicas, a)
		}
	}
	return replicas
}

func (s *service) count(so func(*allocation) bool) (count int) {
	for _, a := range s.wanted() {
		if so(a) {
			count++
		}
	}
	return count
}

func healthy(a *allocation) bool { return a.Health == drain.Healthy }

// justChanged is also true for a replica that was lost in this step, which only the next one records.
func (s *service) justChanged() bool {
	return recent(s.changed, modelStep) || slices.ContainsFunc(s.slots, func(slot *slot) bool {
		return slot.current != nil && !slot.current.crashed && !slot.current.onItsNode()
	})
}

func (s *service) halted() bool { return s.deployment == "failed" || s.deployment == "paused" }

// movable is how many the drainer may stop now. It counts a bad verdict as it does a good one.
func (s *service) movable() int {
	judged := s.count(func(a *allocation) bool { return a.Health != drain.Unproven })
	return judged - (len(s.slots) - s.maxParallel)
}

func (w *world) touch(s *service) {
	s.changed = w.clock
	w.stir()
}

func (w *world) tickService(s *service) {
	if s.stopped {
		return
	}
	for _, slot := range s.slots {
		w.tickSlot(s, slot)
	}
	if s.deployment == drain.DeploymentRunning {
		w.tickDeployment(s)
	}
}

func (w *world) tickSlot(s *service, slot *slot) {
	switch a := slot.current; {
	case a == nil:
		if !slot.passedOver || !s.halted() {
			w.fill(s, slot, nil)
		}
	case a.crashed:
		if s.deployment != "failed" && w.reached(a.due) {
			w.fill(s, slot, nil)
		}
	case !a.onItsNode():
		w.tell("%s is lost", a.ID)
		slot.current, s.upset = nil, w.clock
		w.touch(s)
	case a.Health != drain.Unproven || !a.node.reachable():
	case a.setUp.IsZero():
		if a.previous == nil || a.previous.terminal || !a.previous.onItsNode() {
			w.setUp(a)
		}
	case w.reached(a.due):
		w.judge(slot, a)
	}
}

// fill places the job's newest version, whatever has become of its deployment.
func (w *world) fill(s *service, slot *slot, previous *allocation) bool {
	n := pick(w, w.nodes, func(n *node) bool { return n.offered() && n.room(time.Now()) > 0 })
	if n == nil {
		return false
	}
	a := &allocation{placed: w.clock, stopTime: w.seconds(1, 15), replica: replica{service: s, node: n, previous: previous}}
	a.Job, a.Group, a.Version, a.Health, a.StickyDisk = s.key, serviceGroup, s.version, drain.Unproven, s.sticky
	w.place(n, a)
	w.tell("Nomad places %s of version %d on %s", a.ID, a.Version, n.ID)
	if s.writes && s.wrote[n].IsZero() {
		s.wrote[n] = w.clock
	}
	slot.current, slot.passedOver = a, false
	w.touch(s)
	return true
}

func (w *world) setUp(a *allocation) {
	a.fate = a.service.flaw
	if a.fate == thrives && (w.chance(w.weather.failStart) || w.breaksWork(a.node.machine)) {
		a.fate = []fate{crashes, languishes}[w.rng.IntN(2)]
	}
	takes := w.seconds(10, 40)
	if a.fate == languishes {
		takes = healthyDeadline
	}
	a.setUp, a.due = w.clock, w.clock.Add(takes)
	w.stir()
}

func (w *world) judge(slot *slot, a *allocation) {
	s := a.service
	switch a.fate {
	case thrives:
		w.tell("%s is healthy", a.ID)
		a.Health, slot.moved, slot.failures, s.progressed = drain.Healthy, nil, 0, w.clock
	case languishes:
		w.tell("%s is called unhealthy", a.ID)
		a.Health = drain.Unhealthy
	case crashes:
		w.crash(slot)
	}
	if len(slot.moved) > 0 {
		w.seen["failed replacement"]++
	}
	w.touch(s)
}

func (w *world) crash(slot *slot) {
	a := slot.current
	w.tell("%s crashes", a.ID)
	a.Health, a.crashed, a.Stopping = drain.Unhealthy, true, true
	a.due = w.clock.Add(min(firstReschedule<<min(slot.failures, 7), time.Hour))
	a.node.allocations = slices.DeleteFunc(a.node.allocations, func(other *allocation) bool { return other == a })
	slot.failures++
	w.touch(a.service)
}

// tickDeployment replaces one replica at a time, the unhealthy first.
func (w *world) tickDeployment(s *service) {
	upToDate := s.count(func(a *allocation) bool { return a.Version == s.version && healthy(a) })
	switch {
	case upToDate == len(s.slots):
		w.tell("the deployment of %s succeeds", s.key.ID)
		s.deployment = ""
		w.touch(s)
		return
	case w.reached(s.progressed.Add(progressDeadline)):
		w.tell("the deployment of %s fails", s.key.ID)
		w.seen["failed deployment"]++
		s.deployment = "failed"
		w.touch(s)
		return
	}
	var next *slot
	for _, slot := range s.slots {
		switch a := slot.current; {
		case a == nil || a.Version == s.version && !healthy(a):
			return
		case a.Version < s.version && (next == nil || !healthy(a)):
			next = slot
		}
	}
	old := next.current
	stopping := old.Stopping
	old.Stopping = true // its room may be used
	if !w.fill(s, next, old) {
		old.Stopping = stopping
		return
	}
	old.ends, s.upset = w.clock.Add(old.stopTime), w.clock
}

// migrate is the drainer's pass over one service on one node. It stops a replica even if that has nowhere to go.
func (w *world) migrate(s *service, n *node, overdue bool) {
	var leaving []*slot
	for _, slot := range s.slots {
		if a := slot.current; a != nil && a.node == n && !a.Stopping && a.onItsNode() && (overdue || len(leaving) < s.movable()) {
			leaving = append(leaving, slot)
		}
	}
	if len(leaving) == 0 {
		return
	}
	if n.withheld() {
		w.checkMigration(s, n, leaving)
	} else {
		s.upset = w.clock
	}
	for _, slot := range leaving {
		a := slot.current
		w.tell("the drain of %s stops %s", n.ID, a.ID)
		a.Stopping, a.ends = true, w.clock.Add(a.stopTime)
		slot.current, slot.moved = nil, append(slot.moved, a)
		slot.passedOver = !w.fill(s, slot, a)
	}
	w.touch(s)
}

// moves returns the ended replicas that a drain took off the node, and whose replacements are not healthy yet.
func (w *world) moves(n *node) (moves []allocation) {
	for _, s := range w.services() {
		for _, slot := range s.slots {
			for _, a := range slot.moved {
				// Nomad forgets an ended allocation after an hour.
				if a.node == n && a.terminal && time.Since(a.ends) < time.Hour {
					moves = append(moves, slot.moveOf(*a))
				}
			}
		}
	}
	return moves
}

func (s *slot) moveOf(a allocation) allocation {
	switch next := s.current; {
	case next == nil:
		a.Leftover, a.Move = "it has no replacement", drain.Unplaced
	case next.Health == drain.Unhealthy:
		a.Leftover, a.Move = "its replacement has not become healthy", drain.Failed
	default:
		a.Leftover, a.Move = "its replacement is not healthy yet", drain.Starting
		if !next.setUp.IsZero() {
			a.Overdue = next.setUp.Add(healthyDeadline - 30*time.Second)
		}
	}
	return a
}

func (s *service) spec() *drain.Job {
	group := drain.Group{
		Count: len(s.slots), Resources: allocationSize, StickyDisk: s.sticky,
		Migrate: drain.Migrate{MaxParallel: s.maxParallel, Forbidden: s.maxParallel == 0},
	}
	if s.writes {
		group.HostVolumes = []drain.HostVolume{{Name: staticVolume}}
	}
	return &drain.Job{
		Version: s.version, Stopped: s.stopped, Datacenters: []string{"*"}, NodePool: "default",
		Groups: map[string]drain.Group{serviceGroup: group},
	}
}
