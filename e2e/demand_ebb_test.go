package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// awaitClosed returns the ID of the one node that is ineligible, with no drain running.
func (s *stack) awaitClosed() (nodeID string) {
	s.Helper()
	s.await("one node is closed", func() error {
		nodes, _, err := s.nomad.API().Nodes().List(nil)
		nodes = slices.DeleteFunc(nodes, func(n *api.NodeListStub) bool {
			return n.Drain || n.SchedulingEligibility == api.NodeSchedulingEligible
		})
		if err != nil || len(nodes) != 1 {
			return errors.Join(err, fmt.Errorf("%d are", len(nodes)))
		}
		nodeID = nodes[0].ID
		return nil
	})
	return nodeID
}

// placedAfterReopening returns how long Nomad took to give the work to the node, once that was eligible again.
func (s *stack) placedAfterReopening(w work, nodeID string) time.Duration {
	s.Helper()
	node, _, err := s.nomad.API().Nodes().Info(nodeID, nil)
	s.must(err)
	allocations, _, err := s.nomad.API().Jobs().Allocations(w.name, false, nil)
	s.must(err)
	opened := slices.IndexFunc(node.Events, func(e *api.NodeEvent) bool { return strings.Contains(e.Message, "marked as eligible") })
	placed := slices.IndexFunc(allocations, func(a *api.AllocationListStub) bool { return a.NodeID == nodeID })
	if opened < 0 || placed < 0 {
		s.Fatalf("the node was reopened: %t; it was given the work: %t", opened >= 0, placed >= 0)
	}
	return time.Unix(0, allocations[placed].CreateTime).Sub(node.Events[opened].Timestamp)
}

func TestDemandClosesASurplusNodeReopensItAndStopsNoTask(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.Exoscale)
	agent := s.startAgent(byDemand(c, 8*time.Second))
	wide := work{name: "wide", kind: "batch", count: 2, memory: 600}
	s.submit(wide)
	s.awaitPlaced(wide, c, 2)
	// The large job leaves room for one of these on each node.
	gate := filepath.Join(s.publicDir(), "gate")
	long := work{name: "long", kind: "batch", count: 2, memory: 300, script: "until [ -e " + gate + " ]; do /bin/sleep 1; done"}
	s.submit(long)
	s.awaitPlaced(long, c, 2)
	s.stopJob(wide)
	closed := s.awaitClosed()

	wide.name = "wide-again"
	s.submit(wide)
	s.awaitPlaced(wide, c, 2)
	// A client that registers again wakes the scheduler too, but takes five seconds or more to do so.
	if took := s.placedAfterReopening(wide, closed); took > 4*time.Second {
		t.Errorf("the work was placed %s after the node was reopened", took)
	}
	s.must(s.nomad.Submit(s.Context(), `job "prune" {
  type = "sysbatch"
  periodic { cron = "*/4 * * * * * *" }
  group "main" {
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sleep"
        args    = ["2"]
      }
      resources {
        cpu    = 20
        memory = 16
      }
    }
  }
}`))
	s.stopJob(wide)
	s.awaitClosed()
	s.must(s.allRunning(long))

	s.must(os.WriteFile(gate, nil, 0o644))
	s.await("the pool is empty, though the sysbatch job goes on", func() error { return s.settled(c, workerClass, 0) })
	s.wantLines(agent, 2, "created server")
	allocations, _, err := s.nomad.API().Jobs().Allocations(long.name, false, nil)
	s.must(err)
	for _, a := range allocations {
		killed := slices.ContainsFunc(a.TaskStates["main"].Events, func(e *api.TaskEvent) bool { return e.Type == api.TaskKilled })
		if len(allocations) != long.count || a.ClientStatus != api.AllocClientStatusComplete || killed {
			t.Errorf("%s, one of %d, is %s; killed: %t", a.Name, len(allocations), a.ClientStatus, killed)
		}
	}
	launches, _, err := s.nomad.API().Jobs().PrefixList("prune/periodic-")
	s.must(err)
	if len(launches) < 2 {
		t.Errorf("the sysbatch job was launched %d times", len(launches))
	}
}
