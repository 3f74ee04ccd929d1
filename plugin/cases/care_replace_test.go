package cases

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

var onDrift = keys{"replace_on_drift": "true", "join_timeout": "1m"}

// inService counts the pool's nodes that take work.
func (r *rig) inService() (n int) {
	for _, s := range r.servers() {
		if node := r.node(s); node.Status == drain.Ready && node.Eligible && !node.PoweredOff {
			n++
		}
	}
	return n
}

// wantRolled ticks until the old servers are gone. All the while the agent must see the same ready pool, and no
// capacity may be missing. It returns the most servers that there were beyond the count.
func (r *rig) wantRolled(old ...server) (mostExtra int) {
	r.t.Helper()
	count, serving, usual := len(r.servers()), r.inService(), r.interval
	r.interval = 4 * time.Second
	r.tickUntil(5*time.Minute, "the old servers are gone", func() bool {
		r.wantReady(count)
		if n := r.inService(); n < serving {
			r.t.Fatalf("%d nodes are in service, down from %d", n, serving)
		}
		staying := slices.DeleteFunc(r.servers(), func(s server) bool { return s.State == cloud.Deleting })
		mostExtra = max(mostExtra, len(staying)-count)
		return !slices.ContainsFunc(old, r.exists)
	})
	r.interval = usual
	r.tick(20 * time.Second)
	r.wantSize(count)
	r.wantNothingLeftBehind()
	return mostExtra
}

// wantIdle wants nothing written for this long.
func (r *rig) wantIdle(d time.Duration) {
	r.t.Helper()
	usual := r.interval
	r.interval = max(usual, d/4)
	r.forgetRequests()
	r.tick(d)
	r.wantNoWrites()
	r.interval = usual
}

func TestEachKindOfDriftIsReportedAndThenReplaced(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig) string{
		"image": func(r *rig) string { r.cloud.PublishImage(); return "image" },
		"size":  func(r *rig) string { r.set(keys{r.sizeKey: r.cloud.Sizes()[1]}); return "size" },
		"zone":  func(r *rig) string { r.set(keys{r.zonesKey: r.cloud.Zones()[1]}); return "zone" },
		"networks": func(r *rig) string {
			if r.zonesKey == nova.zonesKey {
				r.set(keys{"network_names": "private,storage"})
			} else {
				r.set(keys{"private_networks": "storage"})
			}
			return "networks"
		},
		"security groups": func(r *rig) string { r.set(keys{"security_groups": "default,nomad"}); return "security groups" },
		"template": func(r *rig) string {
			if err := os.WriteFile(r.policy["user_data_template"], []byte("#!/bin/sh\necho new\n"), 0o600); err != nil {
				r.t.Fatal(err)
			}
			return "user-data template"
		},
	}, func(t *testing.T, r *rig, change func(*rig) string) {
		r.set(keys{"security_groups": "default", "user_data_template": r.writeFile("#!/bin/sh\necho old\n")})
		r.attachEverything()
		old := r.grow(1)[0]
		what := change(r)
		r.wantIdle(12 * time.Minute)
		r.wantLoggedOnce(old.Name, "differs from the policy in "+what)

		r.set(onDrift)
		r.wantRolled(old)
		r.wantIdle(time.Minute)
	})
}

func TestDriftOfAServerMadeByHandIsSeenFromWhatTheCloudReports(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"user_data_template": r.writeFile("#!/bin/sh\n")})
		alike := r.add(cloudtest.Machine{UserData: []byte("#!/bin/sh\necho other\n")})
		odd := []server{r.add(cloudtest.Machine{Image: "outdated"}), r.add(cloudtest.Machine{Size: r.cloud.Sizes()[1]})}
		r.set(onDrift)
		r.wantRolled(odd...)
		r.wantServing(alike)
		r.wantRequests(2, sim.OpCreate)
	})
}

func TestWhatIsNotDrift(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.attachEverything()
		r.set(with(onDrift, keys{
			"user_data_template": r.writeFile("#!/bin/sh\necho {{.Name}} {{.AZ}} {{.RandomUUID}} {{.ShortRandomUUID}}\n"),
			r.sizeKey:            r.cloud.Sizes()[0] + "," + r.cloud.Sizes()[1],
		}))
		r.cloud.SetSoldOut(r.cloud.Sizes()[0], true)
		r.grow(3)
		r.cloud.SetSoldOut(r.cloud.Sizes()[0], false)
		r.cloud.SetZoneFault(r.cloud.Zones()[0], cloudtest.ZoneUnavailable)
		r.restart()
		r.wantIdle(10 * time.Minute)
		if lines := r.log.with("differs"); len(lines) > 0 {
			t.Errorf("drift was reported: %q", lines)
		}
	})
}

func TestDriftBreaksTiesOnScaleIn(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		older, _, newer := r.add(cloudtest.Machine{}), r.add(cloudtest.Machine{Image: "outdated"}), r.add(cloudtest.Machine{})
		r.tick(time.Second)
		r.mustScale(2)
		r.wantServers(older, newer)
	})
}

func TestRolloutKeepsAServiceWithAStaticPortPlaced(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(with(onDrift, keys{"require_fit": "true", "stop_first": "true", "node_purge": "true"}))
		old := r.seed(3)
		for _, s := range old {
			r.run(s, nomadsim.JobSpec{ID: "web", StaticPorts: []int{443}, StopTakes: 5 * time.Second})
		}
		r.cloud.PublishImage()
		if extra := r.wantRolled(old...); extra != 1 {
			t.Errorf("%d replacements at once, want the default of one", extra)
		}
		r.wantAllPlaced()
		r.wantZones(1, 1, 1)
	})
}

func TestTenNodesOfOneAgeRollWithinTheBudgetAndTheWindow(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		// The clock starts at midnight.
		r.set(keys{"max_age": "2h", "replace_budget": "25%", "replace_window": "01:00-01:30 UTC"})
		midnight := time.Now()
		old := r.seed(10)
		r.tick(time.Second)
		for _, at := range []time.Duration{time.Hour, 3 * time.Hour, 25*time.Hour - 20*time.Second} {
			pass(time.Until(midnight.Add(at)))
			r.wantIdle(20 * time.Second)
		}
		r.wantLogged("replace_window")
		if extra := r.wantRolled(old...); extra != 3 {
			t.Errorf("%d replacements at once, want 3", extra)
		}
		r.wantRequests(10, sim.OpCreate)
	})
}

func TestReplacementKilledAtAnyWriteIsFinishedWithOneSuccessor(t *testing.T) {
	const fewestWrites = 5
	for _, kind := range []cloudKind{nova, exo} {
		t.Run(kind.driver().Name, func(t *testing.T) {
			t.Parallel()
			n := 0
			for died := true; died && !t.Failed(); {
				n++
				underFakeClock(t, kind, func(t *testing.T, r *rig) {
					old := r.outdated(1)[0]
					r.dieAtWrite(n)
					r.tickUntil(time.Minute, "it dies or is done", func() bool { return r.process.dead.Load() || !r.exists(old) })
					died = r.process.dead.Load()
					r.restart()
					r.tick(40 * time.Second)
					r.wantGone(old)
					r.wantRequests(1, sim.OpCreate)
					r.wantReady(1)
					r.wantNothingLeftBehind()
				})
			}
			if t.Failed() || n <= fewestWrites {
				t.Errorf("ended at write %d", n)
			}
		})
	}
}

func TestAutoRepairReplacesABrokenServerAfterItsTimeout(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig, server){
		"stopped":   func(r *rig, s server) { r.setStateByHand(s, cloud.Stopped) },
		"in error":  func(r *rig, s server) { r.setStateByHand(s, cloud.Errored) },
		"node down": func(r *rig, s server) { r.nomad.Freeze(s.node) },
	}, func(t *testing.T, r *rig, breakIt func(*rig, server)) {
		// The window is shut, and binds only drift and age.
		r.set(keys{"auto_repair": "true", "unhealthy_timeout": "2m", "replace_window": "12:00-13:00 UTC"})
		pool := r.seed(2)
		r.tick(time.Second)
		breakIt(r, pool[0])
		r.forgetRequests()
		r.tick(110 * time.Second)
		// The one write is the mark that its node is down.
		marks := r.requests(sim.OpMark)
		if writes := append(r.cloud.Wire().Writes(), r.nomad.Wire().Writes()...); len(writes) != marks || marks > 1 {
			t.Errorf("want no write but one mark, got %v", writes)
		}
		r.restart()
		r.wantRolled(pool[0])
		r.wantServing(pool[1])
	})
}

func TestServerThatRecoversWhileItsSuccessorBootsIsKept(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"auto_repair": "true", "unhealthy_timeout": "30s"})
		pool := r.seed(2)
		r.guestsAre(neverJoins)
		r.nomad.Freeze(pool[0].node)
		r.tickUntil(2*time.Minute, "it has a successor", func() bool { return len(r.servers()) == 3 })
		r.nomad.Resume(pool[0].node)
		r.tick(time.Minute)
		r.wantServers(pool...)
		r.wantNothingLeftBehind()
	})
}

func TestDryRunShowsAllCareAndWritesNothing(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(longDrains)
		leaving := r.seedBusy(1, time.Hour)[0]
		r.mustScale(0)
		r.kill()
		drifted, broken := r.add(cloudtest.Machine{Image: "outdated"}), r.add(cloudtest.Machine{})
		aged, kept := r.add(cloudtest.Machine{Created: time.Now().Add(-48 * time.Hour)}), r.add(cloudtest.Machine{})
		r.setStateByHand(broken, cloud.Stopped)
		protections["server"](r, kept)
		pass(2 * time.Minute)

		r.set(with(onDrift, keys{
			"dry-run": "true", "auto_repair": "true", "unhealthy_timeout": "1m", "max_age": "24h", "replace_budget": "100%",
			"min_size": "6", "node_meta": "team=web",
		}))
		r.forgetRequests()
		r.tick(time.Minute)
		r.wantLoggedOnce("dry run", "would replace", drifted.Name, "image")
		r.wantLoggedOnce("dry run", "would replace", broken.Name, "stopped")
		r.wantLoggedOnce("dry run", "would replace", aged.Name, "max_age")
		r.wantLoggedOnce("dry run", "min_size")

		rehearse := func(wanted float64) {
			if err := r.beginAction(sdk.ScalingAction{Count: -1, Meta: map[string]any{"nomad_autoscaler.dry_run.count": wanted}}).wait(); err != nil {
				t.Error(err)
			}
		}
		rehearse(0)
		r.wantLogged("dry run", "would cancel its drain", leaving.Name)
		r.wantLogged("dry run", "would create 1")
		r.set(keys{"min_size": "0"})
		rehearse(0)
		r.wantLogged("dry run", "would spare it", kept.Name, protectedKey)
		r.wantNoWrites()
	})
}

func TestSwitchingToDryRunStopsAReplacementUntilItIsSwitchedBack(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		old := r.outdated(1)[0]
		work := r.runBatch(old)
		r.tickUntil(time.Minute, "it drains", func() bool { return len(r.draining()) == 1 })
		r.set(keys{"dry-run": "true"})
		r.tick(time.Second)
		r.nomad.FinishAllocation(work)
		r.wantIdle(5 * time.Minute)

		r.set(keys{"dry-run": "false"})
		r.tick(30 * time.Second)
		r.wantGone(old)
		r.wantReady(1)
	})
}

func TestDryRunLogsAnUnchangedPlanOnceAnHour(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.set(keys{"dry-run": "true"})
		r.interval = time.Minute
		r.drive(1, 30*time.Minute)
		r.wantLoggedOnce("dry run", "would create 1")
		r.drive(1, time.Hour)
		if lines := r.log.with("dry run", "would create 1"); len(lines) != 2 {
			t.Errorf("after an hour and a half, it has logged %q", lines)
		}
	})
}
