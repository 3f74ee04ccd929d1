package cli

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin"
)

// followWork runs the plugin under an agent that keeps the count within these.
func (w *world) followWork(least, most int) *plugin.Plugin {
	w.keepRecords()
	running, policy := w.startPlugin(), maps.Clone(w.policy)
	go func() {
		for ; w.t.Context().Err() == nil; time.Sleep(2 * time.Second) {
			status, _ := running.Status(policy)
			wanted, err := running.Demand(policy["pool_name"])
			if count := int64(min(max(wanted, least), most)); err == nil && status.Ready && count != status.Count {
				running.Scale(sdk.ScalingAction{Count: count}, policy)
			}
		}
	}()
	return running
}

// why asks as a developer would, with no files and no login to the cloud.
func (w *world) why(args ...string) result {
	env := keys{"NOMAD_ADDR": w.nomad.Address()}
	return run(Env{Transport: w.network, Getenv: func(name string) string { return env[name] }}, append([]string{"why"}, args...)...)
}

func TestWhySaysWhatAJobGetsAndWhen(t *testing.T) {
	byDemand(t, func(t *testing.T, w *world) {
		w.why("web").want(t, exitFailed, "state_path")
		w.max = 2
		w.followWork(0, w.max)
		w.submit("web", 2, 3000)
		w.nomad.AddPeriodic(nomadsim.JobSpec{ID: "nightly"}, nomadsim.Periodic{Cron: "30 2 * * *", Count: 2})
		w.submit("giant", 1, 900_000)
		w.nomad.Submit(nomadsim.JobSpec{ID: "backup", Priority: 10, Meta: keys{drain.MetaMaxWait: "2h"}, Resources: drain.Resources{MemoryMB: 7000}}, 1, 0)
		time.Sleep(5 * time.Second)
		w.why("web").want(t, exitWaiting, "web.main: 2 allocations, waiting for", "Gets: room on 1 new server", "When: by about 00:03:")
		w.why("giant").want(t, exitWaiting, "nothing for 1", "900000 MB")
		w.why("backup").want(t, exitWaiting, "it needs room by 02:00:00 UTC, so nothing is bought before 01:56")
		w.why("backup", "-namespace", "other").want(t, exitOK, `No job "backup" waits`)
		w.why("default/backup.main").want(t, exitWaiting, "backup.main: 1 allocation")

		time.Sleep(time.Minute)
		w.why("web").want(t, exitOK, `No job "web" waits`)
		w.why("nightly").want(t, exitOK, "nightly.main: 2 allocations, to be launched at 2000-01-01 02:30:00 UTC", "room is made")
		for i := range 9 {
			w.submit(fmt.Sprintf("build/dispatch-%d-abcdef12", i), 1, 3000)
		}
		time.Sleep(time.Minute)
		for _, name := range []string{"build", "build/dispatch-8-abcdef12"} {
			w.why(name).want(t, exitWaiting, "build.main: 7 allocations", "a wait for 4 servers, since the agent holds the pool at 2")
		}
		if text := w.act("", "status").want(t, exitOK, "build.main blocked 7", "since the policy's max is reached").stdout; strings.Contains(text, "dispatch-8-abcdef12.main") {
			t.Errorf("a dispatch has a row of its own:\n%s", text)
		}
	})
}

func TestWhySaysWhatKeepsAServerAndWhenItGoes(t *testing.T) {
	byDemand(t, func(t *testing.T, w *world) {
		w.policy["scale_in_after"] = "5m"
		w.followWork(0, 5)
		w.submit("web", 1, 3000)
		time.Sleep(time.Minute)
		name := w.cloud.Machines()[0].Name
		w.why(name).want(t, exitOK, "of the pool workers", "Bought for: web.main", "Stays:", "web")

		w.nomad.StopJob(drain.JobKey{Namespace: "default", ID: "web"})
		time.Sleep(30 * time.Second)
		goes := decode[whyView](t, w.why(name, "-json")).Servers[0].Goes
		w.why(name).want(t, exitOK, "Goes: at "+goes.Format(time.TimeOnly))
		w.act("", "status").want(t, exitOK, "BOUGHT FOR NEXT", "web.main goes at "+goes.Format(time.TimeOnly))
		time.Sleep(time.Until(goes) - 2*time.Second)
		if node, _ := w.nomad.Node(decode[whyView](t, w.why(name, "-json")).Servers[0].NodeID); !node.Eligible {
			t.Error("it has gone before its time")
		}
		time.Sleep(time.Minute)
		w.why(name).want(t, exitOK, "Bought for: web.main", "Removed: at", "scale-in")
	})
}

func TestWhySaysThatBatchWorkDoesNotMove(t *testing.T) {
	byDemand(t, func(t *testing.T, w *world) {
		w.followWork(0, 5)
		w.nomad.Submit(nomadsim.JobSpec{ID: "render", Type: nomadsim.Batch, Resources: drain.Resources{MemoryMB: 3000}}, 1, time.Hour)
		time.Sleep(2 * time.Minute)
		w.why(w.cloud.Machines()[0].Name).want(t, exitOK, "Stays: it runs batch work, which is left to end", "render")
	})
}

func TestWhySaysThatANodeWithBatchWorkIsOnlyClosed(t *testing.T) {
	byDemand(t, func(t *testing.T, w *world) {
		w.policy["scale_in_after"] = "5m"
		w.followWork(0, 5)
		w.nomad.Submit(nomadsim.JobSpec{ID: "large", Type: nomadsim.Batch, Resources: drain.Resources{MemoryMB: 6000}}, 2, 2*time.Minute)
		time.Sleep(time.Minute)
		w.nomad.Submit(nomadsim.JobSpec{ID: "render", Type: nomadsim.Batch, Resources: drain.Resources{MemoryMB: 1500}}, 2, time.Hour)
		time.Sleep(3 * time.Minute)
		answers := func() (text string) {
			for _, machine := range w.cloud.Machines() {
				text += w.why(machine.Name).want(t, exitOK).stdout
			}
			return text
		}
		if text := answers(); !strings.Contains(text, "Closes: at") || strings.Contains(text, "Goes:") {
			t.Errorf("before it is closed:\n%s", text)
		}
		w.act("", "status").want(t, exitOK, "closes at")
		time.Sleep(5 * time.Minute)
		if text := answers(); !strings.Contains(text, "Leaves: its node is closed, and waits for the batch work render") {
			t.Errorf("once it is closed:\n%s", text)
		}
	})
}

func TestWhySaysWhatARequestWaitsFor(t *testing.T) {
	byDemand(t, func(t *testing.T, w *world) {
		w.followWork(0, 1)
		w.submit("web", 1, 3000)
		time.Sleep(2 * time.Minute)
		name := w.cloud.Machines()[0].Name
		if text := w.act("", "retire", name, "-yes").want(t, exitOK, "the pool buys that room first").stdout; strings.Contains(text, "-force") {
			t.Errorf("it suggests an outage:\n%s", text)
		}
		time.Sleep(time.Minute)
		w.why(name).want(t, exitOK, "someone ran the command retire", "not retired yet", "web")
		w.act("", "status").want(t, exitOK, "stays: "+name+" is not retired yet, because")
	})
}

func TestWhyNamesTheAgentAsWhatHoldsAnUnneededServer(t *testing.T) {
	byDemand(t, func(t *testing.T, w *world) {
		w.policy["scale_in_after"] = "1m"
		w.followWork(1, 5)
		time.Sleep(3 * time.Minute)
		w.why(w.cloud.Machines()[0].Name).want(t, exitOK, "the agent does not lower the count", "other checks")
		if text := w.act("", "status").want(t, exitOK, "Unneeded, but kept", "the agent does not lower the count").stdout; strings.Contains(text, "and removed once") {
			t.Errorf("it is listed as about to go:\n%s", text)
		}

		w.ForgetRequests()
		time.Sleep(10 * time.Minute)
		for _, request := range w.nomad.Wire().Requests() {
			if request.Op == sim.OpPutVariable && strings.HasSuffix(request.Path, "~why") {
				t.Fatalf("a pool at rest has written its explanation again: %v", request)
			}
		}
	})
}

func TestForcedRetirePromisesNoRoom(t *testing.T) {
	byDemand(t, func(t *testing.T, w *world) {
		w.followWork(0, 5)
		w.submit("web", 1, 3000)
		time.Sleep(time.Minute)
		name := w.cloud.Machines()[0].Name
		for flag, want := range map[string]string{"-force=false": "that room is bought first", "-force": "The drain waits for no room"} {
			if got := w.act("n\n", "retire", flag, name); !strings.Contains(got.stdout, want) {
				t.Errorf("retire %s says %s", flag, got.stdout)
			}
		}
	})
}

func TestStatusSaysWhatAnEarlierProcessBoughtAServerFor(t *testing.T) {
	byDemand(t, func(t *testing.T, w *world) {
		w.policy["scale_in_after"] = "1h"
		w.submit("web", 1, 3000)
		earlier := w.followWork(0, 5)
		// That is too soon for its explanation to have the server.
		time.Sleep(5 * time.Second)
		earlier.Close()
		w.followWork(0, 5)
		time.Sleep(time.Minute)
		if servers := decode[struct{ Pools []statusView }](t, w.act("", "status", "-json")).Pools[0].Servers; len(servers) != 1 || !strings.Contains(servers[0].BoughtFor, "web.main") {
			t.Errorf("the servers are %+v", servers)
		}
	})
}
