package cases

import (
	"net/http"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/sim"
)

func named(id string, job nomadsim.JobSpec) nomadsim.JobSpec {
	job.ID = id
	return job
}

// failReadsOf makes Nomad fail for one job only.
func (r *rig) failReadsOf(jobID string) {
	r.nomad.Wire().Intercept(func(request sim.Request) sim.Fault {
		if request.Path == "/v1/job/"+jobID {
			return sim.Fault{Status: http.StatusInternalServerError, Body: "cannot encode"}
		}
		return sim.Fault{}
	})
}

func TestJobsNamedLikeNomadsRoutesAreBoughtFor(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.byDemand(nil)
		for _, id := range []string{"team/deployments", "team/summary"} {
			r.nomad.Submit(named(id, needing(5000)), 1, 0)
		}
		r.follow(5*time.Minute, noMax)
		r.wantAllPlacedOn(2)
	})
}

func TestOneUnreadableJobStopsNoOtherPurchase(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.byDemand(nil)
		r.failReadsOf("broken")
		r.nomad.Submit(named("broken", needing(5000)), 1, 0)
		r.nomad.Submit(named("web", needing(5000)), 1, 0)
		r.follow(8*time.Second, noMax) // less than a boot, after which either may take the node
		r.wantRequests(1, sim.OpCreate)
		r.wantLogged(`cannot read the job "broken"`)

		r.nomad.Wire().Intercept(nil)
		r.follow(5*time.Minute, noMax)
		r.wantAllPlacedOn(2)
	})
}

func TestOneUnreadableJobKeepsOnlyItsOwnNode(t *testing.T) {
	for _, requireFit := range []string{"true", "false"} {
		t.Run("require_fit "+requireFit, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.set(keys{"require_fit": requireFit})
				servers := r.seed(3)
				r.run(servers[0], named("broken", needing(100)))
				r.run(servers[1], named("team/deployments", needing(100)))
				r.failReadsOf("broken")
				r.drive(0, 10*time.Minute)
				if !r.exists(servers[0]) || r.exists(servers[2]) {
					t.Errorf("the servers are %v", namesOf(r.servers()))
				}
				r.drive(1, 10*time.Minute)
				r.wantServers(servers[0])
			})
		})
	}
}

func TestOneUnreadableJobKeepsOnlyTheVolumesOfItsOwnNode(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		servers := r.seed(3, withVolume("pgdata"))
		r.nomad.StopJob(r.replicate(writingTo("pgdata"), servers[2]))
		r.failReadsOf("db")
		r.drive(0, 10*time.Minute)
		r.wantServers(servers[2])
	})
}
