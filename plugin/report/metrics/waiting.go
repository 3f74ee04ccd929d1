package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// queueLife is how long the figures on waiting work outlive their last read, so that none stands through an outage.
const queueLife = 5 * time.Minute

// Wait is the work that waits for one pool.
type Wait struct {
	Allocations int
	Longest     time.Duration
}

// queue swaps its gauges whole.
type queue struct {
	waiting, longest, unplaceable *prometheus.Desc
	unseen                        func(pool string) bool

	mu    sync.Mutex
	read  time.Time
	pools map[string]Wait
	stuck int
}

func newQueue() *queue {
	return &queue{
		waiting:     prometheus.NewDesc(namespace+"_waiting_allocations", "Allocations that wait for room in the pool.", []string{"pool"}, nil),
		longest:     prometheus.NewDesc(namespace+"_longest_wait_seconds", "How long the oldest of them has waited.", []string{"pool"}, nil),
		unplaceable: prometheus.NewDesc(namespace+"_unplaceable_allocations", "Allocations that wait, and that no server is bought for.", nil, nil),
	}
}

// Waiting replaces what is known of the work that waits.
func (m *Metrics) Waiting(pools map[string]Wait, unplaceable int) {
	m.queue.mu.Lock()
	defer m.queue.mu.Unlock()
	m.queue.read, m.queue.pools, m.queue.stuck = time.Now(), pools, unplaceable
}

func (q *queue) Describe(out chan<- *prometheus.Desc) {
	out <- q.waiting
	out <- q.longest
	out <- q.unplaceable
}

func (q *queue) Collect(out chan<- prometheus.Metric) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if time.Since(q.read) > queueLife {
		return
	}
	gauge := func(description *prometheus.Desc, value float64, labels ...string) {
		if metric, err := prometheus.NewConstMetric(description, prometheus.GaugeValue, value, labels...); err == nil {
			out <- metric
		}
	}
	gauge(q.unplaceable, float64(q.stuck))
	for pool, wait := range q.pools {
		if q.unseen(pool) {
			continue
		}
		gauge(q.waiting, float64(wait.Allocations), pool)
		gauge(q.longest, wait.Longest.Seconds(), pool)
	}
}
