package plan

import "fmt"

// Resize is what a wanted count asks of a pool.
type Resize struct {
	// To is the wanted count, or min_size if that is more.
	From, To int
	wanted   int
}

// Resize says which way a Scale to the wanted count goes.
func (p *Pool) Resize(wanted int) Resize {
	return Resize{From: p.Count, To: p.Floor(wanted), wanted: wanted}
}

// Grows reports whether servers are missing.
func (r Resize) Grows() bool { return r.To > r.From }

// Shrinks reports whether there are too many servers.
func (r Resize) Shrinks() bool { return r.To < r.From }

// WhyUnchanged explains a Resize that neither grows nor shrinks.
func (r Resize) WhyUnchanged() string {
	if r.wanted < r.From {
		return fmt.Sprintf("min_size holds the pool at %d", r.From)
	}
	return fmt.Sprintf("the pool already has %d servers", r.From)
}

// MustLaunch reports whether a Scale to the wanted count needs new servers, after it has taken our own drains back.
func (p *Pool) MustLaunch(wanted int) bool {
	return p.Resize(wanted).Grows() && len(p.Scale(wanted).Unfilled) > 0
}
