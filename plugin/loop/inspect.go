package loop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// Inspection is a read-only view of a pool, as its plugin would see it after a restart.
type Inspection struct {
	Pool *state.Pool
	// Hold is the pool's real one, whatever was supposed.
	Hold state.Hold
	// Upkeep is the next step of the requests and replacements.
	Upkeep state.Plan
	// Recipe is nil if the policy's names or template are wrong, and RecipeErr then says why.
	Recipe    *state.Recipe
	RecipeErr error
	// WorkErr says why the pool's allocations could not be read, if they could not.
	WorkErr error
}

// Inspect says how closely to look, and at what.
type Inspect struct {
	// AllJobs reads every job on the pool's nodes, as it takes to rate a server that no plan picks.
	AllJobs bool
	// Suppose may give the servers other marks, or the pool another hold. It may be nil.
	Suppose func(*state.Reading)
}

// Inspect looks at the pool. It fails only if the cloud or Nomad cannot be listed.
func (b *Binding) Inspect(ctx context.Context, how Inspect) (Inspection, error) {
	l := New(b)
	defer l.Close()
	r := l.use(b)
	resolve := r.observer.ResolveEarly(ctx)
	reading, err := r.observer.Look(ctx)
	recipe, recipeErr := resolve()
	seen := Inspection{Recipe: recipe.ForPlan(), RecipeErr: recipeErr, Hold: l.memory.Hold()}
	if err != nil {
		return seen, err
	}
	reading.Recipe, reading.Resolved = seen.Recipe, true
	if how.Suppose != nil {
		reading.Instances = slices.Clone(reading.Instances) // the provider may share its listing
		how.Suppose(&reading)
	}
	seen.Pool = r.observer.Merge(reading)
	err = r.observer.AddWork(ctx, seen.Pool, &reading)
	if err == nil && how.AllJobs {
		err = r.observer.AddJobs(ctx, reading.Work, decide.UnreadJobs(seen.Pool.WithWork(reading.Work)))
	}
	if seen.WorkErr = unseenWork(err); err != nil {
		return seen, nil
	}
	e, err := r.evaluate(ctx, reading, question{goal: fixed(upkeep), dryRun: true})
	if seen.WorkErr = err; err == nil {
		seen.Pool, seen.Upkeep = e.pool, e.plan
	}
	return seen, nil
}

// Size says what the work needs of a pool that has been inspected, as a process that has just started would.
// most is the policy's max. Pools that were sized before it, and those of the Peers, take their share of the work.
func (b *Binding) Size(ctx context.Context, pool *state.Pool, most int) (*state.Sizing, error) {
	l := New(b)
	defer l.Close()
	// A command has no next evaluation to leave jobs to.
	q := advice(most)
	q.patience = b.Agent.StatusTimeout
	e, err := l.use(b).evaluate(ctx, pool.Reading, q)
	return e.plan.Sizing, err
}

// Preview returns the plan that Scale would begin with, and the pool that it was made for. It writes nothing.
func (b *Binding) Preview(ctx context.Context, wanted int) (*state.Pool, state.Plan, error) {
	l := New(b)
	defer l.Close()
	e, err := l.use(b).preview(ctx, func(p *state.Pool) state.Goal {
		// Only a running plugin knows how long a server has been unneeded.
		if wanted <= p.Count {
			return state.Exactly(wanted)
		}
		return decide.GoalFor(p, wanted)
	})
	return e.pool, e.plan, err
}

func (r *run) preview(ctx context.Context, goal func(*state.Pool) state.Goal) (evaluation, error) {
	recipe, recipeErr := r.observer.ResolveForLaunch(ctx)
	reading, err := r.observer.Look(ctx)
	if err != nil {
		return evaluation{}, err
	}
	reading.Recipe, reading.Resolved = cmp.Or(recipe.ForPlan(), reading.Recipe), true
	e, err := r.evaluate(ctx, reading, question{goal: goal, dryRun: true})
	if err == nil && len(e.plan.Unfilled) > 0 {
		err = recipeErr
	}
	return e, err
}

// dryRun logs what Scale would do, if that is news or the hour has turned, and writes nothing.
func (r *run) dryRun(ctx context.Context, goal func(*state.Pool) state.Goal) error {
	e, err := r.preview(ctx, goal)
	if err != nil {
		return fmt.Errorf("dry run: %w", err)
	}
	// The agent asks again at every interval, since nothing changes.
	notes := decide.DryRunNotes(e.plan)
	if text := fmt.Sprint(time.Now().Truncate(time.Hour), e.plan.From, e.plan.To, notes, e.plan.WhyShort); r.lastDryRun.Swap(text) == text {
		return nil
	}
	r.log.Info("dry run: nothing will be changed", "count", e.plan.From, "wanted", e.plan.To)
	for _, note := range notes {
		report.Log(r.log, note)
	}
	if e.plan.Short > 0 {
		r.log.Warn("dry run: would fall short", "by", e.plan.Short, "why", e.plan.WhyShort)
	}
	return nil
}
