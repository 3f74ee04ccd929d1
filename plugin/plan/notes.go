package plan

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Note is something that the operator should know. Its text stays the same for as long as it is true.
type Note struct {
	Subject string // a server's or node's name
	Text    string
	Warning bool
}

// Notes returns what is amiss in the pool.
func (p *Pool) Notes() (notes []Note) {
	for _, node := range p.UnmatchedNodes {
		// One that has shut down is ready only until Nomad misses its heartbeats.
		if !SelfDrained(node) {
			notes = append(notes, Note{node.Name, "the node matches no server of the pool, and is left alone", true})
		}
	}
	for _, m := range p.Members {
		if p.lingers(m) {
			notes = append(notes, Note{m.Name, "its deletion has stalled, and it may still be billed; if that lasts, ask the cloud's operator", true})
		}
		if m.Phase == Failed && p.WhyUnsafe(m) != "" {
			notes = append(notes, Note{m.Name, "it is in error; it will not be removed, because " + p.WhyUnsafe(m), true})
		}
		if m.Phase == Foreign {
			notes = append(notes, Note{m.Name, "it is not counted, and is left alone: " + m.Detail, true})
		}
		if m.Phase == SetAside {
			why, _ := p.Objection(m, Repair)
			notes = append(notes, Note{m.Name, "it is not counted, and is still billed: " + cmp.Or(why, m.Detail), true})
		}
		if !m.Phase.Counted() {
			continue
		}
		if m.hasLiveNode() && !p.policy.Filter.Matches(m.Node) {
			notes = append(notes, Note{m.Name, m.misfitText() + "; fix the user data or the policy", true})
		}
		if m.Phase == Unhealthy {
			text := "unhealthy: " + m.Detail
			if doubt := p.WhyUnsafe(m); doubt != "" {
				text += "; it will not be removed, because " + doubt
			}
			notes = append(notes, Note{m.Name, text, true})
		}
		if len(m.Drift) > 0 {
			notes = append(notes, Note{m.Name, m.driftText(), false})
		}
	}
	return notes
}

func (m *Member) misfitText() string {
	return fmt.Sprintf("it joined with class %q, datacenter %q and node pool %q, which the policy does not name",
		m.Node.Class, m.Node.Datacenter, m.Node.NodePool)
}

func (m *Member) driftText() string {
	return "it differs from the policy in " + strings.Join(m.Drift, ", ")
}

// NotesOf makes a note of each text.
func NotesOf(prefix string, texts []string) []Note {
	notes := make([]Note, len(texts))
	for i, text := range texts {
		notes[i].Text = prefix + text
	}
	return notes
}

// Obstacles returns what holds the plan's replacing up.
func (p Plan) Obstacles() (notes []Note) {
	for _, hold := range p.Holds {
		notes = append(notes, Note{Text: hold, Warning: true})
	}
	for _, spared := range p.Spared {
		notes = append(notes, Note{Subject: spared.Name, Text: "it is not replaced, because " + spared.Why})
	}
	return notes
}

// DryRun puts the plan in the words of a dry run.
func (p Plan) DryRun() (notes []Note) {
	say := func(subject, format string, args ...any) {
		notes = append(notes, Note{Subject: subject, Text: "dry run: " + fmt.Sprintf(format, args...)})
	}
	for _, m := range p.TakeBack {
		say(m.Name, "would cancel its drain")
	}
	counts := map[string]int{}
	var kinds []string
	for _, placement := range p.Launch {
		kind := Describe(placement.Offer)
		if placement.Replaces != nil {
			say(placement.Replaces.Name, "would replace it with %s: %s", kind, placement.Why)
		} else if counts[kind]++; counts[kind] == 1 {
			kinds = append(kinds, kind)
		}
	}
	for _, kind := range kinds {
		say("", "would create %d × %s", counts[kind], kind)
	}
	for _, retirement := range p.Retire {
		say(retirement.Name, "would remove it: %s", retirement.Why)
	}
	for _, spared := range p.Spared {
		say(spared.Name, "would spare it: %s", spared.Why)
	}
	return notes
}

// DryRunTopUp says what min_size would have done.
func (p *Pool) DryRunTopUp() []Note {
	if !p.NeedsTopUp() {
		return nil
	}
	return []Note{{Text: fmt.Sprintf("dry run: would top the pool up from %d to min_size (%d)", p.Count, p.policy.MinSize)}}
}

// ClockNotes warns of a clock that is further ahead of ours, or behind, than matching allows for.
func ClockNotes(whose string, ahead time.Duration) []Note {
	if ahead.Abs() <= clockSkew {
		return nil
	}
	side := "ahead of"
	if ahead < 0 {
		side = "behind"
	}
	text := fmt.Sprintf("%s clock is about %s %s ours, so servers may be misjudged as old or unjoined; set the clocks right", whose, ahead.Abs().Round(time.Minute), side)
	return []Note{{Text: text, Warning: true}}
}
