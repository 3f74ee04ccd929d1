package metrics

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// listenAgainAfter is short because the port's usual holder is the process before this one, which is about to end.
const listenAgainAfter = 2 * time.Second

type endpoint struct {
	mu sync.Mutex
	// address is the one that is served, and is empty while it cannot be had.
	address string
	stop    func()
}

// Serve moves /metrics to this address, or switches it off for "". While it cannot listen there, it keeps trying.
func (m *Metrics) Serve(address string, log hclog.Logger) {
	e := &m.endpoint
	e.mu.Lock()
	defer e.mu.Unlock()
	if address != "" && address == e.address {
		return
	}
	// The old one ends first, since it may hold the same port on another interface.
	if e.stop != nil {
		e.stop()
	}
	e.address, e.stop = "", nil
	if address == "" {
		return
	}
	if err := m.listen(address); err != nil {
		log.Warn("cannot serve the metrics, but scaling goes on, and the address will be tried until it is free; "+
			"if that lasts, choose a free port, and another for each target block", "metrics_address", address, "error", err)
		ctx, cancel := context.WithCancel(context.Background())
		e.stop = cancel
		m.listenLater(ctx, address, log)
	}
}

func (m *Metrics) listenLater(ctx context.Context, address string, log hclog.Logger) {
	time.AfterFunc(listenAgainAfter, func() {
		m.endpoint.mu.Lock()
		defer m.endpoint.mu.Unlock()
		if ctx.Err() != nil {
			return
		}
		if m.listen(address) != nil {
			m.listenLater(ctx, address, log)
			return
		}
		log.Info("the metrics are served now", "metrics_address", address)
	})
}

// listen needs the endpoint's lock.
func (m *Metrics) listen(address string) error {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return err
	}
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	// A compressor holds about a megabyte, to save a few kilobytes.
	routes.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{m.registry, process}, promhttp.HandlerOpts{DisableCompression: true}))
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }()
	m.endpoint.address = address
	m.endpoint.stop = func() { _, _ = server.Close(), listener.Close() }
	return nil
}
