package fit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

type (
	fields = map[string]any
	// trait changes a node before it registers, and wish a job.
	trait func(node fields)
	wish  func(*api.Job, *api.TaskGroup)
)

// stage is a datacenter of its own, with nodes that have no client. Its node "old" is the one to remove.
type stage struct {
	realNomad
	cluster *nomadtest.Cluster
	name    string
	jobs    int
}

func (s *stage) node(name string, traits ...trait) {
	id, err := s.cluster.AddGhost(s.Context(), nomadtest.Ghost{Name: name, CPU: 4000, MemoryMB: 4000, Change: func(node fields) {
		node["Datacenter"] = s.name
		withCores(4, 1000)(node)
		node["NodeResources"].(fields)["NodeNetworks"] = []fields{{"Mode": "host", "Addresses": []fields{{"Alias": "default", "Address": "10.0.0.1"}}}}
		for _, change := range traits {
			change(node)
		}
	}})
	s.must(nil, err)
	s.ids[name] = id
}

// run places one allocation on each of these nodes, in order, and returns the last.
func (s *stage) run(nodes string, wishes ...wish) (last *api.AllocationListStub) {
	s.jobs++
	job := service{cpu: 100}.job(fmt.Sprint(s.name, "-", s.jobs))
	job.Datacenters = []string{s.name}
	for _, change := range wishes {
		change(job, job.TaskGroups[0])
	}
	names := strings.Fields(nodes)
	for placed, node := range names {
		// One update places all of a node's: during an update, distinct_property counts those that run twice.
		if placed+1 < len(names) && names[placed+1] == node {
			continue
		}
		s.allowOnly(node)
		job.TaskGroups[0].Count = new(placed + 1)
		_, _, err := s.api.Jobs().Register(job, nil)
		s.must(nil, err)
		nomadtest.Eventually(s, "a placement", func() bool {
			stubs, _, err := s.api.Jobs().Allocations(*job.ID, false, nil)
			i := slices.IndexFunc(stubs, func(a *api.AllocationListStub) bool { return strings.HasSuffix(a.Name, fmt.Sprintf("[%d]", placed)) })
			if i >= 0 {
				last = stubs[i]
			}
			return err == nil && i >= 0
		})
	}
	return last
}

// forcedDrainBlocks moves all the node's work at once, since work without a client never becomes healthy.
func (s *stage) forcedDrainBlocks() (blocked bool) {
	begun, err := s.api.Nodes().UpdateDrain(s.ids["old"], &api.DrainSpec{Deadline: -1}, false, nil)
	s.must(nil, err)
	nomadtest.Eventually(s, "the drain to end or block", func() bool {
		work, _, err := s.api.Nodes().Allocations(s.ids["old"], nil)
		s.must(nil, err)
		evaluations, _, err := s.api.Evaluations().List(nil)
		s.must(nil, err)
		blocked = slices.ContainsFunc(evaluations, func(e *api.Evaluation) bool {
			return strings.HasPrefix(e.JobID, s.name+"-") && e.CreateIndex > begun.NodeModifyIndex && e.BlockedEval != ""
		})
		return blocked || !slices.ContainsFunc(work, func(a *api.Allocation) bool { return a.NextAllocation == "" })
	})
	return blocked
}

// volume registers a CSI volume of the stage's plugin, which can be reached from these zones.
func (s *stage) volume(name string, zones ...string) {
	volume := &api.CSIVolume{
		ID: s.name + name, Name: s.name + name, ExternalID: name, PluginID: s.name, Namespace: "default",
		RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: "single-node-writer", AttachmentMode: "file-system"}},
	}
	if len(zones) > 0 {
		volume.RequestedTopologies = &api.CSITopologyRequest{}
	}
	for _, zone := range zones {
		volume.RequestedTopologies.Required = append(volume.RequestedTopologies.Required, &api.CSITopology{Segments: map[string]string{"zone": zone}})
	}
	// Older Nomads send an empty reply, which the API's own Register cannot read.
	s.must(s.api.Raw().Write("/v1/volume/csi/any", api.CSIVolumeRegisterRequest{Volumes: []*api.CSIVolume{volume}}, nil, nil))
}

func (s *stage) plugin(zone string, maxVolumes int, healthy bool) trait {
	return func(node fields) {
		node["CSINodePlugins"] = fields{s.name: fields{"PluginID": s.name, "Healthy": healthy, "NodeInfo": fields{
			"ID": node["ID"], "MaxVolumes": maxVolumes, "AccessibleTopology": fields{"Segments": map[string]string{"zone": zone}},
		}}}
	}
}

func (s *stage) mounts(name string, perAlloc bool) wish {
	return func(_ *api.Job, group *api.TaskGroup) {
		group.Volumes = map[string]*api.VolumeRequest{"v": {
			Name: "v", Type: "csi", Source: s.name + name, PerAlloc: perAlloc, AccessMode: "single-node-writer", AttachmentMode: "file-system",
		}}
	}
}

func withMeta(key, value string) trait {
	return func(node fields) { node["Meta"] = map[string]string{key: value} }
}

func withCores(count, mhz int) trait {
	return func(node fields) {
		var ids []int
		var cores []fields
		for id := range count {
			ids, cores = append(ids, id), append(cores, fields{"ID": id, "BaseSpeed": mhz})
		}
		resources := node["NodeResources"].(fields)
		resources["Cpu"] = fields{"CpuShares": count * mhz, "TotalCpuCores": count, "ReservableCpuCores": ids}
		resources["Processors"] = fields{"Topology": fields{"Cores": cores}}
	}
}

// oneReservable has the CPU of four cores.
func oneReservable(node fields) {
	withCores(1, 1000)(node)
	resources := node["NodeResources"].(fields)
	resources["Cpu"] = fields{"CpuShares": 4000, "TotalCpuCores": 4, "ReservableCpuCores": []int{0}}
	resources["Processors"].(fields)["Topology"].(fields)["OverrideTotalCompute"] = 4000
}

func withHostNetwork(name, reserved string) trait {
	return func(node fields) {
		resources := node["NodeResources"].(fields)
		resources["NodeNetworks"] = append(resources["NodeNetworks"].([]fields),
			fields{"Mode": "host", "Addresses": []fields{{"Alias": name, "Address": "192.0.2.1", "ReservedPorts": reserved}}})
	}
}

func withNetworkMode(mode string) trait {
	return func(node fields) {
		resources := node["NodeResources"].(fields)
		resources["Networks"] = append(resources["Networks"].([]fields), fields{"Mode": mode})
	}
}

func withBridgePlugins(node fields) {
	for _, plugin := range []string{"bridge", "firewall", "host-local", "loopback", "portmap"} {
		node["Attributes"].(map[string]string)["plugins.cni.version."+plugin] = "v1.5.0"
	}
}

func withGPU(memoryMiB int) trait {
	return func(node fields) {
		attributes := fields{}
		for name, attribute := range gpuAttributes(memoryMiB) {
			kind := map[string]string{"string": "String", "bool": "Bool", "int64": "Int", "float64": "Float"}[fmt.Sprintf("%T", attribute.Value)]
			attributes[name] = fields{kind: attribute.Value, "Unit": attribute.Unit}
		}
		node["NodeResources"].(fields)["Devices"] = []fields{{
			"Vendor": "nvidia", "Type": "gpu", "Name": "A30", "Attributes": attributes, "Instances": []fields{{"ID": uuid.NewString(), "Healthy": true}},
		}}
	}
}

func wantsGPU(attribute, operator, value string) wish {
	return func(_ *api.Job, group *api.TaskGroup) {
		group.Tasks[0].Resources.Devices = []*api.RequestedDevice{{Name: "gpu", Constraints: []*api.Constraint{api.NewConstraint(attribute, operator, value)}}}
	}
}

func wantsCPU(mhz int) wish {
	return func(_ *api.Job, group *api.TaskGroup) { group.Tasks[0].Resources.CPU = &mhz }
}

// wantsCores adds a prestart task for the second number, unless that is 0.
func wantsCores(main, prestart int) wish {
	return func(_ *api.Job, group *api.TaskGroup) {
		group.Tasks[0].Resources = &api.Resources{Cores: &main, MemoryMB: new(32)}
		if prestart > 0 {
			task := api.NewTask("init", "raw_exec").Require(&api.Resources{Cores: &prestart, MemoryMB: new(32)})
			group.AddTask(task.SetLifecycle(&api.TaskLifecycle{Hook: "prestart"}))
		}
	}
}

func wantsNetwork(network api.NetworkResource) wish {
	return func(_ *api.Job, group *api.TaskGroup) { group.Networks = []*api.NetworkResource{&network} }
}

func wantsPort(port api.Port) wish {
	port.Label = "http"
	return wantsNetwork(api.NetworkResource{ReservedPorts: []api.Port{port}})
}

func perZone(limit string) wish {
	return func(_ *api.Job, group *api.TaskGroup) {
		group.Constrain(api.NewConstraint("${meta.zone}", "distinct_property", limit))
	}
}

// ghostCase wants the text of a refusal, or "" for a fit.
type ghostCase struct {
	name, want string
	// newer is true if Nomad 1.6 lacks the feature, or is more lenient.
	newer bool
	set   func(*stage)
}

func csiCases() []ghostCase {
	move := func(zone string, maxVolumes int, healthy bool, more func(*stage)) func(*stage) {
		return func(s *stage) {
			s.node("old", s.plugin("a", 5, true))
			s.node("target", s.plugin(zone, maxVolumes, healthy))
			s.volume("data", "a", "c")
			if more != nil {
				more(s)
			}
			s.run("old", s.mounts("data", false))
		}
	}
	neighbour := func(s *stage) {
		s.volume("logs")
		s.run("target", s.mounts("logs", false))
	}
	perAlloc := func(zone string) func(*stage) {
		return func(s *stage) {
			s.node("old", s.plugin("b", 5, true))
			s.node("first", s.plugin("a", 5, true))
			s.node("target", s.plugin(zone, 5, true))
			s.volume("data[0]", "a")
			s.volume("data[1]", "b")
			s.run("first old", s.mounts("data", true))
		}
	}
	claimedBy := func(own bool) func(*stage) {
		return func(s *stage) {
			s.node("old", s.plugin("a", 5, true))
			s.node("target", s.plugin("a", 5, true))
			s.volume("data")
			holder := s.run("old", s.mounts("data", false))
			if !own {
				holder = s.run("target", s.mounts("data", false))
			}
			s.must(nil, s.cluster.ClaimVolume(s.Context(), s.name+"data", holder.ID, holder.NodeID))
		}
	}
	return []ghostCase{
		{name: "csi-zone", set: move("c", 5, true, nil)},
		{name: "csi-other-zone", want: "topology", set: move("b", 5, true, nil)},
		{name: "csi-unhealthy", want: "no healthy CSI plugin", set: move("a", 5, false, nil)},
		{name: "csi-last-slot", set: move("a", 2, true, neighbour)},
		{name: "csi-no-slot", want: "limit of volumes", set: move("a", 1, true, neighbour)},
		{name: "csi-per-alloc", set: perAlloc("b")},
		{name: "csi-per-alloc-elsewhere", want: "topology", set: perAlloc("a")},
		{name: "csi-own-claim", set: claimedBy(true)},
		{name: "csi-foreign-claim", want: "in another job", set: claimedBy(false)},
	}
}

func propertyCases() []ghostCase {
	// Each node is in the zone that its name begins with, and "old" in the zone o.
	zones := func(nodes, replicas string, wishes ...wish) func(*stage) {
		return func(s *stage) {
			for _, name := range strings.Fields(nodes) {
				s.node(name, withMeta("zone", name[:1]))
			}
			s.node("zoneless")
			s.run(replicas, wishes...)
		}
	}
	// The job's other group can go only to the zone b.
	twoGroups := func(jobWide bool) wish {
		return func(job *api.Job, group *api.TaskGroup) {
			side := service{cpu: 100}.job("").TaskGroups[0]
			side.Name = new("side")
			job.AddTaskGroup(side.Constrain(api.NewConstraint("${meta.zone}", "=", "b")))
			if perZone("1")(job, group); jobWide {
				job.Constraints, group.Constraints = group.Constraints, nil
			}
		}
	}
	besideAnotherGroup := func(jobWide bool) func(*stage) {
		return func(s *stage) {
			zones("old b1", "old", twoGroups(jobWide))(s)
			s.allowOnly("b1")
			nomadtest.Eventually(s, "the other group is placed", func() bool {
				work, _, err := s.api.Nodes().Allocations(s.ids["b1"], nil)
				return err == nil && len(work) == 1
			})
		}
	}
	return []ghostCase{
		{name: "property-successor", set: zones("old o2 b1 b2 c1", "old b1 c1", perZone(""))},
		{name: "property-taken", want: "ruled out by distinct_property (3 nodes)", set: zones("old b1 b2 c1", "old b1 c1", perZone(""))},
		{name: "property-count", set: zones("old b1", "old b1", perZone("2"))},
		{name: "property-count-reached", want: "distinct_property", set: zones("old b1", "old b1 b1", perZone("2"))},
		{name: "property-two-at-once", want: "may find no room", set: zones("old o2", "old old", perZone("2"))},
		{name: "property-group", set: besideAnotherGroup(false)},
		{name: "property-job", want: "distinct_property", set: besideAnotherGroup(true)},
	}
}

func resourceCases() []ghostCase {
	// move has the job on a node like old, and one other node, which runs the neighbours.
	move := func(old, target trait, job wish, neighbours ...wish) func(*stage) {
		return func(s *stage) {
			s.node("old", old)
			s.node("target", target)
			s.run("old", job)
			for _, neighbour := range neighbours {
				s.run("target", neighbour)
			}
		}
	}
	plain, public, mesh := func(fields) {}, withHostNetwork("public", "22"), withNetworkMode("cni/mesh")
	onPublic, onMesh := wantsPort(api.Port{Value: 443, HostNetwork: "public"}), wantsNetwork(api.NetworkResource{Mode: "cni/mesh"})
	shared, large := wantsPort(api.Port{Value: 80, IgnoreCollision: true}), wantsGPU("${device.attr.memory}", ">=", "20 GiB")
	bridged := func(node fields) { withBridgePlugins(node); withNetworkMode("bridge")(node) }
	byMeta := func(node fields) { public(node); withMeta("network", "public")(node) }
	return []ghostCase{
		{name: "cores", set: move(plain, plain, wantsCores(2, 0), wantsCores(2, 0))},
		{name: "cores-slower", set: move(withCores(4, 3000), plain, wantsCores(4, 0))},
		{name: "cores-few", want: "fewer than 2 cores", set: move(plain, oneReservable, wantsCores(2, 0))},
		{name: "cores-without-mhz", want: "MHz", set: move(plain, plain, wantsCores(2, 0), wantsCPU(2001))},
		{name: "cores-prestart", set: move(plain, withCores(3, 1000), wantsCores(2, 1))},
		{name: "cores-prestart-too", want: "fits on no node", set: move(plain, withCores(2, 1000), wantsCores(2, 1))},
		{name: "cores-of-a-neighbours-prestart", want: "MHz", newer: true, set: move(plain, plain, wantsCPU(1001), wantsCores(2, 1))},

		{name: "host-network", set: move(public, public, onPublic)},
		{name: "host-network-by-meta", set: move(byMeta, byMeta, wantsPort(api.Port{Value: 443, HostNetwork: "${meta.network}"}))},
		{name: "host-network-missing", want: `no host network "public"`, set: move(public, plain, onPublic)},
		{name: "host-network-reserved", want: "port 443 is reserved", set: move(public, withHostNetwork("public", "443"), onPublic)},
		{name: "host-network-held", want: "is taken", set: move(public, public, onPublic, onPublic)},
		{name: "cni", set: move(mesh, mesh, onMesh)},
		{name: "cni-missing", want: `no network "cni/mesh"`, set: move(mesh, plain, onMesh)},
		{name: "bridge-missing", want: `no network "bridge"`, set: move(bridged, withBridgePlugins, wantsNetwork(api.NetworkResource{Mode: "bridge"}))},
		{name: "mbits", set: move(plain, plain, wantsNetwork(api.NetworkResource{MBits: new(5000)}))},
		{name: "port-shared", newer: true, set: move(plain, plain, shared, shared)},
		{name: "port-shared-by-others", want: "is taken", newer: true, set: move(plain, plain, wantsPort(api.Port{Value: 80}), shared)},

		{name: "device", set: move(withGPU(40960), withGPU(20480), large)},
		{name: "device-small", want: "suitable devices", set: move(withGPU(40960), withGPU(20479), large)},
	}
}

func TestSpecialNeedsAgainstTheRealScheduler(t *testing.T) {
	t.Parallel()
	cluster := nomadtest.New(t, nomadtest.Options{HeartbeatGrace: 10 * time.Minute})
	client, err := drain.New(drain.Config{Address: cluster.Address()})
	if err != nil {
		t.Fatal(err)
	}
	newStage := func(t *testing.T, name string) *stage {
		return &stage{realNomad: realNomad{t, cluster.API(), client, map[string]string{}}, cluster: cluster, name: name + "."}
	}
	// They spend their time waiting for the drainer, so more run at once than t.Parallel would allow.
	_ = async.Each(slices.Concat(csiCases(), propertyCases(), resourceCases()), 12, func(_ int, c ghostCase) error {
		t.Run(c.name, func(t *testing.T) {
			s := newStage(t, c.name)
			if c.newer {
				s.needDynamicVolumes()
			}
			c.set(s)
			for _, id := range s.ids {
				s.must(s.api.Nodes().ToggleEligibility(id, true, nil))
			}
			defer s.allowOnly()
			verdict := s.judge()
			wantVerdict(t, verdict, c.want)
			if blocked := s.forcedDrainBlocks(); blocked != (verdict != nil) {
				t.Errorf("an evaluation was blocked: %t; our verdict: %v", blocked, verdict)
			}
		})
		return nil
	})

	t.Run("device constraints", func(t *testing.T) {
		s := newStage(t, "devices")
		s.node("target", withGPU(24576))
		for _, c := range deviceCases {
			job := service{100, "", wantsGPU(c.attribute, c.operator, c.value)}.job("planned")
			plan, _, err := s.api.Jobs().Plan(job, false, nil)
			if err != nil {
				t.Errorf("%v: %v", c, err)
			} else if placed := len(plan.FailedTGAllocs) == 0; placed != c.want {
				t.Errorf("%v: Nomad says %t", c, placed)
			}
		}
	})
}
