package state

import (
	"cmp"
	"maps"
	"time"
)

// plannedTime bounds how long a committed plan's money is set aside for launches that have not begun.
const plannedTime = time.Minute

// account is what one pool costs, beside the charges in its servers' memory. The Store's lock guards it.
//
// A server counts from before its create is sent until the cloud confirms that it is gone, in whatever state. A listing
// alone would not do: it may be older than a create, or leave a server out.
type account struct {
	// seen is true once the pool has been merged, and resolved if its sizes then had their names.
	seen, resolved bool
	currency       string
	// reservations is by the token of the launch.
	reservations map[string]*Reservation
	planned      float64
	plannedUntil time.Time
}

// charge is what one server costs. The zero charge is none.
type charge struct {
	// size is the cloud's, and sizeName the one that has the price.
	size, sizeName string
	price          float64
	priced         bool
}

// PoolSpending is what a pool costs in an hour.
type PoolSpending struct {
	Name string
	// Hourly is for its servers, and for the creates that may have made one.
	Hourly float64
	// Bids holds the launches that have yet to be allowed.
	Bids []Bid `json:",omitempty"`
	// Planned is for launches that have yet to bid. Other pools plan around it, and no promise rests on it.
	Planned  float64 `json:",omitempty"`
	Currency string  `json:",omitempty"`
	// Unknown is set if it may cost more.
	Unknown *NoRoom `json:",omitempty"`
}

// addBudgets gives the merged pool the budgets that its launches draw on.
func (m *Memory) addBudgets(p *Pool) {
	m.locked(func() { p.Limits.Budgets = m.store.budgets(p.Policy, nil, p.Now) })
}

// cashier finds what the servers of one merge cost.
type cashier struct {
	*account
	pool   *Pool
	bySize map[string]charge
}

// open takes in a merge. Each of its servers is then to be charged.
func (a *account) open(p *Pool) cashier {
	a.seen, a.resolved, a.currency = true, p.Recipe != nil, p.Policy.Currency
	return cashier{a, p, map[string]charge{}}
}

// close frees the money of the lost creates that no server has come of.
func (c cashier) close() {
	maps.DeleteFunc(c.reservations, func(_ string, r *Reservation) bool { return !r.lostUntil.IsZero() && c.pool.Now.After(r.lostUntil) })
}

// chargeFor also ends the reservation of the server's launch.
func (c cashier) chargeFor(s *Server, before charge) charge {
	if s.Phase == Foreign {
		return charge{}
	}
	now, known := c.bySize[s.Traits.Size]
	if !known {
		now = charge{size: s.Traits.Size, sizeName: c.pool.SizeName(s)}
		now.price, now.priced = c.pool.Policy.Prices.Of(now.sizeName)
		c.bySize[now.size] = now
	}
	if r := c.reservations[s.Marks.Launch]; r != nil {
		before = r.charge()
		delete(c.reservations, s.Marks.Launch)
	}
	// A reply may lack the size, and a new config has yet to resolve its name.
	if !now.priced && before.priced && (now.size == before.size || now.size == "") {
		return before
	}
	return now
}

func (s *Store) account(pool string) *account {
	if s.accounts[pool] == nil {
		put(&s.accounts, pool, new(account))
	}
	return s.accounts[pool]
}

// spendingOf returns that of one of the target's pools.
func (s *Store) spendingOf(pool string, now time.Time) PoolSpending {
	a := s.account(pool)
	spending := PoolSpending{Name: pool, Currency: a.currency}
	var unpriced string
	for _, server := range cmp.Or(s.pools[pool], new(Memory)).servers {
		switch c := server.charge; {
		case server.confirmedGone():
		case c.priced:
			spending.Hourly += c.price
		default:
			unpriced = max(unpriced, c.sizeName)
		}
	}
	for _, r := range a.reservations {
		switch {
		case !r.offer.Priced:
			unpriced = max(unpriced, r.offer.SizeName)
		case r.allowed:
			spending.Hourly += r.offer.Price
		default:
			spending.Bids = append(spending.Bids, Bid{Ticket: r.ticket, Price: r.offer.Price})
		}
	}
	// The order of a map would otherwise show in the last digits.
	spending.Hourly = Rounded(spending.Hourly)
	if now.Before(a.plannedUntil) {
		spending.Planned = a.planned
	}
	switch {
	case !a.seen:
		spending.Unknown = noMoney(SpendUnknown, "the servers of pool %s have not been seen yet", pool)
	case unpriced != "" && !a.resolved:
		spending.Unknown = noMoney(SpendUnknown, "the names of pool %s have not resolved yet, so the price of its size %s is not known", pool, unpriced)
	case unpriced != "":
		spending.Unknown = noMoney(NoPrice, "pool %s has a server of size %s, which has no price; %s", pool, unpriced, addPrice)
	}
	return spending
}

func (s *ServerMemory) confirmedGone() bool { return s.Ref.ID != "" && !s.Expected }

// setAside keeps the money of a plan's launches from the other pools' plans. Otherwise: one pool buys for urgent work,
// the next sees that work provided for and the money unspent, and its own creates are sent first.
func (a *account) setAside(p *Pool, launches []Launch) {
	a.planned, a.plannedUntil = 0, p.Now.Add(plannedTime)
	for _, launch := range launches {
		a.planned += p.Priced(launch.Offer).Price
	}
}

// EndLaunches frees what was set aside for launches of the pool that never began.
func (s *Store) EndLaunches(pool string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.account(pool).planned = 0
}
