package histories

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

var (
	firstSeed = flag.Int("first", 1, "the first history's seed")
	onlySeed  = flag.Int("seed", 0, "run only this seed")
	keepGoing = flag.Bool("keep-going", false, "name every failing seed, and tell their stories only with -v")

	repeatedHistories = flag.Int("repeated-histories", 0, "how many histories to run twice and compare, with -cpu 1 and no -race")
)

// player plays one kind of history, under a fake clock.
type player func(t *testing.T, seed int) *world

func (play player) once(t *testing.T, seed int) (w *world) {
	synctest.Test(t, func(t *testing.T) { w = play(t, seed) })
	return w
}

// playSeeds plays so many histories, or the one that -seed names. It returns how many that is, and what happened in them.
func playSeeds(t *testing.T, count int, play player) (_ int, seen map[string]int) {
	first := *firstSeed
	if *onlySeed != 0 {
		first, count = *onlySeed, 1
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1600))
	var next, failures atomic.Int64
	var mu sync.Mutex
	seen = map[string]int{}
	work := func(t *testing.T) {
		t.Parallel()
		for i := int(next.Add(1)) - 1; i < count && (*keepGoing || failures.Load() == 0); i = int(next.Add(1)) - 1 {
			w := play.once(t, first+i)
			if len(w.violations) > 0 {
				failures.Add(1)
				t.Errorf("seed %d: %s", first+i, w.violations[0])
				if !*keepGoing || testing.Verbose() {
					t.Logf("policy: %v\n%s", w.rules.keys, strings.Join(w.story, "\n"))
				}
			}
			mu.Lock()
			for what, n := range w.seen {
				seen[what] += n
			}
			mu.Unlock()
		}
	}
	t.Run("workers", func(t *testing.T) {
		for worker := range runtime.GOMAXPROCS(0) {
			t.Run(fmt.Sprint(worker), work)
		}
	})
	t.Log(seen)
	return count, seen
}

// TestSeedFixesTheHistory allows a few to differ, since the runtime may preempt a goroutine even on one processor.
func TestSeedFixesTheHistory(t *testing.T) {
	if *repeatedHistories == 0 {
		t.Skip("make soak runs this, with -repeated-histories")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1600))
	var differing []int
	for seed := *firstSeed; seed < *firstSeed+*repeatedHistories; seed++ {
		play := player(playPlain)
		if seed%10 == 0 {
			play = playDemand
		}
		if !slices.Equal(play.once(t, seed).effects(), play.once(t, seed).effects()) {
			differing = append(differing, seed)
		}
	}
	t.Logf("%d of %d went otherwise the second time", len(differing), *repeatedHistories)
	if len(differing)*20 > *repeatedHistories {
		t.Errorf("these seeds do not fix their histories: %v", differing)
	}
}

// effects returns the story without what the plugin has said, which holds the random names of its servers.
func (w *world) effects() []string {
	return slices.DeleteFunc(w.story, func(line string) bool {
		return strings.Contains(line, ":     [") || strings.Contains(line, ": Scale ")
	})
}
