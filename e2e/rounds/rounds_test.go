package rounds

import (
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"
)

var (
	seeds     = flag.Uint64("seeds", 3, "how many scenarios each test plays")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first")
	atOnce    = flag.Int("at-once", 16, "how many are played side by side, since they mostly wait")
)

const (
	// The share of empty servers is judged only over so many seeds. That of second rounds varies more.
	enoughSeeds, enoughSeedsForRounds = 60, 200
	// mostRounds stops a plugin that keeps buying.
	mostRounds = 15
	// After quietTime without a change, the plugin has learnt all that its nodes can show, and released the empty ones.
	quietTime = readyTime + scaleInAfter + 3*evaluationInterval
	// patience is longer than the plugin waits for Nomad to use the room that it sees.
	patience = 50 * time.Second
)

// result is what some scenarios took.
type result struct {
	// empty counts the servers that got no work, other than the trials, and emptyTrials the rest of them.
	bought, empty, emptyTrials int
	// hopeless counts the scenarios with work that nothing could run.
	hopeless int
	// byRounds counts the scenarios by how many purchases it took to place all that could be.
	byRounds [mostRounds + 1]int
}

func (r *result) add(other result) {
	r.bought, r.empty, r.emptyTrials, r.hopeless = r.bought+other.bought, r.empty+other.empty, r.emptyTrials+other.emptyTrials, r.hopeless+other.hopeless
	for rounds, count := range other.byRounds {
		r.byRounds[rounds] += count
	}
}

// play fails unless all that could run is placed, and the plugin then stops buying.
func (w *world) play() (r result) {
	for _, j := range w.system {
		w.submit(j)
	}
	if w.known == liveNode {
		w.scale(0, 1) // as the agent does for a policy's min
		w.settle()
		w.rounds, w.servers[0].round = 0, 0
	}
	for _, j := range w.jobs {
		w.submit(j)
	}
	w.changed = time.Now()
	for waiting := w.lacking(); len(waiting) > 0; waiting = w.lacking() {
		if time.Since(w.changed) > patience {
			w.Fatalf("nothing is bought for %v, after %s", waiting, w.purchases())
		}
		w.step()
	}
	r.byRounds[w.rounds] = 1
	if slices.ContainsFunc(w.jobs, func(j job) bool { return w.runnable(j) < j.count }) {
		r.hopeless = 1
		w.awaitLastTrial()
	}
	for _, s := range w.servers {
		switch {
		case s.round == 0:
			continue
		case !s.hadWork && s.trial:
			r.emptyTrials++
		case !s.hadWork:
			r.empty++
		}
		r.bought++
	}
	w.Logf("%s; %d got no work, and %d trials", w.purchases(), r.empty, r.emptyTrials)
	if r.emptyTrials > w.mostTrials() {
		w.Errorf("that is more than %d trials", w.mostTrials())
	}
	return r
}

// mostTrials allows one for each size and each zone.
func (s scenario) mostTrials() int { return len(s.sizes) + len(s.zones) }

// awaitLastTrial is for when only work is left that nothing could run.
func (w *world) awaitLastTrial() {
	for before := len(w.servers); time.Since(w.changed) < quietTime; w.settle() {
		if w.step(); len(w.servers)-before > w.mostTrials() {
			w.Fatalf("%d servers were bought for work that nothing could run: %s", len(w.servers)-before, w.purchases())
		}
	}
}

func (w *world) step() {
	time.Sleep(evaluationInterval)
	before := w.changed
	if w.getReady(); w.changed != before {
		w.settle()
	}
	if w.evaluate(); w.rounds > mostRounds {
		w.Fatalf("the plugin keeps buying: %s", w.purchases())
	}
}

// lacking names the jobs of which more could run, once Nomad has done what it can.
func (w *world) lacking() (names []string) {
	placed := w.settle()
	for _, j := range w.jobs {
		if len(placed.byJob[j.name]) < w.runnable(j) {
			names = append(names, j.name)
		}
	}
	return names
}

// purchases marks a trial with ?, and a server that has had no work with !.
func (w *world) purchases() string {
	rounds := make([][]string, w.rounds+1)
	for _, s := range w.servers {
		marks := map[bool]string{true: "?"}[s.trial] + map[bool]string{false: "!"}[s.hadWork]
		rounds[s.round] = append(rounds[s.round], s.Size+"@"+s.Zone+marks)
	}
	return fmt.Sprint("the rounds bought ", rounds[1:])
}

// playAll does without t.Parallel, which runs only one test for each CPU.
func playAll(t *testing.T, scenarioOf func(seed uint64) scenario, check func(*world)) (sum result) {
	var (
		mu      sync.Mutex
		playing sync.WaitGroup
	)
	turns := make(chan struct{}, *atOnce)
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		turns <- struct{}{}
		playing.Go(func() {
			defer func() { <-turns }()
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				s := scenarioOf(seed)
				t.Log(s)
				w := newWorld(t, s)
				r := w.play()
				check(w)
				mu.Lock()
				defer mu.Unlock()
				sum.add(r)
			})
		})
	}
	playing.Wait()
	t.Logf("scenarios by their rounds, from none: %v; of %d servers %d got no work, and %d trials; %d scenarios had work that nothing could run",
		sum.byRounds, sum.bought, sum.empty, sum.emptyTrials, sum.hopeless)
	if *seeds >= enoughSeeds && 20*sum.empty > sum.bought {
		t.Error("more than 1 in 20 servers got no work")
	}
	return sum
}

func TestPlainJobsSeldomTakeASecondRound(t *testing.T) {
	sum := playAll(t, plainScenario, func(w *world) {
		if w.rounds > 2 {
			w.Errorf("it took %d rounds", w.rounds)
		}
	})
	if slow := sum.byRounds[2]; *seeds >= enoughSeedsForRounds && 5*uint64(slow) >= *seeds {
		t.Errorf("%d of %d took a second round", slow, *seeds)
	}
}

func TestVariedJobsArePlacedIfAnySizeAndZoneCouldRunThem(t *testing.T) {
	playAll(t, variedScenario, func(*world) {})
}
