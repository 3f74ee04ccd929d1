package decide

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// shrink removes the servers that are due, which findUnneeded has admitted, and then others for as long as there are too many.
func shrink(d *planner, due []*state.Server) {
	sh := shrinker{planner: d, ranking: newRanking(d.Pool), spareServing: -d.plan.To, spareSoon: -d.plan.To}
	due = due[:min(len(due), d.plan.Short)]
	d.saving = true
	for _, s := range due {
		why := fmt.Sprintf("the work has not needed it for scale_in_after (%s)", d.Policy.Demand.ScaleInAfter)
		if s.Asked != "" {
			why = askedText(s.Asked)
		}
		d.retire(s, state.ScaleIn, why, nil)
		sh.inZone[s.Zone]--
		d.plan.Short--
	}
	d.saving = false
	if d.plan.Short == 0 {
		return
	}
	candidates, standIns := sh.candidates(due)
	sh.pickFrom(candidates)
	sh.pickFrom(lists.Filter(standIns, func(c candidate) bool { return (c.serves || c.boots) && sh.eligible(&c) }))
	if d.plan.Short > 0 {
		d.plan.WhyShort = whyShort(d.plan.PassedOver)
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

func (sh *shrinker) candidates(gone []*state.Server) (candidates, standIns []candidate) {
	taken := map[*state.Server]bool{}
	for _, s := range gone {
		taken[s] = true
	}
	candidates = make([]candidate, 0, sh.Count)
	spared, hindered := len(sh.plan.PassedOver), len(sh.plan.Hindered)
	for _, s := range sh.Listed {
		if !s.Phase.Counted() || s.Predecessor != nil || taken[s] {
			continue
		}
		// Without any one of them the trade would be called off, and the count would be that of its old servers.
		if s.Trade != nil {
			sh.spare(s, "it is part of a trade, which has to end first", false)
			continue
		}
		c := candidateOf(sh.Pool, s)
		sh.countCapacity(&c, +1)
		if sh.eligible(&c) {
			candidates = append(candidates, c)
		} else if s.Phase == state.Unhealthy && s.Successor != nil {
			c.servers, c.standIn = c.servers[1:], true
			standIns = append(standIns, c)
		}
	}
	// Two listings may differ in their order, and the same plan has to read the same.
	slices.SortStableFunc(sh.plan.PassedOver[spared:], byAge)
	slices.SortStableFunc(sh.plan.Hindered[hindered:], byAge)
	slices.SortFunc(standIns, func(a, b candidate) int { return cmp.Compare(a.ageRank, b.ageRank) })
	return candidates, standIns
}

func byAge(a, b state.PassedOver) int { return cmp.Compare(a.AgeRank, b.AgeRank) }

func (sh *shrinker) eligible(c *candidate) bool {
	for _, s := range c.servers {
		if why, unsafe := Objection(sh.Pool, s, state.ScaleIn); why != "" {
			sh.spare(s, why, keptByWork(sh.Pool, s, state.ScaleIn, why))
			sh.plan.Faulty = sh.plan.Faulty || unsafe
			return false
		}
	}
	return true
}

func (sh *shrinker) spare(s *state.Server, why string, forItsWork bool) {
	sh.plan.PassedOver = append(sh.plan.PassedOver, state.PassedOver{Server: s, Why: why})
	if forItsWork {
		sh.hinder(s, why)
	}
}

func (sh *shrinker) countCapacity(c *candidate, sign int) {
	if c.serves {
		sh.spareServing += sign
	}
	if c.serves || c.boots {
		sh.spareSoon += sign
	}
}

func (sh *shrinker) pickFrom(candidates []candidate) {
	for c := range sh.each(candidates) {
		if sh.plan.Short == 0 {
			return
		}
		sh.pick(c)
	}
}

func (sh *shrinker) pick(c *candidate) {
	// A counted server that does no work, and has to stay, must not cost a working one its place.
	if c.serves && sh.spareServing <= 0 || c.boots && sh.spareSoon <= 0 {
		sh.spare(c.servers[0], "without it, fewer servers would work than are wanted", false)
		return
	}
	for _, s := range c.servers {
		if why := sh.admit(s, state.ScaleIn); why != "" {
			sh.spare(s, why, true)
			return
		}
	}
	queued := false
	for _, s := range c.servers {
		removal := sh.allow(s, state.ScaleIn, sh.why(c, s))
		// A successor that went ahead of its predecessor would only be launched again.
		queued = queued || removal.Queued
		removal.Queued = queued
		sh.plan.Remove = append(sh.plan.Remove, removal)
		if removal.WaitsFor != "" {
			sh.waiting = append(sh.waiting, state.PassedOver{Server: s, Why: removal.WaitsFor})
		}
	}
	sh.countCapacity(c, -1)
	if !c.standIn {
		sh.inZone[c.zone]--
		sh.plan.Short--
	}
}

func (sh *shrinker) why(c *candidate, s *state.Server) string {
	switch {
	case s.Predecessor != nil:
		return "it counts as one with " + s.Predecessor.Name
	case c.urgency == named:
		return askedText(s.Asked)
	case c.urgency != working:
		return s.Detail
	}
	why := "chosen by " + string(sh.strategy)
	if sh.strategy == config.LeastBusy {
		why += fmt.Sprintf(" (%d%% allocated)", c.load)
	}
	if c.beforeOthers {
		why += " among the nodes whose work loses nothing"
	}
	if c.zone != "" {
		why += fmt.Sprintf(" from zone %s, which holds %d", c.zone, sh.inZone[c.zone])
	}
	return why
}

func whyShort(spared []state.PassedOver) string {
	if len(spared) == 0 {
		return "no other server is unneeded"
	}
	return "spared " + Summarise(spared)
}
