package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
)

func TestStatusNamesAServiceThatNomadHasGivenUp(t *testing.T) {
	byDemand(t, func(t *testing.T, w *world) {
		w.nomad.AddNode(nomadsim.NodeSpec{Class: "static"})
		key := w.nomad.Submit(nomadsim.JobSpec{ID: "web", Resources: drain.Resources{MemoryMB: 5000}, ProgressDeadline: time.Minute}, 3, 0)
		time.Sleep(2 * time.Minute)
		text := w.run("status", "-strict").want(t, exitFailed, "stuck deployment: web.main", "nomad job scale", "web.main 2 progress_deadline")
		if strings.Contains(text.stdout, "No work waits") {
			t.Errorf("it says:\n%s", text.stdout)
		}
		got := decode[struct{ Pools []statusView }](t, w.run("status", "-json")).Pools[0].Demand.LeftOut
		if len(got) != 1 || got[0] != (leftOutView{"web.main", "default", "web", "main", 2, "progress_deadline"}) {
			t.Errorf("got %+v", got)
		}
		w.nomad.Rescale(key)
		w.run("status", "-strict").want(t, exitOK, "room on 2 new servers")
	})
}

func TestStatusWaitsForSlowJobsAndSaysHowManyItLacks(t *testing.T) {
	byDemand(t, func(t *testing.T, w *world) {
		for i := range 40 {
			w.submit(fmt.Sprint("job-", i), 1, 4000)
		}
		w.nomad.Wire().SetLatency(time.Second)
		demand := decode[struct{ Pools []statusView }](t, w.run("status", "-json")).Pools[0].Demand
		if len(demand.Waiting) != 40 || demand.UnreadJobs != 0 {
			t.Errorf("%d wait, and %d are unread", len(demand.Waiting), demand.UnreadJobs)
		}
		w.agent["status_timeout"] = "10s"
		w.run("status").want(t, exitOK, "waiting jobs that could not be read in time")
	})
}
