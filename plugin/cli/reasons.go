package cli

import (
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report"
)

// One reason may belong to a trouble, a request, a server that cannot go and the next replacements. JSON has it in each.
// The text gives it with the server that cannot go, or else with the request.

const seeKept = `see "Servers that cannot go"`

// shownReasons is the reason that the text gives for each server that cannot go, by its name.
type shownReasons map[string]string

func reasonsShown(kept []keptView) shownReasons {
	shown, rows := shownReasons{}, keptRows(kept)
	for _, row := range rows[:min(len(rows), mostKept)] {
		for _, name := range row.names {
			shown[name] = row.Why
		}
	}
	return shown
}

func (shown shownReasons) repeats(server, text string) bool {
	return shown[server] != "" && strings.Contains(text, shown[server])
}

// withReasonsOnce returns the view for the text, and leaves this one as it is.
func (v statusView) withReasonsOnce() statusView {
	shown := reasonsShown(v.Kept)
	v.Replacing = v.Replacing.without(shown, v.Requests)
	v.Requests, v.Troubles = slices.Clone(v.Requests), slices.Clone(v.Troubles)
	for i, r := range v.Requests {
		if why := v.hindrances[r.Name]; shown.repeats(r.Name, why) && strings.HasSuffix(r.Text, why) {
			v.Requests[i].Text = "its work keeps it; " + seeKept
		}
	}
	for i, t := range v.Troubles {
		// The record calls all upkeep replace.
		if rest, is := strings.CutPrefix(t.Text, string(report.Replace)+","); is && t.Kind == troubleStuck {
			t.Text = v.upkeep + "," + rest
		}
		whole, short := t.Text, ""
		if t.Kind == troubleStuck {
			short = " cannot go"
		}
		for name, why := range v.hindrances {
			if shown.repeats(name, why) {
				t.Text = strings.ReplaceAll(t.Text, ": "+why, short)
			}
		}
		if t.Text != whole {
			t.Text += "; " + seeKept
		}
		v.Troubles[i] = t
	}
	return v
}

// without leaves out the waits that the servers that cannot go, or the requests, explain.
func (v changeView) without(shown shownReasons, requests []requestView) changeView {
	v.Spared = slices.DeleteFunc(slices.Clone(v.Spared), func(s serverView) bool {
		asked := func(r requestView) bool { return r.ID == s.ID && strings.HasPrefix(r.Text, s.Why) }
		return shown.repeats(s.Name, s.Why) || slices.ContainsFunc(requests, asked)
	})
	v.Holds = slices.DeleteFunc(slices.Clone(v.Holds), func(hold string) bool {
		server, _, _ := strings.Cut(hold, " ")
		return shown.repeats(server, hold) || slices.ContainsFunc(requests, func(r requestView) bool { return strings.HasPrefix(r.Text, hold) })
	})
	return v
}
