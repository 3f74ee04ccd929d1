package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// maxRepicks stops a cloud that refuses every delete from having one Scale drain the whole pool in turn.
const maxRepicks = 3

// shrinking is one scale-in.
type shrinking struct {
	*run
	changed chan struct{}
	open    []*retirement
	// removed counts the retirements that are done, or that the worker will finish.
	removed int
	// drained is true once a drain has ended since the last plan.
	drained  bool
	failures causes
}

// shrink retires servers until the count is the wanted one, and picks again for each that has to stay.
func (r *run) shrink(ctx context.Context, snapshot plan.Snapshot, wanted int) error {
	if pause := r.memory.pause(inward); pause.active() {
		return backingOff(pause)
	}
	s := &shrinking{run: r, changed: make(chan struct{}, 1)}
	from := r.survey(snapshot).Count
	wanted = max(wanted, r.Policy.MinSize)
	var chosen plan.Plan
	var queued, repicks int
	var err error
	for again := true; again && err == nil; {
		_, chosen, err = r.decide(ctx, snapshot, func(pool *plan.Pool) plan.Plan { return pool.Scale(min(wanted, pool.Count)) })
		if err != nil {
			break
		}
		queued = s.start(chosen)
		kept := s.wait(ctx, queued > 0, repicks < maxRepicks)
		if kept {
			repicks++
		}
		if again = ctx.Err() == nil && !s.failures.any() && (kept || queued > 0 && s.slotFreed()); again {
			snapshot, err = r.look(ctx, afresh)
		}
	}
	if err != nil {
		s.failures.add(err.Error())
	}
	s.wait(ctx, false, false)
	return s.verdict(from, wanted, chosen, queued)
}

func (s *shrinking) start(chosen plan.Plan) (queued int) {
	for _, retirement := range chosen.Retire {
		if retirement.Queued {
			queued++
		} else {
			s.open = append(s.open, s.retire(retirement, s.changed))
		}
	}
	s.drained = false
	return queued
}

func (s *shrinking) slotFreed() bool { return s.drained && !s.Policy.IgnoreDrain }

// wait returns when no retirement is left to wait for, or sooner if there is reason to plan again.
func (s *shrinking) wait(ctx context.Context, wantSlot, mayRepick bool) (kept bool) {
	for {
		s.open = slices.DeleteFunc(s.open, func(t *retirement) bool {
			stage, err := t.progress()
			if stage >= committed && !t.counted {
				s.drained, t.counted = true, true
			}
			_, givenBack := errors.AsType[*keptError](err)
			switch {
			case stage != finished && (!s.Policy.IgnoreDrain || stage == chosen):
				return false
			case err == nil:
				s.removed++
			case givenBack && mayRepick:
				kept = true
			default:
				s.failures.add(fmt.Sprintf("%s: %v", t.server.Name, err))
			}
			return true
		})
		if len(s.open) == 0 || kept || wantSlot && s.slotFreed() {
			return kept
		}
		select {
		case <-s.changed:
		case <-ctx.Done():
			s.failures.add(fmt.Sprintf("%v, and %d removals are unfinished", context.Cause(ctx), len(s.open)))
			s.open = nil
			return false
		}
	}
}

func (s *shrinking) verdict(from, wanted int, last plan.Plan, queued int) error {
	failed := s.failures.any()
	why := s.failures
	why.add(last.WhyShort)
	if queued > 0 {
		why.add(fmt.Sprintf("%d more wait for room under max_concurrent_drains", queued))
	}
	switch {
	case !why.any():
		return nil
	case s.removed == 0 && !failed && !last.Faulty:
		return NoOp("no server can be removed now: " + why.String())
	}
	err := fmt.Errorf("removed %d of the %d servers too many: %s", s.removed, from-wanted, why.String())
	if failed {
		s.memory.scaled(inward, err)
	}
	return err
}
