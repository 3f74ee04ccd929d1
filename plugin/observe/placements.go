package observe

import (
	"context"
	"iter"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// placements is the batch work that the watched nodes have lately been given, which may have come and gone unseen.
type placements struct {
	// byNode is nil until the first read. Each read makes a new one, since readings share it.
	byNode map[string][]state.Placement
	index  uint64
}

func (p *placements) read(ctx context.Context, nomad drain.Nomad, watched []string) error {
	placed, latest, err := nomad.BatchPlacements(ctx, p.index)
	if err != nil {
		return err
	}
	if p.byNode == nil {
		placed = nil // what the first read finds may be of any age
	}
	byNode, now := map[string][]state.Placement{}, time.Now()
	for _, id := range watched {
		if _, repeated := byNode[id]; repeated {
			continue
		}
		byNode[id] = state.FoundAfter(p.byNode[id], now.Add(-state.PlacementLife))
		for _, a := range placed[id] {
			byNode[id] = append(byNode[id], state.Placement{Allocation: a, Found: now})
		}
	}
	p.byNode, p.index = byNode, latest
	return nil
}

// latestJobs yields the jobs of the work that some pool may have yet to count.
func (p *placements) latestJobs() iter.Seq[drain.JobKey] {
	return func(yield func(drain.JobKey) bool) {
		since := time.Now().Add(-jobLife)
		for _, placed := range p.byNode {
			for _, placement := range state.FoundAfter(placed, since) {
				if !yield(placement.Job) {
					return
				}
			}
		}
	}
}
