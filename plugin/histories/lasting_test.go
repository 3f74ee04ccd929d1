package histories

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

const (
	// A fault lasts through timeToAdapt, in which the back-offs grow, and then through timeAdapted.
	timeToAdapt = 3 * time.Hour
	timeAdapted = 2 * time.Hour
	// timeToRecover is the hour for which a server is spared, and the time to replace all of them in turn.
	timeToRecover = 2 * time.Hour
	// triesPerHour is a try every half hour with each of the two sizes, and one more. A server that never joins and
	// is replaced with no back-off makes twelve.
	triesPerHour = 5
)

type faultKind string

// The faults of a zone, or of all zones.
const (
	noCapacity      faultKind = "there is no capacity"
	spawnsFail      faultKind = "spawns fail"
	createsFail     faultKind = "creates get a 500"
	joinsFail       faultKind = "new servers never join"
	partition       faultKind = "Nomad cannot be reached"
	deletesRefused  faultKind = "deletes are refused"
	attachesRefused faultKind = "attachments are refused"
)

var zoneFaults = []faultKind{noCapacity, spawnsFail, createsFail, joinsFail, partition, deletesRefused, attachesRefused}

// lastingFault is the one fault of a history that has no other.
type lastingFault struct {
	kind    faultKind
	zone    string        // empty for all
	busyFor time.Duration // how long a new server's attachment is put off before it is refused
	// servers is how many it struck. Each may be tried again every hour.
	servers int
	// curable is true if the plugin can get the wanted number of servers to work in spite of it.
	curable bool
}

func (f lastingFault) strikes(kind faultKind, zone string) bool {
	return f.kind == kind && (f.zone == "" || f.zone == zone)
}

// serverFault is a fault of one server. If it is repairable, auto_repair must make up for it.
type serverFault struct {
	kind                faultKind
	sickens, repairable bool
	strike              func(*world, *machine)
}

var serverFaults = []serverFault{
	{"cannot be deleted", false, false, func(_ *world, m *machine) { m.undeletable = true }},
	{"is locked", false, false, func(_ *world, m *machine) { m.Locked = true }},
	{"runs a task that never stops", false, false, func(w *world, m *machine) {
		w.place(m.node, &allocation{stopTime: forever, Allocation: drain.Allocation{Job: drain.JobKey{ID: "web"}}})
	}},
	{"has a disk that is copied for ever", false, false, func(w *world, m *machine) {
		w.place(m.node, &allocation{leftover: forever, copiesDisk: true, Allocation: drain.Allocation{Job: drain.JobKey{ID: "web"}}})
	}},
	{"has a volume that is claimed for ever", false, false, func(w *world, m *machine) {
		w.place(m.node, &allocation{leftover: forever, Allocation: drain.Allocation{Job: drain.JobKey{ID: "web"}}})
	}},
	{"has a dead client", true, true, func(_ *world, m *machine) { m.cutOff = true }},
	{"has a dead client, and cannot be deleted", true, true, func(_ *world, m *machine) { m.cutOff, m.undeletable = true, true }},
	{"has a dead client, and is locked", true, true, func(_ *world, m *machine) { m.cutOff, m.Locked = true, true }},
	{"has lost power", true, true, func(_ *world, m *machine) { m.State = cloud.Stopped }},
	{"is in error", true, true, func(_ *world, m *machine) { m.State = cloud.Errored }},
	{"stays disconnected", true, false, func(_ *world, m *machine) { m.node.stuckAs = drain.Disconnected }},
	{"stays initializing", true, false, func(_ *world, m *machine) { m.node.stuckAs = drain.Initializing }},
	{"is held by a person, and protected", true, false, func(_ *world, m *machine) {
		m.node.toggle(false)
		m.node.setMeta(drain.MetaProtected, new("true"))
	}},
}

func (w *world) strikeServer(p *pool) {
	fault := serverFaults[w.rng.IntN(len(serverFaults))]
	m := pick(w, w.members(p), (*machine).works)
	w.tell("from now on, %s %s", m.ID, fault.kind)
	fault.strike(w, m)
	w.lasting = lastingFault{kind: fault.kind, servers: 1, curable: !fault.sickens || fault.repairable && w.rules.autoRepair}
}

func (w *world) strikeZone(p *pool) {
	f := lastingFault{kind: zoneFaults[w.rng.IntN(len(zoneFaults))]}
	if f.kind != attachesRefused && (f.kind == partition || w.chance(0.6)) {
		f.zone = zones[w.rng.IntN(len(zones))]
	}
	if w.chance(0.5) {
		f.busyFor = 2 * joinTimeout
	}
	w.tell("from now on, %s in zone %q", f.kind, f.zone)
	for _, m := range w.members(p) {
		if f.strikes(partition, m.Zone) || f.strikes(deletesRefused, m.Zone) {
			m.cutOff = f.kind == partition
			f.servers++
		}
	}
	f.curable = f.zone != "" && (f.kind != partition || w.rules.autoRepair)
	w.lasting = f
}

// endure is a history of a healthy pool that meets one lasting fault, under one new wish. Then the fault ends,
// and nothing else changes that could wake the plugin.
func (a *agent) endure(rng *rand.Rand) {
	p := a.pools[0]
	a.look(func() { p.wanted = max(len(a.members(p)), a.rules.minSize, 2+rng.IntN(4)) })
	if !a.settle() {
		return
	}
	a.do(func() {
		a.seen["lasting fault"]++
		if rng.IntN(2) == 0 {
			a.strikeServer(p)
		} else {
			a.strikeZone(p)
		}
	})
	// The wish comes once Nomad can show the fault.
	a.run(2*heartbeatTTL+time.Duration(rng.IntN(300))*time.Second, nil)
	a.forget(rng)

	var floor, size, created, drains int
	a.do(func() {
		size, p.wanted = p.wanted, max(1+rng.IntN(8), a.rules.minSize)
		a.image += rng.IntN(2)
		a.tell("%d servers are wanted, of image%d", p.wanted, a.image)
		floor = min(p.wanted, p.count(func(m *machine) bool { return m.works() && !m.cutOff }))
		created, drains = a.created, a.drains
	})
	enough := func() {
		working := p.count((*machine).works)
		a.require(13, working >= floor, "%d servers work, and %d should", working, floor)
	}
	a.run(timeToAdapt, enough)

	a.look(func() {
		// Each server may be launched and replaced, and each launch tried in each zone. The back-offs
		// start short, which costs the tries of some two hours more.
		most := 2*len(zones)*max(size, p.wanted) + a.tries()*int(timeToAdapt.Hours()+2)
		a.require(18, a.created-created <= most && a.drains-drains <= most,
			"the fault has cost %d creates and %d drains; %d of each are too many", a.created-created, a.drains-drains, most+1)
		created, drains = a.created, a.drains
	})
	var outdated int
	a.look(func() { outdated = a.outdated(p) })
	a.run(timeAdapted, enough)
	a.look(func() {
		// A roll that a halt has held up may go on. What it gets done is no cost of the fault.
		hours, rolled := int(timeAdapted.Hours()), max(outdated-a.outdated(p), 0)
		most := a.tries()*hours + rolled
		a.require(18, a.created-created <= most && a.drains-drains <= most+a.wastedSuccessors()*hours,
			"hours after the fault began, it still cost %d creates and %d drains in %s", a.created-created, a.drains-drains, timeAdapted)
		a.checkCured(p)
	})
	a.do(a.heal)
	if a.settle() {
		a.look(func() { a.checkRecovery(p) })
		a.rest()
	}
}

// checkRecovery runs once the pool has settled: the first launch that worked must have ended every back-off.
func (w *world) checkRecovery(p *pool) {
	for _, m := range p.ever {
		if m.Created.After(w.healed) && !m.worked.IsZero() {
			w.require(18, time.Since(m.Created) < timeToRecover, "%s was a success, and the pool took %s more", m.ID, time.Since(m.Created))
		}
	}
}

// forget may let Nomad collect its nodes, and the plugin lose its memory.
func (a *agent) forget(rng *rand.Rand) {
	if rng.IntN(2) == 0 {
		a.do(func() {
			a.checkDownMarks()
			a.collect()
		})
	}
	if rng.IntN(3) == 0 {
		a.restart(false)
	}
}

// run ticks for a while, and checks the world after each tick.
func (a *agent) run(duration time.Duration, check func()) {
	for began := time.Now(); time.Since(began) < duration; time.Sleep(pause(a.began)) {
		a.tick()
		if check != nil {
			a.look(check)
		}
	}
}

// tries is how many creates, and how many drains, the fault may cost in an hour.
func (w *world) tries() int {
	switch f := w.lasting; {
	case f.zone != "":
	case f.kind == noCapacity || f.kind == spawnsFail:
		// A scale-out and a replacement may each try an offer at the end of its half hour.
		return 2 * (triesPerHour - 1) * len(zones)
	case f.kind == createsFail:
		// These leave no server to pay for, so only the pause of a scale-out holds them: five minutes at most.
		return 12 * len(zones)
	}
	return triesPerHour + w.lasting.servers
}

// outdated counts the servers that the policy wants replaced for their image.
func (w *world) outdated(p *pool) int {
	return p.count(func(m *machine) bool {
		return w.rules.onDrift && !m.gone && m.Traits.Image != w.offer("", 0).Traits.Image
	})
}

// wastedSuccessors is how many successors may be drained in an hour, beside their predecessors that could not be deleted.
func (w *world) wastedSuccessors() int {
	if w.lasting.kind != deletesRefused || !w.rules.onDrift {
		return 0
	}
	return w.lasting.servers
}

func (w *world) checkDownMarks() {
	for _, n := range w.nodes {
		m := n.machine
		if m.ours() && m.running() && !m.Locked && !n.Alive() && time.Since(n.StatusSince) > 2*time.Minute {
			w.require(14, !m.Marks.Down.IsZero() || n.leaving(), "%s has long been down, and its server does not say so", n.ID)
		}
	}
}

func (w *world) checkCured(p *pool) {
	rule := 18
	if w.lasting.servers > 0 {
		rule = 14
	}
	working := p.count((*machine).works)
	w.require(rule, !w.lasting.curable || working >= p.wanted, "%d servers work, though %d are wanted and could", working, p.wanted)
	for _, n := range w.nodes {
		waits := n.claimed() && n.machine.running() && len(n.allocations) > 0
		// A copy is waited for however long it takes, and so is batch work unless there is a deadline.
		waits = waits && !slices.ContainsFunc(n.allocations, func(a *allocation) bool {
			return a.Move == drain.Copying || a.Batch && !a.Stopping && w.deadlineOf(n) == 0
		})
		w.require(15, !waits || time.Since(n.drainedAt) < w.taskPatience(n)+5*time.Minute, "the drain of %s has no end", n.ID)
	}
}
