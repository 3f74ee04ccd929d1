// Package demand sizes pools from the work: waiting allocations and pools in, servers to buy and to release out.
// It is pure.
package demand

import (
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// Grace is longer than Nomad takes to place work on a node that has room, even work that needs its dynamic metadata.
const Grace = 30 * time.Second

// Cluster is Nomad at one time. Its waiting work was read last, so that a race buys too little and never too much.
type Cluster struct {
	Nodes []*drain.Node
	// Work has the jobs of all that waits, and of all that runs on the pools' nodes and on draining ones.
	Work    *plan.Work
	Waiting []Waiting
}

// Key names a task group.
type Key struct {
	Job   drain.JobKey
	Group string
}

// Kind says why allocations need room.
type Kind string

// The kinds.
const (
	Blocked   Kind = "blocked"
	Draining  Kind = "draining"
	Replacing Kind = "replacing"
	Headroom  Kind = "headroom"
)

// Waiting is allocations of one group that need room.
type Waiting struct {
	Key
	Kind  Kind
	Count int
	Since time.Time
	// Version is that of its job.
	Version uint64
	// Doubted is true if Nomad has left it waiting beside room that we see, so it has a need that we do not.
	Doubted bool
	// Refused says why nothing is bought for it just now, or is empty.
	Refused string
}

// Name is for people.
func (w Waiting) Name() string {
	if w.Kind == Headroom {
		return "the headroom"
	}
	name := w.Job.ID
	if w.Job.Namespace != "default" {
		name = w.Job.Namespace + "/" + name
	}
	if w.Group == "" {
		return name // its job is unreadable
	}
	return name + "." + w.Group
}

// Outcome is what becomes of some waiting work.
type Outcome struct {
	Waiting
	// Pool buys for it, or has the room that it waits for. It is empty if none does.
	Pool string
	// OnNodes and OnBooting count its allocations that have room without a purchase. NewServers is how many of the
	// servers to buy it has room on, alone or beside other work.
	OnNodes, OnBooting, NewServers int
	// BeyondLimits is how many of those servers its pool has no room for: at its max, at a quota, or while it backs off.
	BeyondLimits int
	// Unplaceable counts those that nothing is bought for, and Why says why. Why may also say why only one server is.
	Unplaceable int
	Why         string
	// Overlooked is true if it has room on a node that Nomad has had time to offer it, and Untaken if that node is
	// an empty one of a pool.
	Overlooked, Untaken bool
}

// Purchase is the answer to all waiting work.
type Purchase struct {
	Outcomes []Outcome
	// Orders holds the servers that each pool buys, by its name.
	Orders map[string][]plan.Order
	// Needed holds the IDs of the servers whose room some waiting work counts on.
	Needed map[string]bool
	// headroom holds how many of the headroom's allocations each server has room for, by its ID.
	headroom map[string]int
}
