package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// censusLife is how long a pool's figures outlive its last look.
const censusLife = time.Hour

// Group is the servers of a pool that share a zone and a phase.
type Group struct{ Zone, Phase string }

// census swaps a pool's gauges whole, so that a scrape never sees half of them.
type census struct {
	description *prometheus.Desc
	unseen      func(pool string) bool
	mu          sync.Mutex
	pools       map[string]headcount
}

type headcount struct {
	taken  time.Time
	groups map[Group]int
}

func newCensus() *census {
	return &census{
		description: prometheus.NewDesc(namespace+"_servers", "Servers in the cloud.", []string{"pool", "zone", "phase"}, nil),
		pools:       map[string]headcount{},
	}
}

// Servers replaces what is known of a pool's servers.
func (m *Metrics) Servers(pool string, groups map[Group]int) {
	m.servers.mu.Lock()
	defer m.servers.mu.Unlock()
	m.servers.pools[pool] = headcount{time.Now(), groups}
}

func (c *census) Describe(out chan<- *prometheus.Desc) { out <- c.description }

func (c *census) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for pool, count := range c.pools {
		if time.Since(count.taken) > censusLife {
			delete(c.pools, pool)
			continue
		}
		if c.unseen(pool) {
			continue
		}
		for group, n := range count.groups {
			if metric, err := prometheus.NewConstMetric(c.description, prometheus.GaugeValue, float64(n), pool, group.Zone, group.Phase); err == nil {
				out <- metric
			}
		}
	}
}
