package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestMalformedPolicyGetsAllItsErrorsAtOnceAndNoRequest(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"dry_run": "true", "user_data_templte": "x", "node_selector_strategy": "leastbusy", "node_drain_deadline": "1 hour"})
		_, err := r.plugin().Status(r.policy)
		for _, err := range []error{err, r.scale(1)} {
			r.wantError(err, "dry-run", "user_data_template", "least_busy", "node_drain_deadline")
		}
		r.wantRequests(0)
	})
}

func TestStatusAnswersInTimeOnASlowCloudAndThePoolBecomesReady(t *testing.T) {
	for sent, deadline := range map[string]time.Duration{"": 7500 * time.Millisecond, "1.5s": 1500 * time.Millisecond} {
		t.Run("deadline "+deadline.String(), func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				if sent != "" {
					r.set(keys{"_nomad_autoscaler_grpc_timeout": sent})
				}
				r.seed(2)
				r.cloud.Wire().Intercept(always(sim.Fault{Delay: 25 * time.Second}, sim.OpList))
				for tick := range 15 {
					began := time.Now()
					status := r.status()
					if took := time.Since(began); took >= deadline {
						t.Errorf("Status took %s", took)
					}
					if tick == 0 && status.Ready || tick >= 6 && (!status.Ready || status.Count != 2) {
						t.Errorf("at tick %d Status is %+v", tick, status)
					}
					pass(10*time.Second - time.Since(began))
				}
			})
		})
	}
}

func TestPoolIsNotReadyWhileScaleRunsOrTheCloudBuilds(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.guestsAre(neverJoins)
		r.beginScale(1)
		pass(time.Second)
		r.wantNotReady()
		r.restart()
		r.wantNotReady()
		pass(10 * time.Second)
		r.wantReady(1)
	})
}

func TestNodeThatInitialisesOrDrainsHoldsThePoolForABoundedTime(t *testing.T) {
	for ignoreKey, unsettle := range map[string]func(*rig) server{
		"node_filter_ignore_init": func(r *rig) server {
			return r.add(cloudtest.Machine{}, func(_ cloudtest.Machine, g *guest) { g.Initializing = true })
		},
		"node_filter_ignore_drain": func(r *rig) server {
			s := r.seed(1)[0]
			r.runBatch(s)
			r.nomad.Drain(s.node, drain.Spec{})
			return s
		},
	} {
		t.Run(ignoreKey, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				s := unsettle(r)
				r.set(keys{ignoreKey: "true"})
				r.wantReady(1)
				r.set(keys{ignoreKey: "false"})
				r.tick(time.Minute)
				r.wantNotReady()
				r.wantLoggedOnce("not ready", s.Name)
				pass(15 * time.Minute)
				r.wantReady(1)
			})
		})
	}
}

func TestIdleTickLogsNothingAndWritesNothing(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.attachEverything()
		r.set(keys{"node_meta": "team=blue"})
		servers := r.grow(3)
		r.run(servers[0], nomadsim.JobSpec{})
		r.nomad.SetEligible(servers[1].node, false)
		r.mustScale(2)
		r.tick(time.Minute)
		r.log.clear()
		r.forgetRequests()
		r.drive(2, 6*time.Minute)
		r.restart()
		r.drive(2, 30*time.Second)
		r.wantNoWrites()
		if lines := r.log.with(); len(lines) > 0 {
			t.Errorf("idle ticks logged %q", lines)
		}
	})
}

func TestEachThingThatHappensToAServerIsLoggedOnceByName(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"stop_first": "true", "node_purge": "true"})
		s := r.grow(1)[0]
		r.mustScale(0)
		r.tick(time.Minute)
		for _, event := range []string{"created", "running", "joined", "draining", "drained", "stopping", "deleted", "purged"} {
			r.wantLoggedOnce("[INFO]", event, s.Name, poolName)
		}
		r.wantLogged("draining", "scale-in", "least_busy")
		if warnings := r.log.with("[WARN]"); len(warnings) > 0 {
			t.Errorf("nothing went wrong, yet: %q", warnings)
		}
	})
}
