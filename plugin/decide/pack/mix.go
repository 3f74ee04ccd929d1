package pack

import (
	"cmp"
	"math"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
)

const (
	// A purchase of up to mostSearched servers is searched for a better one, until so many pieces have been read.
	mostSearched = 16
	searchEffort = 500_000
	// mostTopUps bounds how often servers are added for work that a change of order has left over.
	mostTopUps = 8
)

// mixer chooses the servers to add. Finding the cheapest mix is NP-hard, so it takes the best of a few greedy mixes and
// of the single sizes, and then searches near a small result.
type mixer struct {
	// have is what is booting or already chosen, and choices has one slot of each size that may be added.
	have, choices []slot
	tier          int
	pieces        []piece
	budget        budget
}

// cheapest returns the packing of all the work, on the slots that there are and on the best to add.
func (m *mixer) cheapest() packing {
	best := pack(m.have, m.pieces)
	if best.missing == 0 {
		return best
	}
	rest, before := best.left, len(m.have)
	try := func(added []slot, prefer preference) {
		if p := m.complete(added, prefer); p.beats(&best) {
			best = p
		}
	}
	try(m.bestSingleSize(rest), byWorthForCost)
	if len(m.choices) == 1 {
		return best
	}
	for _, prefer := range []preference{byWorthForCost, m.byPriceForCost(rest), byWorth} {
		// Each may find a way within the limits that the others do not.
		if prefer.forLimits && best.missing == 0 && !m.tight(&best) {
			continue
		}
		added, _ := greedy(m.choices, rest, m.budget.clone(), prefer)
		try(added, prefer)
	}
	if len(best.loads)-before <= mostSearched {
		m.search(rest, &best)
		return m.orSingleSize(best, rest)
	}
	return best
}

// tight is true if the packing leaves no room for one more server of some size.
func (m *mixer) tight(p *packing) bool {
	left := m.budgetAfter(p.slots())
	return slices.ContainsFunc(m.choices, func(s slot) bool { return left.allows(s.option) == 0 })
}

func (m *mixer) budgetAfter(slots []slot) budget {
	left := m.budget.clone()
	for _, s := range slots {
		if !s.booting {
			left.take(s.option, 1)
		}
	}
	for _, s := range m.have {
		if !s.booting {
			left.take(s.option, -1) // the budget was made with these taken
		}
	}
	return left
}

// complete packs the work in pack's own order, and adds servers for whatever that leaves over.
func (m *mixer) complete(added []slot, prefer preference) packing {
	p := pack(slices.Concat(m.have, added), m.pieces)
	for range mostTopUps {
		more, _ := greedy(m.choices, p.left, m.budgetAfter(p.slots()), prefer)
		if len(more) == 0 {
			break
		}
		p = pack(append(p.slots(), more...), m.pieces)
	}
	return p
}

// bestSingleSize tries the sizes from the one that could cost least, until none could beat the best.
func (m *mixer) bestSingleSize(pieces []piece) (best []slot) {
	need, choices := needOf(pieces), slices.Clone(m.choices)
	floor := func(s slot) (servers float64) {
		for d, size := range need {
			servers = max(servers, math.Ceil(float64(size)/float64(max(s.room[d], 1))))
		}
		return servers * s.cost
	}
	slices.SortStableFunc(choices, func(a, b slot) int { return compareSums(floor(a), floor(b)) })
	leastMissing, leastCost := math.MaxFloat64, 0.0
	for _, s := range choices {
		if leastMissing == 0 && compareSums(floor(s), leastCost) > 0 {
			break
		}
		added, missing := greedy([]slot{s}, pieces, m.budget.clone(), byWorth)
		cost := float64(len(added)) * s.cost
		order := cmp.Or(compareSums(missing, leastMissing), compareSums(cost, leastCost))
		if order < 0 || order == 0 && len(best) > 0 && s.index < best[0].index {
			best, leastMissing, leastCost = added, missing, cost
		}
	}
	return best
}

// needOf sums the work that the purchase is for.
func needOf(pieces []piece) (need schedule.Amount) {
	for _, p := range pieces {
		if p.worth == 0 {
			continue
		}
		for d, size := range p.needs.Size {
			need[d] += size * int64(p.left)
		}
	}
	return need
}

// preference says which of two filled servers a greedy mix takes next.
type preference struct {
	value func(*piece) float64
	// forLimits takes the one that holds most, whatever it costs.
	forLimits bool
}

var (
	byWorthForCost = preference{value: func(p *piece) float64 { return p.worth }}
	byWorth        = preference{value: byWorthForCost.value, forLimits: true}
)

// byPriceForCost values an allocation at the least that its share of any server costs.
func (m *mixer) byPriceForCost(pieces []piece) preference {
	prices := make(map[*item]float64, len(pieces))
	for _, p := range pieces {
		least := math.MaxFloat64
		for _, s := range m.choices {
			if p.zones[s.index]&s.zones != 0 {
				room := s.first.emptyRoom()
				least = min(least, (s.cost+tolerance)/float64(max(takeFrom(&room, p.item, mostSearched*mostSearched), 1)))
			}
		}
		if p.worth > 0 {
			prices[p.item] = least
		}
	}
	return preference{value: func(p *piece) float64 { return prices[p.item] }}
}

// greedy adds the preferred server, as often as the same work is left for it, until none takes any. It returns the worth
// of what is then left.
func greedy(choices []slot, pieces []piece, left budget, prefer preference) (added []slot, missing float64) {
	rest := shelve(pieces, choices)
	pieces = rest.pieces
	for {
		var best load
		var bestValue float64
		for _, s := range choices {
			if left.allows(s.option) == 0 {
				continue
			}
			l, value := fill(s, rest), 0.0
			for _, t := range l.takes {
				value += prefer.value(&pieces[t.piece]) * float64(t.count)
			}
			if value > 0 && (bestValue == 0 || prefer.prefers(value, s.cost, bestValue, best.cost)) {
				best, bestValue = l, value
			}
		}
		if bestValue == 0 {
			return added, worthOf(pieces)
		}
		times := left.allows(best.option)
		for _, t := range best.takes {
			times = min(times, pieces[t.piece].left/t.count)
		}
		left.take(best.option, times)
		rest.remove(&best, times)
		added = append(added, slices.Repeat([]slot{choices[slices.IndexFunc(choices, func(s slot) bool { return s.option == best.option })]}, times)...)
	}
}

func (p preference) prefers(value, cost, otherValue, otherCost float64) bool {
	if p.forLimits {
		return cmp.Or(compareSums(otherValue, value), compareSums(cost, otherCost)) < 0
	}
	return compareSums(value*otherCost, otherValue*cost) > 0
}

// search goes through the mixes that have enough room in sum, and could beat the best.
func (m *mixer) search(rest []piece, best *packing) {
	// leastFrom holds the least that a unit of each resource costs, among the choices from each one on.
	leastFrom := make([][schedule.Dimensions]float64, len(m.choices))
	for i, s := range slices.Backward(m.choices) {
		for d, size := range s.room {
			if leastFrom[i][d] = s.cost / float64(max(size, 1)); i+1 < len(m.choices) {
				leastFrom[i][d] = min(leastFrom[i][d], leastFrom[i+1][d])
			}
		}
	}
	effort, left := searchEffort, m.budget.clone()
	var extend func(slots []slot, from int, cost float64, need schedule.Amount)
	extend = func(slots []slot, from int, cost float64, need schedule.Amount) {
		if slices.Max(need[:]) <= 0 {
			effort -= len(slots) * (len(m.pieces) + 8)
			p := pack(slots, m.pieces)
			if p.beats(best) {
				*best = p
			}
			if p.missing == 0 {
				return
			}
		}
		for i := from; i < len(m.choices) && effort > 0 && len(slots)-len(m.have) < mostSearched; i++ {
			s, still, more := m.choices[i], need, 0.0
			for d := range still {
				still[d] -= s.room[d]
				more = max(more, float64(still[d])*leastFrom[i][d])
			}
			if effort -= 4; best.missing == 0 && compareSums(cost+s.cost+more, best.cost) > 0 || left.allows(s.option) == 0 {
				continue
			}
			left.take(s.option, 1)
			extend(append(slots, s), i, cost+s.cost, still)
			left.take(s.option, -1)
		}
	}
	extend(slices.Clone(m.have), 0, pack(m.have, m.pieces).cost, needOf(rest))
}
