package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/cli/agentfile"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/loop"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const troubleBudget troubleKind = "budget"

// sharersOf returns silent copies of all the targets, each with all its policies, if any of them has a max_hourly_cost.
func sharersOf(targets []*target, all []agentfile.Policy) (copies []*target) {
	if !slices.ContainsFunc(targets, func(t *target) bool { return t.Config[config.KeyMaxHourlyCost] != "" }) {
		return nil
	}
	for _, t := range targets {
		silent := &target{Target: t.Target, reporter: t.muted(), parser: t.parser}
		for _, block := range all {
			if block.Target == t.Name && block.Enabled {
				silent.policies = append(silent.policies, &policy{Policy: block, reporter: silent.reporter, target: silent})
			}
		}
		silent.parse()
		silent.policies = slices.DeleteFunc(silent.policies, func(p *policy) bool { return p.settings == nil })
		copies = append(copies, silent)
	}
	return copies
}

// sharedBudgets returns each max_hourly_cost of the agent's target blocks.
func (t *target) sharedBudgets() (budgets []config.Budget) {
	for _, sharer := range t.sharers {
		if sharer.agent != nil && sharer.agent.Budget.On() {
			budgets = append(budgets, sharer.agent.Budget)
		}
	}
	return budgets
}

// countSpending looks at every pool that draws on the agent's budget, as their processes would tell of them.
func (c *connection) countSpending(t *target) {
	for _, sharer := range t.sharers {
		if sharer.Name == t.Name {
			c.countPools(sharer, t.reporter)
			continue
		}
		other := c.connectTo(sharer)
		if other == nil {
			t.add(levelWarning, topicPrices, "the agent's %s leaves out the target %s, since its keys are wrong", config.KeyMaxHourlyCost, sharer.Name)
			continue
		}
		other.Introduce(sharer.Name)
		other.countPools(sharer, t.reporter)
		c.Spending(other.Spending(nil))
		other.Close()
	}
}

func (c *connection) countPools(t *target, to reporter) {
	for _, p := range t.policies {
		if _, err := c.inspect(p, loop.Inspect{}); err != nil {
			to.add(levelWarning, topicPrices, "what the pool %s costs is not known: %s", p.settings.Pool.Name, err)
		}
	}
}

// hasBudget is true if the pool's own or the agent's applies.
func (p *policy) hasBudget() bool { return p.settings.Budget.On() || len(p.target.sharedBudgets()) > 0 }

// checkBudget finds what the files show.
func (p *policy) checkBudget() {
	if !p.hasBudget() {
		return
	}
	if !p.settings.Priced() {
		p.add(levelError, topicPrices, "the agent's %s bounds this pool, and no size has a price, so it launches nothing; "+
			"add prices or prices_file, with 0 for a size that is free", config.KeyMaxHourlyCost)
	}
	currencies := []string{p.settings.Currency, p.settings.Budget.Currency}
	for _, budget := range p.target.sharedBudgets() {
		currencies = append(currencies, budget.Currency)
	}
	for _, sharer := range p.target.sharers {
		for _, other := range sharer.policies {
			currencies = append(currencies, other.settings.Currency)
		}
	}
	slices.Sort(currencies)
	currencies = slices.DeleteFunc(slices.Compact(currencies), func(currency string) bool { return currency == "" })
	if len(currencies) > 1 {
		p.add(levelError, topicPrices, "%s cannot add up amounts in %s and in %s; write all in one currency", config.KeyMaxHourlyCost, currencies[0], currencies[1])
	}
}

// checkBudgetRoom says how far the pool can grow. To stop short of its max is what a budget is for, so that is no warning.
func (p *policy) checkBudgetRoom(pool *state.Pool) {
	priced := slices.DeleteFunc(slices.Clone(pool.Offers), func(offer state.Offer) bool { return !offer.Priced })
	if len(priced) == 0 {
		return // each has been reported
	}
	cheapest := slices.MinFunc(priced, func(a, b state.Offer) int { return cmp.Compare(a.Price, b.Price) })
	for _, budget := range pool.Limits.Budgets {
		whole, least := state.Budget{Limit: budget.Limit}, max(p.Min, p.settings.MinSize, 1)
		switch {
		case budget.Unknown != nil:
			p.add(levelError, topicPrices, "%s allows no launch, since %s", budget.Name(), budget.Unknown.Why)
		case whole.Allows(&cheapest) < least:
			p.add(levelError, topicPrices, "%s of %s does not pay for %s of the cheapest size, %s at %s; raise it",
				budget.Name(), state.Amount(budget.Limit), counted(least, "server"), cheapest.SizeName, state.Amount(cheapest.Price))
		case budget.Allows(&cheapest) == 0:
			p.add(levelNote, topicPrices, "%s, so nothing is launched, and no server gets a successor first", budget.Refusal(&cheapest).Why)
		default:
			p.add(levelOK, topicPrices, "%s has %s of %s left", budget.Name(), state.Amount(max(budget.Limit-budget.Spent, 0)), state.Amount(budget.Limit))
		}
	}
}

func withoutBudgets(pool *state.Pool) *state.Pool {
	without := *pool
	without.Limits.Budgets = nil
	return &without
}

// budgetView is one max_hourly_cost that the pool draws on.
type budgetView struct {
	// Scope is "pool" or "agent".
	Scope string  `json:"scope"`
	Limit float64 `json:"limit"`
	// Spent is only the least that it can be, if Unknown says why.
	Spent   float64 `json:"spent"`
	Unknown string  `json:"unknown,omitempty"`
	// Reached is true if what is left pays for no size of the pool.
	Reached bool `json:"reached"`

	name string
}

func (s poolLook) budgetViews() (views []budgetView) {
	for _, budget := range s.Limits.Budgets {
		view := budgetView{Scope: budget.Scope(), Limit: budget.Limit, Spent: state.Rounded(budget.Spent), name: budget.Name()}
		if budget.Unknown != nil {
			view.Unknown = s.secrets.Clean(budget.Unknown.Why)
		} else if slices.ContainsFunc(s.Offers, func(offer state.Offer) bool { return offer.Priced }) {
			view.Reached = !slices.ContainsFunc(s.Offers, func(offer state.Offer) bool { return budget.Allows(&offer) > 0 })
		}
		views = append(views, view)
	}
	return views
}

func (v budgetView) write(out printer) {
	text := fmt.Sprintf("%s of %s is spent under %s", state.Amount(v.Spent), state.Amount(v.Limit), v.name)
	switch {
	case v.Unknown != "":
		out.line(yellow, "Budget: at least %s, and nothing is launched, since %s", text, v.Unknown)
	case v.Reached:
		out.line(yellow, "Budget: %s, which pays for no further server", text)
	default:
		out.line(plain, "Budget: %s", text)
	}
}

// budgetTroubles says what waits for money, unless the pool's record has. So it shows without a record too.
func (c *connection) budgetTroubles(p *policy, s poolLook, view statusView) []troubleView {
	wanted := s.Floor(p.Min)
	if view.Demand != nil {
		wanted = max(wanted, min(view.Demand.Needed, p.Max))
	}
	recorded := view.Running.live() && slices.ContainsFunc(view.Running.Stuck, func(o record.Obstacle) bool { return state.IsMoneyCause(o.Cause) })
	if len(s.Limits.Budgets) == 0 || recorded || p.settings.DryRun {
		return nil
	}
	if noRoom := s.replacing.NoRoom; noRoom != nil && noRoom.Money != "" {
		return []troubleView{trouble(troubleBudget, "no successor can be launched: %s", s.secrets.Clean(noRoom.Why))}
	}
	if wanted <= s.Count {
		return nil
	}
	ctx, cancel := p.target.bounded()
	defer cancel()
	defer c.reportLog(p.muted())
	// The look that this follows has reported what keeps a plan from being made.
	_, plan, _ := c.Bind(p.settings).Preview(ctx, wanted)
	if plan.NoRoom == nil || plan.NoRoom.Money == "" {
		return nil
	}
	return []troubleView{trouble(troubleBudget, "%s cannot be launched: %s", counted(plan.Short, "server"), s.secrets.Clean(plan.NoRoom.Why))}
}
