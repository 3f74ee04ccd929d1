package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestEachStrategyPicksItsNode(t *testing.T) {
	const heavy, light, systemOnly, medium = 0, 1, 2, 3 // oldest first
	for strategy, picked := range map[string]int{
		"oldest_create_index": heavy, "least_busy": light, "": light, "empty_ignore_system": systemOnly, "newest_create_index": medium,
	} {
		t.Run(strategy, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				if r.set(keys{"evenly_split_azs": "false"}); strategy != "" {
					r.set(keys{"node_selector_strategy": strategy})
				}
				servers, elsewhere := r.seed(4), r.roomElsewhere()
				r.runReplicas(nomadsim.JobSpec{Resources: drain.Resources{CPU: 2000}}, servers[heavy], elsewhere)
				r.runReplicas(nomadsim.JobSpec{Resources: drain.Resources{CPU: 100}}, servers[light], elsewhere)
				r.run(servers[systemOnly], nomadsim.JobSpec{Type: nomadsim.System, Datacenters: []string{"none"}, Resources: drain.Resources{CPU: 800}})
				r.runReplicas(nomadsim.JobSpec{Resources: drain.Resources{CPU: 1000}}, servers[medium], elsewhere)
				r.mustScale(3)
				r.wantServers(append(servers[:picked:picked], servers[picked+1:]...)...)
			})
		})
	}
}

func TestStrategyEmptyTakesOnlyNodesThatRunNothing(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_selector_strategy": "empty"})
		servers := r.seed(3)
		r.run(servers[0], nomadsim.JobSpec{})
		r.run(servers[2], nomadsim.JobSpec{Type: nomadsim.System, Datacenters: []string{"none"}})
		r.wantError(r.scale(0), "1 of", servers[0].Name, servers[2].Name)
		r.wantServers(servers[0], servers[2])
		r.wantNoOp(r.scale(0), "empty")
		r.wantNothingLeftBehind()
	})
}

func TestStrategyEmptyKeepsANodeOnWhichWorkLandsAfterTheChoice(t *testing.T) {
	onBothCloudsWithEach(t, map[string]sim.Op{"as the server is marked": sim.OpMark, "as the drain is sent": sim.OpDrain}, func(t *testing.T, r *rig, moment sim.Op) {
		r.set(keys{"node_selector_strategy": "empty"})
		s := r.grow(1)[0]
		land := once(moment, func() { r.runBatch(s) })
		r.cloud.Wire().Intercept(land)
		r.nomad.Wire().Intercept(land)
		r.wantNoOp(r.scale(0), s.Name)
		r.tick(time.Minute)
		r.wantServing(s)
		if running := r.node(s).Running; len(running) != 1 || running[0].Stopping {
			t.Errorf("the batch job did not run on: %+v", running)
		}
	})
}

func TestServerThatNeverJoinedGoesFirst(t *testing.T) {
	onBothCloudsWithEach(t, map[string]time.Duration{"still booting": 0, "overdue": time.Hour}, func(t *testing.T, r *rig, age time.Duration) {
		r.add(cloudtest.Machine{Labels: r.ourMarks(nil)}, neverJoins)
		joined := r.add(cloudtest.Machine{})
		pass(age)
		r.mustScale(1)
		r.wantServers(joined)
		r.wantRequests(0, sim.OpDrain)
	})
}

func TestBrokenServerIsCountedBlocksNothingAndGoesFirst(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig, server){
		"stopped":   func(r *rig, s server) { r.set(deletesStopped); r.setStateByHand(s, cloud.Stopped) },
		"in error":  func(r *rig, s server) { r.setStateByHand(s, cloud.Errored) },
		"node down": func(r *rig, s server) { r.nomad.PowerOff(s.node) },
	}, func(t *testing.T, r *rig, breakIt func(*rig, server)) {
		// The broken one is in the emptiest zone, and is not the strategy's choice.
		broken := r.add(cloudtest.Machine{Zone: r.cloud.Zones()[1]})
		one, other := r.add(cloudtest.Machine{}), r.add(cloudtest.Machine{})
		r.tick(10 * time.Second)
		breakIt(r, broken)
		r.tick(time.Minute)
		r.wantReady(3)
		r.wantLoggedOnce("[WARN]", broken.Name, "unhealthy")
		r.mustScale(2)
		r.wantServers(one, other)
	})
}

func TestScaleInKeepsZonesEven(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		var busy []server
		for i, s := range r.seed(9) {
			if i%3 != 0 { // by load alone, the first zone would be emptied
				busy = append(busy, s)
			}
		}
		r.runReplicas(nomadsim.JobSpec{}, busy...)
		r.mustScale(6)
		r.wantZones(2, 2, 2)
	})
}

func TestScaleInTakesFromTheFullestZoneOnlyIfAsked(t *testing.T) {
	for even, wanted := range map[string][]int{"true": {1, 1, 1}, "false": {3, 0, 0}} {
		t.Run(even, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				r.set(keys{"evenly_split_azs": even, "node_selector_strategy": "newest_create_index"})
				r.add(cloudtest.Machine{})
				r.add(cloudtest.Machine{})
				r.seed(3)
				r.mustScale(3)
				r.wantZones(wanted...)
			})
		})
	}
}

func TestNeverPicked(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig, server){
		"the agent's own node": func(r *rig, s server) { r.env["NOMAD_ALLOC_ID"] = r.run(s, nomadsim.JobSpec{}) },
		"a protected node":     func(r *rig, s server) { r.nomad.SetMeta(s.node, "autoscaler.protected", "true") },
		"a protected server":   func(r *rig, s server) { r.cloud.SetLabel(s.ID, "autoscaler.protected", "true") },
		"a protected job":      func(r *rig, s server) { r.run(s, nomadsim.JobSpec{Meta: keys{"autoscaler.protected": "true"}}) },
	}, func(t *testing.T, r *rig, shield func(*rig, server)) {
		r.set(keys{"node_selector_strategy": "oldest_create_index"})
		oldest := r.seed(2)[0]
		shield(r, oldest)
		r.mustScale(1)
		r.wantServers(oldest)
		r.wantNoOp(r.scale(0), oldest.Name)
		r.wantServing(oldest)
		r.wantRequests(1, sim.OpDrain)
	})
}

func TestLockedServerIsNeverPicked(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.set(keys{"node_selector_strategy": "oldest_create_index"})
		locked := r.seed(2)[0]
		r.cloud.Protect(locked.ID, true)
		r.mustScale(1)
		r.wantServers(locked)
		r.wantNoOp(r.scale(0), "locked")
		r.wantRequests(1, sim.OpDrain)
	})
}

func TestScaleInRefusesWhenTheTokenCannotSeeAllWork(t *testing.T) {
	onBothCloudsWithEach(t, map[string]nomadsim.Token{"no read-job": {NoReadJob: true}, "one namespace hidden": {DeniedNamespace: "billing"}}, func(t *testing.T, r *rig, token nomadsim.Token) {
		r.run(r.seed(2)[1], nomadsim.JobSpec{Namespace: "billing"})
		r.nomad.SetToken(token)
		r.wantReady(2)
		r.wantError(r.scale(1), "read-job")
		r.wantSize(2)
		r.wantRequests(0, sim.OpDrain)
		r.mustScale(3)
	})
}

func TestScaleInNamesTheMissingRightToDrain(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.seed(2)
		r.nomad.SetToken(nomadsim.Token{NoNodeWrite: true})
		r.wantError(r.scale(1), "node", "write")
		r.tick(time.Minute)
		r.wantReady(2)
		r.wantNothingLeftBehind()
	})
}

func TestServerInAnIgnoredStateIsNeitherCountedNorTouched(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.config["ignored_states"] = r.stoppedState
		r.set(keys{"auto_repair": "true", "unhealthy_timeout": "30s"})
		parked := r.seed(3)[0]
		r.setStateByHand(parked, cloud.Stopped)
		r.tick(2 * time.Minute)
		r.wantReady(2)
		r.mustScale(0)
		r.tick(time.Minute)
		r.wantReady(0)
		r.wantServers(parked)
		if m, _ := r.machine(parked.ID); m.State != cloud.Stopped || cloud.ParseMarks(m.Labels) != (cloud.Marks{}) || r.node(parked).Drain != "" {
			t.Errorf("it was touched: %+v, %+v", m, r.node(parked))
		}
	})
}
