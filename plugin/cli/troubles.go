package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// troubleKind is a reason for status -strict to fail.
type troubleKind string

const (
	troubleUnknown   troubleKind = "unknown"
	troubleStopped   troubleKind = "stopped"
	troubleSilent    troubleKind = "silent"
	troubleStuck     troubleKind = "stuck"
	troubleShort     troubleKind = "short"
	troubleUnhealthy troubleKind = "unhealthy"
	troubleBlocked   troubleKind = "blocked"
	troubleKept      troubleKind = "kept"
	troubleSetAside  troubleKind = "set-aside"
	troubleForeign   troubleKind = "foreign"
)

type troubleView struct {
	Kind troubleKind `json:"kind"`
	Text string      `json:"text"`
}

func trouble(kind troubleKind, format string, args ...any) troubleView {
	return troubleView{kind, fmt.Sprintf(format, args...)}
}

// troublesOf judges a pool by what is seen of it, and by what the plugin has recorded, which may be nil.
func troublesOf(p *policy, s poolLook, running *runningView, now time.Time) (troubles []troubleView) {
	// A dry run writes no record, so the last word is that of the plugin before it.
	dryRun := p.settings.DryRun && !running.live()
	wanted := s.Floor(p.Min)
	var stuck []record.Obstacle
	switch {
	case running.live():
		if stuck = running.Stuck; running.Wanted != nil {
			wanted = max(wanted, *running.Wanted)
		}
	case running == nil || dryRun:
	case running.SilentSeconds > 0:
		troubles = append(troubles, trouble(troubleSilent, "the plugin has sent no heartbeat for %s, so it may have died; see the agent's log, and restart the agent", running.silence()))
	default:
		troubles = append(troubles, trouble(troubleStopped, "no plugin has written the record since one stopped at %s", moment(running.Stopped)))
	}
	troubles = append(troubles, stuckTroubles(s, stuck, now)...)
	if s.Count < wanted && s.Hold.MayLaunch() && !dryRun {
		troubles = append(troubles, trouble(troubleShort, "the count is %d, and should be %d", s.Count, wanted))
	}
	var sick, blocked []string
	for _, m := range s.Servers {
		if m.Phase == state.Unhealthy || m.Phase == state.Failed {
			sick = append(sick, m.Name)
		}
	}
	if len(sick) > 0 {
		troubles = append(troubles, trouble(troubleUnhealthy, "%s", lists.Abridge(sick, mostNames)))
	}
	for _, m := range decide.BlockedRequests(s.Pool, s.replacing) {
		blocked = append(blocked, m.Name)
	}
	// Without the work there is no plan to judge by.
	if len(blocked) > 0 && s.seesWork {
		troubles = append(troubles, trouble(troubleBlocked, "what was asked for %s cannot go on", lists.Abridge(blocked, mostNames)))
	}
	return append(troubles, keptTroubles(p, s, stuck, blocked)...)
}

// keptTroubles leaves out what the record or the blocked requests have said.
func keptTroubles(p *policy, s poolLook, stuck []record.Obstacle, blocked []string) (troubles []troubleView) {
	hindered := slices.DeleteFunc(decide.Hindered(s.Pool, s.replacing, p.Max), func(h state.PassedOver) bool {
		names := func(o record.Obstacle) bool { return strings.Contains(o.Why, h.Name+": "+h.Why) }
		return slices.Contains(blocked, h.Name) || slices.ContainsFunc(stuck, names)
	})
	if len(hindered) > 0 {
		troubles = append(troubles, trouble(troubleKept, "the work keeps what should go: %s", s.secrets.Clean(decide.Summarise(hindered))))
	}
	names := map[state.Phase][]string{}
	for _, m := range s.Servers {
		names[m.Phase] = append(names[m.Phase], m.Name)
	}
	if aside := names[state.SetAside]; len(aside) > 0 {
		troubles = append(troubles, trouble(troubleSetAside, "%s: dead, and still billed", lists.Abridge(aside, mostNames)))
	}
	if foreign := names[state.Foreign]; len(foreign) > 0 {
		troubles = append(troubles, trouble(troubleForeign, "%s: not shown to be this cluster's", lists.Abridge(foreign, mostNames)))
	}
	return troubles
}

func stuckTroubles(s poolLook, stuck []record.Obstacle, now time.Time) (troubles []troubleView) {
	for _, o := range stuck {
		t := trouble(troubleStuck, "%s, since %s: %s", o.What, moment(o.Since), o.Why)
		if o.What == string(report.Roll) && decide.ChangedSinceHalt(s.Pool) {
			t.Text += "; the policy, the template or the image has changed since, which ends the halt once the plugin sees it"
		} else if o.Until.After(now) {
			t.Text += "; it backs off until " + moment(o.Until)
		}
		troubles = append(troubles, t)
	}
	// The servers' marks show a halt even without a record.
	isRoll := func(o record.Obstacle) bool { return o.What == string(report.Roll) }
	if halt, _ := decide.HaltOf(s.Pool); halt.Why != "" && !slices.ContainsFunc(stuck, isRoll) {
		troubles = append(troubles, trouble(troubleStuck, "%s: %s", report.Roll, halt.Why))
	}
	return troubles
}
