package cli

import (
	"cmp"
	"flag"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// shortestID is as much of an ID as Nomad shows.
const shortestID = 8

type historyOptions struct {
	server string
	since  time.Duration
}

func historyFlags(flags *flag.FlagSet, o *options) {
	fileFlags(flags, o)
	flags.StringVar(&o.history.server, "server", "", "Take only what concerns the server or node with this `name` or ID")
	flags.Func("since", "Take only the events of this last `duration`, such as 12h or 7d", periodFlag(&o.history.since))
}

// showHistory asks only Nomad, so it needs no login to the cloud.
func (in *invocation) showHistory() int {
	events := []event.Event{}
	for _, t := range in.load() {
		events = append(events, in.historyOf(t)...)
	}
	slices.SortStableFunc(events, func(a, b event.Event) int { return a.Time.Compare(b.Time) })
	exitCode := in.exitCode(false)
	if in.json {
		return in.writeJSON(map[string]any{"events": events, "findings": in.findings.remarkable()}, exitCode)
	}
	in.printerTo(in.Stderr).findings(in.findings.remarkable())
	if out := in.printerTo(in.Stdout); len(events) > 0 {
		out.table(historyRows(events))
	} else if exitCode == exitOK {
		out.line(plain, "No such event is recorded. A pool keeps its last %d, and a dry run records none.", record.MaxEvents)
	}
	return exitCode
}

func (in *invocation) historyOf(t *target) (events []event.Event) {
	if t.agent == nil {
		return nil
	}
	nomad, err := in.nomadOf(t.agent)
	if t.failed(topicNomad, err) {
		return nil
	}
	defer nomad.Close()
	ctx, cancel := t.bounded()
	defer cancel()
	for _, p := range t.policies {
		if p.settings == nil {
			continue
		}
		stored, err := record.NewClient(nomad, t.agent.StatePath).Read(ctx, p.settings.Pool.Name)
		t.failed(topicRecord, err)
		for _, e := range in.history.pick(stored.Events(), time.Now()) {
			e.Pool, e.Why = p.settings.Pool.Name, in.secrets.Clean(e.Why)
			events = append(events, e)
		}
	}
	return events
}

func (o historyOptions) pick(events []event.Event, now time.Time) []event.Event {
	if o.server != "" {
		events = concerning(o.server, events)
	}
	return slices.DeleteFunc(events, func(e event.Event) bool { return o.since > 0 && now.Sub(e.Time) > o.since })
}

// concerning returns a server's events, with the agent's wish that led to each of its scale-ins.
func concerning(name string, events []event.Event) (picked []event.Event) {
	ids := map[string]bool{}
	hasID := func(id string) bool { return len(name) >= shortestID && strings.HasPrefix(id, name) }
	for _, e := range events {
		if e.ServerID != "" && (e.Node == name || hasID(e.ServerID) || hasID(e.NodeID)) {
			ids[e.ServerID] = true
		}
	}
	var wish event.Event
	for _, e := range events {
		switch {
		case e.Kind == event.Scaling:
			wish = e
		case e.Server == name || ids[e.ServerID]:
			first := !slices.ContainsFunc(picked, func(other event.Event) bool { return other.Kind == event.Draining })
			if e.Reason == string(state.ScaleIn) && (first || e.Kind == event.Draining) && wish.Kind != "" && !slices.Contains(picked, wish) {
				picked = append(picked, wish)
			}
			picked = append(picked, e)
		}
	}
	return picked
}

func historyRows(events []event.Event) [][]string {
	rows := [][]string{{"TIME (UTC)", "POOL", "EVENT", "SERVER", "NODE", "WHY"}}
	for _, e := range events {
		var by, offer string
		if e.By != "" {
			by = "by " + e.By
		}
		if e.Size != "" {
			offer = e.Size + " in " + cmp.Or(e.Zone, "any zone")
		}
		why := slices.DeleteFunc([]string{e.What, e.Reason, by, offer, e.Why}, func(part string) bool { return part == "" })
		rows = append(rows, []string{
			e.Time.UTC().Format(time.DateTime), e.Pool, string(e.Kind), orDash(e.Server),
			orDash(e.NodeID[:min(len(e.NodeID), shortestID)]), strings.Join(why, ": "),
		})
	}
	return rows
}
