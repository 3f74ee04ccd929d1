package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// slow plays an agent with a short interval, from a cold start, against a cloud whose listing outlasts two of them.
func (b *bench) slow(ctx context.Context, kind cloudKind) ([]figure, error) {
	const (
		servers           = 200
		interval, listing = 2 * time.Second, 5 * time.Second
		deadline          = interval * 3 / 4
	)
	w := newWorld(kind, usualPace)
	defer w.close()
	w.seed(poolName, servers)
	w.cloud.Wire().Intercept(func(request sim.Request) (fault sim.Fault) {
		if request.Op == sim.OpList {
			fault.Delay = listing
		}
		return fault
	})
	if err := w.start(ctx, b, nil); err != nil {
		return nil, err
	}
	policy := with(w.policy(poolName), keys{deadlineKey: deadline.String()})
	var answers []time.Duration
	for began := time.Now(); time.Since(began) < time.Minute; {
		asked := time.Now()
		status, err := w.plugin.Status(policy)
		if err != nil {
			return nil, err
		}
		if answers = append(answers, time.Since(asked)); status.Ready && status.Count == servers {
			return []figure{
				took("the first answer, with listings of 5 s", answers[0]).atMost(deadline.Seconds()),
				took("the slowest answer", slices.Max(answers)).atMost(deadline.Seconds()),
				took("until ready, with a call every 2 s", time.Since(began)),
			}, nil
		}
		_ = async.Sleep(ctx, interval-time.Since(asked))
	}
	return nil, errors.New("the pool never became ready")
}

// shared is what one interval of Status calls cost.
type shared struct {
	nodeLists, cloudLists int
	cpu, peak             float64
}

func (b *bench) pools(ctx context.Context, kind cloudKind) ([]figure, error) {
	const pools = 50
	usual, err := b.manyPools(ctx, kind, pools)
	if err != nil {
		return nil, err
	}
	// A listing serves other pools for 5 s, so an interval that is not aligned with that holds three.
	const sharedReads = 3
	listings := pools
	if kind.sharesListings {
		listings = sharedReads
	}
	cpu, peak := note("the plugin's CPU, in each interval", milliseconds, usual.cpu), note("peak memory", megabytes, usual.peak)
	figures := []figure{
		note("Nomad's node listings, for 50 calls over 10 s", count, usual.nodeLists).atMost(sharedReads),
		note("listing requests to the cloud", count, usual.cloudLists).atMost(float64(listings * kind.listing(serversInSmallPool))),
		cpu, peak,
	}
	if !b.tenfold {
		return figures, nil
	}
	large, err := b.manyPools(ctx, kind, 10*pools)
	return slices.Concat(figures,
		tenfold(note("500 pools, CPU", milliseconds, large.cpu), cpu), tenfold(note("500 pools, peak memory", megabytes, large.peak), peak),
	), err
}

const serversInSmallPool = 4

// manyPools settles the pools, and measures one interval in which their calls are evenly staggered.
func (b *bench) manyPools(ctx context.Context, kind cloudKind, pools int) (shared, error) {
	w := newWorld(kind, usualPace)
	defer w.close()
	policies := make([]keys, pools)
	for i := range policies {
		name := fmt.Sprint("pool-", i)
		w.seed(name, serversInSmallPool)
		policies[i] = w.policy(name)
	}
	if err := w.start(ctx, b, nil); err != nil {
		return shared{}, err
	}
	// Each pool's first chores are not what is measured, so they need not be slow.
	w.cloud.Wire().SetLatency(0)
	if err := async.Each(policies, requestCap, func(_ int, policy keys) error { return w.plugin.wantReady(policy, serversInSmallPool) }); err != nil {
		return shared{}, err
	}
	w.awaitQuiet(ctx)
	w.cloud.Wire().SetLatency(usualPace.request)

	cpuBefore := w.plugin.cpu()
	err := async.Each(policies, pools, func(i int, policy keys) error {
		_ = async.Sleep(ctx, usualInterval*time.Duration(i)/time.Duration(pools))
		return w.plugin.wantReady(policy, serversInSmallPool)
	})
	return shared{w.nomadRequests(sim.OpNodes), w.cloudRequests(sim.OpList), w.plugin.cpu() - cpuBefore, w.plugin.peak()}, err
}
