package histories

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// The rules of sizing by demand.
const (
	// rulePlaced: work that can be placed is placed.
	rulePlaced = 201 + iota
	// ruleBought: nothing is bought but for work that a server could run.
	ruleBought
	// ruleSteady: steady work gives a steady pool.
	ruleSteady
	// ruleReleased: a server goes once the work has not needed it for scale_in_after, and no sooner.
	ruleReleased
	// ruleCheapest: the pool of higher priority buys first, and a server is swapped if, and only if, that saves enough.
	ruleCheapest
)

// These are for a world without faults.
const (
	// timeToPlace is a server that shows what a node is like, and then three rounds.
	timeToPlace = 4 * (demandInterval + time.Minute)
	// timeToSpill is for finding that a pool cannot grow, which a restart may make the plugin do twice.
	timeToSpill = 3 * time.Minute
	// timeToBuy is the half minute that Nomad is given to use a new node, and a few ticks.
	timeToBuy = 30*time.Second + 4*demandInterval
)

// need is how many allocations could have used a new server, until some time.
type need struct {
	allocations int
	until       time.Time
}

// watch runs whenever the scheduler has, and so within a second of each effect.
func (d *demandAgent) watch() {
	d.noteNeed()
	for _, m := range d.machines {
		if m.maker != nil && m.Marks.Replaces == "" && m.trade.New == 0 && !d.judged[m] {
			d.checkPurchase(m)
		}
		d.judged[m] = true
	}
	for _, n := range d.nodes {
		if !n.claimed() || !n.drainedAt.After(d.judgedDrain[n]) {
			continue
		}
		switch d.judgedDrain[n] = n.drainedAt; n.LastDrain.Claim.Reason {
		case "scale-in":
			d.checkRelease(n)
		case "cheaper":
			d.checkTrade(n)
		}
	}
	for _, j := range d.queue.jobs {
		if j.prospect == placeable && !d.stormy {
			d.checkWait(j)
		}
	}
}

func (d *demandAgent) poolsFor(j *queuedJob) []*pool {
	return slices.DeleteFunc(slices.Clone(d.pools), func(p *pool) bool { return j.class != "" && j.class != p.name })
}

// checkWait holds a job that some pool is free to buy for to a time. Once each pool has a node to go by, the whole
// shortfall must be bought at once.
func (d *demandAgent) checkWait(j *queuedJob) {
	pools := d.poolsFor(j)
	free := slices.DeleteFunc(slices.Clone(pools), func(p *pool) bool { return d.queue.limits[p].any() })
	if j.waiting == 0 || len(free) == 0 {
		j.short = time.Time{}
		return
	}
	most := timeToPlace
	if len(free) < len(pools) {
		most += timeToSpill
	}
	d.require(rulePlaced, d.clock.Sub(j.blocked) <= most, "%s has waited for %s, with no fault", j.key.ID, most)

	room, known := 0, len(free) == len(pools)
	for _, p := range pools {
		known = known && slices.ContainsFunc(d.members(p), (*machine).works)
		for _, m := range d.members(p) {
			if m.node == nil && (j.distinct || len(j.ports) > 0) {
				room++
			} else if m.node == nil {
				room += 1000 * d.queue.sizeOf(m).cores / int(max(j.size.CPU, j.size.MemoryMB))
			}
		}
	}
	if !known || room >= j.waiting || j.short.Before(j.blocked) {
		j.short = d.clock
	}
	d.require(rulePlaced, d.clock.Sub(j.short) <= timeToBuy, "%d of %s wait, and for %s the servers on their way have held only %d", j.waiting, j.key.ID, timeToBuy, room)
}

func (d *demandAgent) noteNeed() {
	allocations := 0
	for _, j := range d.queue.jobs {
		switch j.prospect {
		case placeable, deceptive:
			allocations += j.waiting
		case puzzling:
			allocations += min(j.waiting, 1) * len(d.pools)
		}
	}
	for _, n := range d.nodes {
		if m := n.machine; !n.offered() || m.Marks.Retiring != "" || !m.running() || d.hasBusySuccessor(m) || d.isDriftedSuccessor(m) {
			allocations += n.load(d.clock)
		}
	}
	if len(d.needs) > 0 {
		d.needs[len(d.needs)-1].until = d.clock
	}
	d.needs = append(d.needs, need{allocations, d.clock.Add(forever)})
}

func (w *world) isDriftedSuccessor(m *machine) bool {
	old := w.machine(m.Marks.Replaces)
	return old != nil && old.works() && m.Traits.Image != w.offer("", 0).Traits.Image
}

func (w *world) hasBusySuccessor(old *machine) bool {
	return slices.ContainsFunc(w.machines, func(m *machine) bool {
		return m.Marks.Replaces == old.ID && m.node != nil && slices.ContainsFunc(m.node.allocations, func(a *allocation) bool { return !a.System })
	})
}

// cramped is true if the cloud's limits may hold a roll or a purchase up for good. So may max, if it is below what the
// running work needs, or allows no server for a roll whose successor's room other work has taken,
// or none for a replica without which its group's others may not be moved.
func (d *demandAgent) cramped(p *pool) bool {
	count, l := int(d.last[p].Count), d.queue.limits[p]
	return l.cores > 0 || l.soldOut != "" || count > l.max || count == l.max && slices.ContainsFunc(d.members(p), func(m *machine) bool {
		return d.hasBusySuccessor(m) || m.node != nil && slices.ContainsFunc(m.node.allocations, d.lacksReplica)
	})
}

func (d *demandAgent) lacksReplica(a *allocation) bool {
	j := d.queue.job(a.Job)
	return j != nil && a.Service() && j.waiting > 0
}

// checkPurchase holds the servers that are on their way against the most work that there has been for them, since
// the process last looked. Each must have at least one allocation to run.
func (d *demandAgent) checkPurchase(bought *machine) {
	p, looked := bought.maker, bought.Created
	if call := p.scales[bought.pool]; call != nil && call.began.Before(looked) {
		looked = call.began
	}
	most := 0
	for _, n := range slices.Backward(d.needs) {
		if n.until.Before(looked.Add(-slowListing)) {
			break
		}
		most = max(most, n.allocations)
	}
	coming := slices.DeleteFunc(d.members(bought.pool), func(m *machine) bool {
		onItsWay := m.node == nil && m.doomed == nil && (m.State == cloud.Building || m.running()) && !m.Marks.Succeeds()
		unseen := p.ranBeside(m.maker) || p.takesForForeign(m) || p.missed[m].After(looked.Add(-slowListing))
		tooSmall := d.queue.sizeOf(m).cores < d.queue.sizeOf(bought).cores
		failed := m.Marks.Retiring == "launch-failed"
		return m != bought && (!onItsWay || failed || tooSmall || unseen || time.Since(m.Created) > joinTimeout)
	})
	d.seen["purchase"]++
	d.seen["purchase of "+bought.Traits.Size]++
	d.checkSpill(bought)
	d.require(ruleBought, len(coming) <= max(most+d.headroom, d.rules.minSize),
		"with %s, %d servers are on their way for %d allocations", bought.ID, len(coming), most+d.headroom)
	if d.steady {
		excused := d.landedBadly(bought.pool) || d.excuseTrade(bought.pool)
		d.require(ruleSteady, excused, "%s was bought, though the work had its room and has not changed", bought.ID)
	}
}

// excuseTrade allows one purchase for each trade that has movedBadly.
func (d *demandAgent) excuseTrade(p *pool) bool {
	if !d.movedBadly(p) || d.excusedTrade.Equal(d.queue.lastTrade) {
		return false
	}
	d.excusedTrade = d.queue.lastTrade
	return true
}

// movedBadly is a limit that docs/reference/sizes.md states: the recurring work would have room on an older server, had a
// trade's services not moved there.
func (d *demandAgent) movedBadly(p *pool) bool {
	return d.recurring != nil && slices.ContainsFunc(d.members(p), func(m *machine) bool {
		if !m.works() || !m.Created.Before(d.queue.lastTrade.Add(-slowListing)) {
			return false
		}
		before := *m.node
		before.allocations = slices.DeleteFunc(slices.Clone(before.allocations), func(a *allocation) bool {
			return a.Service() && a.placed.After(d.queue.lastTrade)
		})
		return d.recurring.fits(&before) && !d.recurring.fits(m.node)
	})
}

// landedBadly is a limit that docs/reference/demand.md states: the headroom is short just now, and would not be had the recurring
// work gone to another node.
func (d *demandAgent) landedBadly(p *pool) bool {
	room := d.roomForHeadroom(p, nil)
	if d.recurring == nil || room >= d.headroom {
		return false
	}
	size := d.recurring.size
	cost := func(free drain.Resources) int {
		return headroomIn(free) - headroomIn(drain.Resources{CPU: free.CPU - size.CPU, MemoryMB: free.MemoryMB - size.MemoryMB})
	}
	var costHere int
	var costsElsewhere []int
	for _, m := range d.members(p) {
		if !m.works() {
			continue
		}
		free := m.node.free()
		if slices.ContainsFunc(m.node.allocations, func(a *allocation) bool { return a.Job == d.recurring.key }) {
			costHere = cost(drain.Resources{CPU: free.CPU + size.CPU, MemoryMB: free.MemoryMB + size.MemoryMB})
		} else if d.recurring.fits(m.node) {
			costsElsewhere = append(costsElsewhere, cost(free))
		}
	}
	return len(costsElsewhere) > 0 && room+costHere-slices.Min(costsElsewhere) >= d.headroom
}

// checkRelease runs once a drain for scale-in has begun.
func (d *demandAgent) checkRelease(n *node) {
	d.seen["release"]++
	looked := n.drainedAt.Add(-slowListing)
	call := n.drainer.scales[n.machine.pool]
	forMax := call != nil && call.belowNeed
	// The policy may drain a node, and wait for its batch work.
	mayWait := forMax && !n.LastDrain.Claim.Saving
	for _, a := range n.allocations {
		running := a.Batch && !a.Stopping && !a.placed.After(looked)
		if running && !mayWait {
			// ruleBatch sees to it that the work is not stopped.
			d.seen["closed node"]++
			d.require(ruleReleased, d.hadRoomElsewhere(n, a, looked), "%s was closed to save money, and no other node had room for %s", n.ID, a.ID)
		}
		if !a.System && !a.Batch {
			d.seen["gathered service"]++
		}
	}
	if forMax {
		return
	}
	used := d.queue.lastBatch[n]
	hadAnother := slices.ContainsFunc(d.nodes, func(other *node) bool { return other != n && other.served.After(used) })
	d.require(ruleReleased, used.After(looked) || n.drainedAt.Sub(used) >= d.scaleInAfter || hadAnother,
		"%s was drained %s after it was given batch work, which no other node could have run", n.ID, n.drainedAt.Sub(used))
}

// hadRoomElsewhere counts what has been placed since the plugin looked in its favour.
func (d *demandAgent) hadRoomElsewhere(n *node, a *allocation, looked time.Time) bool {
	return slices.ContainsFunc(d.nodes, func(other *node) bool {
		free := other.free()
		for _, later := range other.allocations {
			if later.placed.After(looked) {
				free.CPU += later.Resources.CPU
				free.MemoryMB += later.Resources.MemoryMB
			}
		}
		return other != n && other.served.After(looked) && free.CPU >= a.Resources.CPU && free.MemoryMB >= a.Resources.MemoryMB
	})
}

// unplaced says which work lacks room that it could have.
func (d *demandAgent) unplaced() string {
	for _, j := range d.queue.jobs {
		if j.prospect == placeable && j.waiting > 0 && slices.ContainsFunc(d.poolsFor(j), func(p *pool) bool { return d.couldBuy(p, j.size) }) {
			return fmt.Sprintf("%d of %s wait", j.waiting, j.key.ID)
		}
	}
	for _, p := range d.pools {
		if room := d.roomForHeadroom(p, nil); room < d.headroom && d.couldBuy(p, headroomSize) {
			return fmt.Sprintf("%s has room for %d of its headroom of %d", p.name, room, d.headroom)
		}
	}
	return ""
}

func (d *demandAgent) roomForHeadroom(p *pool, without *machine) (room int) {
	for _, m := range d.members(p) {
		if m != without && m.works() {
			room += headroomIn(m.node.free())
		}
	}
	return room
}

func headroomIn(free drain.Resources) int {
	return int(max(min(free.CPU/headroomSize.CPU, free.MemoryMB/headroomSize.MemoryMB), 0))
}

// wasted names a server that runs nothing, and that nothing keeps.
func (d *demandAgent) wasted() string {
	for _, p := range d.pools {
		count, headroom := p.count(func(m *machine) bool { return !m.gone && !m.Marks.SetAside }), d.headroom
		if d.recurring != nil && headroom > 0 {
			// The headroom must be left while the recurring work runs, too.
			headroom += int(max(d.recurring.size.CPU/headroomSize.CPU, d.recurring.size.MemoryMB/headroomSize.MemoryMB)) + 1
		}
		for _, m := range d.members(p) {
			idle := m.node == nil || m.node.load(d.clock) == 0 && time.Since(d.queue.lastBatch[m.node]) > 2*d.scaleInAfter+d.billingPeriod
			// The agent's own server stays, and by promise 14 so does its successor.
			forAgent := d.runsAgent(m) || "n-"+m.Marks.Replaces == d.rules.ownNode
			if idle && !forAgent && !d.onlyAPersonRemoves(m) && count > d.rules.minSize && d.roomForHeadroom(p, m) >= headroom {
				return m.ID + " runs nothing"
			}
		}
	}
	return ""
}
