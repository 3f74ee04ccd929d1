package pool

import (
	"context"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// Inspection is a read-only view of a pool, as its worker would see it after a restart.
type Inspection struct {
	Pool *plan.Pool
	// Replace is the next step of replacing servers.
	Replace plan.Plan
	// Recipe is nil if the policy's names or template are wrong, and RecipeErr then says why.
	Recipe    *plan.Recipe
	RecipeErr error
	// WorkErr says why the pool's allocations could not be read, if they could not.
	WorkErr error
}

// Inspect looks at the pool. It fails only if the cloud or Nomad cannot be listed.
func (b *Binding) Inspect(ctx context.Context) (Inspection, error) {
	p := New(b)
	defer p.Close()
	r := p.use(b)
	resolved := r.resolveLater(ctx)
	resolved.start()
	snapshot, err := r.look(ctx, afresh)
	var seen Inspection
	var made *recipe
	if made, seen.RecipeErr = resolved.wait(); made != nil {
		seen.Recipe, snapshot.Recipe = &made.Recipe, &made.Recipe
	}
	if err != nil {
		return seen, err
	}
	if seen.Pool, seen.Replace, seen.WorkErr = r.decide(ctx, snapshot, (*plan.Pool).Replace); seen.WorkErr != nil {
		seen.Pool = r.survey(snapshot)
	}
	return seen, nil
}

// Preview returns the plan that Scale would begin with, and the pool that it was made for. It writes nothing.
func (b *Binding) Preview(ctx context.Context, wanted int) (*plan.Pool, plan.Plan, error) {
	p := New(b)
	defer p.Close()
	return p.use(b).preview(ctx, wanted)
}

func (r *run) preview(ctx context.Context, wanted int) (*plan.Pool, plan.Plan, error) {
	made, recipeErr := r.resolveWithQuotas(ctx)
	snapshot, err := r.look(ctx, afresh)
	if err != nil {
		return nil, plan.Plan{}, err
	}
	if made != nil {
		snapshot.Recipe = &made.Recipe
	}
	pool := r.survey(snapshot)
	if pool.Count > pool.Floor(wanted) {
		return r.decide(ctx, snapshot, func(pool *plan.Pool) plan.Plan { return pool.Scale(wanted) })
	}
	chosen := pool.Scale(wanted)
	if recipeErr != nil && len(chosen.TakeBack) < pool.Floor(wanted)-pool.Count {
		return nil, plan.Plan{}, recipeErr
	}
	return pool, chosen, nil
}
