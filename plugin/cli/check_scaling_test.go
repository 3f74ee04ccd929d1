package cli

import (
	"fmt"
	"testing"
)

func measuring(query string, target int) string {
	return fmt.Sprintf("query = %q\nstrategy \"target-value\" { target = %d }", query, target)
}

// The tests in e2e hold the verdicts that need no cluster against the real agent's.
func TestCheckFindsAQueryWithNoNodeToMeasure(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.check = measuring("percentage-allocated_cpu", 70)
		w.run("check", "-offline", "-strict").want(t, exitOK)
		w.run("check").want(t, exitOK, "warning scaling no live node has the class", "set min_size = 1", "0 errors, 1 warning.")
		w.min = 0
		w.run("check").want(t, exitOK, "warning scaling min is 0", "0 errors, 1 warning.")
		w.min, w.policy["min_size"] = 1, "1"
		w.run("check", "-strict").want(t, exitOK)

		delete(w.policy, "min_size")
		w.join(w.server("a", 0))
		w.run("check", "-strict").want(t, exitOK)
		w.check = measuring("node_percentage-allocated_cpu/wroker/class", 70)
		w.run("check", "-strict").want(t, exitFailed, `the node class "wroker", which no live node has`)
		w.check = measuring("percentage-allocated_cpu", 100)
		w.run("check", "-strict").want(t, exitFailed, "never grows the pool")
	})
}

func TestOnlyCheckMindsAPolicyThatCannotScale(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.check = measuring("percentage-allocated_mem", 70)
		w.run("check").want(t, exitFailed, "error scaling the policy can never scale")
		w.run("status").want(t, exitOK)
		w.run("plan", "-count", "1").want(t, exitOK)
	})
}
