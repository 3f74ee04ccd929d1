package fit_test

import (
	"fmt"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

func distinctOn(metaKey string, limit int) drain.Constraint {
	return drain.Constraint{Attribute: "${meta." + metaKey + "}", Operator: "distinct_property", Value: fmt.Sprint(limit)}
}

func cinder(zone string, maxVolumes int64) []drain.CSIPlugin {
	return []drain.CSIPlugin{{ID: "cinder", MaxVolumes: maxVolumes, Topology: map[string]string{"zone": zone}}}
}

func csiMount(zones ...string) drain.Mount {
	volume := drain.Volume{Plugin: "cinder"}
	for _, zone := range zones {
		volume.Topologies = append(volume.Topologies, map[string]string{"zone": zone})
	}
	return drain.Mount{Source: "data", CSI: true, Volumes: map[string]drain.Volume{"data": volume}}
}

func TestOneMoveWithVolumes(t *testing.T) {
	csi := func(change func(move, *drain.Mount)) func(move) {
		return func(m move) {
			m.target.CSIPlugins, m.group.Mounts = cinder("a", 2), []drain.Mount{csiMount("c", "a")}
			change(m, &m.group.Mounts[0])
		}
	}
	moreSegments := func(version string) func(move) {
		return csi(func(m move, _ *drain.Mount) {
			m.target.CSIPlugins[0].Topology["rack"] = "1"
			m.target.Attributes = drain.NewProperties(map[string]string{"nomad.version": version})
		})
	}
	host := func(offered drain.HostVolume, mount drain.Mount) func(move) {
		return func(m move) {
			mount.Source = "data"
			m.target.HostVolumes, m.group.Mounts = []drain.HostVolume{offered}, []drain.Mount{mount}
		}
	}
	static, dynamic := drain.HostVolume{Name: "data"}, drain.HostVolume{Name: "data", ID: "v2"}
	homes := func(ids ...string) map[string]drain.Volume { return map[string]drain.Volume{"data": {Homes: ids}} }
	for _, c := range []struct {
		name, want string
		change     func(move)
	}{
		{"CSI", "", csi(func(move, *drain.Mount) {})},
		{"CSI without its plugin", `no healthy CSI plugin "cinder"`, csi(func(m move, _ *drain.Mount) { m.target.CSIPlugins[0].ID = "nfs" })},
		{"CSI in another zone", "topology", csi(func(m move, _ *drain.Mount) { m.target.CSIPlugins = cinder("b", 2) })},
		{"CSI from anywhere", "", csi(func(m move, mount *drain.Mount) { m.target.CSIPlugins, *mount = cinder("b", 2), csiMount() })},
		{"CSI with more segments", "", moreSegments("1.11.3")},
		{"CSI with more segments, on an older Nomad", "topology", moreSegments("1.9.3")},
		{"CSI in the last slot", "", csi(func(m move, _ *drain.Mount) { m.job.Attached = map[string]int{"target": 1} })},
		{"CSI without a slot", "limit of volumes", csi(func(m move, _ *drain.Mount) { m.job.Attached = map[string]int{"target": 2} })},
		{"CSI for three movers", "1 CSI attachments, and other work", csi(func(m move, _ *drain.Mount) {
			m.place("old", "web", "main")
			m.place("old", "web", "main")
		})},
		{"CSI claimed", "is taken (1 node)", csi(func(_ move, mount *drain.Mount) { mount.Volumes["data"] = drain.Volume{Barred: "is taken"} })},
		{"CSI for each", "topology", csi(func(m move, mount *drain.Mount) {
			mount.PerAlloc, mount.Volumes = true, map[string]drain.Volume{"data[0]": csiMount("a").Volumes["data"], "data[1]": csiMount("b").Volumes["data"]}
			m.place("old", "web", "main").Name = "web.main[1]"
		})},
		{"CSI for each, unread", `"data[0]", which is beyond`, csi(func(_ move, mount *drain.Mount) { mount.PerAlloc = true })},

		{"static", "", host(static, drain.Mount{})},
		{"static for each", "", host(drain.HostVolume{Name: "data[0]"}, drain.Mount{PerAlloc: true})},
		{"static, for another", `"data[0]"`, host(static, drain.Mount{PerAlloc: true})},
		{"static and sticky", "not made for that access", host(static, drain.Mount{Sticky: true})},
		{"dynamic", "", host(dynamic, drain.Mount{Volumes: homes("v1", "v2")})},
		{"dynamic, of another namespace", "another namespace", host(dynamic, drain.Mount{Volumes: homes("v1")})},
		{"dynamic, unseen", "has a hidden volume", host(dynamic, drain.Mount{Unjudged: "a hidden volume"})},
		{"two single writers", `"data" to itself`, func(m move) {
			host(dynamic, drain.Mount{AccessMode: "single-node-single-writer", Volumes: homes("v2")})(m)
			m.place("old", "web", "main")
		}},
	} {
		t.Run(c.name, func(t *testing.T) { wantVerdict(t, judgeMove(c.change), c.want) })
	}
}

func TestOneMoveWithCoresOrNetworks(t *testing.T) {
	cores := func(wanted, held int, mhz int64) func(move) {
		return func(m move) {
			m.group.Cores, m.target.Cores, m.target.CoreMHz = wanted, 4, mhz
			m.neighbour(sized(0, 1)).Cores = held
		}
	}
	public := func(name string, reserved int) func(move) {
		return func(m move) {
			m.target.Meta = drain.NewProperties(map[string]string{"network": "public"})
			m.target.HostNetworks = []drain.HostNetwork{{Name: "public", ReservedPorts: []drain.PortRange{{First: reserved, Last: reserved}}}}
			m.group.HostNetworks = []drain.HostNetworkRequest{{Name: name, StaticPorts: []int{443}}}
		}
	}
	besideANodeWithout := func(class string) func(move) {
		return func(m move) {
			public("public", 22)(m)
			m.target.ComputedClass, m.addNode("third").ComputedClass = "one", class
		}
	}
	port := func(ours, theirs []int) func(move) {
		return func(m move) {
			m.group.StaticPorts, m.group.SharedPorts = []int{80}, ours
			other := m.neighbour(sized(1, 1))
			other.Ports, other.SharedPorts = []int{80}, theirs
		}
	}
	for _, c := range []struct {
		name, want string
		change     func(move)
	}{
		{"the last cores", "", cores(3, 1, 1000)},
		{"too few cores", "fewer than 3 cores", cores(3, 2, 1000)},
		{"cores without their MHz", "4003 MHz", cores(3, 0, 1001)},
		{"slower cores than elsewhere", "", func(m move) {
			cores(3, 0, 1000)(m)
			m.nodes[0].CoreMHz, m.mover.Cores, m.mover.CoresCPU, m.mover.Resources.CPU = 3000, 3, 9000, 10000
		}},

		{"host network", "", public("public", 22)},
		{"host network by meta", "", public("${meta.network}", 22)},
		{"another host network", `no host network "private"`, public("private", 22)},
		{"reserved on the host network", "port 443 is reserved", public("public", 443)},
		{"a node of its class lacks the network", "taken by Nomad to be like", besideANodeWithout("one")},
		{"a node of another class lacks it", "", besideANodeWithout("two")},
		{"CNI", "", func(m move) { m.group.NetworkModes, m.target.NetworkModes = []string{"cni/mesh"}, []string{"cni/mesh"} }},
		{"no CNI", `no network "cni/mesh"`, func(m move) { m.group.NetworkModes = []string{"cni/mesh"} }},

		{"both share the port", "", port([]int{80}, []int{80})},
		{"only the mover would", "[80] is taken", port([]int{80}, nil)},
		{"only the neighbour would", "[80] is taken", port(nil, []int{80})},
	} {
		t.Run(c.name, func(t *testing.T) { wantVerdict(t, judgeMove(c.change), c.want) })
	}
}

func (w *world) addNodeIn(zone, id string) *drain.Node {
	node := w.addNode(id)
	node.Meta = drain.NewProperties(map[string]string{"zone": zone})
	return node
}

func TestOneReplicaInEachZoneMovesToItsSuccessor(t *testing.T) {
	for _, zones := range []int{3, 200} {
		w, db := newWorld(), sized(3000, 1000)
		db.Constraints = []drain.Constraint{distinctOn("zone", 1)}
		w.addJob("db", db)
		w.addJob("cache", sized(1000, 7000))
		for i := range zones {
			zone := fmt.Sprint(i)
			w.place(w.addNodeIn(zone, "old"+zone).ID, "db", "main")
			w.place("old"+zone, "cache", "main")
			if i > 0 {
				w.addNodeIn(zone, "new"+zone)
			}
		}
		cluster := w.cluster()
		wantVerdict(t, cluster.Remove("old0"), fmt.Sprintf("ruled out by distinct_property (%d nodes)", zones-1))
		wantVerdict(t, cluster.Remove(fmt.Sprint("old", zones-1)), "")
		wantVerdict(t, cluster.Remove(fmt.Sprint("new", zones-1)), "db.main[0]")
	}
}

func TestMoversCompeteForTheValuesOfAProperty(t *testing.T) {
	for name, c := range map[string]struct {
		limit, maxParallel int
		movers, homes      []string // their zones
		want               string
	}{
		"a zone for each":                {1, 1, []string{"a", "b"}, []string{"a", "b"}, ""},
		"one zone for two":               {1, 1, []string{"a", "b"}, []string{"c", "c"}, "distinct_property on ${meta.zone}"},
		"one zone that takes two":        {2, 2, []string{"a", "b"}, []string{"c"}, ""},
		"two stay in a zone, one by one": {2, 1, []string{"a", "a"}, []string{"a"}, ""},
		"two stay in a zone, at once":    {2, 2, []string{"a", "a"}, []string{"a"}, "may find no room"},
	} {
		t.Run(name, func(t *testing.T) {
			w, web := newWorld(), sized(100, 100)
			web.Migrate.MaxParallel = c.maxParallel
			w.addJob("web", web).Constraints = []drain.Constraint{distinctOn("zone", c.limit)}
			for i, zone := range c.homes {
				w.addNodeIn(zone, fmt.Sprint("home", i))
			}
			w.addNode("zoneless")
			startDrain(w.addNodeIn(c.movers[0], "first"))
			w.addNodeIn(c.movers[1], "second")
			w.place("first", "web", "main")
			w.place("second", "web", "main")
			wantVerdict(t, w.cluster().Remove("second"), c.want)
		})
	}
}

func TestUnjudgedWorkHoldsUpOnlyItsOwnNodeAndStillTakesRoom(t *testing.T) {
	w, odd := newWorld(), sized(3000, 1)
	odd.Unjudged = "a NUMA affinity"
	w.addJob("odd", odd)
	w.addJob("web", sized(2000, 1))
	startDrain(w.addNode("draining"))
	w.place("draining", "odd", "main")
	for _, id := range []string{"a", "b"} {
		w.addNode(id).Eligible = false
		w.place(id, "web", "main")
	}
	w.addNode("spare").Capacity.CPU = 6000
	cluster := w.cluster()
	for _, step := range []struct{ node, want string }{{"draining", "only its own node"}, {"a", ""}, {"b", "web.main[0] (b-0) may find no room"}} {
		wantVerdict(t, cluster.Remove(step.node), step.want)
	}
}
