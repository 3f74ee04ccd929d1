package cases

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func (r *rig) noGuestJoinsIn(zone string) {
	r.guestsAre(func(m cloudtest.Machine, g *guest) { g.Never = m.Zone == zone })
}

func TestSuccessorsLeaveAZoneWhoseServersNeverJoin(t *testing.T) {
	onBothCloudsWithEach(t, map[string]string{"spread": "true", "not spread": "false"}, func(t *testing.T, r *rig, spread string) {
		r.interval = time.Minute
		r.set(keys{"evenly_split_azs": spread, r.zonesKey: strings.Join(r.cloud.Zones(), ",")})
		r.grow(3)
		r.noGuestJoinsIn(r.cloud.Zones()[0])
		r.drive(9, 3*time.Hour)
		r.wantWorking(9)
		r.wantSize(9)
		r.wantAtMost("creates", r.requests(sim.OpCreate), 9+6)
	})
}

func TestRollGoesOnThroughAZonesOutage(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.interval = 2 * time.Minute
		r.set(keys{"max_age": "6h"})
		old := r.grow(6)
		pass(6 * time.Hour)
		r.noGuestJoinsIn(r.cloud.Zones()[0])
		r.drive(6, 2*time.Hour)
		r.guestsAre(nil)
		r.drive(6, time.Hour)
		for _, s := range old {
			if r.exists(s) {
				t.Errorf("%s is three hours past max_age: %s", s.Name, r.state())
			}
		}
		if halts := r.log.with("halted"); len(halts) > 0 {
			t.Errorf("one zone's fault counted against the image: %s", halts[0])
		}
	})
}

func TestHaltedRollTriesAgainWithOneServerAndASuccessEndsTheHalt(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.interval = time.Minute
		old := r.outdated(4)
		r.set(keys{"replace_budget": "3"})
		r.guestsAre(neverJoins)
		r.tick(30 * time.Minute)
		r.wantLogged("[WARN]", "halted")
		r.forgetRequests()
		// The pauses are of one, two and four hours, or longer.
		r.tick(6 * time.Hour)
		if tries := r.requests(sim.OpCreate); tries < 1 || tries > 2 {
			t.Errorf("%d creates in six hours, want one or two", tries)
		}
		r.wantRequests(0, sim.OpDrain)
		r.wantServing(old...)
		r.guestsAre(nil)
		r.tickUntil(5*time.Hour, "the roll is over", func() bool { return !r.exists(old[0]) && !r.exists(old[3]) })
	})
}

func TestJoinEndsTheBackoffOfAPoolWhoseQuotaIsFull(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.interval = 2 * time.Minute
		r.cloud.SetQuota(r.cloud.Quotas()[0], 5)
		r.guestsAre(neverJoins)
		r.drive(5, 24*time.Hour)
		r.wantAtMost("creates in a day", r.requests(sim.OpCreate), 5+15)
		r.guestsAre(nil)
		r.drive(5, 5*time.Hour)
		r.wantWorking(5)
	})
}

func TestCreatesThatKeepFailingInOneZoneGoToTheOthers(t *testing.T) {
	statuses := map[string]int{"500": http.StatusInternalServerError, "503": http.StatusServiceUnavailable}
	onBothCloudsWithEach(t, statuses, func(t *testing.T, r *rig, status int) {
		bad := r.cloud.Zones()[0]
		r.failCreatesIn(bad, status, `{"message": "the scheduler is on fire"}`)
		r.drive(3, 10*time.Minute)
		r.wantWorking(3)
		r.wantLogged("[WARN]", "the scheduler is on fire")
	})
}

func TestScaleOutAfterAFailureBeginsWithOneServer(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		zone := r.cloud.Zones()[0]
		r.set(keys{r.zonesKey: zone})
		r.cloud.SetZoneFault(zone, cloudtest.ZoneFull)
		r.wantError(r.scale(8), "grew from 0 to 0")
		pass(2 * time.Minute)
		r.forgetRequests()
		r.wantError(r.scale(8), "grew from 0 to 0")
		r.wantRequests(1, sim.OpCreate)
	})
}

func TestScaleInThatSucceedsEndsItsBackoff(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.grow(3)
		failOnce := func(wanted int) {
			r.nomad.Wire().Intercept(always(unavailable, sim.OpAllocs))
			r.wantError(r.scale(wanted), "without seeing their work")
			r.nomad.Wire().Intercept(nil)
		}
		failOnce(2)
		pass(31 * time.Second)
		r.mustScale(2)
		failOnce(1)
		pass(31 * time.Second)
		r.mustScale(1)
	})
}

func TestLaunchFaultSurvivesAFailedRead(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.set(keys{r.zonesKey: r.cloud.Zones()[0]})
		r.cloud.SetZoneFault(r.cloud.Zones()[0], cloudtest.ZoneFull)
		r.cloud.Wire().Intercept(first(6, unavailable, sim.OpGet))
		r.wantError(r.scale(1), "No valid host")
	})
}

func TestPoolWhoseCellIsDownAfterARestartIsNotReady(t *testing.T) {
	type row struct {
		guest  func(cloudtest.Machine, *guest)
		hidden int
	}
	for name, c := range map[string]row{"all, by name": {nil, 3}, "all, by ID": {withInstanceID, 3}, "some, by ID": {withInstanceID, 1}} {
		t.Run(name, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.guestsAre(c.guest)
				var ids []string
				for _, s := range r.grow(3)[:c.hidden] {
					ids = append(ids, s.ID)
				}
				r.cloud.(*novasim.Sim).SetCellDown(ids...)
				r.restart()
				r.drive(3, 10*time.Minute)
				r.wantNotReady()
				r.cloud.(*novasim.Sim).SetCellDown()
				r.tick(time.Minute)
				r.wantReady(3)
				r.wantRequests(3, sim.OpCreate)
			})
		})
	}
}

func TestUnderSkewedClocksThePoolWorksOrTheLogNamesTheClock(t *testing.T) {
	const m = time.Minute
	for _, c := range [][2]time.Duration{{3 * m, 0}, {0, -3 * m}, {-20 * m, 0}, {20 * m, 20 * m}, {0, -40 * m}, {0, 120 * m}} {
		for _, byID := range []bool{false, true} {
			t.Run(fmt.Sprintf("cloud %s, Nomad %s, by ID %t", c[0], c[1], byID), func(t *testing.T) {
				onBothClouds(t, func(t *testing.T, r *rig) {
					r.interval = time.Minute
					r.skew(c[0], c[1])
					r.set(keys{"replace_on_drift": "true", "node_drain_deadline": "15m"})
					r.guestsAre(func(m cloudtest.Machine, g *guest) {
						g.After = 50 * time.Second
						if byID {
							withInstanceID(m, g)
						}
					})
					works := r.growsShrinksAndRolls()
					if named := len(r.log.with("[WARN]", "clock")) > 0; !works && (byID || !named) {
						t.Errorf("%s, and the log names the clock: %t", r.state(), named)
					}
				})
			})
		}
	}
}

func (r *rig) growsShrinksAndRolls() bool {
	r.drive(4, 20*time.Minute)
	works := r.requests(sim.OpCreate) == 4 && r.working() == 4
	for _, s := range r.servers() {
		r.runBatch(s)
	}
	r.drive(2, 20*time.Minute)
	old := r.servers()
	r.cloud.PublishImage()
	r.drive(2, 45*time.Minute)
	return works && len(old) == 2 && !r.exists(old[0]) && !r.exists(old[1])
}
