package sim

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"
)

// Op is what a request is for, in words that fit every simulator.
type Op string

// The operations of the clouds.
const (
	OpLogin   Op = "login"
	OpLookup  Op = "lookup" // names, zones, quotas, attachments, operations
	OpList    Op = "list"
	OpGet     Op = "get"
	OpCreate  Op = "create"
	OpMark    Op = "mark"
	OpStop    Op = "stop"
	OpStart   Op = "start"
	OpDelete  Op = "delete"
	OpAttach  Op = "attach"  // any write that makes or binds an attachment
	OpRelease Op = "release" // any write that unbinds or deletes one
)

// The operations of Nomad.
const (
	OpNodes      Op = "nodes"
	OpNode       Op = "node"
	OpAllocs     Op = "allocations"
	OpNodeAllocs Op = "node allocations"
	OpJob        Op = "job"
	OpQueue      Op = "queue" // evaluations and summaries
	OpVolume     Op = "volume"
	OpACL        Op = "acl"
	OpReadMeta   Op = "read meta"
	OpDrain      Op = "drain"
	OpSetMeta    Op = "set meta"
	OpIntro      Op = "introduction"
	OpPurge      Op = "purge"

	OpJobs        Op = "jobs"
	OpJobAllocs   Op = "job allocations"
	OpDeployments Op = "deployments"
	OpMembers     Op = "members"

	OpReadVariable Op = "read variable"
	OpPutVariable  Op = "put variable"
)

// Request is one that a simulator received.
type Request struct {
	Op           Op
	Method, Path string
	Zone         string // where the cloud has an endpoint for each zone
}

// Write is true if the request can change something.
func (r Request) Write() bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead && r.Op != OpLogin
}

// Fault is what the wire does to one request. The zero Fault does nothing.
type Fault struct {
	Delay time.Duration
	// Status answers with this code and Body in place of the simulator's reply.
	Status     int
	Body       string
	RetryAfter string
	// Drop closes the connection with no reply.
	Drop bool
	// Applied lets the request take effect first, so that only its reply is lost.
	Applied bool
	// After runs once the request has taken effect, before the client has the reply.
	After func()
}

// Wire sits between a simulator and its clients. The zero Wire is ready.
type Wire struct {
	mu             sync.Mutex
	latency        time.Duration
	intercept      func(Request) Fault
	requests       []Request
	inFlight, peak int
}

// SetLatency makes every request take this long.
func (w *Wire) SetLatency(latency time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latency = latency
}

// Intercept has f judge each request as it arrives, concurrently. nil ends the faults.
func (w *Wire) Intercept(f func(Request) Fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.intercept = f
}

// Requests returns those received since the last Reset, or only those of the given operations.
func (w *Wire) Requests(ops ...Op) []Request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.requests), func(r Request) bool {
		return len(ops) > 0 && !slices.Contains(ops, r.Op)
	})
}

// Writes returns the requests that could change something.
func (w *Wire) Writes() []Request {
	return slices.DeleteFunc(w.Requests(), func(r Request) bool { return !r.Write() })
}

// Peak returns the most requests that were in flight at once.
func (w *Wire) Peak() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.peak
}

// Reset forgets the requests so far.
func (w *Wire) Reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests, w.peak = nil, 0
}

// Handle puts one of a simulator's routes behind the wire.
func (w *Wire) Handle(op Op, zone string, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		request := Request{Op: op, Method: in.Method, Path: in.URL.Path, Zone: zone}
		latency, intercept := w.enter(request)
		defer w.leave()
		var fault Fault
		if intercept != nil {
			fault = intercept(request)
		}
		if wait := latency + fault.Delay; wait > 0 {
			select {
			case <-time.After(wait):
			case <-in.Context().Done():
				panic(http.ErrAbortHandler)
			}
		}
		fault.serve(out, in, handler)
	})
}

func (f Fault) serve(out http.ResponseWriter, in *http.Request, handler http.Handler) {
	broken := f.Drop || f.Status != 0
	if !broken && f.After == nil {
		handler.ServeHTTP(out, in)
		return
	}
	reply := httptest.NewRecorder()
	if !broken || f.Applied {
		handler.ServeHTTP(reply, in)
		if f.After != nil {
			f.After()
		}
	}
	switch {
	case f.Drop:
		panic(http.ErrAbortHandler)
	case broken:
		if f.RetryAfter != "" {
			out.Header().Set("Retry-After", f.RetryAfter)
		}
		out.Header().Set("Content-Type", "application/json")
		out.WriteHeader(f.Status)
		_, _ = out.Write([]byte(f.Body))
	default:
		for name, values := range reply.Header() {
			out.Header()[name] = values
		}
		out.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(out)
	}
}

func (w *Wire) enter(request Request) (time.Duration, func(Request) Fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests = append(w.requests, request)
	w.inFlight++
	w.peak = max(w.peak, w.inFlight)
	return w.latency, w.intercept
}

func (w *Wire) leave() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inFlight--
}
