package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config/pricelist"
)

// turn is the place of one create in the order of all.
type turn struct {
	ticket Ticket
	round  Round
}

// Budgets returns those that a plan for the pool would draw on now.
func (s *Store) Budgets(policy *config.Policy, now time.Time) []Budget {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.budgets(policy, nil, now)
}

// budgets returns those that a pool draws on: for a plan if at is nil, and otherwise for one create.
func (s *Store) budgets(policy *config.Policy, at *turn, now time.Time) (budgets []Budget) {
	if policy.Budget.On() {
		t := newTally(false, policy, at, policy.Budget)
		t.addPool(s.spendingOf(policy.Pool.Name, now), true, true)
		budgets = append(budgets, t.Budget)
	}
	sh := &s.sharing
	limits := sh.limits()
	if len(limits) == 0 {
		return budgets
	}
	t := newTally(true, policy, at, limits...)
	own := s.spending(now)
	t.awaitPools(&own, now)
	for _, pool := range own.Pools {
		t.addPool(pool, pool.Name == policy.Pool.Name, true)
	}
	for _, name := range slices.Sorted(maps.Keys(sh.peers)) {
		t.addPeer(sh, name, now)
	}
	return append(budgets, t.Budget)
}

// tally sums what is taken of one budget.
type tally struct {
	Budget
	at *turn
	// currency is the first that anything was written with, and whose says what that was.
	currency, whose string
}

func newTally(shared bool, policy *config.Policy, at *turn, limits ...config.Budget) *tally {
	slices.SortFunc(limits, func(a, b config.Budget) int {
		return cmp.Or(cmp.Compare(a.Hourly, b.Hourly), cmp.Compare(a.Currency, b.Currency))
	})
	t := &tally{Budget: Budget{Shared: shared, Limit: limits[0].Hourly}, at: at}
	for _, limit := range limits {
		t.addCurrency(limit.Currency, "the "+config.KeyMaxHourlyCost+" of "+Amount(limit.Hourly))
	}
	t.addCurrency(policy.Currency, "the prices of pool "+policy.Pool.Name)
	return t
}

// addUnknown keeps the first, unless a later one needs a person.
func (t *tally) addUnknown(why *NoRoom) {
	if t.Unknown == nil || why != nil && why.Money == NoPrice && t.Unknown.Money != NoPrice {
		t.Unknown = why
	}
}

func (t *tally) addCurrency(currency, whose string) {
	if pricelist.Differ(t.currency, currency) {
		t.addUnknown(noMoney(NoPrice, "%s is the currency of %s, and %s that of %s; write all in one", t.currency, t.whose, currency, whose))
	} else if t.currency == "" {
		t.currency, t.whose = currency, whose
	}
}

func (t *tally) awaitPools(target *Spending, now time.Time) {
	if now.Before(target.Gathered) {
		t.addUnknown(noMoney(SpendUnknown, "the agent has only just started, and may have pools that it has not asked about yet"))
	}
}

// addPool leaves out the bids with a later ticket only if their target has heard of ours, and so will count it.
func (t *tally) addPool(pool PoolSpending, own, hasHeard bool) {
	t.addUnknown(pool.Unknown)
	if pool.Hourly > 0 || len(pool.Bids) > 0 {
		t.addCurrency(pool.Currency, "the prices of pool "+pool.Name)
	}
	t.Spent += pool.Hourly
	if t.at == nil && !own {
		t.Spent += pool.Planned
	}
	for _, bid := range pool.Bids {
		if t.at == nil || !hasHeard || bid.Ticket.before(t.at.ticket) {
			t.Spent += bid.Price
		}
	}
}

func (t *tally) addPeer(sh *sharing, name string, now time.Time) {
	p := sh.peers[name]
	answered := t.at != nil && t.at.round.Answers[name] != nil
	longSilent := !p.silentSince.IsZero() && now.Sub(p.silentSince) >= longSilence
	switch {
	case p.last == nil && p.gone:
	case t.at != nil && t.at.round.Err != nil:
		t.addUnknown(noMoney(SpendUnknown, "the agent's other targets cannot be asked (%v); restart the agent", t.at.round.Err))
	case p.last == nil || t.at != nil && !answered && !p.gone && !longSilent:
		t.addUnknown(noMoney(SpendUnknown, "another target of the agent does not say what it spends; if that lasts, restart the agent"))
	}
	if p.last == nil {
		return
	}
	if t.awaitPools(p.last, now); p.gone && !sh.wasSucceeded(p) && !p.last.isWhole(p.heard) {
		t.Unknown = noMoney(SpendUnknown, "another target of the agent has stopped, and never said what all its pools cost; restart the agent")
	}
	for _, pool := range p.last.Pools {
		if sh.takenOver(p, pool.Name) {
			continue
		}
		if p.gone || longSilent {
			pool.Planned = 0
		}
		t.addPool(pool, false, answered)
	}
}
