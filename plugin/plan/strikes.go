package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

const (
	maxStrikes = 3
	// After maxStrikes, one more successor is tried after this long, doubling up to longestPause.
	firstRepairPause, firstRolloutPause, longestPause = 15 * time.Minute, time.Hour, 4 * time.Hour
)

// Revision changes with the policy, its image and its template. It is empty without a Recipe.
func (p *Pool) Revision() string {
	if p.recipe == nil {
		return ""
	}
	var images []string
	for _, offer := range p.recipe.Offers {
		images = append(images, offer.Traits.Image)
	}
	slices.Sort(images)
	sum := sha256.Sum256(fmt.Append(nil, p.policy.Digest, p.recipe.Template, slices.Compact(images)))
	return fmt.Sprintf("%x", sum[:6])
}

// Strikes returns the latest record of failed successors, from memory or from the servers' marks.
func (p *Pool) Strikes() cloud.Strikes {
	latest := p.memory.Strikes
	for _, m := range p.Members {
		if m.Marks.Strikes.At.After(latest.At) && m.Phase != Foreign {
			latest = m.Marks.Strikes
		}
	}
	for _, m := range p.Members {
		// A server that was launched since, and serves as the policy wants, shows that the cause has passed.
		if latest.Count > 0 && !latest.Work && m.Phase == Serving && m.Marks.Launch != "" && m.Marks.Replaces == "" && m.Created.After(latest.At) &&
			p.policy.Filter.Matches(m.Node) && len(m.Drift) == 0 && !m.Marks.Unattached {
			return cloud.Strikes{Revision: latest.Revision, At: m.Created.Truncate(time.Second).Add(time.Second)}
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

func (p *Pool) currentStrikes() cloud.Strikes {
	if strikes := p.Strikes(); strikes.Count > 0 && strikes.Revision == p.Revision() {
		return strikes
	}
	return cloud.Strikes{}
}

// heldByStrikes says why failed successors hold up a replacement for this reason, or "".
func (p *Pool) heldByStrikes(strikes cloud.Strikes, reason Reason) string {
	if !halts(strikes) {
		return ""
	}
	failures := failuresText(strikes)
	switch until := nextTry(strikes, reason); {
	case !until.After(p.now):
		return ""
	case isRollout(reason):
		return "the rollout has halted, because " + failures + "; it tries one more at " + Clock(until) + ", or when the policy or the image changes"
	default:
		return "replacing backs off until " + Clock(until) + ", because " + failures + "; check the image and the user data"
	}
}

func (p *Pool) haltedByWork(reason Reason) bool {
	strikes := p.currentStrikes()
	return strikes.Work && p.heldByStrikes(strikes, reason) != ""
}

// strikeChores keeps the record on one server, and none that is out of date on any.
func (p *Pool) strikeChores() map[*Member]cloud.Strikes {
	if p.recipe == nil {
		return nil
	}
	current := p.currentStrikes()
	wanted := map[*Member]cloud.Strikes{}
	var keeper *Member
	stored := current.Count == 0
	for _, m := range p.Members {
		switch has := m.Marks.Strikes; {
		case m.Phase == Foreign:
		case has.Count == current.Count && has.Work == current.Work && has.At.Equal(current.At) && has.Revision == current.Revision:
			stored = stored || m.Phase.Counted()
		case has.Count > 0:
			wanted[m] = current
			stored = stored || markable(m)
		}
		if keeper == nil && markable(m) {
			keeper = m
		}
	}
	if !stored && keeper != nil {
		wanted[keeper] = current
	}
	return wanted
}
