package decide

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const (
	// stopGrace is how long past its deadline a drain may take before we give the node back.
	stopGrace = 15 * time.Minute
	// stallTime is how long a drain with no deadline may stand still.
	stallTime = 30 * time.Minute
	// placingTime is longer than Nomad takes to place a replacement that has room.
	placingTime = time.Minute
	// deadlineSlack lets a Nomad that has the deadline act on it first.
	deadlineSlack = 10 * time.Second
	// briefWait is how long a drain waits for batch work or a disk before it lets the pool go on.
	briefWait = 30 * time.Second
)

// DrainLook is one look at a live node that we are draining, or are about to.
type DrainLook struct {
	Node *drain.Node
	// Allocations is from Nomad.NodeAllocations. Work has the jobs and the replicas of those that are ToMove.
	Allocations []drain.Allocation
	Work        *state.Work
	Writers     state.Writers
	Policy      *config.Policy
	Claim       drain.Claim
	Now         time.Time
	// NotBegun is true for the look just before the drain.
	NotBegun bool
	// Age is the drain's, and Still how long it has not been Moving or seen an allocation change.
	Age, Still time.Duration
}

// DrainStep is what to do about a drain.
type DrainStep int

// The steps.
const (
	KeepWaiting DrainStep = iota
	// Drained means that the server may go.
	Drained
	// Refuse gives the node back, for what its removal would now cost.
	Refuse
	// GiveUp gives the node back, since its drain has stalled. WorkFailed does since its work does not run elsewhere.
	GiveUp
	WorkFailed
	// StopTheRest has Nomad stop all that still runs.
	StopTheRest
	// Cordon suspends the drain while it HoldsForVerdict. It also does while only batch work is left, since the Nomad APM
	// fails for as long as a node drains.
	Cordon
	// Resume sends the drain again: to take a suspended one up, or to withdraw its deadline.
	Resume
)

func (l DrainLook) motive() state.Motive { return ClaimedMotive(l.Claim) }

// deadline is 0 for none. Saving money never forces.
func (l DrainLook) deadline() time.Duration {
	if l.Claim.Saving {
		return 0
	}
	return l.Policy.Drain.Deadline
}

// Spec returns how to drain. Nomad is not given the deadline while services are there. Otherwise: their replacements
// fail, the plugin dies, and the deadline stops the last replicas.
func (l DrainLook) Spec() drain.Spec {
	spec := l.Policy.Drain
	if spec.Deadline = l.deadline(); slices.ContainsFunc(l.Allocations, state.ToMove) {
		spec.Deadline = 0
	}
	return spec
}

// Objection says why the removal may not begin or go on, or "". It does not wait for replicas that are starting, as the
// plan does, since those may have left the other nodes of the same plan.
func (l DrainLook) Objection() string {
	reason := state.Reason(l.Claim.Reason)
	if why := WorkObjection(l.Allocations, l.Policy, reason); why != "" {
		return why
	}
	rater := Rater{Work: l.Work, Writers: l.Writers, Policy: l.Policy, Reason: reason, Draining: !l.NotBegun}
	return cmp.Or(Refusal(l.motive(), rater.Rate(l.Node, l.Allocations)), Refusal(l.motive(), l.awaitedVerdict()))
}

// awaitedVerdict rates last replicas whose fellows are starting elsewhere, and not in their place. Otherwise: one lands
// between our read and the drain, the others are called unhealthy, and Nomad moves it on that verdict.
func (l DrainLook) awaitedVerdict() Impact {
	for _, here := range state.SharesOf(l.Allocations) {
		key := state.GroupOf(here.Example)
		all := l.Work.ReplicasOf(key)
		moved := func(a drain.Allocation) bool { return state.GroupOf(&a) == key && !state.ToMove(a) }
		if here.Healthy > 0 && all.Healthy <= here.Healthy && all.Running() > here.Running && !slices.ContainsFunc(l.Allocations, moved) {
			return Impact{Rating: Outage, Why: fmt.Sprintf("it runs the only healthy replicas of %s", key), Fix: "get the others healthy; see nomad job status"}
		}
	}
	return Impact{}
}

// HoldsForVerdict reports whether a replica here has yet to be judged, while its group has no healthy one elsewhere.
// Otherwise: it becomes healthy, and Nomad moves it on that verdict before our next look, though it is the only one.
func (l DrainLook) HoldsForVerdict() bool {
	return !l.Claim.Forced && slices.ContainsFunc(l.Allocations, func(a drain.Allocation) bool {
		return state.ToMove(a) && a.Health == drain.Unproven && l.Work.HealthyBeyond(l.Node.ID, state.GroupOf(&a)) == 0
	})
}

// Running returns the allocations whose tasks must stop.
func (l DrainLook) Running() []drain.Allocation {
	return lists.Filter(awaited(l.Allocations, l.Policy), func(a drain.Allocation) bool { return a.Leftover == "" })
}

// Leftovers returns the ended allocations that still need the node, less the moves whose outcome the user has waived.
func (l DrainLook) Leftovers() []drain.Allocation {
	return lists.Filter(awaited(l.Allocations, l.Policy), func(a drain.Allocation) bool {
		waived := l.Claim.Forced && (a.Move == drain.Starting || a.Move == drain.Failed || a.Move == drain.Unplaced) ||
			!l.Policy.RequireFit && a.Move == drain.Unplaced
		return a.Leftover != "" && !waived
	})
}

// Moving reports whether something is under way that will end by itself: a copy, a start, or batch work that is all
// there is to wait for.
func (l DrainLook) Moving() bool {
	underWay := func(a drain.Allocation) bool {
		return a.Move == drain.Copying || a.Move == drain.Starting && l.Now.Before(a.Overdue.Add(placingTime))
	}
	return l.onlyBatch() || slices.ContainsFunc(l.Allocations, underWay)
}

func (l DrainLook) onlyBatch() bool {
	return slices.ContainsFunc(l.Allocations, runsBatch) && !slices.ContainsFunc(l.Allocations, state.ToMove) && len(l.Leftovers()) == 0
}

// ebbs is true for a saving that has only batch work to wait for. Nothing else waits for that, even briefly.
func (l DrainLook) ebbs() bool { return l.Claim.Saving && l.onlyBatch() }

func runsBatch(a drain.Allocation) bool { return a.Batch && !a.Stopping }

// LongWait reports whether the drain may take so long that nothing else should wait for it. One that only stands
// still is soon ended by its deadline, if it has one, and Scale must then report that it failed.
func (l DrainLook) LongWait() bool {
	slow := func(a drain.Allocation) bool {
		return runsBatch(a) || a.Move == drain.Copying || a.Move == drain.Delayed
	}
	return l.ebbs() || l.Age > briefWait && slices.ContainsFunc(l.Allocations, slow) || l.deadline() == 0 && l.Age > stopGrace
}

// Next decides. The text says why the node is given back.
func (l DrainLook) Next() (DrainStep, string) {
	if why := l.failure(); why != "" {
		return WorkFailed, why
	}
	if why := l.Objection(); why != "" {
		return Refuse, why
	}
	leftovers := l.Leftovers()
	if i := slices.IndexFunc(leftovers, func(a drain.Allocation) bool { return a.Move == drain.Unplaced }); i >= 0 && l.Still > placingTime {
		return GiveUp, fmt.Sprintf("Nomad has found no room for %s", leftovers[i].Name)
	}
	complete := l.Node.LastDrain.Status == drain.DrainComplete
	if complete && len(l.Running()) == 0 && !slices.ContainsFunc(leftovers, l.stillAwaited) {
		return Drained, ""
	}
	if step := l.steer(); !complete && step != KeepWaiting {
		return step, ""
	}
	if l.stalled() {
		return GiveUp, "its drain has stalled, waiting for " + DescribeAllocations(append(l.Running(), leftovers...))
	}
	return KeepWaiting, ""
}

// failure names a replacement that has failed. One that is about to be called unhealthy counts if the last replicas are
// here, since Nomad moves the next one on any verdict.
func (l DrainLook) failure() string {
	for _, a := range l.Leftovers() {
		overdue := a.Move == drain.Starting && !a.Overdue.IsZero() && l.Now.After(a.Overdue)
		if a.Move == drain.Failed || overdue && slices.Contains(l.lastReplicas(), state.GroupOf(&a)) {
			return fmt.Sprintf("the replacement of %s has not become healthy", a.Name)
		}
	}
	return ""
}

// lastReplicas returns the groups that have healthy replicas here, and nowhere else.
func (l DrainLook) lastReplicas() (groups []state.GroupKey) {
	for _, here := range state.SharesOf(l.Allocations) {
		if key := state.GroupOf(here.Example); here.Healthy > 0 && l.Work.ReplicasOf(key).Healthy <= here.Healthy {
			groups = append(groups, key)
		}
	}
	return groups
}

// stillAwaited lets a deadline end the wait for a volume's claim, but only force the wait for a disk. Tasks that the
// deadline stops leave theirs only then, so the wait goes on for a while past it.
func (l DrainLook) stillAwaited(a drain.Allocation) bool {
	deadline := l.deadline()
	overdue := deadline != 0 && l.Age > deadline+min(deadline, stopGrace)
	if l.Claim.Forced {
		return !overdue && l.Still <= stallTime
	}
	return !overdue || a.Move != drain.NoMove
}

// steer says how a drain that is not complete has to change.
func (l DrainLook) steer() DrainStep {
	services, batch := slices.ContainsFunc(l.Allocations, state.ToMove), slices.ContainsFunc(l.Allocations, runsBatch)
	deadline := l.deadline()
	overdue := deadline < 0 || deadline > 0 && l.Age > deadline+deadlineSlack
	// With -force, services that Nomad does not move are stopped, but batch work is still waited for.
	givenUpOn := services && l.Claim.Forced && l.Still > placingTime
	switch cordoned := l.Node.LastDrain.Cordoned; {
	case overdue && (services || batch) && (l.Claim.Forced || len(l.lastReplicas()) == 0):
		return StopTheRest
	case givenUpOn && !batch:
		return StopTheRest
	case !cordoned && l.HoldsForVerdict():
		return Cordon
	case l.HoldsForVerdict():
	case cordoned && (!batch || deadline != 0 || services && !l.Claim.Forced):
		return Resume
	case services && !overdue && l.Node.LastDrain.HasDeadline:
		// They landed between our read and the drain, and Nomad's deadline would stop them all at once.
		return Resume
	case !cordoned && l.ebbs():
		return Cordon
	case !cordoned && !l.Claim.Saving && batch && deadline == 0 && l.Age > briefWait && (!services || givenUpOn):
		return Cordon
	}
	return KeepWaiting
}

func (l DrainLook) stalled() bool {
	if l.Moving() || l.Claim.Forced && slices.ContainsFunc(l.Allocations, runsBatch) {
		return false
	}
	if deadline := l.deadline(); deadline != 0 {
		return l.Age > max(deadline, 0)+stopGrace && l.Still > placingTime
	}
	return l.Still > stallTime
}

// DescribeAllocations names the first few, with what each still needs its node for.
func DescribeAllocations(allocations []drain.Allocation) string {
	names := make([]string, len(allocations))
	for i, a := range allocations {
		names[i] = fmt.Sprintf("%s (%.8s)", a.Name, a.ID)
		if a.Leftover != "" {
			names[i] += ": " + a.Leftover
		}
	}
	return lists.Abridge(names, 10)
}
