package decide

import (
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// passTimersOn hands the timer of a server that has become needed to an unneeded one of its size. Otherwise: Nomad scatters
// short jobs over twenty nodes, one would do for them all, and none is left alone for long enough.
func passTimersOn(p *state.Pool, atWork []*state.Server, timers map[string]state.Timers) {
	unneeded, needed := map[string][]*state.Server{}, map[string][]*state.Server{}
	for _, s := range atWork {
		if size := s.Traits.Size; timers[s.ID].UnneededSince.IsZero() {
			needed[size] = append(needed[size], s)
		} else {
			unneeded[size] = append(unneeded[size], s)
		}
	}
	for size, heirs := range unneeded {
		tieToTheirWork(p, needed[size], heirs, timers)
		freed := lists.Filter(needed[size], func(s *state.Server) bool { return unbrokenSince(p, s.Memory.UnneededSince).Before(p.Now) })
		slices.SortStableFunc(freed, func(a, b *state.Server) int { return a.Memory.UnneededSince.Compare(b.Memory.UnneededSince) })
		for _, s := range freed {
			passOn(s.Memory.UnneededSince, heirs, timers)
		}
	}
}

// passOn gives a timer to the heir that gains the most by it.
func passOn(since time.Time, heirs []*state.Server, timers map[string]state.Timers) {
	var best *state.Server
	var most time.Duration
	for _, s := range heirs {
		own := timers[s.ID]
		if gain := min(own.UnneededSince.Sub(since), own.UnneededSince.Sub(own.TiedAt)); gain > most {
			best, most = s, gain
		}
	}
	if best != nil {
		own := timers[best.ID]
		own.UnneededSince = own.UnneededSince.Add(-most)
		timers[best.ID] = own
	}
}

// tieToTheirWork marks the needed servers whose work some unneeded one could not have run. Otherwise: a recurring job can run
// only in one zone, its server takes over a timer from another zone between two runs, and goes.
func tieToTheirWork(p *state.Pool, needed, unneeded []*state.Server, timers map[string]state.Timers) {
	others, all := make([]*drain.Node, len(unneeded)), schedule.NewSet(len(unneeded))
	for i, s := range unneeded {
		others[i] = s.Node
		all.Add(i)
	}
	nodes, verdicts := schedule.NewNodes(others), map[state.GroupKey]bool{}
	barsSome := func(f schedule.Filter) bool { return !slices.Equal(f.Passing, all) }
	isChoosy := func(a drain.Allocation) bool {
		if !state.ToMove(a) {
			return false
		}
		choosy, known := verdicts[state.GroupOf(&a)]
		if !known {
			needs := schedule.NeedsOf(&a, p.Work.Jobs[a.Job])
			choosy = needs.Unjudged != "" || slices.ContainsFunc(nodes.Filters(&needs), barsSome) || slices.ContainsFunc(nodes.FineFilters(&needs), barsSome)
			verdicts[state.GroupOf(&a)] = choosy
		}
		return choosy
	}
	for _, s := range needed {
		if slices.ContainsFunc(withBatchToMove(p, s.Node.ID), isChoosy) {
			timers[s.ID] = state.Timers{TiedAt: p.Now}
		}
	}
}
