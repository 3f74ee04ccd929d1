package fit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// meetsSpecialNeeds is the model's word on cores, volumes and distinct_property.
func (s *scheduler) meetsSpecialNeeds(node *drain.Node, a drain.Allocation) bool {
	job := s.jobs[a.Job]
	group := job.Groups[a.Group]
	cores, attached := group.Cores, 0
	for _, other := range s.placed[node.ID] {
		cores += other.Cores
		for _, theirs := range s.jobs[other.Job].Groups[other.Group].Mounts {
			if theirs.CSI {
				attached++
			} else if slices.ContainsFunc(group.Mounts, func(ours drain.Mount) bool { return !ours.CSI }) {
				return false // the one host volume is for a single writer
			}
		}
	}
	for _, mount := range group.Mounts {
		if !mount.CSI {
			continue
		}
		zones := mount.Volumes[mount.Source].Topologies
		if int64(attached) >= node.CSIPlugins[0].MaxVolumes || len(zones) > 0 && zones[0]["zone"] != node.Meta.Get("zone") {
			return false
		}
	}
	return cores <= node.Cores && s.isDistinct(node, a.Job, "", job.Constraints) && s.isDistinct(node, a.Job, a.Group, group.Constraints)
}

func (s *scheduler) isDistinct(node *drain.Node, job drain.JobKey, group string, constraints []drain.Constraint) bool {
	for _, c := range constraints {
		if c.Operator != "distinct_property" {
			continue
		}
		key := strings.TrimSuffix(strings.TrimPrefix(c.Attribute, "${meta."), "}")
		left, _ := strconv.Atoi(c.Value)
		for _, other := range s.nodes {
			for _, a := range slices.Concat(s.placed[other.ID], s.lingering[other.ID]) {
				if a.Job == job && (group == "" || a.Group == group) && other.Meta.Get(key) == node.Meta.Get(key) {
					left--
				}
			}
		}
		if left <= 0 {
			return false
		}
	}
	return true
}

func randomProperties(random *rand.Rand) (constraints []drain.Constraint) {
	for _, key := range pick(random, []string{"zone"}, []string{"zone"}, []string{"rack"}, []string{"zone", "rack"}) {
		constraints = append(constraints, distinctOn(key, 1+random.IntN(2)))
	}
	return constraints
}

func specialGroup(random *rand.Rand) drain.Group {
	group := sized(pick[int64](random, 0, 100, 500, 1000), pick[int64](random, 100, 1000, 2000))
	group.Migrate.MaxParallel = 1
	switch random.IntN(8) {
	case 0, 1:
		group.Cores = 1 + random.IntN(2)
	case 2, 3:
		group.Constraints = randomProperties(random)
	case 4, 5:
		group.Mounts = []drain.Mount{csiMount(pick(random, nil, nil, []string{"a"})...)}
	case 6:
		group.Mounts = []drain.Mount{{Source: "data", AccessMode: "single-node-single-writer", Volumes: map[string]drain.Volume{}}}
	case 7:
		group.StaticPorts, group.SharedPorts = []int{80}, pick(random, nil, []int{80})
	}
	return group
}

func specialWorld(random *rand.Rand) *world {
	w := newWorld()
	for i := range 3 + random.IntN(6) {
		node, zone := w.addNode(fmt.Sprint("node", i)), pick(random, "a", "b", "c")
		node.Meta = drain.NewProperties(map[string]string{"zone": zone, "rack": pick(random, "1", "2", "3", "4")})
		node.Cores, node.CoreMHz = 2+random.IntN(3), pick[int64](random, 800, 1000, 1500)
		node.Capacity.CPU = int64(node.Cores) * node.CoreMHz
		node.CSIPlugins = cinder(zone, 1+random.Int64N(3))
		node.HostVolumes = []drain.HostVolume{{Name: "data", ID: node.ID}}
	}
	s := scheduler{w, random, w.allocations, nil}
	for j := range 1 + random.IntN(4) {
		name := fmt.Sprint("job", j)
		job := w.addJob(name, specialGroup(random))
		if random.IntN(2) == 0 {
			job.Groups["side"] = specialGroup(random)
		}
		if random.IntN(5) == 0 {
			job.Constraints = randomProperties(random)
		}
		for i := range 1 + random.IntN(4) {
			group := pick(random, "main", "side")
			if _, exists := job.Groups[group]; exists {
				s.place(shuffled(random, w.nodes), drain.Allocation{Name: fmt.Sprint(name, group, i), Job: key(name), Group: group}, nil)
			}
		}
	}
	w.readVolumes()
	if random.IntN(4) == 0 {
		startDrain(w.nodes[0])
	}
	return w
}

// readVolumes tells the jobs what is attached and what is in use, as the client does.
func (w *world) readVolumes() {
	attached := map[string]int{}
	var unused []string
	for _, node := range w.nodes {
		used := false
		for _, a := range w.allocations[node.ID] {
			for _, mount := range w.jobs[a.Job].Groups[a.Group].Mounts {
				if used = used || !mount.CSI; mount.CSI {
					attached[node.ID]++
				}
			}
		}
		if !used {
			unused = append(unused, node.ID)
		}
	}
	for _, job := range w.jobs {
		job.Attached = attached
		for _, group := range job.Groups {
			for _, mount := range group.Mounts {
				if !mount.CSI {
					mount.Volumes["data"] = drain.Volume{Homes: unused}
				}
			}
		}
	}
}

func TestWhatFitsIsNeverBlockedByASpecialNeed(t *testing.T) { holdToTheModel(t, 3000, specialWorld) }
