package state

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

var noon = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)

// spender is a target with one pool of its own name, whose size "small" costs 1.
type spender struct {
	Store
	name   string
	policy *config.Policy
	tokens int
}

func newSpender(name string, agentBudget float64, sizes ...string) *spender {
	s := &spender{name: name, policy: &config.Policy{Pool: cloud.PoolSpec{Name: name}, JoinTimeout: time.Hour, Prices: config.Prices{"small": 1, "free": 0}}}
	s.SetName(name)
	s.SetBudget(config.Budget{Hourly: agentBudget})
	s.look(noon, s.instances(sizes...)...)
	return s
}

func (s *spender) instances(sizes ...string) (instances []cloud.Instance) {
	for i, size := range sizes {
		instances = append(instances, cloud.Instance{Ref: cloud.Ref{ID: fmt.Sprint(s.name, i)}, Pool: s.name, State: cloud.Running, Traits: cloud.Traits{Size: size}})
	}
	return instances
}

func (s *spender) look(now time.Time, instances ...cloud.Instance) *Pool {
	return s.Pool(s.name).Merge(Reading{Instances: instances, Recipe: new(Recipe)}, Settings{Agent: new(config.Agent), Policy: s.policy}, now)
}

func (s *spender) bid(size string) *Reservation {
	s.tokens++
	offer := cloud.Offer{SizeName: size, Traits: cloud.Traits{Size: size}}
	return s.Reserve(s.policy, cloud.Launch{Offer: offer, Marks: cloud.Marks{Launch: fmt.Sprint("launch", s.tokens)}})
}

func (s *spender) ask(now time.Time, others ...*spender) Round {
	round := Round{Answers: map[string]*Spending{}}
	for _, other := range others {
		other.Hear(new(s.Spending(now)), now)
		round.Answers[other.name] = new(other.Spending(now))
	}
	return round
}

// try takes the three steps for a small server, and gives the money back.
func (s *spender) try(now time.Time, others ...*spender) *NoRoom {
	r := s.bid("small")
	defer r.Refused()
	return r.Allow(s.ask(now, others...), now)
}

func wantRefusal(t *testing.T, got *NoRoom, cause MoneyCause, text string) {
	t.Helper()
	if got == nil || got.Money != cause || !strings.Contains(got.Why, text) {
		t.Errorf("got %+v, want the cause %s with %q", got, cause, text)
	}
}

func wantAllowed(t *testing.T, got *NoRoom) {
	t.Helper()
	if got != nil {
		t.Errorf("it was refused: %s", got.Why)
	}
}

func TestBudgetPaysForExactlyWhatItsDigitsSay(t *testing.T) {
	for cents := 1; cents < 300; cents++ {
		offer := &Offer{Price: float64(cents) / 100, Priced: true}
		for _, servers := range []int{1, 3, 7, 1000} {
			for short, want := range []int{servers, servers - 1} {
				limits, got := Limits{Servers: NoLimit, Budgets: []Budget{{Limit: float64(servers*cents-short) / 100}}}, 0
				for ; limits.Allows(offer) > 0; got++ {
					limits.Take(offer, 1)
				}
				if got != want {
					t.Fatalf("%v pays for %d at %v, want %d", limits.Budgets[0].Limit, got, offer.Price, want)
				}
			}
		}
	}
}

// The steps of all creates run in any order, and so does each request and reply.
func TestCreatesThatRaceTakeExactlyWhatIsLeft(t *testing.T) {
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		left, allowed := 1+rng.IntN(4), 0
		targets := []*spender{newSpender("a", float64(left+1)), newSpender("b", 0, "small"), newSpender("c", 99)}
		var creates [][]func()
		for range left + rng.IntN(5) {
			s, round := targets[rng.IntN(len(targets))], Round{Answers: map[string]*Spending{}}
			var r *Reservation
			var own Spending
			steps := []func(){func() { r = s.bid("small") }, func() { own = s.Spending(noon) }}
			for _, other := range targets {
				if other != s {
					steps = append(steps, func() { other.Hear(&own, noon) }, func() { round.Answers[other.name] = new(other.Spending(noon)) })
				}
			}
			creates = append(creates, append(steps, func() {
				if r.Allow(round, noon) == nil {
					allowed++
				}
			}))
		}
		for len(creates) > 0 {
			i := rng.IntN(len(creates))
			creates[i][0]()
			if creates[i] = creates[i][1:]; len(creates[i]) == 0 {
				creates = append(creates[:i], creates[i+1:]...)
			}
		}
		if allowed != left {
			t.Fatalf("seed %d: %d creates were allowed, with money for %d", seed, allowed, left)
		}
	}
}

func TestLostCreateThatShowsLateAndWithoutItsSizeKeepsItsPrice(t *testing.T) {
	s, late := newSpender("a", 5), noon.Add(2*time.Minute)
	r, server := s.bid("small"), s.instances("")[0]
	wantAllowed(t, r.Allow(Round{}, noon))
	r.Lost(noon.Add(time.Minute))
	server.Marks.Launch = "launch1"
	s.Pool("a").Expect(server.Ref)
	s.look(late, server)
	if got := s.Spending(late).Pools[0]; got.Hourly != 1 || got.Unknown != nil {
		t.Errorf("got %+v, want a known cost of 1", got)
	}
}

func TestCreateThatEndsLateDoesNotBringAForgottenPoolBack(t *testing.T) {
	s := newSpender("a", 5)
	r := s.bid("small")
	wantAllowed(t, r.Allow(Round{}, noon))
	s.Forget("a")
	r.Created("a0")
	if pools := s.Spending(noon).Pools; len(pools) > 0 {
		t.Errorf("got %+v, want no pool", pools)
	}
}

func TestServerCountsFromItsCreateUntilItIsConfirmedGone(t *testing.T) {
	s := newSpender("a", 0)
	s.policy.Budget.Hourly = 1
	r, server := s.bid("small"), s.instances("small")[0]
	wantAllowed(t, r.Allow(Round{}, noon))
	wantRefusal(t, s.try(noon), BudgetReached, "the pool's max_hourly_cost is reached (1.00 of 1.00")
	s.Pool("a").Created(server.Ref, noon)
	r.Created(server.ID)
	s.look(noon) // this listing is older than the create
	wantRefusal(t, s.try(noon), BudgetReached, "1.00 of 1.00")
	for _, server.State = range []cloud.State{cloud.Stopped, cloud.Errored, cloud.Deleting} {
		s.look(noon, server)
		wantRefusal(t, s.try(noon), BudgetReached, "1.00 of 1.00")
	}
	s.Pool("a").ConfirmGone(server.ID)
	s.look(noon, server) // and this one older than the deletion
	wantAllowed(t, s.try(noon))
}

func TestLostCreateKeepsItsMoneyUntilALookTells(t *testing.T) {
	for _, shows := range []bool{false, true} {
		s := newSpender("a", 1)
		r := s.bid("small")
		wantAllowed(t, r.Allow(Round{}, noon))
		r.Lost(noon.Add(time.Minute))
		s.look(noon.Add(time.Second))
		later := noon.Add(time.Hour)
		wantRefusal(t, s.try(later), BudgetReached, "1.00 of 1.00")
		if !shows {
			s.look(later)
			wantAllowed(t, s.try(later))
			continue
		}
		server := s.instances("")[0]
		server.Marks.Launch = "launch1"
		s.look(noon.Add(2*time.Second), server)
		wantRefusal(t, s.try(later), BudgetReached, "1.00 of 1.00")
	}
}

func TestNothingWithoutAPriceIsFree(t *testing.T) {
	a, b := newSpender("a", 100), newSpender("b", 0, "old")
	wantRefusal(t, a.bid("large").Allow(Round{}, noon), NoPrice, "size large has no price")
	wantRefusal(t, a.try(noon, b), NoPrice, "pool b has a server of size old, which has no price")
	wantAllowed(t, a.bid("free").Allow(a.ask(noon, b), noon))
	b.policy.Prices["old"] = 2
	b.look(noon, b.instances("old")...)
	wantAllowed(t, a.try(noon, b))
}

func TestCurrenciesAreNotAddedUp(t *testing.T) {
	a, b := newSpender("a", 100), newSpender("b", 0)
	a.policy.Currency, b.policy.Currency = "EUR", "CHF"
	b.look(noon, b.instances("small")...)
	wantRefusal(t, a.try(noon, b), NoPrice, "EUR is the currency of the prices of pool a, and CHF that of the prices of pool b")
}

func TestAgentThatHasJustStartedWaitsForItsPools(t *testing.T) {
	a, b := newSpender("a", 100), newSpender("b", 0)
	b.ExpectPools(noon)
	wantRefusal(t, a.try(noon, b), SpendUnknown, "only just started")
	b.Pool("unseen")
	later := noon.Add(GatheringTime)
	wantRefusal(t, a.try(later, b), SpendUnknown, "pool unseen have not been seen")
	wantRefusal(t, a.try(later), SpendUnknown, "has stopped, and never said")
	b.Forget("unseen")
	wantAllowed(t, a.try(later, b))
}

func TestTargetThatIsSilentOrGoneKeepsItsLastSpending(t *testing.T) {
	a, b := newSpender("a", 0), newSpender("b", 3, "small", "small")
	silent := Round{Answers: map[string]*Spending{"b": nil}}
	wantAllowed(t, a.try(noon, b))
	wantRefusal(t, a.bid("small").Allow(Round{Err: errors.New("no socket")}, noon), SpendUnknown, "no socket")
	wantRefusal(t, a.bid("small").Allow(silent, noon), SpendUnknown, "does not say")
	later := noon.Add(longSilence)
	wantAllowed(t, a.bid("small").Allow(silent, later))
	wantRefusal(t, a.bid("small").Allow(silent, later), BudgetReached, "3.00 of 3.00")
	wantRefusal(t, a.try(later), BudgetReached, "3.00 of 3.00")

	// Its block has been renamed, and has a higher budget.
	renamed := newSpender("b", 4, "small", "small")
	renamed.name = "c"
	renamed.SetName("c")
	renamed.ExpectPools(later)
	wantAllowed(t, a.try(later.Add(time.Minute), renamed))
}

func TestTargetThatHasNeverAnsweredHoldsUpOnlyABudget(t *testing.T) {
	silent := Round{Answers: map[string]*Spending{"b": nil}}
	wantAllowed(t, newSpender("a", 0).bid("small").Allow(silent, noon))
	a := newSpender("a", 5)
	a.TakeIn(silent, noon)
	wantRefusal(t, a.bid("small").Allow(silent, noon.Add(time.Hour)), SpendUnknown, "does not say")
}

func TestOtherPoolsPlanAroundACommittedPurchase(t *testing.T) {
	a, b := newSpender("a", 5), newSpender("b", 0)
	spent := func() float64 {
		a.TakeIn(a.ask(noon, b), noon)
		return a.look(noon).Limits.Shared().Spent
	}
	small := Launch{Offer: cloud.Offer{SizeName: "small"}}
	b.Pool("b").Commit(b.look(noon), Plan{Launch: []Launch{small, small}})
	before := spent()
	wantAllowed(t, b.bid("small").Allow(b.ask(noon, a), noon))
	during := spent()
	b.EndLaunches("b")
	if after := spent(); before != 2 || during != 2 || after != 1 {
		t.Errorf("the other pool saw %v, %v and %v taken, want 2, 2 and 1", before, during, after)
	}
}
