package cases

import (
	"fmt"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// whole returns a job that needs a large node to itself, and this value of an attribute.
func whole(attribute, value string) nomadsim.JobSpec {
	job := needing(6000)
	job.Constraints = []drain.Constraint{{Attribute: attribute, Operator: "=", Value: value}}
	return job
}

// guestsAlso shapes the guests of twoSizes further.
func (r *rig) guestsAlso(small string, more func(cloudtest.Machine, *guest)) {
	r.guestsAre(func(m cloudtest.Machine, g *guest) {
		if g.Capacity = (drain.Resources{CPU: 8000, MemoryMB: 7600, DiskMB: 37000}); m.Size == small {
			g.Capacity = drain.Resources{CPU: 2000, MemoryMB: r.smallMemory(), DiskMB: 7000}
		}
		more(m, g)
	})
}

var fromZeroOrBesideANode = map[string]int{"from zero": 0, "beside a node": 1}

func TestJobThatNamesASizeGetsIt(t *testing.T) {
	onBothCloudsWithEach(t, fromZeroOrBesideANode, func(t *testing.T, r *rig, nodes int) {
		small, large := r.twoSizes(keys{"min_size": fmt.Sprint(nodes)})
		r.guestsAlso(small, func(m cloudtest.Machine, g *guest) { g.Attributes = keys{"platform.aws.instance-type": m.Size} })
		r.follow(time.Minute, noMax)
		job := whole("${attr.platform.aws.instance-type}", large)
		job.Resources.MemoryMB = 100
		r.nomad.Submit(job, 1, 0)
		r.follow(5*time.Minute, noMax)
		r.wantSizes(large)
		r.wantRequests(nodes+1, sim.OpCreate)
	})
}

func TestJobThatNeedsTheLargerSizesDiskGetsIt(t *testing.T) {
	for name, nodes := range fromZeroOrBesideANode {
		t.Run(name, func(t *testing.T) {
			on(t, nova, func(_ *testing.T, r *rig) {
				small, large := r.twoSizes(keys{"min_size": fmt.Sprint(nodes)})
				r.guestsAlso(small, func(cloudtest.Machine, *guest) {})
				r.follow(time.Minute, noMax)
				r.nomad.Submit(nomadsim.JobSpec{Resources: drain.Resources{DiskMB: 25000}}, 1, 0)
				r.follow(5*time.Minute, noMax)
				r.wantSizes(large)
				r.wantRequests(nodes+1, sim.OpCreate)
			})
		})
	}
}

func TestJobForSeveralGPUsGetsTheSizeThatHasThem(t *testing.T) {
	for _, declared := range []string{"", "nvidia/gpu/A30=1", "nvidia/gpu/A30=4"} {
		t.Run("declared "+declared, func(t *testing.T) {
			on(t, nova, func(_ *testing.T, r *rig) {
				cards := map[string]int{}
				for _, n := range []int{1, 2, 4} {
					size := fmt.Sprint("gpu.a30x", n)
					cards[size] = n
					r.cloud.(*novasim.Sim).AddSize(novasim.Flavor{
						Name: size, Cores: 8 * n, RAMMiB: 32768 * n, DiskGiB: 50, ExtraSpecs: keys{"pci_passthrough:alias": fmt.Sprint("a30:", n)},
					})
				}
				r.byDemand(keys{"flavor_name": "gpu.*", "node_devices": declared})
				r.guestsAre(func(m cloudtest.Machine, g *guest) {
					g.Devices = []drain.Device{{Vendor: "nvidia", Type: "gpu", Model: "A30", Count: cards[m.Size]}}
				})
				r.nomad.Submit(needingDevices(nomadsim.Service, "nvidia/gpu", 3), 1, 0)
				r.follow(time.Minute, noMax)
				r.wantSizes("gpu.a30x4")
			})
		})
	}
}

// No name tells where the rack is, so only trials can.
func TestTrialsFindTheSizeAndZoneThatSuitAndARestartKeepsWhatTheyTaught(t *testing.T) {
	onBothCloudsWithEach(t, map[string]bool{"by size": true, "by zone": false}, func(t *testing.T, r *rig, bySize bool) {
		r.config["state_path"] = "pools"
		small, large := r.twoSizes(nil)
		r.guestsAlso(small, func(m cloudtest.Machine, g *guest) {
			if bySize && m.Size == large || !bySize && m.Zone == r.cloud.Zones()[2] {
				g.Meta = keys{"rack": "fast"}
			}
		})
		job := whole("${meta.rack}", "fast")
		job.Resources.CPU, job.Resources.MemoryMB, job.StaticPorts = 100, 100, []int{80}
		key := r.nomad.Submit(job, 4, 0)
		r.follow(20*time.Minute, noMax)
		r.wantAllPlacedOn(4)
		r.wantAtMost("creates", r.requests(sim.OpCreate), 4+3)

		r.nomad.StopJob(key)
		r.follow(5*time.Minute, noMax)
		r.wantSize(0)
		r.restart()
		r.forgetRequests()
		r.nomad.Submit(job, 4, 0)
		r.follow(time.Minute, noMax)
		r.wantAllPlacedOn(4)
		r.wantRequests(4, sim.OpCreate)
	})
}

func TestWorkThatAsksForMetadataIsStillSpreadOverTheZones(t *testing.T) {
	onBothCloudsWithEach(t, fromZeroOrBesideANode, func(t *testing.T, r *rig, nodes int) {
		r.byDemand(keys{"evenly_split_azs": "true", "min_size": fmt.Sprint(nodes)})
		r.guestsAlso("", func(_ cloudtest.Machine, g *guest) { g.Meta = keys{"role": "ci"} })
		r.follow(time.Minute, noMax)
		r.nomad.Submit(whole("${meta.role}", "ci"), 9, 0)
		if rounds := r.follow(time.Minute, noMax); rounds > 2 {
			t.Errorf("%d rounds", rounds)
		}
		r.wantZones(3, 3, 3)
	})
}

func TestConstraintOnANameThatNewNodesMeetGetsServers(t *testing.T) {
	onBothCloudsWithEach(t, map[string]drain.Constraint{
		"all but one host": {Attribute: "${attr.unique.hostname}", Operator: "!=", Value: "gateway"},
		"host name":        {Attribute: "${attr.unique.hostname}", Operator: "regexp", Value: "^worker-"},
		"node name":        {Attribute: "${node.unique.name}", Operator: "regexp", Value: "^worker-"},
	}, func(t *testing.T, r *rig, constraint drain.Constraint) {
		r.byDemand(nil)
		job := needing(6000)
		job.Constraints = []drain.Constraint{constraint}
		r.nomad.Submit(job, 3, 0)
		r.follow(time.Minute, noMax)
		r.wantAllPlacedOn(3)
	})
}

func TestSystemJobIsChargedAsItIsNow(t *testing.T) {
	onBothCloudsWithEach(t, map[string]bool{"one process": false, "restarted": true}, func(t *testing.T, r *rig, restart bool) {
		r.config["state_path"] = "pools"
		r.byDemand(nil)
		r.interval = 10 * time.Second
		scanner := r.nomad.AddJob(nomadsim.JobSpec{Type: nomadsim.System, Resources: drain.Resources{MemoryMB: 3000}})
		r.nomad.Submit(batchOf(2000), 4, 4*time.Minute)
		if rounds := r.follow(time.Minute, noMax); rounds != 1 {
			t.Errorf("%d rounds", rounds)
		}
		r.wantAllPlacedOn(2)
		r.follow(7*time.Minute, noMax)
		r.wantSize(0)
		r.nomad.StopJob(scanner)
		if restart {
			r.restart()
		}
		r.nomad.Submit(needing(6000), 1, 0)
		r.follow(time.Minute, noMax)
		r.wantAllPlacedOn(1)
	})
}

func TestSystemJobIsChargedOnlyWhereItWouldRun(t *testing.T) {
	onBothClouds(t, func(_ *testing.T, r *rig) {
		small, large := r.twoSizes(keys{"min_size": "1", "scale_in_after": "1h"})
		r.guestsAlso(small, func(m cloudtest.Machine, g *guest) { g.Meta = keys{"size": m.Size} })
		agent := whole("${meta.size}", small)
		agent.Type, agent.Resources.MemoryMB = nomadsim.System, 800
		r.nomad.AddJob(agent)
		r.follow(time.Minute, noMax)
		r.nomad.Submit(needing(3700), 2, 0)
		r.follow(time.Minute, noMax)
		r.wantSizes(small, large)
	})
}

func TestNothingIsBoughtForAnotherNodesDynamicHostVolume(t *testing.T) {
	onBothClouds(t, func(_ *testing.T, r *rig) {
		r.byDemand(nil)
		r.interval = 10 * time.Second
		r.nomad.AddHostVolume(r.growFirst(1)[0].node, "cache")
		job := batchOf(6000)
		job.HostVolumes = []drain.HostVolume{{Name: "cache"}}
		r.nomad.Submit(job, 4, 0)
		r.follow(10*time.Minute, noMax)
		r.wantRequests(1, sim.OpCreate)
		r.wantLoggedOnce("[WARN]", "no server is bought", "cache")
	})
}

func TestTrialsComeToEveryPairOfASizeAndAZoneInTime(t *testing.T) {
	onBothCloudsWithEach(t, map[string]int{"first zone": 0, "second": 1, "third": 2}, func(_ *testing.T, r *rig, zone int) {
		small, large := r.twoSizes(keys{"scale_in_after": "10m"})
		r.interval = 5 * time.Minute
		r.guestsAlso(small, func(m cloudtest.Machine, g *guest) {
			if m.Size == large && m.Zone == r.cloud.Zones()[zone] {
				g.Meta = keys{"rack": "fast"}
			}
		})
		job := whole("${meta.rack}", "fast")
		job.Resources.MemoryMB = 100
		r.nomad.Submit(job, 1, 0)
		for hours := 0; hours < 30 && r.nomad.Unplaced() > 0; hours++ {
			r.follow(time.Hour, noMax)
		}
		r.wantAtMost("allocations that wait", r.nomad.Unplaced(), 0)
	})
}

func TestUniqueFactThatTwoNodesHaveIsExpectedOfTheNext(t *testing.T) {
	on(t, nova, func(_ *testing.T, r *rig) {
		r.atDefaultPace()
		r.guestsAlso("", func(m cloudtest.Machine, g *guest) { g.Meta = keys{"unique.slot": m.ID} })
		job := needing(6000)
		job.Constraints = []drain.Constraint{{Attribute: "${meta.unique.slot}", Operator: "is_set"}}
		r.nomad.Submit(job, 12, 0)
		r.wantAtMost("rounds", r.follow(10*time.Minute, noMax), 3)
		r.wantAllPlacedOn(12)
	})
}

func TestOneBrokenNodeThatStaysDoesNotRuleWorkOutForGood(t *testing.T) {
	on(t, nova, func(_ *testing.T, r *rig) {
		r.byDemand(keys{"min_size": "1"})
		r.interval = 30 * time.Second
		r.follow(10*time.Minute, noMax)
		r.guestsAlso("", func(_ cloudtest.Machine, g *guest) { g.Attributes = keys{"consul.version": "1.20.0"} })
		r.nomad.Submit(whole("${attr.consul.version}", "1.20.0"), 1, 0)
		r.follow(55*time.Minute, noMax)
		r.wantAtMost("allocations that wait", r.nomad.Unplaced(), 0)
	})
}
