package cases

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
)

func (r *rig) keepRecord() { r.config["state_path"] = "pools" }

func (r *rig) records() record.Client {
	client, err := drain.New(r.nomad.Config())
	if err != nil {
		r.t.Fatal(err)
	}
	return record.NewClient(client, "pools")
}

// stored returns the record once what is due has been written.
func (r *rig) stored() record.Record {
	r.t.Helper()
	pass(3 * time.Second)
	stored, err := r.records().Read(r.t.Context(), poolName)
	if err != nil || stored.Running == nil {
		r.t.Fatalf("the record is %+v, %v", stored, err)
	}
	return stored
}

func ofKind(events []event.Event, kind event.Kind) []event.Event {
	return slices.DeleteFunc(slices.Clone(events), func(e event.Event) bool { return e.Kind != kind })
}

func (r *rig) wantKinds(events []event.Event, want string) {
	r.t.Helper()
	var kinds []string
	for _, e := range events {
		kinds = append(kinds, string(e.Kind))
	}
	if got := strings.Join(kinds, " "); got != want {
		r.t.Fatalf("the events are %q, want %q:\n%+v", got, want, events)
	}
}

// wantStuck takes each obstacle as "what/cause".
func (r *rig) wantStuck(want ...string) []record.Obstacle {
	r.t.Helper()
	var got []string
	stuck := r.stored().Running.Stuck
	for _, o := range stuck {
		got = append(got, o.What+"/"+o.Cause)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("stuck: %+v, want %q", stuck, want)
	}
	return stuck
}

func TestRecordSaysWhyAServerWentAfterAPurgeAndARestart(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepRecord()
		r.set(keys{"node_purge": "true"})
		gone := r.grow(1)[0]
		if err := r.beginAction(sdk.ScalingAction{Count: 0, Reason: "factor is 0.1"}).wait(); err != nil {
			t.Fatal(err)
		}
		r.tick(time.Minute)
		r.restart()
		r.status()
		events := r.stored().Events()
		r.wantKinds(events, "started scaling created scaling draining removed started")
		if e := events[5]; e.Server != gone.Name || e.ServerID != gone.ID || e.NodeID != gone.node || e.Reason != "scale-in" || e.Why == "" {
			t.Errorf("removed: %+v, want %+v", e, gone)
		}
		if why := events[3].Why; why != "the agent wants 0: factor is 0.1" {
			t.Errorf("scaling: %q", why)
		}
	})
}

func (r *rig) variableRequests(op sim.Op, name string) (n int) {
	for _, request := range r.nomad.Wire().Requests(op) {
		if request.Path == "/v1/var/pools/"+name {
			n++
		}
	}
	return n
}

func TestRecordIsWrittenInBatchesAndNotWhileNothingChanges(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.keepRecord()
		r.grow(12)
		if created, writes := ofKind(r.stored().Events(), event.Created), r.variableRequests(sim.OpPutVariable, "workers"); len(created) != 12 || writes > 3 {
			t.Errorf("%d creates were recorded in %d writes", len(created), writes)
		}
		r.forgetRequests()
		r.drive(12, 10*time.Minute)
		r.wantAtMost("writes of the record in 60 ticks", r.variableRequests(sim.OpPutVariable, "workers"), 0)
		r.wantAtMost("reads of the record in 60 ticks", r.variableRequests(sim.OpReadVariable, "workers"), 60)
		r.wantAtMost("writes in ten minutes", r.requests(sim.OpPutVariable), 11)
		r.wantAtMost("reads of the heartbeat in ten minutes", r.variableRequests(sim.OpReadVariable, "workers~beat"), 11)
	})
}

func TestPoolOnItsQuotaIsStuckUntilItGrowsOrTheAgentStopsAsking(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepRecord()
		r.cloud.SetQuota(r.cloud.Quotas()[0], 2)
		r.drive(3, 10*time.Minute)
		o := r.wantStuck("scale-out/quota")[0]
		if wanted := *r.stored().Running.Wanted; wanted != 3 || !strings.Contains(o.Why, "quota") || time.Since(o.Since) < 9*time.Minute || o.Until.IsZero() {
			t.Errorf("wanted %d, stuck on %+v", wanted, o)
		}
		r.cloud.SetQuota(r.cloud.Quotas()[0], 3)
		r.drive(3, 6*time.Minute)
		r.wantStuck()

		r.drive(4, time.Minute)
		r.wantStuck("scale-out/quota")
		r.drive(3, 90*time.Second)
		r.wantStuck()
		r.wantKinds(r.stored().Events(), "started scaling created created stuck created unstuck scaling stuck unstuck")
	})
}

func TestHaltedRollIsStuckThroughItsFurtherTries(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.keepRecord()
		r.interval = time.Minute
		r.grow(1)
		r.guestsAre(neverJoins)
		r.set(keys{"max_age": "3m", "join_timeout": "2m"})
		r.tick(90 * time.Minute)
		r.wantStuck("roll/halted")
		if events := r.stored().Events(); len(ofKind(events, event.Created)) != 5 || len(ofKind(events, event.Stuck)) != 1 {
			t.Errorf("want a fourth successor, and one halt: %+v", events)
		}
		delete(r.policy, "max_age")
		r.tick(3 * time.Minute)
		r.wantStuck()
	})
}

func TestOutageIsRecordedAndABlipIsNot(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.keepRecord()
		r.seed(1)
		for _, lasts := range []time.Duration{20 * time.Second, 3 * time.Minute} {
			r.tick(time.Minute)
			r.cloud.Wire().Intercept(always(sim.Fault{Status: 400}, sim.OpList))
			r.tick(lasts)
			r.cloud.Wire().Intercept(nil)
		}
		r.wantStuck("look/failed")
		r.status()
		r.wantKinds(r.stored().Events(), "started stuck unstuck")
	})
}

func TestRecordThatCannotBeWrittenHoldsNothingUpAndLosesNothing(t *testing.T) {
	for name, breakIt := range map[string]func(*rig){
		"hangs": func(r *rig) { r.nomad.Wire().Intercept(always(sim.Fault{Delay: time.Hour}, sim.OpPutVariable)) },
		"lost reply": func(r *rig) {
			r.nomad.Wire().Intercept(always(sim.Fault{Drop: true, Applied: true}, sim.OpPutVariable))
		},
		"denied": func(r *rig) { r.nomad.SetToken(nomadsim.Token{NoVariables: true}) },
	} {
		t.Run(name, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.keepRecord()
				breakIt(r)
				call := r.beginScale(1)
				if err := call.wait(); err != nil || call.took > 2*bootTime {
					t.Errorf("Scale took %s: %v", call.took, err)
				}
				r.tick(time.Minute)
				r.wantLoggedOnce("cannot write the pool's record")
				r.nomad.Wire().Intercept(nil)
				r.nomad.SetToken(nomadsim.Token{})
				r.tick(2 * time.Minute)
				r.wantKinds(r.stored().Events(), "started scaling created")
			})
		})
	}
}

func TestDryRunWritesNoRecordNotEvenWhatWasWaiting(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.keepRecord()
		received := r.receiveWebhooks(nil)
		r.status()
		pass(time.Second)
		r.forgetRequests() // the first heartbeat does not wait
		r.set(keys{"dry-run": "true"})
		r.drive(2, time.Minute)
		r.plugin().SignOff()
		r.wantNoWrites()
		r.wantKinds(received(), "started")
	})
}

func TestSigningOffSpeaksOnlyForItself(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.keepRecord()
		r.tick(time.Minute)
		old := r.plugin()
		defer old.Close()
		r.process = nil
		r.tick(time.Minute)
		old.SignOff()
		if stopped := r.stored().Running.Stopped; !stopped.IsZero() {
			t.Errorf("the old process has marked the new one as stopped at %s", stopped)
		}
		r.plugin().SignOff()
		r.kill()
		if r.stored().Running.Stopped.IsZero() {
			t.Error("the record does not say that the plugin has stopped")
		}
	})
}

func TestRecordFollowsThePolicyAndLeavesTheHoldAlone(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.keepRecord()
		r.status()
		before := r.stored().Running.Policy
		hold := record.Hold{Kind: record.Paused, By: "ann"}
		r.nomad.Wire().Intercept(once(sim.OpPutVariable, func() {
			items := r.nomad.Variable("pools/workers")
			items["hold"] = fmt.Sprintf(`{"kind":%q,"by":%q}`, hold.Kind, hold.By)
			r.nomad.SetVariable("pools/workers", items)
		}))
		r.set(keys{"prices": "any=1"})
		r.status()
		if after := r.stored(); after.Running.Policy == before || after.Hold == nil || *after.Hold != hold {
			t.Errorf("the digest went from %s to %s, and the hold is %+v", before, after.Running.Policy, after.Hold)
		}
	})
}

func TestEachLastingFaultIsStuckForItsOwnCauseUntilItIsMended(t *testing.T) {
	for want, fault := range map[string]func(r *rig, on bool) (wanted int){
		"scale-out/no_capacity": func(r *rig, on bool) int {
			for _, zone := range r.cloud.Zones() {
				r.cloud.SetZoneFault(zone, map[bool]cloudtest.ZoneFault{true: cloudtest.ZoneFull}[on])
			}
			return 2
		},
		"scale-out/failed": func(r *rig, on bool) int {
			r.set(keys{r.imageKey: map[bool]string{true: "no-such-image", false: r.cloud.Policy()[r.imageKey]}[on]})
			return 2
		},
		"scale-in/failed": func(r *rig, on bool) int {
			r.nomad.SetToken(nomadsim.Token{NoReadJob: on})
			return 0
		},
		"replace/quota": func(r *rig, on bool) int {
			r.set(keys{"max_age": "3m", "join_timeout": "2m"})
			r.cloud.SetQuota(r.cloud.Quotas()[0], map[bool]int{true: 1, false: 2}[on])
			return 1
		},
		"look/slow": func(r *rig, on bool) int {
			r.beforeProviderCall(nil)
			if on {
				r.beforeProviderCall(func(string) { time.Sleep(10 * time.Minute) })
			}
			return 1
		},
	} {
		t.Run(want, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.keepRecord()
				r.interval = 20 * time.Second
				r.grow(1)
				r.drive(fault(r, true), 6*time.Minute)
				r.wantStuck(want)
				r.drive(fault(r, false), 10*time.Minute)
				r.wantStuck()
				if events := r.stored().Events(); len(ofKind(events, event.Unstuck)) != 1 {
					t.Errorf("it did not stay stuck until it was fixed: %+v", events)
				}
			})
		})
	}
}

func TestPurgedRecordIsWrittenAgain(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.keepRecord()
		r.tick(time.Minute)
		r.nomad.SetVariable("pools/workers", nil)
		r.tick(5 * time.Minute)
		r.wantKinds(r.stored().Events(), "")
	})
}

func TestPoolByDemandThatCannotBuyStaysStuckAndKeepsItsHistory(t *testing.T) {
	for cause, block := range map[string]func(*rig){
		"quota": func(r *rig) { r.cloud.SetQuota(r.cloud.Quotas()[0], 1) },
		"no_capacity": func(r *rig) {
			for _, zone := range r.cloud.Zones() {
				r.cloud.SetZoneFault(zone, cloudtest.ZoneFull)
			}
		},
	} {
		t.Run(cause, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.keepRecord()
				r.byDemand(nil)
				r.interval = 5 * time.Second
				submit := func(id string) {
					r.nomad.Submit(nomadsim.JobSpec{ID: id, Resources: drain.Resources{MemoryMB: 5000}}, 1, 0)
					r.follow(time.Minute, 10)
				}
				submit("first")
				r.wantKinds(r.stored().Events(), "started scaling scaling created")
				block(r)
				for i := range 8 {
					submit(fmt.Sprint("more", i))
				}
				r.wantStuck("scale-out/" + cause)
				events := r.stored().Events()
				if why := events[2].Why; !strings.HasPrefix(why, "buying ") || !strings.Contains(why, "first") {
					t.Errorf("the purchase is told as %q", why)
				}
				if len(ofKind(events, event.Unstuck)) > 0 || len(ofKind(events, event.Scaling)) > 3+2*len(ofKind(events, event.Created)) {
					t.Errorf("it flaps, or floods: %+v", events)
				}
			})
		})
	}
}
