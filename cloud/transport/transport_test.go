package transport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/transport"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const secret = "hunter2"

// echo is a cloud that answers with the request's body.
type echo struct {
	sim.Wire
	layer *transport.Layer
	url   string

	mu       sync.Mutex
	arrivals []time.Time
	observed []string
}

// newEcho applies the faults to the first requests, in order.
func newEcho(options transport.Options, faults ...sim.Fault) *echo {
	e, network := &echo{}, &sim.InProcess{}
	e.url = network.Serve(e.Handle(sim.OpGet, "", http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		_, _ = io.Copy(out, in.Body)
	})))
	e.Intercept(func(sim.Request) sim.Fault {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.arrivals = append(e.arrivals, time.Now()); len(e.arrivals) <= len(faults) {
			return faults[len(e.arrivals)-1]
		}
		return sim.Fault{}
	})
	options.Base = network
	options.Observe = func(method string, status int) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.observed = append(e.observed, fmt.Sprint(method, " ", status))
	}
	e.layer = transport.New(options)
	return e
}

// send returns the status and body of the reply.
func send(ctx context.Context, client *http.Client, method, url, body string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("X-Auth-Token", secret)
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	reply, err := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(reply)), errors.Join(err, response.Body.Close())
}

func (e *echo) send(ctx context.Context, method string) (string, error) {
	return send(ctx, e.layer.Client(nil), method, strings.Replace(e.url, "//", "//"+secret+":"+secret+"@", 1), secret)
}

func (e *echo) sendMany(t *testing.T, count int) {
	var running sync.WaitGroup
	for range count {
		running.Go(func() {
			_, err := e.send(t.Context(), http.MethodGet)
			wantKind(t, err, nil)
		})
	}
	running.Wait()
}

// wantKind also checks that the error has no other kind, and gives nothing away.
func wantKind(t *testing.T, err, want error) {
	t.Helper()
	for _, kind := range []error{nil, cloud.ErrTransient, cloud.ErrUnknownOutcome, cloud.ErrInvalid} {
		if errors.Is(err, kind) != errors.Is(want, kind) {
			t.Errorf("got the error %v, want the kind %v alone", err, want)
			return
		}
	}
	if err != nil && strings.Contains(err.Error(), secret) {
		t.Errorf("the error holds a secret: %v", err)
	}
}

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestWhatIsSentAgain(t *testing.T) {
	plain := func(ctx context.Context) context.Context { return ctx }
	for faultName, fault := range map[string]sim.Fault{
		"429": {Status: 429}, "500": {Status: 500, Body: secret}, "503": {Status: 503}, "drop": {Drop: true}, "silence": {Delay: time.Hour},
	} {
		for _, c := range []struct {
			method     string
			mark       func(context.Context) context.Context
			repeatable bool
		}{
			{"GET", plain, true}, {"HEAD", plain, true}, {"PUT", plain, true}, {"DELETE", plain, true},
			{"POST", plain, false}, {"PATCH", plain, false}, {"POST", transport.Repeatable, true}, {"PUT", transport.Once, false},
		} {
			inBubble(t, fmt.Sprint(faultName, " ", c.method, " ", c.repeatable), func(t *testing.T) {
				e := newEcho(transport.Options{}, fault)
				reply, err := e.send(c.mark(t.Context()), c.method)
				want := []string{fmt.Sprint(c.method, " ", fault.Status)}
				if once := c.method == "PUT" && !c.repeatable; once && fault.Status == http.StatusTooManyRequests {
					wantKind(t, err, cloud.ErrTransient)
				} else if c.repeatable || fault.Status == http.StatusTooManyRequests {
					want = append(want, c.method+" 200")
					if wantKind(t, err, nil); reply != "200 "+secret {
						t.Errorf("got the reply %q, want the whole body", reply)
					}
				} else {
					wantKind(t, err, cloud.ErrUnknownOutcome)
				}
				if !slices.Equal(e.observed, want) || len(e.arrivals) != len(want) {
					t.Errorf("%d requests arrived and %q were observed, want %q", len(e.arrivals), e.observed, want)
				}
			})
		}
	}
}

func TestOtherStatusesAreResponses(t *testing.T) {
	for _, status := range []int{400, 401, 403, 404, 409} {
		e := newEcho(transport.Options{}, sim.Fault{Status: status, Body: "no"})
		if reply, err := e.send(t.Context(), "GET"); err != nil || reply != fmt.Sprint(status, " no") {
			t.Errorf("%d: got %q and the error %v", status, reply, err)
		}
	}
}

func TestAttemptsAreBoundedAndJittered(t *testing.T) {
	for _, c := range []struct {
		method           string
		status, attempts int
	}{{"GET", 503, 6}, {"POST", 429, 10}} {
		inBubble(t, c.method, func(t *testing.T) {
			lengths := map[time.Duration]bool{}
			for range 3 {
				e, began := newEcho(transport.Options{}, slices.Repeat([]sim.Fault{{Status: c.status, Body: secret}}, 99)...), time.Now()
				_, err := e.send(t.Context(), c.method)
				wantKind(t, err, cloud.ErrTransient)
				if took := time.Since(began); len(e.arrivals) != c.attempts || took < 3*time.Second || took > time.Minute {
					t.Errorf("got %d attempts in %s, want %d in under a minute", len(e.arrivals), took, c.attempts)
				}
				lengths[time.Since(began)] = true
			}
			if len(lengths) == 1 {
				t.Error("every run backed off alike")
			}
		})
	}
}

func TestRetryAfter(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"7": 7 * time.Second, "Sat, 01 Jan 2000 00:00:20 GMT": 20 * time.Second, // a bubble's clock starts at that midnight
		"86400": time.Minute, "99999999999999999999": time.Minute, "Mon, 01 Jan 2300 00:00:00 GMT": time.Minute,
		"-5": 0, "soon": 0, "NaN": 0, "Fri, 31 Dec 1999 00:00:00 GMT": 0,
	} {
		for _, status := range []int{429, 503} {
			inBubble(t, fmt.Sprint(status, " ", header), func(t *testing.T) {
				e := newEcho(transport.Options{}, sim.Fault{Status: status, RetryAfter: header})
				e.sendMany(t, 1)
				if waited := e.arrivals[1].Sub(e.arrivals[0]); waited <= want || waited > want+time.Second {
					t.Errorf("waited %s, want just over %s", waited, want)
				}
			})
		}
	}
}

func TestOnlyA429PausesTheLayer(t *testing.T) {
	for status, want := range map[int]time.Duration{429: 30 * time.Second, 503: 0} {
		inBubble(t, fmt.Sprint(status), func(t *testing.T) {
			e := newEcho(transport.Options{Concurrency: 1}, sim.Fault{Status: status, RetryAfter: "30", Delay: time.Second})
			e.sendMany(t, 2)
			if waited := e.arrivals[1].Sub(e.arrivals[0]) - time.Second; waited != want {
				t.Errorf("the queued request waited %s more, want %s", waited, want)
			}
		})
	}
}

func TestConcurrencyIsSharedAndQueueingIsNotTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, began := newEcho(transport.Options{Concurrency: 4}), time.Now()
		e.SetLatency(2 * time.Second)
		e.sendMany(t, 400)
		if took := time.Since(began); e.Peak() != 4 || len(e.arrivals) != 400 || took != 200*time.Second {
			t.Errorf("got %d requests, %d at once, in %s; want 400, 4 at once, in 200s", len(e.arrivals), e.Peak(), took)
		}
	})
}

func TestRateLimitHoldsInEverySecond(t *testing.T) {
	for _, limit := range []float64{0.5, 2.5, 20} {
		inBubble(t, fmt.Sprint(limit), func(t *testing.T) {
			e := newEcho(transport.Options{RateLimit: limit}, sim.Fault{}, sim.Fault{Status: 429, RetryAfter: "10"})
			time.Sleep(time.Minute) // idleness must earn no burst
			e.sendMany(t, 100)
			allowed := max(int(limit), 1)
			for i := allowed; i < len(e.arrivals); i++ {
				if span := e.arrivals[i].Sub(e.arrivals[i-allowed]); span.Seconds() <= max(1, 1/limit) {
					t.Fatalf("%d requests arrived within %s", allowed+1, span)
				}
			}
			if took := e.arrivals[100].Sub(e.arrivals[50]).Seconds(); took > 1.3*50/limit {
				t.Errorf("50 requests took %.1fs", took)
			}
		})
	}
}

func TestAContextThatEnds(t *testing.T) {
	slow := sim.Fault{Delay: time.Minute}
	for name, c := range map[string]struct {
		method string
		fault  sim.Fault
		queued bool
		want   error
	}{
		"create on the wire": {"POST", slow, false, cloud.ErrUnknownOutcome},
		"read on the wire":   {"GET", slow, false, cloud.ErrTransient},
		"create in a queue":  {"POST", slow, true, cloud.ErrTransient},
		"create backing off": {"POST", sim.Fault{Status: 429, RetryAfter: "30"}, false, cloud.ErrTransient},
	} {
		inBubble(t, name, func(t *testing.T) {
			e := newEcho(transport.Options{Concurrency: 1}, c.fault)
			var ahead sync.WaitGroup
			if c.queued {
				ahead.Go(func() { e.sendMany(t, 1) })
				synctest.Wait()
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			began := time.Now()
			_, err := e.send(ctx, c.method)
			if wantKind(t, err, c.want); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Second {
				t.Errorf("got %v after %s, want the deadline after 1s", err, time.Since(began))
			}
			ahead.Wait()
			if len(e.arrivals) != 1 {
				t.Errorf("%d requests arrived, want 1", len(e.arrivals))
			}
			e.sendMany(t, 1) // the slot is free again
		})
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func TestABodyThatIsCutOff(t *testing.T) {
	for method, want := range map[string]error{"GET": nil, "POST": cloud.ErrUnknownOutcome} {
		inBubble(t, method, func(t *testing.T) {
			var calls atomic.Int32
			layer := transport.New(transport.Options{Base: roundTripper(func(*http.Request) (*http.Response, error) {
				var body io.Reader = strings.NewReader("whole")
				if calls.Add(1) == 1 {
					body = io.MultiReader(strings.NewReader(secret), iotest.ErrReader(io.ErrUnexpectedEOF))
				}
				return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(body)}, nil
			})})
			reply, err := send(t.Context(), layer.Client(nil), method, "http://cloud.invalid", "")
			if wantKind(t, err, want); err == nil && reply != "200 whole" {
				t.Errorf("got the reply %q", reply)
			}
		})
	}
}

func TestALongReplyTakesLittleMoreMemoryThanItsLength(t *testing.T) {
	const size = 9 << 19 // just past a power of two
	page := strings.Repeat("x", size)
	for _, length := range []int64{size, -1} {
		layer := transport.New(transport.Options{Base: roundTripper(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, ContentLength: length, Body: io.NopCloser(strings.NewReader(page))}, nil
		})})
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://cloud.invalid", nil)
		wantKind(t, err, nil)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		response, err := layer.Client(nil).Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, err := transport.ReadAll(response.Body)
		runtime.ReadMemStats(&after)
		wantKind(t, errors.Join(err, response.Body.Close()), nil)
		if string(body) != page || cap(body) > size*11/10 {
			t.Errorf("with a length of %d, read %d bytes of %d into %d", length, len(body), size, cap(body))
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; length == size && allocated > size*3/2 {
			t.Errorf("allocated %d bytes for a reply that gave its length as %d", allocated, size)
		}
	}
}
