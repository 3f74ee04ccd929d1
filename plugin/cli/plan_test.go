package cli

import (
	"net/http"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestPlanToGrow(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		zones, size := w.cloud.Zones(), w.cloud.Sizes()[0]
		w.join(w.server("a", 0))
		w.join(w.server("b", 0))
		w.run("plan", "-count", "6").want(t, exitOK, "2 → 6", zones[1]+" 2 × "+size, zones[2]+" 2 × "+size, zones[0]+" 2 2", zones[1]+" 0 2")
		w.run("plan", "-count", "2").want(t, exitOK, "nothing to do")

		w.cloud.SetQuota(w.cloud.Quotas()[0], 3)
		type output struct {
			Plan struct {
				Count, Wanted, Short int
				Launch               []struct{ Count int }
			}
		}
		got := decode[output](t, w.run("plan", "-count", "6", "-json").want(t, exitWaiting, "quota of "+w.cloud.Quotas()[0])).Plan
		if got.Count != 2 || got.Wanted != 6 || got.Short != 3 || len(got.Launch) != 1 || got.Launch[0].Count != 1 {
			t.Errorf("got %+v", got)
		}

		w.policy[w.imageKey] += "x"
		w.run("plan", "-count", "3").want(t, exitFailed, "the nearest are")
		w.run("plan", "-count", "1").want(t, exitOK, "2 → 1", "drift and replacements are not shown")
	})
}

func TestPlanOutsideThePolicysBoundsSaysSo(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.min, w.max = 2, 3
		w.run("plan", "-count", "4").want(t, exitOK, "0 → 4", "warning plan -count is 4 and the policy's max is 3")
		w.run("plan", "-count", "4", "-json").want(t, exitOK, "the policy's max is 3")
		w.run("plan", "-count", "1").want(t, exitOK, "0 → 1", "note plan -count is 1 and the policy's min is 2")
		for _, count := range []string{"2", "3"} {
			if got := w.run("plan", "-count", count); got.stderr != "" {
				t.Errorf("-count %s gave %s", count, got.stderr)
			}
		}
	})
}

func TestPlanToShrink(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.join(w.server("busy", 0), "api", "db")
		w.join(w.server("light", 0), "cron")
		kept := w.server("kept", 1)
		w.join(kept)
		w.cloud.SetLabel(kept.ID, cloud.ProtectedMark, "true")
		w.unjoined("new", 2)
		w.policy["max_concurrent_drains"] = "1"

		type server struct {
			Name        string
			Allocations []string
			Queued      bool
		}
		type output struct {
			Plan struct{ Remove, Spared []server }
		}
		got := decode[output](t, w.run("plan", "-count", "1", "-json").want(t, exitOK)).Plan
		var order []string
		for _, s := range got.Remove {
			order = append(order, s.Name)
		}
		if !cmp.Equal(order, []string{"new", "light", "busy"}) || len(got.Remove[2].Allocations) != 2 || !got.Remove[2].Queued ||
			len(got.Spared) != 1 || got.Spared[0].Name != "kept" {
			t.Errorf("got %+v", got)
		}
		w.run("plan", "-count", "0").want(t, exitWaiting, "2 light", "cron", "least_busy", "max_concurrent_drains", "Spared: kept", "protected", "short by 1")

		w.policy["min_size"] = "3"
		w.run("plan", "-count", "0").want(t, exitOK, "4 → 3, as min_size")

		w.nomad.SetToken(nomadsim.Token{NoReadJob: true})
		w.run("plan", "-count", "3").want(t, exitFailed, "read-job")
	})
}

func TestStatus(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		zones := w.cloud.Zones()
		w.run("status").want(t, exitOK, "count 0, ready")

		serving := w.join(w.server("a", 0), "api", "db")
		held := w.join(w.server("b", 0))
		w.nomad.SetEligible(held, false)
		stopped := w.unjoined("c", 1)
		w.cloud.SetState(stopped.ID, cloud.Stopped)
		time.Sleep(90 * time.Minute)
		w.run("status").want(t, exitOK, "count 3, ready", "a "+zones[0]+" serving "+serving[:8]+" 2 1h30m",
			"held", "someone else made it ineligible", "c "+zones[1]+" unhealthy - 0", zones[0]+" 2 1 serving, 1 held")

		w.nomad.AddAllocation(nomadsim.AllocationSpec{Job: w.nomad.AddJob(nomadsim.JobSpec{ID: "long", Type: nomadsim.Batch}), NodeID: serving})
		w.nomad.Drain(serving, drain.Spec{Deadline: time.Hour})
		type output struct {
			Pools []struct {
				Ready    bool
				NotReady []string `json:"not_ready"`
				Servers  []struct {
					NodeID string `json:"node_id"`
				}
			}
		}
		got := decode[output](t, w.run("status", "-json").want(t, exitWaiting)).Pools[0]
		if got.Ready || !cmp.Equal(got.NotReady, []string{"a is draining"}) || len(got.Servers) != 3 {
			t.Errorf("got %+v", got)
		}

		w.nomad.SetToken(nomadsim.Token{NoReadJob: true})
		w.run("status").want(t, exitWaiting, "not ready", "a is draining", serving[:8]+" ?", "read-job")

		w.cloud.Wire().Intercept(func(sim.Request) sim.Fault { return sim.Fault{Status: http.StatusServiceUnavailable} })
		if got := w.run("status").want(t, exitFailed, "cannot list the pool"); got.stdout != "" {
			t.Errorf("a pool that cannot be listed shows as:\n%s", got.stdout)
		}
	})
}

func TestDriftReplacementsAndHoldsAreShown(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		kept := w.server("kept", 0)
		w.join(kept)
		w.cloud.SetLabel(kept.ID, cloud.ProtectedMark, "true")
		w.join(w.server("old", 1), "api")
		w.cloud.PublishImage()
		w.run("status").want(t, exitOK, "drift: image")

		w.policy["replace_on_drift"] = "true"
		for _, args := range [][]string{{"status"}, {"plan", "-count", "2"}} {
			w.policy["replace_window"] = "00:00-24:00"
			w.run(args[0], args[1:]...).want(t, exitOK, "succeeds old: it differs from the policy in image", "spared: kept")
			w.policy["replace_window"] = "12:00-13:00" // the fake clock starts at midnight
			w.run(args[0], args[1:]...).want(t, exitOK, "on hold:", "waits for replace_window")
		}
	})
}
