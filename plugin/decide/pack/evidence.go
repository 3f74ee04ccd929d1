package pack

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// loneWitnessTime is for how long after it has joined one node alone rules work out.
const loneWitnessTime = time.Hour

// evidence is what a pool's shapes, its policy and its cloud say about one filter.
type evidence struct {
	schedule.Filter
	pool *supply
	// failing leaves out the shapes that cannot show a lack.
	passing, failing []sample
	// failedOnce holds those that lacked it too long ago to show that.
	failedOnce []sample
	// accepts is the Subject's.
	accepts func(string) bool
	// byZone and bySize are true if the fact has been its zone's name, or its size's, on every node that had it.
	byZone, bySize bool
	// namesZone and namesSize are true if the filter would tell the pool's zones apart by their names, or its sizes.
	namesZone, namesSize bool
}

// sample is a shape, with its place among the scheduler's nodes.
type sample struct {
	*state.Shape
	node int
}

func evidenceOn(f schedule.Filter, pool *supply) *evidence {
	e := &evidence{Filter: f, pool: pool, accepts: f.Subject.Accepts()}
	for _, s := range pool.samples {
		if f.Passing.Has(s.node) {
			e.passing = append(e.passing, s)
		} else if s.ShowsLack() {
			e.failing = append(e.failing, s)
		} else if s.Stale {
			e.failedOnce = append(e.failedOnce, s)
		}
	}
	if e.accepts == nil {
		return e
	}
	always := func(name func(sample) string) bool {
		is := func(s sample) bool { return f.Subject.Is(s.Node, name(s)) }
		return slices.ContainsFunc(pool.samples, is) && !slices.ContainsFunc(pool.samples, func(s sample) bool { return !is(s) && s.ShowsLack() })
	}
	e.byZone, e.bySize = always(func(s sample) string { return s.Zone }), always(func(s sample) string { return s.Size })
	e.namesZone = tellsApart(pool.zones, e.accepts)
	e.namesSize = tellsApart(pool.sizes, func(s size) bool { return e.accepts(s.SizeName) })
	return e
}

func tellsApart[T any](all []T, accepts func(T) bool) bool {
	return slices.ContainsFunc(all, func(one T) bool { return accepts(one) != accepts(all[0]) })
}

// weigh returns the weight of the doubt about one size in one zone. When trials begin anew, those that have had none go
// first. Otherwise the same few would be tried for ever.
func (e *evidence) weigh(o *option, zone int) int {
	at := o.place(zone)
	weight := e.weighBySource(o, at)
	if weight >= unknown && witnessesOf(e.failedOnce, at).here {
		weight += hoped
	}
	return weight
}

// weighBySource has its cases in the order of how good their sources are.
func (e *evidence) weighBySource(o *option, at state.Place) int {
	passes, fails := witnessesOf(e.passing, at), witnessesOf(e.failing, at)
	subject, blankPasses := e.Subject, e.Passing.Has(e.pool.blank)
	declared := e.pool.Declared.Has(subject.Variable)
	switch {
	case subject.Kind == schedule.NoNode || e.wantsAnotherNode():
		return ruledOut
	case subject.Kind == schedule.DynamicVolume:
		return sure(len(e.passing) > 1 && !fails.here)
	case subject.Kind == schedule.Unique && (blankPasses || e.allLivePass()):
		return 0
	case subject.Kind == schedule.Unique:
		return unknown
	case fails.here && !passes.here && (declared || e.byZone || e.bySize):
		return ruledOut
	case fails.here && !passes.here:
		return e.weighLack()
	case declared && (blankPasses && len(e.failing) == 0 || !blankPasses && len(e.passing) == 0):
		return sure(blankPasses)
	case e.byZone:
		return sure(e.accepts(at.Zone))
	case e.bySize:
		return sure(e.accepts(at.Size))
	case subject.Variable == "${attr.cpu.numcores}" && o.CPUs > 0 && e.accepts != nil && !passes.size:
		return sure(e.accepts(strconv.Itoa(o.CPUs)))
	case len(e.passing)+len(e.failing) == 0:
		return e.weighUnseen(at, blankPasses)
	case subject.Kind == schedule.Image || e.pool.isIdentity(subject.Variable):
		return e.weighImage()
	case len(e.failing) == 0 && (subject.Kind == schedule.Setup || blankPasses) && !e.namesZone && !e.namesSize:
		return 0
	}
	return e.weighLocal(at, passes, fails)
}

// weighLack asks for a second witness if the only one stays, since that never goes stale. Otherwise: the one node that
// min_size keeps has come up without Consul, and nothing is ever bought for the jobs that need it.
func (e *evidence) weighLack() int {
	if len(e.passing) == 0 && len(e.failing) == 1 && e.failing[0].Seen.Sub(e.failing[0].Node.FirstSeen) > loneWitnessTime {
		return 2 * unlikely
	}
	return ruledOut
}

func (e *evidence) allLivePass() bool {
	return len(e.pool.live) > 1 && !slices.ContainsFunc(e.pool.live, func(node int) bool { return !e.Passing.Has(node) })
}

func sure(passes bool) int {
	if passes {
		return 0
	}
	return ruledOut
}

// wantsAnotherNode is true if the filter asks for one node by its name or ID.
func (e *evidence) wantsAnotherNode() bool {
	value, exact := e.Subject.Wanted()
	fixed := e.pool.Declared.FixedName
	return exact && schedule.IsUnique(e.Subject.Variable) && (fixed == "" || !strings.HasPrefix(state.HostLabel(value), state.HostLabel(fixed)))
}

// weighUnseen goes by names alone. What a node passes with nothing set, such as datacenters = ["*"], is in no doubt.
func (e *evidence) weighUnseen(at state.Place, blankPasses bool) int {
	switch named := e.namesZone || e.namesSize; {
	case named && e.nameFits(at):
		return hoped
	case named:
		return unlikely
	case blankPasses && (len(e.pool.samples) == 0 || e.Subject.Variable == "${node.datacenter}"):
		return 0
	}
	return unknown
}

func (e *evidence) nameFits(at state.Place) bool {
	return (!e.namesZone || e.accepts(at.Zone)) && (!e.namesSize || e.accepts(at.Size))
}

// weighImage takes a node that differs from the others for a broken one.
func (e *evidence) weighImage() int {
	switch {
	case len(e.passing) == 0:
		return e.weighLack()
	case len(e.passing) < len(e.failing):
		return hoped
	}
	return 0
}

// weighLocal trusts a fact that two nodes have shown. It is ruled out once both the size and the zone have lacked it, so
// trials go through each size and each zone once, and not through every pair.
func (e *evidence) weighLocal(at state.Place, passes, fails witnesses) int {
	sizeFails, zoneFails := fails.size && !passes.size, fails.zone && !passes.zone
	sizeHolds := passes.size || passes.otherSizes > 1 && !fails.zone && !sizeFails && !e.namesSize
	zoneHolds := passes.zone || passes.otherZones > 1 && !fails.size && !zoneFails && !e.namesZone
	// A size and a zone that have each had it, and each lacked it, say nothing of the pair.
	disputed := fails.here || !passes.here && fails.size && fails.zone
	switch {
	case sizeFails && zoneFails:
		return ruledOut
	case len(e.passing) > 1 && sizeHolds && zoneHolds && !disputed:
		return 0
	}
	weight := hoped
	if named := e.namesZone || e.namesSize; named && !e.nameFits(at) || !named && len(e.passing) == 0 {
		weight = unlikely
	}
	for _, against := range []bool{sizeFails, zoneFails, fails.here} {
		if against {
			weight += unknown
		}
	}
	return weight
}

// witnesses says where some samples are, as seen from one place.
type witnesses struct {
	// here is true if one has both its size and its zone.
	here, size, zone bool
	// otherSizes and otherZones count up to two.
	otherSizes, otherZones int
}

func witnessesOf(samples []sample, at state.Place) (w witnesses) {
	for _, s := range samples {
		w.here = w.here || s.Size == at.Size && s.Zone == at.Zone
		w.size, w.zone = w.size || s.Size == at.Size, w.zone || s.Zone == at.Zone
		w.otherSizes = max(w.otherSizes, distinct(s.Size, samples[0].Size))
		w.otherZones = max(w.otherZones, distinct(s.Zone, samples[0].Zone))
	}
	return w
}

func distinct(a, b string) int {
	if a == b {
		return 1
	}
	return 2
}

// isIdentity is true for a variable that has held its server's ID, though its key does not say that it is unique.
func (s *supply) isIdentity(variable string) bool {
	return slices.ContainsFunc(s.samples, func(one sample) bool {
		value, _ := schedule.Variable(one.Node, variable)
		return value == state.AnyServerID
	})
}
