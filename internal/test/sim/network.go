// Package sim is the plumbing that every simulator shares: where it listens, and a wire that can be slow,
// counted and broken. No released binary links it.
package sim

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
)

// Network gives handlers addresses.
type Network interface {
	// Serve returns the base URL at which the handler now answers.
	Serve(http.Handler) string
}

// Loopback serves on free ports of 127.0.0.1, for other processes.
type Loopback struct {
	mu      sync.Mutex
	servers []*httptest.Server
}

// Serve implements Network.
func (l *Loopback) Serve(handler http.Handler) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	server := httptest.NewServer(handler)
	l.servers = append(l.servers, server)
	return server.URL
}

// Close ends every server.
func (l *Loopback) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, server := range l.servers {
		server.CloseClientConnections()
		server.Close()
	}
	l.servers = nil
}

// InProcess serves without sockets, as an http.RoundTripper, so it works under testing/synctest.
type InProcess struct {
	mu       sync.Mutex
	handlers map[string]http.Handler
}

// Serve implements Network.
func (p *InProcess) Serve(handler http.Handler) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.handlers == nil {
		p.handlers = map[string]http.Handler{}
	}
	host := fmt.Sprintf("sim%d.invalid", len(p.handlers))
	p.handlers[host] = handler
	return "http://" + host
}

// RoundTrip calls the handler that serves the request's host. http.ErrAbortHandler drops the connection.
func (p *InProcess) RoundTrip(request *http.Request) (response *http.Response, err error) {
	var body []byte
	if request.Body != nil {
		body, err = io.ReadAll(request.Body)
		_ = request.Body.Close()
		if err != nil {
			return nil, err
		}
	}
	p.mu.Lock()
	handler := p.handlers[request.URL.Host]
	p.mu.Unlock()
	if handler == nil {
		return nil, fmt.Errorf("no simulator serves %s", request.URL.Host)
	}
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // a panic value, never wrapped
			response, err = nil, io.EOF
		} else if cause != nil {
			panic(cause)
		}
	}()
	served := request.Clone(request.Context())
	served.Body, served.Host, served.RequestURI = io.NopCloser(bytes.NewReader(body)), request.URL.Host, request.URL.RequestURI()
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, served)
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	response = recorder.Result()
	response.Request = request
	return response, nil
}
