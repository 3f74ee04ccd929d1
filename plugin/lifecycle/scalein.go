package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/admit"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/memory"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// maxRepicks stops a cloud that refuses every delete from having one Scale drain the whole pool in turn.
const maxRepicks = 3

// startAdmitted starts the removals that the gate lets through. only names the one server that choose may pick, if any.
func (r *Runner) startAdmitted(ctx context.Context, snapshot plan.Snapshot, only string, choose func(*plan.Pool) plan.Plan) (admit.Decision, error) {
	return r.gate.Admit(ctx, admit.Request{
		Observer: r.observer, Snapshot: snapshot, Choose: choose, Only: only,
		Start: func(chosen plan.Retirement) *memory.Removal { return r.remove(chosen, nil) },
	})
}

// ScaleIn follows the removals of one Scale, over as many plans as it takes.
type ScaleIn struct {
	runner  *Runner
	resize  plan.Resize
	release *plan.Release
	changed chan struct{}
	last    plan.Plan
	open    []*memory.Removal
	// busy is how many of them had yet to free their drain's slot at the last plan.
	busy int
	// removed counts the removals that are done, or that will be finished in the background.
	removed, queued, repicks int
	failures                 causes
	// probes is true if the cloud was refusing deletes as it began.
	probes bool
}

// NewScaleIn returns a ScaleIn that has begun nothing, or a NoOp while scale-ins back off.
func (r *Runner) NewScaleIn(resize plan.Resize) (*ScaleIn, error) {
	// Whatever a scale-out was waiting for is no longer wanted.
	r.memory.Failures.Scaled(memory.Out, nil)
	r.memory.Failures.FellShort(memory.In, resize.To, true)
	return &ScaleIn{
		runner: r, resize: resize, changed: make(chan struct{}, 1), probes: r.memory.Failures.DeleteFails(),
	}, r.backingOff(memory.In)
}

// mayRepick is false for a probe that has not got a delete through. Otherwise each backoff would end in four drains.
func (s *ScaleIn) mayRepick() bool {
	return s.repicks < maxRepicks && (!s.probes || !s.runner.memory.Failures.DeleteFails())
}

// Start has the gate admit the removals that bring the count down to the wanted one, and starts them.
func (s *ScaleIn) Start(ctx context.Context, snapshot plan.Snapshot) error {
	s.release = cmp.Or(s.release, snapshot.Release)
	snapshot.Release = s.release
	decision, err := s.runner.startAdmitted(ctx, snapshot, "", func(pool *plan.Pool) plan.Plan { return pool.Scale(min(s.resize.To, pool.Count)) })
	s.last, s.queued = decision.Plan, len(decision.Plan.Retire)-len(decision.Started)
	s.busy = s.draining() + len(decision.Started)
	s.open = append(s.open, decision.Started...)
	for _, removal := range decision.Started {
		removal.Notify(s.changed)
	}
	return err
}

func (s *ScaleIn) draining() (n int) {
	for _, removal := range s.open {
		if removal.Stage() < memory.Committed {
			n++
		}
	}
	return n
}

// Wait returns true when there is reason to plan again: a server has to stay, or a queued one can have its turn.
// Otherwise it returns once no removal is left to wait for. One that may wait long is left to the background.
func (s *ScaleIn) Wait(ctx context.Context) (planAgain bool) {
	ignoreDrain := s.runner.policy.IgnoreDrain
	for ctx.Err() == nil {
		kept, before := false, len(s.open)
		s.open = slices.DeleteFunc(s.open, func(removal *memory.Removal) bool {
			stage := removal.Stage()
			if stage != memory.Ended && (!ignoreDrain && !removal.Waiting() || stage == memory.Admitted) {
				return false
			}
			switch err := removal.Wait(ctx, stage); {
			case err == nil:
				s.removed++
			case isKept(err) && s.mayRepick():
				kept = true
			default:
				s.failures.add(fmt.Sprintf("%s: %v", removal.Name, err))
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
	NoOp
	servers []plan.Spared
}

func (h hindered) Unwrap() error { return h.NoOp }

// Finish waits for the removals that are still open, and returns Scale's result. err is what ended the planning.
func (s *ScaleIn) Finish(ctx context.Context, err error) error {
	if err != nil {
		s.failures.add(err.Error())
		s.Wait(ctx)
	}
	if len(s.open) > 0 {
		s.failures.add(fmt.Sprintf("%v, and %d removals are unfinished", context.Cause(ctx), len(s.open)))
	}
	why := s.failures
	why.add(s.last.WhyShort)
	forSlots := s.queued
	for _, retirement := range s.last.Retire {
		if retirement.WaitsFor != "" {
			why.add(retirement.Name + " waits: " + retirement.WaitsFor)
			forSlots--
		}
	}
	if forSlots > 0 {
		why.add(fmt.Sprintf("%d more wait for room under max_concurrent_drains, or for a delete to succeed", forSlots))
	}
	s.runner.memory.Failures.FellShort(memory.In, s.resize.To, len(why) > 0)
	switch {
	case len(why) == 0:
		s.runner.shared.shrinking.Update(s.runner.log)
		return nil
	case s.removed == 0 && len(s.failures) == 0 && !s.last.Faulty:
		// The agent logs a NoOp only at its debug level.
		text := "no server can be removed now: " + why.String()
		s.runner.shared.shrinking.Update(s.runner.log, plan.Note{Text: text, Warning: len(s.last.Hindered) > 0})
		if len(s.last.Hindered) > 0 {
			return hindered{NoOp(text), s.last.Hindered}
		}
		return NoOp(text)
	}
	err = fmt.Errorf("removed %d of the %d servers too many: %s", s.removed, s.resize.From-s.resize.To, why.String())
	if len(s.failures) > 0 {
		s.runner.memory.Failures.Scaled(memory.In, err)
	}
	return err
}
