package cases

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
)

// onRealClock runs a test that needs a socket. The simulators take no time, and it waits for nothing but replies.
func onRealClock(t *testing.T, kind cloudKind, test func(*testing.T, *rig)) {
	t.Run(kind.driver().Name, func(t *testing.T) {
		t.Parallel()
		instant := kind
		instant.Simulator = func(options cloudtest.SimOptions) cloudtest.Simulator {
			options.BootTime, options.StopTime, options.DeleteTime = 0, 0, 0
			return kind.Simulator(options)
		}
		r := newRig(t, instant)
		defer r.close()
		r.guestsAre(func(_ cloudtest.Machine, g *guest) { g.After = 0 })
		test(t, r)
	})
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// serveMetrics has the plugin take a free port, and returns a function that scrapes it.
func (r *rig) serveMetrics() (scrape func() string) {
	var address string
	for tries := 0; ; tries++ {
		free := listen(r.t)
		address = free.Addr().String()
		free.Close()
		// Another process can take the port in between.
		r.reload(keys{"metrics_address": address})
		if warnings := r.log.with("cannot serve the metrics"); len(warnings) == tries {
			return r.scraperOf(address)
		} else if tries == 5 {
			r.t.Fatal(warnings)
		}
	}
}

func (r *rig) scraperOf(address string) (scrape func() string) {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return func() string {
		r.t.Helper()
		response, err := client.Get("http://" + address + "/metrics")
		if err != nil {
			r.t.Fatal(err)
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		if err != nil {
			r.t.Fatal(err)
		}
		return string(text)
	}
}

func TestMetricsTellWhatHappenedToThePool(t *testing.T) {
	for _, kind := range []cloudKind{nova, exo} {
		onRealClock(t, kind, func(t *testing.T, r *rig) {
			scrape := r.serveMetrics()
			zones := r.cloud.Zones()
			r.set(keys{r.zonesKey: zones[0] + "," + zones[1], "wait_for_join": "true"})
			r.cloud.SetZoneFault(zones[0], cloudtest.ZoneFull)
			for _, wanted := range []int64{2, 1} {
				if err := r.plugin().Scale(sdk.ScalingAction{Count: wanted}, r.policy); err != nil {
					t.Fatal(err)
				}
			}
			joined := `nomad_cloud_target_join_seconds_count{pool="workers"} 1`
			// The worker records a join in the background.
			for deadline := time.Now().Add(time.Minute); !strings.Contains(scrape(), joined) && time.Now().Before(deadline); {
				r.status()
				time.Sleep(20 * time.Millisecond)
			}
			text := scrape()
			for _, line := range []string{
				joined,
				`nomad_cloud_target_servers{phase="serving",pool="workers",zone="` + zones[1] + `"} 1`,
				`nomad_cloud_target_launches_total{outcome="running",pool="workers"} 2`,
				`nomad_cloud_target_launches_total{outcome="no_capacity",pool="workers"} 1`,
				`nomad_cloud_target_removals_total{outcome="removed",pool="workers",reason="scale-in"} 1`,
				`nomad_cloud_target_drain_seconds_count{pool="workers"} 1`,
				`nomad_cloud_target_api_requests_total{code="200",method="GET"} `,
			} {
				if !strings.Contains(text, "\n"+line) {
					t.Errorf("the metrics lack %s", line)
				}
			}
		})
	}
}

func TestPoolScalesWhileTheMetricsPortIsTakenAndServesOnceItIsFree(t *testing.T) {
	onRealClock(t, nova, func(t *testing.T, r *rig) {
		occupant := listen(t)
		address := occupant.Addr().String()
		r.config["metrics_address"] = address
		if err := r.plugin().Scale(sdk.ScalingAction{Count: 1}, r.policy); err != nil || len(r.servers()) != 1 {
			t.Fatalf("Scale gave %v, and %d servers", err, len(r.servers()))
		}
		r.wantLoggedOnce("cannot serve the metrics", address)

		occupant.Close()
		for deadline := time.Now().Add(time.Minute); len(r.log.with("the metrics are served now")) == 0 && time.Now().Before(deadline); {
			time.Sleep(20 * time.Millisecond)
		}
		if !strings.Contains(r.scraperOf(address)(), `launches_total{outcome="running",pool="workers"} 1`) {
			t.Error("the metrics lack the launch that came before they were served")
		}
	})
}
