package state

import "time"

// Explanation is what a pool that is sized by demand tells people of its latest decision.
// Its texts stay the same for as long as they are true, so that it is stored seldom.
type Explanation struct {
	// Work has one outcome for all the jobs of a parent, if they fare alike.
	Work    []Outcome
	Servers []Prospect
	// Boot is how long a new server is expected to take, and BootedBy is when the last that boots should take work.
	Boot     time.Duration
	BootedBy time.Time
}

// Prospect is what will become of a server. It has one of Keeps and Goes.
type Prospect struct {
	*Server
	// Keeps says how far its removal has come, if it is Leaving.
	Keeps   string
	Leaving bool
	// Goes is only when its node is closed, if it Closes. It then goes once its batch work has ended.
	Goes   time.Time
	Closes bool
}
