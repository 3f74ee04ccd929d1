// Package plan makes every decision, and has no effects: Survey reads a snapshot, and the Pool that it
// returns says what to do and why. A real run, a dry run and the command line all use it.
package plan

import (
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

// Settings is all the config of one pool.
type Settings struct {
	Agent  *config.Agent
	Policy *config.Policy
}

// Snapshot is one look at the cloud and at Nomad.
type Snapshot struct {
	// Taken is when its listings began, or earlier.
	Taken     time.Time
	Instances []cloud.Instance
	Nodes     []*drain.Node
	OwnNode   string
	OwnHost   Host
	Cluster   drain.Identity
	// Index is that of an earlier survey, if any. It is used only if the nodes are the same.
	Index *NodeIndex
	// Recipe and Work cost more requests, so they are nil until a decision needs them.
	Recipe *Recipe
	Work   *Work
	Memory Memory
	// Release is set for a scale-in of a pool that is sized by demand.
	Release *Release
	// Orders describes the first servers that a scale-out adds to such a pool.
	Orders []Order
}

// Release names the servers that the work does not need. They go first, and however many others work.
type Release struct {
	Unneeded map[string]bool // by ID
	// Only is true if no other server may go in the place of one of them.
	Only bool
}

// Recipe is what a new server would be made from.
type Recipe struct {
	cloud.Blueprint
	Template string // its hash
	Quotas   []cloud.Quota
}

// Memory is what this process knows and has not stored. Losing it costs time, never safety.
type Memory struct {
	Underway       map[string]Underway  // by server ID
	SparedUntil    map[string]time.Time // for servers that took no mark
	UnhealthySince map[string]time.Time
	DeletingSince  map[string]time.Time
	Kept           map[string]string // why a server was just given back, which a snapshot may not show yet
	// Setbacks says why a server is spared whose removal we gave up.
	Setbacks map[string]string
	// SeenStopped is when each server was last seen StoppedByPerson.
	SeenStopped map[string]time.Time
	// Joined, WorkFailed and DownData stand in for the marks Cluster and Node, WorkFailed and DownData, where those are not written.
	Joined, WorkFailed, DownData map[string]bool
	// RatedDown holds the servers whose nodes are down, and whose last work this process has read.
	RatedDown map[string]bool
	Rests     map[OfferKey]Rest
	Strikes   cloud.Strikes
	// ScaleWaiting is true while a scale-out that fell short waits to try again.
	ScaleWaiting bool
	// ScaleOutPaused is true while scaling out backs off.
	ScaleOutPaused bool
	// Swaps holds the cheaper size that each server is due to be swapped for, by its ID.
	Swaps map[string]string
	// DeleteFails is true if the cloud refused the last delete. Only one node then leaves at a time.
	DeleteFails bool
	// ShrinkingTo is the count that a scale-in has lately fallen short of, or nil.
	ShrinkingTo *int
	// Launched is when this process created each server, which needs no trust in the cloud's clock.
	Launched map[string]time.Time
	// BadZones holds the zones whose latest servers did not join or never came to be. They are used last.
	BadZones map[string]Rest
	// Leaving holds the IDs of the nodes that any pool of the target is removing.
	Leaving map[string]bool
	// Matched is true once this process has matched a server of the pool to a node, so its Nomad is the pool's.
	Matched bool
	// EmptySince is when this process first listed the pool, if it has never seen a server in it.
	EmptySince time.Time
	// Hold is what the pool's record said when it was last read.
	Hold Hold
}

// Rest keeps launches away from a zone and size that failed.
type Rest struct {
	Until time.Time
	Why   string
	// Full is true if the cloud only lacked capacity.
	Full bool
}

// Underway is a retirement that this process is carrying out.
type Underway struct {
	Reason Reason
	// Committed is true once it is too late to take it back.
	Committed bool
	// Returning is true once the server is to stay, and is being given back.
	Returning bool
	// Waiting is true once its drain may take long, and the agent need not wait for it.
	Waiting bool
}

// Reason says why a server is retired. The values are a stored format: docs/safety.md.
type Reason string

// The reasons.
const (
	ScaleIn      Reason = "scale-in"
	LaunchFailed Reason = "launch-failed"
	NeverJoined  Reason = "never-joined"
	Repair       Reason = "repair"
	Drifted      Reason = "drift"
	Aged         Reason = "age"
	// Cheaper is a server whose services fit a size that costs less.
	Cheaper Reason = "cheaper"
	// Unneeded is a successor that failed, or whose predecessor can stay after all.
	Unneeded Reason = "unneeded-successor"
)
