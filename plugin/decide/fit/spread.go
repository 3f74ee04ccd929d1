package fit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// mostCells keeps a removal cheap where each node has a value of its own. To count on fewer cells is always sound.
const mostCells = 64

// spread is a kind's homes, by the values of its distinct_property constraints.
type spread struct {
	kind     *kind
	censuses []*census
	byValues map[string]*cell
	// watched holds the cells that the proofs count on: the roomiest that were open, and those that movers have left.
	watched []*cell
}

// cell is the homes that agree in every value.
type cell struct {
	values  []string // one for each census
	supply  measure
	refuges []*host
}

func newSpread(k *kind, censuses []*census, homes []*host) *spread {
	s := &spread{kind: k, censuses: censuses, byValues: map[string]*cell{}}
	var cells []*cell
	members := map[*cell][]*host{}
	for _, h := range homes {
		values, key := s.valuesOn(h.node)
		c := s.byValues[key]
		if c == nil {
			c = &cell{values: values}
			cells, s.byValues[key] = append(cells, c), c
		}
		members[c] = append(members[c], h)
		if !h.removed {
			c.supply.add(k.weightOn(h), 1)
		}
	}
	for _, c := range cells {
		c.refuges = k.roomiest(members[c])
	}
	if s.watched = cells; len(cells) > mostCells {
		outlooks := s.outlooks(&removal{})
		open := slices.DeleteFunc(cells, func(c *cell) bool { return !c.open(outlooks) })
		slices.SortStableFunc(open, func(a, b *cell) int { return cmp.Compare(b.supply[bulk], a.supply[bulk]) })
		s.watched = slices.Clone(open[:min(len(open), mostCells)])
	}
	return s
}

func (s *spread) valuesOn(node *drain.Node) (values []string, key string) {
	for _, census := range s.censuses {
		values = append(values, census.valueOn(node))
	}
	return values, fmt.Sprintf("%q", values)
}

// cellOf returns nil if no home has the node's values.
func (s *spread) cellOf(node *drain.Node) *cell {
	if node == nil {
		return nil
	}
	_, key := s.valuesOn(node)
	return s.byValues[key]
}

func (s *spread) outlooks(r *removal) []outlook {
	outlooks := make([]outlook, len(s.censuses))
	for i, census := range s.censuses {
		outlooks[i] = census.after(r)
	}
	return outlooks
}

func (c *cell) open(outlooks []outlook) bool {
	for i, o := range outlooks {
		if o.spare(c.values[i]) <= 0 {
			return false
		}
	}
	return true
}

// after returns the watched cells as the removal would leave them, and the removed node's own, which may be nil,
// with the supply that it would have.
func (s *spread) after(r *removal) (watched []*cell, own *cell, supply measure) {
	watched, own = s.watched, s.cellOf(r.node)
	if own == nil {
		return watched, nil, supply
	}
	frees := slices.ContainsFunc(s.censuses, func(c *census) bool { return c.onNode[r.node.ID] > 0 })
	if frees && len(watched) < 2*mostCells && !slices.Contains(watched, own) {
		watched = append(slices.Clip(watched), own)
	}
	if supply = own.supply; r.lost != nil && s.kind.obstacleOn(r.lost) == none {
		supply.add(s.kind.weightOn(r.lost), -1)
	}
	return watched, own, supply
}

func (s *spread) commit(r *removal) {
	watched, own, supply := s.after(r)
	if s.watched = watched; own != nil {
		own.supply = supply
	}
}

// left returns a lower bound on the worth of the cells that stay open, wherever the rivals go.
func (s *spread) left(r *removal, worth func(c *cell, supply measure) measure) (total measure) {
	outlooks := s.outlooks(r)
	watched, own, ownSupply := s.after(r)
	byValue := make([]map[string]measure, len(outlooks)) // of those that the rivals could close
	for _, c := range watched {
		supply := c.supply
		if c == own {
			supply = ownSupply
		}
		if supply[slots] == 0 || !c.open(outlooks) {
			continue
		}
		weight := worth(c, supply)
		total.add(weight, 1)
		for i, o := range outlooks {
			if value := c.values[i]; o.spare(value) <= o.rivals() {
				if byValue[i] == nil {
					byValue[i] = map[string]measure{}
				}
				sum := byValue[i][value]
				sum.add(weight, 1)
				byValue[i][value] = sum
			}
		}
	}
	for i, o := range outlooks {
		total.add(o.mostClosed(byValue[i]), -1)
	}
	return total
}

// mostClosed lets the rivals close as many values as they could if they took the cheapest, and takes the heaviest.
func (o outlook) mostClosed(weights map[string]measure) (lost measure) {
	var costs []int
	var sorted []measure
	for value, weight := range weights {
		costs, sorted = append(costs, o.spare(value)), append(sorted, weight)
	}
	slices.Sort(costs)
	closed := 0
	for rivals := o.rivals(); closed < len(costs) && costs[closed] <= rivals; closed++ {
		rivals -= costs[closed]
	}
	for g := range lost {
		slices.SortFunc(sorted, func(a, b measure) int { return cmp.Compare(b[g], a[g]) })
		for _, weight := range sorted[:closed] {
			lost[g] += weight[g]
		}
	}
	return lost
}

// sureSupply is the part of the kind's supply that distinct_property cannot take from it.
func (s *spread) sureSupply(r *removal) measure {
	return s.left(r, func(_ *cell, supply measure) measure { return supply })
}

// keepsRefuge is true if the rivals cannot close every cell that has such a host.
func (s *spread) keepsRefuge(r *removal, holdsAll func(*host) bool) bool {
	return s.left(r, func(c *cell, _ measure) (count measure) {
		if slices.ContainsFunc(c.refuges, holdsAll) {
			count[slots] = 1
		}
		return count
	})[slots] > 0
}

// anyOpen is true if some home is allowed while no rival is in its way.
func (s *spread) anyOpen(r *removal) (open bool) {
	s.left(r, func(*cell, measure) measure {
		open = true
		return measure{}
	})
	return open
}
