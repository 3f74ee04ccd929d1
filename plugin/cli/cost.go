package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// costView is what a pool with prices costs in an hour.
type costView struct {
	Now   totalView      `json:"now"`
	After totalView      `json:"after"`
	Sizes []sizeCostView `json:"sizes"`
	// Budgets is as of now.
	Budgets []budgetView `json:"budgets,omitempty"`
}

type totalView struct {
	// Hourly is nil if a server has no price. AtLeast is then all that is known.
	Hourly   *float64 `json:"hourly"`
	AtLeast  float64  `json:"at_least"`
	Unpriced int      `json:"unpriced_servers"`
}

type sizeCostView struct {
	Size  string   `json:"size"`
	Price *float64 `json:"price"`
	Now   int      `json:"now"`
	After int      `json:"after"`
}

// costView returns nil for a pool without prices.
func (s poolLook) costView(p *policy, changes ...state.Plan) *costView {
	if !p.settings.Priced() {
		return nil
	}
	if p.pricesErr != nil {
		p.add(levelWarning, topicPrices, "the cost leaves out the file's prices: %s", p.pricesErr)
	}
	now, after := decide.CostOf(s.Pool), decide.CostAfter(s.Pool, changes...)
	view := &costView{Now: totalOf(now), After: totalOf(after), Sizes: []sizeCostView{}, Budgets: s.budgetViews()}
	row := func(size decide.SizeCount) *sizeCostView {
		i := slices.IndexFunc(view.Sizes, func(v sizeCostView) bool { return v.Size == size.Size })
		if i < 0 {
			i, view.Sizes = len(view.Sizes), append(view.Sizes, sizeCostView{Size: size.Size})
		}
		if size.Priced {
			view.Sizes[i].Price = &size.Price
		}
		return &view.Sizes[i]
	}
	for _, size := range now {
		row(size).Now = size.Servers
	}
	for _, size := range after {
		row(size).After = size.Servers
	}
	slices.SortFunc(view.Sizes, func(a, b sizeCostView) int { return cmp.Compare(a.Size, b.Size) })
	return view
}

func totalOf(cost decide.Cost) totalView {
	priced, unpriced := cost.Hourly()
	total := totalView{AtLeast: state.Rounded(priced), Unpriced: unpriced}
	if unpriced == 0 {
		total.Hourly = &total.AtLeast
	}
	return total
}

func (t totalView) String() string {
	switch {
	case t.Unpriced == 0:
		return state.Amount(t.AtLeast)
	case t.AtLeast == 0:
		return fmt.Sprintf("unknown (%s with no price)", counted(t.Unpriced, "server"))
	}
	return fmt.Sprintf("at least %s (%s with no price)", state.Amount(t.AtLeast), counted(t.Unpriced, "server"))
}

func (v *costView) write(out printer) {
	if v == nil {
		return
	}
	heading := fmt.Sprintf("Cost per hour: %s now, %s after", v.Now, v.After)
	if len(v.Sizes) == 0 {
		out.gap()
		out.line(plain, "%s", heading)
	}
	var rows [][]string
	for _, size := range v.Sizes {
		price := "no price"
		if size.Price != nil {
			price = state.Amount(*size.Price)
		}
		rows = append(rows, []string{size.Size, price, strconv.Itoa(size.Now), strconv.Itoa(size.After)})
	}
	out.section(heading, []string{"SIZE", "EACH", "NOW", "AFTER"}, rows)
	for _, budget := range v.Budgets {
		budget.write(out)
	}
}
