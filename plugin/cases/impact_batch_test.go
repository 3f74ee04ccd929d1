package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func (r *rig) runFor(s server, d time.Duration) {
	r.nomad.AddAllocation(nomadsim.AllocationSpec{Job: r.nomad.AddJob(batchOf(300)), NodeID: s.node, RunsFor: d})
}

// wantCordoned wants the node closed to new work, with no drain that would make the Nomad APM fail.
func (r *rig) wantCordoned(s server) {
	r.t.Helper()
	if node := r.node(s); node.Eligible || node.Drain == drain.DrainRunning || len(node.Running) == 0 {
		r.t.Errorf("the node of %s is %+v, want it cordoned and at work", s.Name, node)
	}
}

func TestBatchWorkFinishesBeforeItsServerGoes(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig, server){
		"scale-in": func(r *rig, _ server) { r.mustScale(0) },
		"age":      func(r *rig, _ server) { r.set(keys{"max_age": "20m"}) },
		"retire":   func(r *rig, s server) { r.ask("retire", s) },
		"force":    func(r *rig, s server) { r.force("retire", s) },
	}, func(t *testing.T, r *rig, begin func(*rig, server)) {
		r.interval = time.Minute
		s := r.add(cloudtest.Machine{})
		r.runFor(s, 90*time.Minute)
		begin(r, s)
		r.tick(40 * time.Minute)
		r.restart()
		r.tick(45 * time.Minute)
		r.wantCordoned(s)
		r.tickUntil(7*time.Minute, "it is gone", func() bool { return !r.exists(s) })
	})
}

func TestUsersDeadlineEndsTheWaitForBatchWork(t *testing.T) {
	onBothCloudsWithEach(t, map[string]bool{"alone": false, "beside a service": true}, func(t *testing.T, r *rig, service bool) {
		r.set(keys{"node_drain_deadline": "10m"})
		pool := r.seed(2)
		r.anchor(pool[1])
		r.runBatch(pool[0])
		if service {
			r.replicate(nomadsim.JobSpec{}, pool...)
		}
		r.drive(1, 9*time.Minute)
		r.wantSize(2)
		r.drive(1, 2*time.Minute)
		r.wantServers(pool[1])
	})
}

func TestPoolGrowsWhileADrainWaitsAndTakesThatNodeBackFirst(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		s := r.add(cloudtest.Machine{})
		r.runBatch(s)
		r.drive(0, time.Minute)
		r.wantReady(0)
		r.wantCordoned(s)
		r.drive(2, time.Minute)
		r.wantWorking(2)
		r.wantServing(s)
		r.wantRequests(1, sim.OpCreate)
	})
}

func TestMakingACordonedNodeEligibleIsAVeto(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*nomadsim.Sim, string){
		"eligibility -enable": func(nomad *nomadsim.Sim, id string) { nomad.SetEligible(id, true) },
		"drain -disable":      func(nomad *nomadsim.Sim, id string) { nomad.CancelDrain(id, false) },
	}, func(t *testing.T, r *rig, veto func(*nomadsim.Sim, string)) {
		s := r.add(cloudtest.Machine{})
		batch := r.runBatch(s)
		r.drive(0, 2*time.Minute)
		r.wantCordoned(s)
		r.kill()
		veto(r.nomad, s.node)
		r.nomad.FinishAllocation(batch)
		r.restart()
		r.drive(0, 55*time.Minute)
		r.wantServing(s)
	})
}

func TestRolloutThatWaitsForBatchWorkHoldsUpNoRepair(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(with(onDrift, keys{"unhealthy_timeout": "1m"}))
		old, dying := r.add(cloudtest.Machine{Image: "outdated"}), r.add(cloudtest.Machine{})
		r.runBatch(old)
		r.tick(3 * time.Minute)
		r.nomad.PowerOff(dying.node)
		r.tickUntilGone(dying)
		r.wantCordoned(old)
		r.wantWorking(2)
	})
}
