package state

import (
	"cmp"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

// Reservation is the money for one create. No lock spans the agent's targets, so a create takes three steps:
//
//  1. Reserve gives it a ticket, which is higher than any that this target has heard of.
//  2. The target tells the others its Spending, and hears theirs.
//  3. Allow counts all that is spent, and the bids with an earlier ticket.
//
// Of any creates that race, the one with the last ticket has heard of all the others, and counts them. The first counts
// none of them, so two targets never both withdraw.
type Reservation struct {
	store  *Store
	policy *config.Policy
	token  string
	offer  Offer
	ticket Ticket

	// The Store's lock guards these.
	allowed bool
	// lostUntil is set if the create's reply was lost.
	lostUntil time.Time
}

// Ticket orders the bids of all targets.
type Ticket struct {
	Clock  uint64
	Target string
}

func (t Ticket) before(other Ticket) bool {
	return t.Clock < other.Clock || t.Clock == other.Clock && t.Target < other.Target
}

// Bid is a Reservation that has yet to be allowed.
type Bid struct {
	Ticket Ticket
	Price  float64
}

// Reserve is the first step of a create. It is taken without a budget too, since another target may have one.
func (s *Store) Reserve(policy *config.Policy, launch cloud.Launch) *Reservation {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sharing.clock++
	r := &Reservation{
		store: s, policy: policy, token: launch.Marks.Launch, offer: *priced(policy, launch.Offer),
		ticket: Ticket{s.sharing.clock, s.sharing.name},
	}
	a := s.account(policy.Pool.Name)
	put(&a.reservations, r.token, r)
	a.planned = max(a.planned-r.offer.Price, 0)
	return r
}

// Allow returns nil if the create may be sent. Otherwise it withdraws the reservation, and says why.
// The round must have begun after Reserve.
func (r *Reservation) Allow(round Round, now time.Time) *NoRoom {
	s := r.store
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sharing.takeIn(round, now)
	reservations := s.account(r.policy.Pool.Name).reservations
	delete(reservations, r.token)
	limits := Limits{Budgets: s.budgets(r.policy, &turn{r.ticket, round}, now)}
	if refusal := limits.Unaffordable(&r.offer); refusal != nil {
		return refusal
	}
	r.allowed = true
	put(&s.account(r.policy.Pool.Name).reservations, r.token, r)
	return nil
}

// Created passes the money on to the server, of which Memory.Created has been told.
func (r *Reservation) Created(id string) {
	r.settle(func(a *account) {
		if memory := r.store.pools[r.policy.Pool.Name]; memory != nil {
			// A listing may have shown it already.
			memory.update(id, func(s *ServerMemory) { s.charge = cmp.Or(s.charge, r.charge()) })
		}
		delete(a.reservations, r.token)
	})
}

// Refused frees the money of a create that has surely made no server.
func (r *Reservation) Refused() {
	r.settle(func(a *account) { delete(a.reservations, r.token) })
}

// Lost is for a create that may have made a server. Its money is kept until a look shows that server, or until one after
// this time shows none.
func (r *Reservation) Lost(until time.Time) {
	r.settle(func(*account) { r.lostUntil = until })
}

func (r *Reservation) settle(change func(*account)) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	change(r.store.account(r.policy.Pool.Name))
}

func (r *Reservation) charge() charge {
	return charge{size: r.offer.Traits.Size, sizeName: r.offer.SizeName, price: r.offer.Price, priced: r.offer.Priced}
}
