package fit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
)

// realNomad has the nodes "old", which is the one to remove, "target" and "spare".
type realNomad struct {
	*testing.T
	api    *api.Client
	client *drain.Client
	ids    map[string]string // by node name
}

func (n realNomad) must(_ any, err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n realNomad) allowOnly(names ...string) {
	for name, id := range n.ids {
		n.must(n.api.Nodes().ToggleEligibility(id, slices.Contains(names, name), nil))
	}
}

// service is a job, and the nodes that its allocations begin on.
type service struct {
	cpu    int
	nodes  string
	change func(*api.Job, *api.TaskGroup)
}

func (s service) job(id string) *api.Job {
	task := api.NewTask("sleep", "raw_exec").SetConfig("command", "/bin/sleep").SetConfig("args", []string{"600"})
	task.Require(&api.Resources{CPU: &s.cpu, MemoryMB: new(32)})
	group := api.NewTaskGroup("main", 1).AddTask(task)
	group.Update = &api.UpdateStrategy{MaxParallel: new(0)}
	group.Migrate = &api.MigrateStrategy{MaxParallel: new(10), HealthCheck: new("task_states"), MinHealthyTime: new(time.Millisecond)}
	job := api.NewServiceJob(id, id, "global", 50).AddDatacenter("*").AddTaskGroup(group)
	if s.change != nil {
		s.change(job, group)
	}
	return job
}

func (n realNomad) running() (count int, onOld bool) {
	stubs, _, err := n.api.Allocations().List(nil)
	n.must(nil, err)
	for _, stub := range stubs {
		if stub.DesiredStatus == api.AllocDesiredStatusRun && stub.ClientStatus == api.AllocClientStatusRunning {
			count, onOld = count+1, onOld || stub.NodeID == n.ids["old"]
		}
	}
	return count, onOld
}

// start runs the services until the test ends, and returns the number of allocations.
func (n realNomad) start(name string, services []service) (total int) {
	n.Cleanup(func() {
		for i := range services {
			_, _, err := n.api.Jobs().Deregister(fmt.Sprint(name, i), false, nil)
			n.must(nil, err)
		}
		n.must(n.api.Nodes().UpdateDrain(n.ids["old"], nil, true, nil))
		nomadtest.Eventually(n, "the jobs to stop", func() bool {
			stubs, _, err := n.api.Allocations().List(nil)
			return err == nil && !slices.ContainsFunc(stubs, func(stub *api.AllocationListStub) bool {
				return stub.ClientStatus == api.AllocClientStatusRunning || stub.ClientStatus == api.AllocClientStatusPending
			})
		})
	})
	for i, s := range services {
		job := s.job(fmt.Sprint(name, i))
		for placed, node := range strings.Fields(s.nodes) {
			n.allowOnly(node)
			job.TaskGroups[0].Count = new(placed + 1)
			_, _, err := n.api.Jobs().Register(job, nil)
			n.must(nil, err)
			nomadtest.Eventually(n, "a placement", func() bool {
				stubs, _, err := n.api.Jobs().Allocations(*job.ID, false, nil)
				return err == nil && len(stubs) > placed
			})
			total++
		}
	}
	nomadtest.Eventually(n, "the allocations to run", func() bool { count, _ := n.running(); return count == total })
	n.allowOnly("old", "target", "spare")
	return total
}

func (n realNomad) judge() error {
	nodes, err := n.client.Nodes(n.Context(), time.Now())
	n.must(nil, err)
	allocations, err := n.client.Allocations(n.Context())
	n.must(nil, err)
	jobs := map[drain.JobKey]*drain.Job{}
	for _, allocation := range allocations[n.ids["old"]] {
		jobs[allocation.Job], err = n.client.Job(n.Context(), allocation.Job)
		n.must(nil, err)
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *drain.Node) bool { return n.ids[node.Name] != node.ID })
	return fit.New(nodes, allocations, jobs).Remove(n.ids["old"])
}

// drainBlocks drains the node, until all its work runs elsewhere or an evaluation is blocked.
func (n realNomad) drainBlocks(name string, total int) (blocked bool) {
	n.must(n.api.Nodes().UpdateDrain(n.ids["old"], &api.DrainSpec{Deadline: time.Hour}, false, nil))
	nomadtest.Eventually(n, "the drain to end or block", func() bool {
		count, onOld := n.running()
		evaluations, _, err := n.api.Evaluations().List(nil)
		n.must(nil, err)
		blocked = slices.ContainsFunc(evaluations, func(e *api.Evaluation) bool {
			return strings.HasPrefix(e.JobID, name) && (e.BlockedEval != "" || e.Status == api.EvalStatusBlocked)
		})
		return blocked || count == total && !onOld
	})
	return blocked
}

func TestAgainstTheRealScheduler(t *testing.T) {
	cluster := nomadtest.New(t, nomadtest.Options{HeartbeatGrace: time.Minute})
	client, err := drain.New(drain.Config{Address: cluster.Address()})
	if err != nil {
		t.Fatal(err)
	}
	n := realNomad{t, cluster.API(), client, map[string]string{}}
	for _, options := range []nomadtest.ClientOptions{
		{Name: "old", Datacenter: "eu-1", CPU: 4000, HostVolumes: []nomadtest.HostVolume{{Name: "data"}}},
		{Name: "target", Datacenter: "eu-1", CPU: 1000, HostVolumes: []nomadtest.HostVolume{{Name: "data", ReadOnly: true}}, Meta: constraintMeta},
		{Name: "spare", Datacenter: "us-1", CPU: 1000},
	} {
		if options.Name != "old" {
			options.HCL = `client { reserved { reserved_ports = "9000-9090" } }`
		}
		n.ids[options.Name] = cluster.NewClient(t, options).ID
	}

	t.Run("constraints", func(t *testing.T) {
		n := realNomad{t, n.api, n.client, n.ids}
		n.allowOnly("target")
		for _, c := range constraintCases {
			job := service{cpu: 100}.job("planned").Constrain(api.NewConstraint(c.attribute, c.operator, c.value))
			plan, _, err := n.api.Jobs().Plan(job, false, nil)
			if err != nil {
				t.Errorf("%v: %v", c, err)
			} else if placed := len(plan.FailedTGAllocs) == 0; placed != c.want {
				t.Errorf("%v: Nomad says %t", c, placed)
			}
		}
	})

	distinct := func(job *api.Job, _ *api.TaskGroup) { job.Constrain(api.NewConstraint("", "distinct_hosts", "true")) }
	inEurope := func(job *api.Job, _ *api.TaskGroup) { job.Datacenters = []string{"eu-*"} }
	port := func(number int) func(*api.Job, *api.TaskGroup) {
		return func(_ *api.Job, group *api.TaskGroup) {
			group.Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "http", Value: number}}}}
		}
	}
	volume := func(readOnly bool) func(*api.Job, *api.TaskGroup) {
		return func(_ *api.Job, group *api.TaskGroup) {
			group.Volumes = map[string]*api.VolumeRequest{"v": {Name: "v", Type: "host", Source: "data", ReadOnly: readOnly}}
		}
	}
	for _, c := range []struct {
		name, want string
		services   []service
	}{
		{"every-slot", "", []service{{500, "old old old target", nil}}},
		{"one-too-many", "may find no room", []service{{501, "old old old", nil}}},
		{"mixed", "", []service{{150, "old target", port(8080)}, {100, "old spare", distinct}, {250, "old", volume(true)}, {50, "old", inEurope}}},
		// A held port would not do here: Nomad can offer it again on a node's second address.
		{"port-reserved", "port", []service{{100, "old", port(9090)}}},
		{"hosts-taken", "distinct_hosts", []service{{100, "old target spare", distinct}}},
		{"read-only", "writable host volume", []service{{100, "old", volume(false)}}},
		{"datacenter-full", "datacenters", []service{{600, "old target", inEurope}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			n := realNomad{t, n.api, n.client, n.ids}
			total := n.start(c.name, c.services)
			verdict := n.judge()
			wantVerdict(t, verdict, c.want)
			if blocked := n.drainBlocks(c.name, total); blocked != (verdict != nil) {
				t.Errorf("an evaluation was blocked: %t; our verdict: %v", blocked, verdict)
			}
		})
	}
}
