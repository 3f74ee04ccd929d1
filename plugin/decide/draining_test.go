package decide_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// drainOf returns a look at a drain of a node with one healthy replica, whose fellow elsewhere has this health.
func drainOf(fellow drain.Health) decide.DrainLook {
	job := drain.JobKey{Namespace: "default", ID: "web"}
	here := []drain.Allocation{{ID: "a", Job: job, Group: "main", Health: drain.Healthy}}
	return decide.DrainLook{
		Node:        &drain.Node{ID: "here", Status: drain.Ready, LastDrain: &drain.Drain{Status: drain.DrainRunning}},
		Allocations: here, Policy: new(config.Policy), Claim: drain.Claim{Reason: string(state.ScaleIn)},
		Work: &state.Work{
			Allocations: map[string][]drain.Allocation{"here": here, "there": {{ID: "b", Job: job, Group: "main", Health: fellow}}},
			Jobs:        map[drain.JobKey]*drain.Job{job: {Groups: map[string]drain.Group{"main": {Count: 2}}}},
		},
	}
}

func TestDeadlineIsWithdrawnFromADrainThatFindsServices(t *testing.T) {
	for withdrawn, want := range map[bool]decide.DrainStep{false: decide.Resume, true: decide.KeepWaiting} {
		look := drainOf(drain.Healthy)
		look.Policy.Drain.Deadline, look.Node.LastDrain.HasDeadline = 5*time.Minute, !withdrawn
		if step, why := look.Next(); step != want || look.Spec().Deadline != 0 {
			t.Errorf("withdrawn %t: the step is %d (%s), with %+v", withdrawn, step, why, look.Spec())
		}
	}
}

func TestLastHealthyReplicaIsNotLeftToAVerdictOnItsFellows(t *testing.T) {
	look := drainOf(drain.Unproven)
	if step, why := look.Next(); step != decide.Refuse || !strings.Contains(why, "only healthy replicas") {
		t.Errorf("the step is %d (%s)", step, why)
	}
	look.Claim.Forced = true
	if step, why := look.Next(); step != decide.KeepWaiting {
		t.Errorf("by force, the step is %d (%s)", step, why)
	}
}
