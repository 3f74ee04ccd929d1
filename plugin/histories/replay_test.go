package histories

import (
	"cmp"
	"flag"
	"regexp"
	"runtime/debug"
	"slices"
	"testing"
)

var repeatedHistories = flag.Int("repeated-histories", 20, "how many histories to run twice and compare")

// mostReplays bounds how often a seed is played anew because the machine has stalled.
const mostReplays = 10

// TestSeedFixesTheHistory plays each seed twice. Every request and every effect must come at the same nanosecond, and
// end the same way.
func TestSeedFixesTheHistory(t *testing.T) {
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector shuffles goroutines")
	}
	useOneProcessor(t)
	afterHistory := tuneRuntime(t)
	defer func(before bool) { *tellRequests = before }(*tellRequests)
	*tellRequests = true
	stalled := 0
	for seed := *firstSeed; seed < *firstSeed+*repeatedHistories; seed++ {
		play := player(playPlain)
		if seed%5 == 0 {
			play = playDemand
		}
		for try := 1; ; try++ {
			first, second := play.once(t, seed), play.once(t, seed)
			difference := differenceOf(first.effects(), second.effects())
			afterHistory()
			if difference == "" {
				break
			}
			if !first.stalls.seen && !second.stalls.seen || try == mostReplays {
				t.Errorf("seed %d went otherwise the second time, at try %d:\n%s", seed, try, difference)
				break
			}
			stalled++
		}
	}
	t.Logf("%d pairs differed after the machine had stalled, and were played anew", stalled)
}

// differenceOf tells both stories around their first difference, or returns "".
func differenceOf(first, second []line) string {
	if slices.Equal(first, second) {
		return ""
	}
	same := 0
	for same < min(len(first), len(second)) && first[same] == second[same] {
		same++
	}
	around := func(story []line) string { return told(story[max(same-8, 0):min(same+4, len(story))]) }
	return around(first) + "\n" + around(second)
}

// said finds what the plugin has said, which holds the random names of its servers.
var said = regexp.MustCompile(`^p\d+: (    \[|Scale \w+ to )`)

// effects returns the story without what the plugin has said. The lines of one instant have no order.
func (w *world) effects() []line {
	story := slices.DeleteFunc(w.story, func(l line) bool { return said.MatchString(l.text) })
	slices.SortFunc(story, func(a, b line) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.text, b.text)) })
	return story
}
