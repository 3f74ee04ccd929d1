package memory

import (
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// Hold returns what the pool's record said when it was last read.
func (p *Store) Hold() plan.Hold {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.hold
}

// LearnHold takes in a read of the record that began then, unless a later read has overtaken it.
func (p *Store) LearnHold(hold plan.Hold, began time.Time) (changed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if began.Before(p.holdRead) {
		return false
	}
	changed = hold.Kind != p.hold.Kind
	p.hold, p.holdRead = hold, began
	return changed
}

// MissHold takes in a read that failed, after which nothing may be removed. What an earlier one said still stands. If
// there was none, nothing may be launched either, unless the failure will last. It returns the hold that is now in force.
func (p *Store) MissHold(mayPass bool) plan.Hold {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.holdRead.IsZero() && mayPass {
		p.hold = plan.Hold{Kind: plan.HoldUnknown}
	} else if p.holdRead.IsZero() {
		p.hold = plan.Hold{}
	}
	p.hold.Unread = true
	return p.hold
}
