package demand

import (
	"cmp"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// Unneeded returns since when each server has been one that the pool can do without, together with the others: it is
// empty, or its services are sure to fit elsewhere, with the headroom left. The pool has the last result, and its
// survey must have the cluster's Work.
func Unneeded(cluster Cluster, pool Pool, others []Supply, purchase Purchase, now time.Time) map[string]time.Time {
	earlier := pool.Unneeded
	// Work that is about to be placed could take the room that our movers count on.
	unsettled := slices.ContainsFunc(purchase.Outcomes, func(o Outcome) bool { return o.Kind == Blocked && o.OnNodes > 0 })
	survey := pool.Survey
	candidates := slices.DeleteFunc(slices.Clone(survey.Members), func(m *plan.Member) bool {
		if !m.Phase.Counted() || m.Phase == plan.Booting || m.Predecessor != nil || m.Successor != nil || purchase.Needed[m.ID] {
			return true
		}
		objection, _ := survey.Objection(m, plan.ScaleIn)
		return objection != "" || survey.Harm(m, plan.ScaleIn) != "" || unsettled && !plan.Idle(survey.Allocations(m))
	})
	if len(candidates) == 0 {
		return nil
	}
	sortCandidates(pool, candidates, now)
	room, spreads, departures := roomFor(cluster, pool, others), plan.NewSpreads(cluster.Nodes, cluster.Work), survey.NewDepartures()
	unneeded := map[string]time.Time{}
	for _, m := range candidates {
		if m.Node != nil && m.Node.Alive() {
			if spreads.LastOfItsValue(m.Node) != "" || departures.Gathers(m.Node) != "" || room.Remove(m.Node.ID) != nil {
				continue
			}
			departures.Add(m.Node)
			spreads.Remove(m.Node)
		}
		unneeded[m.ID] = cmp.Or(earlier[m.ID], now)
	}
	return unneeded
}

// sortCandidates puts first what moves the least work. Among those with work, the ones that were unneeded before stay
// so: otherwise two could take turns, and neither would ever be due.
func sortCandidates(pool Pool, candidates []*plan.Member, now time.Time) {
	survey, earlier := pool.Survey, pool.Unneeded
	moved, price := map[*plan.Member]int64{}, map[*plan.Member]float64{}
	for _, m := range candidates {
		offer, _ := survey.OfferOf(m)
		price[m], _ = pool.Policy.Prices.Of(offer.SizeName)
		for _, a := range survey.Allocations(m) {
			if !a.System {
				moved[m] += 1 + a.Resources.MemoryMB
			}
		}
	}
	slices.Reverse(candidates) // the newest first
	slices.SortStableFunc(candidates, func(a, b *plan.Member) int {
		return cmp.Or(
			cmp.Compare(min(moved[a], 1), min(moved[b], 1)),
			cmp.Or(earlier[a.ID], now).Compare(cmp.Or(earlier[b.ID], now)),
			cmp.Compare(price[b], price[a]),
			cmp.Compare(moved[a], moved[b]),
		)
	})
}
