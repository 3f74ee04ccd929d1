package state

// Goal is what one evaluation may do to a pool. Callers differ in nothing else.
type Goal struct {
	// Count is nil if the count is to stay.
	Count *CountRange
	// ByWork lets the work decide where in the span the count goes, which servers are bought, and which go first.
	ByWork bool
	// Advice is true if the plan only says what the work needs, and changes no server.
	Advice bool
	// Again is true for each further plan of one Scale.
	Again bool
	// Upkeep lets requests, repairs and replacements go on.
	Upkeep bool
	// FailedLaunch is a new server that is of no use, or nil.
	FailedLaunch *FailedLaunch
}

// CountRange is the counts that a pool may go to. min_size raises both ends.
type CountRange struct{ Min, Max int }

// Exactly returns the goal of one count.
func Exactly(count int) Goal { return Goal{Count: &CountRange{count, count}} }

// FailedLaunch says which server, and why.
type FailedLaunch struct{ ServerID, Why string }
