package cli

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
)

// afterPlugin lets the running plugin work, and forgets its writes, which run would take for the command's.
func (w *world) afterPlugin(d time.Duration) {
	time.Sleep(d)
	w.cloud.Wire().Reset()
	w.nomad.Wire().Reset()
}

func (w *world) editRecord(edit func(*record.Record)) {
	client, err := drain.New(w.nomad.Config())
	if err == nil {
		err = record.NewClient(client, "pools").Update(w.t.Context(), "workers", func(r *record.Record) error { edit(r); return nil })
	}
	if err != nil {
		w.t.Fatal(err)
	}
	w.afterPlugin(0)
}

func TestHistoryFindsAServerThatIsGoneByAnyOfItsNames(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.keepRecords()
		w.run("history").want(t, exitOK, "No such event")
		now := time.Now()
		w.editRecord(func(r *record.Record) {
			gone := event.Event{Server: "worker-a", ServerID: "11111111-a", Node: "host-a", NodeID: "22222222-a", Reason: "scale-in", Why: "least busy"}
			at := func(hoursAgo int, kind event.Kind, e event.Event) {
				e.Time, e.Kind = now.Add(-time.Duration(hoursAgo)*time.Hour), kind
				r.Add(e)
			}
			at(9, event.Scaling, event.Event{Why: "the agent wants 2"})
			at(8, event.Created, event.Event{Server: gone.Server, ServerID: gone.ServerID, Size: "small", Zone: "az1"})
			at(7, event.Created, event.Event{Server: "worker-b", ServerID: "33333333-b", Why: "\x1b[2J" + planted + "-token"})
			at(6, event.Scaling, event.Event{Why: "the agent wants 1"})
			at(5, event.Draining, gone)
			at(4, event.Scaling, event.Event{Why: "the agent wants 0"})
			at(3, event.Removed, gone)
			at(2, "of-a-later-release", event.Event{By: "ann"})
		})
		w.agent[w.secretKey] = ""
		w.run("history").want(t, exitOK, "created worker-a - small in az1", "removed worker-a 22222222 scale-in: least busy", "of-a-later-release - - by ann")
		for flags, want := range map[string]string{
			"-server worker-a":           "created, the agent wants 1, draining, removed",
			"-server host-a":             "created, the agent wants 1, draining, removed",
			"-server 11111111":           "created, the agent wants 1, draining, removed",
			"-server 22222222 -since 4h": "removed",
			"-server 1":                  "",
		} {
			var got []string
			for _, e := range decode[struct{ Events []event.Event }](t, w.run("history", strings.Fields("-json "+flags)...)).Events {
				got = append(got, map[bool]string{true: e.Why, false: string(e.Kind)}[e.Kind == event.Scaling])
			}
			if strings.Join(got, ", ") != want {
				t.Errorf("%s gives %q, want %q", flags, got, want)
			}
		}
		w.run("history", "-since", "yesterday").want(t, exitUsage, "a number and a unit")
		w.run("history", "-since", "7d").want(t, exitOK, "created worker-a")
	})
}

func TestWhatNeedsTheRecordSaysWhatToAdd(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.joined("worker-a")
		w.run("history").want(t, exitFailed, "add state_path")
		w.run("status", "-strict").want(t, exitOK, "add state_path")

		w.keepRecords()
		w.run("status", "-strict").want(t, exitOK, "no plugin has written pools/workers")
		w.nomad.SetToken(nomadsim.Token{NoVariables: true})
		const rule = `variables { path "pools/*" { capabilities = ["read", "write"] } }`
		w.run("history").want(t, exitFailed, rule)
		w.run("check").want(t, exitFailed, rule)
		w.run("status").want(t, exitOK, rule)
		w.run("status", "-strict").want(t, exitFailed, "cannot be read, so it may be stuck")
	})
}

func TestStatusShowsAPoolThatIsStuckOnItsQuota(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.keepRecords()
		w.policy["min_size"] = "2"
		w.cloud.SetQuota(w.cloud.Quotas()[0], 1)
		w.startPlugin()
		w.afterPlugin(2*time.Minute + time.Second)
		w.run("status").want(t, exitOK, "count 1, ready", "The plugin wants 2", "stuck scale-out, since", "has run out", "backs off until",
			"short the count is 1, and should be 2")
		type pool struct{ Running runningView }
		got := decode[struct{ Pools []pool }](t, w.run("status", "-strict", "-json").want(t, exitFailed)).Pools[0].Running
		if !got.SamePolicy || len(got.Stuck) != 1 || got.Stuck[0].Cause != "quota" {
			t.Errorf("running is %+v", got)
		}
		w.cloud.SetQuota(w.cloud.Quotas()[0], 2)
		w.afterPlugin(5 * time.Minute)
		w.run("status", "-strict").want(t, exitOK, "count 2, ready")
	})
}

func TestStrictStatusFailsForAShortOrUnhealthyPool(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.run("status", "-strict").want(t, exitFailed, "short the count is 0, and should be 1")
		_, nodeID := w.joined("worker-a")
		w.nomad.PowerOff(nodeID)
		time.Sleep(time.Minute)
		w.run("status").want(t, exitOK)
		w.run("status", "-strict").want(t, exitFailed, "unhealthy worker-a")
	})
}

func TestCommandsWarnOfAPolicyThatIsNotTheRunningOne(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.keepRecords()
		w.joined("worker-a")
		w.startPlugin()
		w.afterPlugin(time.Minute)
		if got := w.run("status"); got.stderr != "" {
			t.Errorf("the same policy gives %s", got.stderr)
		}
		running := maps.Clone(w.policy)
		w.policy["node_purge"] = "true"
		w.run("status").want(t, exitOK, "not the policy that is running", "restart the agent")
		w.run("plan", "-count", "1").want(t, exitOK, "not the policy that is running")
		w.run("check").want(t, exitOK, "not the policy that is running")
		w.policy = running
		w.policy["dry-run"] = "true"
		w.run("status").want(t, exitOK, "may still create and delete servers", "dry-run is on in the file, but was off")
		w.run("plan", "-count", "1").want(t, exitOK, "may still create and delete servers", "dry-run is on in the file, but was off")
		w.run("plan", "-count", "1", "-json").want(t, exitOK, `"dry_run": true`)
		w.run("check").want(t, exitOK, "may still create and delete servers")
		w.run("check", "-offline", "-strict").want(t, exitOK, "dry-run is on in this file; an agent that is already running ignores")

		w.editRecord(func(r *record.Record) {
			r.Running.Stopped, r.Running.Stuck = time.Now(), []record.Obstacle{{What: "scale-out"}}
		})
		if got := w.run("status", "-strict").want(t, exitOK, "ready; dry-run is on in the file The plugin stopped at"); got.stderr != "" {
			t.Errorf("a plugin that has stopped gives %s", got.stderr)
		}
	})
}

func TestStrictStatusFailsForAStoppedPluginAndPauseWarnsOfIt(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.keepRecords()
		w.joined("a")
		w.editRecord(func(r *record.Record) { r.Running = &record.Running{Stopped: time.Now()} })
		w.run("status", "-strict").want(t, exitFailed, "stopped no plugin has written the record since")
		w.act("", "pause", "-pool", "workers").want(t, exitOK, "since one stopped at", "none may be reading it")
	})
}

func TestPoolThatIsMeantToStandStillIsNotShort(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.keepRecords()
		w.policy["dry-run"] = "true"
		w.run("status", "-strict").want(t, exitOK, "count 0")
		delete(w.policy, "dry-run")
		w.editRecord(func(r *record.Record) { r.Hold = &record.Hold{Kind: record.Paused} })
		w.run("status", "-strict").want(t, exitOK, "count 0")
	})
}

func TestStrictStatusFailsForARequestThatIsBlocked(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.keepRecords()
		w.joined("a", "web")
		room := w.addRoom()
		w.act("", "retire", "a", "-yes").want(t, exitOK)
		w.act("", "status", "-strict").want(t, exitOK, "a retire due")
		w.nomad.SetEligible(room, false)
		w.act("", "status", "-strict").want(t, exitFailed, "blocked what was asked for a cannot go on")
		w.act("", "pause", "-pool", "workers").want(t, exitOK)
		w.act("", "status", "-strict").want(t, exitOK, "a retire waiting")
	})
}

func TestPauseNeedsAPolicyFileThatParses(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.keepRecords()
		good := w.write("good.hcl", w.scaling("web", "east", true, w.policy))
		w.evaluation = "{"
		w.act("", "pause", "-pool", "workers").want(t, exitFailed, "workers.hcl")
		w.act("", "pause", "-pool", "workers", "-policy", good).want(t, exitOK, "the pool is paused")
	})
}
