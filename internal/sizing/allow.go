package sizing

import (
	"context"
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/demand"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// AllowFunc returns the count that a Scale goes to, and adds to the snapshot what it must launch or may pick.
type AllowFunc func(ctx context.Context, o *observe.Observer, snapshot *plan.Snapshot, wanted int, resolve observe.LazyRecipe) (int, error)

// Allow is the AllowFunc of a running plugin. A pool that is not sized by demand goes to the wanted count.
func (s *Sizer) Allow(ctx context.Context, o *observe.Observer, snapshot *plan.Snapshot, wanted int, resolve observe.LazyRecipe) (int, error) {
	if !o.Policy.Demand.On {
		return wanted, nil
	}
	survey := o.Survey(*snapshot)
	if wanted > survey.Count && !snapshot.Memory.ScaleOutPaused {
		// The launch reports a failure.
		if recipe, err := resolve(); err == nil {
			snapshot.Recipe = recipe.ForPlan()
			survey = o.Survey(*snapshot)
		}
	}
	allowed, err := s.allow(ctx, o, survey, wanted)
	if err != nil {
		return 0, fmt.Errorf("cannot read the work: %w", err)
	}
	snapshot.Release, snapshot.Orders = allowed.Release, allowed.Orders
	return allowed.Count, nil
}

// AllowPurchase is the AllowFunc of a command. It leaves a scale-in as it was asked for, since only a running plugin
// knows how long a server has been unneeded.
func (s *Sizer) AllowPurchase(ctx context.Context, o *observe.Observer, snapshot *plan.Snapshot, wanted int, resolve observe.LazyRecipe) (int, error) {
	if !o.Policy.Demand.On {
		return wanted, nil
	}
	if wanted <= o.Survey(*snapshot).Count {
		snapshot.Release = new(plan.Release) // the count is the agent's wish, and saves no money
		return wanted, nil
	}
	return s.Allow(ctx, o, snapshot, wanted, resolve)
}

// allow decides again from fresh reads, for the count that the agent allows.
func (s *Sizer) allow(ctx context.Context, o *observe.Observer, survey *plan.Pool, wanted int) (allowed demand.Allowance, err error) {
	count, limit := survey.Count, demand.NoLimit
	if wanted > count {
		limit = wanted - count
	}
	_, err = s.decide(ctx, o, survey, time.Now(), limit, func(pool *sizedPool, supply demand.Supply, result Result) demand.Supply {
		told := count
		if pool.limits.Told != nil {
			told = *pool.limits.Told
		}
		allowed = demand.Allow(count, wanted, told, result.Answer)
		if supply.DryRun {
			return supply // nothing will come of it, so no other pool may count on it
		}
		pool.limits = pool.limits.AfterScale(supply, count, wanted, allowed.Orders, survey.Quotas() != nil, time.Now())
		if jobs := result.Purchase.BoughtFor(supply.Name); len(allowed.Orders) > 0 && len(jobs) > 0 {
			sizes, work := demand.Describe(allowed.Orders), plan.Abridge(jobs, 10)
			if purchase := fmt.Sprint(count, sizes, work); purchase != pool.announced {
				pool.announced = purchase
				s.log.Info("buying servers for the work that waits", "pool", supply.Name, "servers", allowed.Count-count, "for", work, "sizes", sizes)
			}
			o.Report.Buying(sizes + " for " + work)
		}
		return pool.limits.WithCeiling(supply.Ordered(allowed.Orders), allowed.Count)
	})
	return allowed, err
}
