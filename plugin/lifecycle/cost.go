package lifecycle

import (
	"context"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report/metrics"
)

const (
	// sharesEvery is long beside a Status, as the read lists every allocation of the cluster.
	sharesEvery = time.Minute
	sharesLife  = 5 * time.Minute
)

var sharesJob = job{what: "read the allocations, for the share of the cost that they hold"}

// shares is how much of each server was allocated at one moment, by its ID.
type shares struct {
	read     time.Time
	byServer map[string]float64
}

// reportCost sets the pool's gauges of cost. They wait for its names to be resolved, as a size may be only an ID until then.
func (r *Runner) reportCost(pool *plan.Pool) {
	if r.agent.MetricsAddress == "" || !r.policy.Priced() {
		r.shared.Metrics.Cost(r.pool, nil)
		return
	}
	r.startJob(sharesJob, "", func() (time.Duration, error) { return sharesEvery, r.readShares(pool) })
	if len(pool.Offers()) > 0 {
		r.shared.Metrics.Cost(r.pool, r.costBySize(pool, r.shared.shares.Load()))
	}
}

func (r *Runner) readShares(pool *plan.Pool) error {
	ctx, cancel := context.WithTimeout(r.ctx, r.agent.StatusTimeout)
	defer cancel()
	read := &shares{read: time.Now(), byServer: map[string]float64{}}
	if pool.NeedsWork() {
		work, err := r.observer.Work(ctx, pool)
		if err != nil {
			r.shared.shares.Store(nil)
			return err
		}
		pool = pool.WithWork(work, "")
	}
	for _, m := range pool.Members {
		if m.Node != nil {
			read.byServer[m.ID] = plan.AllocatedShare(m.Node, pool.Allocations(m))
		}
	}
	r.shared.shares.Store(read)
	return nil
}

func (r *Runner) costBySize(pool *plan.Pool, allocated *shares) map[string]metrics.SizeCost {
	known := allocated != nil && time.Since(allocated.read) <= sharesLife
	sizes := map[string]metrics.SizeCost{}
	// A listed size shows even with no server, so that an empty pool costs 0 and does not go missing.
	for _, offer := range pool.Offers() {
		_, priced := r.policy.Prices.Of(offer.SizeName)
		sizes[offer.SizeName] = metrics.SizeCost{Priced: priced, AllocatedKnown: known}
	}
	// used is in whole servers' worth.
	used := map[string]float64{}
	for _, m := range pool.Members {
		if known && m.Billed() {
			used[pool.SizeName(m)] += allocated.byServer[m.ID]
		}
	}
	for _, size := range pool.Cost() {
		hourly, unpriced := plan.Cost{size}.Hourly()
		sizes[size.Size] = metrics.SizeCost{
			Priced: size.Priced, Hourly: hourly, Unpriced: unpriced, Allocated: size.Price * used[size.Size], AllocatedKnown: known,
		}
	}
	return sizes
}
