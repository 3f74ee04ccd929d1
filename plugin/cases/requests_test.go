package cases

import (
	"net/http"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// ask writes the mark of the command replace or retire.
func (r *rig) ask(command string, servers ...server) {
	for _, s := range servers {
		r.cloud.SetLabel(s.ID, "na_request", "v-"+command)
	}
}

func (r *rig) requestOn(s server) string {
	m, _ := r.machine(s.ID)
	return cloud.ParseMarks(m.Labels).Request
}

func (r *rig) tickUntilGone(s server) {
	r.t.Helper()
	r.tickUntil(5*time.Minute, s.Name+" is gone", func() bool { return !r.exists(s) })
}

func (r *rig) tickUntilDraining(n int) {
	r.t.Helper()
	r.tickUntil(3*time.Minute, "the drains have begun", func() bool { return len(r.draining()) == n })
}

func TestNamedServersAreReplacedSuccessorFirstAndWithinTheBudget(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		// The clock starts at midnight, so the window is shut.
		r.set(keys{"replace_window": "12:00-13:00"})
		pool := r.seed(3)
		r.run(pool[0], nomadsim.JobSpec{})
		r.ask("replace", pool[0], pool[2])
		if extra := r.wantRolled(pool[0], pool[2]); extra != 1 {
			t.Errorf("%d servers beyond the count, with a replace_budget of 1", extra)
		}
		r.wantServing(pool[1])
		r.wantRequests(2, sim.OpCreate)
		r.wantLogged("draining node", pool[0].Name, "reason=replace")
		r.wantIdle(time.Minute)
	})
}

func TestNamedServerGoesAheadOfARoll(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.add(cloudtest.Machine{Image: "outdated"})
		named := r.add(cloudtest.Machine{})
		r.set(onDrift)
		r.ask("replace", named)
		r.tickUntil(time.Minute, "a successor is launched", func() bool { return len(r.servers()) == 3 })
		r.wantLoggedOnce("created server", "to replace "+named.Name)
	})
}

func TestServerThatIsOutOfServiceCanBeReplaced(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig, server){
		"ineligible": func(r *rig, s server) { r.nomad.SetEligible(s.node, false) },
		"stopped":    func(r *rig, s server) { r.setStateByHand(s, cloud.Stopped) },
	}, func(t *testing.T, r *rig, takeOut func(*rig, server)) {
		bad := r.seed(2)[0]
		takeOut(r, bad)
		r.ask("replace", bad)
		r.tickUntilGone(bad)
		r.wantWorking(2)
		r.wantNothingLeftBehind()
	})
}

func TestRetiredServerLowersTheCountUntilTheAgentWantsMore(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		pool := r.seed(3)
		work := r.runBatch(pool[1])
		r.ask("retire", pool[1])
		r.tickUntilDraining(1)
		r.wantReady(2)
		r.wantRequests(0, sim.OpCreate)

		// The drain is not taken back, as that of a scale-in would be.
		r.drive(3, time.Minute)
		r.wantRequests(1, sim.OpCreate)
		r.nomad.FinishAllocation(work)
		r.tickUntilGone(pool[1])
		r.wantReady(3)
		r.wantServing(pool[0], pool[2])
	})
}

func TestScaleInTakesANamedServerFirst(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_selector_strategy": "newest_create_index"})
		pool := r.seed(3)
		r.ask("replace", pool[0])
		r.mustScale(2)
		r.tick(time.Minute)
		r.wantServers(pool[1:]...)
	})
}

func TestVetoWithdrawsTheRequest(t *testing.T) {
	type variant struct {
		command  string
		restarts bool
	}
	onBothCloudsWithEach(t, map[string]variant{
		"replace": {"replace", false}, "retire": {"retire", false}, "while the plugin is down": {"retire", true},
	}, func(t *testing.T, r *rig, v variant) {
		named := r.seed(2)[0]
		r.runBatch(named)
		r.ask(v.command, named)
		r.tickUntilDraining(1)
		if v.restarts {
			r.kill()
		}
		r.nomad.CancelDrain(named.node, false)
		r.tick(time.Minute)
		if left := r.requestOn(named); left != "" {
			t.Errorf("the request %q is still there", left)
		}
		r.restart()
		r.tick(time.Minute)
		r.wantIdle(3 * time.Hour)
		r.wantServing(named)
	})
}

func TestVetoHoldsForAServerThatTookNoMarksMeanwhile(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		named := r.seed(2)[0]
		work := r.runBatch(named)
		r.ask("retire", named)
		r.cloud.Wire().Intercept(always(sim.Fault{Status: http.StatusConflict}, sim.OpMark))
		r.tickUntilDraining(1)
		r.nomad.CancelDrain(named.node, false)
		r.kill()
		pass(2 * time.Hour)
		r.forgetRequests()
		r.tick(time.Minute)
		r.cloud.Wire().Intercept(nil)
		r.tick(2 * time.Minute)
		r.wantRequests(0, sim.OpDrain)
		if left := r.requestOn(named); left != "" {
			t.Errorf("the request %q is still there", left)
		}

		r.nomad.FinishAllocation(work)
		r.ask("retire", named)
		r.tickUntilGone(named)
	})
}

func TestEarlierVetoDelaysARequestAndDoesNotWithdrawIt(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		named := r.seed(2)[0]
		work := r.runBatch(named)
		r.ask("retire", named)
		r.tickUntilDraining(1)
		r.nomad.CancelDrain(named.node, false)
		r.tick(time.Minute)
		r.nomad.FinishAllocation(work)

		r.ask("retire", named)
		r.wantIdle(50 * time.Minute)
		r.wantLoggedOnce(named.Name, "is not retired yet", "spared for an hour")
		pass(10 * time.Minute)
		r.tickUntilGone(named)
	})
}

func TestRequestWaitsForProtection(t *testing.T) {
	onBothCloudsWithEach(t, protections, func(t *testing.T, r *rig, protect func(*rig, server)) {
		pool := r.seed(3)
		r.ask("replace", pool[0])
		r.ask("retire", pool[1])
		protect(r, pool[0])
		protect(r, pool[1])
		pass(2 * nomadsim.MetaDelay)
		r.tick(3 * time.Minute)
		r.wantRequests(0, sim.OpCreate, sim.OpDrain)
		r.wantLogged(pool[0].Name, "is not replaced, because")
		r.wantLogged(pool[1].Name, "is not retired yet, because")
	})
}

func TestSickServerThatCannotBeRetiredIsStillRepaired(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"auto_repair": "true", "unhealthy_timeout": "1m"})
		sick := r.seed(2)[0]
		r.cloud.SetLabel(sick.ID, cloud.ProtectedMark, "true")
		r.setStateByHand(sick, cloud.Stopped)
		r.ask("retire", sick)
		r.tickUntil(5*time.Minute, "two work again", func() bool { return r.working() == 2 })
		r.cloud.SetLabel(sick.ID, cloud.ProtectedMark, "false")
		r.tickUntilGone(sick)
		r.wantReady(2)
	})
}

func TestRetiringKeepsToFitAndToTheDrainBudget(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"require_fit": "true", "max_concurrent_drains": "1"})
		pool := r.seed(4)
		for _, s := range pool[:2] {
			r.run(s, nomadsim.JobSpec{Resources: needing(6000).Resources, StopTakes: 30 * time.Second})
		}
		r.ask("retire", pool[:3]...)
		r.everyInterval(5*time.Minute, func() bool {
			if r.status(); len(r.draining()) > 1 {
				t.Fatalf("%v drain at once", namesOf(r.draining()))
			}
			return false
		})
		// The idle one went first, and the one that stays has room for the work of only one more.
		r.wantServers(pool[1], pool[3])
		r.wantAllPlacedOn(2)
		r.wantLogged(pool[1].Name, "is not retired yet, because")

		r.add(cloudtest.Machine{})
		r.tickUntilGone(pool[1])
		r.wantAllPlacedOn(2)
	})
}

func TestRequestSurvivesACrashAtEachWrite(t *testing.T) {
	for write := 1; write <= 8; write++ {
		t.Run("", func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				named := r.seed(1)[0]
				r.tick(time.Second)
				r.ask("replace", named)
				r.dieAtWrite(write)
				dying := r.plugin()
				r.tickUntil(3*time.Minute, "the plugin dies", func() bool { return dying.dead.Load() || !r.exists(named) })
				r.restart()
				r.tickUntilGone(named)
				r.tick(30 * time.Second)
				r.wantSize(1)
				r.wantRequests(1, sim.OpCreate)
				r.wantNothingLeftBehind()
			})
		})
	}
}

func TestRequestThatIsNotUnderstoodOrInADryRunDoesNothing(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		pool := r.seed(2)
		r.tick(time.Minute)
		r.ask("hibernate", pool[0])
		r.wantIdle(time.Minute)
		r.set(keys{"dry-run": "true"})
		r.ask("retire", pool[1])
		r.wantIdle(time.Minute)
		r.wantLogged(pool[1].Name, "dry run: would remove it")
	})
}
