package metrics

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

type endpoint struct {
	mu      sync.Mutex
	address string
	stop    func()
}

// Serve moves /metrics to this address, or switches it off for "". If that fails, the old address stays.
func (m *Metrics) Serve(address string) error {
	e := &m.endpoint
	e.mu.Lock()
	defer e.mu.Unlock()
	if address == e.address {
		return nil
	}
	var stop func()
	if address != "" {
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
		if err != nil {
			return err
		}
		routes := http.NewServeMux()
		// A compressor holds about a megabyte, to save a few kilobytes.
		routes.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true}))
		server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
		go func() { _ = server.Serve(listener) }()
		stop = func() { _, _ = server.Close(), listener.Close() }
	}
	if e.stop != nil {
		e.stop()
	}
	e.address, e.stop = address, stop
	return nil
}
