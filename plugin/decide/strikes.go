package decide

import (
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const (
	maxStrikes = 3
	// After maxStrikes, one more successor is tried after this long, doubling up to longestPause.
	firstRepairPause, firstRolloutPause, longestPause = 15 * time.Minute, time.Hour, 4 * time.Hour
)

func currentStrikes(p *state.Pool) cloud.Strikes {
	if strikes := state.StrikesOf(p); strikes.Count > 0 && strikes.Revision == p.Revision() {
		return strikes
	}
	return cloud.Strikes{}
}

// heldByStrikes says why failed successors hold up a replacement for this reason, or "".
func heldByStrikes(p *state.Pool, strikes cloud.Strikes, reason state.Reason) string {
	if !halts(strikes) {
		return ""
	}
	failures := failuresText(strikes)
	switch until := nextTry(strikes, reason); {
	case !until.After(p.Now):
		return ""
	case isRollout(reason):
		return "the rollout has halted, because " + failures + "; it tries one more at " + state.Clock(until) + ", or when the policy, the template or the image changes"
	default:
		return "replacing backs off until " + state.Clock(until) + ", because " + failures + "; check the image and the user data"
	}
}

func haltedByWork(p *state.Pool, reason state.Reason) bool {
	strikes := currentStrikes(p)
	return strikes.Work && heldByStrikes(p, strikes, reason) != ""
}

// strikeChores keeps the record on one server, and none that is out of date on any.
func strikeChores(p *state.Pool) map[*state.Server]cloud.Strikes {
	if p.Recipe == nil {
		return nil
	}
	current := currentStrikes(p)
	wanted := map[*state.Server]cloud.Strikes{}
	var keeper *state.Server
	stored := current.Count == 0
	for _, s := range p.Servers {
		switch has := s.Marks.Strikes; {
		case s.Phase == state.Foreign:
		case has.Count == current.Count && has.Work == current.Work && has.At.Equal(current.At) && has.Revision == current.Revision:
			stored = stored || s.Phase.Counted()
		case has.Count > 0:
			wanted[s] = current
			stored = stored || markable(s)
		}
		if keeper == nil && markable(s) {
			keeper = s
		}
	}
	if !stored && keeper != nil {
		wanted[keeper] = current
	}
	return wanted
}
