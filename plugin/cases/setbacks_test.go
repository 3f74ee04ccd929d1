package cases

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

var conflict = sim.Fault{Status: http.StatusConflict, Body: `{"message": "no"}`}

func TestManyVetoesAtOnceCountAsOneRepick(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		servers := r.seed(10)
		work := map[string]string{}
		for _, s := range servers {
			work[s.ID] = r.runBatch(s)
		}
		r.tick(time.Minute)
		r.cloud.Wire().SetLatency(200 * time.Millisecond)
		call := r.beginScale(6)
		pass(20 * time.Second)
		for _, s := range r.draining() {
			r.nomad.CancelDrain(s.node, false)
		}
		pass(30 * time.Second)
		for _, id := range work {
			r.nomad.FinishAllocation(id)
		}
		if err := call.wait(); err != nil {
			t.Errorf("%d servers: %v", len(r.servers()), err)
		}
	})
}

func TestRefusedDeletesBackOffThoughScaleDoesNotWaitForThem(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.config["action_timeout"] = "20s"
		r.set(keys{"node_filter_ignore_drain": "true"})
		r.seed(40)
		r.tick(time.Minute)
		r.cloud.Wire().Intercept(always(conflict, sim.OpDelete))
		r.drive(39, 40*time.Minute)
		r.wantAtMost("nodes drained in 40 minutes", len(r.log.with("draining node")), 7)
	})
}

func TestAfterARefusedDeleteOneNodeLeavesAtATime(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.config["action_timeout"] = "20s"
		r.seed(10)
		r.cloud.Wire().Intercept(always(conflict, sim.OpDelete))
		r.drive(2, 5*time.Minute)
		for range 6 * 70 {
			r.drive(2, 10*time.Second)
			if r.working() < 9 {
				t.Fatal(r.state())
			}
		}
		r.cloud.Wire().Intercept(nil)
		r.drive(2, 70*time.Minute)
		r.wantSize(2)
	})
}

func TestNewPolicyDoesNotRepeatAChoreThatIsRunning(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.attachFloatingIPs()
		r.beginScale(1)
		pass(time.Second)
		r.restart()
		pass(10 * time.Second)
		r.cloud.Wire().Intercept(always(sim.Fault{Delay: 15 * time.Second}, sim.OpAttach))
		var calls atomic.Int32
		r.beforeProviderCall(func(m string) {
			if m == "Attach" {
				calls.Add(1)
			}
		})
		r.status()
		pass(2 * time.Second)
		r.set(keys{"max_concurrent_drains": "5"})
		r.status()
		pass(2 * time.Second)
		if calls.Load() != 1 {
			t.Errorf("%d Attach calls at once", calls.Load())
		}
		r.tick(12 * time.Minute)
		r.wantNothingLeftBehind()
	})
}

func TestNewPolicyEndsTheCautionAfterAFailedAttachment(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.attachFloatingIPs()
		r.cloud.Wire().Intercept(always(sim.Fault{Status: 400, Body: `{"message": "no"}`}, sim.OpAttach))
		_ = r.scale(1)
		delete(r.policy, "floatingip_pool_name")
		r.mustScale(1)
		r.tick(3 * time.Hour)
		r.forgetRequests()
		call := r.beginScale(7)
		pass(time.Second)
		if n := r.requests(sim.OpCreate); n != 6 {
			t.Errorf("%d of 6 creates sent in the first second", n)
		}
		_ = call.wait()
	})
}

func TestUnmatchedNodeWhoseServerCannotBeReadBlocksThePoolForAnHourAtMost(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.guestsAre(withInstanceID)
		r.grow(2)
		const id = "11111111-2222-4333-8444-555555555555"
		r.nomad.AddNode(nomadsim.NodeSpec{Name: "worker-static", Class: nodeClass, Datacenter: "dc1", Meta: keys{"instance_id": id}})
		r.cloud.Wire().Intercept(func(q sim.Request) sim.Fault {
			if strings.Contains(q.Path, id) {
				return sim.Fault{Status: 500, Body: `{"computeFault": {"code":500,"message": "Unexpected API Error"}}`}
			}
			return sim.Fault{}
		})
		r.tick(62 * time.Minute)
		r.wantReady(2)
	})
}

func TestShutdownThatIsNotOursKeepsItsOwnDrain(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.guestsAre(drainsOnShutdown)
		s := r.grow(1)[0]
		r.runBatch(s)
		r.beginScale(0)
		pass(5 * time.Second)
		r.nomad.ShutDown(s.node)
		before := r.node(s)
		pass(3 * time.Second)
		if n := r.node(s); n.Eligible {
			t.Errorf("before: %s %s eligible=%t; after: %s %s eligible=%t", before.Status, before.Drain, before.Eligible, n.Status, n.Drain, n.Eligible)
		}
	})
}

func TestWhileEveryDeleteIsRefusedEachBackoffEndsInOneDrain(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.config["action_timeout"] = "20s"
		r.seed(10)
		r.cloud.Wire().Intercept(always(conflict, sim.OpDelete))
		r.drive(8, 70*time.Minute)
		before := len(r.log.with("draining node"))
		r.drive(8, time.Hour)
		r.wantAtMost("nodes drained in the second hour", len(r.log.with("draining node"))-before, 2)
	})
}

func TestServersThatCannotBeDeletedDoNotTakeEveryTry(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.config["action_timeout"] = "20s"
		r.set(keys{"node_selector_strategy": "oldest_create_index"})
		servers := r.seed(15)
		last := servers[len(servers)-1]
		r.cloud.Wire().Intercept(func(request sim.Request) sim.Fault {
			if request.Op == sim.OpDelete && !strings.Contains(request.Path, last.ID) {
				return conflict
			}
			return sim.Fault{}
		})
		r.drive(14, 4*time.Hour)
		r.wantSize(14)
	})
}
