package state

import (
	"slices"
	"sync"
	"time"
)

// Store is all that one target's process knows and has not stored. Losing it costs time, never safety.
// It is safe for concurrent use, and the zero Store is ready.
type Store struct {
	deciding sync.Mutex

	// mu guards the rest, and each pool's Memory. It is never held for long.
	mu    sync.Mutex
	pools map[string]*Memory
	// index is that of the latest merge of any pool.
	index *NodeIndex
	// moment is the number of removals that have ended.
	moment     Moment
	departures []departure
	brake      Brake
	// heard holds the other targets' latest notices, which outlast an answer that is missed.
	heard map[string]Notice
	// accounts is by the pool's name.
	accounts map[string]*account
	sharing  sharing
}

// Moment orders a Reading among the ends of removals, which a clock is too coarse for.
type Moment uint64

// departure is a node that a committed plan removes.
type departure struct {
	nodeID   string
	progress *Progress
}

// Pool returns a pool's part of the store.
func (s *Store) Pool(name string) *Memory {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pools[name] == nil {
		put(&s.pools, name, &Memory{store: s})
	}
	return s.pools[name]
}

// Forget drops a pool's part.
func (s *Store) Forget(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pools, name)
	delete(s.accounts, name)
}

// Exclusively runs the merge, the decision and the commit of one evaluation, which must make no request. Without the
// lock: pool A plans to move its node's work to B's, pool B plans to move its node's work to A's, and both drain.
func (s *Store) Exclusively(evaluate func()) {
	s.deciding.Lock()
	defer s.deciding.Unlock()
	evaluate()
}

// leavingSince returns the nodes whose removal a reading that began then may not show.
func (s *Store) leavingSince(began Moment, now time.Time) (nodes map[string]bool) {
	s.departures = slices.DeleteFunc(s.departures, func(d departure) bool { return d.progress.longOver(now) })
	for _, d := range s.departures {
		if d.progress.outlasts(began) {
			put(&nodes, d.nodeID, true)
		}
	}
	return nodes
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
