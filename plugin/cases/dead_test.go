package cases

import (
	"fmt"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// Nomad collects a down node after a day, or at "nomad system gc".
func TestServerWhoseNodeWasCollectedGoesBeforeTheHealthyOnes(t *testing.T) {
	onBothCloudsWithEach(t, map[string]bool{"one process": false, "after a restart": true}, func(t *testing.T, r *rig, restart bool) {
		r.interval = time.Minute
		r.guestsAre(withInstanceID)
		servers := r.grow(3)
		r.run(servers[1], nomadsim.JobSpec{})
		r.nomad.Freeze(servers[0].node)
		r.drive(3, 5*time.Minute)
		r.nomad.CollectGarbage()
		if restart {
			r.restart()
		}
		r.mustScale(1)
		r.wantServers(servers[1])
		r.wantServing(servers[1])
	})
}

func TestCountedServerThatHasToStayCostsNoWorkingOne(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig, server){
		"collected before it was seen down": func(r *rig, s server) {
			r.nomad.Freeze(s.node)
			r.nomad.Purge(s.node)
		},
		"disconnected": func(r *rig, s server) {
			r.run(s, nomadsim.JobSpec{})
			r.nomad.SetStatus(s.node, drain.Disconnected)
		},
		"initializing and protected": func(r *rig, s server) {
			r.cloud.SetLabel(s.ID, protectedKey, "true")
			r.nomad.SetStatus(s.node, drain.Initializing)
		},
		"stopped and protected": func(r *rig, s server) {
			r.cloud.SetLabel(s.ID, protectedKey, "true")
			r.setStateByHand(s, cloud.Stopped)
		},
	}, func(t *testing.T, r *rig, spoil func(*rig, server)) {
		r.interval = time.Minute
		servers := r.grow(3)
		spoil(r, servers[0])
		r.drive(1, time.Hour)
		r.wantSize(2)
		r.wantWorking(1)
		if len(r.everythingSaid("fewer servers would work than are wanted")) == 0 {
			t.Errorf("Scale does not say why it falls short: %v", r.results)
		}
	})
}

func TestPartitionThatOutlastsNodeCollectionCostsNoServer(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.interval = 2 * time.Minute
		r.set(keys{"min_size": "3", "auto_repair": "true"})
		var cutOff []server
		for _, s := range r.grow(9) {
			if s.Zone == r.cloud.Zones()[0] {
				cutOff = append(cutOff, s)
				r.nomad.Freeze(s.node)
			}
		}
		r.drive(9, 10*time.Minute)
		r.drive(3, time.Hour)
		r.nomad.CollectGarbage()
		r.drive(3, time.Hour)
		r.wantWorking(3)
		for _, s := range cutOff {
			if !r.exists(s) {
				t.Errorf("%s was deleted behind the partition", s.Name)
			}
		}
	})
}

func TestNodeThatFallsBackToInitializingIsRepaired(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.interval = 2 * time.Minute
		r.set(keys{"auto_repair": "true"})
		stuck := r.grow(3)[0]
		r.nomad.SetStatus(stuck.node, drain.Initializing)
		r.drive(3, time.Hour)
		r.wantWorking(3)
		r.wantSize(3)
		r.wantLogged("[WARN]", "initializing again")
	})
}

func TestSmallPoolWhoseServersDieIsRepaired(t *testing.T) {
	stop := func(r *rig, s server) { r.setStateByHand(s, cloud.Stopped) }
	hang := func(r *rig, s server) { r.nomad.Freeze(s.node) }
	fail := func(r *rig, s server) {
		r.setStateByHand(s, cloud.Errored)
		hang(r, s)
	}
	type row struct {
		size, dead int
		kill       func(*rig, server)
		// left is how many of the dead may be behind a partition, and so stay beside their successors.
		left int
	}
	onBothCloudsWithEach(t, map[string]row{
		"1 of 1 stopped": {1, 1, stop, 0}, "1 of 1 hung": {1, 1, hang, 0},
		"2 of 2 stopped": {2, 2, stop, 0}, "2 of 2 in error": {2, 2, fail, 0}, "2 of 2 hung": {2, 2, hang, 2},
		"2 of 9 stopped": {9, 2, stop, 0}, "2 of 9 hung": {9, 2, hang, 2}, "2 of 10 hung": {10, 2, hang, 0},
	}, func(t *testing.T, r *rig, c row) {
		r.interval = 2 * time.Minute
		r.set(keys{"min_size": fmt.Sprint(c.size), "auto_repair": "true"})
		r.guestsAre(drainsOnShutdown)
		for _, s := range r.grow(c.size)[:c.dead] {
			c.kill(r, s)
		}
		r.drive(c.size, time.Hour)
		r.wantWorking(c.size)
		r.nomad.CollectGarbage()
		r.restart()
		r.drive(c.size, time.Hour)
		r.wantWorking(c.size)
		r.wantSize(c.size + c.left)
		r.wantRequests(c.size+c.dead, sim.OpCreate)
	})
}

// The policy wants fewer servers than the work allows, so the agent calls Scale at every tick. One client then misses
// its heartbeats, as in a reboot.
func TestSilentNodeKeepsItsProtectionForUnhealthyTimeout(t *testing.T) {
	type row struct {
		policy, job keys
		collected   bool
	}
	onBothCloudsWithEach(t, map[string]row{
		"a protected job":            {job: keys{protectedKey: "true"}},
		"a protected job, collected": {job: keys{protectedKey: "true"}, collected: true},
		"the strategy empty":         {policy: keys{"node_selector_strategy": "empty"}},
	}, func(t *testing.T, r *rig, c row) {
		r.interval = 30 * time.Second
		r.set(c.policy)
		servers := r.grow(3)
		for _, s := range servers {
			r.run(s, nomadsim.JobSpec{Meta: c.job})
		}
		r.drive(2, time.Minute)
		r.nomad.PowerOff(servers[0].node)
		r.drive(2, 2*time.Minute)
		if c.collected {
			r.nomad.CollectGarbage()
		}
		r.restart()
		r.drive(2, 12*time.Minute)
		r.wantServers(servers...)
		r.wantLogged("[INFO]", "no server can be removed now", "its node is down, so that holds until")
		r.drive(2, 3*time.Minute)
		r.wantServers(servers[1:]...)
	})
}
