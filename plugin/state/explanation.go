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

// Prospect is what will become of a server.
type Prospect struct {
	*Server
	Fate Fate
	Why  string
	At   time.Time
}

// Fate is the kind of a Prospect.
type Fate int

// The fates.
const (
	// Stays comes with Why it does.
	Stays Fate = iota
	// Goes is removed At a time, unless work needs it by then.
	Goes
	// Closes takes no new work from At, and goes once its batch work has ended.
	Closes
	// Leaves has begun to go, and Why says how far that has come.
	Leaves
)
