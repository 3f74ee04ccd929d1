package histories

import (
	"flag"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

var (
	firstSeed = flag.Int("first", 1, "the first history's seed")
	onlySeed  = flag.Int("seed", 0, "run only this seed")
	keepGoing = flag.Bool("keep-going", false, "name every failing seed, and tell their stories only with -v")

	tellRequests = flag.Bool("requests", false, "have the story tell every request")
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
		useOneProcessor(t)
	}
	afterHistory := tuneRuntime(t)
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
					t.Logf("policy: %v\n%s", w.rules.keys, told(w.story))
				}
			}
			mu.Lock()
			for what, n := range w.seen {
				seen[what] += n
			}
			mu.Unlock()
			afterHistory()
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
