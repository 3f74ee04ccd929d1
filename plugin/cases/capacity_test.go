package cases

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestFailingZoneIsPassedOverRestsAndIsTriedAgain(t *testing.T) {
	onBothCloudsWithEach(t, map[string]cloudtest.ZoneFault{"no valid host": cloudtest.ZoneFull, "spawns fail": cloudtest.ZoneSpawnFails}, func(t *testing.T, r *rig, fault cloudtest.ZoneFault) {
		zone := r.cloud.Zones()[1]
		r.cloud.SetZoneFault(zone, fault)
		call := r.beginScale(6)
		if err := call.wait(); err != nil || call.took > 30*time.Second {
			t.Errorf("Scale = %v after %s", err, call.took)
		}
		r.wantZones(3, 0, 3)
		r.wantSize(6)
		r.wantLogged("[WARN]", "launch failed", zone, "fault=")

		r.cloud.SetZoneFault(zone, cloudtest.ZoneHealthy)
		r.mustScale(8)
		r.wantZones(4, 0, 4)
		pass(5 * time.Minute)
		r.grow(10)
		r.wantZones(4, 2, 4)
		r.wantNothingLeftBehind()
	})
}

func TestUnavailableZoneGetsNoCreates(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.cloud.SetZoneFault(r.cloud.Zones()[0], cloudtest.ZoneUnavailable)
		r.mustScale(4)
		r.wantZones(0, 2, 2)
		r.wantRequests(4, sim.OpCreate)
	})
}

func TestNextSizeIsUsedOnlyWhileTheFirstCannotBeHad(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		preferred, fallback := r.cloud.Sizes()[0], r.cloud.Sizes()[1]
		wantSizes := func(wanted ...string) {
			t.Helper()
			var got []string
			for _, s := range r.servers() {
				got = append(got, s.Size)
			}
			if !slices.Equal(got, wanted) {
				t.Errorf("sizes are %v, want %v", got, wanted)
			}
		}
		r.set(keys{r.sizeKey: preferred + "," + fallback})
		r.cloud.SetZoneFault(r.cloud.Zones()[0], cloudtest.ZoneFull)
		r.mustScale(1)
		wantSizes(preferred)

		r.cloud.SetSoldOut(preferred, true)
		r.mustScale(2)
		r.cloud.SetSoldOut(preferred, false)
		r.mustScale(3)
		wantSizes(preferred, fallback, fallback)

		pass(5 * time.Minute)
		r.mustScale(4)
		wantSizes(preferred, fallback, fallback, preferred)
	})
}

func TestBackOffFromASoldOutCloudGrowsAndEnds(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{r.zonesKey: r.cloud.Zones()[0]})
		r.cloud.SetSoldOut(r.cloud.Sizes()[0], true)
		r.interval = 30 * time.Second
		r.wantError(r.scale(1), "0 of the 1")
		r.wantNoOp(r.scale(1))
		r.drive(1, 8*time.Minute)
		early := r.requests(sim.OpCreate)
		r.drive(1, 8*time.Minute)
		if late := r.requests(sim.OpCreate) - early; early > 5 || late == 0 || late >= early-1 {
			t.Errorf("%d creates in the first eight minutes and %d in the next, want few and then fewer", early, late)
		}
		r.cloud.SetSoldOut(r.cloud.Sizes()[0], false)
		r.drive(1, 20*time.Minute)
		r.wantSize(1)
	})
}

func TestQuotaWithRoomForFourOfTen(t *testing.T) {
	for _, kind := range []cloudKind{nova, exo} {
		names := kind.Simulator(cloudtest.SimOptions{Network: &sim.InProcess{}})
		names.Close()
		for _, quota := range names.Quotas() {
			t.Run(kind.driver().Name+"/"+quota, func(t *testing.T) {
				on(t, kind, func(t *testing.T, r *rig) {
					r.attachEverything()
					r.cloud.SetQuota(quota, 4)
					r.wantError(r.scale(10), "4 of the 10", "quota", quota)
					r.drive(10, 2*time.Minute)
					r.wantReady(4)
					r.wantRequests(4, sim.OpCreate)
					if failures := slices.DeleteFunc(r.results, isNoOp); len(failures) > 3 {
						t.Errorf("%d of 12 ticks tried again", len(failures))
					}
					r.mustScale(2)
					r.wantSize(2)
					r.wantNothingLeftBehind()
				})
			})
		}
	}
}

func TestQuotaThatRunsOutAfterItWasReadIsNamed(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.beforeProviderCall(func(method string) {
			if method == "Create" {
				r.cloud.SetQuota(r.cloud.Quotas()[0], 4)
			}
		})
		err := r.scale(10)
		if r.wantError(err, "4 of the 10"); err != nil && !strings.Contains(strings.ToLower(err.Error()), "quota") {
			t.Errorf("the error does not speak of the quota: %v", err)
		}
		r.wantSize(4)
		if creates := r.requests(sim.OpCreate); creates > 10 {
			t.Errorf("%d creates for 10 servers", creates)
		}
	})
}

func TestFiftyFailedLaunchesLeaveNothingBehind(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.attachEverything()
		if _, hasVolumes := r.cloud.(*novasim.Sim); hasVolumes {
			r.set(keys{"boot_volume_size": "20"})
		}
		for _, zone := range r.cloud.Zones() {
			r.cloud.SetZoneFault(zone, cloudtest.ZoneSpawnFails)
		}
		r.wantError(r.scale(50), "0 of the 50")
		r.wantRequests(50, sim.OpCreate)
		r.wantSize(0)
		r.wantReady(0)
		r.wantNothingLeftBehind()
	})
}

func TestServerThatCannotBeAttachedIsRemovedWithAllItHad(t *testing.T) {
	onBothCloudsWithEach(t, map[string]int{"at once": 0, "after one step": 1}, func(t *testing.T, r *rig, allowed int) {
		r.attachEverything()
		refuse := always(sim.Fault{Status: http.StatusBadRequest, Body: `{"message": "No route to the external network"}`}, sim.OpAttach)
		r.cloud.Wire().Intercept(func(request sim.Request) sim.Fault {
			if len(r.cloud.Wire().Requests(sim.OpAttach)) <= allowed {
				return sim.Fault{}
			}
			return refuse(request)
		})
		r.wantError(r.scale(1), "No route to the external network")
		r.tick(20 * time.Second)
		r.wantSize(0)
		r.wantNothingLeftBehind()
	})
}

func TestServerThatServedWhileThePluginWasAwayIsNoFailedLaunch(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.config["action_timeout"] = "2s"
		r.set(keys{"join_timeout": "3m"})
		r.attachFloatingIPs()
		r.wantError(r.scale(1), "action_timeout")
		r.kill()
		pass(5 * time.Minute)
		// A node that is down gets no mark that it has joined.
		r.nomad.SetStatus(r.servers()[0].node, drain.Down)
		r.cloud.Wire().Intercept(always(sim.Fault{Status: http.StatusBadRequest, Body: `{"message": "No route"}`}, sim.OpAttach))
		r.restart()
		r.tick(time.Minute)
		r.wantLogged("it has begun to serve")
		r.wantRequests(0, sim.OpDrain, sim.OpDelete)
	})
}

func TestAddressThatSomeoneElseMadeStays(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.attachEverything()
		r.cloud.AddForeignAddress()
		foreign := r.cloud.Leftovers()
		r.grow(2)
		r.mustScale(0)
		r.restart()
		r.tick(30 * time.Second)
		if left := r.cloud.Leftovers(); len(left) != 1 || !slices.Equal(left, foreign) {
			t.Errorf("unattached are %v, want %v", left, foreign)
		}
	})
}

func TestUnmarkedFloatingIPIsKeptOrReleasedAsAsked(t *testing.T) {
	for release, left := range map[string]int{"false": 2, "true": 1} {
		t.Run(release, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.set(keys{"floatingip_pool_name": r.cloud.AttachmentPolicy()["floatingip_pool_name"], "release_unmarked_floating_ips": release})
				simulator := r.cloud.(*novasim.Sim)
				simulator.AddFloatingIP(r.seed(1)[0].ID, "")
				address := simulator.FloatingIPs()[0].Address
				r.cloud.AddForeignAddress()
				r.mustScale(0)
				r.tick(30 * time.Second)
				if got := r.cloud.Leftovers(); len(got) != left {
					t.Errorf("unattached are %v, want %d", got, left)
				}
				if release == "false" {
					r.wantLogged("[WARN]", address)
				}
			})
		})
	}
}
