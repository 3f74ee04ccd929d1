package plan

import (
	"fmt"
	"time"
)

// HoldKind says how a pool is held.
type HoldKind string

// The kinds of hold.
const (
	// Paused starts nothing. What has begun is finished.
	Paused HoldKind = "paused"
	// HeldEmpty retires every server, and launches none.
	HeldEmpty HoldKind = "empty"
	// HoldUnknown is a pause for as long as this process has never been able to read the pool's record.
	HoldUnknown HoldKind = "unknown"
)

// Hold takes a pool out of the agent's hands, until a person resumes it. The zero Hold holds nothing.
type Hold struct {
	Kind HoldKind
	By   string
	At   time.Time
	Why  string
	// Force is true if the pool is HeldEmpty whatever that costs the work.
	Force bool
	// Unread is true if the last read of the record failed, so that a pause may be unseen.
	Unread bool
}

// Hold returns what the pool's record said when it was last read.
func (p *Pool) Hold() Hold { return p.memory.Hold }

// On reports whether the pool is held in any way.
func (h Hold) On() bool { return h.Kind != "" }

// MayLaunch reports whether a server may be created.
func (h Hold) MayLaunch() bool { return !h.On() }

// MayRemove reports whether a removal may begin. A kind from a later release is taken for a pause.
func (h Hold) MayRemove() bool { return !h.Unread && (!h.On() || h.Kind == HeldEmpty) }

func (h Hold) String() string {
	when := h.At.UTC().Format("2006-01-02 15:04:05 UTC")
	if h.Why != "" {
		when += " (" + h.Why + ")"
	}
	switch h.Kind {
	case "":
		if h.Unread {
			return "the pool's record cannot be read, and it may be paused"
		}
		return "the pool is neither paused nor held empty"
	case HoldUnknown:
		return "the pool's record has yet to be read, and it may be paused"
	case HeldEmpty:
		return fmt.Sprintf("the pool is held empty by %s since %s", h.By, when)
	}
	return fmt.Sprintf("the pool is paused by %s since %s", h.By, when)
}

// heldAt is the plan for a count while the pool is held.
func (p *Pool) heldAt(wanted int) (plan Plan) {
	resize := p.Resize(wanted)
	if plan.Short = max(resize.To-resize.From, resize.From-resize.To); plan.Short > 0 {
		plan.WhyShort = p.Hold().String()
	}
	return plan
}
