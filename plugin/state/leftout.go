package state

// LeftOutCause is why Nomad does not place work, however many servers are bought.
type LeftOutCause string

// The causes, as the record, the metrics and the commands name them.
const (
	// PastDeadline is for a service whose deployment failed while it waited for room.
	PastDeadline LeftOutCause = "progress_deadline"
	// Crowded is for a system job on nodes that other work has filled.
	Crowded LeftOutCause = "crowded"
)

// LeftOut is allocations of one group that only a person can get placed.
type LeftOut struct {
	GroupKey
	Cause LeftOutCause
	Count int
}

// Name is for people.
func (l LeftOut) Name() string { return Need{GroupKey: l.GroupKey}.Name() }
