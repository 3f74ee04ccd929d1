package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/openstack/novasim"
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
