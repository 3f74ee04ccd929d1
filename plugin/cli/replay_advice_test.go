package cli

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/replay"
)

func TestReplayAdviceIsTrueOfItsTable(t *testing.T) {
	of := func(cost float64, waiting int) *replay.Result {
		waits := append(make([]time.Duration, 100-waiting), slices.Repeat([]time.Duration{time.Minute}, waiting)...)
		return &replay.Result{Spending: replay.Series{{Value: cost}}, End: time.Hour, Waits: waits}
	}
	first := &replay.Setting{ScaleInAfter: time.Minute}
	second := &replay.Setting{ScaleInAfter: 2 * time.Minute}
	brief := of(100, 50)
	brief.Gaps = []replay.Stretch{{From: 5 * time.Minute, Until: time.Hour}}
	for name, c := range map[string]struct {
		actual, first, second, percentage *replay.Result
		own, best                         *replay.Setting
		says, saysNot                     string
	}{
		"all cost more":            {of(100, 58), of(204, 58), of(250, 33), nil, nil, nil, "204% of", "best"},
		"one costs the same":       {of(100, 58), of(101, 58), of(120, 0), nil, nil, first, "You would save nothing", "Use"},
		"only percentages save":    {of(100, 58), of(204, 58), of(250, 33), of(79, 50), nil, nil, "percentage policy saves 21%", "save nothing"},
		"percentages save more":    {of(100, 58), of(90, 58), of(95, 33), of(79, 50), nil, first, "percentage policy saves 21%", "save nothing"},
		"yours is best":            {of(100, 10), of(88, 10), of(95, 0), of(99, 0), first, first, "Keep", "Use"},
		"yours is as good":         {of(100, 10), of(88, 10), of(88, 10), nil, second, second, "Keep", "Use"},
		"yours makes work wait":    {of(100, 0), of(50, 10), of(95, 10), nil, first, first, "Keep", "Use"},
		"a little more would wait": {of(100, 10), of(88, 11), of(95, 0), nil, nil, first, "about as much waiting", "no more waiting"},
		"five minutes":             {brief, of(50, 10), of(95, 0), nil, nil, nil, "too short", "Use"},
	} {
		c.first.Name, c.second.Name = first.String(), second.String()
		r := replayRun{history: new(replay.History), study: replay.Study{
			Actual: c.actual, Percentage: c.percentage, Own: c.own,
			Trials: []replay.Trial{{Setting: *first, Result: *c.first}, {Setting: *second, Result: *c.second}},
		}}
		v := r.view()
		if !strings.Contains(v.Advice, c.says) || strings.Contains(v.Advice, c.saysNot) {
			t.Errorf("%s: %s", name, v.Advice)
		}
		if (v.Best == nil) != (c.best == nil) || v.Best != nil && v.Best.Name != c.best.String() {
			t.Errorf("%s: the best is %+v", name, v.Best)
		}
	}
}
