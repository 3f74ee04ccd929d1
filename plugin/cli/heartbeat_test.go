package cli

import (
	"testing"
	"time"
)

func TestStrictStatusFailsWithinThreeMinutesOfThePluginsDeath(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.keepRecords()
		w.joined("worker-a")
		running := w.startPlugin()
		w.afterPlugin(10 * time.Minute)
		w.run("status", "-strict").want(t, exitOK, "count 1, ready")

		running.Close() // as a crash would
		w.afterPlugin(3 * time.Minute)
		w.run("status").want(t, exitOK, "The plugin has sent no heartbeat for 3m")
		w.run("status", "-strict").want(t, exitFailed, "silent the plugin has sent no heartbeat", "restart the agent")

		// A dry run sends none, so silence is no trouble, and the plugin before it no danger.
		w.policy["dry-run"] = "true"
		if got := w.run("status", "-strict").want(t, exitOK); got.stderr != "" {
			t.Errorf("a dry run gives %s", got.stderr)
		}
		delete(w.policy, "dry-run")
		w.act("", "pause", "-pool", "workers").want(t, exitOK, "no heartbeat", "none may be reading it")
	})
}
