package state

import (
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Plan is a change to the pool's servers.
type Plan struct {
	// From is the pool's count, and To the one that the plan aims at. WhyUnchanged is set if a wanted count changes nothing.
	From, To     int
	WhyUnchanged string
	// Sizing is set if the goal was ByWork.
	Sizing *Sizing
	// TakeBack lists our own drains to cancel, which comes before any launch.
	TakeBack []*Server
	Launch   []Launch
	// Unfilled holds the orders that no drain that is taken back stands in for.
	Unfilled []Order
	Remove   []Removal
	// Unpair lists successors that now count for themselves, since their predecessor stays.
	Unpair []*Server
	// Postpone lists servers whose replacement has to wait an hour, so that the others go first.
	Postpone []PassedOver
	// SetAside lists dead servers that have to stay, and are to count no longer.
	SetAside   []*Server
	PassedOver []PassedOver
	// Hindered lists the servers that the policy or a person wants gone, and that their work keeps.
	Hindered []PassedOver
	// Delays says why replacing waits.
	Delays []string
	// DelayedBy says which of them each server waits for, by its ID.
	DelayedBy map[string]string

	// Short is by how many servers the plan misses the wanted count, and WhyShort says why.
	Short    int
	WhyShort string
	// Faulty is true if the plan is short for a cause that someone should fix, and not by the policy's own wish.
	Faulty bool
	// NoRoom is set if a launch that is wanted finds no offer.
	NoRoom *NoRoom

	// BacksOff is true if the plan is short only because scaling in its direction has lately failed.
	BacksOff bool
	// RatedDown says of each server whose node is down, and whose last work has been read, whether it holds data.
	RatedDown map[string]bool
	Unread    Unread
}

// Unread is what must be added to the Reading before a plan can be trusted.
type Unread struct {
	// Offers asks for the policy's names to be resolved anew, with the quotas.
	Offers bool
	// Work asks for a fresh listing. Demand brings one that may be some seconds old.
	Work, Demand bool
	Jobs         []drain.JobKey
}

// Any reports whether anything is.
func (u Unread) Any() bool { return u.Offers || u.Work || u.Demand || len(u.Jobs) > 0 }

// Acts reports whether the plan changes anything.
func (p Plan) Acts() bool {
	return len(p.TakeBack)+len(p.Launch)+len(p.Remove)+len(p.Unpair)+len(p.SetAside) > 0
}

// OnlyTakesBack reports whether a scale-out reaches its count by cancelling our own drains alone.
func (p Plan) OnlyTakesBack() bool { return len(p.TakeBack) > 0 && len(p.Unfilled) == 0 }

// Launch is one server to create.
type Launch struct {
	Offer cloud.Offer
	// Order is what any other offer must meet, if this one fails.
	Order Order
	// Replaces is its predecessor, and Trade the mark of the trade that it is part of. With either, Why is the reason.
	Replaces *Server
	Trade    cloud.Trade
	Why      string
}

// ReplacesID is empty if it has no predecessor.
func (l Launch) ReplacesID() string {
	if l.Replaces == nil {
		return ""
	}
	return l.Replaces.ID
}

// Purpose says why it takes the place of other servers, if it does.
func (l Launch) Purpose() string {
	if l.Replaces == nil {
		return l.Why
	}
	return "to replace " + l.Replaces.Name + ": " + l.Why
}

// Removal is one server to remove.
type Removal struct {
	*Server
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
	// Progress is set once it has been committed.
	Progress *Progress
}

// PassedOver is a server that a plan leaves as it is, and why.
type PassedOver struct {
	*Server
	Why string
}
