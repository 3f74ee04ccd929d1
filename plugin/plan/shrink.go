package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

// urgency orders candidates before zones and the strategy do.
type urgency int

const (
	unneeded urgency = iota
	// named is a server that a person has asked to go. Otherwise another would go for the count, and then it too.
	named
	sick
	unjoined
	// emptied is a node that someone else has taken out of service, and that runs nothing.
	emptied
	working
)

// harm orders the candidates of one urgency, before zones and the strategy do.
type harm int8

const (
	harmless harm = iota
	// harmful is an Interruption, or a wait for batch work.
	harmful
	// unsettled has to wait for replicas before its drain can begin.
	unsettled
)

func harmOf(impact Impact) harm {
	switch {
	case impact.Settling != "":
		return unsettled
	case impact.Rating > SafeMove:
		return harmful
	}
	return harmless
}

// candidate is one unit of the count: a server, with its successor if it has one.
type candidate struct {
	members []*Member
	urgency urgency
	zone    string
	// serves and boots say whether it works, or soon will. empty is true if it runs only system jobs.
	serves, boots, empty bool
	harm                 harm
	// standIn is true for the successor alone, of a sick server that has to stay. The count is the same without it.
	standIn bool
	// beforeOthers is true if nodes whose work would suffer more were left out when it was picked.
	beforeOthers bool
	// The keys to sort by stand here, since a large pool's members do not fit the processor's cache.
	load        int64 // percent of CPU and memory
	createIndex uint64
	position    int // in Members
	drifted     int // 0 or 1
}

type shrinker struct {
	*limits
	plan   Plan
	inZone map[string]int
	// spareServing is how many more serve than are wanted. spareSoon counts the booting ones as well.
	spareServing, spareSoon int
	waiting                 []Spared
}

func (p *Pool) shrink(surplus int) Plan {
	wanted := p.Count - surplus
	s := shrinker{limits: p.newLimits(), plan: Plan{Short: surplus}, inZone: p.countByZone(), spareServing: -wanted, spareSoon: -wanted}
	byUrgency := [working + 1][]candidate{working: make([]candidate, 0, p.Count)}
	var standIns []candidate
	for position, m := range p.Members {
		if !m.Phase.Counted() || m.Predecessor != nil {
			continue
		}
		c := s.candidate(m, position)
		s.countCapacity(c, +1)
		if p.release != nil && p.release.Only && c.urgency != unneeded {
			continue
		}
		if s.eligible(c) {
			byUrgency[c.urgency] = append(byUrgency[c.urgency], c)
		} else if m.Phase == Unhealthy && m.Successor != nil {
			c.members, c.standIn = c.members[1:], true
			standIns = append(standIns, c)
		}
	}
	for _, candidates := range byUrgency {
		s.pickUntriedFirst(candidates)
	}
	s.pickFrom(keep(standIns, func(c candidate) bool { return (c.serves || c.boots) && s.eligible(c) }))

	if s.plan.Short > 0 {
		s.plan.WhyShort = whyShort(s.plan.Spared)
	} else {
		s.plan.Faulty, s.plan.Hindered = false, nil
	}
	if !p.anyLeaves(s.plan) {
		s.plan.Hindered = append(s.plan.Hindered, s.waiting...)
	}
	s.plan.Unread = p.unread(s.plan, s.refused...)
	return s.plan
}

func (s *shrinker) candidate(m *Member, position int) candidate {
	c := candidate{members: []*Member{m}, position: position, drifted: min(len(m.Drift), 1), empty: true, urgency: sick}
	if m.Node != nil {
		c.createIndex = m.Node.CreateIndex
	}
	if m.Successor != nil {
		c.members = append(c.members, m.Successor)
	}
	for _, m := range c.members {
		c.weigh(m, s.Allocations(m))
		c.harm = max(c.harm, harmOf(s.Impact(m, ScaleIn)))
		// Nomad may still call a node ready whose server is being started or rebooted.
		changing := m.Phase == Serving && m.State != cloud.Running
		c.serves = c.serves || m.Phase == Serving && !changing
		c.boots = c.boots || m.Phase == Booting || changing
		switch {
		case m.Phase == Unhealthy:
		case m.Phase == Booting && m.Marks.Node == "":
			c.urgency = max(c.urgency, unjoined)
		case m.Phase == Held && c.empty:
			c.urgency = max(c.urgency, emptied)
		default:
			c.urgency = working
		}
		if s.policy.Pool.SpreadZones {
			c.zone = m.Zone
		}
	}
	if s.Asked(m) != "" {
		c.urgency = named
	}
	if s.release != nil && s.release.Unneeded[m.ID] && m.Successor == nil {
		c.urgency = unneeded
	}
	return c
}

func (s *shrinker) eligible(c candidate) bool {
	for _, m := range c.members {
		if why, doubt := s.Objection(m, ScaleIn); why != "" {
			s.spare(m, why, s.keptByWork(m, ScaleIn, why))
			s.plan.Faulty = s.plan.Faulty || doubt
			return false
		}
	}
	return true
}

func (s *shrinker) spare(m *Member, why string, forItsWork bool) {
	s.plan.Spared = append(s.plan.Spared, Spared{m, why})
	if forItsWork && s.motive(m, ScaleIn) != ForMoney {
		s.plan.Hindered = append(s.plan.Hindered, Spared{m, why})
	}
}

// anyLeaves is true if a removal is under way or begins, whose moves may be all that the others wait for.
func (p *Pool) anyLeaves(plan Plan) bool {
	return slices.ContainsFunc(plan.Retire, func(r Retirement) bool { return !r.Queued }) ||
		slices.ContainsFunc(p.Members, func(m *Member) bool { return m.Phase == Retiring && !p.waits(m) })
}

// pickUntriedFirst takes the servers in turn while the cloud refuses deletes. Otherwise: the backoff allows two tries an
// hour, the first two are spared for an hour, and no later try reaches a server that can be deleted.
func (s *shrinker) pickUntriedFirst(candidates []candidate) {
	sparedUntil := func(c candidate) time.Time { return s.SparedUntil(c.members[0]) }
	wasTried := func(c candidate) bool { return s.memory.DeleteFails && !sparedUntil(c).IsZero() }
	tried := keep(candidates, wasTried)
	s.pickFrom(slices.DeleteFunc(candidates, wasTried))
	slices.SortStableFunc(tried, func(a, b candidate) int { return sparedUntil(a).Compare(sparedUntil(b)) })
	for i := range tried {
		s.pickFrom(tried[i : i+1])
	}
}

// pickFrom takes those first whose work suffers least.
func (s *shrinker) pickFrom(candidates []candidate) {
	for level := harmless; len(candidates) > 0 && s.plan.Short > 0; level++ {
		isWorse := func(c candidate) bool { return c.harm > level }
		worse := keep(candidates, isWorse)
		s.pickByZone(slices.DeleteFunc(candidates, isWorse), level == harmless && len(worse) > 0)
		candidates = worse
	}
}

// pickByZone takes from the fullest zone, and within it by the strategy.
func (s *shrinker) pickByZone(candidates []candidate, beforeOthers bool) {
	slices.SortFunc(candidates, s.compare)
	inQueue := map[string]int{}
	for i := range candidates {
		inQueue[candidates[i].zone]++
	}
	queues := map[string][]candidate{}
	for zone, length := range inQueue {
		queues[zone] = make([]candidate, 0, length)
	}
	for _, c := range candidates {
		queues[c.zone] = append(queues[c.zone], c)
	}
	for s.plan.Short > 0 && len(queues) > 0 {
		zone := slices.MinFunc(slices.Collect(maps.Keys(queues)), func(a, b string) int {
			return cmp.Or(cmp.Compare(s.inZone[b], s.inZone[a]), s.compare(queues[a][0], queues[b][0]))
		})
		c := queues[zone][0]
		queues[zone] = queues[zone][1:]
		if len(queues[zone]) == 0 {
			delete(queues, zone)
		}
		c.beforeOthers = beforeOthers
		s.pick(c)
	}
}

func (s *shrinker) countCapacity(c candidate, sign int) {
	if c.serves {
		s.spareServing += sign
	}
	if c.serves || c.boots {
		s.spareSoon += sign
	}
}

func (s *shrinker) pick(c candidate) {
	// A counted server that does no work, and has to stay, must not cost a working one its place.
	if c.urgency != unneeded && (c.serves && s.spareServing <= 0 || c.boots && s.spareSoon <= 0) {
		s.plan.Spared = append(s.plan.Spared, Spared{c.members[0], "without it, fewer servers would work than are wanted"})
		return
	}
	for _, m := range c.members {
		if why := s.admit(m, ScaleIn); why != "" {
			s.spare(m, why, true)
			return
		}
	}
	queued := false
	for _, m := range c.members {
		retirement := s.allow(m, ScaleIn, s.why(c, m))
		// A successor that went ahead of its predecessor would only be launched again.
		queued = queued || retirement.Queued
		retirement.Queued = queued
		s.plan.Retire = append(s.plan.Retire, retirement)
		if retirement.WaitsFor != "" && retirement.Motive != ForMoney {
			s.waiting = append(s.waiting, Spared{m, retirement.WaitsFor})
		}
	}
	s.countCapacity(c, -1)
	if !c.standIn {
		s.inZone[c.zone]--
		s.plan.Short--
	}
}

func (s *shrinker) compare(a, b candidate) int {
	newerFirst := cmp.Or(cmp.Compare(b.createIndex, a.createIndex), cmp.Compare(b.position, a.position))
	driftedFirst := cmp.Compare(b.drifted, a.drifted)
	switch s.policy.Strategy {
	case config.Newest:
		return newerFirst
	case config.Oldest:
		return -newerFirst
	case config.LeastBusy:
		return cmp.Or(cmp.Compare(a.load, b.load), driftedFirst, newerFirst)
	default:
		return cmp.Or(driftedFirst, newerFirst)
	}
}

// weigh adds a member's allocations to what the candidate says of its work.
func (c *candidate) weigh(m *Member, allocations []drain.Allocation) {
	var used drain.Resources
	for i := range allocations {
		a := &allocations[i]
		c.empty = c.empty && a.System
		if !a.Stopping {
			used.CPU += a.Resources.CPU
			used.MemoryMB += a.Resources.MemoryMB
		}
	}
	if used == (drain.Resources{}) {
		return
	}
	percent := func(part, whole int64) int64 { return (part*100 + max(whole, 1) - 1) / max(whole, 1) }
	c.load += (percent(used.CPU, m.Node.Capacity.CPU) + percent(used.MemoryMB, m.Node.Capacity.MemoryMB) + 1) / 2
}

func (s *shrinker) why(c candidate, m *Member) string {
	if m.Predecessor != nil {
		return "it counts as one with " + m.Predecessor.Name
	}
	if c.urgency == unneeded {
		return fmt.Sprintf("the work has not needed it for scale_in_after (%s)", s.policy.Demand.ScaleInAfter)
	}
	if c.urgency == named {
		return s.Asked(m).askedText()
	}
	if c.urgency != working {
		return m.Detail
	}
	why := "chosen by " + string(s.policy.Strategy)
	if s.policy.Strategy == config.LeastBusy {
		why += fmt.Sprintf(" (%d%% allocated)", c.load)
	}
	if c.beforeOthers {
		why += " among the nodes whose work loses nothing"
	}
	if c.zone != "" {
		why += fmt.Sprintf(" from zone %s, which holds %d", c.zone, s.inZone[c.zone])
	}
	return why
}

func whyShort(spared []Spared) string {
	if len(spared) == 0 {
		return "no other server is unneeded"
	}
	return "spared " + Summarise(spared)
}

// Summarise groups servers by their reason, and stays short however many there are.
func Summarise(spared []Spared) string {
	const mostReasons, mostNames = 5, 3
	names := map[string][]string{}
	var reasons []string
	for _, s := range spared {
		if names[s.Why] == nil {
			reasons = append(reasons, s.Why)
		}
		names[s.Why] = append(names[s.Why], s.Name)
	}
	var parts []string
	for _, why := range reasons[:min(len(reasons), mostReasons)] {
		parts = append(parts, fmt.Sprintf("%s: %s", Abridge(names[why], mostNames), why))
	}
	if more := len(reasons) - mostReasons; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more reasons", more))
	}
	return strings.Join(parts, "; ")
}

// Abridge lists the first few items, and counts the rest.
func Abridge(items []string, most int) string {
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}
