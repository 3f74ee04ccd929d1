package e2e

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestPluginExitsWhenItsAgentIsKilled(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.OpenStack)
	agent := s.startAgent(example(c, c.ExamplePolicy().FollowDial()))
	pid, err := strconv.Atoi(fmt.Sprint(s.awaitLine(&agent.Log, "plugin started").Fields["pid"]))
	s.must(err)
	// Once all is quiet the plugin writes no more lines, so it is not a broken pipe that ends it.
	s.awaitLine(&agent.Log, "no action needed")
	if !alive(pid) {
		t.Fatalf("the plugin, process %d, is not running", pid)
	}

	s.must(agent.Signal(syscall.SIGKILL))
	s.await("the plugin has exited", func() error {
		if alive(pid) {
			return fmt.Errorf("process %d lives on", pid)
		}
		return nil
	})
}

// alive is false of a zombie too, as a container may have nothing that reaps orphans.
func alive(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(status), "(zombie)")
}

func TestCloudIsDownWhenTheAgentStarts(t *testing.T) {
	onEachCloud(t, func(s *stack, c *harness.Cloud) {
		// A dropped connection reads as "EOF", which in an error from Status would make the agent reset its policies.
		c.Wire().Intercept(func(sim.Request) sim.Fault { return sim.Fault{Drop: true} })
		s.dial.Set(1)
		agent := s.startAgent(example(c, c.ExamplePolicy().FollowDial()))
		s.awaitLine(&agent.Log, "target not ready")
		s.await("the plugin has tried the cloud", func() error {
			if len(c.Wire().Requests()) == 0 {
				return errors.New("it has sent nothing")
			}
			return nil
		})
		s.awaitLine(&agent.Log, "external_plugin."+c.Driver, "not ready")

		c.Wire().Intercept(nil)
		s.scaleTo(c, 1)
		if entry, found := agent.Log.Find("failed to get target status"); found {
			s.Errorf("Status returned an error: %s", entry)
		}
	})
}
