package cases

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const farNomad = 200 * time.Millisecond

// slowJobs delays the reads of the jobs whose IDs begin so, and of their summaries.
func (r *rig) slowJobs(prefix string, by time.Duration) {
	r.nomad.Wire().Intercept(func(request sim.Request) sim.Fault {
		if strings.HasPrefix(request.Path, "/v1/job/"+prefix) {
			return sim.Fault{Delay: by}
		}
		return sim.Fault{}
	})
}

func TestThousandsOfJobsBehindASlowNomadAreBoughtForAsTheyAreRead(t *testing.T) {
	const jobs = 3000
	for name, c := range map[string]struct {
		kind  nomadsim.JobType
		count int
	}{"dispatched": {nomadsim.Batch, 1}, "each with a summary to read": {nomadsim.Batch, 2}} {
		t.Run(name, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.byDemand(nil)
				r.guestsAre(neverJoins)
				r.set(keys{"node_resources": "cpu=40000,memory=7600,disk=1000000"})
				r.nomad.Wire().SetLatency(farNomad)
				r.follow(2*r.interval, noMax)
				for range jobs {
					r.nomad.Submit(nomadsim.JobSpec{Type: c.kind, Resources: drain.Resources{CPU: 20, MemoryMB: int64(38 / c.count)}}, c.count, 0)
				}
				began := time.Now()
				for r.requests(sim.OpCreate) == 0 && time.Since(began) < time.Minute {
					r.follow(r.interval, noMax)
				}
				if took := time.Since(began); took > 10*time.Second {
					t.Errorf("the first create came after %s", took)
				}
				// Reading goes on between queries, however far apart they are.
				r.interval = time.Minute
				r.follow(3*time.Minute, noMax)
				r.wantSize(jobs / 200)
				r.wantAtMost("reads of jobs", r.requests(sim.OpJob), jobs+20)
			})
		})
	}
}

func TestNoServerIsReleasedWhileWaitingWorkIsUnread(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.byDemand(keys{"scale_in_after": "10s"})
		idle := r.growFirst(1)[0]
		r.slowJobs("slow", 25*time.Second)
		for i := range 32 {
			r.nomad.Submit(named(fmt.Sprint("slow-", i), batchOf(100_000)), 1, 0)
		}
		r.follow(50*time.Second, noMax)
		r.wantServing(idle)
		r.wantRequests(0, sim.OpDrain)
		// They turn out to be too large for it.
		r.follow(time.Minute, noMax)
		r.wantSize(0)
	})
}

func TestNoServerIsReleasedWhileItsOwnJobIsUnread(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.byDemand(with(mayInterrupt, keys{"scale_in_after": "0s"}))
		for i, s := range r.growFirst(2) {
			r.run(s, named(fmt.Sprint("slow-", i), needing(100)))
		}
		r.slowJobs("slow", 25*time.Second)
		if scales := r.follow(20*time.Second, noMax); scales > 0 {
			t.Errorf("%d Scale calls", scales)
		}
		r.nomad.Wire().Intercept(nil)
		r.follow(2*time.Minute, noMax)
		r.wantAllPlacedOn(1)
	})
}

func TestCountThatWasReadBeforeAPlacementBuysNothing(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.byDemand(nil)
		r.nomad.Submit(named("slow", batchOf(5000)), 4, 0)
		r.follow(2*r.interval, 2)
		r.wantRequests(2, sim.OpCreate)
		r.slowJobs("slow", 25*time.Second)
		r.tick(bootTime + joinTime + time.Second)
		r.follow(2*time.Minute, noMax)
		r.wantAllPlacedOn(4)
		r.wantRequests(4, sim.OpCreate)
	})
}

func TestJobWhoseReadHangsHoldsUpNoOther(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.byDemand(nil)
		r.slowJobs("slow", time.Hour)
		r.nomad.Submit(named("slow", needing(100_000)), 1, 0)
		r.follow(50*time.Second, noMax)
		r.nomad.Submit(needing(5000), 1, 0)
		r.follow(3*r.interval, noMax)
		r.wantRequests(1, sim.OpCreate)
	})
}

func TestJobThatChangesInAQuietClusterIsReadAgain(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.byDemand(with(mayInterrupt, keys{"scale_in_after": "5s"}))
		servers := r.growFirst(2)
		job := named("small", needing(100))
		job.Meta = keys{drain.MetaProtected: "true"}
		r.run(servers[0], job)
		r.run(servers[1], named("other", job))
		r.follow(20*time.Second, noMax)
		r.wantSize(2)
		job.Meta = nil
		r.nomad.AddJob(job)
		r.follow(2*time.Minute, noMax)
		r.wantServers(servers[1])

		r.follow(2*time.Minute, noMax)
		r.forgetRequests()
		r.follow(5*time.Minute, noMax)
		r.wantRequests(0, sim.OpJob)
	})
}

func TestJobIsReadAgainThoughItsAllocationsShowNoChange(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.byDemand(nil)
		key := r.nomad.Submit(needing(100), 1, 0)
		r.follow(30*time.Second, noMax)
		r.nomad.Deploy(key, nomadsim.DeploymentPaused, nil)
		r.follow(2*r.interval, noMax)
		r.forgetRequests()
		r.follow(10*time.Minute, noMax)
		r.wantRequests(1, sim.OpJob)
	})
}

func TestBackoffOutlastsTheTimeThatItsJobIsUnread(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.byDemand(nil)
		r.interval = 10 * time.Second
		var evaluatedAnew atomic.Bool
		r.rewrite(func(request *http.Request, body []byte) []byte {
			if request.URL.Path == "/v1/evaluations" && evaluatedAnew.Load() {
				return bytes.ReplaceAll(body, []byte(`"ID":"`), []byte(`"ID":"new-`))
			}
			return body
		})
		r.nomad.Submit(nomadsim.JobSpec{ID: "slow", NoBridge: true}, 1, 0)
		r.follow(8*time.Minute, noMax)
		r.wantSize(0)
		r.slowJobs("slow", 10*time.Second)
		evaluatedAnew.Store(true)
		r.follow(3*time.Minute, noMax)
		r.wantRequests(1, sim.OpCreate)
	})
}
