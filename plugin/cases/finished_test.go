package cases

import (
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// Drained means finished: Nomad calls a drain complete, and an allocation ended, while the node is still needed.

// aftermath is what outlasts an allocation's main task.
type aftermath struct {
	job func(lasts time.Duration) nomadsim.JobSpec
	// fails has the main task fail during the drain.
	fails bool
	// said is part of what the log calls it.
	said string
}

var (
	migratingDisk = aftermath{job: func(d time.Duration) nomadsim.JobSpec { return nomadsim.JobSpec{DiskCopyTakes: d} }, said: "disk"}
	claimedVolume = aftermath{job: func(d time.Duration) nomadsim.JobSpec { return nomadsim.JobSpec{UnmountTakes: d} }, said: "CSI volume"}
	failedTask    = aftermath{fails: true, job: func(d time.Duration) nomadsim.JobSpec {
		return nomadsim.JobSpec{Type: nomadsim.Batch, PoststopTakes: d}
	}}

	aftermaths = map[string]aftermath{
		"poststop after a failure": failedTask,
		"poststop after a stop":    {job: func(d time.Duration) nomadsim.JobSpec { return nomadsim.JobSpec{PoststopTakes: d} }},
		"migrating disk":           migratingDisk,
		"claimed volume":           claimedVolume,
	}
)

// beginAftermath scales from 2 to 1, and returns once the main task on the leaving server has ended.
func (r *rig) beginAftermath(a aftermath, lasts time.Duration) (leaving, staying server, call *scaleCall) {
	r.t.Helper()
	r.set(keys{"node_drain_deadline": "15m"})
	servers := r.seed(2, drainsOnShutdown)
	r.cloud.SetLabel(servers[1].ID, cloud.ProtectedMark, "true")
	allocation := r.run(servers[0], a.job(lasts))
	call = r.beginScale(1)
	r.tickUntil(time.Minute, "its drain has begun", func() bool { return r.node(servers[0]).Drain != "" })
	if a.fails {
		r.nomad.FailAllocation(allocation)
	}
	r.tick(10 * time.Second)
	return servers[0], servers[1], call
}

// forbidRemovalWhileNeeded fails the test if the server is stopped or deleted with anything left on its node.
func (r *rig) forbidRemovalWhileNeeded(s server) {
	r.cloud.Wire().Intercept(func(request sim.Request) sim.Fault {
		removes := (request.Op == sim.OpStop || request.Op == sim.OpDelete) && strings.Contains(request.Path, s.ID)
		if node := r.node(s); removes && len(node.Running)+len(node.Leftovers) > 0 {
			r.t.Errorf("%s gets a %s with %v and %q", s.Name, request.Op, node.Running, node.Leftovers)
		}
		return sim.Fault{}
	})
}

func TestServerStaysUntilItsWorkIsFinished(t *testing.T) {
	for name, policy := range map[string]keys{"delete": {}, "stop first": {"stop_first": "true"}} {
		t.Run(name, func(t *testing.T) {
			onBothCloudsWithEach(t, aftermaths, func(t *testing.T, r *rig, a aftermath) {
				r.set(policy)
				leaving, staying, call := r.beginAftermath(a, 5*time.Minute)
				r.forbidRemovalWhileNeeded(leaving)
				r.tick(4 * time.Minute)
				if node := r.node(leaving); node.PoweredOff || len(node.Running)+len(node.Leftovers) == 0 {
					t.Errorf("after four minutes of five the node is %+v", node)
				}
				r.tick(2 * time.Minute)
				if !call.returned() || call.err != nil {
					t.Errorf("a minute after the work's end Scale has not succeeded: %v", call.wait())
				}
				r.wantServers(staying)
				r.wantNothingLeftBehind()
			})
		})
	}
}

func TestRestartStillWaitsUntilWorkIsFinished(t *testing.T) {
	onBothCloudsWithEach(t, aftermaths, func(t *testing.T, r *rig, a aftermath) {
		leaving, staying, _ := r.beginAftermath(a, 5*time.Minute)
		r.forbidRemovalWhileNeeded(leaving)
		r.restart()
		r.tick(4 * time.Minute)
		r.wantServers(leaving, staying)
		r.tick(2 * time.Minute)
		r.wantServers(staying)
	})
}

func TestDeadlineBoundsTheWaitForAVolumesClaim(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		leaving, staying, call := r.beginAftermath(claimedVolume, nomadsim.Never)
		r.tick(14 * time.Minute)
		r.wantServers(leaving, staying)
		r.tickUntil(17*time.Minute, "it is gone", func() bool { return !r.exists(leaving) })
		if err := call.wait(); err != nil || call.took > 31*time.Minute {
			t.Errorf("Scale = %v after %s", err, call.took)
		}
		r.wantServers(staying)
		r.wantLogged("[WARN]", leaving.Name, claimedVolume.said)
	})
}

func TestDeadlineDoesNotCutTheCopyOfADiskShort(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		leaving, staying, _ := r.beginAftermath(migratingDisk, 45*time.Minute)
		r.forbidRemovalWhileNeeded(leaving)
		r.tick(44 * time.Minute)
		r.wantServers(leaving, staying)
		r.wantLogged("waiting", leaving.Name, migratingDisk.said)
		r.tick(2 * time.Minute)
		r.wantServers(staying)
	})
}

func TestPoststopTaskThatNeverEndsIsNotCutShort(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		leaving, _, _ := r.beginAftermath(failedTask, nomadsim.Never)
		r.tick(time.Hour)
		if node := r.node(leaving); !r.exists(leaving) || len(node.Running) != 1 {
			t.Errorf("the node is %+v", node)
		}
	})
}

func TestUnreadableLeftoverIsNoProofOfAFinish(t *testing.T) {
	type outage struct {
		aftermath
		op sim.Op
	}
	outages := map[string]outage{"successor": {migratingDisk, sim.OpAllocs}, "volume": {claimedVolume, sim.OpVolume}}
	onBothCloudsWithEach(t, outages, func(t *testing.T, r *rig, o outage) {
		leaving, staying, _ := r.beginAftermath(o.aftermath, 5*time.Minute)
		r.forbidRemovalWhileNeeded(leaving)
		r.nomad.Wire().Intercept(always(sim.Fault{Status: 404, Body: `{"message":"no Route matched with those values"}`}, o.op))
		r.tick(2 * time.Minute)
		if node := r.node(leaving); node.PoweredOff || node.Drain != drain.DrainComplete {
			t.Errorf("during the outage the node is %+v", node)
		}
		r.nomad.Wire().Intercept(nil)
		r.tick(5 * time.Minute)
		r.wantServers(staying)
	})
}
