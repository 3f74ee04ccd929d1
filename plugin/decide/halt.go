package decide

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// Halt is replacing that has stopped, because successors keep failing. The zero Halt is none.
type Halt struct {
	Why string
	// Until is when one more is tried.
	Until time.Time
}

// HaltOf lasts through each further try, until one succeeds or nothing is due. Without a Recipe it cannot be known.
func HaltOf(p *state.Pool) (halt Halt, known bool) {
	strikes := currentStrikes(p)
	if !halts(strikes) {
		return halt, p.Recipe != nil
	}
	var retries []time.Time
	for _, s := range p.Servers {
		if reason, _ := dueFor(p, s); reason != "" && s.Phase.Counted() {
			retries = append(retries, nextTry(strikes, reason))
		}
	}
	if len(retries) > 0 {
		halt.Why = failuresText(strikes) + "; check the image and the user data"
		halt.Until = slices.MinFunc(retries, time.Time.Compare)
	}
	return halt, true
}

// ChangedSinceHalt is true if the servers' marks show a halt under another policy, template or image than the pool's.
func ChangedSinceHalt(p *state.Pool) bool {
	strikes := state.StrikesOf(p)
	return p.Recipe != nil && halts(strikes) && strikes.Revision != p.Revision()
}

// halts is true at once if the work has failed, since each further try costs it a replica.
func halts(strikes cloud.Strikes) bool { return strikes.Count >= maxStrikes || strikes.Work }

func failuresText(strikes cloud.Strikes) string {
	if strikes.Work {
		return "the work that left a replaced server did not become healthy"
	}
	return fmt.Sprintf("%d successors in a row failed", strikes.Count)
}

// nextTry is when one more successor is launched for this reason, after a halt.
func nextTry(strikes cloud.Strikes, reason state.Reason) time.Time {
	pause := firstRepairPause
	if isRollout(reason) {
		pause = firstRolloutPause
	}
	earlierHalts := strikes.Count - maxStrikes
	if strikes.Work {
		earlierHalts = strikes.Count - 1
	}
	return strikes.At.Add(min(pause<<min(earlierHalts, 4), longestPause))
}

func isRollout(reason state.Reason) bool {
	return reason == state.Drifted || reason == state.Aged || reason == state.Cheaper
}
