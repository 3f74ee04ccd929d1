package drain_test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

var claim = drain.Claim{Pool: "workers", ServerID: "server-1", Reason: "scale-in"}

// simulate runs a test under a fake clock.
func simulate(t *testing.T, test func(*testing.T, *nomadsim.Sim, *drain.Client)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		nomad := nomadsim.New(&sim.InProcess{})
		defer nomad.Close()
		test(t, nomad, connect(t, nomad.Config()))
	})
}

// failFirst breaks the first requests of one kind.
func failFirst(nomad *nomadsim.Sim, op sim.Op, count int64, fault sim.Fault) {
	var seen atomic.Int64
	nomad.Wire().Intercept(func(r sim.Request) sim.Fault {
		if r.Op == op && seen.Add(1) <= count {
			return fault
		}
		return sim.Fault{}
	})
}

func emptyList(out http.ResponseWriter, _ *http.Request) { io.WriteString(out, "[]") }

func TestBadConfigIsOneClearError(t *testing.T) {
	for want, config := range map[string]drain.Config{
		`nomad_address is "nomad:4646"`:       {Address: "nomad:4646"},
		`nomad_address is "unix:"`:            {Address: "unix://"},
		`nomad_address is "ftp://u:xxxxx@ho"`: {Address: "ftp://u:hunter2@ho"},
		"nomad_address is not a URL":          {Address: "http://u:hunter2@[bad"},
		"is not a URL":                        {Address: "u:hunter2@host:4646"},
		"ca_cert":                             {Address: "https://nomad.invalid", CACert: filepath.Join(t.TempDir(), "absent.pem")},
	} {
		if _, err := drain.New(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTLSAuthAndRegion(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		user, password, _ := in.BasicAuth()
		got := fmt.Sprintln(user, password, in.Header.Get("X-Nomad-Token"), in.URL.RawQuery, in.TLS.ServerName)
		if want := "user pass:word token region=eu example.com\n"; got != want {
			t.Errorf("got %swant %s", got, want)
		}
		emptyList(out, in)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))

	for _, trust := range []drain.Config{{CACert: ca}, {CAPath: filepath.Dir(ca)}, {SkipVerify: true}, {}} {
		config := trust
		config.Address, config.TLSServerName, config.Region, config.Token, config.HTTPAuth = server.URL, "example.com", "eu", "token", "user:pass:word"
		if _, err := connect(t, config).Nodes(t.Context(), time.Now()); (err == nil) == (trust == drain.Config{}) {
			t.Errorf("with %+v: %v", trust, err)
		}
	}
}

func TestUnixSocket(t *testing.T) {
	dir, err := os.MkdirTemp("/tmp", "socket") // t.TempDir may be too long for a socket
	must(t, err)
	defer os.RemoveAll(dir)
	listener, err := net.Listen("unix", dir+"/api.sock")
	must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(emptyList)}}
	server.Start()
	defer server.Close()
	_, err = connect(t, drain.Config{Address: "unix://" + dir + "/api.sock"}).Nodes(t.Context(), time.Now())
	must(t, err)
}

func TestConnectionsAreCappedAndReused(t *testing.T) {
	var opened atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		emptyList(out, in)
		out.(http.Flusher).Flush()
		io.WriteString(out, "\n") // what a decoder leaves unread
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	c := connect(t, drain.Config{Address: server.URL})
	var callers sync.WaitGroup
	for range 500 {
		callers.Go(func() {
			if _, err := c.NodeAllocations(t.Context(), "node"); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if opened.Load() > 32 {
		t.Errorf("500 requests opened %d connections", opened.Load())
	}
}

func TestFrozenClientsStarveNothing(t *testing.T) {
	simulate(t, func(t *testing.T, nomad *nomadsim.Sim, c *drain.Client) {
		nomad.Wire().SetLatency(50 * time.Millisecond)
		nomad.SetHeartbeatDelay(time.Hour)
		start := time.Now()
		var callers sync.WaitGroup
		for range 200 {
			id := nomad.AddNode(nomadsim.NodeSpec{})
			nomad.Freeze(id)
			callers.Go(func() {
				err := c.SetMeta(t.Context(), id, map[string]*string{"a": new("b")})
				if err == nil || errors.Is(err, context.DeadlineExceeded) || time.Since(start) > 18*time.Second {
					t.Errorf("SetMeta = %v after %s", err, time.Since(start))
				}
			})
			callers.Go(func() {
				if _, err := c.Node(t.Context(), id); err != nil || time.Since(start) > time.Second {
					t.Errorf("Node = %v after %s", err, time.Since(start))
				}
			})
		}
		callers.Wait()
		if peak := nomad.Wire().Peak(); peak != 32 {
			t.Errorf("%d requests were in flight, want 32", peak)
		}
	})
}

func TestRetries(t *testing.T) {
	for _, test := range []struct {
		name     string
		op       sim.Op
		faults   int64
		fault    sim.Fault
		requests int
		succeeds bool
	}{
		{"read after 504", sim.OpNode, 3, sim.Fault{Status: 504}, 4, true},
		{"read after 429", sim.OpNode, 1, sim.Fault{Status: 429}, 2, true},
		{"read after a drop", sim.OpNode, 1, sim.Fault{Drop: true}, 2, true},
		{"read gives up", sim.OpNode, 9, sim.Fault{Status: 500}, 4, false},
		{"read is denied", sim.OpNode, 9, sim.Fault{Status: 403}, 1, false},
		{"read times out", sim.OpNode, 9, sim.Fault{Delay: time.Hour}, 1, false},
		{"a proxy's 404 is not an absent node", sim.OpNode, 9, sim.Fault{Status: 404, Body: "404 page not found"}, 1, false},
		{"write after 429", sim.OpDrain, 1, sim.Fault{Status: 429}, 2, true},
		{"write after 500", sim.OpDrain, 1, sim.Fault{Status: 500}, 1, false},
		{"write after a drop", sim.OpDrain, 1, sim.Fault{Drop: true, Applied: true}, 1, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			simulate(t, func(t *testing.T, nomad *nomadsim.Sim, c *drain.Client) {
				id := nomad.AddNode(nomadsim.NodeSpec{})
				failFirst(nomad, test.op, test.faults, test.fault)
				_, err := c.Node(t.Context(), id)
				if test.op == sim.OpDrain {
					err = c.Drain(t.Context(), id, claim, drain.Spec{})
				}
				if sent := len(nomad.Wire().Requests(test.op)); (err == nil) != test.succeeds || sent != test.requests || errors.Is(err, drain.ErrNotFound) {
					t.Errorf("got %v after %d requests", err, sent)
				}
			})
		})
	}
}

func TestUndoThatIsCutShortCanBeRepeated(t *testing.T) {
	for _, deadline := range []time.Duration{0, -1} {
		for write := int64(1); write <= 2; write++ {
			for _, applied := range []bool{false, true} {
				simulate(t, func(t *testing.T, nomad *nomadsim.Sim, c *drain.Client) {
					id := nomad.AddNode(nomadsim.NodeSpec{})
					nomad.AddAllocation(nomadsim.AllocationSpec{Job: nomad.AddJob(nomadsim.JobSpec{Type: nomadsim.Batch}), NodeID: id})
					must(t, c.Drain(t.Context(), id, claim, drain.Spec{Deadline: deadline}))
					time.Sleep(time.Minute)
					var writes atomic.Int64
					nomad.Wire().Intercept(func(r sim.Request) sim.Fault {
						return sim.Fault{Drop: r.Write() && writes.Add(1) == write, Applied: applied}
					})
					if c.Undo(t.Context(), id, claim) == nil {
						t.Fatal("Undo hid a lost reply")
					}
					time.Sleep(time.Minute)
					must(t, c.Undo(t.Context(), id, claim))
					n, err := c.Node(t.Context(), id)
					must(t, err)
					if !n.Eligible || !n.LastDrain.Claim.Undone || !n.LastDrain.Overridden.IsZero() {
						t.Errorf("deadline %d, write %d, applied %t: eligible is %t, with %+v", deadline, write, applied, n.Eligible, n.LastDrain)
					}
				})
			}
		}
	}
}

func TestUndoLeavesAnotherServersDrain(t *testing.T) {
	simulate(t, func(t *testing.T, nomad *nomadsim.Sim, c *drain.Client) {
		id := nomad.AddNode(nomadsim.NodeSpec{})
		must(t, c.Drain(t.Context(), id, claim, drain.Spec{}))
		must(t, c.Undo(t.Context(), id, drain.Claim{Pool: claim.Pool, ServerID: "server-2"}))
		if writes := nomad.Wire().Writes(); len(writes) != 1 {
			t.Errorf("got the writes %v, want only the drain", writes)
		}
	})
}

func TestIncompleteArgumentsSendNothing(t *testing.T) {
	simulate(t, func(t *testing.T, nomad *nomadsim.Sim, c *drain.Client) {
		metaErr := c.SetMeta(t.Context(), "", map[string]*string{"a": nil})
		drainErr := c.Drain(t.Context(), nomad.AddNode(nomadsim.NodeSpec{}), drain.Claim{}, drain.Spec{})
		if sent := nomad.Wire().Requests(); metaErr == nil || drainErr == nil || len(sent) > 0 {
			t.Errorf("got %v and %v after %v", metaErr, drainErr, sent)
		}
	})
}

func TestOwnNode(t *testing.T) {
	simulate(t, func(t *testing.T, nomad *nomadsim.Sim, outside *drain.Client) {
		id := nomad.AddNode(nomadsim.NodeSpec{})
		config := nomad.Config()
		config.AllocID = nomad.AddAllocation(nomadsim.AllocationSpec{Job: nomad.AddJob(nomadsim.JobSpec{}), NodeID: id})
		task := connect(t, config)
		config.AllocID = "of-another-cluster"
		foreign := connect(t, config)

		nomad.SetToken(nomadsim.Token{NoReadJob: true})
		_, err := task.OwnNode(t.Context())
		wantDenied(t, err, "read-job")
		nomad.SetToken(nomadsim.Token{})
		for round := range 2 {
			nomad.Wire().Reset()
			for c, want := range map[*drain.Client]string{outside: "", task: id, foreign: ""} {
				if got, err := c.OwnNode(t.Context()); got != want || err != nil {
					t.Errorf("OwnNode = %q, %v, want %q", got, err, want)
				}
			}
			if sent := nomad.Wire().Requests(); round > 0 && len(sent) > 0 {
				t.Errorf("asking again sent %v", sent)
			}
		}
	})
}

func TestCanSeeWorkFollowsThePolicy(t *testing.T) {
	simulate(t, func(t *testing.T, nomad *nomadsim.Sim, c *drain.Client) {
		must(t, c.CanSeeWork(t.Context()))
		nomad.Wire().Reset()
		must(t, c.CanSeeWork(t.Context()))
		if sent := nomad.Wire().Requests(); len(sent) != 1 {
			t.Errorf("asking again sent %v, want one request", sent)
		}
		nomad.SetToken(nomadsim.Token{NoReadJob: true})
		wantDenied(t, c.CanSeeWork(t.Context()), "read-job")
		nomad.SetToken(nomadsim.Token{DeniedNamespace: "secret"})
		time.Sleep(time.Minute)
		wantDenied(t, c.CanSeeWork(t.Context()), `"secret"`)

		time.Sleep(time.Minute)
		failFirst(nomad, sim.OpACL, 9, sim.Fault{Status: 500, Body: "No cluster leader"})
		if c.CanSeeWork(t.Context()) == nil {
			t.Error("policies that could not be read were taken for none")
		}
	})
}
