package decide

import (
	"cmp"
	"container/heap"
	"iter"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// urgency says how soon a server should go, whatever it runs.
type urgency int8

const (
	// named is a server that a person has asked to go. Otherwise another would go for the count, and then it too.
	named urgency = iota
	sick
	unjoined
	// emptied is a node that someone else has taken out of service, and that runs nothing.
	emptied
	working
)

// disturbance says how much a removal would trouble its work.
type disturbance int8

const (
	harmless disturbance = iota
	// harmful is an Interruption, or a wait for batch work.
	harmful
	// unsettled has to wait for replicas before its drain can begin.
	unsettled
)

func disturbanceOf(impact Impact) disturbance {
	switch {
	case impact.Settling != "":
		return unsettled
	case impact.Rating > SafeMove:
		return harmful
	}
	return harmless
}

// candidate is one unit of the count: a server, with its successor if it has one. The keys to sort by stand here, since
// a large pool's servers do not fit the processor's cache.
type candidate struct {
	servers []*state.Server
	zone    string
	// serves and boots say whether it works, or soon will. empty is true if it runs only system jobs.
	serves, boots, empty bool
	// standIn is true for the successor alone, of a sick server that has to stay. The count is the same without it.
	standIn bool
	// beforeOthers is true if its work loses nothing, while that of some other that is as urgent would.
	beforeOthers bool

	urgency     urgency
	disturbance disturbance
	// lastTried is when its sparing ends, while the cloud refuses deletes.
	lastTried int64
	// These are set only for a saving.
	unneededSince time.Time
	price         float64
	moved         int64

	load        int64 // percent of CPU and memory
	createIndex uint64
	ageRank     int
	drifted     int // 0 or 1
}

func candidateOf(p *state.Pool, s *state.Server) candidate {
	c := candidate{servers: []*state.Server{s}, ageRank: s.AgeRank, drifted: min(len(s.Drift), 1), empty: true, urgency: sick}
	if s.Node != nil {
		c.createIndex = s.Node.CreateIndex
	}
	if s.Successor != nil {
		c.servers = append(c.servers, s.Successor)
	}
	// The servers take turns. Otherwise: the backoff allows two tries an hour, the first two are spared for an hour, and
	// no later try reaches a server that can be deleted.
	if p.Memory.DeleteFails && !s.SparedUntil.IsZero() {
		c.lastTried = s.SparedUntil.UnixNano()
	}
	for _, s := range c.servers {
		c.weigh(s, p.Allocations(s))
		c.disturbance = max(c.disturbance, disturbanceOf(ImpactOf(p, s, state.ScaleIn)))
		// Nomad may still call a node ready whose server is being started or rebooted.
		changing := s.Phase == state.Serving && s.State != cloud.Running
		c.serves = c.serves || s.Phase == state.Serving && !changing
		c.boots = c.boots || s.Phase == state.Booting || changing
		switch {
		case s.Phase == state.Unhealthy:
		case s.Phase == state.Booting && s.Marks.Node == "":
			c.urgency = max(c.urgency, unjoined)
		case s.Phase == state.Held && c.empty:
			c.urgency = max(c.urgency, emptied)
		default:
			c.urgency = working
		}
		if p.Policy.Pool.SpreadZones {
			c.zone = s.Zone
		}
	}
	if s.Asked != "" {
		c.urgency = named
	}
	return c
}

// weigh adds a server's allocations to what the candidate says of its work.
func (c *candidate) weigh(s *state.Server, allocations []drain.Allocation) {
	var used drain.Resources
	for i := range allocations {
		a := &allocations[i]
		c.empty = c.empty && a.System
		if !a.Stopping {
			used.CPU += a.Resources.CPU
			used.MemoryMB += a.Resources.MemoryMB
		}
	}
	if used == (drain.Resources{}) {
		return
	}
	percent := func(part, whole int64) int64 { return (part*100 + max(whole, 1) - 1) / max(whole, 1) }
	c.load += (percent(used.CPU, s.Node.Capacity.CPU) + percent(used.MemoryMB, s.Node.Capacity.MemoryMB) + 1) / 2
}

// forSaving adds what matters where the aim is to save the most money for the least moving.
func (c candidate) forSaving(p *state.Pool) candidate {
	s := c.servers[0]
	offer, _ := p.OfferOf(s)
	c.price, c.unneededSince = offer.Price, unbrokenSince(p, s.Memory.UnneededSince)
	for _, a := range p.Allocations(s) {
		if !a.Pinned {
			c.moved += 1 + a.Resources.MemoryMB
		}
	}
	// A wait for replicas passes. Otherwise another node would take its turn meanwhile, and its timer would start again.
	c.disturbance = harmless
	// A server that can go at once comes before one that can only be closed.
	if hasBatch(p, s) {
		c.disturbance = harmful
	}
	return c
}

// compareRanks orders candidates before zones and the strategy do. Among those with work, the ones that were unneeded before
// stay so: otherwise two could take turns, and neither would ever be due.
func compareRanks(a, b *candidate) int {
	if order := cmp.Or(cmp.Compare(a.urgency, b.urgency), cmp.Compare(a.lastTried, b.lastTried), cmp.Compare(a.disturbance, b.disturbance)); order != 0 {
		return order
	}
	return cmp.Or(
		cmp.Compare(min(a.moved, 1), min(b.moved, 1)),
		a.unneededSince.Compare(b.unneededSince),
		cmp.Compare(b.price, a.price),
		cmp.Compare(a.moved, b.moved),
	)
}

// ranking is the order in which servers go, for any count and any reason to lower it.
type ranking struct {
	strategy config.Strategy
	// inZone counts the servers that stay. Whoever takes a candidate lowers it.
	inZone map[string]int
}

func newRanking(p *state.Pool) ranking { return ranking{p.Policy.Strategy, countByZone(p)} }

// each yields the candidates by rank. Within a rank it takes from the fullest zone, and within that by the strategy.
// Few of them may be wanted, so they are not sorted.
func (r ranking) each(candidates []candidate) iter.Seq[*candidate] {
	return func(yield func(*candidate) bool) {
		byZone, troubled := map[string]*line{}, map[urgency]bool{}
		for i := range candidates {
			c := &candidates[i]
			if byZone[c.zone] == nil {
				byZone[c.zone] = &line{ranking: r}
			}
			byZone[c.zone].Push(c)
			troubled[c.urgency] = troubled[c.urgency] || c.disturbance > harmless
		}
		for _, zone := range byZone {
			heap.Init(zone)
		}
		for range candidates {
			c := heap.Pop(r.nextZone(byZone)).(*candidate)
			c.beforeOthers = c.disturbance == harmless && troubled[c.urgency]
			if !yield(c) {
				return
			}
		}
	}
}

func (r ranking) nextZone(byZone map[string]*line) (best *line) {
	for _, zone := range byZone {
		if zone.Len() == 0 {
			continue
		}
		a, b := zone.waiting[0], cmp.Or(best, zone).waiting[0]
		if cmp.Or(compareRanks(a, b), cmp.Compare(r.inZone[b.zone], r.inZone[a.zone]), r.compare(a, b)) <= 0 {
			best = zone
		}
	}
	return best
}

// line is a heap of one zone's candidates.
type line struct {
	ranking
	waiting []*candidate
}

func (l *line) Len() int      { return len(l.waiting) }
func (l *line) Swap(i, j int) { l.waiting[i], l.waiting[j] = l.waiting[j], l.waiting[i] }
func (l *line) Push(c any)    { l.waiting = append(l.waiting, c.(*candidate)) }

func (l *line) Less(i, j int) bool {
	return cmp.Or(compareRanks(l.waiting[i], l.waiting[j]), l.compare(l.waiting[i], l.waiting[j])) < 0
}

func (l *line) Pop() any {
	last := l.waiting[len(l.waiting)-1]
	l.waiting = l.waiting[:len(l.waiting)-1]
	return last
}

func (r ranking) compare(a, b *candidate) int {
	newerFirst := cmp.Or(cmp.Compare(b.createIndex, a.createIndex), cmp.Compare(b.ageRank, a.ageRank))
	driftedFirst := cmp.Compare(b.drifted, a.drifted)
	switch r.strategy {
	case config.Newest:
		return newerFirst
	case config.Oldest:
		return -newerFirst
	case config.LeastBusy:
		return cmp.Or(cmp.Compare(a.load, b.load), driftedFirst, newerFirst)
	default:
		return cmp.Or(driftedFirst, newerFirst)
	}
}
