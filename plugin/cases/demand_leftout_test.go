package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func (r *rig) wantStuckOn(obstacle string, texts ...string) {
	r.t.Helper()
	if why := r.wantStuck(obstacle)[0].Why; !holdsAll(why, texts) {
		r.t.Errorf("it says %q, want %q", why, texts)
	}
	r.wantLoggedOnce(append(texts, "[WARN]")...)
}

// withLeastRights keeps a record, with a token that may read jobs and not list them.
func (r *rig) withLeastRights() {
	r.keepRecord()
	r.nomad.SetToken(nomadsim.Token{NoListJobs: true, NoHostVolumeRead: true})
}

func TestBootThatOutlastsAProgressDeadlineIsATroubleUntilItIsCured(t *testing.T) {
	for name, cure := range map[string]func(*nomadsim.Sim, drain.JobKey){"scaled": (*nomadsim.Sim).Rescale, "stopped": (*nomadsim.Sim).StopJob} {
		t.Run(name, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.withLeastRights()
				r.byDemand(keys{"scale_in_after": "10m"})
				r.growFirst(1)
				r.interval = 10 * time.Second
				r.guestsAre(func(_ cloudtest.Machine, g *guest) { g.After = 2 * time.Minute })
				web := named("web", needing(5000))
				web.ProgressDeadline = time.Minute
				key := r.nomad.Submit(web, 3, 0)
				r.follow(50*time.Second, noMax)
				r.wantStuck()
				r.follow(3*time.Minute, noMax)
				r.wantStuckOn("deployment/progress_deadline", "web.main", "nomad job scale")
				r.wantRequests(3, sim.OpCreate)

				cure(r.nomad, key)
				r.follow(20*time.Second, noMax)
				r.wantStuck()
				r.wantAllPlacedOn(3)
			})
		})
	}
}

func TestOverdueServiceIsATroubleOnlyOfAPoolThatCouldRunIt(t *testing.T) {
	for class, want := range map[string][]string{"nowhere": {"deployment/progress_deadline"}, nodeClass: nil} {
		t.Run("it avoids "+class, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.withLeastRights()
				r.byDemand(nil)
				r.interval = 10 * time.Second
				r.nomad.AddNode(nomadsim.NodeSpec{Class: "static"})
				web := named("web", needing(5000))
				web.ProgressDeadline, web.Constraints = time.Minute, []drain.Constraint{{Attribute: "${node.class}", Operator: "!=", Value: class}}
				r.nomad.Submit(web, 2, 0)
				pass(2 * time.Minute)
				r.follow(2*time.Minute, noMax)
				r.wantStuck(want...)
				r.wantRequests(0, sim.OpCreate)
			})
		})
	}
}

func TestSystemJobThatABurstCrowdsOutIsATroubleUntilItRuns(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.withLeastRights()
		r.byDemand(nil)
		r.interval = 10 * time.Second
		r.nomad.AddJob(nomadsim.JobSpec{ID: "logs", Type: nomadsim.System, Resources: drain.Resources{MemoryMB: 1000}, LosesRace: true})
		burst := r.nomad.Submit(needing(7000), 2, 0)
		r.follow(3*time.Minute, noMax)
		r.wantAllPlacedOn(2)
		r.wantStuckOn("system-job/crowded", "logs.main", "priority")

		r.nomad.StopJob(burst)
		r.follow(20*time.Second, noMax)
		r.wantStuck()
	})
}

func TestSystemJobThatIsCrowdedOutElsewhereIsNoTroubleOfThePool(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.withLeastRights()
		r.byDemand(keys{"min_size": "1"})
		r.interval = 10 * time.Second
		r.nomad.AddNode(nomadsim.NodeSpec{Class: "static", Capacity: drain.Resources{MemoryMB: 500}})
		logs := nomadsim.JobSpec{ID: "everywhere", Type: nomadsim.System, Resources: drain.Resources{MemoryMB: 1000}}
		r.nomad.AddJob(logs)
		logs.ID, logs.Constraints = "only-there", []drain.Constraint{{Attribute: "${node.class}", Operator: "=", Value: "static"}}
		r.nomad.AddJob(logs)
		r.follow(3*time.Minute, noMax)
		r.wantSize(1)
		r.wantStuck()
	})
}
