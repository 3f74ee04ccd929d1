package cases

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// logbook is all that the plugin has logged, at every level, across restarts.
type logbook struct {
	mu    sync.Mutex
	lines []string
}

func (l *logbook) logger() hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Output: l, Level: hclog.Trace, TimeFormat: "15:04:05.000"})
}

func (l *logbook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

// with returns the lines that hold all of these texts. A level is written as in "[WARN]".
func (l *logbook) with(texts ...string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.lines), func(line string) bool { return !holdsAll(line, texts) })
}

func (l *logbook) clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = nil
}

func (l *logbook) tail(most int) string {
	lines := l.with()
	return strings.Join(lines[max(len(lines)-most, 0):], "")
}

func holdsAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

func (r *rig) wantLogged(texts ...string) {
	r.t.Helper()
	if len(r.log.with(texts...)) == 0 {
		r.t.Errorf("no line of the log holds %q", texts)
	}
}

func (r *rig) wantLoggedOnce(texts ...string) {
	r.t.Helper()
	if n := len(r.log.with(texts...)); n != 1 {
		r.t.Errorf("%d lines of the log hold %q, want one", n, texts)
	}
}

// wantError wants a real error, not the SDK's no-op, that holds all of these texts.
func (r *rig) wantError(err error, texts ...string) {
	r.t.Helper()
	if err == nil || isNoOp(err) || !holdsAll(err.Error(), texts) {
		r.t.Errorf("got %v (no-op: %t), want an error with %q", err, isNoOp(err), texts)
	}
}

func (r *rig) wantNoOp(err error, texts ...string) {
	r.t.Helper()
	if !isNoOp(err) || !holdsAll(err.Error(), texts) {
		r.t.Errorf("got %v (no-op: %t), want a no-op with %q", err, isNoOp(err), texts)
	}
}

func (r *rig) wantReady(count int) {
	r.t.Helper()
	if status := r.status(); !status.Ready || status.Count != int64(count) {
		r.t.Errorf("Status has ready %t and count %d, want ready with %d", status.Ready, status.Count, count)
	}
}

func (r *rig) wantNotReady() {
	r.t.Helper()
	if status := r.status(); status.Ready {
		r.t.Errorf("Status is ready with count %d, want not ready", status.Count)
	}
}

// wantSize wants this many machines with the pool's mark, in any state.
func (r *rig) wantSize(n int) {
	r.t.Helper()
	if got := r.servers(); len(got) != n {
		r.t.Errorf("the pool has %d machines, want %d: %v", len(got), n, namesOf(got))
	}
}

// wantServers wants the pool to be exactly these.
func (r *rig) wantServers(wanted ...server) {
	r.t.Helper()
	got := r.servers()
	if len(got) != len(wanted) || slices.ContainsFunc(wanted, func(s server) bool { return !r.exists(s) }) {
		r.t.Errorf("the pool is %v, want %v", namesOf(got), namesOf(wanted))
	}
}

// wantZones wants so many of the pool's machines in each of the simulator's zones.
func (r *rig) wantZones(wanted ...int) {
	r.t.Helper()
	zones := r.cloud.Zones()
	got := make([]int, len(zones))
	for _, s := range r.servers() {
		if i := slices.Index(zones, s.Zone); i >= 0 {
			got[i]++
		}
	}
	if !slices.Equal(got, wanted) {
		r.t.Errorf("the zones hold %v, want %v", got, wanted)
	}
}

// wantServing wants each server running, and its node eligible, with no trace of a retirement.
func (r *rig) wantServing(servers ...server) {
	r.t.Helper()
	for _, s := range servers {
		m, _ := r.machine(s.ID)
		node, marks := r.node(s), cloud.ParseMarks(m.Labels)
		if m.State != cloud.Running || marks.Retiring != "" || marks.Unattached {
			r.t.Errorf("%s has state %q and labels %v, want it in service", s.Name, m.State, m.Labels)
		}
		if node.Status != drain.Ready || !node.Eligible || node.Meta["unique.autoscaler.state"] != "" {
			r.t.Errorf("the node of %s is %+v, want it in service", s.Name, node)
		}
	}
}

// wantNothingLeftBehind wants every machine of the pool in service, and no attachment without a machine.
func (r *rig) wantNothingLeftBehind() {
	r.t.Helper()
	r.wantServing(r.servers()...)
	if left := r.cloud.Leftovers(); len(left) > 0 {
		r.t.Errorf("left behind: %v", left)
	}
}

func (r *rig) forgetRequests() { r.ForgetRequests() }

// requests counts those of these kinds, to the cloud and to Nomad.
func (r *rig) requests(ops ...sim.Op) int {
	return len(r.cloud.Wire().Requests(ops...)) + len(r.nomad.Wire().Requests(ops...))
}

func (r *rig) wantRequests(n int, ops ...sim.Op) {
	r.t.Helper()
	if got := r.requests(ops...); got != n {
		r.t.Errorf("%d requests of the kinds %q, want %d", got, ops, n)
	}
}

func (r *rig) wantNoWrites() {
	r.t.Helper()
	if writes := r.Writes(); len(writes) > 0 {
		r.t.Errorf("want no writes, got %v", writes)
	}
}

func namesOf(servers []server) []string {
	names := make([]string, len(servers))
	for i, s := range servers {
		names[i] = s.Name
	}
	return names
}

// unavailable is the reply of a service that is down.
var unavailable = sim.Fault{Status: http.StatusServiceUnavailable, Body: `{"message": "Service Unavailable"}`}

// always is a Wire's interceptor that faults every request of these kinds, or of any kind if none is given.
func always(fault sim.Fault, ops ...sim.Op) func(sim.Request) sim.Fault {
	return func(request sim.Request) sim.Fault {
		if len(ops) == 0 || slices.Contains(ops, request.Op) {
			return fault
		}
		return sim.Fault{}
	}
}

// first is a Wire's interceptor that faults the first n requests of one kind.
func first(n int, fault sim.Fault, op sim.Op) func(sim.Request) sim.Fault {
	var seen atomic.Int64
	return func(request sim.Request) sim.Fault {
		if request.Op == op && seen.Add(1) <= int64(n) {
			return fault
		}
		return sim.Fault{}
	}
}

// once is a Wire's interceptor that runs f as the first request of one kind arrives, before it takes effect.
func once(op sim.Op, f func()) func(sim.Request) sim.Fault {
	var done atomic.Bool
	return func(request sim.Request) sim.Fault {
		if request.Op == op && done.CompareAndSwap(false, true) {
			f()
		}
		return sim.Fault{}
	}
}

// everythingSaid returns the log's lines, and the errors in r.results, that hold this text.
func (r *rig) everythingSaid(text string) []string {
	said := r.log.with(text)
	for _, err := range r.results {
		if err != nil && strings.Contains(err.Error(), text) {
			said = append(said, err.Error())
		}
	}
	return said
}
