package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/examples"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

func (s *stack) burstAndBackToZero(c harness.Machines, agent *harness.Agent) {
	first, burst := work{name: "first", count: 1, memory: 400}, work{name: "burst", kind: "batch", count: 5, memory: 400}
	s.submit(first)
	s.awaitPlaced(first, c, 1)
	s.submit(burst)
	s.awaitPlaced(burst, c, 3)
	s.stopJob(burst)
	s.awaitPlaced(first, c, 1)
	s.stopJob(first)
	s.await("the pool is empty", func() error { return s.settled(c, workerClass, 0) })
	s.wantLines(agent, 2, harness.Buying)
	s.wantLines(agent, 3, "created server")
}

func TestDemandBuysABurstInOneRoundAndGoesBackToZero(t *testing.T) {
	onEachCloud(t, func(s *stack, c *harness.Cloud) { s.burstAndBackToZero(c, s.startAgent(byDemand(c, 6*time.Second))) })
}

// These turn on what Nomad does, so they run on one cloud. plugin/cases has them on both.
func TestDemandSeesWhatAPercentageCannot(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.Exoscale)
	agent := s.startAgent(byDemand(c, time.Hour))
	s.submit(work{name: "giant", count: 1, memory: 4000})
	s.awaitLine(&agent.Log, "no server is bought", "giant.main", "4000 MB")
	for _, w := range []work{{name: "cpu", count: 2, cpu: 600}, {name: "hosts", count: 3, group: "constraint { distinct_hosts = true }"}} {
		s.submit(w)
		s.awaitPlaced(w, c, w.count)
	}
	s.wantLines(agent, 3, "created server")
	// Nomad gives a static port out once for each address, and loopback may have two.
	port := work{name: "port", count: 7, group: "network {\nport \"p\" { static = 28080 }\n}"}
	s.submit(port)
	s.awaitLine(&agent.Log, harness.Buying, "port.main")
	s.await("port runs", func() error { return s.allRunning(port) })
}

func TestDemandGathersServicesButNotDistinctOnes(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.OpenStack)
	agent := s.startAgent(byDemand(c, 6*time.Second))
	const quick = "migrate { min_healthy_time = \"1ms\" }\nupdate { max_parallel = 0 }\n"
	wide := work{name: "wide", count: 3, memory: 600, group: quick}
	s.submit(wide)
	s.awaitPlaced(wide, c, 3)
	// The large job leaves room for one of these on each node.
	var small []work
	for i := range 3 {
		small = append(small, work{name: fmt.Sprint("small-", i), count: 1, memory: 300, group: quick, job: mayInterrupt})
		s.submit(small[i])
	}
	awaitSmall := func(servers int) {
		for _, w := range small {
			s.awaitPlaced(w, c, servers)
		}
	}
	apart := work{name: "apart", count: 2, group: quick + "constraint { distinct_hosts = true }"}
	s.submit(apart)
	awaitSmall(3)
	s.awaitPlaced(apart, c, 3)
	s.stopJob(wide)
	awaitSmall(2)
	s.awaitPlaced(apart, c, 2)
	s.stopJob(apart)
	awaitSmall(1)
	s.wantLines(agent, 3, "created server")
}

// The policy declares no node, so the first round goes by the flavor, which promises twice the memory.
func TestDemandFromZeroExampleComesBackAfterARestartAtZero(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.OpenStack)
	start := func() *harness.Agent {
		// CI runs this on Nomad 1.6 too, which makes no introduction tokens.
		policy := harness.ParsePolicy(examples.Read("from-zero/workers.hcl")).Unset("intro_token")
		return s.startAgent(example(c, policy.Set(c.Policy()).Set(map[string]string{"scale_in_after": "2s"})))
	}
	web := work{name: "web", count: 4, memory: 300}
	s.submit(web)
	agent := start()
	s.awaitPlaced(web, c, 2)
	s.stopJob(web)
	s.await("the pool is empty", func() error { return s.settled(c, workerClass, 0) })
	agent.Close()

	agent = start()
	web.count = 1
	s.submit(web)
	s.awaitPlaced(web, c, 1)
	s.wantLines(agent, 1, "created server")
}

func TestDemandBuysForDispatchesAndCanariesButNotForARollingUpdate(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.Exoscale)
	jobs := s.nomad.API().Jobs()
	const update = "update {\nmin_healthy_time = \"1ms\"\nhealth_check = \"task_states\"\ncanary = %d\n}"
	// No node has room for two of these.
	web := work{name: "web", count: 2, memory: 600, group: fmt.Sprintf(update, 0)}
	s.submit(web)
	// Three fit beside each of web's, and seven on a node of their own.
	s.submit(work{name: "task", kind: "batch", job: "parameterized {}", count: 1, memory: 140})
	var dispatched []work
	for range 13 {
		reply, _, err := jobs.Dispatch("task", nil, nil, "", nil)
		s.must(err)
		dispatched = append(dispatched, work{name: reply.DispatchedJobID, count: 1})
	}
	agent := s.startAgent(byDemand(c, time.Hour))
	s.awaitLine(&agent.Log, harness.Buying, "servers=3", "task/dispatch-")
	for _, child := range dispatched {
		s.await(child.name+" runs", func() error { return s.allRunning(child) })
	}
	// Nomad may have spread the children so that web needs a second round.
	s.awaitDeployed(web, 0)
	servers := len(c.Machines())
	if rounds := agent.Log.Count(harness.Buying); rounds > 2 {
		t.Errorf("it took %d rounds", rounds)
	}

	web.cpu = 30
	s.submit(web)
	s.awaitDeployed(web, 1)
	s.awaitTicks(agent, 1)
	s.wantLines(agent, servers, "created server")

	// The canary is too large for any node that runs something.
	web.memory, web.group = 1000, fmt.Sprintf(update, 1)
	s.submit(web)
	web.count++
	s.awaitPlaced(web, c, servers+1)
	s.awaitTicks(agent, 1)
	s.wantLines(agent, servers+1, "created server")
}

func (s *stack) awaitDeployed(w work, version uint64) {
	s.Helper()
	s.await(fmt.Sprintf("version %d of %s is deployed", version, w.name), func() error {
		deployment, _, err := s.nomad.API().Jobs().LatestDeployment(w.name, nil)
		if err != nil || deployment == nil || deployment.JobVersion != version || deployment.Status != api.DeploymentStatusSuccessful {
			return errors.Join(err, fmt.Errorf("the deployment is %+v", deployment))
		}
		return nil
	})
}

func TestDemandTakesAHeldOrSickServerForNoRoom(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.OpenStack)
	first, second := work{name: "first", count: 1}, work{name: "second", count: 1}
	s.submit(first)
	agent := s.startAgent(byDemand(c, time.Hour))
	s.awaitPlaced(first, c, 1)
	nodes, _, err := s.nomad.API().Nodes().List(nil)
	s.must(err)
	_, err = s.nomad.API().Nodes().ToggleEligibility(nodes[0].ID, false, nil)
	s.must(err)
	s.submit(second)
	s.await("second runs", func() error { return s.allRunning(second) })
	s.wantLines(agent, 2, "created server")

	sick := s.guests.Crash(c.Machines()[1].ID)
	s.await("second runs on another node", func() error {
		allocations, _, err := s.nomad.API().Jobs().Allocations(second.name, false, nil)
		moved := func(a *api.AllocationListStub) bool {
			return a.NodeID != sick && a.ClientStatus == api.AllocClientStatusRunning
		}
		if err == nil && !slices.ContainsFunc(allocations, moved) {
			return errors.New("it does not")
		}
		return err
	})
	s.wantLines(agent, 3, "created server")
}
