package e2e

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
)

const (
	sleep = "exec /bin/sleep 3600"
	// mayInterrupt lets a service of one be moved to save a server.
	mayInterrupt = `meta = { "autoscaler.may_interrupt" = "true" }`
)

// work is a job of one group, with more HCL in the job and in the group.
type work struct {
	name, kind, job, group string
	count, cpu, memory     int
	// script is what the task's shell runs. The default sleeps.
	script string
}

func (s *stack) submit(w work) {
	s.Helper()
	s.must(s.nomad.Submit(s.Context(), fmt.Sprintf(`job %q {
  type = %q
  %s
  group "main" {
    count = %d
    %s
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", %q]
      }
      resources {
        cpu    = %d
        memory = %d
      }
    }
  }
}`, w.name, cmp.Or(w.kind, "service"), w.job, w.count, w.group, cmp.Or(w.script, sleep), cmp.Or(w.cpu, 20), cmp.Or(w.memory, 32))))
}

func (s *stack) allRunning(w work) error {
	allocations, _, err := s.nomad.API().Jobs().Allocations(w.name, false, nil)
	running := 0
	for _, a := range allocations {
		if a.ClientStatus == api.AllocClientStatusRunning && a.DesiredStatus == api.AllocDesiredStatusRun {
			running++
		}
	}
	if err == nil && running != w.count {
		return fmt.Errorf("%d run", running)
	}
	return err
}

func (s *stack) awaitPlaced(w work, c harness.Machines, servers int) {
	s.Helper()
	s.await(fmt.Sprintf("%s runs, in a pool of %d", w.name, servers), func() error {
		return cmp.Or(s.allRunning(w), s.settled(c, workerClass, servers))
	})
}

func (s *stack) stopJob(w work) {
	s.Helper()
	_, _, err := s.nomad.API().Jobs().Deregister(w.name, true, nil)
	s.must(err)
}

func (s *stack) wantLines(agent *harness.Agent, n int, message string) {
	s.Helper()
	if got := agent.Log.Count(message); got != n {
		s.Errorf("the log says %q %d times, want %d", message, got, n)
	}
}

// byDemand describes an agent with the cloud's example files, which knows the size of a test's nodes.
func byDemand(c *harness.Cloud, scaleInAfter time.Duration) harness.AgentOptions {
	return example(c, c.ExamplePolicy().Set(map[string]string{"scale_in_after": scaleInAfter.String(), "node_resources": harness.NodeResources}))
}

// awaitTicks waits until the agent has found so many more times that the pool has the right size.
func (s *stack) awaitTicks(agent *harness.Agent, ticks int) {
	s.Helper()
	before := agent.Log.Count(harness.LeftAlone)
	s.await("the agent has left the pool alone", func() error {
		if got := agent.Log.Count(harness.LeftAlone) - before; got < ticks {
			return fmt.Errorf("it has done so %d times", got)
		}
		return nil
	})
}
