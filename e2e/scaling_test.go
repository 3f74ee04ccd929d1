package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/examples"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// osNovaAgent describes an agent as os-nova's users have it. Nothing in it says how nodes match servers.
func (s *stack) osNovaAgent(login, policyKeys map[string]string) harness.AgentOptions {
	return harness.AgentOptions{
		Config:   harness.ParseAgentConfig("").Target("os-nova", login),
		Policies: []*harness.Policy{harness.ParsePolicy(s.read("testdata/os-nova-policy.hcl")).FollowDial().Set(policyKeys)},
		Files:    map[string]string{"user-data.gotxt": s.read("testdata/user-data.gotxt")},
	}
}

func TestExamplePolicy(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.OpenStack)
	s.startAgent(s.osNovaAgent(c.AgentConfig(), map[string]string{"node_meta": "team=web"}))

	var stops atomic.Int64
	c.Wire().Intercept(func(request sim.Request) sim.Fault {
		for _, machine := range c.Machines() {
			if request.Op != sim.OpStop || !strings.Contains(request.Path, machine.ID) {
				continue
			}
			stops.Add(1)
			all, _ := s.nodeMeta() // another node may be going down just now
			meta := all[machine.Hostname]
			if meta[drain.MetaState] != "drained" || meta[drain.MetaPool] != "workers" || meta[drain.MetaReason] == "" {
				t.Errorf("%s is being stopped, and its node has the meta %v", machine.Name, meta)
			}
		}
		return sim.Fault{}
	})

	s.scaleTo(c, 4)
	if got := harness.ZoneSizes(c); !slices.Equal(got, []int{1, 1, 2}) {
		t.Errorf("the zones hold %v", got)
	}
	s.await("each node has the meta of its user data and of node_meta", func() error {
		all, err := s.nodeMeta()
		for _, machine := range c.Machines() {
			if meta := all[machine.Hostname]; meta["team"] != "web" || meta["zone"] != machine.Zone || meta["pool"] != "workers" {
				return fmt.Errorf("%s has %v", machine.Name, meta)
			}
		}
		return err
	})

	web := harness.Service{Name: "web", Count: 4, MemoryMB: 64, StopTime: 2 * time.Second}
	s.run(web)
	if census, err := web.Census(t.Context(), s.nomad.API()); err != nil || len(census.ByNode) <= 2 {
		t.Fatalf("the scale-in would have no work to move: %+v, %v", census, err)
	}
	s.keepsRunning(web, func() { s.scaleTo(c, 2) })
	if got := harness.ZoneSizes(c); !slices.Equal(got, []int{1, 1}) {
		t.Errorf("the zones hold %v", got)
	}

	// The tasks are still stopping when the last drains complete.
	web.Count = 0
	s.dial.Set(0)
	s.must(web.Submit(t.Context(), s.nomad.API()))
	s.scaleTo(c, 0)
	if stops.Load() < 4 {
		t.Errorf("stop_first stopped %d of 4 servers", stops.Load())
	}
}

const exoscaleClass = "swiss"

// bothDrivers describes an agent with a pool in each cloud. The pools have one name, and one dial.
func bothDrivers(nova, exoscale *harness.Cloud) harness.AgentOptions {
	options := example(nova, nova.ExamplePolicy().FollowDial())
	options.Config.Target(exoscale.Driver, exoscale.AgentConfig()).Target(exoscale.Driver, map[string]string{"template_dir": "templates"})
	options.Files["exoscale.tmpl"] = exoscale.Example(templateFile)
	options.Policies = append(options.Policies, exoscale.ExamplePolicy().FollowDial().Set(map[string]string{
		"node_class": exoscaleClass, "user_data_template": "exoscale.tmpl",
		"user_data_vars": "nomad_server=unused.invalid,datacenter=dc1,node_class=" + exoscaleClass,
	}))
	return options
}

func (s *stack) scaleBothTo(nova, exoscale *harness.Cloud, count int) {
	s.Helper()
	s.scaleTo(nova, count)
	s.await("the pool on Exoscale has too", func() error { return s.settled(exoscale, exoscaleClass, count) })
}

func TestBothDriversInOneAgent(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	nova, exoscale := s.startCloud(harness.OpenStack), s.startCloud(harness.Exoscale)
	s.startAgent(bothDrivers(nova, exoscale))
	s.scaleBothTo(nova, exoscale, 2)
	s.scaleBothTo(nova, exoscale, 1)
}

func TestPercentageExampleKeepsTheNodesThatWorkNeeds(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.OpenStack)
	options := example(c, harness.ParsePolicy(examples.Read("percentage/workers.hcl")).Unset("security_groups").Set(c.Policy()))
	options.Config = harness.ParseAgentConfig(examples.Read("percentage/agent.hcl")).Target(c.Driver, c.AgentConfig())
	large := work{name: "large", count: 1, memory: 900}
	apart := work{name: "apart", count: 2, group: "constraint { distinct_hosts = true }"}
	s.submit(large)
	s.submit(apart)
	agent := s.startAgent(options)
	s.awaitPlaced(apart, c, 2)
	s.stopJob(large)
	s.awaitLine(&agent.Log, "distinct_hosts")
	s.awaitPlaced(apart, c, 2)
	s.wantLines(agent, 0, "draining node")
	s.stopJob(apart)
	s.await("the pool is at its min_size", func() error { return s.settled(c, workerClass, 1) })
}

func TestRolloutToANewImage(t *testing.T) {
	onEachCloud(t, func(s *stack, c *harness.Cloud) {
		const size = 3
		agent := s.startAgent(example(c, c.ExamplePolicy().FollowDial().Set(map[string]string{"replace_on_drift": "true"})))
		s.scaleTo(c, size)
		// Every node has the port taken, so an allocation can move only to a successor that has already joined.
		web := harness.Service{Name: "web", Count: size, MemoryMB: 64, StaticPort: 8080, StopTime: 500 * time.Millisecond}
		s.run(web)
		old := c.Machines()

		s.keepsRunning(web, func() {
			c.PublishImage()
			s.must(agent.Signal(syscall.SIGHUP)) // or the plugin would look the name up again only in five minutes
			s.await("every server has been replaced", func() error {
				for _, machine := range c.Machines() {
					if slices.ContainsFunc(old, func(m cloudtest.Machine) bool { return m.ID == machine.ID }) {
						return fmt.Errorf("%s is still there", machine.Name)
					}
				}
				return s.settled(c, workerClass, size)
			})
		})
		if creates := len(c.Wire().Requests(sim.OpCreate)); creates != 2*size {
			s.Errorf("%d servers and their successors took %d creates", size, creates)
		}
	})
}
