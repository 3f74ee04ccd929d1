package state

import (
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
)

// tradeLife is how long after join_timeout the mark of a trade holds. Otherwise: a new server is locked, its mark cannot be
// removed, and the old ones go uncounted for good.
const tradeLife = time.Hour

// Trade is new servers that are taking the place of old ones that cost more. Their marks are all that is stored of it.
type Trade struct {
	Mark cloud.Trade
	// Old and New are those that are Counted, oldest first.
	Old, New []*Server
	// Draining is true while the work of an old one is moving.
	Draining bool
}

// Complete reports whether it has just the new servers that it began to launch.
func (t *Trade) Complete() bool { return len(t.New) == t.Mark.New }

// Count is its part of the pool's. That is what it will leave, so the agent's min and max hold once it has ended.
// One that lacks a new server is still being launched, or is about to be called off.
func (t *Trade) Count() int {
	if t.Complete() {
		return len(t.New)
	}
	return max(len(t.Old), len(t.New))
}

// Alone is true unless the server is taking the place of others, or giving its own up.
func (s *Server) Alone() bool { return s.Predecessor == nil && s.Successor == nil && s.Trade == nil }

// Trades returns those under way. There are several only if two processes have each begun one.
func (p *Pool) Trades() (trades []*Trade) {
	for _, s := range p.Servers {
		if s.Trade != nil && !slices.Contains(trades, s.Trade) {
			trades = append(trades, s.Trade)
		}
	}
	return trades
}

// joinTrades gives the servers their Trade, and corrects the pool's count.
func joinTrades(p *Pool) {
	var trades []*Trade
	for _, s := range oldestFirst(lists.Filter(p.Listed, func(s *Server) bool { return s.Marks.Trade.New > 0 })) {
		if !s.Phase.Counted() || !s.Alone() || p.OlderThan(s, p.Policy.JoinTimeout+tradeLife) {
			continue
		}
		i := slices.IndexFunc(trades, func(t *Trade) bool { return t.Mark == s.Marks.Trade })
		if i < 0 {
			i, trades = len(trades), append(trades, &Trade{Mark: s.Marks.Trade})
		}
		s.Trade, trades[i].New = trades[i], append(trades[i].New, s)
	}
	for _, t := range trades {
		t.findOld(p)
		p.Count += t.Count() - len(t.Old) - len(t.New)
	}
}

func (t *Trade) findOld(p *Pool) {
	for _, s := range p.Servers {
		switch {
		case !s.Alone() || !t.Mark.Names(s.ID):
		case s.Phase.Counted():
			s.Trade, s.Outgoing, t.Old = t, true, append(t.Old, s)
		case s.Phase == Retiring && s.HasLiveNode() && s.State == cloud.Running && !s.Underway.Irrevocable:
			t.Draining = true
		}
	}
}
