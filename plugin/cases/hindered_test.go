package cases

import (
	"slices"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
)

func (r *rig) fillZones(full bool) {
	for _, zone := range r.cloud.Zones() {
		r.cloud.SetZoneFault(zone, map[bool]cloudtest.ZoneFault{true: cloudtest.ZoneFull}[full])
	}
}

func (r *rig) rejectCreates(on bool) {
	r.cloud.Wire().Intercept(nil)
	if on {
		r.cloud.Wire().Intercept(always(sim.Fault{Status: 400}, sim.OpCreate))
	}
}

func TestReplacingThatKeepsFailingIsStuckUntilItIsMended(t *testing.T) {
	for name, test := range map[string]struct {
		want  string
		fault func(r *rig, on bool)
	}{
		"full zones":       {"replace/no_capacity", (*rig).fillZones},
		"rejected creates": {"replace/failed", (*rig).rejectCreates},
		"no recipe": {"replace/failed", func(r *rig, on bool) {
			r.set(keys{r.imageKey: map[bool]string{true: "no-such-image", false: r.cloud.Policy()[r.imageKey]}[on]})
		}},
		"unreadable work": {"replace/denied", func(r *rig, on bool) { r.nomad.SetToken(nomadsim.Token{NoReadJob: on}) }},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.keepRecord()
				r.interval = 20 * time.Second
				old := r.grow(1)[0]
				test.fault(r, true)
				r.ask("replace", old)
				r.tick(20 * time.Minute)
				r.wantStuck(test.want)
				test.fault(r, false)
				r.tickUntil(30*time.Minute, "it is replaced", func() bool { return !r.exists(old) })
				r.wantStuck()
				if events := r.stored().Events(); len(ofKind(events, event.Stuck)) != 1 || len(ofKind(events, event.Unstuck)) != 1 {
					t.Errorf("it did not stay stuck until it was fixed: %+v", events)
				}
			})
		})
	}
}

func TestLaunchesThatFailAgainAddNothingToTheHistory(t *testing.T) {
	for name, fault := range map[string]func(*rig, bool){"full zones": (*rig).fillZones, "rejected creates": (*rig).rejectCreates} {
		t.Run(name, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				r.keepRecord()
				r.interval = time.Minute
				fault(r, true)
				r.drive(1, 10*time.Minute)
				before := r.stored().Events()
				r.forgetRequests()
				r.drive(1, 30*time.Minute)
				after := r.stored().Events()
				if tries := r.requests(sim.OpCreate); tries == 0 || len(ofKind(before, event.LaunchFailed)) == 0 || len(after) != len(before) {
					t.Fatalf("%d further tries took the history from %d events to: %+v", tries, len(before), after)
				}
				fault(r, false)
				r.drive(1, 35*time.Minute)
				r.wantKinds(r.stored().Events()[len(before):], "created unstuck")
			})
		})
	}
}

func TestRecordThatTheTokenCanNoLongerReadIsStuck(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.keepRecord()
		received := r.receiveWebhooks(nil)
		r.status()
		r.nomad.SetToken(nomadsim.Token{NoVariables: true})
		r.tick(2 * time.Minute)
		r.nomad.SetToken(nomadsim.Token{})
		r.tick(time.Minute)
		r.wantKinds(received(), "started stuck unstuck")
		if e := received()[1]; e.What != "record" || e.Reason != "denied" {
			t.Errorf("stuck: %+v", e)
		}
	})
}

func TestScaleInWhoseOtherServerWaitsItsTurnHasNotFailed(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.keepRecord()
		servers := r.seed(4)
		web := r.nomad.AddJob(nomadsim.JobSpec{ID: "web"})
		for _, s := range servers[:3] {
			r.nomad.AddAllocation(nomadsim.AllocationSpec{Job: web, NodeID: s.node})
		}
		r.startOn(servers[0], web, nomadsim.Startup{HealthyAfter: time.Minute})
		r.drive(2, 10*time.Minute)
		r.tick(time.Minute)
		failed := func(e event.Event) bool { return e.Reason == "failed" }
		if events := r.stored().Events(); len(r.servers()) != 2 || slices.ContainsFunc(ofKind(events, event.Stuck), failed) {
			t.Errorf("%d servers are left, after %+v", len(r.servers()), events)
		}
	})
}
