package cases

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func isJoin(request sim.Request) bool {
	return request.Method == http.MethodPost && strings.HasSuffix(request.Path, "/members")
}

// queueForTheBalancer buys n servers that all run, and of which most still wait to join a slow load balancer.
func (r *rig) queueForTheBalancer(n int, slowDown func(*novasim.Sim)) (*novasim.Sim, []server) {
	r.t.Helper()
	r.byDemand(keys{"scale_in_after": "1s"})
	r.attachEverything()
	simulator := r.cloud.(*novasim.Sim)
	slowDown(simulator)
	servers := r.growFirst(n)
	if members := simulator.Members(); len(servers) != n || len(members) > n/2 {
		r.t.Fatalf("%d of %d servers have joined already", len(members), len(servers))
	}
	return simulator, servers
}

// wantMembersToExist fails if the load balancer has a member whose server is gone.
func (r *rig) wantMembersToExist(simulator *novasim.Sim) {
	r.t.Helper()
	for _, member := range simulator.Members() {
		if _, exists := r.machine(member.Name); !exists {
			r.t.Fatalf("server %s is gone, and is in the load balancer", member.Name)
		}
	}
}

var slowBalancers = map[string]func(*novasim.Sim){
	"it stays busy": func(s *novasim.Sim) { s.SetBalancerTime(15 * time.Second) },
	"it answers late": func(s *novasim.Sim) {
		s.Wire().Intercept(func(request sim.Request) (fault sim.Fault) {
			if isJoin(request) {
				fault.Delay = 15 * time.Second
			}
			return fault
		})
	},
}

func TestServersThatAreReleasedInTheQueueDoNotJoinTheLoadBalancer(t *testing.T) {
	for name, slowDown := range slowBalancers {
		t.Run(name, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				simulator, _ := r.queueForTheBalancer(12, slowDown)
				for range 150 {
					r.follow(r.interval, noMax)
					r.wantMembersToExist(simulator)
				}
				r.wantSize(0)
				r.wantNothingLeftBehind()
			})
		})
	}
}

func TestServerThatAPersonDeletesInTheQueueDoesNotJoinTheLoadBalancer(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		simulator, servers := r.queueForTheBalancer(12, slowBalancers["it stays busy"])
		joined := map[string]bool{}
		for _, member := range simulator.Members() {
			joined[member.Name] = true
		}
		for _, s := range servers {
			if !joined[s.ID] {
				r.deleteByHand(s)
			}
		}
		for range 150 {
			r.tick(r.interval)
			r.wantMembersToExist(simulator)
		}
	})
}

func TestServerThatIsKeptAfterItLeftTheQueueJoinsTheLoadBalancer(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		_, servers := r.queueForTheBalancer(8, slowBalancers["it stays busy"])
		for _, s := range servers {
			r.cloud.Protect(s.ID, true) // so that each removal is undone
		}
		r.follow(time.Minute, noMax)
		r.tick(15 * time.Minute)
		r.wantSize(len(servers))
		r.wantAllAttached()
	})
}

func TestElasticIPThatIsMadeWhileItsServerIsReleasedGoesWithIt(t *testing.T) {
	on(t, exo, func(t *testing.T, r *rig) {
		r.byDemand(keys{"scale_in_after": "1s", "elastic_ip": "true"})
		r.cloud.Wire().Intercept(func(request sim.Request) (fault sim.Fault) {
			if request.Method == http.MethodPost && strings.HasSuffix(request.Path, "/elastic-ip") {
				fault.Delay = 25 * time.Second
			}
			return fault
		})
		r.growFirst(2)
		r.follow(time.Minute, noMax)
		r.wantSize(0)
		r.wantNothingLeftBehind()
	})
}
