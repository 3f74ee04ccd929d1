package metrics

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// wantSamples compares the lines of a scrape that begin with the namespace and this prefix, less buckets.
func wantSamples(t *testing.T, m *Metrics, prefix string, wanted ...string) {
	t.Helper()
	reply := httptest.NewRecorder()
	promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if reply.Code != http.StatusOK {
		t.Fatalf("the scrape failed: %s", reply.Body)
	}
	var got []string
	for line := range strings.Lines(reply.Body.String()) {
		if sample, ours := strings.CutPrefix(line, "nomad_cloud_target_"); ours && strings.HasPrefix(sample, prefix) && !strings.Contains(sample, "_bucket{") {
			got = append(got, strings.TrimSpace(sample))
		}
	}
	if diff := cmp.Diff(wanted, got); diff != "" {
		t.Errorf("samples (-want +got):\n%s", diff)
	}
}

func TestNamesAndLabelsAreAsPromised(t *testing.T) {
	m := New()
	m.Servers("web", map[Group]int{{Zone: "az1", Phase: "serving"}: 3})
	m.Launch("web", "running")
	m.Launch("web", "running")
	m.Removal("web", "scale-in", "removed")
	m.Joined("web", 90*time.Second)
	m.Drained("web", 1500*time.Millisecond)
	m.Request(http.MethodPost, http.StatusServiceUnavailable)
	wantSamples(t, m, "",
		`api_errors_total{code="503",method="POST"} 1`,
		`api_requests_total{code="503",method="POST"} 1`,
		`drain_seconds_sum{pool="web"} 1.5`,
		`drain_seconds_count{pool="web"} 1`,
		`join_seconds_sum{pool="web"} 90`,
		`join_seconds_count{pool="web"} 1`,
		`launches_total{outcome="running",pool="web"} 2`,
		`removals_total{outcome="removed",pool="web",reason="scale-in"} 1`,
		`servers{phase="serving",pool="web",zone="az1"} 3`,
	)
}

func TestSuccessAndNotFoundAreNoErrors(t *testing.T) {
	m := New()
	for _, status := range []int{0, 200, 204, 302, 400, 404} {
		m.Request(http.MethodGet, status)
	}
	wantSamples(t, m, "api_errors", `api_errors_total{code="0",method="GET"} 1`, `api_errors_total{code="400",method="GET"} 1`)
}

func TestServersAreReplacedPoolByPoolAndFadeWithoutALook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New()
		m.Servers("batch", map[Group]int{{Zone: "az1", Phase: "held"}: 1})
		m.Servers("web", map[Group]int{{Zone: "az1", Phase: "booting"}: 2})
		time.Sleep(censusLife)
		m.Servers("web", map[Group]int{{Zone: "az1", Phase: "serving"}: 2})
		web := `servers{phase="serving",pool="web",zone="az1"} 2`
		wantSamples(t, m, "servers", `servers{phase="held",pool="batch",zone="az1"} 1`, web)
		time.Sleep(time.Second)
		wantSamples(t, m, "servers", web)
	})
}

func TestZoneThatIsNotTextSpoilsNoScrape(t *testing.T) {
	m := New()
	m.Servers("web", map[Group]int{{Zone: "\xff", Phase: "serving"}: 1, {Zone: `a"b`, Phase: "serving"}: 2})
	wantSamples(t, m, "servers", `servers{phase="serving",pool="web",zone="a\"b"} 2`)
}

// serveOnFreePort tries again if another process takes the port between our two uses of it.
func serveOnFreePort(t *testing.T, m *Metrics) (address string) {
	t.Helper()
	var said strings.Builder
	for range 5 {
		probe := httptest.NewServer(nil)
		address = probe.Listener.Addr().String()
		probe.Close()
		said.Reset()
		m.Serve(address, hclog.New(&hclog.LoggerOptions{Output: &said, Level: hclog.Warn}))
		if said.Len() == 0 {
			return address
		}
	}
	t.Fatal(said.String())
	return ""
}

func TestServeMovesStaysAndStops(t *testing.T) {
	m := New()
	log := hclog.NewNullLogger()
	defer m.Serve("", log)
	m.Launch("web", "running")
	client := &http.Client{Transport: &http.Transport{}}
	defer client.CloseIdleConnections()
	wantServed := func(address string) {
		t.Helper()
		reply, err := client.Get("http://" + address + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		if text, _ := io.ReadAll(reply.Body); !strings.Contains(string(text), "nomad_cloud_target_launches_total") {
			t.Errorf("%s serves %.200s", address, text)
		}
	}
	// connect returns a check that the server has hung up. Asking the port again could reach its next owner.
	connect := func(address string) (wantClosed func()) {
		connection, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		return func() {
			t.Helper()
			defer connection.Close()
			io.WriteString(connection, "GET /metrics HTTP/1.0\r\n\r\n")
			if text, _ := io.ReadAll(connection); len(text) > 0 {
				t.Errorf("%s still answers", address)
			}
		}
	}

	first := serveOnFreePort(t, m)
	m.Serve(first, log)
	wantFirstClosed := connect(first)
	wantServed(first)

	second := serveOnFreePort(t, m)
	wantFirstClosed()
	wantSecondClosed := connect(second)
	wantServed(second)
	m.Serve("", log)
	wantSecondClosed()
}

func TestAnAddressThatWasGivenUpIsNotTriedAgain(t *testing.T) {
	occupant, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer occupant.Close()
	synctest.Test(t, func(t *testing.T) {
		m, log := New(), hclog.NewNullLogger()
		m.Serve(occupant.Addr().String(), log)
		time.Sleep(3 * listenAgainAfter)
		m.Serve("", log)
		occupant.Close()
		time.Sleep(3 * listenAgainAfter)
		m.endpoint.mu.Lock()
		defer m.endpoint.mu.Unlock()
		if m.endpoint.address != "" {
			t.Errorf("it serves on %s", m.endpoint.address)
		}
	})
}

func TestNoGaugeOutlivesAnOutageOrTheAgentsCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New()
		m.Servers("web", map[Group]int{{Zone: "az1", Phase: "serving"}: 1})
		m.Cost("web", map[string]SizeCost{"small": {Priced: true, Hourly: 2}})
		m.Waiting(map[string]Wait{"web": {Allocations: 4}}, 0)
		seen := Health{
			Until: time.Now().Add(2 * time.Minute), LastLook: time.Unix(7, 0), Ready: true,
			Figures: &Figures{Wanted: 3, Counted: 2, Serving: 1, Paused: true},
			Stuck:   []Obstacle{{"scale-out", "quota", time.Now().Add(time.Minute)}},
		}
		gauges := map[string]string{
			"servers": `{phase="serving",pool="web",zone="az1"} 1`, "cost_per_hour": `{pool="web",size="small"} 2`,
			"waiting_allocations": `{pool="web"} 4`, "wanted_servers": `{pool="web"} 3`, "counted_servers": `{pool="web"} 2`,
			"serving_servers": `{pool="web"} 1`, "paused": `{pool="web"} 1`, "roll_halted": `{pool="web"} 0`,
		}
		wantNone := func() {
			t.Helper()
			for name := range gauges {
				wantSamples(t, m, name)
			}
			wantSamples(t, m, "last_look", `last_look_timestamp_seconds{pool="web"} 7`)
		}
		m.SetHealth("web", Health{Until: seen.Until, LastLook: seen.LastLook})
		wantNone()
		wantSamples(t, m, "ready", `ready{pool="web"} 0`)

		m.SetHealth("web", seen)
		for name, rest := range gauges {
			wantSamples(t, m, name, name+rest)
		}
		wantSamples(t, m, "backing_off", `backing_off{cause="quota",pool="web",what="scale-out"} 1`)
		time.Sleep(time.Minute)
		wantSamples(t, m, "backing_off")
		wantSamples(t, m, "stuck", `stuck{cause="quota",pool="web",what="scale-out"} 1`)

		time.Sleep(time.Minute + time.Second)
		gauges["ready"], gauges["stuck"] = "", ""
		wantNone()
	})
}
