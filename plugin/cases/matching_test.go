package cases

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// unrecognisable is a guest that joins with nothing that points at its machine.
func unrecognisable(_ cloudtest.Machine, g *guest) { g.Hostname, g.Address = "localhost", "" }

func noAddress(_ cloudtest.Machine, g *guest) { g.Address = "" }

func TestNodeIsDrainedBeforeItsServerGoesHoweverItIsNamed(t *testing.T) {
	for _, c := range []struct {
		name, server string
		config       keys
		shape        func(cloudtest.Machine, *guest)
	}{
		{name: "with a domain", server: "worker-ab12", shape: func(_ cloudtest.Machine, g *guest) { g.Hostname = "worker-ab12.novalocal" }},
		{name: "in another case", server: "worker-ab12", shape: func(_ cloudtest.Machine, g *guest) { g.Hostname = "WORKER-AB12" }},
		{name: "made into a host name", server: "Pool_A-01", shape: func(_ cloudtest.Machine, g *guest) { g.Hostname = "pool-a-01.novalocal" }},
		{name: "unique.hostname alone", server: "worker-ab12", shape: func(_ cloudtest.Machine, g *guest) { g.Name, g.Hostname = "client", "worker-ab12" }},
		{name: "the platform's host name alone", server: "worker-ab12", shape: func(_ cloudtest.Machine, g *guest) {
			g.Attributes = keys{"unique.platform.aws.hostname": "worker-ab12.novalocal"}
		}},
		{name: "its address alone", shape: func(m cloudtest.Machine, g *guest) { g.Address = m.Address.String() }},
		{name: "meta.instance_id alone", shape: withInstanceID},
		{name: "id_attribute", config: keys{"id_attribute": "meta.vm"}, shape: func(m cloudtest.Machine, g *guest) { g.Meta = keys{"vm": m.ID} }},
		{name: "name_attribute", config: keys{"name_attribute": "unique.vm"}, shape: func(m cloudtest.Machine, g *guest) {
			g.Attributes = keys{"unique.vm": m.Name}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				r.config = with(r.config, c.config)
				r.roomElsewhere()
				r.run(r.add(cloudtest.Machine{Name: c.server}, unrecognisable, c.shape), nomadsim.JobSpec{StopTakes: 5 * time.Second})
				r.mustScale(0)
				r.wantSize(0)
				r.wantRequests(1, sim.OpDrain)
			})
		})
	}
}

func TestIDAttributeWinsOverTheName(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.config["id_attribute"] = "meta.vm"
		r.set(keys{"node_selector_strategy": "oldest_create_index"})
		calledBy := func(name string) func(cloudtest.Machine, *guest) {
			return func(m cloudtest.Machine, g *guest) { g.Hostname, g.Address, g.Meta = name, "", keys{"vm": m.ID} }
		}
		r.add(cloudtest.Machine{Name: "one"}, calledBy("two"))
		newer := r.add(cloudtest.Machine{Name: "two"}, calledBy("one"))
		r.mustScale(1)
		r.wantServers(newer)
		r.wantServing(newer)
	})
}

func TestNodeWithNoServerIsNamedOnceAndLeftAlone(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_meta": "team=blue", "node_purge": "true"})
		r.seed(4)
		stranger := r.nomad.AddNode(nomadsim.NodeSpec{Name: "bare-metal", Class: nodeClass})
		r.tick(time.Minute)
		r.wantReady(4)
		r.mustScale(2)
		r.tick(time.Minute)
		r.wantSize(2)
		r.wantLoggedOnce("bare-metal")
		if node, _ := r.nomad.Node(stranger); !node.Eligible || node.Drain != "" || node.Meta["team"] != "" {
			t.Errorf("the stranger was changed: %+v", node)
		}
	})
}

func TestNamesakesAreToldApartByAddress(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		busy := r.add(cloudtest.Machine{Name: "worker"})
		r.add(cloudtest.Machine{Name: "worker"})
		r.runBatch(busy)
		r.mustScale(1)
		r.wantServers(busy)
		r.wantServing(busy)
	})
}

func TestNamesakesThatCannotBeToldApartBothStay(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		one, other := r.add(cloudtest.Machine{Name: "worker"}, noAddress), r.add(cloudtest.Machine{Name: "worker"}, noAddress)
		r.wantError(r.scale(1), "worker", "id_attribute")
		pass(time.Hour)
		r.drive(1, time.Minute)
		r.wantServing(one, other)
	})
}

func TestServerThatJoinedWithAnotherClassIsWarnedOfAndDrainedFirst(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(cloudtest.Machine, *guest){"with its address": func(cloudtest.Machine, *guest) {}, "by name alone": noAddress}, func(t *testing.T, r *rig, shape func(cloudtest.Machine, *guest)) {
		r.set(keys{"join_timeout": "1m"})
		r.grow(1)
		r.guestsAre(func(m cloudtest.Machine, g *guest) { shape(m, g); g.Class = "gpu" })
		stray := r.grow(2)[1]
		r.run(stray, nomadsim.JobSpec{StopTakes: 10 * time.Second})
		r.tick(3 * time.Minute)
		r.wantLoggedOnce("[WARN]", stray.Name, "gpu")
		r.wantRequests(2, sim.OpCreate)
		// Refusing is as safe as draining, and the rig fails the test if it does neither.
		if err := r.scale(0); err == nil {
			r.wantSize(0)
		} else {
			r.wantError(err, stray.Name)
		}
	})
}

func TestStaleDownNodesUseUpNoRemovals(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		for _, name := range []string{"gone-1", "gone-2", "old-1"} {
			r.nomad.SetStatus(r.nomad.AddNode(nomadsim.NodeSpec{Name: name, Class: nodeClass}), drain.Down)
		}
		pass(time.Hour)
		r.seed(4)
		r.wantReady(4)
		r.mustScale(2)
		r.wantSize(2)
		r.wantRequests(2, sim.OpDrain)
		r.wantNothingLeftBehind()
	})
}

func TestNewServerIsNotMistakenForTheRetiredOneWhoseNameAndAddressItHas(t *testing.T) {
	onBothCloudsWithEach(t, map[string]time.Duration{"before the old node is down": 0, "after": time.Minute}, func(t *testing.T, r *rig, gap time.Duration) {
		r.set(keys{"node_purge": "false"})
		twin := cloudtest.Machine{Name: "worker", Address: netip.MustParseAddr("10.0.0.200")}
		r.add(twin)
		r.mustScale(0)
		pass(gap)
		heir := r.add(twin, func(_ cloudtest.Machine, g *guest) { g.After = 45 * time.Second })
		r.wantReady(1)
		r.tick(time.Minute)
		r.restart()
		r.tick(time.Minute)
		r.wantReady(1)
		heir = r.serverOf(heir.Machine)
		r.wantServing(heir)

		r.roomElsewhere()
		r.run(heir, nomadsim.JobSpec{StopTakes: 10 * time.Second})
		r.mustScale(0)
		r.wantSize(0)
	})
}

func TestOnlyServersWithThePoolsOwnMarkAreCountedOrTouched(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_meta": "team=blue", "node_purge": "true"})
		var others []server
		for _, pool := range []string{"", poolName + "-2", strings.ToUpper(poolName), "work"} {
			others = append(others, r.addAsGiven(cloudtest.Machine{Name: "worker-of-" + pool + "x", Pool: pool}))
		}
		r.seed(2)
		r.wantReady(2)
		r.tick(time.Minute)
		r.mustScale(0)
		r.tick(time.Minute)
		r.wantReady(0)
		r.wantServing(others...)
		for _, write := range append(r.cloud.Wire().Writes(), r.nomad.Wire().Writes()...) {
			for _, other := range others {
				if strings.Contains(write.Path, other.ID) || strings.Contains(write.Path, other.node) || r.node(other).Meta["team"] != "" {
					t.Fatalf("%s was written to: %v, %+v", other.Name, write, r.node(other))
				}
			}
		}
	})
}

func TestServersOfOSNovaAreAdoptedAndOnlyADeadOneIsReplaced(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		lastYear := time.Now().AddDate(-1, 0, 0)
		r.interval = time.Minute
		inherited := []server{
			r.add(cloudtest.Machine{Created: lastYear}),
			r.add(cloudtest.Machine{Created: lastYear, Image: "older-image", Size: r.cloud.Sizes()[1]}),
			r.add(cloudtest.Machine{Created: lastYear}, unrecognisable),
			r.add(cloudtest.Machine{Created: lastYear}, neverJoins),
			r.add(cloudtest.Machine{Created: lastYear}),
		}
		r.nomad.SetStatus(inherited[4].node, drain.Down)
		r.drive(5, 40*time.Minute)
		r.wantReady(5)
		successor := r.servers()[4]
		r.wantServers(append(inherited[:4:4], successor)...)
		r.wantServing(inherited[0], inherited[1], inherited[2], successor)
		r.wantLoggedOnce("created server", "to replace "+inherited[4].Name)
		r.wantRequests(1, sim.OpCreate)
		r.wantRequests(1, sim.OpDrain)
		r.wantRequests(1, sim.OpStop, sim.OpDelete)
	})
}
