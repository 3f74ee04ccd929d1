package rounds

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
)

// knowledge is what the plugin has to go by when it buys the first round.
type knowledge string

const (
	liveNode   knowledge = "a live node"
	declared   knowledge = "node_resources"
	flavorOnly knowledge = "the flavor"
)

// scenario is the kinds of node, and the jobs that arrive together.
type scenario struct {
	sizes []size
	zones []string
	known knowledge
	// staggered is true if Nomad has filled each node before the next joins.
	staggered bool
	// late is true if a node joins without its devices, volumes and tier.
	late bool
	// spread is true for Nomad's algorithm of that name.
	spread       bool
	system, jobs []job
}

// size is a flavor, and what its guest turns out to have.
type size struct {
	flavor                         novasim.Flavor
	cpu, cores, memory, disk, gpus int
	// statesGPUs is true if the flavor does.
	statesGPUs bool
	// tier is metadata, and hostVolume a static one. Nothing in the cloud tells of either.
	tier, hostVolume string
	csi              bool
}

// nodeIn has metadata that is its size's or zone's name, and a tier and a rack that only follow from those.
func (s size) nodeIn(zone, name, serverID string) nomadtest.Ghost {
	node := nomadtest.Ghost{
		Name: name, Class: harness.WorkerClass, CPU: s.cpu, Cores: s.cores, MemoryMB: s.memory, DiskMB: s.disk, GPUs: s.gpus,
		Meta: map[string]string{"instance_id": serverID, "zone": zone, "size": s.flavor.Name, "rack": rackIn(zone)},
	}
	if s.tier != "" {
		node.Meta["tier"] = s.tier
	}
	if s.hostVolume != "" {
		node.HostVolumes = []string{s.hostVolume}
	}
	if s.csi {
		node.CSITopologies = map[string]map[string]string{csiPlugin: {"zone": zone}}
	}
	return node
}

func rackIn(zone string) string { return strings.Replace(zone, "az", "rack", 1) }

// unready returns the size as a late node has it at first.
func (s size) unready() size {
	s.gpus, s.tier, s.hostVolume, s.csi = 0, "", "", false
	return s
}

type dice struct{ *rand.Rand }

func (d dice) between(least, most int) int { return least + d.IntN(most-least+1) }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// sized gives the job so many percent of a node.
func (d dice) sized(j job, node size, least, most int) job {
	j.cpu, j.memory, j.disk = node.cpu*d.between(least, most)/100, node.memory*d.between(least, most)/100, 300
	return j
}

func (d dice) job(number int, node size) job {
	j := job{name: fmt.Sprint("job-", number), kind: pick(d, api.JobTypeService, api.JobTypeBatch), count: d.between(1, 12)}
	return d.sized(j, node, 2, pick(d, 10, 30, 70))
}

// plainScenario has one size, and jobs that any of its nodes can run.
func plainScenario(seed uint64) scenario {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	s := scenario{known: []knowledge{liveNode, declared, flavorOnly}[seed%3], staggered: d.oneIn(2), zones: []string{"az1", "az2", "az3"}}
	node := size{flavor: novasim.Flavor{Name: "plain", Cores: 4, RAMMiB: 8192, DiskGiB: 40}, cpu: d.between(2000, 32000), memory: d.between(2000, 64000), disk: 36000}
	if s.known == flavorOnly {
		node.cpu, node.memory = 4*d.between(2000, 3400), d.between(7400, 8000)
	}
	if d.oneIn(3) {
		node.gpus = d.between(1, 4)
	}
	s.sizes = []size{node}
	if d.oneIn(2) {
		s.system = []job{d.sized(job{name: "system", kind: api.JobTypeSystem, count: 1}, node, 1, 10)}
	}
	for i := range d.between(1, 8) {
		j := d.job(i, node)
		switch d.IntN(8) {
		case 0:
			j.distinct = true
		case 1:
			j.port = d.between(8080, 8081)
		case 2, 3:
			j.gpus = d.IntN(node.gpus + 1)
		}
		s.jobs = append(s.jobs, j)
	}
	return s
}

// keys returns those of the policy that describe a node.
func (s scenario) keys() map[string]string {
	var flavors []string
	for _, size := range s.sizes {
		flavors = append(flavors, size.flavor.Name)
	}
	keys := map[string]string{"flavor_name": strings.Join(flavors, ","), "availability_zones": strings.Join(s.zones, ",")}
	first := s.sizes[0]
	if s.known == declared {
		keys["node_resources"] = fmt.Sprintf("cpu=%d,memory=%d", first.cpu, first.memory)
	}
	if s.known != liveNode && first.gpus > 0 {
		keys["node_devices"] = fmt.Sprint("nvidia/gpu/A30=", first.gpus)
	}
	return keys
}

func (s scenario) String() string {
	lines := []string{fmt.Sprintf("zones %v, known from %s; staggered: %t, late: %t, spread: %t", s.zones, s.known, s.staggered, s.late, s.spread)}
	for _, size := range s.sizes {
		lines = append(lines, fmt.Sprintf("%+v", size))
	}
	for _, j := range s.system {
		lines = append(lines, j.String())
	}
	for _, j := range s.jobs {
		lines = append(lines, fmt.Sprint(j, "; could run: ", s.runnable(j)))
	}
	return strings.Join(lines, "\n")
}
