package pack

import (
	"cmp"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// addExtras buys now what would be a second round. Nomad does not put the hardest work first: it offers each new node to
// the waiting jobs in turn, and so leaves gaps. Only a purchase gets extras. Otherwise: the jobs change places in the
// queue while the servers boot, and each new order buys some more.
func (b *buyer) addExtras() {
	tier := -1
	for _, l := range b.packed.loads {
		if !l.booting && !l.trial && !l.beyond {
			tier = max(tier, l.tier)
		}
	}
	if tier < 0 {
		return
	}
	m := b.mixerFor(tier, true)
	b.appraise(m.choices)
	b.packed.loads = append(b.packed.loads, m.extrasFor(&b.packed).loads...)
}

// extrasFor returns the servers for the work that Nomad may find no room for on those of the packing.
func (m *mixer) extrasFor(p *packing) (most packing) {
	slots := p.slots()
	for _, queue := range queuesOf(m.pieces) {
		left := packInTurn(slots, queue).left
		added, _ := greedy(m.choices, left, m.budgetAfter(slots), byWorthForCost)
		if extras := packInTurn(added, left); extras.cost > most.cost {
			most = extras
		}
	}
	return most
}

// orSingleSize returns a packing of one size instead, if that costs less once both have their extras.
func (m *mixer) orSingleSize(best packing, rest []piece) packing {
	tightest := best.cost
	least := tightest + m.extrasFor(&best).cost
	for _, s := range m.choices {
		if compareSums(least, tightest) <= 0 {
			break
		}
		added, _ := greedy([]slot{s}, rest, m.budget.clone(), byWorth)
		p := m.complete(added, byWorthForCost)
		if cost := p.cost + m.extrasFor(&p).cost; compareSums(p.missing, best.missing) <= 0 && compareSums(cost, least) < 0 {
			best, least = p, cost
		}
	}
	return best
}

// queuesOf returns the likeliest orders in which Nomad takes the blocked work. At each priority it has one queue of
// services and one of batch jobs, the oldest first, and draws from either at random.
func queuesOf(pieces []piece) (queues [][]piece) {
	blocked := lists.Filter(pieces, func(p piece) bool { return p.Kind == state.Blocked })
	slices.SortStableFunc(blocked, func(a, b piece) int { return a.Since.Compare(b.Since) })
	type queue struct {
		priority int
		batch    bool
	}
	lengths, places := map[queue]int{}, make(map[*item]int, len(blocked))
	for _, p := range blocked {
		its := queue{p.Priority, p.Spec.Batch}
		places[p.item] = lengths[its]
		lengths[its]++
	}
	for _, batchFirst := range []bool{false, true} {
		queues = append(queues, slices.SortedFunc(slices.Values(blocked), func(a, b piece) int {
			return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(places[a.item], places[b.item]),
				compareBools(a.Spec.Batch != batchFirst, b.Spec.Batch != batchFirst))
		}))
	}
	return queues
}
