package nomadsim_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
)

// wantNode compares a node's status, its drain's, and the number of tasks that run on it.
func wantNode(t *testing.T, s *nomadsim.Sim, id, want string) {
	t.Helper()
	n, _ := s.Node(id)
	if got := fmt.Sprintf("%s/%s/%d", n.Status, n.Drain, len(n.Running)); got != want {
		t.Errorf("%s is %s, want %s", n.Name, got, want)
	}
}

func TestServiceMovesToANodeThatTakesIt(t *testing.T) {
	simulate(t, func(t *testing.T, s *nomadsim.Sim) {
		worker := nomadsim.NodeSpec{Class: "worker"}
		from, ineligible := s.AddNode(worker), s.AddNode(worker)
		otherClass := s.AddNode(nomadsim.NodeSpec{})
		small := s.AddNode(nomadsim.NodeSpec{Class: "worker", Capacity: drain.Resources{CPU: 10}})
		to := s.AddNode(worker)
		s.SetEligible(ineligible, false)
		job := s.AddJob(nomadsim.JobSpec{Constraints: []drain.Constraint{{Attribute: "${node.class}", Operator: "=", Value: "worker"}}})
		s.AddAllocation(nomadsim.AllocationSpec{Job: job, NodeID: from, StopTakes: time.Minute})

		s.Drain(from, drain.Spec{})
		time.Sleep(time.Minute)
		wantNode(t, s, from, "ready/draining/1")
		wantNode(t, s, to, "ready//1")
		time.Sleep(2 * time.Second)
		wantNode(t, s, from, "ready/complete/0")
		for _, id := range []string{ineligible, otherClass, small} {
			wantNode(t, s, id, "ready//0")
		}
	})
}

func TestUnplacedAllocationStallsTheDrain(t *testing.T) {
	simulate(t, func(t *testing.T, s *nomadsim.Sim) {
		from, job := s.AddNode(nomadsim.NodeSpec{}), s.AddJob(nomadsim.JobSpec{})
		s.AddAllocation(nomadsim.AllocationSpec{Job: job, NodeID: from})
		s.AddAllocation(nomadsim.AllocationSpec{Job: job, NodeID: from})
		s.Drain(from, drain.Spec{})
		time.Sleep(time.Hour)
		wantNode(t, s, from, "ready/draining/1")
		if s.Unplaced() != 1 {
			t.Errorf("%d are unplaced", s.Unplaced())
		}
		to := s.AddNode(nomadsim.NodeSpec{})
		time.Sleep(2 * time.Second)
		wantNode(t, s, from, "ready/complete/0")
		wantNode(t, s, to, "ready//2")
	})
}

func TestBatchRunsUntilItEndsOrTheDeadline(t *testing.T) {
	simulate(t, func(t *testing.T, s *nomadsim.Sim) {
		id, job := s.AddNode(nomadsim.NodeSpec{}), s.AddJob(nomadsim.JobSpec{Type: nomadsim.Batch, StopTakes: 10 * time.Second})
		s.AddAllocation(nomadsim.AllocationSpec{Job: job, NodeID: id, RunsFor: time.Minute})
		s.AddAllocation(nomadsim.AllocationSpec{Job: job, NodeID: id})
		s.Drain(id, drain.Spec{Deadline: time.Hour})
		time.Sleep(time.Hour - time.Second)
		wantNode(t, s, id, "ready/draining/1")
		time.Sleep(2 * time.Second)
		wantNode(t, s, id, "ready/complete/1")
		time.Sleep(10 * time.Second)
		wantNode(t, s, id, "ready/complete/0")
	})
}

func TestPowerOffShowsAfterTheHeartbeatDelay(t *testing.T) {
	simulate(t, func(t *testing.T, s *nomadsim.Sim) {
		id, other := s.AddNode(nomadsim.NodeSpec{}), s.AddNode(nomadsim.NodeSpec{})
		s.AddAllocation(nomadsim.AllocationSpec{Job: s.AddJob(nomadsim.JobSpec{}), NodeID: id})
		if cutShort := s.PowerOff(id); len(cutShort) != 1 {
			t.Errorf("it cut short %v", cutShort)
		}
		time.Sleep(nomadsim.HeartbeatDelay - time.Second)
		wantNode(t, s, id, "ready//0")
		wantNode(t, s, other, "ready//0")
		time.Sleep(2 * time.Second)
		wantNode(t, s, id, "down//0")
		wantNode(t, s, other, "ready//1")
		s.Resume(id)
		wantNode(t, s, id, "ready//0")
	})
}

func TestMetadataReachesTheNodeLate(t *testing.T) {
	simulate(t, func(t *testing.T, s *nomadsim.Sim) {
		view := newScenario(t, newSimWorld(s))
		s.SetMeta(view.nodeID, "by-hand", "yes")
		s.UnsetMeta(view.nodeID, "rack")
		time.Sleep(6*time.Second - 1)
		early := view.node().Meta
		time.Sleep(4 * time.Second)
		late := view.node().Meta
		if got := fmt.Sprintf("%q", []string{early.Get("by-hand"), early.Get("rack"), late.Get("by-hand"), late.Get("rack")}); got != `["" "r1" "yes" ""]` {
			t.Errorf("got %s", got)
		}
	})
}

func TestTokenWithoutReadJobSeesAnEmptyNode(t *testing.T) {
	simulate(t, func(t *testing.T, s *nomadsim.Sim) {
		view := newScenario(t, newSimWorld(s))
		view.run(nomadsim.JobSpec{ID: "web"})
		view.awaitWork("web")
		s.SetToken(nomadsim.Token{NoReadJob: true, NoNodeWrite: true})
		view.awaitWork("")
		if err := view.client.CanChangeNodes(t.Context()); !errors.Is(err, drain.ErrDenied) {
			t.Errorf("CanChangeNodes = %v", err)
		}
	})
}

func TestOnlyTenEventsAreKept(t *testing.T) {
	simulate(t, func(t *testing.T, s *nomadsim.Sim) {
		view, registered := newScenario(t, newSimWorld(s)), time.Now()
		for toggles := 1; toggles <= 10; toggles++ {
			time.Sleep(time.Minute)
			s.SetEligible(view.nodeID, toggles%2 == 0)
			if first := view.node().FirstSeen; first.Equal(registered) != (toggles < 10) {
				t.Errorf("after %d toggles the oldest event is from %v", toggles, first)
			}
		}
	})
}

func TestDrainMovesOneAllocationOfAJobAtATime(t *testing.T) {
	simulate(t, func(t *testing.T, s *nomadsim.Sim) {
		s.PlaceAsNomad(1)
		from := s.AddNode(nomadsim.NodeSpec{})
		s.Submit(nomadsim.JobSpec{}, 3, 0)
		time.Sleep(time.Minute)
		to := s.AddNode(nomadsim.NodeSpec{})
		s.Drain(from, drain.Spec{})
		time.Sleep(15 * time.Second)
		wantNode(t, s, from, "ready/draining/1")
		wantNode(t, s, to, "ready//2")
		time.Sleep(10 * time.Second)
		wantNode(t, s, from, "ready/complete/0")
		wantNode(t, s, to, "ready//3")
	})
}
