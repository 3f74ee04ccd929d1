package observe

import (
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// standstillTime is how long a Recipe serves again while no money moves.
const standstillTime = time.Minute

// standstill is a scale-out that the budgets allowed nothing of. The agent repeats it at every interval, perhaps for days,
// and each try would otherwise look up every name and quota.
type standstill struct {
	until   time.Time
	budgets []state.Budget
}

// StandStill has ResolveForLaunch return this recipe for a while, unless the budgets change.
func (o *Observer) StandStill(recipe *Recipe, budgets []state.Budget) {
	if recipe.standstill == nil {
		kept := *recipe
		kept.standstill = &standstill{until: time.Now().Add(standstillTime), budgets: budgets}
		o.recipe.Store(&kept)
	}
}

// recipeOfStandstill returns nil unless one lasts.
func (o *Observer) recipeOfStandstill() *Recipe {
	recipe, now := o.recipe.Load(), time.Now()
	if recipe == nil || recipe.standstill == nil || now.After(recipe.standstill.until) {
		return nil
	}
	same := func(a, b state.Budget) bool {
		return a.Limit == b.Limit && a.Spent == b.Spent && (a.Unknown == nil) == (b.Unknown == nil)
	}
	if !slices.EqualFunc(recipe.standstill.budgets, o.Store.Budgets(o.Policy, now), same) {
		return nil
	}
	return recipe
}
