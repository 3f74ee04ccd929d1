package decide_test

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

func TestResize(t *testing.T) {
	for name, row := range map[string]struct {
		servers         string
		wanted, minSize int
		to              int
		way             string
	}{
		"up":                          {"a b", 3, 0, 3, "grows"},
		"down":                        {"a b", 1, 0, 1, "shrinks"},
		"down, as far as min_size":    {"a b c d", 0, 2, 2, "shrinks"},
		"down, from under min_size":   {"a", 0, 2, 2, "grows"},
		"down, from min_size":         {"a b", 1, 2, 2, "min_size holds the pool at 2"},
		"the same count":              {"a b", 2, 0, 2, "the pool already has 2 servers"},
		"the same count, at min_size": {"a b", 2, 2, 2, "the pool already has 2 servers"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			w.add(row.servers)
			w.policy.MinSize = row.minSize
			plan := decide.Decide(w.merge(), state.Exactly(row.wanted))
			expect(t, "count", plan.To, row.to)
			expect(t, "grows", len(plan.Launch) > 0, row.way == "grows")
			expect(t, "shrinks", len(plan.Remove) > 0, row.way == "shrinks")
			if plan.From == row.to {
				expect(t, "why", plan.WhyUnchanged, row.way)
			}
		})
	}
}

func TestLaunchIsNeededOnlyBeyondTheDrainsTakenBack(t *testing.T) {
	for name, row := range map[string]struct {
		wanted                    int
		hold                      state.HoldKind
		mustLaunch, onlyTakesBack bool
	}{
		"a scale-in":          {0, "", false, false},
		"no change":           {1, "", false, false},
		"the drain is enough": {2, "", false, true},
		"one more than that":  {3, "", true, false},
		"a paused pool":       {3, state.Paused, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			w.add("a")
			w.add("b", ourDrain(state.ScaleIn, drain.DrainRunning, time.Minute))
			w.SupposedHold = &state.Hold{Kind: row.hold}
			pool := w.merge()
			expect(t, "must launch", len(decide.Decide(pool, state.Exactly(row.wanted)).Unfilled) > 0, row.mustLaunch)
			expect(t, "only takes back", decide.Decide(pool, state.Exactly(row.wanted)).OnlyTakesBack(), row.onlyTakesBack)
		})
	}
}

func TestWorkDecidesOnlyWithinWhatTheAgentWasTold(t *testing.T) {
	const count = 4
	for name, row := range map[string]struct {
		told, wanted int
		want         state.CountRange
	}{
		"as many more as it was told": {7, 7, state.CountRange{Min: count, Max: 7}},
		"fewer more, for its max":     {7, 5, state.CountRange{Min: count, Max: 5}},
		"more than it was told":       {5, 7, state.CountRange{Min: 7, Max: 7}},
		"as few as it was told":       {1, 1, state.CountRange{Min: 1, Max: count}},
		"fewer than it was told":      {3, 1, state.CountRange{Min: 1, Max: 1}},
		"the other way":               {7, 3, state.CountRange{Min: 3, Max: 3}},
	} {
		w := newWorld()
		w.policy.Demand.On = true
		w.add("a b c d")
		pool := w.merge()
		pool.Memory.Answers.Told = &row.told
		expect(t, name, *decide.GoalFor(pool, row.wanted).Count, row.want)
	}
}
