package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
)

// Proposal is a trade that has not begun: the work of the old servers is sure to fit the new ones, which cost less.
type Proposal struct {
	Old []Traded
	New []Place
	// Price is that of the new servers, and Saving what the old ones cost beyond that. Both are for an hour.
	Price, Saving float64
}

// Traded is an old server of a Proposal.
type Traded struct{ ID, Name, Size string }

// Change is by how much it changes the pool's count.
func (p *Proposal) Change() int { return len(p.New) - len(p.Old) }

// OldIDs is in the order of Old.
func (p *Proposal) OldIDs() (ids []string) {
	for _, old := range p.Old {
		ids = append(ids, old.ID)
	}
	return ids
}

// NewSizes has one name for each new server.
func (p *Proposal) NewSizes() (sizes []string) {
	for _, place := range p.New {
		sizes = append(sizes, place.Size)
	}
	return sizes
}

func (p *Proposal) String() string {
	var names, sizes []string
	for _, old := range p.Old {
		names, sizes = append(names, old.Name), append(sizes, old.Size)
	}
	return fmt.Sprintf("%s (%s) for %s, which saves %s an hour",
		CountSizes(sizes), lists.Abridge(names, 6), CountSizes(p.NewSizes()), strconv.FormatFloat(p.RoundedSaving(), 'f', -1, 64))
}

// RoundedSaving is without the noise that a sum of prices has.
func (p *Proposal) RoundedSaving() float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(p.Saving, 'g', 10, 64), 64)
	return rounded
}

// CountSizes says how many there are of each, such as "2 × large and 1 × small".
func CountSizes(sizes []string) string {
	counts := map[string]int{}
	for _, size := range sizes {
		counts[size]++
	}
	var parts []string
	for _, size := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d × %s", counts[size], size))
	}
	return strings.Join(parts, " and ")
}

// Trading is how far a pool has come with beginning its next trade. Its map must not be changed.
type Trading struct {
	// Ready is the proposal that may begin, or nil.
	Ready *Proposal
	// Allowed is the counts that the agent's Scale of AllowedAt has shown to be within its min and max.
	Allowed   CountRange
	AllowedAt time.Time
	// Trying names the kind of trade that has had its turn since TryingSince, or is empty.
	Trying      string
	TryingSince time.Time
	// PassedOver holds until when each kind that did not begin in its turn leaves that to the others.
	PassedOver map[string]time.Time
}

// Try returns the state in which this kind has its turn.
func (t Trading) Try(kind string, now time.Time) Trading {
	if t.Trying != kind {
		t.TryingSince = time.Time{}
	}
	t.Trying, t.TryingSince = kind, cmp.Or(t.TryingSince, now)
	return t
}

// PassOver returns the state in which this kind has no turn until then.
func (t Trading) PassOver(kind string, now, until time.Time) Trading {
	passed := map[string]time.Time{kind: until}
	for other, its := range t.PassedOver {
		if other != kind && its.After(now) {
			passed[other] = its
		}
	}
	t.PassedOver = passed
	return t
}
