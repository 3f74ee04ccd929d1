package nomadsim

import (
	"math/rand/v2"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// PlaceAsNomad replaces placement in turn with Nomad's own: each evaluation shuffles the nodes, and each allocation goes to
// the best of a few, by bin-packing and the job's anti-affinity. A service then also needs the default min_healthy_time
// to be healthy. Call it before any job is added.
func (s *Sim) PlaceAsNomad(seed uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	random := rand.New(rand.NewPCG(seed, 0))
	s.shuffle = func(nodes []*node) {
		random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	}
}

// evaluate places what it can of the allocations that wait, of one job or with nil of all, the oldest first.
func (s *Sim) evaluate(only *job) {
	rankings, failed := map[*job]*ranking{}, map[*job]bool{}
	s.unplaced = slices.DeleteFunc(s.unplaced, func(old *allocation) bool {
		j := old.nextVersion()
		if only != nil && !j.is(only) || failed[j] || old.heldBack() {
			return false
		}
		if rankings[j] == nil {
			rankings[j] = s.rankingFor(j)
		}
		n := rankings[j].pick(old.penalized())
		if n == nil {
			failed[j] = true
			return false
		}
		s.succeed(old, n)
		j.unplaced--
		return true
	})
}

func (s *Sim) rankingFor(j *job) *ranking {
	r := &ranking{job: j}
	for _, n := range s.nodeOrder {
		if !n.purged && n.status == drain.Ready && n.eligible &&
			(j.NodePool == "all" || j.NodePool == n.NodePool) && slices.ContainsFunc(j.Datacenters, n.inDatacenter) {
			r.nodes = append(r.nodes, n)
		}
	}
	s.shuffle(r.nodes)
	return r
}
