package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// withVolumes adds a server whose node holds these dynamic host volumes.
func (w *world) withVolumes(name string, volumes ...string) (cloudtest.Machine, string) {
	machine, node := w.joined(name)
	for _, volume := range volumes {
		w.nomad.AddHostVolume(node, volume)
	}
	return machine, node
}

// foreign adds a server that another cluster has launched under the pool's name.
func (w *world) foreign(name string) cloudtest.Machine {
	machine := w.server(name, 0)
	w.cloud.SetLabel(machine.ID, "na_cluster", "another")
	return machine
}

func (w *world) setAside(name string) cloudtest.Machine {
	machine, node := w.joined(name)
	w.cloud.SetState(machine.ID, cloud.Stopped)
	w.nomad.PowerOff(node)
	w.cloud.SetLabel(machine.ID, "na_set_aside", "true")
	time.Sleep(time.Minute)
	return machine
}

func (w *world) runOn(spec nomadsim.JobSpec, nodes ...string) {
	job := w.nomad.AddJob(spec)
	for _, node := range nodes {
		w.nomad.AddAllocation(nomadsim.AllocationSpec{Job: job, NodeID: node})
	}
}

// wantKept takes, for each server that status should give as kept, its rating and a part of its reason and fix.
func (w *world) wantKept(want keys) statusView {
	w.t.Helper()
	view := decode[struct{ Pools []statusView }](w.t, w.act("", "status", "-json")).Pools[0]
	for _, kept := range view.Kept {
		rating, text, _ := strings.Cut(want[kept.Name], " ")
		if kept.Rating != rating || !strings.Contains(kept.Why+"; "+kept.Fix, text) || kept.Fix == "" {
			w.t.Errorf("kept is %+v, want %q", kept, want[kept.Name])
		}
	}
	if len(view.Kept) != len(want) {
		w.t.Errorf("kept are %+v, want %q", view.Kept, want)
	}
	return view
}

func TestStatusSaysWhatKeepsEachServerFromAScaleIn(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.policy["prices"] = w.cloud.Sizes()[0] + "=0.25"
		w.withVolumes("data", "pg")
		_, big := w.joined("big")
		w.runOn(nomadsim.JobSpec{ID: "huge", Resources: drain.Resources{CPU: 100, MemoryMB: 100, DiskMB: 1}, Constraints: []drain.Constraint{
			{Attribute: "${node.unique.id}", Operator: "=", Value: big},
		}}, big)
		_, batch := w.joined("batch")
		w.runOn(nomadsim.JobSpec{ID: "report", Type: nomadsim.Batch}, batch)
		_, guarded := w.joined("guarded")
		w.runOn(nomadsim.JobSpec{ID: "vault", Meta: keys{drain.MetaProtected: "true"}}, guarded)
		w.joined("single", "api")

		view := w.wantKept(keys{
			"data":    "data the dynamic host volume pg; delete that volume, or list it in disposable_volumes; retire -force",
			"big":     "outage allocation huge",
			"guarded": "interruption it runs job vault, which has the meta",
		})
		if kept := view.Kept[0]; kept.Hourly == nil || *kept.Hourly != 0.25 || kept.Hindered {
			t.Errorf("kept is %+v", kept)
		}
		w.run("status", "-strict").want(t, exitOK, "Servers that cannot go:", "data data 0.25 it holds the dynamic host volume pg")
		w.run("plan", "-count", "5").want(t, exitOK, "data data 0.25 it holds the dynamic host volume pg")
	})
}

func TestStatusNamesAJobThatCannotBeRead(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.joined("a", "odd")
		w.joined("b", "api")
		w.nomad.Wire().Intercept(func(r sim.Request) (fault sim.Fault) {
			if strings.HasPrefix(r.Path, "/v1/job/odd") {
				fault.Status = 400
			}
			return fault
		})
		w.wantKept(keys{"a": "outage it runs a job that may protect it"})
	})
}

func TestEachServerIsJudgedAsIfItAloneWereToGo(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		for _, name := range []string{"a", "b", "c"} {
			w.joined(name, "job-"+name)
		}
		w.wantKept(nil)
	})
}

func TestWhatOnlySavingMoneyRefusesIsShownAndIsNoTrouble(t *testing.T) {
	byDemand(t, func(t *testing.T, w *world) {
		w.joined("single", "api")
		_, batch := w.joined("batch")
		w.runOn(nomadsim.JobSpec{ID: "report", Type: nomadsim.Batch}, batch)
		_, left := w.joined("left")
		_, right := w.joined("right")
		w.runOn(nomadsim.JobSpec{ID: "pair"}, left, right)
		_, willing := w.joined("willing")
		w.runOn(nomadsim.JobSpec{ID: "cache", Meta: keys{drain.MetaMayInterrupt: "true"}}, willing)
		w.wantKept(keys{
			"single": "interruption job api would be down while it moves; set autoscaler.may_interrupt", "batch": "unfinished the batch work report",
			"left": "safe-move job pair could end up on one node", "right": "safe-move job pair could end up on one node",
		})
		w.run("status", "-strict").want(t, exitOK, "left, right safe-move")

		// Above max it is the policy that wants a server gone, and it accepts these.
		w.max = 4
		w.wantKept(nil)
	})
}

func TestStatusSaysThatASpreadKeepsAServer(t *testing.T) {
	byDemand(t, func(t *testing.T, w *world) {
		var nodes []string
		for i, datacenter := range []string{"east", "east", "west"} {
			m := w.server(fmt.Sprint(datacenter, i), 0)
			nodes = append(nodes, w.nomad.AddNode(nomadsim.NodeSpec{Name: m.Hostname, Class: "worker", Address: m.Address.String(), Datacenter: datacenter}))
		}
		w.runOn(nomadsim.JobSpec{ID: "web", Datacenters: []string{"east", "west"}, Spread: "${node.datacenter}"}, nodes...)
		w.wantKept(keys{"west2": `safe-move no other node runs it at "west"`})
	})
}

func TestKeptServersOfALargePoolTakeFewLines(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.max = 50
		for i := range 20 {
			w.withVolumes(fmt.Sprint("same", i), "pg")
			w.withVolumes(fmt.Sprint("own", i), fmt.Sprint("disk", i))
		}
		got := w.run("status").want(t, exitOK, "same0, same1, same2 and 17 more data", "and 11 more, which -json lists")
		if lines := strings.Count(got.stdout, "dynamic host volume"); lines != mostKept {
			t.Errorf("%d lines give a reason", lines)
		}
	})
}

func TestStrictStatusFailsWithoutARecordForARemovalThatTheWorkPrevents(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.withVolumes("a", "pg")
		w.withVolumes("b", "pg")
		w.run("status", "-strict").want(t, exitOK)
		w.max = 1
		w.run("status", "-strict").want(t, exitFailed, "kept the work keeps what should go:", "it holds the dynamic host volume pg")

		w.max, w.policy["replace_on_drift"] = 10, "true"
		w.cloud.PublishImage()
		w.run("status", "-strict").want(t, exitFailed, "kept the work keeps what should go: a, b; see", "a, b data - it holds")
		if view := w.wantKept(keys{"a": "data pg", "b": "data pg"}); !view.Kept[0].Hindered {
			t.Errorf("kept is %+v", view.Kept[0])
		}
		w.policy["dry-run"] = "true"
		w.run("status", "-strict").want(t, exitOK)
	})
}

func TestStrictStatusFailsForAScaleInThatOnlyThePluginKnowsOf(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.keepRecords()
		w.withVolumes("a", "pg")
		w.withVolumes("b", "pg")
		running := w.startPlugin()
		for range 10 {
			time.Sleep(20 * time.Second)
			running.Scale(sdk.ScalingAction{Count: 1, Direction: sdk.ScaleDirectionDown}, w.policy)
		}
		w.afterPlugin(5 * time.Second)
		w.run("status", "-strict").want(t, exitFailed, "stuck scale-in, since", "it holds the dynamic host volume pg")
		w.run("status", "-json").want(t, exitOK, `"cause": "work"`)
	})
}

func TestDrainThatWaitsForBatchWorkIsShownAndIsNoTrouble(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.keepRecords()
		w.joined("other")
		_, node := w.joined("a")
		w.runOn(nomadsim.JobSpec{ID: "report", Type: nomadsim.Batch}, node)
		w.startPlugin()
		got := w.act("", "retire", "a", "-yes", "-timeout", "12m").want(t, exitWaiting)
		if reminders := strings.Count(got.stdout, "waits for its batch work to end"); reminders != 3 {
			t.Errorf("the wait was mentioned %d times:\n%s", reminders, got.stdout)
		}
		w.wantKept(keys{"a": "unfinished its drain waits for the batch work report"})
		w.act("", "status", "-strict").want(t, exitOK)
		w.act("", "retire", "a", "-force", "-yes").want(t, exitOK, "-force has no effect on this drain")
	})
}

func TestSetAsideAndForeignServersAreNamedAndAreTroubles(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.policy["prices"] = w.cloud.Sizes()[0] + "=0.25"
		w.joined("a")
		w.setAside("off")
		w.foreign("theirs")
		view := w.wantKept(keys{"off": "none someone stopped it; start it, retire it", "theirs": "none launched for another cluster; check"})
		if view.Count != 1 || view.Cost.Now.AtLeast != 0.5 || view.Kept[0].Hourly == nil || view.Kept[1].Hourly != nil {
			t.Errorf("the count is %d, the cost %v, and kept are %+v", view.Count, view.Cost.Now, view.Kept)
		}
		w.run("status", "-strict").want(t, exitFailed, "set-aside off: dead, and still billed", "foreign theirs: not shown", "in neither the count nor the cost")
		w.run("check").want(t, exitOK, "warning servers no node matches theirs", "off: it is not counted, and is still billed")
	})
}

func TestPlanShowsARemovalThatWaitsForReplicas(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		_, left := w.joined("left")
		_, right := w.joined("right")
		w.runOn(nomadsim.JobSpec{ID: "pair"}, left, right)
		w.addRoom()
		w.run("plan", "-count", "0").want(t, exitOK, "it waits, as the other replicas of", "job pair have to move first")
		w.run("plan", "-count", "0", "-json").want(t, exitOK, `"queued": true, "waits_for": "the other replicas`)
	})
}

func TestPlanShowsAServerThatIsToBeSetAside(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		off, node := w.joined("off")
		w.cloud.SetState(off.ID, cloud.Stopped)
		w.nomad.PowerOff(node)
		successor, _ := w.joined("next")
		w.cloud.SetLabel(successor.ID, "na_replaces", off.ID)
		time.Sleep(time.Minute)
		w.run("plan", "-count", "1").want(t, exitOK, "set aside, to be counted no longer: off", "someone stopped it")
	})
}
