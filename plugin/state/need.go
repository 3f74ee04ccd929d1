package state

import (
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Grace is longer than Nomad takes to place work on a node that has room, even work that needs its dynamic metadata.
const Grace = 30 * time.Second

// NeedKind says why allocations need room.
type NeedKind string

// The kinds.
const (
	Blocked   NeedKind = "blocked"
	Moving    NeedKind = "draining"
	Replacing NeedKind = "replacing"
	Headroom  NeedKind = "headroom"
	Periodic  NeedKind = "periodic"
)

// Foreseen is true for work that does not exist yet.
func (k NeedKind) Foreseen() bool { return k == Headroom || k == Periodic }

// Need is allocations of one group that need room.
type Need struct {
	GroupKey
	Kind  NeedKind
	Count int
	// Rivals is how many other allocations could take its room first. So many idle nodes are kept for it, and are no room.
	Rivals int
	Since  time.Time
	// From is when it has to have room. It is zero for work that cannot wait.
	From time.Time
	// Priority is that of a blocked job.
	Priority int
	// Spec is its job, and Only the one pool that may buy for it, if there is such.
	Spec *drain.Job
	Only string
	// Version is that of its job.
	Version   uint64
	Suspicion Suspicion `json:"-"`
	// Wary is true for blocked work while the Brake is.
	Wary bool `json:"-"`
}

// Name is for people.
func (w Need) Name() string {
	if w.Kind == Headroom {
		return strings.TrimSuffix("the headroom's "+w.Group, "'s ")
	}
	job := w.Job
	if w.Kind == Periodic {
		job, _, _ = job.Launcher()
	}
	name := JobName(job)
	if w.Group == "" {
		return name // its job is unreadable
	}
	return name + "." + w.Group
}

// Waited is for how long blocked work has lacked room that it should have had. The time that it may wait does not count.
func (w Need) Waited(now time.Time) time.Duration {
	if w.From.After(w.Since) {
		return max(now.Sub(w.From), 0)
	}
	return now.Sub(w.Since)
}

// Allocations returns the need as work that would have to move.
func (w Need) Allocations() []drain.Allocation {
	one := drain.Allocation{Name: w.Name(), Job: w.Job, Group: w.Group, Resources: w.Spec.Groups[w.Group].Resources}
	return slices.Repeat([]drain.Allocation{one}, w.Count)
}

// Outcome is what becomes of some waiting work.
type Outcome struct {
	Need
	// Pool buys for it, or has the room that it waits for. It is empty if none does.
	Pool string
	// OnNodes and OnBooting count its allocations that have room without a purchase. NewServers is how many of the
	// servers to buy it has room on, alone or beside other work.
	OnNodes, OnBooting, NewServers int
	// BeyondLimits is how many of those servers its pool has no room for: at its max, at a quota, or while it backs off.
	BeyondLimits int
	// Limit names the one that applies.
	Limit string
	// FamilyServers and FamilyBeyond are NewServers and BeyondLimits for all of its family, which shares servers.
	FamilyServers, FamilyBeyond int
	// Deferred is true if its time has not come, so that nothing has been tried for it.
	Deferred bool
	// Unplaceable counts those that nothing is bought for, and Why says why. Why may also say why only a trial is.
	Unplaceable int
	Why         string
	// Overlooked is true if it has room on a node that Nomad has had time to offer it.
	Overlooked bool
	// Untaken holds, by pool, the offer of a node that should have taken it by now: an empty one, or one that has
	// joined since it began to wait.
	Untaken map[string]Place
}
