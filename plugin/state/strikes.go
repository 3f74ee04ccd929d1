package state

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
)

// Verdict is how one successor turned out.
type Verdict struct {
	ServerID string
	Revision string // under which it was launched
	Failed   bool
	// Zone is set if the failure may be that zone's alone. A zone's failures count as one.
	Zone string
	// Work is true if the work that moved has decided it, by becoming healthy or not.
	Work bool
}

// VerdictOn judges a successor.
func VerdictOn(successor *cloud.Instance, failed bool) *Verdict {
	return &Verdict{ServerID: successor.ID, Revision: successor.Marks.Revision, Failed: failed}
}

// VerdictOfWork judges a successor by whether the work that left its predecessor became healthy.
func VerdictOfWork(successor *cloud.Instance, failed bool) *Verdict {
	verdict := VerdictOn(successor, failed)
	verdict.Work = true
	return verdict
}

// Revision changes with the policy, its image and its template. It is empty without a Recipe.
func (p *Pool) Revision() string {
	if p.Recipe == nil {
		return ""
	}
	var images []string
	for _, offer := range p.Recipe.Offers {
		images = append(images, offer.Traits.Image)
	}
	slices.Sort(images)
	sum := sha256.Sum256(fmt.Append(nil, p.Policy.Digest, p.Recipe.Template, slices.Compact(images)))
	return fmt.Sprintf("%x", sum[:6])
}

// StrikesOf returns the latest record of failed successors, from memory or from the servers' marks.
func StrikesOf(p *Pool) cloud.Strikes {
	latest := p.Memory.Strikes
	for _, s := range oldestFirst(lists.Filter(p.Listed, func(s *Server) bool { return !s.Marks.Strikes.At.IsZero() })) {
		if s.Marks.Strikes.At.After(latest.At) && s.Phase != Foreign {
			latest = s.Marks.Strikes
		}
	}
	if latest.Count == 0 || latest.Work {
		return latest
	}
	for _, s := range p.Servers {
		// A server that was launched since, and serves as the policy wants, shows that the cause has passed.
		if s.Phase == Serving && s.Marks.Launch != "" && !s.Marks.Succeeds() && s.Created.After(latest.At) &&
			p.Policy.Filter.Matches(s.Node) && len(s.Drift) == 0 && !s.Marks.Unattached {
			return cloud.Strikes{Revision: latest.Revision, At: s.Created.Truncate(time.Second).Add(time.Second)}
		}
	}
	return latest
}

// After returns the record of failed successors that follows from this verdict.
func (v Verdict) After(before cloud.Strikes, now time.Time) cloud.Strikes {
	if before.Work && before.Revision == v.Revision && !v.Failed && !v.Work {
		return before // that a server joins was never in doubt
	}
	// Marks hold whole seconds, and the latest record must win.
	next := cloud.Strikes{Revision: v.Revision, At: later(now.Truncate(time.Second), before.At.Add(time.Second))}
	if v.Failed {
		next.Count, next.Work = 1, v.Work
	}
	if v.Failed && before.Revision == v.Revision {
		next.Count, next.Work = next.Count+before.Count, next.Work || before.Work
	}
	return next
}
