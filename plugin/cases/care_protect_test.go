package cases

import (
	"sync"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const protectedKey = "autoscaler.protected"

var protections = map[string]func(*rig, server){
	"node":   func(r *rig, s server) { r.nomad.SetMeta(s.node, protectedKey, "true") },
	"server": func(r *rig, s server) { r.cloud.SetLabel(s.ID, protectedKey, "true") },
	"job":    func(r *rig, s server) { r.run(s, nomadsim.JobSpec{Meta: keys{protectedKey: "true"}}) },
}

// onBothCloudsWithEach runs the test for each named variant.
func onBothCloudsWithEach[V any](t *testing.T, variants map[string]V, test func(*testing.T, *rig, V)) {
	t.Helper()
	for name, variant := range variants {
		t.Run(name, func(t *testing.T) { onBothClouds(t, func(t *testing.T, r *rig) { test(t, r, variant) }) })
	}
}

func TestProtectedServerIsPassedOverAndThenANoOp(t *testing.T) {
	onBothCloudsWithEach(t, protections, func(t *testing.T, r *rig, protect func(*rig, server)) {
		r.set(keys{"node_selector_strategy": "oldest_create_index"})
		pool := r.seed(2)
		protect(r, pool[0])
		r.tick(2 * nomadsim.MetaDelay)
		r.mustScale(1)
		r.wantServers(pool[0])

		r.forgetRequests()
		r.wantNoOp(r.scale(0), pool[0].Name, protectedKey)
		r.wantNoWrites()
	})
}

func TestProtectionThatComesAfterTheChoiceStillHolds(t *testing.T) {
	onBothCloudsWithEach(t, protections, func(t *testing.T, r *rig, protect func(*rig, server)) {
		r.set(keys{"node_selector_strategy": "oldest_create_index"})
		pool := r.seed(2)
		r.tick(time.Second)
		r.atFirstCall("Mark", func() { protect(r, pool[0]) })
		r.mustScale(1)
		r.wantServers(pool[0])
		r.wantNothingLeftBehind()
	})
}

func TestProtectionIsCheckedAgainJustBeforeDeleting(t *testing.T) {
	type late struct{ protection, call string }
	onBothCloudsWithEach(t, map[string]late{
		"node, as it is detached":   {"node", "Detach"},
		"server, as it is detached": {"server", "Detach"},
		"server, as it is stopped":  {"server", "SetPower"},
	}, func(t *testing.T, r *rig, at late) {
		r.attachEverything()
		r.set(keys{"stop_first": "true"})
		s := r.grow(1)[0]
		r.atFirstCall(at.call, func() { protections[at.protection](r, s) })
		r.wantNoOp(r.scale(0), protectedKey)
		r.tick(time.Minute)
		r.wantServers(s)
		r.wantNothingLeftBehind()
	})
}

func TestProtectingADrainingNodeSavesItsWork(t *testing.T) {
	onBothCloudsWithEach(t, map[string]string{"node": "node", "server": "server"}, func(t *testing.T, r *rig, kind string) {
		r.set(keys{"node_filter_ignore_drain": "true"})
		s := r.seed(1)[0]
		work := r.runBatch(s)
		r.mustScale(0)
		r.tick(time.Minute)
		protections[kind](r, s)
		r.interval = time.Minute
		r.tick(20 * time.Minute)
		r.wantServing(s)
		if running := r.node(s).Running; len(running) != 1 || running[0].ID != work {
			t.Error("the drain ran on to its deadline, and stopped the work")
		}
	})
}

func (r *rig) atFirstCall(method string, f func()) {
	f = sync.OnceFunc(f)
	r.beforeProviderCall(func(called string) {
		if called == method {
			f()
		}
	})
}

func TestProtectedServerIsNotReplaced(t *testing.T) {
	onBothCloudsWithEach(t, protections, func(t *testing.T, r *rig, protect func(*rig, server)) {
		pool := r.seed(2)
		protect(r, pool[0])
		pass(nomadsim.MetaDelay)
		r.cloud.PublishImage()
		r.set(onDrift)
		r.tick(3 * time.Minute)
		r.wantGone(pool[1])
		r.wantServing(pool[0])
		r.wantRequests(1, sim.OpCreate)
		r.wantLogged(pool[0].Name, "not replaced", protectedKey)
	})
}

// taking is a job that takes this share of a node.
func taking(id string, percent int64) nomadsim.JobSpec {
	return nomadsim.JobSpec{ID: id, Resources: drain.Resources{CPU: 40 * percent, MemoryMB: 100, DiskMB: 100}}
}

func TestRequireFitKeepsANodeAndNamesItsAllocation(t *testing.T) {
	onBothCloudsWithEach(t, map[string]nomadsim.JobSpec{
		"cpu":            taking("web", 60),
		"static port":    {ID: "web", StaticPorts: []int{443}},
		"distinct_hosts": {ID: "web", Constraints: []drain.Constraint{{Operator: "distinct_hosts", Value: "true"}}},
	}, func(t *testing.T, r *rig, job nomadsim.JobSpec) {
		r.set(keys{"require_fit": "true"})
		for _, s := range r.seed(2) {
			r.run(s, job)
		}
		r.wantNoOp(r.scale(1), "web.main[")
		r.wantRequests(0, sim.OpDrain)

		r.add(cloudtest.Machine{})
		r.set(keys{"node_selector_strategy": "oldest_create_index"})
		r.mustScale(2)
		r.wantAllPlaced()
	})
}

func TestRequireFitCountsTheOtherPicks(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"require_fit": "true"})
		for _, s := range r.seed(3) {
			r.run(s, taking("web", 40))
		}
		r.wantError(r.scale(1), "removed 1 of the 2", "web.main[")
		r.wantSize(2)
		r.wantAllPlaced()
	})
}

func TestFitComesBeforeZoneBalance(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"require_fit": "true"})
		zones := r.cloud.Zones()
		for range 2 {
			r.run(r.add(cloudtest.Machine{Zone: zones[0]}), taking("db", 80))
		}
		// It has no room for a db, and each of the others has room for one web.
		alone := r.add(cloudtest.Machine{Zone: zones[1]})
		r.run(alone, taking("web", 15))
		r.run(alone, taking("web", 15))
		r.mustScale(2)
		r.wantZones(2, 0, 0)
		r.wantAllPlaced()
	})
}

func (r *rig) wantAllPlaced() {
	r.t.Helper()
	if n := r.nomad.Unplaced(); n > 0 {
		r.t.Errorf("%d allocations have found no node", n)
	}
}

func (r *rig) wantGone(servers ...server) {
	r.t.Helper()
	for _, s := range servers {
		if r.exists(s) {
			r.t.Errorf("%s is still there", s.Name)
		}
	}
}
