package histories

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	histories = flag.Int("histories", 400, "how many histories to run")
	firstSeed = flag.Int("first", 1, "the first history's seed")
	onlySeed  = flag.Int("seed", 0, "run only this seed")
)

const (
	steps = 30
	// timeToSettle is past a veto's hour and the longest back-off that a history can earn.
	timeToSettle = 6 * time.Hour
	timeAtRest   = 20 * time.Minute
)

func TestHistories(t *testing.T) {
	first, count := *firstSeed, *histories
	if *onlySeed != 0 {
		first, count = *onlySeed, 1
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1600))
	var next, failures atomic.Int64
	var mu sync.Mutex
	seen := map[string]int{}
	t.Run("workers", func(t *testing.T) {
		for worker := range runtime.GOMAXPROCS(0) {
			t.Run(fmt.Sprint(worker), func(t *testing.T) {
				t.Parallel()
				for i := int(next.Add(1)) - 1; i < count && failures.Load() == 0; i = int(next.Add(1)) - 1 {
					var w *world
					synctest.Test(t, func(t *testing.T) { w = play(t, first+i) })
					if len(w.violations) > 0 {
						failures.Add(1)
						t.Fatalf("seed %d: %s\npolicy: %v\n%s", first+i, w.violations[0], w.rules.keys, strings.Join(w.story, "\n"))
					}
					mu.Lock()
					for what, n := range w.seen {
						seen[what] += n
					}
					mu.Unlock()
				}
			})
		}
	})
	t.Log(seen)
	// Rules that are never put to the test prove nothing.
	for _, what := range []string{
		"crash", "lost create", "refused delete", "veto", "undo", "removal", "successor", "drain for scale-in",
		"drain for drift", "drain for age", "drain for repair",
	} {
		if count >= 200 && !t.Failed() && seen[what] == 0 {
			t.Errorf("no history had a %s", what)
		}
	}
}

func play(t *testing.T, seed int) *world {
	rng := rand.New(rand.NewPCG(uint64(seed), 1))
	w := &world{
		rng: rand.New(rand.NewPCG(uint64(seed), 2)), began: time.Now(), clock: time.Now(), rules: randomPolicy(rng),
		weather: randomWeather(rng), quota: 100, badImage: -1, fullZones: map[string]bool{}, seen: map[string]int{},
	}
	w.populate()
	a := &agent{world: w, t: t, keys: w.rules.keys, wanted: rng.IntN(9)}
	a.restart(false)
	defer func() {
		a.stop()
		time.Sleep(time.Minute)
	}()

	for range steps {
		a.disturb(rng)
		a.tick()
		for range 2 {
			// Off the second, so that people act in the middle of the plugin's work.
			time.Sleep(time.Duration(rng.Float64() * rng.Float64() * float64(40*time.Second)))
			w.do(w.meddle)
		}
	}
	if w.weather.wrongNomad {
		a.restart(false)
	}
	a.setDryRun(false)
	a.wanted = max(a.wanted, w.rules.minSize, 1)
	w.do(w.heal)
	if a.settle() {
		a.rest()
	}
	return w
}

func (a *agent) disturb(rng *rand.Rand) {
	switch roll := rng.IntN(60); {
	case roll < 18:
		a.wanted = rng.IntN(9)
	case roll < 20:
		a.restart(roll == 19 && rng.IntN(2) == 0)
	case roll < 22 && !a.isDead():
		a.reload()
	case roll == 22:
		a.setDryRun(true)
	case roll < 36 && a.keys["dry-run"] != "":
		a.setDryRun(false)
	case roll < 50:
		a.do(func() { a.weather.cloudDown, a.weather.nomadDown = false, false })
	}
}

func (a *agent) isDead() (dead bool) {
	a.do(func() { dead = a.process.dead })
	return dead
}

// settle checks that the pool gets to the wanted size by itself, and that nothing is left behind.
func (a *agent) settle() bool {
	var why string
	for began := time.Now(); time.Since(began) < timeToSettle; time.Sleep(min(20*time.Second+time.Since(began)/10, 2*time.Minute)) {
		a.tick()
		a.do(func() {
			// A node that we picked while a person held it goes back to them, and they release it.
			for _, n := range a.nodes {
				if n.heldByPerson && !n.claimed() && !n.Draining() {
					n.toggle(true)
				}
			}
			why = a.unsettled(a.wanted)
		})
		if why == "" && (!a.last.Ready || int(a.last.Count) != a.wanted) {
			why = fmt.Sprintf("Status is %+v, and %d are wanted", a.last, a.wanted)
		}
		if why == "" {
			return true
		}
	}
	a.do(func() { a.require(7, false, "after %s without faults, %s", timeToSettle, why) })
	return false
}

// rest checks that nothing oscillates: in a settled pool, only age and repair may still replace each server once.
func (a *agent) rest() {
	var created, disruptions, allowed int
	a.do(func() {
		created, disruptions = a.created, a.disruptions
		for _, m := range a.machines {
			if m.ours() && (a.rules.maxAge > 0 || a.rules.autoRepair && (!m.running() || m.node == nil)) {
				allowed++
			}
		}
	})
	for began := time.Now(); time.Since(began) < timeAtRest; time.Sleep(2 * time.Minute) {
		a.tick()
		a.do(func() {
			a.require(ruleAgent, a.last.Ready && int(a.last.Count) == a.wanted, "at rest, Status is %+v, and %d are wanted", a.last, a.wanted)
		})
	}
	a.do(func() {
		// Each replacement is a drain, a stop and a delete.
		a.require(ruleAgent, a.created-created <= allowed && a.disruptions-disruptions <= 3*allowed,
			"at rest, %d servers were created and %d disrupted", a.created-created, a.disruptions-disruptions)
	})
}
