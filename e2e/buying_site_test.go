package e2e

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// fields is one of Nomad's own structs.
type fields = map[string]any

// ghostSite is the real agent and scheduler, on an OpenStack whose nodes have no client. So they can have what this
// machine lacks, such as GPUs and CSI plugins.
type ghostSite struct {
	*stack
	cloud *harness.Cloud
	agent *harness.Agent
}

// boot registers a machine's node as often as it likes, each time with a change.
type boot func(m cloudtest.Machine, register func(change func(node fields)))

func joinsWith(change func(cloudtest.Machine, fields)) boot {
	return func(m cloudtest.Machine, register func(func(fields))) {
		register(func(node fields) { change(m, node) })
	}
}

var joinsPlainly = joinsWith(func(cloudtest.Machine, fields) {})

func newGhostSite(t *testing.T, boot boot) *ghostSite {
	t.Parallel()
	s := &ghostSite{stack: newStack(t, nomadtest.Options{HeartbeatGrace: time.Hour})}
	var booting sync.WaitGroup
	c, err := harness.StartCloud(harness.OpenStack, bootTime, func(m cloudtest.Machine) {
		booting.Go(func() { boot(m, func(change func(fields)) { s.register(m, change) }) })
	}, nil)
	s.must(err)
	t.Cleanup(func() {
		c.Close()
		booting.Wait()
	})
	s.cloud = c
	return s
}

func (s *ghostSite) register(m cloudtest.Machine, change func(fields)) {
	cores, memory, disk := []uint16{0, 1, 2, 3}, 7600, 37000
	if m.Size == "t1.small" {
		cores, memory, disk = []uint16{0}, 1900, 7000
	}
	ghost := nomadtest.Ghost{Name: m.Hostname, Class: workerClass, MemoryMB: memory, Meta: map[string]string{"unique.instance_id": m.ID}}
	ghost.Change = func(node fields) {
		node["ID"], node["SecretID"] = m.ID, m.ID
		resources := node["NodeResources"].(fields)
		resources["Cpu"] = fields{"CpuShares": 2500 * len(cores), "TotalCpuCores": len(cores), "ReservableCpuCores": cores}
		resources["Disk"] = fields{"DiskMB": disk}
		node["Attributes"].(map[string]string)["platform.aws.instance-type"] = m.Size
		change(node)
	}
	if _, err := s.nomad.AddGhost(s.Context(), ghost); err != nil && s.Context().Err() == nil {
		s.Error(err)
	}
}

func (s *ghostSite) start(keys map[string]string) {
	policy := s.cloud.ExamplePolicy().Set(map[string]string{"flavor_name": "t1.small,t1.large", "prices": "t1.small=1,t1.large=5"})
	s.agent = s.startAgent(example(s.cloud, policy.Set(keys)))
}

// queue submits batch work, whose allocations need no client to report their health.
func (s *ghostSite) queue(name string, count int, group, resources string) {
	s.Helper()
	s.must(s.nomad.Submit(s.Context(), batchJob(name, count, "", group, resources)))
}

func batchJob(name string, count int, job, group, resources string) string {
	return fmt.Sprintf(`job %q {
  type = "batch"
  %s
  group "main" {
    count = %d
    %s
    task "main" {
      driver = "raw_exec"
      config { command = "/bin/true" }
      resources {
        %s
      }
    }
  }
}`, name, job, count, group, resources)
}

// awaitGiven waits until so many allocations have a node, and the agent has then left the pool alone. It wants so many servers.
func (s *ghostSite) awaitGiven(allocations, servers int) {
	s.Helper()
	s.await("the work has its nodes", func() error {
		all, _, err := s.nomad.API().Allocations().List(nil)
		given := 0
		for _, a := range all {
			if a.DesiredStatus == api.AllocDesiredStatusRun {
				given++
			}
		}
		if err == nil && given != allocations {
			return fmt.Errorf("%d of %d allocations have one, on %d servers", given, allocations, len(s.cloud.Machines()))
		}
		return err
	})
	s.awaitTicks(s.agent, 2)
	s.wantLines(s.agent, servers, "created server")
}
