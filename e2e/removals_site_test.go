//go:build removals

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// The tests named TestRemoval hold the table of docs/safety.md to a real Nomad. They sit through the plugin's own
// waits, so only `make test-removals` runs them.

const (
	quickUpdate  = "update {\nmin_healthy_time = \"1s\"\n}\n"
	quickMigrate = "migrate { min_healthy_time = \"1s\" }\n"
	quickMoves   = quickUpdate + quickMigrate
	noRestarts   = "restart {\nattempts = 0\nmode = \"fail\"\n}\n"
	oneOnEach    = "constraint { distinct_hosts = true }\n"
)

// site is one pool, with the agent that scales it just now and the same files for the commands.
type site struct {
	*stack
	cloud *harness.Cloud
	agent *harness.Agent
	desk  workspace
	token string
}

// server is a machine with its node.
type server struct {
	cloudtest.Machine
	nodeID string
}

func newSite(t *testing.T, cloudName string, options nomadtest.Options) *site {
	t.Parallel()
	options.HeartbeatGrace = cmp.Or(options.HeartbeatGrace, time.Minute)
	s := newStack(t, options)
	s.patience = 5 * time.Minute
	return &site{stack: s, cloud: s.startCloud(cloudName)}
}

// start kills the agent, if there is one, and starts another.
func (s *site) start(options harness.AgentOptions) {
	s.Helper()
	if s.agent != nil {
		s.agent.Close()
	}
	options.NomadToken = s.token
	options.Config.Target(s.cloud.Driver, map[string]string{"state_path": "nomad-autoscaler/pools"})
	s.agent, s.desk = s.startAgent(options), s.workspace(options)
}

// followDial has the agent's count size the pool, so that each removal is the policy's.
func (s *site) followDial(count int, keys map[string]string) {
	s.Helper()
	s.dial.Set(count)
	s.start(example(s.cloud, s.cloud.ExamplePolicy().FollowDial().Set(keys)))
}

// saveMoney has the work size the pool, and consolidates it at once.
func (s *site) saveMoney(keys map[string]string) {
	s.Helper()
	options := byDemand(s.cloud, 2*time.Second)
	options.Policies[0].Set(keys)
	s.start(options)
}

// grow returns the servers of a new pool, which follows the dial.
func (s *site) grow(count int) []server {
	s.Helper()
	s.followDial(count, nil)
	s.awaitSize(count)
	return s.servers()
}

func (s *site) awaitSize(count int) {
	s.Helper()
	s.await(fmt.Sprintf("the pool has settled at %d", count), func() error { return s.settled(s.cloud, workerClass, count) })
}

func (s *site) servers() (servers []server) {
	s.Helper()
	s.awaitJoinMarks(s.cloud)
	for _, machine := range s.cloud.Machines() {
		servers = append(servers, server{machine, cloud.ParseMarks(machine.Labels).Node})
	}
	return servers
}

// protect keeps servers from being picked, which leaves their room to the work of the others.
func (s *site) protect(servers ...server) {
	for _, kept := range servers {
		s.cloud.SetLabel(kept.ID, cloud.ProtectedMark, "true")
	}
}

// place runs the work on these servers. A constraint would do that too, but would keep it from moving.
func (s *site) place(w work, on ...server) {
	s.Helper()
	others := slices.DeleteFunc(s.servers(), func(other server) bool {
		return slices.ContainsFunc(on, func(chosen server) bool { return chosen.ID == other.ID })
	})
	open := func(eligible bool) {
		for _, other := range others {
			_, err := s.nomad.API().Nodes().ToggleEligibility(other.nodeID, eligible, nil)
			s.must(err)
		}
	}
	open(false)
	s.submit(w)
	s.await(w.name+" runs", func() error { return s.allRunning(w) })
	open(true)
	if w.kind == "" {
		s.awaitDeployment(w, api.DeploymentStatusSuccessful)
	}
}

// awaitDeployment waits for that of the job's newest version.
func (s *site) awaitDeployment(w work, status string) {
	s.Helper()
	s.await(fmt.Sprintf("the deployment of %s is %s", w.name, status), func() error {
		job, _, err := s.nomad.API().Jobs().Info(w.name, nil)
		s.must(err)
		deployment, _, err := s.nomad.API().Jobs().LatestDeployment(w.name, nil)
		if err != nil || deployment == nil || deployment.JobVersion != *job.Version || deployment.Status != status {
			return errors.Join(err, fmt.Errorf("it is %+v", deployment))
		}
		return nil
	})
}

// signal is a file that tasks look for.
func (s *site) signal() (path string, raise func()) {
	path = filepath.Join(s.publicDir(), "signal")
	return path, func() { s.must(os.WriteFile(path, nil, 0o644)) }
}

// batch returns work that runs until it is let go, with one allocation on a node.
func (s *site) batch(name string, count int) (w work, finish func()) {
	done, finish := s.signal()
	return work{name: name, kind: "batch", count: count, group: oneOnEach, script: "until [ -e " + done + " ]; do /bin/sleep 1; done"}, finish
}

// running returns the job's allocations that run, and that Nomad has not been told to stop.
func (s *site) running(w work) []*api.AllocationListStub {
	s.Helper()
	allocations, _, err := s.nomad.API().Jobs().Allocations(w.name, false, nil)
	s.must(err)
	return slices.DeleteFunc(allocations, func(a *api.AllocationListStub) bool {
		return a.ClientStatus != api.AllocClientStatusRunning || a.DesiredStatus != api.AllocDesiredStatusRun
	})
}

// untouched returns a check that at least so many of the allocations that run now have never been stopped.
func (s *site) untouched(w work, least int) (check func()) {
	s.Helper()
	before := s.running(w)
	return func() {
		s.Helper()
		left := slices.DeleteFunc(s.running(w), func(a *api.AllocationListStub) bool {
			return !slices.ContainsFunc(before, func(b *api.AllocationListStub) bool { return a.ID == b.ID })
		})
		if len(left) < least {
			s.Fatalf("%d of the %d allocations of %s still run, want %d", len(left), len(before), w.name, least)
		}
	}
}

func (s *site) node(of server) *api.Node {
	s.Helper()
	node, _, err := s.nomad.API().Nodes().Info(of.nodeID, nil)
	s.must(err)
	return node
}

func (s *site) exists(wanted server) bool {
	return slices.ContainsFunc(s.cloud.Machines(), func(m cloudtest.Machine) bool { return m.ID == wanted.ID })
}

func (s *site) awaitGone(servers ...server) {
	s.Helper()
	for _, leaving := range servers {
		s.await(leaving.Name+" is deleted", func() error {
			if s.exists(leaving) {
				return errors.New("it is not")
			}
			return nil
		})
	}
}

// awaitGivenBack waits until the server has been drained, and is in service again.
func (s *site) awaitGivenBack(kept server) {
	s.Helper()
	s.await(kept.Name+" is given back", func() error {
		if !s.exists(kept) {
			s.Fatalf("%s was deleted", kept.Name)
		}
		if node := s.node(kept); node.LastDrain == nil || node.SchedulingEligibility != api.NodeSchedulingEligible {
			return fmt.Errorf("it is %s, and its last drain is %+v", node.SchedulingEligibility, node.LastDrain)
		}
		return nil
	})
}

// awaitEvaluations gives the agent several more chances to act. It evaluates only a pool that is ready.
func (s *site) awaitEvaluations() {
	s.Helper()
	count := func() int { return s.agent.Log.Count("calculating scaling target") }
	before := count()
	s.await("the agent has evaluated the policy several times", func() error {
		if got := count() - before; got < 6 {
			return fmt.Errorf("it has done so %d times", got)
		}
		return nil
	})
}

// wantNeverDrained lets the agent go on for a while first.
func (s *site) wantNeverDrained(servers ...server) {
	s.Helper()
	s.awaitEvaluations()
	for _, kept := range servers {
		if !s.exists(kept) {
			s.Fatalf("%s was deleted", kept.Name)
		}
		if last := s.node(kept).LastDrain; last != nil {
			s.Fatalf("%s was drained: %+v", kept.Name, last)
		}
	}
}

func (s *site) wantCreates(want int) {
	s.Helper()
	if got := len(s.cloud.Wire().Requests(sim.OpCreate)); got != want {
		s.Fatalf("%d servers were created, want %d", got, want)
	}
}

func (s *site) command(line string, exitCode int, patterns ...string) error {
	s.Helper()
	got := build{plugins: pluginDir}.run(s.T, s.desk, line+" -config agent.hcl")
	if got.exitCode != exitCode {
		return fmt.Errorf("%s: want the exit code %d, and got %s", line, exitCode, got)
	}
	if err := matchAll(strings.Join(strings.Fields(got.stdout+got.stderr), " "), patterns...); err != nil {
		return err
	}
	s.Logf("%s: %s", line, got)
	return nil
}

// requestWaits gives a command that is recorded, and cannot go on without -force. That is a trouble.
func (s *site) requestWaits(command string, kept server, reason string) {
	s.Helper()
	s.must(s.command(command+" -yes "+kept.Name, 0, "it has to wait", reason, "-force"))
	s.awaitSays("status -strict", 1, reason)
}

// awaitSays repeats a command that only reads.
func (s *site) awaitSays(line string, exitCode int, patterns ...string) {
	s.Helper()
	s.await(fmt.Sprintf("%s says %q", line, patterns), func() error {
		err := s.command(line, exitCode, patterns...)
		if err != nil {
			time.Sleep(2 * time.Second) // each try starts a process
		}
		return err
	})
}

// operator runs one of Nomad's own commands.
func (s *site) operator(args ...string) {
	s.Helper()
	if output, err := s.nomad.Run(s.Context(), args...); err != nil {
		s.Fatalf("nomad %s: %v\n%s", args, err, output)
	}
}
