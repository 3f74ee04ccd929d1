package state

import (
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Lists reports whether the Work has each service of these allocations on the node.
func (w *Work) Lists(nodeID string, allocations []drain.Allocation) bool {
	return !slices.ContainsFunc(allocations, func(a drain.Allocation) bool {
		return ToMove(a) && !slices.ContainsFunc(w.Allocations[nodeID], func(b drain.Allocation) bool { return b.ID == a.ID })
	})
}

// Excerpt returns what rating one node needs of these jobs, each from its own source. It has the allocations of that
// node alone, and leaves counting the replicas to the sources, so its size does not grow with theirs.
func Excerpt(nodeID string, keys []drain.JobKey, sources []*Work) *Work {
	w := &Work{
		Allocations: map[string][]drain.Allocation{}, Jobs: map[drain.JobKey]*drain.Job{},
		Deployments: map[drain.Deployment]string{}, sources: map[drain.JobKey]*Work{},
	}
	for i, key := range keys {
		source := sources[i]
		w.sources[key] = source
		if i == 0 || source.Began.Before(w.Began) {
			w.Began = source.Began
		}
		job, read := source.Jobs[key]
		if read {
			w.Jobs[key] = job
		}
		if job != nil {
			w.Deployments[job.Deployment(key)] = source.Deployments[job.Deployment(key)]
		}
		for _, a := range source.Allocations[nodeID] {
			if a.Job == key {
				w.Allocations[nodeID] = append(w.Allocations[nodeID], a)
			}
		}
	}
	return w
}
