package cases

import (
	"net/http"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestFloatingIPOfOSNovaGoesAndAPersonsStaysWhereverThePluginDies(t *testing.T) {
	for write, died := 1, true; died; write++ {
		died = false
		underFakeClock(t, nova, func(t *testing.T, r *rig) {
			r.attachFloatingIPs()
			simulator, pool := r.cloud.(*novasim.Sim), r.seed(2)
			simulator.AddFloatingIP(pool[0].ID, "")
			pass(10 * time.Minute)
			brought := simulator.AddFloatingIP(pool[1].ID, "")

			r.dieAtWrite(write)
			<-r.beginScale(0).done
			died = r.process.dead.Load()
			r.restart()
			r.drive(0, 10*time.Minute)
			r.wantSize(0)
			if left := simulator.FloatingIPs(); len(left) != 1 || left[0].ID != brought {
				t.Errorf("after a death at write %d, these are allocated: %v; want only %s", write, left, brought)
			}
		})
	}
}

func TestFloatingIPOfOSNovaGoesAfterAnOutageOfNeutron(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.attachFloatingIPs()
		r.cloud.(*novasim.Sim).AddFloatingIP(r.seed(1)[0].ID, "")
		r.cloud.Wire().Intercept(atPath("floatingips", sim.Fault{Status: http.StatusServiceUnavailable}))
		r.drive(0, time.Hour)
		r.wantLogged("what it owns would be left behind")
		r.cloud.Wire().Intercept(nil)
		r.drive(0, 15*time.Minute)
		r.wantSize(0)
		r.wantNothingLeftBehind()
	})
}
