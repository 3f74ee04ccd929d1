package decide

import (
	"fmt"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// shrink removes the servers that are due, which findUnneeded has admitted, and then others for as long as there are too many.
func shrink(d *planner, due []*state.Server) {
	s := shrinker{planner: d, ranking: newRanking(d.Pool), spareServing: -d.plan.To, spareSoon: -d.plan.To}
	due = due[:min(len(due), d.plan.Short)]
	d.saving = true
	for _, m := range due {
		d.retire(m, state.ScaleIn, fmt.Sprintf("the work has not needed it for scale_in_after (%s)", d.Policy.Demand.ScaleInAfter), nil)
		s.inZone[m.Zone]--
		d.plan.Short--
	}
	d.saving = false
	if d.plan.Short == 0 {
		return
	}
	candidates, standIns := s.candidates(due)
	s.pickFrom(candidates)
	s.pickFrom(lists.Filter(standIns, func(c candidate) bool { return (c.serves || c.boots) && s.eligible(&c) }))
	if d.plan.Short > 0 {
		d.plan.WhyShort = whyShort(d.plan.Spared)
	} else {
		d.plan.Faulty, d.plan.Hindered = false, nil
	}
}

type shrinker struct {
	*planner
	ranking
	// spareServing is how many more serve than are wanted. spareSoon counts the booting ones as well.
	spareServing, spareSoon int
}

func (s *shrinker) candidates(gone []*state.Server) (candidates, standIns []candidate) {
	taken := map[*state.Server]bool{}
	for _, m := range gone {
		taken[m] = true
	}
	candidates = make([]candidate, 0, s.Count)
	for position, m := range s.Servers {
		if !m.Phase.Counted() || m.Predecessor != nil || taken[m] {
			continue
		}
		c := candidateOf(s.Pool, m, position)
		s.countCapacity(&c, +1)
		if s.eligible(&c) {
			candidates = append(candidates, c)
		} else if m.Phase == state.Unhealthy && m.Successor != nil {
			c.servers, c.standIn = c.servers[1:], true
			standIns = append(standIns, c)
		}
	}
	return candidates, standIns
}

func (s *shrinker) eligible(c *candidate) bool {
	for _, m := range c.servers {
		if why, unsafe := Objection(s.Pool, m, state.ScaleIn); why != "" {
			s.spare(m, why, keptByWork(s.Pool, m, state.ScaleIn, why))
			s.plan.Faulty = s.plan.Faulty || unsafe
			return false
		}
	}
	return true
}

func (s *shrinker) spare(m *state.Server, why string, forItsWork bool) {
	s.plan.Spared = append(s.plan.Spared, state.Spared{Server: m, Why: why})
	if forItsWork {
		s.hinder(m, why)
	}
}

func (s *shrinker) countCapacity(c *candidate, sign int) {
	if c.serves {
		s.spareServing += sign
	}
	if c.serves || c.boots {
		s.spareSoon += sign
	}
}

func (s *shrinker) pickFrom(candidates []candidate) {
	for c := range s.each(candidates) {
		if s.plan.Short == 0 {
			return
		}
		s.pick(c)
	}
}

func (s *shrinker) pick(c *candidate) {
	// A counted server that does no work, and has to stay, must not cost a working one its place.
	if c.serves && s.spareServing <= 0 || c.boots && s.spareSoon <= 0 {
		s.spare(c.servers[0], "without it, fewer servers would work than are wanted", false)
		return
	}
	for _, m := range c.servers {
		if why := s.admit(m, state.ScaleIn); why != "" {
			s.spare(m, why, true)
			return
		}
	}
	queued := false
	for _, m := range c.servers {
		removal := s.allow(m, state.ScaleIn, s.why(c, m))
		// A successor that went ahead of its predecessor would only be launched again.
		queued = queued || removal.Queued
		removal.Queued = queued
		s.plan.Remove = append(s.plan.Remove, removal)
		if removal.WaitsFor != "" {
			s.waiting = append(s.waiting, state.Spared{Server: m, Why: removal.WaitsFor})
		}
	}
	s.countCapacity(c, -1)
	if !c.standIn {
		s.inZone[c.zone]--
		s.plan.Short--
	}
}

func (s *shrinker) why(c *candidate, m *state.Server) string {
	switch {
	case m.Predecessor != nil:
		return "it counts as one with " + m.Predecessor.Name
	case c.urgency == named:
		return askedText(m.Asked)
	case c.urgency != working:
		return m.Detail
	}
	why := "chosen by " + string(s.strategy)
	if s.strategy == config.LeastBusy {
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

func whyShort(spared []state.Spared) string {
	if len(spared) == 0 {
		return "no other server is unneeded"
	}
	return "spared " + Summarise(spared)
}
