package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/sim"
)

func TestOneLookMarksAJoinedServerAndSetsItsNodeMeta(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_meta": "team=blue"})
		s := r.seed(1)[0]
		r.cloud.Wire().SetLatency(requestTime)
		r.nomad.Wire().SetLatency(requestTime)
		r.status()
		pass(time.Minute)
		r.wantLoggedOnce("server has joined", s.Name)
		if got := r.node(s).Meta["team"]; got != "blue" {
			t.Errorf("the node has team=%q, want blue", got)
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
		r.forgetRequests()

		r.status()
		pass(time.Minute)
		r.wantServing(servers...)
		r.wantRequests(len(servers), sim.OpSetMeta)
	})
}
