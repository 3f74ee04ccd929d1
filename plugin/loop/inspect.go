package loop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/admit"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/sizing"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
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
	return b.InspectIf(ctx, func(*plan.Snapshot) {})
}

// InspectIf is Inspect for the pool as it would be with other marks on its servers, or under another hold.
func (b *Binding) InspectIf(ctx context.Context, suppose func(*plan.Snapshot)) (Inspection, error) {
	return b.inspect(ctx, suppose, (*plan.Pool).Replace)
}

// InspectClosely is InspectIf with every job on the pool's nodes read, as it takes to rate a server that no plan picks.
func (b *Binding) InspectClosely(ctx context.Context, suppose func(*plan.Snapshot)) (Inspection, error) {
	return b.inspect(ctx, suppose, func(pool *plan.Pool) plan.Plan {
		if unread := pool.UnreadJobs(); len(unread) > 0 {
			return plan.Plan{Unread: unread}
		}
		return pool.Replace()
	})
}

func (b *Binding) inspect(ctx context.Context, suppose func(*plan.Snapshot), replace func(*plan.Pool) plan.Plan) (Inspection, error) {
	p := New(b)
	defer p.Close()
	r := p.use(b)
	resolve := r.observer.ResolveEarly(ctx)
	snapshot, err := r.observer.Look(ctx)
	recipe, recipeErr := resolve()
	seen := Inspection{Recipe: recipe.ForPlan(), RecipeErr: recipeErr}
	if err != nil {
		return seen, err
	}
	snapshot.Recipe = seen.Recipe
	snapshot.Instances = slices.Clone(snapshot.Instances) // the provider may share its listing
	suppose(&snapshot)
	p.shared.Memory.LearnHold(snapshot.Memory.Hold, time.Now())
	if seen.Pool, seen.Replace, seen.WorkErr = r.rehearse(ctx, snapshot, replace); seen.WorkErr != nil {
		seen.Pool = r.observer.Survey(snapshot)
	}
	return seen, nil
}

// Preview returns the plan that Scale would begin with, and the pool that it was made for. It writes nothing.
func (b *Binding) Preview(ctx context.Context, wanted int) (*plan.Pool, plan.Plan, error) {
	p := New(b)
	defer p.Close()
	return p.use(b).preview(ctx, wanted, b.target.sizer.AllowPurchase)
}

func (r *run) preview(ctx context.Context, wanted int, allow sizing.AllowFunc) (*plan.Pool, plan.Plan, error) {
	resolve := r.observer.ResolveLazily(ctx)
	recipe, recipeErr := resolve()
	snapshot, err := r.observer.Look(ctx)
	if err != nil {
		return nil, plan.Plan{}, err
	}
	snapshot.Recipe = cmp.Or(recipe.ForPlan(), snapshot.Recipe)
	if wanted, err = allow(ctx, r.observer, &snapshot, wanted, resolve); err != nil {
		return nil, plan.Plan{}, err
	}
	switch pool := r.observer.Survey(snapshot); {
	case pool.Resize(wanted).Shrinks():
		return r.rehearse(ctx, snapshot, func(pool *plan.Pool) plan.Plan { return pool.Scale(wanted) })
	case recipeErr != nil && pool.MustLaunch(wanted):
		return nil, plan.Plan{}, recipeErr
	default:
		return pool, pool.Scale(wanted), nil
	}
}

// rehearse asks the gate what it would admit.
func (r *run) rehearse(ctx context.Context, snapshot plan.Snapshot, choose func(*plan.Pool) plan.Plan) (*plan.Pool, plan.Plan, error) {
	decision, err := r.binding.target.gate.Admit(ctx, admit.Request{Observer: r.observer, Snapshot: snapshot, Choose: choose})
	return decision.Pool, decision.Plan, err
}

// dryRun logs what Scale would do, and writes nothing.
func (p *Pool) dryRun(ctx context.Context, r *run, wanted int) error {
	pool, chosen, err := r.preview(ctx, wanted, r.binding.target.sizer.Allow)
	if err != nil {
		return fmt.Errorf("dry run: %w", err)
	}
	log := p.shared.Background.Log
	log.Info("dry run: nothing will be changed", "count", pool.Count, "wanted", pool.Floor(wanted))
	for _, note := range chosen.DryRun() {
		observe.Write(log, note)
	}
	if chosen.Short > 0 {
		log.Warn("dry run: would fall short", "by", chosen.Short, "why", chosen.WhyShort)
	}
	return nil
}
