package decide

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// NotesOn returns what is amiss in the pool.
func NotesOn(p *state.Pool) (notes []state.Note) {
	for _, node := range p.UnmatchedNodes {
		// One that has shut down is ready only until Nomad misses its heartbeats.
		if !state.SelfDrained(node) {
			notes = append(notes, warning(node.Name, "the node matches no server of the pool, and is left alone"))
		}
	}
	for _, s := range p.Servers {
		if lingers(p, s) {
			notes = append(notes, warning(s.Name, "its deletion has stalled, and it may still be billed; if that lasts, ask the cloud's operator"))
		}
		if s.Phase == state.Failed && WhyUnsafe(p, s) != "" {
			notes = append(notes, warning(s.Name, "it is in error; it will not be removed, because "+WhyUnsafe(p, s)))
		}
		if s.Phase == state.Foreign {
			notes = append(notes, warning(s.Name, "it is not counted, and is left alone: "+s.Detail))
		}
		if s.Phase == state.SetAside {
			why, _ := Objection(p, s, state.Repair)
			notes = append(notes, warning(s.Name, "it is not counted, and is still billed: "+cmp.Or(why, s.Detail)))
		}
		if !s.Phase.Counted() {
			continue
		}
		if s.HasLiveNode() && !p.Policy.Filter.Matches(s.Node) {
			notes = append(notes, warning(s.Name, misfitText(s)+"; fix the user data or the policy"))
		}
		if s.Phase == state.Unhealthy {
			text := "unhealthy: " + s.Detail
			if why := WhyUnsafe(p, s); why != "" {
				text += "; it will not be removed, because " + why
			}
			notes = append(notes, warning(s.Name, text))
		}
		if len(s.Drift) > 0 {
			notes = append(notes, state.Note{Subject: s.Name, Text: driftText(s)})
		}
	}
	return append(notes, budgetNotes(p)...)
}

func warning(subject, text string) state.Note {
	return state.Note{Subject: subject, Text: text, Warning: true}
}

func misfitText(s *state.Server) string {
	return fmt.Sprintf("it joined with class %q, datacenter %q and node pool %q, which the policy does not name",
		s.Node.Class, s.Node.Datacenter, s.Node.NodePool)
}

func driftText(s *state.Server) string {
	return "it differs from the policy in " + strings.Join(s.Drift, ", ")
}

// NotesOf makes a note of each text.
func NotesOf(prefix string, texts []string) []state.Note {
	notes := make([]state.Note, len(texts))
	for i, text := range texts {
		notes[i].Text = prefix + text
	}
	return notes
}

// Obstacles returns what holds the plan's replacing up.
func Obstacles(p state.Plan) (notes []state.Note) {
	for _, hold := range p.Delays {
		notes = append(notes, state.Note{Text: hold, Warning: true})
	}
	for _, spared := range p.PassedOver {
		notes = append(notes, state.Note{Subject: spared.Name, Text: "it is not replaced, because " + spared.Why})
	}
	return notes
}

// DryRunNotes puts the plan in the words of a dry run.
func DryRunNotes(p state.Plan) (notes []state.Note) {
	say := func(subject, format string, args ...any) {
		notes = append(notes, state.Note{Subject: subject, Text: "dry run: " + fmt.Sprintf(format, args...)})
	}
	for _, s := range p.TakeBack {
		say(s.Name, "would cancel its drain")
	}
	counts := map[string]int{}
	var kinds []string
	for _, launch := range p.Launch {
		kind := Describe(launch.Offer)
		if launch.Replaces != nil {
			say(launch.Replaces.Name, "would replace it with %s: %s", kind, launch.Why)
		} else if launch.Trade.New > 0 {
			say("", "would create %s %s", kind, launch.Why)
		} else if counts[kind]++; counts[kind] == 1 {
			kinds = append(kinds, kind)
		}
	}
	for _, kind := range kinds {
		say("", "would create %d × %s", counts[kind], kind)
	}
	for _, removal := range p.Remove {
		say(removal.Name, "would remove it: %s", removal.Why)
	}
	for _, spared := range p.PassedOver {
		say(spared.Name, "would spare it: %s", spared.Why)
	}
	return notes
}

// DryRunTopUp says what min_size would have done.
func DryRunTopUp(p *state.Pool) []state.Note {
	if !NeedsTopUp(p) {
		return nil
	}
	return []state.Note{{Text: fmt.Sprintf("dry run: would top the pool up from %d to min_size (%d)", p.Count, p.Policy.MinSize)}}
}

// ClockNotes warns of a clock that is further ahead of ours, or behind, than matching allows for.
func ClockNotes(whose string, ahead time.Duration) []state.Note {
	if ahead.Abs() <= state.ClockSkew {
		return nil
	}
	side := "ahead of"
	if ahead < 0 {
		side = "behind"
	}
	text := fmt.Sprintf("%s clock is about %s %s ours, so servers may be misjudged as old or unjoined; set the clocks right", whose, ahead.Abs().Round(time.Minute), side)
	return []state.Note{{Text: text, Warning: true}}
}

// Summarise groups servers by their reason, and stays short however many there are.
func Summarise(spared []state.PassedOver) string {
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
		parts = append(parts, fmt.Sprintf("%s: %s", lists.Abridge(names[why], mostNames), why))
	}
	if more := len(reasons) - mostReasons; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more reasons", more))
	}
	return strings.Join(parts, "; ")
}
