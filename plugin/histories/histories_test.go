package histories

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

var histories = flag.Int("histories", 400, "how many histories to run")

const steps = 30

func TestHistories(t *testing.T) {
	count, seen := playSeeds(t, *histories, playPlain)
	// Rules that are never put to the test prove nothing.
	expected := []string{
		"crash", "lost create", "refused delete", "veto", "undo", "removal", "successor", "drain for scale-in",
		"drain for drift", "drain for age", "drain for repair", "self-drain", "collected node", "poststop task",
		"leftover", "second process", "drain beside another pool's", "lasting fault", "unknown server left out",
		"foreign server", "cordon", "safe move", "interruption", "failed deployment", "failed replacement",
		"hold: paused", "drain for empty", "forced drain", "unread record", "written record", "move of a group of one",
		"drain that waits for batch work", "stay for a dynamic volume", "stay for a failed deployment", "dead server with data",
	}
	if count >= 2000 {
		// Only a few in 400 have these, so a change of timing could leave none.
		expected = append(expected, "batch work stopped at the deadline", "stay for a static volume", "stay for a sticky disk")
	}
	for _, what := range expected {
		if count >= 400 && !t.Failed() && seen[what] == 0 {
			t.Errorf("no history had a %s", what)
		}
	}
}

func playPlain(t *testing.T, seed int) *world { return play(t, seed) }

func play(t *testing.T, seed int, changes ...func(*world)) *world {
	rng := rand.New(rand.NewPCG(uint64(seed), 1))
	w := &world{
		rng: rand.New(rand.NewPCG(uint64(seed), 2)), wire: wire{seed: seed}, began: time.Now(), clock: time.Now(), wake: time.Now(),
		rules: randomPolicy(rng), quota: 100, badImage: -1, fullZones: map[string]bool{}, seen: map[string]int{},
		variables: map[string]drain.Variable{},
	}
	for _, change := range changes {
		change(w)
	}
	lasting := rng.IntN(4) == 0 && w.asked == nil
	if lasting {
		// Age would replace servers for ever, which is what the history must tell from a fault's doing.
		w.rules.maxAge = 0
		delete(w.rules.keys, "max_age")
	}
	if !lasting && rng.IntN(4) == 0 {
		w.pools = append(w.pools, w.rules.newPool("spares"))
	}
	w.pools = append(w.pools, w.rules.newPool(firstPool))
	if !lasting && rng.IntN(2) == 0 {
		w.workload = &workload{mounts: rng.IntN(3) == 0, badImage: -1}
	}
	w.rules.keepsRecord = !lasting && rng.IntN(3) == 0
	w.populate()
	a := &agent{world: w, t: t}
	a.restart(false)
	defer func() {
		a.active.stop()
		a.stopSecond()
		time.Sleep(time.Minute)
	}()
	if lasting {
		a.endure(rng)
	} else {
		a.weatherStorm(rng)
	}
	return w
}

// weatherStorm is a history of some ten minutes in which anything can happen, and of the calm after it.
func (a *agent) weatherStorm(rng *rand.Rand) {
	a.look(func() { a.weather = randomWeather(rng) })
	a.wish(rng)
	for range steps {
		a.disturb(rng)
		a.tick()
		for range 2 {
			// Off the second, so that people act in the middle of the plugin's work.
			time.Sleep(time.Duration(rng.Float64() * rng.Float64() * float64(40*time.Second)))
			a.do(a.meddle)
			if a.asked != nil {
				a.do(a.request)
			}
			if a.workload != nil {
				a.do(a.changeWorkload)
			}
			if a.rules.keepsRecord {
				a.do(a.changeRecord)
			}
		}
	}
	a.stopSecond()
	if a.active.wrongNomad {
		a.restart(false)
	}
	a.setDryRun(false)
	a.do(func() {
		for _, p := range a.pools {
			p.wanted = max(p.wanted, a.rules.minSize, 1)
		}
		a.image++
		a.heal()
		a.resume("paused")
	})
	if a.workload != nil {
		if !a.calm() {
			return
		}
		a.do(a.endWorkload)
	}
	a.do(func() { a.resume("empty") })
	if a.settle() {
		a.rest()
	}
}

func (a *agent) wish(rng *rand.Rand) {
	a.look(func() {
		most := 8
		if len(a.pools) > 1 && (time.Since(a.began) < time.Second || rng.IntN(3) == 0) {
			most = 1 // both pools shrink as far as they can
		}
		for _, p := range a.pools {
			p.wanted = rng.IntN(most + 1)
		}
	})
}

func (a *agent) disturb(rng *rand.Rand) {
	switch roll := rng.IntN(60); {
	case roll < 18:
		a.wish(rng)
	case roll < 20:
		a.restart(roll == 19 && rng.IntN(2) == 0)
	case roll < 22 && !a.active.isDead():
		a.configure(a.active)
	case roll == 22:
		a.setDryRun(true)
	case roll < 36 && a.dryRun:
		a.setDryRun(false)
	case roll < 50:
		a.look(func() { a.weather.cloudDown, a.weather.nomadDown = false, false })
	case roll == 50:
		a.startSecond(rng.IntN(2) == 0)
	case roll < 56:
		a.stopSecond()
	}
}
