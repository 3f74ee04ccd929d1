package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// The views are the JSON that docs/reference/cli.md promises, and the text is written from them too.
// Their sentences may quote the cloud or Nomad, and so are cleaned. Names and IDs stay exact, for programs to use.

// mostAllocations bounds those that the text names for one server.
const mostAllocations = 3

type poolView struct {
	Pool     string     `json:"pool"`
	Policy   string     `json:"policy"`
	Target   string     `json:"target"`
	Driver   string     `json:"driver"`
	DryRun   bool       `json:"dry_run"`
	Count    int        `json:"count"`
	Min      int        `json:"min"`
	Max      int        `json:"max"`
	Ready    bool       `json:"ready"`
	NotReady []string   `json:"not_ready"`
	Zones    []zoneView `json:"zones"`
	Notes    []noteView `json:"notes"`
	// Replacing is what the pool's worker does next, with no call from the agent.
	Replacing changeView `json:"replacing"`
	// Kept is the servers that cannot go.
	Kept []keptView `json:"kept"`
	// Demand is nil without size_by_demand, and in a plan for a count that was given.
	Demand *demandView `json:"demand,omitempty"`
	// Cost is nil without prices.
	Cost *costView `json:"cost,omitempty"`
	// Hold is nil unless the pool is paused or held empty.
	Hold *holdView `json:"hold,omitempty"`

	// acts is true if the record says that a plugin runs the pool, which a dry run never does.
	acts bool
	// upkeep is what Replacing does, for people.
	upkeep string
	// hindrances is what keeps each server that should go, by its name.
	hindrances map[string]string
}

type zoneView struct {
	Zone   string              `json:"zone"`
	Count  int                 `json:"count"`
	Phases map[state.Phase]int `json:"phases"`
}

type noteView struct {
	Subject string `json:"subject"`
	Text    string `json:"text"`
	Warning bool   `json:"warning"`
}

type serverView struct {
	Name        string      `json:"name"`
	ID          string      `json:"id"`
	Zone        string      `json:"zone"`
	Size        string      `json:"size"`
	Phase       state.Phase `json:"phase"`
	Detail      string      `json:"detail,omitempty"`
	State       string      `json:"state"`
	Created     time.Time   `json:"created,omitzero"`
	NodeID      string      `json:"node_id,omitempty"`
	NodeName    string      `json:"node_name,omitempty"`
	Allocations []string    `json:"allocations"` // nil if they could not be read
	Drift       []string    `json:"drift,omitempty"`
	Replaces    string      `json:"replaces,omitempty"`
	ReplacedBy  string      `json:"replaced_by,omitempty"`
	Why         string      `json:"why,omitempty"`
	Queued      bool        `json:"queued,omitempty"`
	WaitsFor    string      `json:"waits_for,omitempty"`
	Protected   bool        `json:"protected,omitempty"`
	// These are what the running plugin has said of it.
	BoughtFor string    `json:"bought_for,omitempty"`
	Keeps     string    `json:"keeps,omitempty"`
	Goes      time.Time `json:"goes,omitzero"`
	Leaving   bool      `json:"leaving,omitempty"`
	Closes    bool      `json:"closes,omitempty"`
}

type launchView struct {
	Zone     string `json:"zone"`
	Size     string `json:"size"`
	Count    int    `json:"count"`
	Replaces string `json:"replaces,omitempty"`
	Why      string `json:"why,omitempty"`
}

type changeView struct {
	TakeBack []serverView `json:"take_back"`
	Launch   []launchView `json:"launch"`
	Remove   []serverView `json:"remove"`
	SetAside []serverView `json:"set_aside"`
	Spared   []serverView `json:"spared"`
	Holds    []string     `json:"holds"`
}

func (s poolLook) poolView(p *policy) poolView {
	view := poolView{
		Pool: p.settings.Pool.Name, Policy: p.Name, Target: p.target.Name, Driver: p.target.Driver, DryRun: p.settings.DryRun,
		Count: s.Count, Min: p.Min, Max: p.Max, NotReady: s.cleaned(decide.NotReady(s.Pool)),
		Zones: s.zoneViews(), Notes: []noteView{}, Replacing: s.changeView(s.replacing),
	}
	view.upkeep, view.hindrances = s.upkeepText(), map[string]string{}
	for _, h := range decide.Hindered(s.Pool, s.replacing, p.Max) {
		view.hindrances[h.Name] = s.secrets.Clean(h.Why)
	}
	view.Ready, view.Hold = len(view.NotReady) == 0, newHoldView(s.Hold)
	for _, note := range decide.NotesOn(s.Pool) {
		note.Text = s.secrets.Clean(note.Text)
		view.Notes = append(view.Notes, noteView(note))
	}
	return view
}

// upkeepText says whether the servers that are due to go get successors.
func (s poolLook) upkeepText() string {
	retires, replaces := false, len(s.replacing.Launch) > 0
	for _, m := range s.Servers {
		next := s.intents[m.ID]
		planned := next.DelayedBy != "" || next.SetsAside || next.Removes || next.PassesOver
		asked := m.Asked == state.RetireAsked || m.Asked == state.EmptyAsked
		retires, replaces = retires || asked, replaces || !asked && (planned || m.Successor != nil || m.Outgoing)
	}
	switch {
	case retires && replaces:
		return "replace or retire"
	case retires:
		return "retire"
	}
	return "replace"
}

func (s poolLook) zoneViews() []zoneView {
	zones := map[string]zoneView{}
	for _, m := range s.Servers {
		zone, seen := zones[m.Zone]
		if !seen {
			zone = zoneView{Zone: m.Zone, Phases: map[state.Phase]int{}}
		}
		if zone.Phases[m.Phase]++; countsInZone(m) {
			zone.Count++
		}
		zones[m.Zone] = zone
	}
	views := slices.AppendSeq([]zoneView{}, maps.Values(zones))
	slices.SortFunc(views, func(a, b zoneView) int { return cmp.Compare(a.Zone, b.Zone) })
	return views
}

func (s poolLook) serverView(m *state.Server, why string) serverView {
	view := serverView{
		Name: m.Name, ID: m.ID, Zone: m.Zone, Size: s.SizeName(m), Phase: m.Phase, State: m.CloudState, Created: m.Created.UTC(),
		Detail: s.secrets.Clean(m.Detail), Drift: m.Drift, Why: s.secrets.Clean(why), Protected: m.Marks.Protected,
	}
	if m.Node != nil {
		view.NodeID, view.NodeName = m.Node.ID, m.Node.Name
	}
	if s.seesWork {
		view.Allocations = []string{}
		for _, allocation := range s.Allocations(m) {
			view.Allocations = append(view.Allocations, allocation.Name)
		}
		slices.Sort(view.Allocations)
	}
	if m.Predecessor != nil {
		view.Replaces = m.Predecessor.Name
	}
	if m.Successor != nil {
		view.ReplacedBy = m.Successor.Name
	}
	if m.Outgoing {
		view.ReplacedBy = decide.Names(m.Trade.New)
	} else if m.Trade != nil {
		view.Replaces = decide.Names(m.Trade.Old)
	}
	return view
}

func (s poolLook) changeView(change state.Plan) changeView {
	view := changeView{
		TakeBack: []serverView{}, Launch: []launchView{}, Remove: []serverView{}, SetAside: []serverView{}, Spared: []serverView{},
		Holds: s.cleaned(change.Delays),
	}
	for _, m := range change.TakeBack {
		view.TakeBack = append(view.TakeBack, s.serverView(m, ""))
	}
	launches := map[launchView]int{}
	for _, placement := range change.Launch {
		launch := launchView{Zone: placement.Offer.Zone, Size: placement.Offer.SizeName, Why: s.secrets.Clean(placement.Why)}
		if placement.Replaces != nil {
			launch.Replaces = placement.Replaces.Name
		}
		launches[launch]++
	}
	for launch, count := range launches {
		launch.Count = count
		view.Launch = append(view.Launch, launch)
	}
	slices.SortFunc(view.Launch, func(a, b launchView) int {
		return cmp.Or(cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Size, b.Size), cmp.Compare(a.Replaces, b.Replaces), cmp.Compare(a.Why, b.Why))
	})
	for _, removal := range change.Remove {
		server := s.serverView(removal.Server, removal.Why)
		server.Queued, server.WaitsFor = removal.Queued, s.secrets.Clean(removal.WaitsFor)
		view.Remove = append(view.Remove, server)
	}
	for _, m := range change.SetAside {
		why, _ := decide.Objection(s.Pool, m, state.Repair)
		view.SetAside = append(view.SetAside, s.serverView(m, why))
	}
	for _, spared := range change.PassedOver {
		view.Spared = append(view.Spared, s.serverView(spared.Server, spared.Why))
	}
	return view
}

// cleaned is never nil, so that JSON has a list.
func (s poolLook) cleaned(sentences []string) []string {
	safe := make([]string, len(sentences))
	for i, sentence := range sentences {
		safe[i] = s.secrets.Clean(sentence)
	}
	return safe
}

func (s serverView) node() string { return orDash(s.NodeID[:min(len(s.NodeID), 8)]) }

func (v poolView) writeHeading(out printer, state string) {
	if v.DryRun {
		state += "; dry-run is on in the file"
	}
	if v.DryRun && v.acts {
		state += ", but was off when the plugin last wrote"
	}
	out.line(bold, "Pool %s (%s, min %d, max %d): %s", v.Pool, v.Target, v.Min, v.Max, state)
	v.Hold.write(out)
}

// writeRemarks writes what status and plan share.
func (v poolView) writeRemarks(out printer, now time.Time) {
	writeKept(out, v.Kept)
	v.Cost.write(out)
	v.Demand.write(out, v.Pool, now)
	out.section("Not ready, so the agent waits:", nil, lines(v.NotReady))
	v.Replacing.write(out, "To "+v.upkeep+" servers, ")
	var notes [][]string
	explained := map[string]bool{}
	for _, server := range v.Kept {
		explained[server.Name] = server.uncounted()
	}
	for _, note := range v.Notes {
		if !explained[note.Subject] {
			notes = append(notes, []string{string(noteLevel(note.Warning)), note.Subject, note.Text})
		}
	}
	out.section("Notes:", nil, notes)
}

func (v changeView) write(out printer, prefix string) {
	var takeBack, launch, remove, setAside, spared [][]string
	for _, s := range v.TakeBack {
		takeBack = append(takeBack, []string{s.Name, orDash(s.Zone), s.node()})
	}
	for _, l := range v.Launch {
		why := l.Why
		if l.Replaces != "" {
			why = fmt.Sprintf("succeeds %s: %s", l.Replaces, l.Why)
		}
		launch = append(launch, []string{cmp.Or(l.Zone, "any zone"), fmt.Sprintf("%d × %s", l.Count, l.Size), why})
	}
	for i, s := range v.Remove {
		if s.WaitsFor != "" {
			s.Why += "; it waits, as " + s.WaitsFor
		} else if s.Queued {
			s.Why += "; waits for room under max_concurrent_drains"
		}
		remove = append(remove, []string{
			strconv.Itoa(i + 1), s.Name, orDash(s.Zone), s.node(), orDash(lists.Abridge(s.Allocations, mostAllocations)), s.Why,
		})
	}
	for _, s := range v.SetAside {
		setAside = append(setAside, []string{s.Name, orDash(s.Zone), s.Why})
	}
	for _, s := range v.Spared {
		spared = append(spared, []string{s.Name, orDash(s.Zone), s.Why})
	}
	heading := func(text string) string {
		if prefix == "" {
			return strings.ToUpper(text[:1]) + text[1:]
		}
		return prefix + text
	}
	out.section(heading("cancel our drains of:"), nil, takeBack)
	out.section(heading("launch:"), nil, launch)
	out.section(heading("remove, in this order:"), []string{"#", "SERVER", "ZONE", "NODE", "ALLOCATIONS", "WHY"}, remove)
	out.section(heading("set aside, to be counted no longer:"), nil, setAside)
	out.section(heading("spared:"), nil, spared)
	out.section(heading("on hold:"), nil, lines(v.Holds))
}

func lines(texts []string) (rows [][]string) {
	for _, text := range texts {
		rows = append(rows, []string{text})
	}
	return rows
}
