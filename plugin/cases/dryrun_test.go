package cases

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// dryRunAction is what the agent sends when it knows that the policy is a dry run.
func dryRunAction(wanted float64) sdk.ScalingAction {
	return sdk.ScalingAction{Count: -1, Meta: map[string]any{"nomad_autoscaler.dry_run.count": wanted}}
}

func TestDryRunLogsThePlanAndWritesNothing(t *testing.T) {
	realAction := func(wanted float64) sdk.ScalingAction { return sdk.ScalingAction{Count: int64(wanted)} }
	for name, c := range map[string]struct {
		key    string
		action func(float64) sdk.ScalingAction
	}{
		"the key and Count -1": {"true", dryRunAction}, "True and a real count": {"True", realAction}, "Count -1 alone": {"false", dryRunAction},
	} {
		t.Run(name, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				r.attachEverything()
				r.set(keys{"dry-run": c.key})
				servers := r.seed(2)
				r.run(servers[1], nomadsim.JobSpec{})
				for _, wanted := range []float64{3, 1} {
					if err := r.beginAction(c.action(wanted)).wait(); err != nil {
						t.Error(err)
					}
				}
				pass(time.Minute)
				r.wantNoWrites()
				r.wantLoggedOnce("would create", r.cloud.Zones()[2])
				r.wantLoggedOnce("would remove")
				r.wantLogged("would remove", servers[0].Name, "least_busy")
			})
		})
	}
}

func TestDryRunResolvesAndRendersForReal(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"dry-run": "true", r.imageKey: "no-such-image", "user_data_template": r.writeFile("{{.Vars.missing}}")})
		r.wantError(r.beginAction(dryRunAction(1)).wait(), "no-such-image", "missing")
		r.wantNoWrites()
	})
}

func TestWorkerWritesNothingInADryRun(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.attachEverything()
		servers := r.grow(3)
		r.deleteByHand(servers[2])
		one, other := r.runBatch(servers[0]), r.runBatch(servers[1])
		r.beginScale(0)
		pass(5 * time.Second)
		r.kill()
		r.nomad.FinishAllocation(one)
		r.nomad.FinishAllocation(other)
		r.cloud.SetLabel(r.seed(1)[0].ID, "na_retiring", "v-scale-in")
		r.add(cloudtest.Machine{Labels: r.ourMarks(keys{"na_launch": "v-token", "na_unattached": "v-true"})}, neverJoins)

		r.set(keys{"dry-run": "True", "node_meta": "team=blue", "min_size": "3", "join_timeout": "1m", "node_purge": "true"})
		r.forgetRequests()
		r.tick(3 * time.Minute)
		r.wantNoWrites()

		r.set(keys{"dry-run": "false"})
		r.tick(time.Minute)
		for _, op := range []sim.Op{sim.OpCreate, sim.OpMark, sim.OpAttach, sim.OpDelete, sim.OpRelease, sim.OpSetMeta, sim.OpPurge} {
			if r.requests(op) == 0 {
				t.Errorf("the dry run held back no %s", op)
			}
		}
	})
}

func TestTurningDryRunOnMidDrainStopsAllWritesUntilItIsOff(t *testing.T) {
	onBothCloudsWithEach(t, map[string]bool{"the policy alone changes": false, "after a reload": true}, func(t *testing.T, r *rig, reload bool) {
		s := r.seed(1)[0]
		allocation := r.runBatch(s)
		call := r.beginScale(0)
		r.tick(20 * time.Second)
		if reload {
			r.reload(nil)
		}
		r.set(keys{"dry-run": "true"})
		r.forgetRequests()
		r.status()
		r.nomad.FinishAllocation(allocation)
		r.wantError(call.wait(), "dry run")
		r.tick(2 * time.Minute)
		r.wantNoWrites()
		r.wantServers(s)

		r.set(keys{"dry-run": "false"})
		r.tick(30 * time.Second)
		r.wantSize(0)
	})
}

func TestTurningDryRunOnMidLaunchStopsAllWrites(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.attachEverything()
		call := r.beginScale(2)
		pass(time.Second)
		r.set(keys{"dry-run": "true"})
		r.forgetRequests()
		r.status()
		r.wantError(call.wait(), "dry run")
		r.tick(time.Minute)
		r.wantNoWrites()
	})
}
