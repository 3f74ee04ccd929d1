package transport_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/transport"
)

func newServer(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

func newLayer(t *testing.T, options transport.Options) *transport.Layer {
	layer := transport.New(options)
	t.Cleanup(layer.Close)
	return layer
}

func TestNetHTTPNeverReplays(t *testing.T) {
	for _, c := range []struct{ method, body string }{{"GET", ""}, {"POST", ""}, {"POST", "{}"}, {"PUT", "{}"}, {"DELETE", ""}} {
		var dropped atomic.Int32
		server := newServer(t, func(_ http.ResponseWriter, in *http.Request) {
			if in.URL.Path == "/drop" {
				dropped.Add(1)
				panic(http.ErrAbortHandler)
			}
		})
		server.Start()
		client := newLayer(t, transport.Options{}).Client(nil)
		_, err := send(t.Context(), client, "GET", server.URL, "") // only a reused connection is replayed on
		wantKind(t, err, nil)
		_, err = send(transport.Once(t.Context()), client, c.method, server.URL+"/drop", c.body)
		if wantKind(t, err, cloud.ErrUnknownOutcome); dropped.Load() != 1 {
			t.Errorf("%v arrived %d times", c, dropped.Load())
		}
	}
}

func TestAMalformedReplyIsNotQuoted(t *testing.T) {
	server := newServer(t, func(out http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(out).Hijack(); err == nil {
			_, _ = io.WriteString(conn, secret+"\r\n\r\n")
			_ = conn.Close()
		}
	})
	server.Start()
	_, err := send(t.Context(), newLayer(t, transport.Options{}).Client(nil), "POST", server.URL, "")
	wantKind(t, err, cloud.ErrUnknownOutcome)
}

// hangsUpOnce drops the first connection before any TLS handshake.
type hangsUpOnce struct {
	net.Listener
	done atomic.Bool
}

func (l *hangsUpOnce) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil && !l.done.Swap(true) {
		_ = conn.Close()
		return l.Listener.Accept()
	}
	return conn, err
}

func trusting(server *httptest.Server) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
}

func TestACreateIsSentAgainAfterAFailureToConnect(t *testing.T) {
	server := newServer(t, func(http.ResponseWriter, *http.Request) {})
	server.Listener = &hangsUpOnce{Listener: server.Listener}
	server.StartTLS()
	_, err := send(t.Context(), newLayer(t, transport.Options{}).Client(trusting(server)), "POST", server.URL, "{}")
	wantKind(t, err, nil)
}

func TestDistrustIsInvalidAndNotRetried(t *testing.T) {
	nothing := func(http.ResponseWriter, *http.Request) {}
	secure, plain, mutual := newServer(t, nothing), newServer(t, nothing), newServer(t, nothing)
	// Under TLS 1.3 the refusal races with our request, and may show as a dropped connection.
	mutual.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS12}
	secure.StartTLS()
	plain.Start()
	mutual.StartTLS()
	for url, config := range map[string]*tls.Config{
		secure.URL: nil, strings.Replace(plain.URL, "http", "https", 1): nil, mutual.URL: trusting(mutual),
	} {
		attempts := 0
		layer := newLayer(t, transport.Options{Observe: func(string, int) { attempts++ }})
		_, err := send(t.Context(), layer.Client(config), "POST", url, "{}")
		if wantKind(t, err, cloud.ErrInvalid); attempts != 1 {
			t.Errorf("%v: after %d attempts", err, attempts)
		}
	}
}

func TestConnectionsAreReusedUntilClose(t *testing.T) {
	const concurrency = 8
	var opened atomic.Int32
	var together sync.WaitGroup
	server := newServer(t, func(out http.ResponseWriter, _ *http.Request) {
		together.Done()
		together.Wait()
		_, _ = io.WriteString(out, "{}")
	})
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	server.Start()
	layer := newLayer(t, transport.Options{Concurrency: concurrency})
	burst := func(want int32) {
		t.Helper()
		var running sync.WaitGroup
		together.Add(concurrency)
		for range concurrency {
			running.Go(func() {
				_, err := send(t.Context(), layer.Client(nil), "GET", server.URL, "")
				wantKind(t, err, nil)
			})
		}
		if running.Wait(); opened.Load() != want {
			t.Errorf("%d connections were opened, want %d", opened.Load(), want)
		}
	}
	burst(concurrency)
	burst(concurrency)
	layer.Close()
	burst(2 * concurrency)
}

func TestOnlyReadsFollowRedirectsAndOnlyOnOneHost(t *testing.T) {
	layer := newLayer(t, transport.Options{Base: roundTripper(func(request *http.Request) (*http.Response, error) {
		response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody}
		if to := request.URL.Query().Get("to"); to != "" {
			response.StatusCode = http.StatusFound
			response.Header.Set("Location", to)
		}
		return response, nil
	})})
	for _, c := range []struct{ method, to, want string }{
		{"GET", "/v3/", "200 "}, {"DELETE", "/v3/", "302 "}, {"GET", "https://other.invalid/", "302 "}, {"GET", "http://cloud.invalid/", "302 "},
	} {
		if reply, err := send(t.Context(), layer.Client(nil), c.method, "https://cloud.invalid/?to="+c.to, ""); reply != c.want {
			t.Errorf("%v: got %q and the error %v", c, reply, err)
		}
	}
}

// net/http reads the proxy variables once, so this test runs itself in a new process.
func TestTheEnvironmentsProxyIsUsed(t *testing.T) {
	if os.Getenv("TRANSPORT_TEST_CHILD") != "" {
		_, err := send(t.Context(), newLayer(t, transport.Options{}).Client(nil), "GET", "http://cloud.invalid/servers", "")
		wantKind(t, err, nil)
		return
	}
	var asked atomic.Value
	proxy := newServer(t, func(_ http.ResponseWriter, in *http.Request) { asked.Store(in.RequestURI) })
	proxy.Start()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = []string{"TRANSPORT_TEST_CHILD=1", "HTTP_PROXY=" + proxy.URL}
	if output, err := child.CombinedOutput(); err != nil || asked.Load() != "http://cloud.invalid/servers" {
		t.Errorf("the proxy was asked for %v; the child: %v\n%s", asked.Load(), err, output)
	}
}
