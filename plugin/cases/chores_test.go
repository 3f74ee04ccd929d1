package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func (r *rig) wantNodeMeta(s server, key, value string) {
	r.t.Helper()
	if got := r.node(s).Meta[key]; got != value {
		r.t.Errorf("the node of %s has %s=%q, want %q", s.Name, key, got, value)
	}
}

func TestOneLookMarksAJoinedServerAndSetsItsNodeMeta(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_meta": "team=blue"})
		s := r.seed(1)[0]
		r.cloud.Wire().SetLatency(requestTime)
		r.nomad.Wire().SetLatency(requestTime)
		r.status()
		pass(time.Minute)
		r.wantLoggedOnce("server has joined", s.Name)
		r.wantNodeMeta(s, "team", "blue")
	})
}

func TestMarksDoNotWaitForClientsThatAreSlowToTakeMetadata(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_meta": "team=blue"})
		servers := r.seed(12)
		r.nomad.Wire().Intercept(always(sim.Fault{Delay: time.Minute}, sim.OpSetMeta))
		r.status()
		pass(2 * time.Second)
		for _, s := range servers {
			r.wantLoggedOnce("server has joined", s.ID)
		}
	})
}

// Which of two goroutines starts first is chance, so there are many servers.
func TestOneLookGivesBackEveryVetoedServerThoughItsTagsAreDueToo(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(longDrains)
		r.set(keys{"max_concurrent_drains": "100%"})
		servers := r.seedBusy(40, time.Hour)
		r.drive(0, time.Minute)
		r.wantDraining(len(servers))
		r.kill()
		for _, s := range servers {
			r.nomad.CancelDrain(s.node, false)
		}
		r.set(keys{"node_meta": "team=blue"})
		r.forgetRequests()

		r.status()
		pass(time.Minute)
		r.wantServing(servers...)
		r.wantRequests(len(servers), sim.OpSetMeta)
		for _, s := range r.servers() {
			if s.Labels["na_spared_until"] == "" {
				t.Errorf("%s has no mark of its veto: %v", s.Name, s.Labels)
			}
		}

		r.tick(r.interval)
		for _, s := range servers {
			r.wantNodeMeta(s, "team", "blue")
		}
	})
}
