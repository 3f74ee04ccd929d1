package nomadsim

import (
	"math"
	"slices"
)

// This file picks a node as Nomad's GenericStack does, for jobs with no affinity or spread. The names in brackets are
// those in Nomad's scheduler/feasible.

// mostSkipped is how many nodes that score 0 or less are passed over in the hope of better.
const mostSkipped = 3

// ranking is one evaluation's walk over the shuffled nodes. Each pick goes on where the last one stopped.
type ranking struct {
	job    *job
	nodes  []*node
	offset int
}

type option struct {
	node  *node
	score float64
}

// limit is how many of the nodes that have room are compared.
func (r *ranking) limit() int {
	if r.job.Type == Batch || len(r.nodes) == 0 {
		return 2
	}
	return max(2, int(math.Ceil(math.Log2(float64(len(r.nodes))))))
}

// pick returns the best of the next few nodes that take the job, or nil [LimitIterator, MaxScoreIterator].
func (r *ranking) pick(penalized []*node) *node {
	var best *option
	var skipped []*option
	unseen, reused := len(r.nodes), 0
	fresh := func() *option { return r.next(&unseen, penalized) }
	freshOrSkipped := func() *option {
		o := fresh()
		if o == nil && reused < len(skipped) {
			o = skipped[reused]
			reused++
		}
		return o
	}
	for range r.limit() {
		o := freshOrSkipped()
		for o != nil && o.score <= 0 && len(skipped) < mostSkipped {
			skipped = append(skipped, o)
			o = fresh()
		}
		if o == nil {
			o = freshOrSkipped()
		}
		if o != nil && (best == nil || o.score > best.score) {
			best = o
		}
	}
	if best == nil {
		return nil
	}
	return best.node
}

// next returns the next node that takes the job, and goes round at most once for a pick [StaticIterator].
func (r *ranking) next(unseen *int, penalized []*node) *option {
	for *unseen > 0 {
		*unseen--
		n := r.nodes[r.offset]
		r.offset = (r.offset + 1) % len(r.nodes)
		if n.takes(r.job) {
			return &option{n, n.scoreFor(r.job, slices.Contains(penalized, n))}
		}
	}
	return nil
}

// scoreFor rises with how full the node would be [ScoreFitBinPack]. Where the job already runs, it is averaged with a
// penalty [JobAntiAffinityIterator], and so it is where the work has failed [NodeReschedulingPenaltyIterator].
func (n *node) scoreFor(j *job, penalized bool) float64 {
	used, siblings := j.Resources, 0
	for _, a := range n.allocations {
		if a.outcome != "" {
			continue
		}
		used.CPU += a.job.Resources.CPU
		used.MemoryMB += a.job.Resources.MemoryMB
		if a.job.is(j) {
			siblings++
		}
	}
	freeCPU, freeMemory := 1-float64(used.CPU)/float64(n.Capacity.CPU), 1-float64(used.MemoryMB)/float64(n.Capacity.MemoryMB)
	fullness := min(max(20-(math.Pow(10, freeCPU)+math.Pow(10, freeMemory)), 0), 18) / 18
	sum, scores := fullness, 1.0
	if siblings > 0 {
		sum, scores = sum-float64(siblings+1)/float64(max(j.count, 1)), scores+1
	}
	if penalized {
		sum, scores = sum-1, scores+1
	}
	return sum / scores
}
