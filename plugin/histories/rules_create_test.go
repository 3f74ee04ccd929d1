package histories

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// searchTime is how long a create whose reply was lost is looked for.
const searchTime = 30 * time.Second

func (p *process) noteKnown(machines ...*machine) {
	for _, m := range machines {
		if p.known[m].IsZero() {
			p.known[m] = time.Now()
		}
	}
}

// noteMissed runs as a listing leaves a server out. Nobody can miss a server that they have never heard of, which
// is where promises 5 and 6 end. But a process must look for its own lost create.
func (p *process) noteMissed(m *machine, lags bool) {
	// A listing that ends beside this one comes too late to tell.
	known := !p.known[m].IsZero() && !recent(p.known[m], 0)
	switch {
	case known || m.maker == p && recent(m.Created, searchTime):
		return
	case lags:
		p.seen["another process's lost create left out"]++
	default:
		p.seen["unknown server left out"]++
	}
	p.missed[m] = time.Now()
}

// justMissed is true if a listing that the process may still be acting on left the server out, with no way to tell.
func (p *process) justMissed(m *machine) bool { return recent(p.missed[m], slowListing) }

func (p *process) missedAny(pool *pool) bool { return slices.ContainsFunc(pool.ever, p.justMissed) }

// checkNotEmpty is for a process whose listings have all left out the whole pool, while a node with the pool's name is at
// work. Once it has been shown a server, promise 5 ends at those that it has never heard of.
func (p *process) checkNotEmpty(pool *pool, status sdk.TargetStatus) {
	members := p.members(pool)
	shown := func(m *machine) bool { return !p.justMissed(m) || p.known[m].After(p.missed[m]) }
	if !status.Ready || status.Count > 0 || p.wrongNomad || slices.ContainsFunc(members, shown) {
		return
	}
	if slices.ContainsFunc(pool.ever, func(m *machine) bool { return m.gone && !p.known[m].IsZero() }) {
		return
	}
	for _, m := range members {
		shows := m.maker != nil && m.works() && !recent(m.node.changed, 2*slowListing)
		p.require(5, !shows, "%s works, and its pool is ready with no server", m.ID)
	}
}

func (w *world) steady(m *machine) bool {
	return !m.gone && m.State != cloud.Deleting && m.State != cloud.Errored && m.Marks.Retiring == "" && !m.Marks.SetAside &&
		(m.node == nil || !m.node.withheld()) && w.machine(m.Marks.Replaces) == nil && !w.inTrade(m)
}

// mayStillRemove is a limit that docs/reference/safety.md states: a second process has just given the server back, and this one's
// own removal of it has yet to look again.
func (p *process) mayStillRemove(m *machine) bool {
	return m.givenBackBy != p && m.givenBack.After(p.started) && recent(m.givenBack, 30*time.Second)
}

func (p *process) beginScale(pool *pool) *scale {
	call := &scale{began: time.Now(), running: true, wanted: max(pool.wanted, p.rules.minSize), worked: pool.count((*machine).works)}
	for _, m := range p.members(pool) {
		// To the wrong Nomad they are another cluster's.
		if !p.wrongNomad && p.steady(m) && m.running() && m.node != nil && recent(m.node.served, time.Second) && !p.mayStillRemove(m) {
			call.counted = append(call.counted, m)
		}
	}
	p.scales[pool] = call
	return call
}

func (p *process) checkCreate(m *machine) {
	p.created++
	p.checkUnheld(m)
	if m.Marks.Trade.New > 0 {
		p.checkTradeCreate(m)
		return
	}
	if old := m.Marks.Replaces; old != "" {
		p.checkSuccessor(m, old)
		return
	}
	if call := p.scales[m.pool]; call != nil && call.running {
		call.counted = slices.DeleteFunc(append(call.counted, m), func(m *machine) bool {
			return !p.steady(m) || p.missed[m].After(call.began)
		})
		p.require(6, len(call.counted) <= call.wanted, "%s makes %d servers, and %d are wanted", m.ID, len(call.counted), call.wanted)
	}
}

func (p *process) checkSuccessor(m *machine, old string) {
	p.seen["successor"]++
	pairs := map[string]bool{old: true}
	sick := p.machine(old)
	repairs := sick == nil || !sick.works() || recent(sick.node.changed, slowListing)
	for _, other := range p.members(m.pool) {
		raced := p.ranBeside(other.maker) && recent(other.Created, slowListing)
		if other == m || other.State == cloud.Errored || other.State == cloud.Deleting || raced || p.justMissed(other) || p.takesForForeign(other) {
			continue
		}
		p.require(6, other.Marks.Replaces != old, "%s has two successors, %s and %s", old, other.ID, m.ID)
		predecessor := p.machine(other.Marks.Replaces)
		if predecessor != nil && predecessor.State != cloud.Deleting && !predecessor.Marks.SetAside && !p.justMissed(predecessor) && !p.repaired(predecessor) &&
			!(repairs && predecessor.waitedLong()) && !predecessor.unowned() && !p.takesForForeign(predecessor) {
			pairs[predecessor.ID] = true
		}
	}
	p.require(12, len(pairs) <= p.rules.budget, "%d replacements at once, with a budget of %d", len(pairs), p.rules.budget)
}

// takesForForeign is true between a process at the wrong Nomad and one at the right: neither counts what the other has launched.
// Nor is a server counted that has no cluster's mark, and has joined as a node that Nomad has forgotten.
func (p *process) takesForForeign(m *machine) bool {
	hasHistory := m.Marks.Cluster != "" || m.Marks.Node != ""
	return m.Marks.Cluster != p.cluster() && (p.wrongNomad || hasHistory && !m.matched())
}

// waitsLong is true for a drain that has had to wait for batch work or a disk, or that has no deadline and has taken a
// quarter of an hour. It holds up no repair.
func (w *world) waitsLong(n *node) bool {
	return n.leaving() && (n.waited || w.deadlineOf(n) == 0 && w.clock.Sub(n.drainedAt) > 15*time.Minute-modelStep)
}

// waitedLong is true if that held when the plugin may last have looked. A veto ends the wait, and the pair then takes no
// budget either.
func (m *machine) waitedLong() bool {
	n := m.node
	return n != nil && (recent(n.waitedLong, slowListing) || m.Marks.Retiring != "" && recent(n.vetoed, slowListing))
}

// repaired is true for a sick server that may not be deleted, once a successor serves. It uses no budget then.
func (p *process) repaired(old *machine) bool {
	// At the wrong Nomad, only the server's mark says how it is.
	sick := !old.works() || recent(old.node.changed, slowListing) || p.wrongNomad && !old.Marks.Down.IsZero()
	held := old.node != nil && !old.node.Eligible && !old.node.claimed()
	// A refusal shows as the mark that spares it, which outlasts the refusal.
	stays := held || p.mustStay(old) || p.onlyAPersonRemoves(old) || old.Marks.DownData || old.Marks.SparedUntil.After(time.Now().Add(-slowListing)) || old.State == cloud.Errored
	served := slices.ContainsFunc(p.members(old.pool), func(m *machine) bool { return m.Marks.Replaces == old.ID && !m.worked.IsZero() })
	return p.rules.autoRepair && sick && stays && served
}
