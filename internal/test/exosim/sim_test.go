package exosim_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v3 "github.com/exoscale/egoscale/v3"
	"github.com/google/go-cmp/cmp"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// client sends bare requests to the first zone.
type client struct {
	*testing.T
	cloud   *exosim.Sim
	network *sim.InProcess
}

func simulate(t *testing.T, test func(client)) {
	synctest.Test(t, func(t *testing.T) {
		c := client{T: t, network: &sim.InProcess{}}
		c.cloud = exosim.New(cloudtest.SimOptions{Network: c.network})
		defer c.cloud.Close()
		test(c)
	})
}

// send lets tamper change the request after it is signed.
func (c client) send(method, path, body string, tamper ...func(*http.Request)) (int, string) {
	c.Helper()
	config := c.cloud.AgentConfig()
	request, err := http.NewRequestWithContext(c.Context(), method, config["api_endpoint"]+path, strings.NewReader(body))
	if err != nil {
		c.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if err := v3.SignHTTPRequest(request, config["api_key"], config["api_secret"], time.Now().Add(time.Minute)); err != nil {
		c.Fatal(err)
	}
	for _, change := range tamper {
		change(request)
	}
	response, err := c.network.RoundTrip(request)
	if err != nil {
		c.Fatal(err)
	}
	reply, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(reply)
}

func (c client) wantViolation(text string) {
	c.Helper()
	if violations := strings.Join(c.cloud.Violations(), "\n"); !strings.Contains(violations, text) {
		c.Errorf("got the violations %q, want one with %q", violations, text)
	}
}

func TestSignatures(t *testing.T) {
	simulate(t, func(c client) {
		const path = "/template?visibility=private"
		if status, reply := c.send("GET", path, ""); status != http.StatusOK {
			t.Fatalf("a signed request: %d %s", status, reply)
		}
		for name, tamper := range map[string]func(*http.Request){
			"no signature":  func(r *http.Request) { r.Header.Del("Authorization") },
			"another path":  func(r *http.Request) { r.URL.Path = "/v2/instance" },
			"another query": func(r *http.Request) { r.URL.RawQuery = "visibility=public" },
			"another body":  func(r *http.Request) { r.Body = io.NopCloser(strings.NewReader("{}")) },
			"an old one":    func(*http.Request) { time.Sleep(2 * time.Minute) },
		} {
			if status, _ := c.send("GET", path, "", tamper); status != http.StatusForbidden {
				c.Errorf("%s: got %d, want 403", name, status)
			}
		}
	})
}

func TestStrictness(t *testing.T) {
	for _, r := range []struct {
		method, path, body string
		status             int
		violation          string
	}{
		{"POST", "/instance", `{"disk_size":10}`, 400, `unknown field "disk_size"`},
		{"POST", "/instance", `{"disk-size":10}`, 400, "are required"},
		{"POST", "/elastic-ip", `{} {}`, 400, "goes on after"},
		{"POST", "/elastic-ip", `{"labels":{"na_pool":"1st"}}`, 200, "may refuse"},
		{"GET", "/instance?labels=na_pool", "", 400, `"labels" is not known`},
		{"GET", "/instance/worker-1", "", 404, "no such route"},
	} {
		simulate(t, func(c client) {
			if status, reply := c.send(r.method, r.path, r.body); status != r.status {
				c.Errorf("%+v: got %d %s", r, status, reply)
			}
			c.wantViolation(r.violation)
		})
	}
}

func TestLabelsAreReplacedWholeAndLater(t *testing.T) {
	simulate(t, func(c client) {
		id := c.cloud.AddMachine(cloudtest.Machine{Pool: "workers"}).ID
		_, reply := c.send("PUT", "/instance/"+id, `{"labels":{"a":"b"}}`)
		var op v3.Operation
		for _, want := range []struct {
			State  v3.OperationState
			Labels map[string]string
		}{{"pending", map[string]string{"na_pool": "workers"}}, {"success", map[string]string{"a": "b"}}} {
			if err := json.Unmarshal([]byte(reply), &op); err != nil || op.State != want.State {
				c.Errorf("got the operation %s, want it %s", reply, want.State)
			}
			if diff := cmp.Diff(want.Labels, c.cloud.Machines()[0].Labels); diff != "" {
				c.Error(diff)
			}
			time.Sleep(time.Second)
			_, reply = c.send("GET", fmt.Sprint("/operation/", op.ID), "")
		}
	})
}

func TestAnotherZonesInstanceIsNotFound(t *testing.T) {
	simulate(t, func(c client) {
		id := c.cloud.AddMachine(cloudtest.Machine{Zone: exosim.SpareZone}).ID
		status, _ := c.send("GET", "/instance/"+id, "")
		if _, listing := c.send("GET", "/instance", ""); status != http.StatusNotFound || listing != `{"instances":[]}` {
			c.Errorf("got %d and the listing %s", status, listing)
		}
	})
}

func TestTheOpenAPICheckCanFail(t *testing.T) {
	if os.Getenv("EXOSCALE_OPENAPI") == "" {
		t.Skip("set EXOSCALE_OPENAPI to the path of Exoscale's OpenAPI file")
	}
	simulate(t, func(c client) {
		id := c.cloud.AddMachine(cloudtest.Machine{}).ID
		c.send("GET", "/instance", "")
		if violations := c.cloud.Violations(); len(violations) > 0 {
			c.Fatalf("a sound exchange has violations: %q", violations)
		}

		// The simulator's own decoding takes this, so only the file can object.
		c.send("POST", "/elastic-ip", `{"description":"`+strings.Repeat("a", 256)+`"}`)
		c.wantViolation("OpenAPI: request:")
		c.wantViolation("[description]")

		c.cloud.SetCloudState(id, "hibernating")
		c.send("GET", "/instance", "")
		c.wantViolation("OpenAPI: reply:")
		c.wantViolation("[instances 0 state]")
	})
}

func TestAnUnreadableOpenAPIFileIsAViolation(t *testing.T) {
	t.Setenv("EXOSCALE_OPENAPI", filepath.Join(t.TempDir(), "absent.yaml"))
	simulate(t, func(c client) { c.wantViolation("cannot load") })
}
