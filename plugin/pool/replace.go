package pool

import (
	"context"
	"errors"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// fruitlessRest is how long replacing waits after a closer look found nothing to do.
const fruitlessRest = time.Minute

// considerReplacing takes a closer look only if the cheap one, which knows nothing of work or quotas, calls for it.
func (r *run) considerReplacing(pool *plan.Pool) {
	glance := pool.Replace()
	switch {
	case !glance.Acts():
		r.journal.update(replaceJob, obstacles(glance))
	case r.Policy.DryRun:
		r.job(replaceJob, func(ctx context.Context) (time.Duration, error) {
			_, _, chosen, err := r.planReplacing(ctx)
			r.journal.update(replaceJob, append(describe(chosen), notesOf("dry run: ", chosen.Holds)...))
			return auditEvery, err
		})
	default:
		r.decidingJob(replaceJob, r.replace)
	}
}

func obstacles(chosen plan.Plan) []plan.Note {
	notes := notesOf("", chosen.Holds)
	for i := range notes {
		notes[i].Warning = true
	}
	for _, spared := range chosen.Spared {
		notes = append(notes, plan.Note{Subject: spared.Name, Text: "it is not replaced, because " + spared.Why})
	}
	return notes
}

func (r *run) planReplacing(ctx context.Context) (*recipe, *plan.Pool, plan.Plan, error) {
	// The job that resolves names reports a failure. Replacements that have begun go on without a recipe.
	made, _ := r.resolveWithQuotas(ctx)
	snapshot, err := r.look(ctx, afresh)
	if err != nil {
		return nil, nil, plan.Plan{}, err
	}
	if snapshot.Recipe = nil; made != nil {
		snapshot.Recipe = &made.Recipe
	}
	pool, chosen, err := r.decide(ctx, snapshot, (*plan.Pool).Replace)
	return made, pool, chosen, err
}

// replace takes each replacement one step on. The caller holds the deciding lock.
func (r *run) replace(ctx context.Context) (time.Duration, error) {
	made, pool, chosen, err := r.planReplacing(ctx)
	if err != nil {
		return 0, err
	}
	r.journal.update(replaceJob, obstacles(chosen))
	if !chosen.Acts() {
		return fruitlessRest, nil
	}
	for _, m := range chosen.Postpone {
		r.memory.spare(m.ID)
	}
	var steps []func() error
	for _, retirement := range chosen.Retire {
		r.judge(retirement.Verdict)
		steps = append(steps, func() error { return r.beginRetiring(ctx, retirement) })
	}
	for _, successor := range chosen.Unpair {
		steps = append(steps, func() error {
			r.log.Info("the successor counts for itself, since its predecessor stays", "name", successor.Name)
			unpaired := successor.Marks
			unpaired.Replaces = ""
			return r.mark(ctx, successor.Instance, unpaired)
		})
	}
	for _, placement := range chosen.Launch {
		steps = append(steps, func() error { return r.launchSuccessor(ctx, made, placement, pool.Revision()) })
	}
	return 0, firstOf(guard.Each(steps, r.Agent.APIConcurrency, func(_ int, step func() error) error { return step() }))
}

// beginRetiring returns once the retirement is under way, or has failed to get there.
func (r *run) beginRetiring(ctx context.Context, retirement plan.Retirement) error {
	ctx, cancel := context.WithTimeout(ctx, r.Agent.ActionTimeout)
	defer cancel()
	changed := make(chan struct{}, 1)
	for t := r.retire(retirement, changed); ; {
		if stage, err := t.progress(); stage != chosen {
			if _, kept := errors.AsType[*keptError](err); kept {
				return nil
			}
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// launchSuccessor returns once the create is accepted, and sees the server up in the background.
func (r *run) launchSuccessor(ctx context.Context, made *recipe, placement plan.Placement, revision string) error {
	request, err := r.compose(made, placement.Offer)
	if err != nil {
		return err
	}
	request.Marks.Replaces, request.Marks.Revision = placement.Replaces.ID, revision
	ref, err := r.create(ctx, request, "to replace "+placement.Replaces.Name+": "+placement.Why, func(error) {})
	if errors.Is(err, cloud.ErrNoCapacity) {
		return nil // the offer rests, and the next pass takes another
	} else if err != nil {
		return err
	}
	unlock := r.locks.Try(request.Marks.Launch)
	r.spawn(func() {
		defer unlock()
		// The worker takes over whatever is left undone.
		_, _ = r.bringUp(ctx, ref, request, func(fault error) {
			r.blameSuccessor(&cloud.Instance{Ref: ref, Marks: request.Marks}, fault)
		})
	})
	return nil
}

// blameSuccessor counts a failed launch against the rollout. A lack of room says nothing against the image.
func (r *run) blameSuccessor(instance *cloud.Instance, fault error) {
	if instance.Marks.Replaces != "" && !errors.Is(fault, cloud.ErrNoCapacity) && !errors.Is(fault, cloud.ErrQuota) {
		r.judge(plan.VerdictOn(instance, true))
	}
}

func (r *run) judge(verdict *plan.Verdict) {
	if verdict == nil {
		return
	}
	if failures := r.memory.judge(*verdict); failures > 0 {
		r.log.Warn("a successor failed", "id", verdict.ServerID, "in_a_row", failures)
	}
}
