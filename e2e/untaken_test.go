package e2e

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

func TestDemandBuysNoSecondServerForWorkThatTheFirstDidNotTake(t *testing.T) {
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.Exoscale)
	// No node has this network, and the plugin reads nothing of a node's networks.
	s.submit(work{name: "picky", count: 3, memory: 600, group: "network {\nport \"p\" { host_network = \"absent\" }\n}"})
	agent := s.startAgent(byDemand(c, time.Hour))
	// The verdict takes a minute, which passes while this test waits for its turn.
	t.Parallel()
	s.awaitLine(&agent.Log, "picky.main", "did not take it")
	s.awaitTicks(agent, 1)
	s.wantLines(agent, 1, harness.Buying)
	s.wantLines(agent, 1, "created server")
}
