package cases

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestScaleThatCanDoNothingDoesNotStarveUpkeep(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepHolds()
		r.set(keys{"min_size": "1"})
		old := r.outdated(1)
		// Each look of Status ends while a Scale has the lock.
		for range 12 {
			r.nomad.Wire().Intercept(first(1, sim.Fault{Delay: 2 * time.Second}, sim.OpReadVariable))
			r.beginScale(0)
			pass(time.Second)
			r.status()
			pass(r.interval)
		}
		r.wantGone(old...)
		r.wantWorking(1)
	})
}

func TestRemovalThatHadToWaitToBeginIsChosenAnew(t *testing.T) {
	type wait struct {
		lasts     time.Duration
		meanwhile func(r *rig, fellow string)
	}
	onBothCloudsWithEach(t, map[string]wait{
		"a pause in a long wait":          {time.Minute, func(r *rig, _ string) { r.hold("paused") }},
		"a replica fails in a short wait": {3 * time.Second, func(r *rig, fellow string) { r.nomad.FailAllocation(fellow) }},
	}, func(t *testing.T, r *rig, w wait) {
		r.keepHolds()
		pool := r.seed(2)
		r.anchor(pool[1])
		web := r.replicate(nomadsim.JobSpec{ID: "web", RescheduleAfter: time.Hour}, pool[0])
		fellow := r.nomad.AddAllocation(nomadsim.AllocationSpec{Job: web, NodeID: pool[1].node})
		// A crash has left this mark, and the chore that clears it holds the server.
		r.cloud.SetLabel(pool[0].ID, "na_retiring", "v-scale-in")
		// On Exoscale, the other server's mark begins with a read too.
		slow := first(1, sim.Fault{Delay: w.lasts}, sim.OpGet)
		r.cloud.Wire().Intercept(func(request sim.Request) sim.Fault {
			if !strings.Contains(request.Path, pool[0].ID) {
				return sim.Fault{}
			}
			return slow(request)
		})
		r.tick(time.Second)
		call := r.beginScale(1)
		pass(time.Second)
		w.meanwhile(r, fellow)
		_ = call.wait()
		r.wantRequests(0, sim.OpDrain)
		r.wantServing(pool...)
	})
}

func TestReplicaThatFailsDuringASlowRequestKeepsItsFellowFromADrain(t *testing.T) {
	slowOnes := map[string]sim.Op{"the mark": sim.OpMark, "the node's work": sim.OpNodeAllocs, "the client's metadata": sim.OpReadMeta}
	onBothCloudsWithEach(t, slowOnes, func(t *testing.T, r *rig, slow sim.Op) {
		pool := r.seed(2)
		r.anchor(pool[1])
		web := r.replicate(nomadsim.JobSpec{ID: "web", RescheduleAfter: time.Hour}, pool[0])
		fellow := r.nomad.AddAllocation(nomadsim.AllocationSpec{Job: web, NodeID: pool[1].node})
		r.tick(time.Minute)
		r.cloud.Wire().Intercept(first(1, sim.Fault{Delay: 2500 * time.Millisecond}, slow))
		r.nomad.Wire().Intercept(first(1, sim.Fault{Delay: 2500 * time.Millisecond}, slow))
		call := r.beginScale(1)
		pass(2 * time.Second)
		r.nomad.FailAllocation(fellow)
		_ = call.wait()
		r.wantRequests(0, sim.OpDrain)
		r.wantServing(pool...)
	})
}

func TestServerThatWeLaunchedStaysOnceAnotherClusterHasClaimedIt(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.guestsAre(neverJoins)
		theirs := r.grow(1)[0]
		r.guestsAre(nil)
		r.cloud.SetLabel(theirs.ID, "na_cluster", otherCluster)
		r.drive(1, 20*time.Minute)
		r.wantRequests(0, sim.OpStop, sim.OpDelete)
		if mark := "v-" + r.labelOf(theirs, "na_cluster"); mark != otherCluster {
			t.Errorf("its cluster is %q", mark)
		}
		r.wantWorking(1)
	})
}

// seedWorkThatFailsToMove returns a pool of one server, whose drain will be given up.
func (r *rig) seedWorkThatFailsToMove() []server {
	r.keepHolds()
	pool := r.seed(1)
	r.roomElsewhere()
	web := r.replicate(nomadsim.JobSpec{ID: "web"}, pool[0], pool[0])
	r.nomad.SetStartup(web, nomadsim.Startup{FailsAfter: 5 * time.Second})
	r.runBatch(pool[0])
	return pool
}

func (r *rig) emptyByForce() {
	r.nomad.SetVariable(holdsFolder+"/"+poolName, keys{"format": "1", "pool": poolName, "hold": `{"kind": "empty", "force": true}`})
}

func (r *rig) wantLeftAlone(pool []server) {
	r.t.Helper()
	r.forgetRequests()
	r.tick(10 * time.Minute)
	r.wantRequests(0, sim.OpDrain)
	r.wantServing(pool...)
}

func TestVetoOfADrainThatIsBeingGivenUpHoldsAgainstForce(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		pool := r.seedWorkThatFailsToMove()
		call := r.beginScale(0)
		pass(3 * time.Second)
		r.nomad.Wire().Intercept(always(sim.Fault{Status: http.StatusInternalServerError}, sim.OpDrain))
		r.tickUntil(2*time.Minute, "the drain is given up", func() bool { return len(r.log.with("giving the drain up")) > 0 })
		r.nomad.CancelDrain(pool[0].node, false)
		_ = call.wait()
		r.nomad.Wire().Intercept(nil)
		r.tick(time.Minute)

		r.emptyByForce()
		r.wantLeftAlone(pool)
	})
}

// A person's own drain message wipes our claim, so once the marks are cleared, nothing shows the veto.
func TestVetoThatOnlyTheGiveBackSeesHoldsAgainstForce(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		pool := r.seedWorkThatFailsToMove()
		veto := sync.OnceFunc(func() {
			r.nomad.Drain(pool[0].node, drain.Spec{})
			r.nomad.CancelDrain(pool[0].node, false)
		})
		r.cloud.Wire().Intercept(func(request sim.Request) sim.Fault {
			if request.Op == sim.OpGet && len(r.log.with("giving the drain up")) > 0 {
				veto()
			}
			return sim.Fault{}
		})
		r.drive(0, time.Minute)
		r.wantLogged("giving the drain up")

		r.emptyByForce()
		r.wantLeftAlone(pool)
	})
}

func TestVetoHoldsAgainstForceAfterADrainThatWasGivenUp(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		pool := r.seedWorkThatFailsToMove()
		r.drive(0, time.Minute)
		r.wantLogged("giving the drain up")

		r.emptyByForce()
		r.tickUntilDraining(1)
		r.nomad.CancelDrain(pool[0].node, false)
		r.wantLeftAlone(pool)
	})
}

func TestRestartGivesNoForceToADrainThatBeganWithout(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		pool := r.seed(2)
		r.replicate(nomadsim.JobSpec{ID: "web"}, pool...)
		r.nomad.SetNodeStartup(pool[1].node, nomadsim.Startup{HealthyAfter: 2 * time.Minute})
		r.ask("retire", pool[0])
		r.tick(10 * time.Second)
		r.force("retire", pool[0])
		r.restart()
		r.tick(time.Minute)
		if !r.exists(pool[0]) {
			t.Error("it has gone before its work is healthy elsewhere")
		}
		r.tick(3 * time.Minute)
		r.wantServers(pool[1])
	})
}

func TestResumeBuysNoSuccessorThatAWaitingScaleInWouldDelete(t *testing.T) {
	onBothCloudsWithEach(t, map[string]int{"a scale-in waits": 2, "a scale-out waits": 4}, func(t *testing.T, r *rig, wanted int) {
		r.keepHolds()
		r.set(keys{"auto_repair": "true", "unhealthy_timeout": "1m"})
		pool := r.grow(3)
		r.hold("paused")
		r.setStateByHand(pool[0], cloud.Stopped)
		r.drive(wanted, 3*time.Minute)
		r.forgetRequests()
		r.hold("")
		r.tick(r.interval)
		r.drive(wanted, 3*time.Minute)
		r.wantRequests(wanted-2, sim.OpCreate)
		r.wantGone(pool[0])
		r.wantWorking(wanted)
	})
}
