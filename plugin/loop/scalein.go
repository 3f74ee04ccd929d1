package loop

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/lifecycle"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// maxRepicks stops a cloud that refuses every delete from having one Scale drain the whole pool in turn.
const maxRepicks = 3

// scaleIn follows a Scale's removals, and plans again whenever a server has to stay or a drain's slot comes free.
// err is that of the first evaluation.
func (r *run) scaleIn(ctx context.Context, first evaluation, err error) error {
	// Whatever a scale-out was waiting for is no longer wanted.
	r.memory.Failures.Scaled(state.Out, nil, time.Now())
	r.memory.Failures.FellShort(state.In, first.plan.To, true, time.Now())
	if first.plan.BacksOff {
		return lifecycle.NoOp(first.plan.WhyShort)
	}
	s := &removals{run: r, from: first.plan.From, to: first.plan.To, changed: make(chan struct{}, 1), probes: first.pool.Memory.DeleteFails}
	for e := first; ; e, err = r.again(ctx, first, nil) {
		if s.add(e, err); err != nil || !s.wait(ctx) {
			return s.finish(ctx, err)
		}
	}
}

// removals is those of one Scale, over as many plans as it takes.
type removals struct {
	*run
	from, to int
	changed  chan struct{}
	last     state.Plan
	open     []*state.Progress
	// busy is how many of them had yet to free their drain's slot at the last plan.
	busy int
	// removed counts the removals that are done, or that will be finished in the background.
	removed, queued, repicks int
	// kept says why each server that was picked had to stay.
	failures, kept lifecycle.Causes
	// probes is true if the cloud was refusing deletes as it began.
	probes bool
}

// mayRepick is false for a probe that has not got a delete through. Otherwise each backoff would end in four drains.
func (s *removals) mayRepick() bool {
	return s.repicks < maxRepicks && (!s.probes || !s.memory.Failures.DeleteFails())
}

func (s *removals) add(e evaluation, err error) {
	if err != nil {
		e = evaluation{}
	}
	s.last, s.queued = e.plan, len(e.plan.Remove)-len(e.begun)
	s.busy = s.draining() + len(e.begun)
	for _, removal := range e.begun {
		s.open = append(s.open, removal.Progress)
		removal.Progress.Notify(s.changed)
	}
}

func (s *removals) draining() (n int) {
	for _, removal := range s.open {
		if removal.Stage() < state.Irrevocable {
			n++
		}
	}
	return n
}

// wait returns true when there is reason to plan again: a server has to stay, or a queued one can have its turn.
// Otherwise it returns once no removal is left to wait for. One that may wait long is left to the background.
func (s *removals) wait(ctx context.Context) (planAgain bool) {
	ignoreDrain := s.Policy.IgnoreDrain
	for ctx.Err() == nil {
		kept, before := false, len(s.open)
		s.open = slices.DeleteFunc(s.open, func(removal *state.Progress) bool {
			stage := removal.Stage()
			if stage != state.Ended && (!ignoreDrain && !removal.Waiting() || stage == state.Admitted) {
				return false
			}
			switch err := removal.Wait(ctx, stage); {
			case err == nil:
				s.removed++
			case lifecycle.IsKept(err) && s.mayRepick():
				kept = true
				s.kept.Add(fmt.Sprintf("spared %s: %v", removal.Name, err))
			default:
				s.failures.Add(fmt.Sprintf("%s: %v", removal.Name, err))
			}
			return true
		})
		if kept {
			s.repicks++
		}
		turnIsFree := s.queued > 0 && !ignoreDrain && (s.draining() < s.busy || len(s.open) < before)
		if planAgain = len(s.failures) == 0 && (kept || turnIsFree); planAgain || len(s.open) == 0 {
			return planAgain
		}
		select {
		case <-ctx.Done():
		case <-s.changed:
		}
	}
	return false
}

// hindered is a scale-in that changed nothing, because of the work on these servers.
type hindered struct {
	lifecycle.NoOp
	servers []state.PassedOver
}

func (h hindered) Unwrap() error { return h.NoOp }

// unhurried is a scale-in that has begun well, and whose other servers only wait their turn.
type unhurried struct{ error }

// finish waits for the removals that are still open, and returns Scale's result. err is what ended the planning.
func (s *removals) finish(ctx context.Context, err error) error {
	if err != nil {
		s.failures.Add(err.Error())
		s.wait(ctx)
	}
	if len(s.open) > 0 {
		s.failures.Add(fmt.Sprintf("%v, and %d removals are unfinished", context.Cause(ctx), len(s.open)))
	}
	why := s.failures
	why.Add(s.last.WhyShort)
	// By the next plan the work may need the server that stayed, so that the plan is not short.
	if len(why) == 0 && s.removed == 0 && s.last.From > s.to {
		why = s.kept
	}
	forSlots := s.queued
	for _, removal := range s.last.Remove {
		if removal.WaitsFor != "" {
			why.Add(removal.Name + " waits: " + removal.WaitsFor)
			forSlots--
		}
	}
	if forSlots > 0 {
		why.Add(fmt.Sprintf("%d more wait for room under max_concurrent_drains, or for a delete to succeed", forSlots))
	}
	s.memory.Failures.FellShort(state.In, s.to, len(why) > 0, time.Now())
	switch {
	case len(why) == 0:
		s.shrinking.Update(s.log)
		return nil
	case s.removed == 0 && len(s.failures) == 0 && !s.last.Faulty:
		// The agent logs a NoOp only at its debug level.
		text := "no server can be removed now: " + why.String()
		s.shrinking.Update(s.log, state.Note{Text: text, Warning: len(s.last.Hindered) > 0})
		if len(s.last.Hindered) > 0 {
			return hindered{lifecycle.NoOp(text), s.last.Hindered}
		}
		return lifecycle.NoOp(text)
	}
	err = fmt.Errorf("removed %d of the %d servers too many: %s", s.removed, s.from-s.to, why.String())
	if len(s.failures) > 0 {
		s.memory.Failures.Scaled(state.In, err, time.Now())
	} else if s.queued > 0 && s.last.WhyShort == "" {
		return unhurried{err}
	}
	return err
}
