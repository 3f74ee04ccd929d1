package fit_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
)

// world builds the arguments of fit.New.
type world struct {
	nodes       []*drain.Node
	allocations map[string][]drain.Allocation
	jobs        map[drain.JobKey]*drain.Job
}

func newWorld() *world {
	return &world{allocations: map[string][]drain.Allocation{}, jobs: map[drain.JobKey]*drain.Job{}}
}

func (w *world) cluster() *fit.Proof { return fit.New(w.nodes, w.allocations, w.jobs) }

func (w *world) addNode(id string) *drain.Node {
	node := &drain.Node{
		ID: id, Name: id, Datacenter: "eu-1", NodePool: "default", Status: drain.Ready, Eligible: true,
		Capacity: drain.Resources{CPU: 4000, MemoryMB: 8000, DiskMB: 50000}, Drivers: []string{"exec"},
	}
	w.nodes = append(w.nodes, node)
	return node
}

func key(job string) drain.JobKey { return drain.JobKey{Namespace: "default", ID: job} }

// addJob adds a job with one group, "main".
func (w *world) addJob(name string, group drain.Group) *drain.Job {
	job := &drain.Job{Datacenters: []string{"*"}, NodePool: "default", Groups: map[string]drain.Group{"main": group}}
	w.jobs[key(name)] = job
	return job
}

// place returns an allocation that may be changed until the next one is put on its node.
func (w *world) place(nodeID, job, group string) *drain.Allocation {
	needs, held := w.jobs[key(job)].Groups[group], w.allocations[nodeID]
	w.allocations[nodeID] = append(held, drain.Allocation{
		ID: fmt.Sprintf("%s-%d", nodeID, len(held)), Name: job + "." + group + "[0]", Job: key(job), Group: group,
		Resources: needs.Resources, Ports: needs.StaticPorts,
	})
	return &w.allocations[nodeID][len(held)]
}

func sized(cpu, memory int64) drain.Group {
	return drain.Group{Resources: drain.Resources{CPU: cpu, MemoryMB: memory, DiskMB: 300}}
}

func startDrain(node *drain.Node) {
	node.Eligible, node.LastDrain = false, &drain.Drain{Status: drain.DrainRunning}
}

// wantVerdict takes "" for a fit, and otherwise some of the error's text.
func wantVerdict(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

// move is one allocation of the job "web" on the node "old", and one other node.
type move struct {
	*world
	target *drain.Node
	job    *drain.Job
	group  *drain.Group
	mover  *drain.Allocation
}

func (m move) neighbour(group drain.Group) *drain.Allocation {
	m.addJob("other", group)
	return m.place("target", "other", "main")
}

func (m move) sibling(group string) *drain.Allocation {
	m.job.Groups[group] = *m.group
	return m.place("target", "web", group)
}

func judgeMove(change func(move)) error {
	w, group := newWorld(), sized(1000, 2000)
	w.addNode("old")
	m := move{world: w, target: w.addNode("target"), job: w.addJob("web", group), group: &group}
	m.mover = w.place("old", "web", "main")
	change(m)
	m.job.Groups["main"] = group
	return w.cluster().Remove("old")
}

var distinctHosts = []drain.Constraint{{Operator: "distinct_hosts", Value: "true"}}

func gpus(model string, count int) []drain.Device {
	return []drain.Device{{Vendor: "nvidia", Type: "gpu", Model: model, Count: count}}
}

func TestOneMove(t *testing.T) {
	wantGPUs := func(m move, name string, count int) {
		m.group.Devices = append(m.group.Devices, drain.DeviceRequest{Name: name, Count: count})
	}
	volume := func(offeredReadOnly, wantedReadOnly bool) func(move) {
		return func(m move) {
			m.target.HostVolumes = []drain.HostVolume{{Name: "data", ReadOnly: offeredReadOnly}}
			m.group.HostVolumes = []drain.HostVolume{{Name: "data", ReadOnly: wantedReadOnly}}
		}
	}
	for _, c := range []struct {
		name, want string
		change     func(move)
	}{
		{"room to the last unit", "", func(m move) { m.neighbour(sized(3000, 6000)) }},
		{"CPU", "allocation web.main[0] (old-0) fits on no node that stays: less than 1000 MHz of CPU free (1 node)",
			func(m move) { m.neighbour(sized(3001, 1)) }},
		{"memory", "2000 MB of memory", func(m move) { m.neighbour(sized(1, 6001)) }},
		{"disk", "300 MB of disk", func(m move) { m.target.Capacity.DiskMB = 299 }},
		{"at the limit of allocations", "node_max_allocs", func(m move) { m.target.MaxAllocs = 1; m.neighbour(sized(1, 1)) }},
		{"under the limit of allocations", "", func(m move) { m.target.MaxAllocs = 2; m.neighbour(sized(1, 1)) }},
		{"a stopping neighbour takes room", "CPU", func(m move) { m.neighbour(sized(3001, 1)).Stopping = true }},
		{"a pinned neighbour takes room", "CPU", func(m move) { m.neighbour(sized(3001, 1)).Pinned = true }},
		{"the job has grown", "4001 MHz", func(m move) { m.group.Resources.CPU = 4001 }},
		{"the job has shrunk", "4001 MHz", func(m move) { m.mover.Resources.CPU = 4001 }},

		{"target ineligible", "no other node", func(m move) { m.target.Eligible = false }},
		{"target disconnected", "no other node", func(m move) { m.target.Status = drain.Disconnected }},
		{"target draining", "no other node", func(m move) { startDrain(m.target) }},
		{"pinned", "", func(m move) { m.target.Eligible, m.mover.Pinned = false, true }},
		{"stopping", "", func(m move) { m.target.Eligible, m.mover.Stopping = false, true }},
		{"job gone", "", func(m move) { m.target.Eligible, m.jobs[key("web")] = false, nil }},
		{"job unread", "", func(m move) { m.target.NodePool = "gpu"; delete(m.jobs, key("web")) }},
		{"job unread and large", "CPU", func(m move) { m.target.Capacity.CPU = 999; delete(m.jobs, key("web")) }},
		{"group gone", "cannot be judged", func(m move) { m.mover.Group = "old" }},
		{"unjudged", "has a NUMA affinity", func(m move) { m.group.Unjudged = "a NUMA affinity" }},
		{"job unreadable", "unreadable job (a 500)", func(m move) { m.job.Unreadable = "a 500" }},
		{"distinct_property of nothing", "malformed distinct_property", func(m move) { m.job.Constraints = []drain.Constraint{{Operator: "distinct_property"}} }},

		{"datacenter", `not in datacenters ["eu" "eu.1" "u-*"]`, func(m move) { m.job.Datacenters = []string{"eu", "eu.1", "u-*"} }},
		{"datacenter wildcard", "", func(m move) { m.job.Datacenters = []string{"us-1", "e*-*"} }},
		{"node pool", `node pool "default"`, func(m move) { m.job.NodePool, m.target.NodePool = "", "gpu" }},
		{"node pool all", "", func(m move) { m.job.NodePool, m.target.NodePool = "all", "gpu" }},
		{"driver", `no driver "docker"`, func(m move) { m.group.Drivers = []string{"exec", "docker"} }},
		{"no volume", `no host volume "data"`, func(m move) { volume(true, true)(m); m.target.HostVolumes[0].Name = "logs" }},
		{"read-only volume, written", "no writable host volume", volume(true, false)},
		{"read-only volume, read", "", volume(true, true)},
		{"writable volume", "", volume(false, false)},

		{"port held", "port of [80 443]", func(m move) { m.group.StaticPorts = []int{80, 443}; m.neighbour(sized(1, 1)).Ports = []int{443} }},
		{"port reserved", "port", func(m move) {
			m.group.StaticPorts, m.target.ReservedPorts = []int{80}, []drain.PortRange{{First: 22, Last: 80}}
		}},
		{"port free", "", func(m move) { m.group.StaticPorts = []int{80}; m.neighbour(sized(1, 1)).Ports = []int{81} }},

		{"distinct group", "distinct_hosts", func(m move) { m.group.Constraints = distinctHosts; m.sibling("main") }},
		{"distinct group, another group", "", func(m move) { m.group.Constraints = distinctHosts; m.sibling("side") }},
		{"distinct job, another group", "distinct_hosts", func(m move) { m.job.Constraints = distinctHosts; m.sibling("side") }},
		{"distinct job, another namespace", "", func(m move) { m.job.Constraints = distinctHosts; m.sibling("main").Job.Namespace = "qa" }},
		{"distinct_hosts off", "", func(m move) {
			m.job.Constraints = []drain.Constraint{{Operator: "distinct_hosts", Value: "false"}}
			m.sibling("main")
		}},

		{"device by type", "", func(m move) { m.target.Devices = gpus("t4", 2); wantGPUs(m, "gpu", 2) }},
		{"device by vendor", "", func(m move) { m.target.Devices = gpus("t4", 2); wantGPUs(m, "nvidia/gpu", 2) }},
		{"device of another model", "nvidia/gpu/a100", func(m move) { m.target.Devices = gpus("t4", 2); wantGPUs(m, "nvidia/gpu/a100", 1) }},
		{"device held", "devices", func(m move) {
			m.target.Devices, m.neighbour(sized(1, 1)).Devices = gpus("t4", 2), gpus("t4", 1)
			wantGPUs(m, "gpu", 2)
		}},
		{"devices of two models", "devices", func(m move) { m.target.Devices = append(gpus("t4", 1), gpus("a100", 1)...); wantGPUs(m, "gpu", 2) }},
		{"two requests, one device", "devices", func(m move) {
			m.target.Devices = gpus("t4", 1)
			wantGPUs(m, "gpu", 1)
			wantGPUs(m, "nvidia/gpu", 1)
		}},
	} {
		t.Run(c.name, func(t *testing.T) { wantVerdict(t, judgeMove(c.change), c.want) })
	}
}

func (w *world) removeAllThatFit() (removed int) {
	cluster := w.cluster()
	for _, node := range w.nodes {
		if cluster.Remove(node.ID) == nil {
			removed++
		}
	}
	return removed
}

func TestEqualAllocationsFillEverySlot(t *testing.T) {
	port, distinct, gpu := sized(10, 10), sized(10, 10), sized(10, 10)
	port.StaticPorts, distinct.Constraints, gpu.Devices = []int{80}, distinctHosts, []drain.DeviceRequest{{Name: "gpu", Count: 2}}
	for name, c := range map[string]struct {
		group   drain.Group
		perNode int
	}{"CPU": {sized(1300, 10), 3}, "memory": {sized(10, 2000), 4}, "port": {port, 1}, "distinct": {distinct, 1}, "device": {gpu, 2}} {
		for extra, want := range []string{"", "may find no room"} {
			t.Run(fmt.Sprint(name, " plus ", extra), func(t *testing.T) {
				w := newWorld()
				w.addJob("web", c.group)
				for i := range 5 {
					w.addNode(fmt.Sprint("empty", i)).Devices = gpus("t4", 5)
				}
				for i := range 5*c.perNode + extra {
					old := w.addNode(fmt.Sprint("old", i))
					w.place(old.ID, "web", "main")
					if i > 0 {
						startDrain(old)
					}
				}
				wantVerdict(t, w.cluster().Remove("old0"), want)
			})
		}
	}
}

func TestALuckyPackingIsNotEnough(t *testing.T) {
	// The small one may be put on the only node that has room for the large one.
	w := newWorld()
	w.addNode("old")
	w.addNode("roomy").Capacity.CPU = 2000
	w.addNode("tight").Capacity.CPU = 500
	w.addJob("small", sized(500, 1))
	w.addJob("large", sized(2000, 1))
	w.place("old", "small", "main")
	w.place("old", "large", "main")
	wantVerdict(t, w.cluster().Remove("old"), "large.main[0] (old-1) may find no room: it needs 2000 MHz")
}

func TestAHalfEmptyClusterOfMixedSizesShrinks(t *testing.T) {
	for _, c := range []struct{ nodes, atLeast int }{{3, 1}, {10, 3}, {100, 30}} {
		w := newWorld()
		groups := []drain.Group{sized(1000, 500), sized(250, 2000), sized(500, 1000), sized(100, 300), sized(100, 100), sized(50, 100)}
		for i := range c.nodes {
			node := w.addNode(fmt.Sprint(i))
			for j, group := range groups {
				w.addJob(fmt.Sprint(j), group)
				w.place(node.ID, fmt.Sprint(j), "main")
			}
		}
		if removed := w.removeAllThatFit(); removed < c.atLeast || removed > c.nodes/2 {
			t.Errorf("removed %d of %d nodes, want from %d to half", removed, c.nodes, c.atLeast)
		}
	}
}

func TestSmallMoversDoNotCrowdOutAStaticPort(t *testing.T) {
	w, ingress := newWorld(), sized(200, 200)
	ingress.StaticPorts = []int{80}
	w.addJob("ingress", ingress)
	w.addJob("small", sized(20, 20))
	for i := range 3 {
		old := w.addNode(fmt.Sprint("old", i))
		old.Eligible = false
		w.addNode(fmt.Sprint("new", i)).Capacity.CPU = 1500 << i
		w.place(old.ID, "ingress", "main")
		for range 5 {
			w.place(old.ID, "small", "main")
		}
	}
	cluster := w.cluster()
	for i := range 3 {
		wantVerdict(t, cluster.Remove(fmt.Sprint("old", i)), "")
	}
	wantVerdict(t, cluster.Remove("new0"), "port 80")
}

func TestMoversOfAnotherNodePoolDoNotCompete(t *testing.T) {
	w := newWorld()
	for _, pool := range []string{"a", "b"} {
		w.addJob(pool, sized(4000, 1)).NodePool = pool
		w.addNode("old-" + pool).NodePool = pool
		w.addNode("new-" + pool).NodePool = pool
		w.place("old-"+pool, pool, "main")
	}
	if removed := w.removeAllThatFit(); removed != 2 {
		t.Errorf("removed %d nodes, want 2", removed)
	}
}

func TestRemovalsAddUpAndRefusalsChangeNothing(t *testing.T) {
	w := newWorld()
	w.addJob("web", sized(2000, 1))
	w.addJob("huge", sized(4000, 1))
	for _, id := range []string{"a", "b", "c", "full", "draining"} {
		w.addNode(id)
	}
	startDrain(w.nodes[4])
	for _, id := range []string{"a", "b", "c", "draining"} {
		w.place(id, "web", "main")
	}
	w.place("full", "huge", "main")
	cluster := w.cluster()
	for _, step := range []struct{ node, want string }{
		{"full", "huge.main[0]"}, {"unknown", "not in Nomad's listing"}, {"draining", ""},
		{"a", ""}, {"a", ""}, {"b", "web.main[0]"}, {"c", "web.main[0]"}, {"a", ""},
	} {
		wantVerdict(t, cluster.Remove(step.node), step.want)
	}
}
