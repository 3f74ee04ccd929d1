package cases

import (
	"maps"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
)

const otherCluster = "v-99999999-8888-7777-6666-555555555555"

// addTheirs adds the servers that a pool of the same name may have in another cluster.
func (r *rig) addTheirs() (theirs []server) {
	const joined = "v-11111111-2222-3333-4444-555555555555"
	add := func(state cloud.State, labels keys) {
		s := r.add(cloudtest.Machine{Labels: labels}, neverJoins)
		r.setStateByHand(s, state)
		theirs = append(theirs, s)
	}
	add(cloud.Running, nil)
	add(cloud.Running, keys{"na_launch": "v-a", "na_cluster": otherCluster})
	add(cloud.Running, keys{"na_launch": "v-b", "na_node": joined, "na_down": "v-946684000"})
	add(cloud.Stopped, keys{"na_launch": "v-c", "na_node": joined})
	add(cloud.Stopped, keys{"na_node": joined, "na_cluster": otherCluster, "na_retiring": "v-scale-in", "na_restart": "v-true"})
	add(cloud.Running, keys{"na_node": joined, "na_cluster": otherCluster, "na_request": "v-retire", "na_force": otherCluster})
	return theirs
}

func TestAnotherClustersServersAreNeitherCountedNorTouched(t *testing.T) {
	onBothCloudsWithEach(t, map[string]int{"beside ours": 1, "with none of ours": 0}, func(t *testing.T, r *rig, ours int) {
		r.keepHolds()
		r.set(keys{"auto_repair": "true"})
		r.interval = time.Minute
		r.seed(ours)
		theirs := r.addTheirs()
		var before []keys
		for _, s := range theirs {
			m, _ := r.machine(s.ID)
			before = append(before, m.Labels)
		}
		r.drive(ours, 40*time.Minute)
		r.wantReady(ours)
		r.wantWorking(ours)
		r.nomad.SetVariable(holdsFolder+"/"+poolName, keys{"format": "1", "pool": poolName, "hold": `{"kind": "empty", "force": true}`})
		r.tick(5 * time.Minute)
		r.wantServers(theirs...)
		for i, s := range theirs {
			if m, _ := r.machine(s.ID); !maps.Equal(m.Labels, before[i]) {
				t.Errorf("%s had the labels %v, and has %v", s.Name, before[i], m.Labels)
			}
			r.wantLogged("[WARN]", s.Name, "is not counted", "retire -force")
		}
	})
}

func TestForeignServerGoesByThisClustersForce(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		theirs := r.addTheirs()
		pass(20 * time.Minute)
		r.ask("retire", theirs...)
		r.tick(3 * time.Minute)
		r.wantServers(theirs...)
		for _, s := range theirs {
			r.force("retire", s)
		}
		r.tick(3 * time.Minute)
		r.wantSize(0)
	})
}

func TestOurServerThatNeverJoinedIsStillOursAfterARestart(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.guestsAre(neverJoins)
		dud := r.grow(1)[0]
		r.guestsAre(nil)
		r.restart()
		r.drive(1, 20*time.Minute)
		r.wantGone(dud)
		r.wantWorking(1)
	})
}

func TestServersStayOursWhenNomadsOwnServersAreReplaced(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.interval = time.Minute
		dead := r.grow(2)[0]
		r.nomad.ReplaceServer()
		r.tick(7 * time.Minute)
		r.nomad.PowerOff(dead.node)
		r.tick(2 * time.Minute)
		r.nomad.CollectGarbage()
		r.restart()
		r.tick(20 * time.Minute)
		r.wantGone(dead)
		r.wantWorking(2)
	})
}
