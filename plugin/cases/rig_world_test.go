package cases

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	testrig "github.com/nomad-cloud-target/nomad-cloud-target/internal/test/rig"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin"
)

// working counts the servers that run and whose nodes are ready and eligible.
func (r *rig) working() (n int) {
	for _, s := range r.servers() {
		if node := r.node(s); s.State == cloud.Running && node.Status == drain.Ready && node.Eligible {
			n++
		}
	}
	return n
}

func (r *rig) wantWorking(n int) {
	r.t.Helper()
	if r.working() != n {
		r.t.Errorf("want %d at work: %s", n, r.state())
	}
}

// state sums the pool up, for a failure's message.
func (r *rig) state() string {
	st := r.status()
	return fmt.Sprintf("ready=%t count=%d servers=%d working=%d creates=%d", st.Ready, st.Count, len(r.servers()), r.working(), r.requests(sim.OpCreate))
}

// rewriter edits the body of each reply.
type rewriter struct {
	next http.RoundTripper
	edit func(*http.Request, []byte) []byte
}

func (w rewriter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body, _ := io.ReadAll(response.Body)
	body = w.edit(request, body)
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	response.Header.Del("Content-Length")
	return response, nil
}

// rewrite edits every reply that the running plugin gets. Call it before the first Status.
func (r *rig) rewrite(edit func(*http.Request, []byte) []byte) {
	p := r.plugin()
	p.network = rewriter{p.network, edit}
}

func (r *rig) isNomad(request *http.Request) bool {
	return strings.HasSuffix(r.nomad.Address(), "//"+request.URL.Host)
}

var (
	stamp     = regexp.MustCompile(`"20\d\d-\d\d-\d\dT[0-9:.]+Z"`)
	unixStamp = regexp.MustCompile(`"StatusUpdatedAt":(\d+)`)
)

// skew sets the cloud's and Nomad's clocks against the plugin's.
func (r *rig) skew(cloudBy, nomadBy time.Duration) {
	r.rewrite(func(request *http.Request, body []byte) []byte {
		by := cloudBy
		if r.isNomad(request) {
			by = nomadBy
		}
		body = stamp.ReplaceAllFunc(body, func(b []byte) []byte {
			t, _ := time.Parse(time.RFC3339Nano, strings.Trim(string(b), `"`))
			return []byte(`"` + t.Add(by).Format(time.RFC3339Nano) + `"`)
		})
		return unixStamp.ReplaceAllFunc(body, func(b []byte) []byte {
			n, _ := strconv.ParseInt(string(b[len(`"StatusUpdatedAt":`):]), 10, 64)
			return fmt.Appendf(nil, `"StatusUpdatedAt":%d`, n+int64(by/time.Second))
		})
	})
}

// failCreatesIn answers the plugin's creates in one zone in the cloud's place. Call it before the first Status.
func (r *rig) failCreatesIn(zone string, status int, reply string) {
	p := r.plugin()
	network := p.network
	p.network = roundTripper(func(request *http.Request) (*http.Response, error) {
		if request.Method != http.MethodPost || !strings.HasSuffix(request.URL.Path, "/servers") && !strings.HasSuffix(request.URL.Path, "/instance") {
			return network.RoundTrip(request)
		}
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
		if !bytes.Contains(body, []byte(`"v-`+zone+`"`)) {
			return network.RoundTrip(request)
		}
		header := http.Header{"Content-Type": {"application/json"}}
		return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(reply)), Request: request}, nil
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// agent is another Autoscaler agent, with a plugin process of its own.
type agent struct {
	p      *process
	policy keys
}

func (r *rig) newAgent() *agent {
	a := &agent{p: &process{network: r.network}, policy: r.sentPolicy()}
	a.p.Plugin = plugin.New(plugin.Options{
		Driver: r.watchedDriver(), Drivers: testrig.Drivers(),
		Log: r.log.logger(), Getenv: func(string) string { return "" }, Transport: a.p,
	})
	if err := a.p.SetConfig(maps.Clone(r.config)); err != nil {
		r.t.Fatal(err)
	}
	return a
}

func (a *agent) close() { a.p.dead.Store(true); a.p.Close() }

// tick calls Status, and then Scale in the background if the count is not the wanted one. Below 0, none is wanted.
func (a *agent) tick(wanted int) {
	status, err := a.p.Status(a.policy)
	if err == nil && status.Ready && wanted >= 0 && status.Count != int64(wanted) {
		go func() { _ = a.p.Scale(sdk.ScalingAction{Count: int64(wanted)}, a.policy) }()
	}
}

// scheduler puts a little work on every node that takes it, as Nomad would.
func (r *rig) scheduler() (stop func()) {
	key, done := r.nomad.AddJob(nomadsim.JobSpec{}), make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(700 * time.Millisecond):
			}
			for _, n := range r.nomad.Nodes() {
				if n.Status == drain.Ready && n.Eligible && !n.PoweredOff && len(n.Running) == 0 {
					r.nomad.AddAllocation(nomadsim.AllocationSpec{Job: key, NodeID: n.ID})
				}
			}
		}
	}()
	return func() { close(done) }
}
