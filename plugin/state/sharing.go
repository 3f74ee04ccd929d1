package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

const (
	// GatheringTime is how long the agent may take to ask about each of its policies. It never says how many there are.
	GatheringTime = 15 * time.Second
	// longSilence is how long a target must fail to answer before the others go on with what it last said. Two that are
	// both only slow could otherwise each spend the same money.
	longSilence = time.Minute
)

// Spending is what one target tells the agent's others, whichever Nomad they serve.
type Spending struct {
	Target string
	// Clock rises with each Spending and each Ticket, and is never behind one that the target has heard of.
	Clock uint64
	// Began is when its process did. Until Gathered, it may have pools that it does not know of.
	Began, Gathered time.Time
	Budget          config.Budget
	Pools           []PoolSpending
}

// isWhole reports whether it leaves nothing out, if it was heard at this time.
func (s *Spending) isWhole(heard time.Time) bool {
	return !heard.Before(s.Gathered) && !slices.ContainsFunc(s.Pools, func(pool PoolSpending) bool { return pool.Unknown != nil })
}

// Round is one exchange of Spending with the agent's other targets.
type Round struct {
	// Answers has an entry for each that is alive, by its name. It is nil for one that did not answer.
	Answers map[string]*Spending
	// Err says why they could not be asked.
	Err error
}

// sharing is what a target knows of the agent's budget. The Store's lock guards it.
type sharing struct {
	name            string
	clock           uint64
	began, gathered time.Time
	budget          config.Budget
	peers           map[string]*peer
}

// peer is another target. One that has gone keeps what it last said, since its servers stay.
type peer struct {
	// last is nil if it has never answered.
	last               *Spending
	heard, silentSince time.Time
	gone               bool
}

func (s *Store) share(change func(*sharing)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.sharing)
}

// SetBudget takes in the max_hourly_cost of this target's block.
func (s *Store) SetBudget(budget config.Budget) { s.share(func(sh *sharing) { sh.budget = budget }) }

// SetName takes in the name by which the other targets know this one.
func (s *Store) SetName(name string) { s.share(func(sh *sharing) { sh.name = name }) }

// ExpectPools is for a target that the agent is about to tell of its pools. Until it has had time to, the agent's budget
// allows no launch. Otherwise: the agent restarts, and the first pool spends what the servers of the second already cost.
func (s *Store) ExpectPools(now time.Time) {
	s.share(func(sh *sharing) { sh.began, sh.gathered = cmp.Or(sh.began, now), now.Add(GatheringTime) })
}

// SharesBudget reports whether any target of the agent is known to have a max_hourly_cost.
func (s *Store) SharesBudget() (shares bool) {
	s.share(func(sh *sharing) { shares = len(sh.limits()) > 0 })
	return shares
}

// Spending returns this target's. It never waits for a decision.
func (s *Store) Spending(now time.Time) (spending Spending) {
	s.share(func(sh *sharing) {
		sh.clock++
		spending = s.spending(now)
	})
	return spending
}

func (s *Store) spending(now time.Time) Spending {
	sh := &s.sharing
	spending := Spending{Target: sh.name, Clock: sh.clock, Began: sh.began, Gathered: sh.gathered, Budget: sh.budget}
	for _, name := range slices.Sorted(maps.Keys(s.pools)) {
		spending.Pools = append(spending.Pools, s.spendingOf(name, now))
	}
	return spending
}

// Hear takes in the Spending of a target that asks for ours.
func (s *Store) Hear(spending *Spending, now time.Time) {
	s.share(func(sh *sharing) { sh.hear(spending.Target, spending, now) })
}

// TakeIn takes in a round that no create waits for.
func (s *Store) TakeIn(round Round, now time.Time) {
	s.share(func(sh *sharing) { sh.takeIn(round, now) })
}

func (sh *sharing) takeIn(round Round, now time.Time) {
	if round.Err != nil {
		return
	}
	for name, p := range sh.peers {
		if _, alive := round.Answers[name]; !alive {
			p.gone = true
		}
	}
	for name, spending := range round.Answers {
		sh.hear(name, spending, now)
	}
}

func (sh *sharing) hear(name string, spending *Spending, now time.Time) {
	p := cmp.Or(sh.peers[name], new(peer))
	put(&sh.peers, name, p)
	p.gone, p.silentSince = false, sinceIf(spending == nil, p.silentSince, now)
	if spending == nil {
		return
	}
	p.heard, sh.clock = now, max(sh.clock, spending.Clock)
	// Answers can overtake each other.
	if p.last == nil || p.last.Clock < spending.Clock {
		p.last = spending
	}
}

// limits returns every max_hourly_cost of the agent's target blocks.
func (sh *sharing) limits() (limits []config.Budget) {
	if sh.budget.On() {
		limits = append(limits, sh.budget)
	}
	for _, p := range sh.peers {
		if p.last != nil && p.last.Budget.On() && !sh.wasSucceeded(p) {
			limits = append(limits, p.last.Budget)
		}
	}
	return limits
}

// wasSucceeded is true for a target that has gone, and whose pools have all been taken over.
func (sh *sharing) wasSucceeded(p *peer) bool {
	return p.gone && len(p.last.Pools) > 0 && !slices.ContainsFunc(p.last.Pools, func(pool PoolSpending) bool { return !sh.takenOver(p, pool.Name) })
}

// takenOver is true if the target has gone, and one that began later has the pool, as after its block was renamed.
func (sh *sharing) takenOver(old *peer, pool string) bool {
	for _, p := range sh.peers {
		has := p.last != nil && slices.ContainsFunc(p.last.Pools, func(its PoolSpending) bool { return its.Name == pool })
		if old.gone && has && p.last.Began.After(old.heard) {
			return true
		}
	}
	return false
}
