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

// rollUntilASuccessorIsLaunched returns before the successor has joined.
func (r *rig) rollUntilASuccessorIsLaunched() {
	r.cloud.PublishImage()
	for began := time.Now(); len(r.servers()) < 2 && time.Since(began) < time.Hour; {
		pass(r.interval - time.Second)
		r.status()
		pass(time.Second)
	}
	r.wantSize(2)
}

func TestRollGoesOnAfterOtherWorkHasTakenTheSuccessorsRoom(t *testing.T) {
	onBothCloudsWithEach(t, map[string]int{"the next server joins": 0, "the next server never joins": 1}, func(t *testing.T, r *rig, duds int) {
		r.byDemand(keys{"replace_on_drift": "true", "replace_budget": "1"})
		r.interval = 10 * time.Second
		r.nomad.Submit(needing(6000), 1, 0)
		r.follow(time.Minute, noMax)
		old := r.servers()[0]
		r.rollUntilASuccessorIsLaunched()
		r.nomad.Submit(needing(6000), 1, 0)
		pass(bootTime + joinTime + time.Second)
		r.guestsAre(func(_ cloudtest.Machine, g *guest) {
			g.Capacity, g.Never = drain.Resources{CPU: 4000, MemoryMB: 7600}, duds > 0
			duds--
		})
		// A Scale at the same instant could buy the room before the roll has found that there is none.
		r.tick(time.Second)
		r.wantLogged(old.Name + " waits")
		r.follow(time.Hour, noMax)
		r.wantAllPlacedOn(2)
		if _, exists := r.machine(old.ID); exists {
			t.Errorf("%s has not been replaced", old.Name)
		}
	})
}

func TestUpdateBuysNothingForTheRoomThatItReuses(t *testing.T) {
	type row struct {
		memoryMB                int64
		canaries, parallel, buy int
		headroom                string
	}
	// Each of three nodes runs two of 3500 MB, and has 600 MB left.
	onBothCloudsWithEach(t, map[string]row{
		"the same size":           {memoryMB: 3500, parallel: 2},
		"the same size, headroom": {memoryMB: 3500, parallel: 2, headroom: "count=3,memory=500"},
		"a little larger":         {memoryMB: 3800, parallel: 2},
		"too large for two":       {memoryMB: 4500, parallel: 1, buy: 3},
		"all at once":             {memoryMB: 4500, parallel: 6, buy: 3},
		"a canary":                {memoryMB: 3500, canaries: 1, buy: 1},
		"larger canaries":         {memoryMB: 4500, canaries: 4, buy: 4},
	}, func(t *testing.T, r *rig, c row) {
		r.byDemand(keys{"headroom": c.headroom})
		r.growFirst(3)
		web := r.nomad.Submit(nomadsim.JobSpec{Resources: drain.Resources{MemoryMB: 3500}, StopTakes: 5 * time.Second}, 6, 0)
		r.follow(10*time.Second, noMax)
		r.nomad.Update(web, c.parallel, func(next *nomadsim.JobSpec) { next.Resources.MemoryMB, next.Canaries = c.memoryMB, c.canaries })
		r.follow(5*time.Minute, noMax)
		r.wantAllPlacedOn(3 + c.buy)
		r.wantRequests(3+c.buy, sim.OpCreate)
	})
}

func TestDryRunNamesTheServersThatDemandWouldRelease(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.byDemand(keys{"node_selector_strategy": "oldest_create_index"})
		servers := r.growFirst(2)
		busy, idle := servers[0], servers[1]
		if busy.node != r.nomad.Nodes()[0].ID {
			busy, idle = idle, busy
		}
		r.run(busy, needing(1000))
		r.set(keys{"dry-run": "true"})
		r.forgetRequests()
		r.follow(3*time.Minute, noMax)
		r.wantNoWrites()
		r.wantLoggedOnce("dry run", idle.Name, "scale_in_after")
		if lines := r.log.with("dry run", busy.Name); len(lines) > 0 {
			t.Errorf("the dry run names the server that would stay: %s", lines[0])
		}
	})
}

func TestUnneededServerMakesWayAtAQuota(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.byDemand(deletesStopped)
		r.setStateByHand(r.growFirst(1)[0], cloud.Stopped)
		r.cloud.SetQuota(r.cloud.Quotas()[0], 1)
		pass(time.Minute)
		r.nomad.Submit(needing(2000), 1, 0)
		r.follow(5*time.Minute, noMax)
		r.wantLoggedOnce("buying servers")
		r.wantAllPlacedOn(1)
	})
}

func TestFullNodeWithUnlikeServicesIsRolled(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.byDemand(keys{"replace_on_drift": "true"})
		r.interval = 10 * time.Second
		old := r.growFirst(1)[0]
		for _, size := range []drain.Resources{{CPU: 2400, MemoryMB: 1000}, {CPU: 500, MemoryMB: 4600}, {CPU: 500, MemoryMB: 1000}} {
			r.nomad.Submit(nomadsim.JobSpec{Resources: size}, 1, 0)
		}
		r.cloud.PublishImage()
		r.follow(30*time.Minute, noMax)
		r.wantAllPlacedOn(1)
		if _, exists := r.machine(old.ID); exists {
			t.Errorf("%s has not been replaced", old.Name)
		}
	})
}

func TestPurchaseDoesNotWaitForServersThatMinSizeKeeps(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.byDemand(with(deletesStopped, keys{"min_size": "1"}))
		for _, s := range r.growFirst(2) {
			r.setStateByHand(s, cloud.Stopped)
		}
		pass(time.Minute)
		r.nomad.Submit(needing(2000), 1, 0)
		r.follow(10*time.Minute, 2)
		r.wantAllPlacedOn(1)
	})
}

func TestNodeThatHasYetToGetItsMetaIsRoom(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.byDemand(keys{"node_meta": "team=blue"})
		r.follow(10*time.Second, noMax)
		job := needing(6000)
		job.Constraints = []drain.Constraint{{Attribute: "${meta.team}", Operator: "=", Value: "blue"}}
		r.nomad.Submit(job, 3, 0)
		r.follow(time.Minute, noMax)
		r.wantRequests(3, sim.OpCreate)
		if lines := r.log.with("no server is bought"); len(lines) > 0 {
			t.Errorf("the work is taken for unplaceable: %s", lines[0])
		}
		r.wantAllPlacedOn(3)
	})
}

func TestRollGoesOnThoughAJobFillsTheSuccessorOnceAMinute(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.byDemand(keys{"replace_on_drift": "true"})
		r.interval = 10 * time.Second
		r.nomad.Submit(needing(6000), 1, 0)
		r.follow(time.Minute, 1)
		old := r.servers()[0]
		r.rollUntilASuccessorIsLaunched()
		pass(bootTime + joinTime + time.Second)
		for range 8 {
			r.nomad.Submit(batchOf(6000), 1, 5*time.Second)
			r.follow(time.Minute, 1)
		}
		r.wantLogged(old.Name + " waits")
		if r.exists(old) {
			t.Errorf("%s has not been replaced", old.Name)
		}
	})
}

func TestRoomIsBoughtForTheWorkOfAnIneligibleServerThatIsAskedToGo(t *testing.T) {
	onBothCloudsWithEach(t, map[string]string{"retire": "retire", "replace": "replace"}, func(t *testing.T, r *rig, command string) {
		r.byDemand(nil)
		r.interval = 10 * time.Second
		old := r.growFirst(1)[0]
		r.run(old, needing(5000))
		r.nomad.SetEligible(old.node, false)
		r.ask(command, old)
		r.tick(time.Second)
		// This takes a successor's room.
		r.nomad.Submit(needing(5000), 1, 0)
		r.follow(10*time.Minute, noMax)
		if r.exists(old) {
			t.Errorf("%s is still there", old.Name)
		}
		r.wantAllPlacedOn(2)
		r.wantRequests(3, sim.OpCreate)
	})
}
