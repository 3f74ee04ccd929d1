package nomadsim_test

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestAddedAllocationsAreHealthyAndCounted(t *testing.T) {
	simulate(t, func(t *testing.T, s *nomadsim.Sim) {
		view := newScenario(t, newSimWorld(s))
		web := s.AddJob(nomadsim.JobSpec{ID: "web", Startup: nomadsim.Startup{HealthyAfter: nomadsim.Never}})
		s.FinishAllocation(s.AddAllocation(nomadsim.AllocationSpec{Job: web, NodeID: view.nodeID}))
		s.AddAllocation(nomadsim.AllocationSpec{Job: web, NodeID: view.nodeID})
		s.AddAllocation(nomadsim.AllocationSpec{Job: web, NodeID: view.nodeID, Starting: true})
		time.Sleep(5*time.Minute + time.Second)
		view.awaitJob("web", "v0 parity complete healthy", "v0 parity running healthy", "v0 parity running unhealthy")
		job, err := view.client.Job(t.Context(), web)
		view.must(err)
		if got := job.Groups[nomadsim.Group].Count; got != 2 {
			t.Errorf("the count is %d, want 2", got)
		}
	})
}

func TestReplacementTakesTheTimeThatItIsGiven(t *testing.T) {
	simulate(t, func(t *testing.T, s *nomadsim.Sim) {
		view := newScenario(t, newSimWorld(s))
		web := s.Submit(nomadsim.JobSpec{ID: "web"}, 1, 0)
		s.SetStartup(web, nomadsim.Startup{PendingFor: time.Minute})
		s.AddNode(nomadsim.NodeSpec{Name: "peer", Startup: nomadsim.Startup{HealthyAfter: 2 * time.Minute}})
		s.Drain(view.nodeID, drain.Spec{})
		time.Sleep(3 * time.Minute)
		next := view.awaitJob("web", "v0 parity complete healthy stop migrate", "v0 peer running healthy")[1]
		started := next.TaskStates[nomadsim.Group].StartedAt
		if pending, unproven := started.Sub(eventTime(next, "Task Setup")), next.DeploymentStatus.Timestamp.Sub(started); pending != time.Minute || unproven != 2*time.Minute {
			t.Errorf("it was pending for %v, and healthy %v later", pending, unproven)
		}
	})
}

func TestUpdateThatNeverGetsHealthyFails(t *testing.T) {
	simulate(t, func(t *testing.T, s *nomadsim.Sim) {
		view := newScenario(t, newSimWorld(s))
		web := s.Submit(nomadsim.JobSpec{ID: "web"}, 2, 0)
		s.Update(web, 1, func(next *nomadsim.JobSpec) { next.Startup.HealthyAfter = nomadsim.Never })
		view.awaitDeployments("web v1 running")
		time.Sleep(15 * time.Minute)
		view.awaitDeployments("web v1 failed")
		view.awaitJob("web", "v0 parity complete healthy stop", "v0 parity running healthy", "v1 parity running unhealthy")
	})
}

func TestGapIsNotFilledWhileADeploymentIsPaused(t *testing.T) {
	simulate(t, func(t *testing.T, s *nomadsim.Sim) {
		from := s.AddNode(nomadsim.NodeSpec{})
		web := s.Submit(nomadsim.JobSpec{}, 1, 0)
		s.Deploy(web, nomadsim.DeploymentPaused, nil)
		s.Drain(from, drain.Spec{})
		time.Sleep(time.Minute)
		to := s.AddNode(nomadsim.NodeSpec{})
		wantNode(t, s, to, "ready//0")
		s.SetDeployment(web, nomadsim.DeploymentRunning)
		wantNode(t, s, to, "ready//1")
	})
}

func TestStoppedJobOutlivesItsAllocations(t *testing.T) {
	simulate(t, func(t *testing.T, s *nomadsim.Sim) {
		view := newScenario(t, newSimWorld(s))
		s.StopJob(s.Submit(nomadsim.JobSpec{ID: "db"}, 1, 0))
		view.awaitJob("db", "v0 parity complete healthy stop")
		s.CollectAllocations()
		view.awaitJob("db")
		view.awaitText("the jobs", "default/db service dead stopped=true", view.listJobs)
		s.CollectJobs()
		view.awaitText("the jobs", "", view.listJobs)
	})
}

func TestEachServerHasAnIDOfItsOwn(t *testing.T) {
	simulate(t, func(t *testing.T, s *nomadsim.Sim) {
		other := nomadsim.New(&sim.InProcess{})
		defer other.Close()
		view, first := newScenario(t, newSimWorld(s)), s.ServerID()
		second := s.ReplaceServer()
		members, err := view.api("").Agent().Members()
		view.must(err)
		if served := members.Members[0].Tags["id"]; first == other.ServerID() || first == second || served != second {
			t.Errorf("the IDs are %s and then %s, beside %s, and it serves %s", first, second, other.ServerID(), served)
		}
	})
}
