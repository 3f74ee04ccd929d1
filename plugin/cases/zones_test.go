package cases

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestDroppingADeadExoscaleZoneLetsThePoolGoOn(t *testing.T) {
	for name, then := range map[string]func(*rig){
		"in the same process": func(*rig) {},
		"after a restart":     (*rig).restart,
		"after a reload": func(r *rig) {
			if err := r.plugin().SetConfig(r.config); err != nil {
				r.t.Fatal(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, exo, func(t *testing.T, r *rig) {
				r.interval = 30 * time.Second
				r.set(keys{"elastic_ip": "true"})
				zones := r.cloud.Zones()
				dead := zones[2]
				stranded := slices.DeleteFunc(r.grow(6), func(s server) bool { return s.Zone != dead })
				r.cloud.Wire().Intercept(func(request sim.Request) sim.Fault {
					if request.Zone == dead {
						return unavailable
					}
					return sim.Fault{}
				})
				r.drive(2, 10*time.Minute)
				r.wantNotReady()
				r.wantSize(6)

				r.log.clear()
				r.set(keys{"zones": strings.Join(zones[:2], ",")})
				then(r)
				r.drive(2, 10*time.Minute)
				r.wantReady(2)
				r.wantZones(1, 1, 2)
				r.wantLogged("[WARN]", dead, "counted")
				r.drive(4, 5*time.Minute)
				r.wantZones(2, 2, 2)
				r.wantServing(stranded...)

				r.cloud.Wire().Intercept(nil)
				r.tick(3 * time.Minute)
				r.wantReady(6)
				r.drive(4, 5*time.Minute)
				r.wantSize(4)
				r.wantNothingLeftBehind()
			})
		})
	}
}

func TestMisspeltZoneStopsScaleOutAndNotScaleIn(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.grow(3)
		zones := r.cloud.Zones()
		r.set(keys{r.zonesKey: strings.Join(zones, ",") + "-typo"})
		r.wantReady(3)
		r.mustScale(1)
		r.wantSize(1)
		r.wantError(r.scale(2), zones[2]+"-typo")
		if r.driver().Name == exo.driver().Name {
			r.wantLoggedOnce("[WARN]", "cannot see a zone of the policy", zones[2]+"-typo")
		}
	})
}
