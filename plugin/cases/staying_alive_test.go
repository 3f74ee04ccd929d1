package cases

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// reload is the agent's SIGHUP, with these keys added to its config.
func (r *rig) reload(more keys) {
	r.t.Helper()
	if err := r.plugin().SetConfig(with(r.config, more)); err != nil {
		r.t.Fatalf("SetConfig: %v", err)
	}
}

func TestSetConfigDuringAScaleSwapsSafely(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.attachEverything()
		r.cloud.Wire().SetLatency(50 * time.Millisecond)
		for _, wanted := range []int{3, 1} {
			call := r.beginScale(wanted)
			for ; !call.returned(); pass(300 * time.Millisecond) {
				r.reload(nil)
				r.status()
			}
			if call.err != nil {
				t.Error(call.err)
			}
			r.tick(20 * time.Second)
			r.wantReady(wanted)
			r.wantAllAttached()
			r.wantNothingLeftBehind()
		}
		r.wantRequests(3, sim.OpCreate)
		r.wantRequests(2, sim.OpDrain)
	})
}

func TestNewConfigTakesEffect(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		right := r.config[r.secretKey]
		r.config[r.secretKey] = "not-the-secret"
		r.seed(1)
		r.wantNotReady()
		r.reload(keys{r.secretKey: right, "stop_first": "true"})
		r.wantReady(1)
		r.mustScale(0)
		r.wantRequests(1, sim.OpStop)
	})
}

func TestBadSetConfigKeepsTheOldOne(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		call := r.beginScale(2)
		pass(time.Second)
		bad := with(r.config, keys{"action_timeout": "soon", "api_concurrency": "0", r.secretKey: "not-the-secret"})
		r.wantError(r.plugin().SetConfig(bad), "action_timeout", "soon", "api_concurrency")
		r.wantError(r.plugin().SetConfig(keys{}))
		if err := call.wait(); err != nil {
			t.Error(err)
		}
		r.wantReady(2)
		r.mustScale(3)
	})
}

func TestPanicInAProviderIsReportedAndThePoolConverges(t *testing.T) {
	for _, method := range []string{
		"Resolve", "Quotas", "List", "Get", "Create", "Mark", "SetPower", "Delete", "Attach", "Detach", "Attachments", "Release",
	} {
		t.Run(method, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				r.attachEverything()
				r.set(keys{"stop_first": "true"})
				r.interval = 30 * time.Second
				var calls atomic.Int64
				r.beforeProviderCall(func(called string) {
					if called == method && calls.Add(1) <= 2 {
						panic("a planted fault")
					}
				})
				r.drive(2, 3*time.Minute)
				r.wantReady(2)
				r.drive(1, 2*time.Minute)
				pass(5 * time.Minute)
				r.drive(1, 2*time.Minute)
				r.wantReady(1)
				r.wantSize(1)
				r.wantAllAttached()
				r.wantNothingLeftBehind()
				if len(r.everythingSaid("a planted fault")) == 0 {
					t.Errorf("after %d calls, no log line or error tells of the panic", calls.Load())
				}
			})
		})
	}
}
