package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// Explain puts the sizing that answers the agent's query into words.
func Explain(p *state.Pool, sizing *state.Sizing) state.Explanation {
	e := state.Explanation{Boot: p.Memory.Boots.Expected()}
	ours := lists.Filter(sizing.Outcomes, func(o state.Outcome) bool {
		return cmp.Or(o.Pool, o.Only, p.Name) == p.Name && o.Kind != state.Headroom
	})
	// The agent tells a target nothing of its max, so only its answer to a purchase shows that.
	if sizing.Answers.Room(p.Count) == 0 {
		for i := range ours {
			if o := &ours[i]; o.NewServers > o.BeyondLimits {
				o.BeyondLimits, o.FamilyBeyond = o.NewServers, o.FamilyServers
				o.Limit = fmt.Sprintf("the agent holds the pool at %d, by the policy's max or its cooldown", p.Count)
			}
		}
	}
	e.Work = append(ByParent(ours), laterLaunches(p, sizing.Outcomes)...)
	upkeep := sync.OnceValue(func() map[string]state.Intent { return Decide(p, state.Goal{Upkeep: true}).Intents() })
	// The outlook has the servers in the same order, and marks those that min_size lets go.
	for i, s := range p.Servers {
		if s.Phase == state.Booting {
			e.BootedBy = laterOf(e.BootedBy, cmp.Or(s.Memory.Launched, s.Created).Add(e.Boot))
		}
		switch {
		case s.Phase == state.Retiring:
			e.Servers = append(e.Servers, prospectOfRemoval(p, s))
		case s.Asked != "":
			e.Servers = append(e.Servers, prospectOfRequest(p, s, upkeep()))
		default:
			e.Servers = append(e.Servers, prospectOf(p, s, sizing, sizing.Outlook.Servers[i].Unneeded))
		}
	}
	return e
}

// laterLaunches returns the next launch of each periodic job that asks for no room yet, so that people see that it is known.
func laterLaunches(p *state.Pool, outcomes []state.Outcome) (later []state.Outcome) {
	foreseen := map[drain.JobKey]bool{}
	for _, o := range outcomes {
		if job, _, _ := o.Job.Launcher(); o.Kind == state.Periodic {
			foreseen[job] = true
		}
	}
	for _, periodic := range p.Demand.Periodic {
		at := periodic.Schedule.Next(p.Now)
		if foreseen[periodic.Key] || at.IsZero() {
			continue
		}
		for _, group := range slices.Sorted(maps.Keys(periodic.Job.Groups)) {
			spec := periodic.Job.Groups[group]
			key := state.GroupKey{Job: periodic.Key.LaunchAt(at), Group: group}
			need := state.Need{GroupKey: key, Kind: state.Periodic, Count: spec.Count, From: at.Add(spec.Patience.MaxWait)}
			why := fmt.Sprintf("room is made %s before it is needed, unless an earlier launch holds that room", leadOf(p).Round(10*time.Second))
			later = append(later, state.Outcome{Need: need, Why: why, Deferred: true})
		}
	}
	return later
}

func laterOf(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// prospectOfRequest begins with why the server stays, or why it leaves, since a column shows no more.
func prospectOfRequest(p *state.Pool, s *state.Server, upkeep map[string]state.Intent) state.Prospect {
	stage, text := ProgressOf(p, s, upkeep)
	if stage == RequestWaiting {
		return state.Prospect{Server: s, Why: text + "; " + askedText(s.Asked)}
	}
	return state.Prospect{Server: s, Fate: state.Leaves, Why: askedText(s.Asked) + "; " + text}
}

func prospectOfRemoval(p *state.Pool, s *state.Server) state.Prospect {
	text := removalText(p, s)
	if stay := (&stayJudge{Pool: p}).awaitingBatch(s); stay.Why != "" {
		text = stay.Why + "; " + stay.Fix
	}
	if s.Asked != "" {
		text = askedText(s.Asked) + "; " + text
	}
	return state.Prospect{Server: s, Fate: state.Leaves, Why: text}
}

func prospectOf(p *state.Pool, s *state.Server, sizing *state.Sizing, mayGo bool) state.Prospect {
	timers := sizing.Timers[s.ID]
	if timers.UnneededSince.IsZero() {
		return state.Prospect{Server: s, Why: sizing.WhyStays[s.ID]}
	}
	const unneeded = "the work does not need it, but "
	goes := releaseTime(p, s, timers)
	onTime := p.Now.Sub(goes) <= max(3*sizing.Answers.Interval, state.Grace)
	switch {
	case p.WhyUnavailable != "":
		return state.Prospect{Server: s, Why: unneeded + p.WhyUnavailable}
	case !mayGo:
		return state.Prospect{Server: s, Why: fmt.Sprintf("%smin_size is %d", unneeded, p.Policy.MinSize)}
	case onTime && hasBatch(p, s):
		return state.Prospect{Server: s, Fate: state.Closes, At: goes}
	case onTime:
		return state.Prospect{Server: s, Fate: state.Goes, At: goes}
	case sizing.Needed >= p.Count:
		return state.Prospect{Server: s, Why: unneeded + "the pool has to grow first"}
	}
	return state.Prospect{Server: s, Why: unneeded + "the agent does not lower the count; see the policy's min, its cooldown and its other checks"}
}

// releaseTime is when releaseIsDue will hold, if nothing changes.
func releaseTime(p *state.Pool, s *state.Server, timers state.Timers) time.Time {
	goes := timers.UnneededSince.Add(releaseWait(p, s))
	period := p.Policy.Demand.BillingPeriod
	if period == 0 || s.Phase != state.Serving || s.Created.IsZero() {
		return goes
	}
	periodEnd := s.Created.Add(max(laterOf(goes, p.Now).Sub(s.Created), 0).Truncate(period) + period)
	return laterOf(goes, periodEnd.Add(-min(releaseLead, period/4)))
}

// ByParent adds up the outcomes of the jobs that one parent has dispatched or launched, where they have the same reasons.
func ByParent(outcomes []state.Outcome) (merged []state.Outcome) {
	type key struct {
		family    state.GroupKey
		kind      state.NeedKind
		pool, why string
	}
	position := map[key]int{}
	for _, o := range outcomes {
		k := key{o.Family(), o.Kind, o.Pool, o.Why}
		if o.Kind == state.Periodic {
			k.family = o.GroupKey // its name is its parent's already
		} else if o.Deferred {
			k.why = "" // each has its own time, and the first is shown
		}
		at, seen := position[k]
		if !seen {
			position[k], merged = len(merged), append(merged, o)
			continue
		}
		sum := &merged[at]
		sum.GroupKey, sum.Count, sum.Unplaceable = k.family, sum.Count+o.Count, sum.Unplaceable+o.Unplaceable
		sum.OnNodes, sum.OnBooting = sum.OnNodes+o.OnNodes, sum.OnBooting+o.OnBooting
		sum.NewServers, sum.BeyondLimits = max(sum.NewServers, o.NewServers, o.FamilyServers), max(sum.BeyondLimits, o.BeyondLimits, o.FamilyBeyond)
		sum.Limit = cmp.Or(sum.Limit, o.Limit)
		if o.Since.Before(sum.Since) {
			sum.Since = o.Since
		}
		if o.From.Before(sum.From) {
			sum.From, sum.Why = o.From, o.Why
		}
	}
	return merged
}
