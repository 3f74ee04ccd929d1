package decide

import (
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// budgetNotes names what keeps a budget from being applied. It does so before any launch is held up by it.
func budgetNotes(p *state.Pool) (notes []state.Note) {
	add := func(refusal *state.NoRoom) {
		if refusal == nil || refusal.Money != state.NoPrice {
			return
		}
		if note := warning(p.Name, refusal.Why); !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	for i := range p.Offers {
		for _, budget := range p.Limits.Budgets {
			if budget.Unknown != nil || !p.Offers[i].Priced {
				add(budget.Refusal(&p.Offers[i]))
				break
			}
		}
	}
	return notes
}
