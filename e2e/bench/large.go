package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const (
	allocationsPerNode = 10
	jobCount           = 500
)

// largePool is the life of one process with one busy pool: its first Status, settled ones, and a scale-in.
type largePool struct {
	untilReady, scaleTook time.Duration
	settled, changing     statusCost
	statusPeak, scalePeak float64 // MB
	scaleNomad            int
}

// statusCost is that of one call: the mean CPU in milliseconds, the median time, and the most requests.
type statusCost struct {
	cpu                  float64
	took                 time.Duration
	lists, others, nomad int
}

// large measures a pool once, however many rows ask.
func (b *bench) large(ctx context.Context, kind cloudKind, servers, removed int) (*largePool, error) {
	key := fmt.Sprint(kind.driver.Name, servers, removed)
	if known := b.largePools[key]; known != nil {
		return known, nil
	}
	w := newWorld(kind, pace{request: usualPace.request})
	defer w.close()
	if servers > 1000 {
		// On two cores the simulators then leave requests unanswered for seconds, and those stop counting against the cap.
		w.mayHang = 5 * requestCap
	}
	w.occupy(w.seed(poolName, servers))
	if err := w.start(ctx, b, nil); err != nil {
		return nil, err
	}
	l, policy := &largePool{}, w.policy(poolName)
	var err error
	if l.untilReady, err = timed(func() error { return w.settle(ctx, policy, servers) }); err != nil {
		return nil, err
	}

	if l.settled, err = w.statusCalls(policy, servers, false); err != nil {
		return nil, err
	}
	if l.changing, err = w.statusCalls(policy, servers, true); err != nil {
		return nil, err
	}
	l.statusPeak = w.plugin.peak()

	if l.scaleTook, err = timed(func() error { return w.plugin.scale(policy, servers-removed) }); err != nil {
		return nil, err
	}
	l.scaleNomad, l.scalePeak = w.nomadRequests(), w.plugin.peak()
	b.largePools[key] = l
	return l, w.verify(servers - removed)
}

// statusCalls can change a label on every fiftieth server before each call, so that no reply repeats.
func (w *world) statusCalls(policy keys, servers int, changing bool) (cost statusCost, _ error) {
	calls, machines, cpuBefore := 20, w.cloud.Machines(), w.plugin.cpu()
	if servers != 1000 {
		calls = 4
	}
	var durations []time.Duration
	for call := range calls {
		for i := 0; changing && i < servers; i += 50 {
			w.cloud.SetLabel(machines[i].ID, "call", fmt.Sprint("n", call))
		}
		elapsed, err := timed(func() error { return w.plugin.wantReady(policy, servers) })
		if err != nil {
			return cost, err
		}
		lists := w.cloudRequests(sim.OpList)
		cost.lists, cost.others = max(cost.lists, lists), max(cost.others, w.cloudRequests()-lists)
		cost.nomad, durations = max(cost.nomad, w.nomadRequests()), append(durations, elapsed)
		w.forgetRequests()
	}
	cost.cpu, cost.took = (w.plugin.cpu()-cpuBefore)/float64(len(durations)), median(durations)
	return cost, nil
}

// occupy gives each node its allocations, which stop at once when they are told to.
func (w *world) occupy(nodes []string) {
	jobs := make([]drain.JobKey, jobCount)
	for i := range jobs {
		jobs[i] = w.nomad.AddJob(nomadsim.JobSpec{Resources: drain.Resources{CPU: int64(50 + i%100), MemoryMB: 128}})
	}
	for i, node := range nodes {
		for j := range allocationsPerNode {
			w.nomad.AddAllocation(nomadsim.AllocationSpec{Job: jobs[jobOf(i, j)], NodeID: node})
		}
	}
}

func jobOf(node, allocation int) int { return (node*7 + allocation*13) % jobCount }

// largeFigures gives a row's figures at 1,000 servers, and then those that compare 10,000 with them.
func (b *bench) largeFigures(ctx context.Context, kind cloudKind, usual, growth func(*largePool) []figure) ([]figure, error) {
	small, err := b.large(ctx, kind, 1000, 100)
	if err != nil {
		return nil, err
	}
	figures := usual(small)
	if !b.tenfold {
		return figures, nil
	}
	large, err := b.large(ctx, kind, 10_000, 1000)
	if err != nil {
		return nil, err
	}
	for i, f := range growth(large) {
		figures = append(figures, tenfold(f, growth(small)[i])...)
	}
	return figures, nil
}

func (b *bench) status(ctx context.Context, kind cloudKind) ([]figure, error) {
	return b.largeFigures(ctx, kind, func(l *largePool) []figure {
		return []figure{
			note("listing requests (its pages or zones)", count, l.settled.lists).atMost(float64(kind.listing(1000))),
			note("other requests to the cloud", count, l.settled.others).atMost(0),
			note("requests to Nomad", count, l.settled.nomad).atMost(2),
			note("the plugin's CPU", milliseconds, l.settled.cpu).atMost(50),
			note("the plugin's CPU, when servers have changed", milliseconds, l.changing.cpu),
			took("time to answer", l.settled.took), took("from a cold start until ready and quiet", l.untilReady),
		}
	}, func(l *largePool) []figure {
		return []figure{
			note("10,000 servers, CPU", milliseconds, l.settled.cpu), took("10,000 servers, time to answer", l.settled.took),
			took("10,000 servers, from a cold start", l.untilReady),
		}
	})
}

func (b *bench) choose(ctx context.Context, kind cloudKind) ([]figure, error) {
	small, err := b.large(ctx, kind, 200, 100)
	if err != nil {
		return nil, err
	}
	base := note("requests to Nomad, removing 100 of 200", count, small.scaleNomad)
	return b.largeFigures(ctx, kind, func(l *largePool) []figure {
		ours := note("requests to Nomad, removing 100 of 1,000", count, l.scaleNomad)
		// Drains are polled, so the count varies a little. A request for each node would add over a third.
		return []figure{base, ours, versus("  against 100 of 200", ours, base).atMost(1.1), took("time, with instant deletes", l.scaleTook)}
	}, func(l *largePool) []figure {
		return []figure{note("1,000 of 10,000, requests to Nomad", count, l.scaleNomad), took("1,000 of 10,000, time", l.scaleTook)}
	})
}

func (b *bench) memory(ctx context.Context, kind cloudKind) ([]figure, error) {
	idle, err := b.idleMemory(ctx, kind)
	if err != nil {
		return nil, err
	}
	loaded, err := b.largeFigures(ctx, kind, func(l *largePool) []figure {
		return []figure{
			note("1,000 servers, peak over Status calls", megabytes, l.statusPeak).atMost(64),
			note("1,000 servers, peak while removing 100", megabytes, l.scalePeak).atMost(64),
		}
	}, func(l *largePool) []figure {
		return []figure{
			note("10,000 servers, peak over Status calls", megabytes, l.statusPeak),
			note("10,000 servers, peak while removing 1,000", megabytes, l.scalePeak),
		}
	})
	if err != nil {
		return nil, err
	}
	flat, err := b.cycles(ctx, kind)
	return slices.Concat(idle, loaded, flat), err
}
