// Package metrics counts what the plugin does, and serves it to Prometheus. The names are a promise to users.
package metrics

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const namespace = "nomad_cloud_target"

// Metrics is one process's figures.
type Metrics struct {
	registry                             *prometheus.Registry
	servers                              *census
	launches, removals, requests, errors *prometheus.CounterVec
	joinTime, drainTime                  *prometheus.HistogramVec
	queue                                *queue
	costs                                *ledger
	health                               *healths
	recordWrites, webhookEvents          *prometheus.CounterVec
	endpoint                             endpoint
}

// New returns metrics that count, and are not yet served.
func New() *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry(), servers: newCensus(), queue: newQueue()}
	m.registry.MustRegister(m.servers, m.queue)
	m.costs = newLedger()
	m.registry.MustRegister(m.costs)
	m.health = &healths{pools: map[string]Health{}}
	m.servers.unseen, m.costs.unseen, m.queue.unseen = m.health.unseen, m.health.unseen, m.health.unseen
	m.registry.MustRegister(m.health)
	factory := promauto.With(m.registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
	}
	seconds := func(name, help string) *prometheus.HistogramVec {
		return factory.NewHistogramVec(prometheus.HistogramOpts{
			Namespace: namespace, Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(1, 2, 14),
		}, []string{"pool"})
	}
	m.launches = counter("launches_total", "Attempts to launch a server.", "pool", "outcome")
	m.removals = counter("removals_total", "Attempts to remove a server.", "pool", "reason", "outcome")
	m.requests = counter("api_requests_total", "Requests to the cloud, each attempt counted.", "method", "code")
	m.errors = counter("api_errors_total", "Requests to the cloud that got no reply, or an error other than 404.", "method", "code")
	m.recordWrites = counter("record_writes_total", "Attempts to write the pool's record.", "pool", "outcome")
	m.webhookEvents = counter("webhook_events_total", "Events for the webhook.", "pool", "outcome")
	m.joinTime = seconds("join_seconds", "Time from creating a server until its node registered.")
	m.drainTime = seconds("drain_seconds", "Time from starting a drain until its allocations had stopped.")
	return m
}

// Launch counts one attempt to launch a server.
func (m *Metrics) Launch(pool, outcome string) { m.launches.WithLabelValues(pool, outcome).Inc() }

// Removal counts one attempt to remove a server.
func (m *Metrics) Removal(pool, reason, outcome string) {
	m.removals.WithLabelValues(pool, reason, outcome).Inc()
}

// Joined records how long a server took to join.
func (m *Metrics) Joined(pool string, took time.Duration) {
	m.joinTime.WithLabelValues(pool).Observe(took.Seconds())
}

// Drained records how long a drain took.
func (m *Metrics) Drained(pool string, took time.Duration) {
	m.drainTime.WithLabelValues(pool).Observe(took.Seconds())
}

// Request counts one request to the cloud. Status 0 means that no reply came.
func (m *Metrics) Request(method string, status int) {
	code := strconv.Itoa(status)
	m.requests.WithLabelValues(method, code).Inc()
	// A 404 is how a deletion is confirmed.
	if status == 0 || status >= 400 && status != 404 {
		m.errors.WithLabelValues(method, code).Inc()
	}
}

// Forget drops all figures of a pool.
func (m *Metrics) Forget(pool string) {
	m.health.forget(pool)
	for _, vec := range []*prometheus.MetricVec{
		m.launches.MetricVec, m.removals.MetricVec, m.joinTime.MetricVec, m.drainTime.MetricVec, m.recordWrites.MetricVec, m.webhookEvents.MetricVec,
	} {
		vec.DeletePartialMatch(prometheus.Labels{"pool": pool})
	}
	m.Cost(pool, nil)
	m.servers.mu.Lock()
	defer m.servers.mu.Unlock()
	delete(m.servers.pools, pool)
}
