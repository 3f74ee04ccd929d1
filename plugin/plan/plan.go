package plan

import (
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Plan is a change to the pool's servers.
type Plan struct {
	// TakeBack lists our own drains to cancel, which comes before any launch.
	TakeBack []*Member
	Launch   []Placement
	// Unfilled holds the snapshot's Orders that no drain that is taken back stands in for.
	Unfilled []Order
	Retire   []Retirement
	// Unpair lists successors that now count for themselves, since their predecessor stays.
	Unpair []*Member
	// Postpone lists servers whose replacement has to wait an hour, so that the others go first.
	Postpone []Spared
	// SetAside lists dead servers that have to stay, and are to count no longer.
	SetAside []*Member
	Spared   []Spared
	// Hindered lists the servers that the policy or a person wants gone, and that their work keeps.
	Hindered []Spared
	// Holds says why replacing waits.
	Holds []string
	// heldBy says which of them each server waits for, by its ID.
	heldBy map[string]string

	// Short is by how many servers the plan misses the wanted count, and WhyShort says why.
	Short    int
	WhyShort string
	// Faulty is true if the plan is short for a cause that someone should fix, and not by the policy's own wish.
	Faulty bool
	// NoRoom is set if a launch that is wanted finds no offer.
	NoRoom *NoRoom

	// Unread lists the jobs that must be added to Work before the plan can be trusted.
	Unread []drain.JobKey
}

// Acts reports whether the plan changes anything.
func (p Plan) Acts() bool {
	return len(p.TakeBack)+len(p.Launch)+len(p.Retire)+len(p.Unpair)+len(p.SetAside) > 0
}

// OnlyTakesBack reports whether a scale-out reaches its count by cancelling our own drains alone.
func (p Plan) OnlyTakesBack() bool { return len(p.TakeBack) > 0 && len(p.Unfilled) == 0 }

// Placement is one server to create.
type Placement struct {
	Offer cloud.Offer
	// Order is what any other offer must meet, if this one fails.
	Order Order
	// Replaces is its predecessor, if it has one, and Why is then the reason.
	Replaces *Member
	Why      string
}

// Retirement is one server to remove.
type Retirement struct {
	*Member
	Reason Reason
	Why    string
	Motive Motive
	// Queued is true if it must wait: for what WaitsFor says, or else for room under max_concurrent_drains.
	Queued   bool
	WaitsFor string
	// Replacement is the successor that has taken its place, if any. The work that leaves it will judge that.
	Replacement *cloud.Instance
	// Work is what the plan was made with, or nil.
	Work *Work
	// Verdict is what it says about the replacement that it belongs to, or nil.
	Verdict *Verdict
}

// Verdict is how one successor turned out.
type Verdict struct {
	ServerID string
	Revision string // under which it was launched
	Failed   bool
	// Zone is set if the failure may be that zone's alone. A zone's failures count as one.
	Zone string
	// Work is true if the work that moved has decided it, by becoming healthy or not.
	Work bool
}

// VerdictOn judges a successor.
func VerdictOn(successor *cloud.Instance, failed bool) *Verdict {
	return &Verdict{ServerID: successor.ID, Revision: successor.Marks.Revision, Failed: failed}
}

// VerdictOfWork judges a successor by whether the work that left its predecessor became healthy.
func VerdictOfWork(successor *cloud.Instance, failed bool) *Verdict {
	verdict := VerdictOn(successor, failed)
	verdict.Work = true
	return verdict
}

// Spared is a server that was passed over.
type Spared struct {
	*Member
	Why string
}
