package state

import (
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Sizing is what the work needs of a pool, and what is to be remembered of finding that out.
type Sizing struct {
	// Needed is the count with the servers to reopen and to buy, or else without those that can go, or else that
	// which a trade would leave.
	Needed int
	// Reopened counts the closed servers in it. StayClosed counts the others, if servers are to be bought beside them.
	// The agent is told of those too, since its max has to hold for all servers that run.
	Reopened, StayClosed int
	// TooSoon is true if the pool should not buy yet, since one that goes before it may have yet to be heard of.
	TooSoon bool
	// Orders describes the servers to buy, as far as the plan's count allows.
	Orders   []Order
	Outcomes []Outcome
	// Unread is that of the Demand, and LeftOut the pool's share of the Demand's.
	Unread  int
	LeftOut []LeftOut
	// Proposals is the trades that would save the most. No server is in two.
	Proposals []Proposal
	// Timers holds those that run, by the server's ID.
	Timers map[string]Timers
	// WhyStays says why each of the others stays.
	WhyStays map[string]string
	Brake    Brake
	Answers  Answers
	Runs     map[drain.JobKey]RunTimes
	// Outlook is the pool as other pools should take it, once the plan is carried out.
	Outlook *Pool
}

// Timers says how long the work could have done with less than one server. A break starts each again.
type Timers struct {
	UnneededSince time.Time
	// TiedAt is when it last had to stay for a cause that no unneeded server could have stood in for.
	TiedAt time.Time
	// CheaperSince is since when it has been part of some Proposal, and TradedAt when it last was an old server of a Trade
	// that had removed none.
	CheaperSince, TradedAt time.Time
}
