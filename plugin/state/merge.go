package state

import (
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
)

// Merge joins a reading with what is remembered: it matches servers to nodes, and gives each its phase. It also
// remembers what the reading shows.
func (m *Memory) Merge(reading Reading, settings Settings, now time.Time) *Pool {
	policy := settings.Policy
	p := &Pool{
		Name: policy.Pool.Name, Priority: policy.Demand.Priority, DryRun: policy.DryRun, Declared: declaredBy(policy),
		Local: &Local{Settings: settings, Reading: reading, Now: now},
	}
	addServers(p)
	recalled := m.recall(p)
	p.Index = indexOf(reading.Nodes, settings.Agent, p.Index)
	p.UnmatchedNodes = match(p.Listed, p.Index, settings, now)
	p.NewestUnmatched = newest(p.UnmatchedNodes)
	for _, s := range p.Listed {
		describe(p, s)
		if s.Phase.Counted() {
			p.Count++
		}
	}
	joinPairs(p)
	joinTrades(p)
	for _, s := range p.Listed {
		s.Coming = isComing(p, s)
	}
	p.Reach = measureReach(p)
	m.learn(p, recalled)
	addOffers(p)
	m.addBudgets(p)
	p.Failing = isFailing(p)
	return p
}

func addServers(p *Pool) {
	servers := make([]Server, len(p.Instances))
	p.Listed, p.byID = slices.Grow(p.Listed, len(servers)), make(map[string]*Server, len(servers))
	for i := range servers {
		s := &servers[i]
		s.Instance = &p.Instances[i]
		// Pages that shift under a listing can show a server twice.
		if s.Pool == p.Name && p.byID[s.ID] == nil {
			p.Listed, p.byID[s.ID] = append(p.Listed, s), s
		}
	}
	p.Servers = orderByAge(p.Listed)
}

// describe works out what follows from the server and its node. Each line may use those above it.
func describe(p *Pool, s *Server) {
	if s.Phase, s.Detail = phaseOf(p, s); s.Phase == Unhealthy && s.Marks.SetAside {
		s.Phase = SetAside
	}
	s.Drift = driftOf(p, s)
	s.NeverJoined = neverJoined(p, s)
	s.SparedUntil = sparedUntil(p, s)
	s.Forced = forced(p, s)
	s.Asked = asked(p, s)
	s.Closed = isClosed(p, s)
	s.Unopened = awaitsOpening(s) && p.OlderThan(s, p.Policy.JoinTimeout)
}

func awaitsOpening(s *Server) bool { return s.Phase == Held && s.Node.JoinedIneligible }

func isClosed(p *Pool, s *Server) bool {
	if s.RetiringFor != ScaleIn || s.Asked != "" || s.State != cloud.Running || s.Underway.Irrevocable || !Claimed(s.Node, p.Name, s.ID) {
		return false
	}
	last := s.Node.LastDrain
	return s.Node.Status == drain.Ready && last.Cordoned && last.Claim.Saving && !last.Claim.WasIneligible
}

// joinPairs links each successor to its predecessor, and corrects the pool's count.
func joinPairs(p *Pool) {
	for _, s := range oldestFirst(lists.Filter(p.Listed, func(s *Server) bool { return s.Marks.Replaces != "" && s.Phase.Counted() })) {
		old := p.byID[s.Marks.Replaces]
		if old != nil && old != s && old.Phase.Counted() && old.Successor == nil && old.Predecessor == nil && s.Successor == nil {
			s.Predecessor, old.Successor = old, s
			p.Count--
		}
	}
}

// isComing counts a server that never joins too: it is replaced, with backoff, and buying more beside it would fill
// the pool with its like. A successor's room is its predecessor's.
func isComing(p *Pool, s *Server) bool {
	unjoined := s.Phase == Booting || s.NeverJoined || awaitsOpening(s) && !s.Unopened
	return unjoined && s.Trade == nil && s.Successor == nil && (s.Predecessor == nil || s.Predecessor.Phase != Serving)
}

// isFailing is true if no server has come to serve since one failed to join, or while all zones cool down.
func isFailing(p *Pool) bool {
	for _, s := range slices.Backward(p.Servers) {
		if s.NeverJoined {
			return true
		} else if s.Phase == Serving {
			break
		}
	}
	return len(p.Offers) > 0 && !slices.ContainsFunc(p.Offers, func(offer Offer) bool { return !p.Memory.BadZones[offer.Zone].Active(p.Now) })
}

func addOffers(p *Pool) {
	p.Limits = Limits{Servers: NoLimit}
	if p.Recipe == nil {
		return
	}
	p.Limits.Quotas = p.Recipe.Quotas
	for _, offered := range p.Recipe.Offers {
		offer := Offer{Offer: offered}
		offer.Price, offer.Priced = p.Policy.Prices.Of(offer.SizeName)
		coolsDown := p.Memory.Cooldowns[KeyOf(offered)].Until.After(p.Now)
		offer.Open = offer.Closed == "" && !coolsDown && !p.Memory.Scaling[Out].Active(p.Now)
		p.Offers = append(p.Offers, offer)
	}
}
