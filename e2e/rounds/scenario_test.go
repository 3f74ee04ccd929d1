package rounds

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// knowledge is what the plugin has to go by when it buys the first round.
type knowledge string

const (
	liveNode   knowledge = "a live node"
	declared   knowledge = "node_resources"
	flavorOnly knowledge = "the flavor"
)

// scenario is a kind of node, and the jobs that arrive together.
type scenario struct {
	node  nomadtest.Ghost
	known knowledge
	// staggered is true if Nomad has filled each node before the next joins.
	staggered bool
	// system has a count of 0 if there is none.
	system job
	jobs   []job
}

type job struct {
	name, kind                     string
	count, cpu, memory, port, gpus int
	distinct                       bool
}

func newScenario(seed uint64) scenario {
	r := rand.New(rand.NewPCG(seed, 0))
	between := func(least, most int) int { return least + r.IntN(most-least+1) }
	s := scenario{
		known: []knowledge{liveNode, declared, flavorOnly}[seed%3], staggered: r.IntN(2) == 0,
		node: nomadtest.Ghost{Class: harness.WorkerClass, CPU: between(2000, 32000), MemoryMB: between(2000, 64000)},
	}
	if s.known == flavorOnly {
		// The guest of a t1.large, which has 4 CPUs and 8192 MB.
		s.node.CPU, s.node.MemoryMB = 4*between(2000, 3400), between(7400, 8000)
	}
	if r.IntN(3) == 0 {
		s.node.GPUs = between(1, 4)
	}
	sized := func(j job, least, most int) job {
		j.cpu, j.memory = s.node.CPU*between(least, most)/100, s.node.MemoryMB*between(least, most)/100
		return j
	}
	if r.IntN(2) == 0 {
		s.system = sized(job{name: "system", kind: api.JobTypeSystem, count: 1}, 1, 10)
	}
	for i := range between(1, 8) {
		j := job{name: fmt.Sprint("job-", i), kind: []string{api.JobTypeService, api.JobTypeBatch}[r.IntN(2)], count: between(1, 12)}
		j = sized(j, 2, []int{10, 30, 70}[r.IntN(3)])
		switch r.IntN(8) {
		case 0:
			j.distinct = true
		case 1:
			j.port = between(8080, 8081)
		case 2, 3:
			j.gpus = r.IntN(s.node.GPUs + 1)
		}
		s.jobs = append(s.jobs, j)
	}
	return s
}

// keys returns those of the policy that describe a node.
func (s scenario) keys() map[string]string {
	keys := map[string]string{}
	if s.known == declared {
		keys["node_resources"] = fmt.Sprintf("cpu=%d,memory=%d", s.node.CPU, s.node.MemoryMB)
	}
	if s.known != liveNode && s.node.GPUs > 0 {
		keys["node_devices"] = fmt.Sprint("nvidia/gpu/A30=", s.node.GPUs)
	}
	return keys
}

func (s scenario) String() string {
	lines := []string{fmt.Sprintf("nodes of %d MHz, %d MB and %d GPUs, known from %s; staggered: %t",
		s.node.CPU, s.node.MemoryMB, s.node.GPUs, s.known, s.staggered)}
	for _, j := range append([]job{s.system}, s.jobs...) {
		if j.count > 0 {
			lines = append(lines, fmt.Sprintf("%+v", j))
		}
	}
	return strings.Join(lines, "\n")
}

const group = "main"

func (j job) spec() *api.Job {
	resources := &api.Resources{CPU: &j.cpu, MemoryMB: &j.memory}
	if j.gpus > 0 {
		resources.Devices = []*api.RequestedDevice{{Name: "nvidia/gpu", Count: new(uint64(j.gpus))}}
	}
	tasks := api.NewTaskGroup(group, j.count).AddTask(api.NewTask("main", "raw_exec").SetConfig("command", "/bin/true").Require(resources))
	if j.distinct {
		tasks.Constrain(api.NewConstraint("", "distinct_hosts", "true"))
	}
	if j.port > 0 {
		tasks.Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "http", Value: j.port}}}}
	}
	spec := &api.Job{ID: &j.name, Type: &j.kind, Priority: new(50), Datacenters: []string{"dc1"}, TaskGroups: []*api.TaskGroup{tasks}}
	if j.kind == api.JobTypeSystem {
		spec.Priority = new(60) // as the manual advises
	}
	return spec
}
