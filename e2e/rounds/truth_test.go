package rounds

import (
	"regexp"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// This file says what could run where from the scenario alone, and shares no code with the plugin. The world waits for
// Nomad to place whatever fits by these rules, so a rule that allows too much fails the test.

// fits is true if the job's allocation of this index can run on the node, beside one allocation of each of the others.
func (j job) fits(index int, node nomadtest.Ghost, others []job) bool {
	cpu, cores, memory, disk, gpus := 0, 0, 0, 0, 0
	for _, a := range append(slices.Clip(others), j) {
		cpu, cores, memory, disk, gpus = cpu+a.cpu, cores+a.cores, memory+a.memory, disk+a.disk, gpus+a.gpus
	}
	cpu += cores * node.CPU / max(node.Cores, 1)
	clashes := func(other job) bool { return j.distinct && other.name == j.name || j.port > 0 && other.port == j.port }
	hasRoom := cpu <= node.CPU && cores <= node.Cores && memory <= node.MemoryMB && disk <= node.DiskMB && gpus <= node.GPUs
	return hasRoom && !slices.ContainsFunc(others, clashes) && j.accepts(index, node)
}

func (j job) accepts(index int, node nomadtest.Ghost) bool {
	for key, value := range j.wants {
		if node.Meta[key] != value {
			return false
		}
	}
	for key, value := range j.shuns {
		if node.Meta[key] == value {
			return false
		}
	}
	switch {
	case j.hostVolume != "" && !slices.Contains(node.HostVolumes, j.hostVolume):
		return false
	case len(j.volumeZones) > 0 && node.CSITopologies[csiPlugin]["zone"] != j.volumeZones[index%len(j.volumeZones)]:
		return false
	}
	return j.namePattern == "" || regexp.MustCompile(j.namePattern).MatchString(node.Name)
}

// runnable returns how many of the job's allocations Nomad could place, given any servers of the listed sizes and zones.
func (s scenario) runnable(j job) int {
	for index := range j.count {
		values := map[string]bool{}
		for _, node := range s.nodesFor(j) {
			if j.fits(index, node, s.systemJobsOn(node)) {
				values[node.Meta[j.property]] = true
			}
		}
		// Nomad tries none of a group after the first that it cannot place.
		if len(values) == 0 || j.property != "" && index == j.perValue*len(values) {
			return index
		}
	}
	return j.count
}

// nodesFor has one for each size and zone. As the manual says, a size with a device is only for work that asks for one.
func (s scenario) nodesFor(j job) (nodes []nomadtest.Ghost) {
	for _, size := range s.sizes {
		if size.statesGPUs && j.gpus == 0 {
			continue
		}
		for _, zone := range s.zones {
			nodes = append(nodes, size.nodeIn(zone, namePrefix+"any", "any"))
		}
	}
	return nodes
}

func (s scenario) systemJobsOn(node nomadtest.Ghost) []job {
	return slices.DeleteFunc(slices.Clone(s.system), func(j job) bool { return !j.accepts(0, node) })
}
