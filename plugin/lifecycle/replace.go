package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/admit"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/memory"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// fruitlessPauses are how long replacing waits, in turn, after a closer look that found nothing to do. They differ.
// Otherwise: a job fills the successor for a few seconds of every minute, and each look finds no room.
var fruitlessPauses = [...]time.Duration{60 * time.Second, 47 * time.Second, 73 * time.Second, 53 * time.Second, 71 * time.Second}

// considerReplacing takes a closer look only if the cheap one, which knows nothing of work or quotas, calls for it.
func (r *Runner) considerReplacing(pool *plan.Pool) {
	switch glance := pool.Replace(); {
	case !glance.Acts():
		r.shared.replacing.Update(r.log, glance.Obstacles()...)
		var err error
		if why := r.jobs.state(resolveJob).pause.Why; why != "" && pool.NeedsRecipe() {
			err = errors.New(why)
		}
		r.report.Replacing(glance, err)
	case r.policy.DryRun:
		r.startJob(replaceJob, "", func() (time.Duration, error) {
			recipe, _ := r.observer.ResolveForLaunch(r.ctx) // the job that resolves names reports a failure
			snapshot, err := r.lookWith(recipe)
			if err != nil {
				return 0, err
			}
			decision, err := r.gate.Admit(r.ctx, admit.Request{Observer: r.observer, Snapshot: snapshot, Choose: (*plan.Pool).Replace})
			r.shared.replacing.Update(r.log, append(decision.Plan.DryRun(), plan.NotesOf("dry run: ", decision.Plan.Holds)...)...)
			return auditEvery, err
		})
	default:
		seen := outlookOf(pool, glance)
		if before := r.outlook.Swap(&seen); before != nil && *before != seen && r.jobs.firstTry(replaceJob) {
			r.jobs.ended(replaceJob, 0, nil)
		}
		r.startSizingJob(replaceJob, r.replace)
	}
}

// outlook is what a cheap look shows of replacing. A change ends a fruitless pause: there is a new request, or new room.
type outlook struct{ launches, retirements, serving int }

func outlookOf(pool *plan.Pool, glance plan.Plan) outlook {
	o := outlook{launches: len(glance.Launch), retirements: len(glance.Retire)}
	for _, m := range pool.Members {
		if m.Phase == plan.Serving {
			o.serving++
		}
	}
	return o
}

func (r *Runner) lookWith(recipe *observe.Recipe) (plan.Snapshot, error) {
	snapshot, err := r.observer.Look(r.ctx)
	snapshot.Recipe = recipe.ForPlan()
	return snapshot, err
}

// replace takes each replacement one step on, and returns once the change shows.
func (r *Runner) replace() (pause time.Duration, err error) {
	// Replacements that have begun go on without a recipe.
	recipe, unresolved := r.observer.ResolveForLaunch(r.ctx)
	var decision admit.Decision
	defer func() {
		switch {
		case r.ctx.Err() != nil || r.superseded():
		case err == nil && decision.Pool != nil && decision.Pool.NeedsRecipe():
			r.report.Replacing(decision.Plan, unresolved)
		default:
			r.report.Replacing(decision.Plan, err)
		}
	}()
	snapshot, err := r.lookWith(recipe)
	if err != nil {
		return 0, err
	}
	if decision, err = r.startAdmitted(r.ctx, snapshot, "", (*plan.Pool).Replace); err != nil {
		return 0, err
	}
	r.shared.replacing.Update(r.log, decision.Plan.Obstacles()...)
	if !decision.Plan.Acts() {
		return fruitlessPauses[int(r.fruitlessLooks.Add(1)-1)%len(fruitlessPauses)], nil
	}
	return 0, r.stepReplacements(decision, recipe)
}

func (r *Runner) stepReplacements(decision admit.Decision, recipe *observe.Recipe) error {
	chosen := decision.Plan
	for _, postponed := range chosen.Postpone {
		r.memory.SpareFor(postponed.ID, postponed.Why)
	}
	for _, retirement := range chosen.Retire {
		r.judge(retirement.Verdict)
	}
	var tasks []func() error
	for _, removal := range decision.Started {
		tasks = append(tasks, func() error {
			ctx, cancel := context.WithTimeout(r.ctx, r.agent.ActionTimeout)
			defer cancel()
			if err := removal.Wait(ctx, memory.Draining); !isKept(err) && ctx.Err() == nil {
				return err
			}
			return nil
		})
	}
	for _, successor := range chosen.Unpair {
		tasks = append(tasks, func() error {
			r.log.Info("the successor counts for itself, since its predecessor stays", "name", successor.Name)
			unpaired := successor.Marks
			unpaired.Replaces = ""
			return r.mark(r.ctx, successor.Instance, unpaired)
		})
	}
	for _, dead := range chosen.SetAside {
		tasks = append(tasks, func() error {
			aside := dead.Marks
			aside.SetAside, aside.Replaces = true, ""
			return r.observer.Write(func() error { return r.mark(r.ctx, dead.Instance, aside) })
		})
	}
	for _, placement := range chosen.Launch {
		tasks = append(tasks, func() error { return r.launchSuccessor(recipe, placement, decision.Pool.Revision()) })
	}
	return async.First(async.Each(tasks, r.agent.APIConcurrency, func(_ int, task func() error) error { return task() }))
}

// launchSuccessor returns once the create is accepted, and boots the server in the background.
func (r *Runner) launchSuccessor(recipe *observe.Recipe, placement plan.Placement, revision string) error {
	request, err := r.compose(r.ctx, recipe, placement.Offer)
	if err != nil {
		return err
	}
	request.Marks.Replaces, request.Marks.Revision = placement.Replaces.ID, revision
	l := &launch{request: request, why: "to replace " + placement.Replaces.Name + ": " + placement.Why}
	err = r.createAndBootLater(r.ctx, l)
	if errors.Is(err, errVanished) {
		r.memory.Failures.ZoneFailed(placement.Offer.Zone, err)
	}
	if errors.Is(err, cloud.ErrNoCapacity) {
		return nil // the offer cools down, and the next pass takes another
	}
	return err
}

func (r *Runner) judge(verdict *plan.Verdict) {
	if verdict == nil {
		return
	}
	if failures := r.memory.Judge(*verdict); failures > 0 {
		r.log.Warn("a successor failed", "id", verdict.ServerID, "in_a_row", failures)
	}
}
