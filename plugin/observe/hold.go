package observe

import (
	"context"
	"errors"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// readHold brings memory up to date with the pool's record. A failed read fails no look: removals that have begun,
// and their undoing, must go on whatever the record says.
// It returns the way to report a failure, which is no news if the pool cannot be seen at all.
func (o *Observer) readHold(ctx context.Context) (report func()) {
	began := time.Now()
	stored, err := record.NewClient(o.Nomad, o.Agent.StatePath).Read(ctx, o.Policy.Pool.Name)
	if err == nil || errors.Is(err, record.ErrOff) {
		o.recordFails.Store(false)
		o.Report.Read(stored)
		switch hold := HoldOf(stored.Hold); {
		case !o.Memory.LearnHold(hold, began):
		case !hold.On() && stored.Hold != nil:
			o.log.Info("the pause by " + stored.Hold.By + " has reached its end, so the pool scales again")
		default:
			o.log.Info(hold.String())
		}
		return func() {}
	}
	// A token without the right may stay so for long, and must not keep the pool from growing.
	hold := o.Memory.MissHold(!errors.Is(err, drain.ErrDenied))
	return func() {
		if o.ctx.Err() != nil {
			return
		}
		o.Report.Unread(err)
		switch {
		case o.recordFails.Swap(true):
		case hold.Kind == state.HoldUnknown:
			o.log.Warn("cannot read the pool's record, so nothing starts until it shows that the pool is not paused", "error", err)
		default:
			o.log.Warn("cannot read the pool's record, so nothing is removed, and a new pause, resume or empty has no effect", "error", err)
		}
	}
}

// HoldOf returns a stored hold as plans take it now. A pause whose time is up is none.
func HoldOf(stored *record.Hold) state.Hold {
	if stored == nil || stored.Expired(time.Now()) {
		return state.Hold{}
	}
	hold := state.Hold{Kind: state.Paused, By: stored.By, At: stored.At, Why: stored.Why, Force: stored.Force}
	switch stored.Kind {
	case record.HeldEmpty:
		hold.Kind = state.HeldEmpty
	case record.PausedUntil:
		hold.Until = stored.Until
	}
	return hold
}
