package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// withGPUs is byDemand for nodes that have two GPUs each.
func (r *rig) withGPUs(more keys) {
	r.byDemand(more)
	r.guestsAre(func(_ cloudtest.Machine, g *guest) {
		g.Capacity = drain.Resources{CPU: 4000, MemoryMB: 7600}
		g.Devices = []drain.Device{{Vendor: "nvidia", Type: "gpu", Model: "A30", Count: 2}}
	})
}

func needingDevices(kind nomadsim.JobType, name string, count int) nomadsim.JobSpec {
	return nomadsim.JobSpec{Type: kind, Devices: []drain.DeviceRequest{{Name: name, Count: count}}}
}

func TestWorkBlockedByADeviceGetsItsNodes(t *testing.T) {
	names := map[string]string{"type": "gpu", "vendor": "nvidia/gpu", "model": "nvidia/gpu/A30"}
	onBothCloudsWithEach(t, names, func(t *testing.T, r *rig, name string) {
		r.withGPUs(nil)
		r.growFirst(1)
		r.nomad.Submit(needingDevices(nomadsim.Service, name, 1), 5, 0)
		if scales := r.follow(5*time.Minute, noMax); scales != 1 {
			t.Errorf("%d rounds", scales)
		}
		r.wantAllPlacedOn(3)
		r.wantRequests(3, sim.OpCreate)
	})
}

func TestGPUPoolGoesToZeroAndComesBack(t *testing.T) {
	type row struct {
		declared string
		restart  bool
		// rounds is for each burst. It takes two where one server has to show what a node has.
		rounds []int
	}
	onBothCloudsWithEach(t, map[string]row{
		"remembered":        {"", false, []int{2, 1}},
		"restarted at zero": {"", true, []int{2, 2}},
		"declared":          {"nvidia/gpu/A30=2", true, []int{1, 1}},
	}, func(t *testing.T, r *rig, c row) {
		r.withGPUs(keys{"node_devices": c.declared})
		for burst, rounds := range c.rounds {
			r.nomad.Submit(needingDevices(nomadsim.Batch, "nvidia/gpu", 1), 6, 3*time.Minute)
			if scales := r.follow(2*time.Minute, noMax); scales != rounds {
				t.Errorf("burst %d took %d rounds, want %d", burst+1, scales, rounds)
			}
			r.wantAllPlacedOn(3)
			r.follow(5*time.Minute, noMax)
			r.wantSize(0)
			if c.restart {
				r.restart()
			}
		}
		r.wantRequests(6, sim.OpCreate)
	})
}

func TestDevicesThatNoNodeHasBuyNothing(t *testing.T) {
	onBothCloudsWithEach(t, map[string]nomadsim.JobSpec{
		"another model":        needingDevices(nomadsim.Batch, "nvidia/gpu/H100", 1),
		"more than a node has": needingDevices(nomadsim.Batch, "gpu", 3),
	}, func(t *testing.T, r *rig, job nomadsim.JobSpec) {
		r.withGPUs(keys{"node_devices": "nvidia/gpu/A30=2"})
		r.nomad.Submit(job, 1, 0)
		r.follow(5*time.Minute, noMax)
		r.wantRequests(0, sim.OpCreate)
		r.wantLoggedOnce("[WARN]", "too few devices")
	})
}

func TestServicesAreGatheredOnlyAsFarAsTheDevicesGo(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.withGPUs(mayInterrupt)
		for _, s := range r.growFirst(3) {
			r.run(s, needingDevices(nomadsim.Service, "gpu", 1))
		}
		r.follow(10*time.Minute, noMax)
		r.wantAllPlacedOn(2)
		r.wantRequests(3, sim.OpCreate)
	})
}
