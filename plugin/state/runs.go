package state

import (
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// RunTimes is what has been seen of the launches of one periodic job. It does not change once it is committed.
type RunTimes struct {
	// Live holds when each launch that runs was first seen to, and Seen when they all last were.
	Live map[drain.JobKey]time.Time
	Seen time.Time
	// Lasted is how long the latest that has ended was seen to run. It is 0 if that is not known.
	Lasted time.Duration
}
