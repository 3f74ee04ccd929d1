package cases

import (
	"path"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// shareAddresses puts a managed elastic IP in each zone and in the policy, and returns their IDs by zone.
func (r *rig) shareAddresses() map[string]string {
	ids := map[string]string{}
	var addresses []string
	for _, zone := range r.cloud.Zones() {
		id, address := r.exoscale().AddSharedAddress(zone, &exosim.HealthCheck{Mode: "tcp", Port: 443})
		ids[zone], addresses = id, append(addresses, address)
	}
	r.set(keys{"shared_elastic_ips": strings.Join(addresses, ",")})
	return ids
}

func (r *rig) wantEachOnItsSharedAddress(ids map[string]string) {
	r.t.Helper()
	for _, s := range r.servers() {
		if got := r.exoscale().Details(s.ID).ElasticIPs; len(got) != 1 || got[0] != ids[s.Zone] {
			r.t.Errorf("%s has the elastic IPs %v, want %s", s.Name, got, ids[s.Zone])
		}
	}
}

func TestAServerLeavesASharedElasticIPBeforeItIsStoppedOrDeleted(t *testing.T) {
	for _, stopFirst := range []string{"true", "false"} {
		t.Run("stop_first "+stopFirst, func(t *testing.T) {
			on(t, exo, func(t *testing.T, r *rig) {
				shared := r.shareAddresses()
				r.set(keys{"stop_first": stopFirst})
				r.grow(5)
				r.wantEachOnItsSharedAddress(shared)

				r.cloud.Wire().Intercept(func(request sim.Request) sim.Fault {
					id := strings.TrimSuffix(path.Base(request.Path), ":stop")
					if (request.Op == sim.OpStop || request.Op == sim.OpDelete) && len(r.exoscale().Details(id).ElasticIPs) > 0 {
						t.Errorf("%s %s, while the instance still takes traffic", request.Method, request.Path)
					}
					return sim.Fault{}
				})
				r.mustScale(1)
				r.tick(15 * time.Minute)
				r.wantSize(1)
				r.wantEachOnItsSharedAddress(shared)
				r.wantRequests(4, sim.OpRelease) // each left once, and no address was deleted
			})
		})
	}
}

func TestAServerThatIsKeptJoinsItsSharedElasticIPAgain(t *testing.T) {
	on(t, exo, func(t *testing.T, r *rig) {
		shared := r.shareAddresses()
		r.set(keys{"stop_first": "true"})
		kept := r.grow(1)[0]
		r.cloud.Protect(kept.ID, true)
		r.wantNoOp(r.scale(0), "spared")
		r.tick(time.Minute)
		r.wantRequests(1, sim.OpRelease)
		r.wantServing(kept)
		r.wantEachOnItsSharedAddress(shared)
	})
}
