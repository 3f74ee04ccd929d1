package plan_test

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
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
			resize := w.survey().Resize(row.wanted)
			expect(t, "count", resize.To, row.to)
			expect(t, "grows", resize.Grows(), row.way == "grows")
			expect(t, "shrinks", resize.Shrinks(), row.way == "shrinks")
			if resize.From == row.to {
				expect(t, "why", resize.WhyUnchanged(), row.way)
			}
		})
	}
}

func TestLaunchIsNeededOnlyBeyondTheDrainsTakenBack(t *testing.T) {
	for name, row := range map[string]struct {
		wanted                    int
		hold                      plan.HoldKind
		mustLaunch, onlyTakesBack bool
	}{
		"a scale-in":          {0, "", false, false},
		"no change":           {1, "", false, false},
		"the drain is enough": {2, "", false, true},
		"one more than that":  {3, "", true, false},
		"a paused pool":       {3, plan.Paused, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			w.add("a")
			w.add("b", ourDrain(plan.ScaleIn, drain.DrainRunning, time.Minute))
			w.Memory.Hold.Kind = row.hold
			pool := w.survey()
			expect(t, "must launch", pool.MustLaunch(row.wanted), row.mustLaunch)
			expect(t, "only takes back", pool.Scale(row.wanted).OnlyTakesBack(), row.onlyTakesBack)
		})
	}
}
