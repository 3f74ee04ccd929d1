package rounds

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/openstack"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin"
)

const (
	poolName = "workers"
	// evaluationInterval is just longer than one read of the work serves the plugin's answers.
	evaluationInterval = 1100 * time.Millisecond
)

// world plays the agent and the guests, so that no decision falls in the middle of a round.
type world struct {
	*testing.T
	scenario
	nomad  *nomadtest.Cluster
	cloud  cloudtest.Simulator
	plugin *plugin.Plugin
	policy map[string]string
	// nodes holds the IDs of those that have joined, in the order of the cloud's machines.
	nodes     []string
	submitted []job
}

func newWorld(t *testing.T, s scenario) *world {
	network := &sim.Loopback{}
	w := &world{
		T: t, scenario: s, nomad: nomadtest.New(t, nomadtest.Options{HeartbeatGrace: time.Hour}),
		cloud: novasim.New(cloudtest.SimOptions{Network: network}),
		plugin: plugin.New(plugin.Options{
			Driver: openstack.Driver(), Getenv: func(string) string { return "" },
			Log: hclog.New(&hclog.LoggerOptions{Output: t.Output(), Level: hclog.Warn}),
		}),
	}
	t.Cleanup(func() {
		w.plugin.Close()
		network.Close()
		w.cloud.Close()
	})
	config := w.cloud.AgentConfig()
	maps.Copy(config, map[string]string{"nomad_address": w.nomad.Address(), "id_attribute": "meta.instance_id"})
	w.must(w.plugin.SetConfig(config))
	w.policy = w.cloud.Policy()
	maps.Copy(w.policy, s.keys())
	maps.Copy(w.policy, map[string]string{
		"pool_name": poolName, "name_prefix": "worker-", "flavor_name": "t1.large", "size_by_demand": "true",
		"node_class": s.node.Class, "datacenter": "dc1",
	})
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) await(what string, check func() error) {
	w.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s: %v", what, err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (w *world) submit(j job) {
	_, _, err := w.nomad.API().Jobs().Register(j.spec(), nil)
	w.must(err)
	if j.kind != api.JobTypeSystem {
		w.submitted = append(w.submitted, j)
	}
}

// buy asks as the agent would until servers are wanted, and returns how many it has booted.
func (w *world) buy() (servers int) {
	before, wanted := len(w.nodes), 0
	w.await("servers are wanted for the work that waits", func() error {
		time.Sleep(evaluationInterval)
		status, err := w.plugin.Status(w.policy)
		if err != nil || !status.Ready || int(status.Count) != before {
			return errors.Join(err, fmt.Errorf("the status is %+v", status))
		}
		if wanted, err = w.plugin.Demand(poolName); err == nil && wanted <= before {
			return fmt.Errorf("%d are wanted, of %d", wanted, before)
		}
		return err
	})
	w.must(w.plugin.Scale(sdk.ScalingAction{Count: int64(wanted)}, w.policy))
	w.boot(wanted)
	return wanted - before
}

// boot waits for the pool to have so many servers, and has the new ones join.
func (w *world) boot(count int) {
	var machines []cloudtest.Machine
	w.await("the servers run", func() error {
		machines = w.cloud.Machines()
		if len(machines) != count || slices.ContainsFunc(machines, func(m cloudtest.Machine) bool { return m.State != cloud.Running }) {
			return fmt.Errorf("the cloud has %d of %d", len(machines), count)
		}
		return nil
	})
	for _, machine := range machines[len(w.nodes):] {
		node := w.node
		node.Name, node.Meta = machine.Hostname, map[string]string{"instance_id": machine.ID}
		id, err := w.nomad.AddGhost(w.Context(), node)
		w.must(err)
		w.nodes = append(w.nodes, id)
		if w.staggered {
			w.settle()
		}
	}
}

// placement is what Nomad has done with the work.
type placement struct {
	byJob, byNode map[string]int
	system        int
}

func (w *world) placement() placement {
	allocations, _, err := w.nomad.API().Allocations().List(nil)
	w.must(err)
	p := placement{byJob: map[string]int{}, byNode: map[string]int{}}
	for _, a := range allocations {
		switch {
		case a.DesiredStatus != api.AllocDesiredStatusRun:
		case a.JobType == api.JobTypeSystem:
			p.system++
		default:
			p.byJob[a.JobID]++
			p.byNode[a.NodeID]++
		}
	}
	return p
}

// settle waits until Nomad has placed all that it can, and returns how many allocations still wait.
func (w *world) settle() (waiting int) {
	w.await("the scheduler has done what it can", func() error {
		p := w.placement()
		if p.system != w.system.count*len(w.nodes) {
			return fmt.Errorf("the system job is on %d of %d nodes", p.system, len(w.nodes))
		}
		waiting = 0
		for _, j := range w.submitted {
			missing := j.count - p.byJob[j.name]
			if err := w.stuck(j, missing); err != nil {
				return err
			}
			waiting += missing
		}
		if !maps.Equal(p.byNode, w.placement().byNode) {
			return errors.New("it is still placing")
		}
		return nil
	})
	return waiting
}

// stuck is nil if Nomad shows so many of the job's allocations as queued, and its dry run can place none of them.
func (w *world) stuck(j job, missing int) error {
	if missing == 0 {
		return nil
	}
	jobs := w.nomad.API().Jobs()
	summary, _, err := jobs.Summary(j.name, nil)
	w.must(err)
	plan, _, err := jobs.Plan(j.spec(), false, nil)
	w.must(err)
	failed := 0
	if metric := plan.FailedTGAllocs[group]; metric != nil {
		failed = 1 + metric.CoalescedFailures
	}
	if queued := summary.Summary[group].Queued; queued != missing || failed != missing {
		return fmt.Errorf("%s lacks %d allocations, of which %d are queued and %d have no room", j.name, missing, queued, failed)
	}
	return nil
}
