package cli

import (
	"cmp"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// mostKept bounds the rows of the text. In a pool that is well packed, every server is kept.
const mostKept = 10

// keptView is a server that cannot go.
type keptView struct {
	Name   string      `json:"name"`
	ID     string      `json:"id"`
	Phase  state.Phase `json:"phase"`
	Rating string      `json:"rating"`
	Why    string      `json:"why"`
	Fix    string      `json:"fix"`
	// Hourly is nil if its size has no price, and for a foreign server, which is in no cost.
	Hourly *float64 `json:"hourly"`
	// Hindered is true if the policy or a person wants it gone now.
	Hindered bool `json:"hindered"`
}

// keptViews is never nil, so that JSON has a list.
func (s poolLook) keptViews(p *policy) []keptView {
	views := []keptView{}
	for _, stay := range decide.StaysOf(s.Pool, s.replacing, p.Max) {
		view := keptView{
			Name: stay.Name, ID: stay.ID, Phase: stay.Phase, Rating: stay.Rating.String(),
			Why: s.secrets.Clean(stay.Why), Fix: s.secrets.Clean(stay.Fix), Hindered: stay.Hindered,
		}
		if price, priced := p.settings.Prices.Of(s.SizeName(stay.Server)); priced && stay.Billed() {
			view.Hourly = &price
		}
		views = append(views, view)
	}
	return views
}

func (v keptView) uncounted() bool { return v.Phase == state.SetAside || v.Phase == state.Foreign }

// keptRow is the servers that stay for one reason.
type keptRow struct {
	keptView
	names []string
	cost  decide.Cost
}

// keptRows puts the troubles first, and then what costs most.
func keptRows(kept []keptView) (rows []*keptRow) {
	byReason := map[keptView]*keptRow{}
	for _, server := range kept {
		reason := keptView{Rating: server.Rating, Why: server.Why, Fix: server.Fix, Hindered: server.Hindered}
		if server.uncounted() {
			reason.Phase = server.Phase
		}
		row := byReason[reason]
		if row == nil {
			row = &keptRow{keptView: reason}
			byReason[reason], rows = row, append(rows, row)
		}
		cost := decide.SizeCount{Servers: 1, Priced: server.Hourly != nil}
		if cost.Priced {
			cost.Price = *server.Hourly
		}
		row.names, row.cost = append(row.names, server.Name), append(row.cost, cost)
	}
	slices.SortStableFunc(rows, func(a, b *keptRow) int {
		return cmp.Or(cmp.Compare(a.calm(), b.calm()), cmp.Compare(totalOf(b.cost).AtLeast, totalOf(a.cost).AtLeast))
	})
	return rows
}

// calm is 0 for a trouble.
func (r keptRow) calm() int {
	if r.Hindered || r.uncounted() {
		return 0
	}
	return 1
}

func (r keptRow) cells() []string {
	hourly, why := "-", r.Why
	if total := totalOf(r.cost); total.Unpriced < len(r.names) {
		hourly = total.String()
	}
	switch r.Phase {
	case state.SetAside:
		why = "set aside, so not counted, but billed: " + why
	case state.Foreign:
		why = "foreign, so in neither the count nor the cost: " + why
	}
	return []string{lists.Abridge(r.names, mostAllocations), r.Rating, hourly, why + "; " + r.Fix}
}

func writeKept(out printer, kept []keptView) {
	var cells [][]string
	more := len(kept)
	rows := keptRows(kept)
	for _, row := range rows[:min(len(rows), mostKept)] {
		cells, more = append(cells, row.cells()), more-len(row.names)
	}
	out.section("Servers that cannot go:", []string{"SERVER", "RATING", "PER HOUR", "WHY, AND WHAT WOULD LET IT GO"}, cells)
	if more > 0 {
		out.line(plain, "  and %d more, which -json lists", more)
	}
}
