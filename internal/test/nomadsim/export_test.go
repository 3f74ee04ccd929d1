package nomadsim

import "slices"

// OfferInOrder has evaluations walk the nodes in the order of these names, in place of a shuffle.
func (s *Sim) OfferInOrder(names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shuffle = func(nodes []*node) {
		slices.SortFunc(nodes, func(a, b *node) int { return slices.Index(names, a.Name) - slices.Index(names, b.Name) })
	}
}
