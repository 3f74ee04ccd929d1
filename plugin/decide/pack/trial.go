package pack

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// MostTrials is how many of a pool's servers may stand bought on a guess, and unused.
const MostTrials = 3

// trial is a server that is to show whether some work runs on its like. Any number of items may wait for one.
type trial struct {
	*option
	zones    zoneSet
	toBuy    bool
	serverID string
	// room is what the items that wait for it have left.
	room schedule.Room
}

// candidate is an offer that could be tried.
type candidate struct {
	slot
	doubt
}

// tryAll begins with the booting servers that work in doubt has filled, since those are trials too.
func (b *buyer) tryAll(m *mixer) {
	packed := pack(m.have, b.pieces)
	for _, l := range packed.loads {
		if l.booting && b.isNew(l.serverID) && slices.ContainsFunc(l.takes, func(t take) bool { return t.needsTrial() }) {
			b.addTrial(l.slot).room = schedule.Room{}
		}
	}
	for _, p := range packed.left {
		b.try(m, p)
	}
}

func (b *buyer) isNew(serverID string) bool {
	return !slices.ContainsFunc(b.trials, func(t *trial) bool { return !t.toBuy && t.serverID == serverID })
}

// try has trials decide where it is open whether new servers would run the piece. If zones may differ, and there is work
// for several servers, several zones are tried at once.
func (b *buyer) try(m *mixer, p piece) {
	if p.onTrial || p.worth > 0 {
		return
	}
	candidates := b.candidates(m, p)
	if len(candidates) == 0 {
		return
	}
	best, left := candidates[0], p.left
	var tried zoneSet
	if best.weight == 0 && p.left < p.count {
		// Some of it has room on a node, or on a server that is booting, and that will tell.
		p.onTrial, p.Pool, left = true, cmp.Or(p.Pool, best.pool.Name), 0
	}
	for left > 0 && (tried == 0 || best.local) {
		t := b.trialFor(m, p, candidates, tried)
		if t == nil {
			break
		}
		tried |= t.zones
		left -= max(takeFrom(&t.room, p.item, left), 1)
		p.zones[t.index] |= t.zones
		if p.onTrial, p.Pool = true, t.pool.Name; t.toBuy {
			p.NewServers++
		} else {
			b.purchase.Needed[t.serverID] = true
		}
	}
	switch {
	case p.onTrial:
		p.Why = "a trial goes first, since " + openQuestion(p.item, best)
	case b.standing(best.pool) >= MostTrials:
		p.Pool, p.refusal = best.pool.Name, fmt.Sprintf("%d servers of pool %s were bought on a guess and have had no work, so the next waits until one has, or has gone", MostTrials, best.pool.Name)
	}
}

// candidates returns the offers that are least in doubt, the cheapest first.
func (b *buyer) candidates(m *mixer, p piece) (candidates []candidate) {
	worst := ruledOut - 1
	for _, o := range b.options {
		switch likely := (slot{option: o, zones: o.offered}).takes(p.item, p.zones[o.index]); {
		case !likely || p.needsTrial():
		case slices.ContainsFunc(b.tiers[m.tier], func(pool *supply) bool { return pool == o.pool }):
			worst = unknown - 1 // the right offer cannot be had just now
		default:
			worst = min(worst, unlikely-1)
		}
	}
	for _, s := range m.choices {
		for zone := range s.models {
			d := p.doubtOf(s.option, zone)
			if s.takes(p.item, 1<<zone) && d.weight <= worst && !p.barredFrom(s.pool, s.place(zone), b.now) {
				one := s
				one.zones, one.trial = 1<<zone, true
				candidates = append(candidates, candidate{one, d})
			}
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	least := slices.MinFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.weight, b.weight) }).weight
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.weight > least })
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(compareSums(a.cost, b.cost), cmp.Compare(a.pool.serversIn(a.zones), b.pool.serversIn(b.zones)))
	})
	return candidates
}

func (s *supply) serversIn(zones zoneSet) (count int) {
	for _, server := range s.Servers {
		if server.Phase.Counted() && server.HomeZone() == s.zones[zones.first()] {
			count++
		}
	}
	return count
}

// trialFor returns a trial outside these zones, or nil. One that is under way will do, and so will a server that is.
func (b *buyer) trialFor(m *mixer, p piece, candidates []candidate, tried zoneSet) *trial {
	least := candidates[0].weight
	tells := func(o *option, zones zoneSet) bool {
		zone := zones.first()
		return zones&tried == 0 && p.doubtOf(o, zone).weight <= least && !p.barredFrom(o.pool, o.place(zone), b.now)
	}
	// Where the work itself is in doubt, only its landing tells, so it needs room.
	needsRoom := least == 0
	for _, t := range b.trials {
		if tells(t.option, t.zones) && (!needsRoom || t.room.Holds(&p.needs, p.devices)) {
			return t
		}
	}
	for _, young := range p.readying {
		if tells(young.option, 1<<young.zone) && b.isNew(young.serverID) {
			return b.addTrial(slot{option: young.option, zones: 1 << young.zone, serverID: young.serverID})
		}
	}
	for _, s := range m.have {
		if !needsRoom && s.booting && tells(s.option, s.zones) && b.isNew(s.serverID) {
			return b.addTrial(s)
		}
	}
	return b.buyTrial(m, p, lists.Filter(candidates, func(c candidate) bool { return c.zones&tried == 0 }))
}

// buyTrial leaves the zone to the launch, unless zones may differ.
func (b *buyer) buyTrial(m *mixer, p piece, candidates []candidate) *trial {
	i := slices.IndexFunc(candidates, func(c candidate) bool { return m.budget.allows(c.option) > 0 && b.standing(c.pool) < MostTrials })
	if i < 0 {
		return nil
	}
	chosen := candidates[i]
	for _, c := range candidates {
		if c.option == chosen.option && !chosen.local {
			chosen.zones |= c.zones
		}
	}
	m.budget.take(chosen.option, 1)
	m.have = append(m.have, chosen.slot)
	return b.addTrial(chosen.slot)
}

func (b *buyer) addTrial(s slot) *trial {
	t := &trial{option: s.option, zones: s.zones, toBuy: s.trial, serverID: s.serverID, room: s.first.emptyRoom()}
	if b.trials = append(b.trials, t); !t.toBuy {
		b.purchase.Trials[s.serverID] = true
	}
	return t
}

// standing counts the pool's trials that have yet to be given work.
func (b *buyer) standing(pool *supply) int {
	count := len(pool.Trials)
	for _, t := range b.trials {
		if t.pool == pool && t.toBuy {
			count++
		}
	}
	for id := range b.purchase.Trials {
		if b.owners[id] == pool && !slices.Contains(pool.Trials, id) {
			count++
		}
	}
	return count
}

func openQuestion(it *item, best candidate) string {
	switch {
	case it.Kind == state.Blocked && it.needs.Unjudged != "":
		return "it has " + it.needs.Unjudged + ", which only Nomad can judge"
	case it.Suspicion.Doubted:
		return "Nomad does not place it on the nodes that seem to have room"
	case it.Wary && !it.proven:
		return "other work has lately left its servers unused"
	case best.first.guessed:
		return "no node of the pool has been seen yet"
	}
	return fmt.Sprintf("it is not known whether a new node of size %s would run it (%s)", best.SizeName, best.why)
}
