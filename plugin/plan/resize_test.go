package plan_test

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

func TestResize(t *testing.T) {
	for name, row := range map[string]struct {
		count, wanted, minSize int
		to                     int
		way                    string
	}{
		"up":                          {2, 3, 0, 3, "grows"},
		"down":                        {2, 1, 0, 1, "shrinks"},
		"down, as far as min_size":    {4, 0, 2, 2, "shrinks"},
		"down, from under min_size":   {1, 0, 2, 2, "grows"},
		"down, from min_size":         {2, 1, 2, 2, "min_size holds the pool at 2"},
		"the same count":              {2, 2, 0, 2, "the pool already has 2 servers"},
		"the same count, at min_size": {2, 2, 2, 2, "the pool already has 2 servers"},
	} {
		t.Run(name, func(t *testing.T) {
			resize := plan.ResizeOf(row.count, row.wanted, row.minSize)
			expect(t, "count", resize.To, row.to)
			expect(t, "grows", resize.Grows(), row.way == "grows")
			expect(t, "shrinks", resize.Shrinks(), row.way == "shrinks")
			if row.count == row.to {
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
