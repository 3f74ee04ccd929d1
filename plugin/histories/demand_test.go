package histories

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

var demandHistories = flag.Int("demand-histories", 60, "how many histories of pools sized by demand to run")

const (
	demandInterval = 10 * time.Second
	demandSteps    = 60
	noMax          = 100
)

var headroomSize = drain.Resources{CPU: 400, MemoryMB: 400}

// TestDemandHistories has the work decide the pools' sizes. Two histories in three are a storm, as in TestHistories.
// The others have only restarts, and hold the plugin to a time. Then the work stays as it is, and so must the pools.
func TestDemandHistories(t *testing.T) {
	count, seen := playSeeds(t, *demandHistories, playDemand)
	for _, what := range []string{
		"crash", "lost create", "undo", "second process", "purchase", "release", "gathered service", "purchase from zero",
		"answer above max", "failed query", "rest beside hopeless work", "rest with recurring work",
		"purchase of size1", "purchase of size2", "spill", "refused create",
	} {
		if count >= 60 && !t.Failed() && seen[what] == 0 {
			t.Errorf("no history had a %s", what)
		}
	}
	if count >= 200 && !t.Failed() && seen["swap"] == 0 {
		t.Error("no history had a swap")
	}
}

// demandAgent is the agent with the nomad-demand check.
type demandAgent struct {
	*agent
	headroom                    int
	scaleInAfter, billingPeriod time.Duration
	// spills is true if there are two pools, and the first has the higher priority.
	spills bool
	// stormy is true if the history has faults, and steady once the work has its room and no longer changes.
	stormy, steady bool
	// recurring is batch work that is submitted again and again, or nil.
	recurring *queuedJob
	recurred  time.Time
	// excusedTrade is when the last trade was that a purchase has been put down to.
	excusedTrade time.Time

	needs       []need
	judged      map[*machine]bool
	judgedDrain map[*node]time.Time
}

func playDemand(t *testing.T, seed int) *world {
	rng := rand.New(rand.NewPCG(uint64(seed), 3))
	w := &world{
		rng: rand.New(rand.NewPCG(uint64(seed), 4)), wire: wire{seed: seed}, began: time.Now(), clock: time.Now(), wake: time.Now(),
		rules: randomPolicy(rng), quota: 100, badImage: -1, fullZones: map[string]bool{}, seen: map[string]int{},
	}
	d := &demandAgent{
		agent: &agent{world: w, t: t}, stormy: rng.IntN(3) > 0,
		judged: map[*machine]bool{}, judgedDrain: map[*node]time.Time{},
	}
	w.queue = &queue{lastBatch: map[*node]time.Time{}, watch: d.watch}
	d.choosePolicy(rng)
	d.choosePools(rng)
	w.populate()
	d.restart(false)
	defer func() {
		d.active.stop()
		d.stopSecond()
		time.Sleep(time.Minute)
	}()
	d.work(rng)
	d.calmDown(rng)
	if d.settle() {
		d.rest(rng)
	}
	return w
}

func (d *demandAgent) choosePolicy(rng *rand.Rand) {
	d.scaleInAfter = time.Duration(1+rng.IntN(3)) * time.Minute
	keys := d.rules.keys
	// size_by_demand settles the first three. Age would replace servers for ever.
	for _, key := range []string{"require_fit", "node_filter_ignore_drain", "wait_for_join", "max_age"} {
		delete(keys, key)
	}
	d.rules.requireFit, d.rules.maxAge = true, 0
	maps.Copy(keys, map[string]string{"size_by_demand": "true", "scale_in_after": d.scaleInAfter.String()})
	if rng.IntN(2) == 0 {
		keys["node_resources"] = "cpu=1000,memory=1000"
	}
	if rng.IntN(4) == 0 {
		d.headroom = 1 + rng.IntN(3)
		keys["headroom"] = fmt.Sprintf("count=%d,cpu=%d,memory=%d", d.headroom, headroomSize.CPU, headroomSize.MemoryMB)
	}
	if rng.IntN(2) == 0 {
		d.queue.chooseSizes(rng, keys)
	}
	if rng.IntN(8) == 0 {
		d.billingPeriod = 10 * time.Minute
		keys["billing_period"] = d.billingPeriod.String()
	}
}

func (d *demandAgent) choosePools(rng *rand.Rand) {
	first := d.rules.newPool(firstPool)
	d.queue.limits = map[*pool]limits{first: {max: noMax}}
	if rng.IntN(5) < 2 {
		spares := d.rules.newPool("spares")
		d.pools, d.queue.limits[spares] = append(d.pools, spares), limits{max: noMax}
		if d.spills = rng.IntN(4) > 0; d.spills {
			spares.keys["priority"] = "10"
		}
	}
	d.pools = append(d.pools, first)
	if rng.IntN(4) == 0 || d.spills && rng.IntN(3) > 0 {
		d.queue.limits[first] = d.queue.randomLimits(rng)
	}
	d.tell("the sizes are %+v, and the limits of %s %+v", d.queue.all(), first.name, d.queue.limits[first])
}

// randomJob is never smaller than allocationSize, which the rules of drains count by.
func (d *demandAgent) randomJob(rng *rand.Rand) *queuedJob {
	amount := func() int64 { return 200 + 100*int64(rng.IntN(3)*rng.IntN(5)) }
	j := &queuedJob{size: drain.Resources{CPU: amount(), MemoryMB: amount(), DiskMB: 10}, distinct: rng.IntN(6) == 0}
	if len(d.queue.sizes) > 0 && rng.IntN(4) == 0 {
		j.size.MemoryMB = 1200 + 300*int64(rng.IntN(9))
	}
	if rng.IntN(8) == 0 {
		j.ports = []int{8080}
	}
	if rng.IntN(3) == 0 {
		j.runsFor = time.Duration(2+rng.IntN(200)) * time.Second
	}
	switch rng.IntN(20) {
	case 0, 1, 2, 3:
		j.class = d.pools[rng.IntN(len(d.pools))].name
	case 4, 5:
		j.team = "blue" // which a node has only once the plugin has set it
	case 6, 7:
		j.prospect, j.size.MemoryMB = hopeless, 5000
	case 8:
		j.prospect, j.class = hopeless, "gpu"
	case 9:
		j.prospect, j.team = puzzling, "red"
	case 10:
		j.prospect = deceptive
	}
	return j
}

func (d *demandAgent) changeWork(rng *rand.Rand) {
	jobs := d.queue.jobs
	switch roll := rng.IntN(40); {
	case roll < 4:
		j, count := d.randomJob(rng), 1+rng.IntN(6)
		if !d.stormy && (j.distinct || len(j.ports) > 0) {
			count += 6 // more than the pool is likely to have nodes
		}
		d.setCount(j, count)
	case roll < 10 && len(jobs) > 0:
		if j := jobs[rng.IntN(len(jobs))]; j.runsFor == 0 {
			d.setCount(j, rng.IntN(2)*rng.IntN(7))
		}
	case roll == 10:
		for _, j := range jobs {
			if j.prospect != hopeless {
				d.setCount(j, 0)
			}
		}
	}
}

// work is ten minutes in which jobs come and go.
func (d *demandAgent) work(rng *rand.Rand) {
	if d.stormy {
		d.look(func() { d.weather = randomWeather(rng) })
	}
	for step := 0; step < demandSteps && !d.hasFailed(); step++ {
		if d.stormy && rng.IntN(2) == 0 {
			d.disturb(rng)
		} else if rng.IntN(40) == 0 {
			d.restart(false)
		}
		d.tick()
		// Off the second, so that things happen in the middle of the plugin's work.
		early := time.Duration(rng.Float64() * rng.Float64() * float64(demandInterval))
		time.Sleep(early)
		d.do(func() { d.changeWork(rng) })
		if d.stormy && rng.IntN(3) > 0 {
			d.do(d.meddle)
		}
		time.Sleep(demandInterval - early)
	}
}

// calmDown ends the faults, and the work that is tried again from time to time.
func (d *demandAgent) calmDown(rng *rand.Rand) {
	d.stopSecond()
	if d.active.wrongNomad {
		d.restart(false)
	}
	d.setDryRun(false)
	d.do(func() {
		if d.stormy {
			d.image++
		}
		d.heal()
		for _, j := range d.queue.jobs {
			if j.prospect == deceptive || j.prospect == puzzling {
				d.setCount(j, 0)
			}
		}
		if rng.IntN(4) == 0 {
			d.recurring = &queuedJob{class: firstPool, size: drain.Resources{CPU: 1000, MemoryMB: 1000}, runsFor: time.Duration(2+rng.IntN(20)) * time.Second}
		}
	})
}

// tick is the agent's: the query follows a Status that is ready, and max applies to an answer that asks for a change.
func (d *demandAgent) tick() {
	if d.active.isDead() {
		d.restart(false)
	}
	if d.second != nil && d.secondPolled && !d.second.isDead() {
		d.poll(d.second)
	}
	d.last = d.poll(d.active)
	for _, p := range d.pools {
		if status := d.last[p]; status.Ready {
			d.follow(p, int(status.Count))
		}
	}
	synctest.Wait()
}

func (d *demandAgent) follow(p *pool, count int) {
	var answer int
	var err error
	if !d.active.isDead() {
		answer, err = d.active.plugin.Demand(p.name)
	}
	if d.active.mourn() {
		err = errDead
	}
	d.look(func() {
		p.wanted = count
		if err != nil {
			d.seen["failed query"]++
			d.require(ruleAgent, !strings.Contains(err.Error(), "connection refused"), "the query's error would reset the agent: %v", err)
		} else if answer != count {
			p.wanted = min(answer, d.queue.limits[p].max)
			d.seen["answer above max"] += min(answer-p.wanted, 1)
			d.seen["purchase from zero"] += 1 - min(count, 1)
		}
	})
	if p.wanted == count {
		return
	}
	earlier := d.active.scales[p]
	d.scale(p, count)
	d.look(func() {
		if call := d.active.scales[p]; call != earlier {
			call.belowNeed = p.wanted < answer
			// An unneeded server goes first, under max too, even if those that stay do no work. So promise 13 is not checked.
			call.worked = 0
		}
	})
}
