package fit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// scheduler is a plain model of Nomad's, which shares no code with the package.
type scheduler struct {
	*world
	random *rand.Rand
	placed map[string][]drain.Allocation
	// lingering holds, by node ID, the movers that have not been stopped yet.
	lingering map[string][]drain.Allocation
}

// tryOn returns what the allocation would hold on the node.
func (s *scheduler) tryOn(node *drain.Node, a drain.Allocation) (drain.Allocation, bool) {
	job := s.jobs[a.Job]
	group, neighbours := job.Groups[a.Group], s.placed[node.ID]
	if !slices.Contains(job.Datacenters, "*") && !slices.Contains(job.Datacenters, node.Datacenter) ||
		node.MaxAllocs > 0 && len(neighbours) >= node.MaxAllocs {
		return a, false
	}
	if !s.meetsSpecialNeeds(node, a) {
		return a, false
	}
	a.Cores, a.CoresCPU, a.SharedPorts = group.Cores, int64(group.Cores)*node.CoreMHz, group.SharedPorts
	group.Resources.CPU += a.CoresCPU
	used, held := group.Resources, map[string]int{}
	for _, other := range neighbours {
		used.CPU, used.MemoryMB, used.DiskMB = used.CPU+other.Resources.CPU, used.MemoryMB+other.Resources.MemoryMB, used.DiskMB+other.Resources.DiskMB
		for _, device := range other.Devices {
			held[device.Model] += device.Count
		}
		if other.Job == a.Job && (slices.Contains(job.Constraints, distinctHosts[0]) || slices.Contains(group.Constraints, distinctHosts[0]) && other.Group == a.Group) ||
			slices.ContainsFunc(other.Ports, func(port int) bool {
				return slices.Contains(group.StaticPorts, port) && !slices.Contains(group.SharedPorts, port)
			}) {
			return a, false
		}
	}
	a.Resources, a.Ports, a.Devices = group.Resources, group.StaticPorts, nil
	for _, request := range group.Devices {
		choices := slices.DeleteFunc(slices.Clone(node.Devices), func(d drain.Device) bool {
			return d.Count-held[d.Model] < request.Count || request.Name != "gpu" && !strings.HasSuffix(request.Name, d.Model)
		})
		if len(choices) == 0 {
			return a, false
		}
		model := pick(s.random, choices...).Model
		held[model] += request.Count
		a.Devices = append(a.Devices, gpus(model, request.Count)...)
	}
	return a, used.CPU <= node.Capacity.CPU && used.MemoryMB <= node.Capacity.MemoryMB && used.DiskMB <= node.Capacity.DiskMB
}

// place takes the first node that will do, or the first on which it hurts the victim, if there is one.
func (s *scheduler) place(nodes []*drain.Node, a drain.Allocation, victim *drain.Allocation) bool {
	var chosen *drain.Node
	var holding drain.Allocation
	best := -1
	for _, node := range nodes {
		tried, ok := s.tryOn(node, a)
		if !ok {
			continue
		}
		harm := 0
		if victim != nil {
			if _, open := s.tryOn(node, *victim); open {
				before := s.placed[node.ID]
				s.placed[node.ID], harm = append(slices.Clip(before), tried), 1
				if _, open = s.tryOn(node, *victim); !open {
					harm = 2
				}
				s.placed[node.ID] = before
			}
		}
		if harm > best {
			chosen, holding, best = node, tried, harm
		}
	}
	if chosen != nil {
		s.placed[chosen.ID] = append(slices.Clip(s.placed[chosen.ID]), holding)
	}
	return chosen != nil
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func shuffled[T any](random *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func randomGroup(random *rand.Rand) drain.Group {
	group := sized(pick[int64](random, 0, 100, 333, 500, 1000, 2000), pick[int64](random, 100, 1000, 2000, 4000))
	group.Resources.DiskMB = pick[int64](random, 300, 300, 20000)
	switch random.IntN(10) {
	case 0, 1:
		group.StaticPorts = pick(random, []int{80}, []int{443}, []int{80, 443})
	case 2:
		group.Constraints = distinctHosts
	case 3, 4:
		for range 1 + random.IntN(2) {
			group.Devices = append(group.Devices, drain.DeviceRequest{Name: pick(random, "gpu", "nvidia/gpu/t4"), Count: 1 + random.IntN(3)})
		}
	}
	return group
}

func randomWorld(random *rand.Rand) *world {
	w := newWorld()
	for i := range 2 + random.IntN(7) {
		node := w.addNode(fmt.Sprint("node", i))
		node.Datacenter, node.MaxAllocs = pick(random, "a", "b"), pick(random, 0, 0, 0, 2, 4)
		node.Capacity.CPU, node.Capacity.MemoryMB = pick[int64](random, 1000, 2000, 4000), pick[int64](random, 4000, 8000)
		node.Devices = append(gpus("t4", random.IntN(6)), gpus("a100", random.IntN(4))...)
	}
	s := scheduler{w, random, w.allocations, nil}
	for j := range 1 + random.IntN(5) {
		name := fmt.Sprint("job", j)
		job := w.addJob(name, randomGroup(random))
		job.Groups["side"] = randomGroup(random)
		job.Datacenters = pick(random, []string{"*"}, []string{"*"}, []string{"a"}, []string{"b"})
		job.Constraints = pick(random, nil, nil, nil, nil, distinctHosts)
		for i := range 1 + random.IntN(5) {
			group := pick(random, "main", "main", "side")
			s.place(shuffled(random, w.nodes), drain.Allocation{Name: fmt.Sprint(name, group, i), Job: key(name), Group: group}, nil)
		}
	}
	if random.IntN(4) == 0 {
		startDrain(w.nodes[0])
	}
	return w
}

// tightWorld has only CPU, in small numbers, where an error in rounding shows.
func tightWorld(random *rand.Rand) *world {
	w := newWorld()
	for j := range 2 {
		w.addJob(fmt.Sprint("job", j), sized(1+random.Int64N(5), 1)).Datacenters = []string{pick(random, "*", "a")}
	}
	for i := range 3 + random.IntN(4) {
		node := w.addNode(fmt.Sprint("node", i))
		node.Capacity.CPU, node.Datacenter = random.Int64N(9), pick(random, "a", "b")
		for range random.IntN(3) {
			node.Capacity.CPU += w.place(node.ID, pick(random, "job0", "job1"), "main").Resources.CPU
		}
	}
	return w
}

// findBlocked tries orders at random, and orders that put each mover last and the others in its way.
func findBlocked(w *world, random *rand.Rand, gone []string) (name string, blocked bool) {
	var movers []drain.Allocation
	var staying []*drain.Node
	for _, node := range w.nodes {
		if node.Draining() || slices.Contains(gone, node.ID) {
			movers = append(movers, w.allocations[node.ID]...)
		} else {
			staying = append(staying, node)
		}
	}
	for round := range 6 * len(movers) {
		s := scheduler{w, random, map[string][]drain.Allocation{}, map[string][]drain.Allocation{}}
		for _, node := range staying {
			s.placed[node.ID] = w.allocations[node.ID]
		}
		for _, node := range w.nodes {
			if round%2 == 0 && !slices.Contains(staying, node) {
				s.lingering[node.ID] = slices.Clone(w.allocations[node.ID])
			}
		}
		last := round % len(movers)
		order := append(shuffled(random, slices.Delete(slices.Clone(movers), last, last+1)), movers[last])
		victim, nodes := pick(random, nil, &movers[last], &movers[last]), shuffled(random, staying)
		for _, a := range order {
			for id, held := range s.lingering {
				s.lingering[id] = slices.DeleteFunc(held, func(other drain.Allocation) bool { return other.Name == a.Name })
			}
			if victim == nil {
				nodes = shuffled(random, staying)
			}
			if !s.place(nodes, a, victim) {
				return a.Name, true
			}
		}
	}
	return "", false
}

func TestWhatFitsIsNeverBlocked(t *testing.T) { holdToTheModel(t, 6000, randomWorld, tightWorld) }

func holdToTheModel(t *testing.T, seeds uint64, worlds ...func(*rand.Rand) *world) {
	var accepted, rightlyRefused, timid int
	for seed := range seeds {
		random := rand.New(rand.NewPCG(seed, 0))
		w := pick(random, worlds...)(random)
		cluster := w.cluster()
		var gone []string
		for _, node := range shuffled(random, w.nodes) {
			err := cluster.Remove(node.ID)
			name, blocked := findBlocked(w, random, append(slices.Clip(gone), node.ID))
			switch {
			case err == nil && blocked:
				t.Fatalf("seed %d: %s was removed after %v, but %s can be blocked", seed, node.ID, gone, name)
			case err == nil:
				accepted, gone = accepted+1, append(gone, node.ID)
			case blocked:
				rightlyRefused++
			default:
				timid++
			}
		}
	}
	t.Logf("%d accepted, %d refused with a blocked order found, %d refused with none found", accepted, rightlyRefused, timid)
	if rightlyRefused < accepted/4 || timid > accepted/5 {
		t.Error("want many refusals that were needed, and few that were not")
	}
}
