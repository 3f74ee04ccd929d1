package histories

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

const (
	heartbeatTTL = 20 * time.Second
	slotsPerNode = 5
	forever      = 1000 * time.Hour
	// markUndone is left of the retiring mark on a server that was kept while Nomad did not know its node.
	markUndone = "undone"
)

var allocationSize = drain.Resources{CPU: 200, MemoryMB: 200, DiskMB: 10}

type node struct {
	drain.Node
	reported    *drain.Node
	machine     *machine
	meta        map[string]string
	allocations []*allocation
	// lastWork is what it ran when it went down, and guarded is true if that kept it from any removal.
	lastWork    []drain.Allocation
	guarded     bool
	silentSince time.Time
	stuckAs     drain.Status // a status that it keeps, whatever its client does
	collected   bool         // Nomad has forgotten it
	listed      bool         // some process has been shown it
	joined      time.Time
	served      time.Time // when anyone could last have seen it ready and eligible
	changed     time.Time

	// volumeMade is when its dynamic host volume was, if it has one.
	volumeMade time.Time
	// diedWithData is true if it has held data since it last went down.
	diedWithData bool
	// endangered is when its work last gave a reason to call its removal off.
	endangered time.Time

	spec         drain.Spec
	waited       bool      // our latest drain has met batch work, or a disk that is copied
	waitedLong   time.Time // when that last kept it from holding up a repair
	forMoney     bool      // our latest drain only saves money
	specSent     time.Time // from which Nomad counts the deadline
	heldByPerson bool
	stalled      bool // Nomad misses the end of the drain, until it is sent again
	vetoed       time.Time
	wiped        bool // its client's own drain has replaced the record of our removal
	// drainer began the latest removal at drainedAt, and undoer ended one at undoneAt.
	drainer, undoer     *process
	drainedAt, undoneAt time.Time
}

// allocation runs its main task, then its poststop task, and may still need its node after that.
type allocation struct {
	drain.Allocation
	replica
	placed                       time.Time
	ends                         time.Time // of its present stage; zero if it runs until it is told to stop
	stopTime, poststop, leftover time.Duration
	copiesDisk                   bool // its leftover is a disk, and not the claim on a volume
	terminal                     bool // to Nomad, whose drain no longer waits for it
}

func (n *node) offered() bool { return n.Status == drain.Ready && n.Eligible }

// drains is true while Nomad itself drains the node, which it does not do to one that is cordoned.
func (n *node) drains() bool { return n.Draining() && !n.LastDrain.Cordoned }

func (n *node) reachable() bool { return n.machine.running() && !n.machine.cutOff && n.stuckAs == "" }

// withheld is true while a drain of ours, and nothing else, keeps the node out of service.
func (n *node) withheld() bool { return n.undisturbed() && n.LastDrain.Claim != nil }

func (n *node) undisturbed() bool {
	d := n.LastDrain
	return d != nil && !n.Eligible && d.Status != drain.DrainCanceled && d.Overridden.IsZero()
}

func (n *node) claimed() bool { return n.withheld() && !n.LastDrain.Claim.Undone }

func (n *node) selfDrained() bool { return n.undisturbed() && n.LastDrain.OnShutdown }

// interrupted is true if our drain would be in force, had the client not drained itself.
func (n *node) interrupted() bool { return n.wiped && n.undisturbed() }

func (n *node) leaving() bool { return n.claimed() || n.interrupted() }

func (w *world) join(m *machine) *node {
	n := &node{machine: m, meta: map[string]string{}, joined: w.clock, Node: drain.Node{
		ID: "n-" + m.ID, Name: m.Name + ".novalocal", Class: firstPool, Datacenter: "dc1", NodePool: "default",
		Addresses: m.Addresses,
	}}
	// Other people's nodes have no room, or any work would fit.
	if m.ours() {
		n.Class = m.pool.name
		n.Capacity = drain.Resources{CPU: slotsPerNode * allocationSize.CPU, MemoryMB: slotsPerNode * allocationSize.MemoryMB, DiskMB: 1000}
	}
	if m.ours() && w.workload != nil && w.workload.mounts {
		n.HostVolumes = []drain.HostVolume{{Name: staticVolume}}
	}
	m.node = n
	w.register(n)
	return n
}

// register gives Nomad a node that it does not know, with no record of any drain.
func (w *world) register(n *node) {
	w.serial++
	n.CreateIndex, n.Status, n.Eligible, n.collected = uint64(w.serial), drain.Ready, true, false
	n.StatusSince, n.FirstSeen, n.changed = w.clock, w.clock, w.clock
	if w.rules.systemJob {
		n.allocations = append(n.allocations, &allocation{stopTime: 3 * time.Second, Allocation: drain.Allocation{
			ID: "system-" + n.ID, Name: "system", Job: drain.JobKey{ID: "system"}, System: true, Pinned: true,
		}})
	}
	w.nodes = append(w.nodes, n)
	w.stir()
}

// collect is Nomad's garbage collection.
func (w *world) collect() {
	w.nodes = slices.DeleteFunc(w.nodes, func(n *node) bool {
		if n.Alive() {
			return false
		}
		w.tell("Nomad collects %s", n.ID)
		w.seen["collected node"]++
		n.loseVeto(false)
		n.collected, n.changed, n.LastDrain, n.wiped, n.heldByPerson = true, time.Now(), nil, false, false
		return true
	})
}

// loseVeto is for whatever wipes Nomad's record of a veto, which is lost if the server took no mark.
// A drain in its place still shows the veto, to a server that is marked as retiring.
func (n *node) loseVeto(leavesDrain bool) {
	marks := n.machine.Marks
	if (marks.Retiring == "" || !leavesDrain) && marks.SparedUntil.Before(n.vetoed.Add(time.Hour)) {
		n.vetoed = time.Time{}
	}
}

func (w *world) selfDrain(n *node) {
	w.tell("%s drains itself", n.ID)
	w.seen["self-drain"]++
	// With Nomad's record gone, only the server's marks can say whose the node was.
	marks := n.machine.Marks
	marked := marks.Restart && marks.Retiring != markUndone
	wiped := n.claimed() || marked
	if marked && !n.claimed() {
		n.heldByPerson = marks.WasIneligible
	} else if !wiped && !n.machine.stoppedByUs {
		n.heldByPerson = true
	}
	n.loseVeto(false)
	n.startDrain(nil, drain.Spec{Deadline: time.Hour})
	n.LastDrain.OnShutdown, n.wiped, n.allocations = true, wiped, nil
}

func (w *world) tickNode(n *node) {
	heard := n.machine.running() && !n.machine.cutOff
	if heard {
		n.silentSince = time.Time{}
	} else if n.silentSince.IsZero() {
		n.silentSince = w.clock
	}
	status := cmp.Or(n.stuckAs, drain.Ready)
	if !heard && (!n.Alive() || w.reached(n.silentSince.Add(heartbeatTTL))) {
		status = drain.Down
	}
	if status != n.Status {
		n.Status, n.StatusSince, n.changed = status, w.clock, w.clock
		if status == drain.Down {
			n.guarded = n.runsProtectedJob() && !n.leaving()
			n.lastWork, n.allocations = n.work(false), nil
		}
	}
	if n.reachable() {
		n.allocations = slices.DeleteFunc(n.allocations, w.tickAllocation)
	}
	n.waited = n.leaving() && (n.waited || slices.ContainsFunc(n.allocations, func(a *allocation) bool { return a.Batch || a.Move == drain.Copying }))
	if n.drains() {
		w.tickDrain(n)
	}
}

// tickAllocation reports whether the allocation no longer needs its node.
func (w *world) tickAllocation(a *allocation) bool {
	if a.ends.IsZero() || !w.reached(a.ends) {
		return false
	}
	a.Stopping, a.terminal = true, true
	switch {
	case a.poststop > 0:
		w.seen["poststop task"]++
		a.ends, a.poststop = w.clock.Add(a.poststop), 0
	case a.leftover > 0:
		w.seen["leftover"]++
		a.ends, a.leftover, a.Leftover = w.clock.Add(a.leftover), 0, "it still claims a CSI volume"
		if a.copiesDisk {
			a.Leftover, a.Move = "its successor is still copying its disk", drain.Copying
		}
	default:
		return true
	}
	return false
}

// tickDrain calls a drain complete while system allocations, poststop tasks, and those stopped by the deadline, still run.
func (w *world) tickDrain(n *node) {
	overdue := n.spec.Deadline < 0 || n.spec.Deadline > 0 && w.reached(n.specSent.Add(n.spec.Deadline+time.Second))
	for _, s := range w.services() {
		w.migrate(s, n, overdue)
	}
	complete := true
	for _, a := range n.allocations {
		if a.Batch && !a.Stopping && overdue && n.withheld() {
			w.checkBatchStop(n, a)
		}
		if !a.System && a.service == nil && (!a.Batch || overdue) {
			w.evict(a)
		}
		complete = complete && (a.System || a.terminal || overdue)
	}
	if !complete || n.stalled && !overdue {
		return
	}
	for _, a := range n.allocations {
		if a.System && !n.spec.IgnoreSystemJobs {
			w.evict(a)
		}
	}
	n.LastDrain.Status, n.LastDrain.Updated = drain.DrainComplete, w.clock
}

// evict stops an allocation, and moves a service's to a node that has room.
func (w *world) evict(a *allocation) {
	if a.Stopping {
		return
	}
	if a.Job.ID == "web" {
		if to := pick(w, w.nodes, func(n *node) bool { return n.machine.works() && n.room(time.Now()) > 0 }); to != nil {
			w.place(to, &allocation{placed: a.placed, ends: a.ends, stopTime: time.Second, Allocation: drain.Allocation{Job: a.Job}})
		}
	}
	a.Stopping, a.ends = true, w.clock.Add(a.stopTime)
	w.stir()
}

func (w *world) place(n *node, a *allocation) {
	w.serial++
	a.ID, a.Resources = fmt.Sprint(a.Job.ID, w.serial), allocationSize
	a.Name = a.ID
	n.allocations = append(n.allocations, a)
}

// load counts the allocations placed by then that need a node, and are not tied to this one.
func (n *node) load(by time.Time) (load int) {
	for _, a := range n.allocations {
		if !a.System && !a.Stopping && !a.placed.After(by) {
			load++
		}
	}
	return load
}

// toMove is the part of its load that needs room elsewhere. Batch work ends where it is.
func (n *node) toMove(by time.Time) (load int) {
	for _, a := range n.allocations {
		if a.Service() && !a.Stopping && !a.placed.After(by) {
			load++
		}
	}
	return load
}

func (n *node) room(by time.Time) int { return int(n.Capacity.CPU/allocationSize.CPU) - n.load(by) }

func (n *node) runsProtectedJob() bool {
	return slices.ContainsFunc(n.allocations, func(a *allocation) bool { return a.Protected && !a.Stopping })
}

func (n *node) protected() bool { return n.meta[drain.MetaProtected] != "" || n.runsProtectedJob() }

func (n *node) work(leftovers bool) (allocations []drain.Allocation) {
	for _, a := range n.allocations {
		if leftovers || a.Leftover == "" {
			allocations = append(allocations, a.Allocation)
		}
	}
	return allocations
}

func (n *node) setMeta(key string, value *string) {
	delete(n.meta, key)
	if value != nil {
		n.meta[key] = *value
	}
	n.Meta = drain.NewProperties(n.meta)
}

func (n *node) startDrain(claim *drain.Claim, spec drain.Spec) {
	now := time.Now().Truncate(time.Second)
	if !n.drains() {
		n.LastDrain = &drain.Drain{Status: drain.DrainRunning, Started: now}
	}
	n.LastDrain.Claim, n.LastDrain.Updated, n.LastDrain.OnShutdown = claim, now, false
	n.LastDrain.HasDeadline = spec.Deadline > 0
	n.Eligible, n.spec, n.specSent, n.stalled, n.wiped = false, spec, now, false, false
}

// cancelDrain records nothing about a drain that is already complete.
func (n *node) cancelDrain(eligible bool) {
	if n.drains() {
		n.LastDrain.Status, n.LastDrain.Updated = drain.DrainCanceled, time.Now().Truncate(time.Second)
	} else if n.Draining() && eligible {
		n.override()
	}
	n.Eligible = n.Eligible || eligible
}

func (n *node) toggle(eligible bool) {
	if n.Eligible != eligible && n.LastDrain != nil {
		n.override()
	}
	n.Eligible, n.heldByPerson = eligible, !eligible
}

// override records a change of eligibility, which ends a cordon.
func (n *node) override() {
	d := n.LastDrain
	d.Overridden = time.Now()
	if d.Cordoned {
		d.Status, d.Cordoned = drain.DrainComplete, false
	}
}
