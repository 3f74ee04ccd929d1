package demand

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

const (
	// refusalTime is how long a purchase may be unmet before unneeded servers make way for it.
	refusalTime = time.Minute
	// A server that is billed by the period may begin to leave this long before the next, or a quarter of a short period.
	// A swap has a boot to wait for as well.
	releaseLead, swapLead = 5 * time.Minute, 10 * time.Minute
)

// Answer is what one pool's work needs.
type Answer struct {
	Wanted int
	// Orders describes the servers to add.
	Orders []plan.Order
	// Due holds the IDs of the servers that have been unneeded for long enough.
	Due map[string]bool
	// Swaps holds the cheaper size for each server whose swap is due, by its ID.
	Swaps map[string]string
}

// AnswerFor returns the pool's count plus the servers to add, or else less those that can go. Once a purchase has been
// unmet for long enough, as at the policy's max or a quota, unneeded servers make way for it.
func AnswerFor(pool Pool, purchase Purchase, swaps map[string]Swap, unmet, now time.Time) Answer {
	count, settings := pool.Survey.Count, pool.Policy.Demand
	answer := Answer{Orders: purchase.Orders[pool.Policy.Pool.Name], Due: map[string]bool{}, Swaps: map[string]string{}}
	mayShrink := count > pool.Survey.Floor(0)
	makesWay := len(answer.Orders) > 0 && !unmet.IsZero() && now.Sub(unmet) > refusalTime && mayShrink
	for id, since := range pool.Unneeded {
		if now.Sub(since) >= settings.ScaleInAfter && (makesWay || !paidFor(pool.Survey.Member(id), settings.BillingPeriod, releaseLead, now)) {
			answer.Due[id] = true
		}
	}
	for id, swap := range swaps {
		// A release saves more. The swap's time runs on meanwhile, or a server that is unneeded now and then would get neither.
		// It yields only at the second answer. Otherwise: the server is needed for one query, its swap falls due, and the
		// next query withdraws that before the replacement has read it.
		since, unneeded := pool.Unneeded[id]
		released := unneeded && mayShrink && (since.Before(now) || answer.Due[id])
		if !released && now.Sub(swap.Since) >= settings.ScaleInAfter && !paidFor(pool.Survey.Member(id), settings.BillingPeriod, swapLead, now) {
			answer.Swaps[id] = swap.Size
		}
	}
	if answer.Wanted = count + len(answer.Orders); len(answer.Orders) == 0 || makesWay && len(answer.Due) > 0 {
		answer.Wanted = count - len(answer.Due)
	}
	answer.Wanted = pool.Survey.Floor(answer.Wanted)
	return answer
}

// paidFor is true for a working server that has more than the lead left of a period that has been billed.
func paidFor(m *plan.Member, period, lead time.Duration, now time.Time) bool {
	if period == 0 || m.Phase != plan.Serving || m.Created.IsZero() {
		return false
	}
	return period-max(now.Sub(m.Created), 0)%period > min(lead, period/4)
}

// Allowance is the count that a Scale goes to, with what it may pick or must launch.
type Allowance struct {
	Count   int
	Release *plan.Release
	Orders  []plan.Order
}

// Allow judges a Scale. The agent asks for wanted, after it was told asked. What it wants beyond that is its own wish,
// such as its min or max. Within that, the fresh answer decides.
func Allow(count, wanted, asked int, fresh Answer) Allowance {
	allowed := Allowance{Count: wanted, Release: &plan.Release{Unneeded: fresh.Due}}
	switch {
	case wanted > count && wanted <= asked:
		allowed.Count = min(wanted, max(fresh.Wanted, count))
	case wanted < count && wanted >= asked:
		allowed.Count, allowed.Release.Only = max(wanted, min(fresh.Wanted, count)), true
	}
	allowed.Orders = fresh.Orders[:min(len(fresh.Orders), max(allowed.Count-count, 0))]
	return allowed
}

// Suspicion is what is remembered of a group that keeps waiting although it seems to have room.
type Suspicion struct {
	count                         int
	version                       uint64
	overlookedSince, untakenSince time.Time
	doubted                       bool
	refusals                      int
	refusedUntil                  time.Time
}

const firstRefusal, longestRefusal = 15 * time.Minute, 4 * time.Hour

// Apply returns the work with what is suspected of it. Once some of it has been placed, or its job has changed, nothing is.
func (s Suspicion) Apply(w Waiting, now time.Time) Waiting {
	if w.Count < s.count || w.Version != s.version {
		return w
	}
	w.Doubted = s.doubted
	if now.Before(s.refusedUntil) {
		w.Refused = fmt.Sprintf("an empty node that seemed to suit it did not take it, so no more are bought until %s; see `nomad job status`", plan.Clock(s.refusedUntil))
	}
	return w
}

// After returns the suspicion that follows from an outcome.
func (s Suspicion) After(o Outcome, now time.Time) Suspicion {
	if o.Count < s.count || o.Version != s.version {
		s = Suspicion{}
	}
	s.count, s.version = o.Count, o.Version
	since := func(holds bool, before time.Time) time.Time {
		switch {
		case !holds:
			return time.Time{}
		case before.IsZero():
			return now
		}
		return before
	}
	s.overlookedSince, s.untakenSince = since(o.Overlooked, s.overlookedSince), since(o.Untaken, s.untakenSince)
	s.doubted = s.doubted || o.Overlooked && now.Sub(s.overlookedSince) >= Grace
	if o.Untaken && now.Sub(s.untakenSince) >= Grace {
		s.refusedUntil = now.Add(min(firstRefusal<<min(s.refusals, 8), longestRefusal))
		s.refusals++
	}
	return s
}

// freeAmount is the part of a reason that changes as more is learnt of the nodes, which is no news.
var freeAmount = regexp.MustCompile(`, and at most -?\d+ are free`)

// Notes returns, once for each job and reason, the work that nothing is bought for.
func (p Purchase) Notes() (notes []plan.Note) {
	for _, o := range p.Outcomes {
		if o.Unplaceable > 0 && o.Kind != Draining && o.Kind != Replacing {
			notes = append(notes, plan.Note{Subject: o.Name(), Text: "no server is bought for it: " + freeAmount.ReplaceAllString(o.Why, ", which is too much"), Warning: true})
		}
	}
	return notes
}

// BoughtFor names the work behind a pool's purchase, the largest share first.
func (p Purchase) BoughtFor(pool string) []string {
	outcomes := slices.DeleteFunc(slices.Clone(p.Outcomes), func(o Outcome) bool { return o.Pool != pool || o.NewServers == 0 })
	slices.SortStableFunc(outcomes, func(a, b Outcome) int { return b.NewServers - a.NewServers })
	names := make([]string, len(outcomes))
	for i, o := range outcomes {
		names[i] = fmt.Sprintf("%s (%d)", o.Name(), o.Count-o.OnNodes-o.OnBooting)
		if o.Unplaceable == 0 && o.Why != "" {
			names[i] += ": " + o.Why
		}
	}
	return names
}

// Describe counts the orders by size, for people.
func Describe(orders []plan.Order) string {
	counts := map[string]int{}
	for _, order := range orders {
		counts[order.Sizes[0]]++
	}
	var parts []string
	for _, size := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d × %s", counts[size], size))
	}
	return strings.Join(parts, ", ")
}
