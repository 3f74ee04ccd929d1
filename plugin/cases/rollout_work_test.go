package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func (r *rig) newImageStarts(startup nomadsim.Startup) {
	r.guestsAre(func(_ cloudtest.Machine, g *guest) { g.Startup = startup })
}

func TestRolloutTakesTheNextServerOnlyOnceTheMovedWorkIsHealthy(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		old := r.outdated(3)
		web := r.replicate(nomadsim.JobSpec{Constraints: distinctHosts}, old...)
		r.newImageStarts(nomadsim.Startup{HealthyAfter: 3 * time.Minute})
		defer r.watchHealthy(web, 2)()
		r.tick(3 * time.Minute)
		r.wantRequests(1, sim.OpCreate)
		r.wantRequests(0, sim.OpDelete)
		r.tick(10 * time.Minute)
		r.wantGone(old...)
		r.wantAllPlacedOn(3)
	})
}

func TestRolloutHaltsAtTheFirstServerOnWhichTheWorkFails(t *testing.T) {
	onBothCloudsWithEach(t, map[string]nomadsim.Startup{
		"tasks exit": {FailsAfter: 5 * time.Second}, "never healthy": {HealthyAfter: nomadsim.Never},
	}, func(t *testing.T, r *rig, startup nomadsim.Startup) {
		r.keepRecord()
		old := r.outdated(3)
		web := r.replicate(nomadsim.JobSpec{Constraints: distinctHosts}, old...)
		r.newImageStarts(startup)
		defer r.watchHealthy(web, 2)()
		r.drive(3, 20*time.Minute)
		r.restart()
		r.drive(3, 30*time.Minute)
		r.wantServers(old...)
		r.wantServing(old...)
		r.wantRequests(1, sim.OpCreate)
		r.wantStuck("roll/halted")
		if n := r.healthy(web); n != 3 {
			t.Errorf("%d replicas are healthy, want 3", n)
		}

		// The next try is an hour on, and the one after that two hours later.
		r.interval = time.Minute
		r.drive(3, 2*time.Hour)
		r.wantRequests(2, sim.OpCreate)
		r.guestsAre(nil)
		r.drive(3, 90*time.Minute)
		r.wantGone(old...)
		r.wantStuck()
	})
}

func TestRolloutBuysNoSuccessorWhileADeploymentHasFailed(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepRecord()
		old := r.outdated(2)
		web := r.replicate(nomadsim.JobSpec{ID: "web"}, old...)
		r.nomad.Deploy(web, nomadsim.DeploymentFailed, func(*nomadsim.JobSpec) {})
		r.tick(5 * time.Minute)
		r.wantNothingStarted()
		r.wantHindered("replace", "job web", "deployment is failed")

		r.nomad.Update(web, 1, func(*nomadsim.JobSpec) {})
		r.tick(10 * time.Minute)
		r.wantGone(old...)
		r.wantStuck()
	})
}
