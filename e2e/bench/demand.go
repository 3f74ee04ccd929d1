package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// demandInterval is the evaluation interval of the examples.
const demandInterval = 2 * time.Second

// wholeNode is a job of which a node takes one.
var wholeNode = nomadsim.JobSpec{Resources: drain.Resources{MemoryMB: 7000}}

// demandWorld is a world with both of the agent's plugins running.
type demandWorld struct {
	*world
	apm *demandAPM
}

func (b *bench) newDemandWorld(ctx context.Context, kind cloudKind, p pace) (_ demandWorld, err error) {
	w := demandWorld{world: newWorld(kind, p)}
	if err = w.start(ctx, b, nil); err == nil {
		w.apm, err = b.launchAPM(ctx)
	}
	if err != nil {
		w.world.close()
	}
	return w, err
}

func (w demandWorld) close() {
	w.apm.client.Kill()
	w.world.close()
}

func (w demandWorld) demandPolicy(pool string) keys {
	return with(w.policy(pool), keys{"size_by_demand": "true", deadlineKey: (demandInterval * 3 / 4).String()})
}

// wantAnswer is the first half of the agent's tick: Status, and then the query.
func (w demandWorld) wantAnswer(policy keys, servers, wanted int) error {
	if err := w.plugin.wantReady(policy, servers); err != nil {
		return err
	}
	answer, err := w.apm.count(policy["pool_name"])
	if err == nil && answer != wanted {
		return fmt.Errorf("the query gives %d, and should give %d", answer, wanted)
	}
	return err
}

// react blocks a job at the worst moment, just after a query, and plays the agent's next tick.
func (b *bench) react(ctx context.Context, kind cloudKind) ([]figure, error) {
	const servers, burst, rounds = 20, 5, 5
	var waits []time.Duration
	for range rounds {
		elapsed, err := b.reactOnce(ctx, kind, servers, burst)
		if err != nil {
			return nil, err
		}
		waits = append(waits, elapsed)
	}
	return []figure{
		took("the slowest of 5, with a tick every 2 s", slices.Max(waits)).atMost((demandInterval + time.Second).Seconds()),
		took("the median", median(waits)),
	}, nil
}

func (b *bench) reactOnce(ctx context.Context, kind cloudKind, servers, burst int) (time.Duration, error) {
	w, err := b.newDemandWorld(ctx, kind, usualPace)
	if err != nil {
		return 0, err
	}
	defer w.close()
	w.seed(poolName, servers)
	w.nomad.Submit(wholeNode, servers, 0)
	policy := w.demandPolicy(poolName)
	if err := w.settle(ctx, policy, servers); err != nil {
		return 0, err
	}
	created := w.firstCreate()
	tick := time.Now()
	if err := w.wantAnswer(policy, servers, servers); err != nil {
		return 0, err
	}
	w.nomad.Submit(wholeNode, burst, 0)
	blocked := time.Now()
	_ = async.Sleep(ctx, demandInterval-time.Since(tick))
	if err := w.wantAnswer(policy, servers, servers+burst); err != nil {
		return 0, err
	}
	if err := w.plugin.scale(policy, servers+burst); err != nil {
		return 0, err
	}
	if creates := w.cloudRequests(sim.OpCreate); creates != burst {
		return 0, fmt.Errorf("%d servers were created, and %d should be", creates, burst)
	}
	return (<-created).Sub(blocked), nil
}

// settledDemand counts the requests to Nomad of busy pools in which nothing changes, with size_by_demand and without.
func (b *bench) settledDemand(ctx context.Context, kind cloudKind) (figures []figure, _ error) {
	for _, c := range []struct {
		name  string
		pools int
		apart time.Duration
	}{{"one pool", 1, 0}, {"ten pools that tick together", 10, 0}, {"ten pools, evenly staggered", 10, demandInterval / 10}} {
		var sized float64
		plain, err := b.requestsATick(ctx, kind, c.pools, c.apart, false)
		if err == nil {
			sized, err = b.requestsATick(ctx, kind, c.pools, c.apart, true)
		}
		if err != nil {
			return nil, err
		}
		figures = append(figures, note(c.name+", requests to Nomad", decimal, sized), note("  more than without size_by_demand", decimal, sized-plain).atMost(1))
	}
	return figures, nil
}

func (b *bench) requestsATick(ctx context.Context, kind cloudKind, pools int, apart time.Duration, byDemand bool) (float64, error) {
	const ticks = 3
	w, err := b.newDemandWorld(ctx, kind, pace{})
	if err != nil {
		return 0, err
	}
	defer w.close()
	policies := make([]keys, pools)
	for i := range policies {
		name := fmt.Sprint("pool-", i)
		w.seed(name, serversInSmallPool)
		policies[i] = with(w.demandPolicy(name), keys{"size_by_demand": fmt.Sprint(byDemand)})
	}
	w.nomad.Submit(wholeNode, pools*serversInSmallPool, 0)
	tick := func(_ int, policy keys) error {
		if byDemand {
			return w.wantAnswer(policy, serversInSmallPool, serversInSmallPool)
		}
		return w.plugin.wantReady(policy, serversInSmallPool)
	}
	if err := async.Each(policies, 1, func(i int, policy keys) error {
		return errors.Join(w.plugin.wantReady(policy, serversInSmallPool), tick(i, policy))
	}); err != nil {
		return 0, err
	}
	w.awaitQuiet(ctx)
	// The first round brings the shared reads into step, and is not counted.
	began := time.Now()
	for round := range 1 + ticks {
		if round == 1 {
			w.forgetRequests()
		}
		if err := async.Each(policies, pools, func(i int, policy keys) error {
			_ = async.Sleep(ctx, time.Until(began.Add(time.Duration(round)*demandInterval+time.Duration(i)*apart)))
			return tick(i, policy)
		}); err != nil {
			return 0, err
		}
	}
	return float64(w.nomadRequests()) / ticks, nil
}
