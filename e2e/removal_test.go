package e2e

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// These turn on what Nomad does, so each runs on one cloud. plugin/cases has them on both.

// shutdowns gives each machine that is stopped a clean shutdown, and counts what follows.
type shutdowns struct {
	*stack
	selfDrains, starts atomic.Int64
}

// see is called before the cloud gets a request: a real client drains itself before its server shows as stopped.
func (s *shutdowns) see(op sim.Op, machineID string) {
	if op == sim.OpStart {
		s.starts.Add(1)
	}
	if op != sim.OpStop {
		return
	}
	node, _, err := s.nomad.API().Nodes().Info(s.guests.ShutDown(machineID), nil)
	if err == nil && node.LastDrain != nil && node.LastDrain.Meta["message"] == "shutting down" {
		s.selfDrains.Add(1)
	}
}

func (s *shutdowns) want(selfDrains int64) {
	s.Helper()
	if s.selfDrains.Load() != selfDrains || s.starts.Load() != 0 {
		s.Errorf("%d clients drained themselves and %d servers were started again, want %d and 0", s.selfDrains.Load(), s.starts.Load(), selfDrains)
	}
}

func TestStopFirstWithDrainOnShutdown(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.OpenStack)
	stops := &shutdowns{stack: s}
	c.Wire().Intercept(func(request sim.Request) sim.Fault {
		for _, machine := range c.Machines() {
			if strings.Contains(request.Path, machine.ID) {
				stops.see(request.Op, machine.ID)
			}
		}
		return sim.Fault{}
	})
	s.startAgent(s.osNovaAgent(c.AgentConfig(), nil))
	s.scaleTo(c, 3)
	s.scaleTo(c, 2)
	stops.want(1)
}

func TestServerOfACollectedNodeGoesFirst(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.Exoscale)
	options := func() harness.AgentOptions { return example(c, c.ExamplePolicy().FollowDial()) }
	agent := s.startAgent(options())
	s.scaleTo(c, 3)
	dead := c.Machines()[0]
	s.awaitMarks(c, dead, "its node", func(marks cloud.Marks) bool { return marks.Node != "" })

	nodeID := s.guests.Crash(dead.ID)
	s.awaitMarks(c, dead, "that its node is down", func(marks cloud.Marks) bool { return !marks.Down.IsZero() })
	agent.Close()
	s.await("Nomad has collected the node", func() error {
		s.must(s.nomad.API().System().GarbageCollect())
		nodes, _, err := s.nomad.API().Nodes().List(nil)
		if slices.ContainsFunc(nodes, func(n *api.NodeListStub) bool { return n.ID == nodeID }) {
			return errors.New("it has not")
		}
		return err
	})

	s.startAgent(options())
	s.scaleTo(c, 1)
	if creates := len(c.Wire().Requests(sim.OpCreate)); creates != 3 {
		t.Errorf("the one that works is not of the first three: there were %d creates", creates)
	}
}

func (s *stack) awaitMarks(c *harness.Cloud, machine cloudtest.Machine, what string, say func(cloud.Marks) bool) {
	s.Helper()
	s.await("the server's marks say "+what, func() error {
		for _, m := range c.Machines() {
			if m.ID == machine.ID && say(cloud.ParseMarks(m.Labels)) {
				return nil
			}
		}
		return errors.New("they do not")
	})
}
