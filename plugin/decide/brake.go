package decide

import (
	"maps"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/pack"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// suspicionsAfter returns what is suspected of each family of groups that waits.
func suspicionsAfter(p *state.Pool, purchase pack.Purchase) map[state.GroupKey]state.Suspicion {
	families := map[state.GroupKey]state.Outcome{}
	for _, o := range purchase.Outcomes {
		if o.Kind != state.Blocked {
			continue
		}
		others := families[o.Family()]
		o.Overlooked = o.Overlooked || others.Overlooked
		if others.Untaken != nil {
			untaken := maps.Clone(others.Untaken)
			maps.Copy(untaken, o.Untaken)
			o.Untaken = untaken
		}
		families[o.Family()] = o
	}
	suspicions := make(map[state.GroupKey]state.Suspicion, len(families))
	for family, o := range families {
		suspicions[family] = o.Suspicion.After(o.Overlooked, o.Untaken, p.Now)
	}
	return suspicions
}

// standingTrials returns the servers that were bought on a guess and have had no work. One that is ready counts only
// while it waits for its release. Otherwise min_size or the headroom would keep a few, and no trial could follow.
func standingTrials(p *state.Pool, purchase pack.Purchase, timers map[string]state.Timers) (ids []string) {
	for _, s := range p.Servers {
		if !purchase.Trials[s.ID] && !slices.Contains(p.Trials, s.ID) {
			continue
		}
		unused := s.Phase.Counted() && isIdle(p, s) && len(p.Demand.Placed[s.NodeID()]) == 0
		undecided := s.Coming || s.HasLiveNode() && p.Declared.IsYoung(s.Node, p.Now) || purchase.Needed[s.ID]
		if unused && (undecided || !timers[s.ID].UnneededSince.IsZero() && mayShrink(p)) {
			ids = append(ids, s.ID)
		}
	}
	return ids
}
