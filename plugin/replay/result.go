package replay

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// BriefWait is a few evaluations, and well under a boot. Work that waits for longer has waited for a server.
const BriefWait = 10 * time.Second

// Lease is a server's life, from its create until it is gone.
type Lease struct {
	Stretch
	Offer
}

// Tariff is how servers are billed.
type Tariff struct {
	// Period is the unit of time that is billed, or 0 for the time used.
	Period time.Duration
	// Unit is set where prices are missing. An hour of a server of this size then costs 1, and others in proportion.
	Unit Size
}

func (t Tariff) rate(o Offer) float64 {
	if t.Unit == (Size{}) {
		return o.Price
	}
	return (float64(o.MHz)/float64(t.Unit.MHz) + float64(o.MB)/float64(t.Unit.MB)) / 2
}

// Result is how one policy did.
type Result struct {
	Name string
	// Servers counts those that exist, and Spending is the price for an hour of those that are billed.
	Servers, Spending Series
	// End is when the last work ended. Nothing after it is counted, nor anything in the Gaps.
	End  time.Duration
	Gaps []Stretch
	// Waits holds that of each allocation, the shortest first.
	Waits         []time.Duration
	Moved, Bought int
}

// ResultOf sums the leases up. With a billing period, each is paid for until the end of its last.
func ResultOf(name string, leases []Lease, tariff Tariff, waits []time.Duration) Result {
	var servers, spending Series
	for _, l := range leases {
		paidUntil := l.Until
		if tariff.Period > 0 {
			paidUntil = l.From + tariff.Period*time.Duration(divideUp(int64(l.Until-l.From), int64(tariff.Period)))
		}
		servers = append(servers, Step{l.From, 1}, Step{l.Until, -1})
		spending = append(spending, Step{l.From, tariff.rate(l.Offer)}, Step{paidUntil, -tariff.rate(l.Offer)})
	}
	slices.Sort(waits)
	return Result{Name: name, Servers: summed(servers), Spending: summed(spending), Waits: waits, Bought: len(leases)}
}

// summed turns changes into the values that they lead to.
func summed(changes Series) (values Series) {
	slices.SortStableFunc(changes, func(a, b Step) int { return cmp.Compare(a.At, b.At) })
	sum := 0.0
	for i, change := range changes {
		sum += change.Value
		if i+1 == len(changes) || changes[i+1].At > change.At {
			values = append(values, Step{change.At, sum})
		}
	}
	return values
}

// ServerHours sums its Servers.
func (r Result) ServerHours() float64 { return r.total(r.Servers) }

// Cost sums its Spending.
func (r Result) Cost() float64 { return r.total(r.Spending) }

func (r Result) total(s Series) float64 {
	sum := s.Hours(r.End)
	for _, gap := range r.Gaps {
		sum -= s.Hours(gap.Until) - s.Hours(gap.From)
	}
	return sum
}

// Wait returns a percentile, by the nearest rank.
func (r Result) Wait(percentile float64) time.Duration {
	if len(r.Waits) == 0 {
		return 0
	}
	return r.Waits[int(math.Ceil(percentile*float64(len(r.Waits))/100))-1]
}

// MeanWait is over all allocations.
func (r Result) MeanWait() time.Duration {
	seconds := 0.0
	for _, wait := range r.Waits {
		seconds += wait.Seconds()
	}
	return time.Duration(seconds / float64(max(len(r.Waits), 1)) * float64(time.Second))
}

// Waiting is the percentage of the allocations that waited for longer than BriefWait.
func (r Result) Waiting() float64 {
	within, _ := slices.BinarySearch(r.Waits, BriefWait+1)
	return 100 * float64(len(r.Waits)-within) / float64(max(len(r.Waits), 1))
}
