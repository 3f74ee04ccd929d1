package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

const (
	bootTime     = 300 * time.Millisecond
	templateFile = "cloud-init.yaml.tmpl"
	workerClass  = harness.WorkerClass
)

// stack is one test's Nomad, and all that the test starts around it.
type stack struct {
	*testing.T
	nomad  *nomadtest.Cluster
	guests *harness.Guests
	dial   *harness.Dial
	// patience bounds each wait. It is many times what any needs.
	patience time.Duration
}

func newStack(t *testing.T, options nomadtest.Options) *stack {
	t.Helper()
	// A live node must not be taken for down on a busy machine.
	options.HeartbeatGrace = cmp.Or(options.HeartbeatGrace, 10*time.Second)
	s := &stack{T: t, nomad: nomadtest.New(t, options), dial: harness.NewDial(), patience: 3 * time.Minute}
	s.guests = harness.NewGuests(s.nomad)
	t.Cleanup(func() {
		s.dial.Close()
		s.guests.Close()
		if err := s.guests.Err(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// onEachCloud runs the test on both simulators at once.
func onEachCloud(t *testing.T, test func(*stack, *harness.Cloud)) {
	t.Parallel()
	for _, name := range []string{harness.OpenStack, harness.Exoscale} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStack(t, nomadtest.Options{})
			test(s, s.startCloud(name))
		})
	}
}

func (s *stack) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *stack) read(path string) string {
	s.Helper()
	content, err := os.ReadFile(path)
	s.must(err)
	return string(content)
}

// await repeats the check until it passes.
func (s *stack) await(what string, check func() error) {
	s.Helper()
	began := time.Now()
	for err := check(); err != nil; err = check() {
		if time.Since(began) > s.patience {
			s.Fatalf("gave up waiting until %s: %v", what, err)
		}
		time.Sleep(200 * time.Millisecond)
	}
	s.Logf("%s, after %s", what, time.Since(began).Round(100*time.Millisecond))
}

// awaitLine waits for a line of the log that holds all the words.
func (s *stack) awaitLine(log *harness.Log, words ...string) (entry harness.Entry) {
	s.Helper()
	s.await(fmt.Sprintf("the log says %q", words), func() error {
		var found bool
		if entry, found = log.Find(words...); !found {
			return errors.New("it does not")
		}
		return nil
	})
	return entry
}

func (s *stack) startCloud(name string) *harness.Cloud {
	s.Helper()
	c, err := harness.StartCloud(name, bootTime, s.guests.PowerOn, s.guests.PowerOff)
	s.must(err)
	s.Cleanup(func() {
		if !s.Failed() {
			s.await("the cloud is left clean", c.Err)
		}
		c.Close()
	})
	return c
}

// example describes an agent with the cloud's example files and this policy.
func example(c *harness.Cloud, policy *harness.Policy) harness.AgentOptions {
	return harness.AgentOptions{
		Config: c.ExampleConfig(), Policies: []*harness.Policy{policy},
		Files: map[string]string{templateFile: c.Example(templateFile)},
	}
}

func (s *stack) startAgent(options harness.AgentOptions) *harness.Agent {
	s.Helper()
	options.Binary, options.PluginDir = cmp.Or(options.Binary, agentBinary), cmp.Or(options.PluginDir, pluginDir)
	options.NomadAddress = s.nomad.Address()
	options.Config.Dial(s.dial)
	ctx, cancel := context.WithTimeout(s.Context(), s.patience)
	defer cancel()
	agent, err := harness.StartAgent(ctx, options)
	s.must(err)
	s.Cleanup(func() {
		agent.Close()
		if s.Failed() {
			s.Logf("the agent's log:\n%s", &agent.Log)
		}
	})
	return agent
}

func (s *stack) settled(c harness.Machines, class string, count int) error {
	return harness.Settled(s.Context(), s.nomad.API(), c, class, count)
}

// scaleTo turns the dial, and waits until the pool has followed.
func (s *stack) scaleTo(c harness.Machines, count int) {
	s.Helper()
	s.dial.Set(count)
	s.await(fmt.Sprintf("the pool has settled at %d", count), func() error { return s.settled(c, workerClass, count) })
}

// nodeMeta asks the clients themselves for their metadata, and returns it by node name.
func (s *stack) nodeMeta() (map[string]map[string]string, error) {
	nodes, _, err := s.nomad.API().Nodes().List(nil)
	meta := map[string]map[string]string{}
	for _, node := range nodes {
		reply, readErr := s.nomad.API().Nodes().Meta().Read(node.ID, nil)
		if err = errors.Join(err, readErr); readErr == nil {
			meta[node.Name] = reply.Meta
		}
	}
	return meta, err
}

// run submits a service and waits until all of it runs.
func (s *stack) run(service harness.Service) {
	s.Helper()
	s.must(service.Submit(s.Context(), s.nomad.API()))
	s.awaitRunning(service)
}

func (s *stack) awaitRunning(service harness.Service) {
	s.Helper()
	s.await(service.Name+" is deployed", func() error { return service.Deployed(s.Context(), s.nomad.API()) })
}

// keepsRunning fails the test unless the service keeps its count during the change.
func (s *stack) keepsRunning(service harness.Service, change func()) {
	s.Helper()
	verdict := service.Watch(s.Context(), s.nomad.API())
	defer func() {
		if err := verdict(); err != nil {
			s.Error(err)
		}
	}()
	change()
	s.awaitRunning(service)
}
