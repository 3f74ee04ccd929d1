package sim_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// send returns the status, the header Retry-After and the body, or "dropped".
func send(ctx context.Context, client *http.Client, method, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader("body"))
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "dropped", err
	}
	body, err := io.ReadAll(response.Body)
	return fmt.Sprintf("%d [%s] %s", response.StatusCode, response.Header.Get("Retry-After"), body), errors.Join(err, response.Body.Close())
}

func echo(effects *atomic.Int32) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		effects.Add(1)
		body, _ := io.ReadAll(in.Body)
		out.Header().Set("Retry-After", "own")
		out.WriteHeader(http.StatusAccepted)
		_, _ = fmt.Fprint(out, in.RequestURI, " ", string(body))
	})
}

func TestFaultsAreAlikeOnBothNetworks(t *testing.T) {
	loopback, inProcess := &sim.Loopback{}, &sim.InProcess{}
	defer loopback.Close()
	const served = "202 [own] /servers?a=b body"
	for network, client := range map[sim.Network]*http.Client{loopback: {Transport: &http.Transport{}}, inProcess: {Transport: inProcess}} {
		for _, c := range []struct {
			fault   sim.Fault
			reply   string
			effects int32
		}{
			{sim.Fault{}, served, 1},
			{sim.Fault{Status: 429, Body: "later", RetryAfter: "3"}, "429 [3] later", 0},
			{sim.Fault{Status: 502, Applied: true}, "502 [] ", 1},
			{sim.Fault{Drop: true}, "dropped", 0},
			{sim.Fault{Drop: true, Applied: true}, "dropped", 1},
		} {
			for _, withAfter := range []bool{false, true} {
				var wire sim.Wire
				var effects, seenByAfter atomic.Int32
				fault := c.fault
				if withAfter {
					fault.After = func() { seenByAfter.Store(effects.Load()) }
				}
				wire.Intercept(func(sim.Request) sim.Fault { return fault })
				url := network.Serve(wire.Handle(sim.OpCreate, "", echo(&effects))) + "/servers?a=b"
				reply, _ := send(t.Context(), client, "POST", url)
				if reply != c.reply || effects.Load() != c.effects || withAfter && seenByAfter.Load() != c.effects {
					t.Errorf("%T, %+v: got %q and %d effects, %d seen by After", network, c, reply, effects.Load(), seenByAfter.Load())
				}
				wire.Intercept(nil)
				if reply, err := send(t.Context(), client, "POST", url); reply != served {
					t.Errorf("%T: a wire without faults gave %q and the error %v", network, reply, err)
				}
			}
		}
	}
}

func TestTheWireCounts(t *testing.T) {
	var wire sim.Wire
	network := &sim.InProcess{}
	requests := []sim.Request{
		{Op: sim.OpLogin, Method: "POST", Path: "/tokens"},
		{Op: sim.OpList, Method: "GET", Path: "/servers", Zone: "a"},
		{Op: sim.OpDelete, Method: "DELETE", Path: "/servers/1", Zone: "b"},
	}
	for _, r := range requests {
		url := network.Serve(wire.Handle(r.Op, r.Zone, http.NotFoundHandler()))
		if _, err := send(t.Context(), &http.Client{Transport: network}, r.Method, url+r.Path); err != nil {
			t.Fatal(err)
		}
	}
	got := [][]sim.Request{wire.Requests(), wire.Requests(sim.OpLogin, sim.OpList), wire.Writes()}
	if diff := cmp.Diff([][]sim.Request{requests, requests[:2], requests[2:]}, got); diff != "" {
		t.Errorf("all, some and the writes (-want +got):\n%s", diff)
	}
	if wire.Reset(); len(wire.Requests()) > 0 || wire.Peak() > 0 {
		t.Errorf("after Reset: %v, with a peak of %d", wire.Requests(), wire.Peak())
	}
}

func TestASlowWire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var wire sim.Wire
		var effects atomic.Int32
		network, began := &sim.InProcess{}, time.Now()
		client, url := &http.Client{Transport: network}, network.Serve(wire.Handle(sim.OpGet, "", echo(&effects)))
		wire.SetLatency(time.Second)
		wire.Intercept(func(sim.Request) sim.Fault { return sim.Fault{Delay: 2 * time.Second} })
		var callers sync.WaitGroup
		for range 5 {
			callers.Go(func() { _, _ = send(t.Context(), client, "GET", url) })
		}
		callers.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := send(ctx, client, "GET", url)
		if took := time.Since(began); err == nil || took != 4*time.Second || wire.Peak() != 5 || effects.Load() != 5 {
			t.Errorf("got the error %v after %s, a peak of %d and %d effects; want an error, 4s, 5 and 5", err, took, wire.Peak(), effects.Load())
		}
	})
}

func TestInProcessHidesNoMistake(t *testing.T) {
	network := &sim.InProcess{}
	client := &http.Client{Transport: network}
	if _, err := send(t.Context(), client, "GET", "http://other.invalid"); err == nil {
		t.Error("a host that nobody serves answered")
	}
	defer func() {
		if cause := recover(); cause != "bug" {
			t.Errorf("got the panic %v, want the handler's", cause)
		}
	}()
	_, _ = send(t.Context(), client, "GET", network.Serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("bug") })))
}
