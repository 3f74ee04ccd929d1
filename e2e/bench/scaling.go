package main

import (
	"context"
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
)

const (
	// briskPause is the floor's rest between listings of a simulator.
	briskPause = 50 * time.Millisecond
	// baselineServers is how many the one-at-a-time baseline handles. The rest are extrapolated.
	baselineServers = 2
)

// change is a pool going from one size to another. A scale-in stops servers first.
type change struct{ from, to int }

func (c change) servers() int { return max(c.from-c.to, c.to-c.from) }

// scaled is what a change cost the plugin.
type scaled struct {
	took     time.Duration
	requests int
	peak     float64
}

func (b *bench) grow(ctx context.Context, kind cloudKind) ([]figure, error) {
	c := change{0, 200}
	figures, usual, err := b.compare(ctx, kind, c, 1.1)
	if err != nil {
		return nil, err
	}
	figures = append(figures, note("requests a server", decimal, float64(usual.requests)/float64(c.servers())).atMost(1.3))
	return b.withTenfold(ctx, kind, figures, "0 → 2,000", c, usual)
}

func (b *bench) shrink(ctx context.Context, kind cloudKind) ([]figure, error) {
	const limit = 1.2
	c := change{200, 20}
	figures, usual, err := b.compare(ctx, kind, c, limit)
	if err != nil {
		return nil, err
	}
	rest, err := b.besideSlowDrain(ctx, kind, c)
	if err != nil {
		return nil, err
	}
	others := took("the other 179, while one drain does not end", rest)
	figures = append(figures, note("requests a server", decimal, float64(usual.requests)/float64(c.servers())),
		others, versus("  against the floor", others, figures[0]).atMost(limit))
	return b.withTenfold(ctx, kind, figures, "2,000 → 200", c, usual)
}

// compare measures the floor, which is its first figure, the baseline and the plugin, each on a cloud of its own.
func (b *bench) compare(ctx context.Context, kind cloudKind, c change, limit float64) (figures []figure, ours scaled, err error) {
	var floor, few time.Duration
	// The baseline only waits, so it disturbs nothing.
	err = async.All(func() (err error) {
		few, err = bare(ctx, kind, change{min(c.from, baselineServers), max(baselineServers-c.from, 0)}, 1)
		return err
	}, func() (err error) {
		if floor, err = bare(ctx, kind, c, c.servers()); err == nil {
			ours, err = b.scale(ctx, kind, c)
		}
		return err
	})
	least, plugin := took("the floor", floor), took("the plugin", ours.took)
	return []figure{
		least, took("one at a time, extrapolated from 2", few*time.Duration(c.servers())/baselineServers),
		plugin, versus("  against the floor", plugin, least).atMost(limit),
	}, ours, err
}

func (b *bench) withTenfold(ctx context.Context, kind cloudKind, figures []figure, name string, c change, usual scaled) ([]figure, error) {
	if !b.tenfold {
		return figures, nil
	}
	large, err := b.scale(ctx, kind, change{10 * c.from, 10 * c.to})
	figures = append(figures, tenfold(took(name, large.took), took("", usual.took))...)
	return append(figures, tenfold(note(name+", peak memory", megabytes, large.peak), note("", megabytes, usual.peak))...), err
}

// bare times the bare client, which handles so many servers at once.
func bare(ctx context.Context, kind cloudKind, c change, atOnce int) (time.Duration, error) {
	w := newWorld(kind, usualPace)
	defer w.close()
	w.seed(poolName, c.from)
	client, err := newBareClient(ctx, cloudtest.Simulated(kind.driver, w.cloud, nil), poolName, briskPause)
	if err != nil {
		return 0, err
	}
	leaving, err := client.allBut(ctx, c.to)
	began := time.Now()
	for done := 0; done < c.servers() && err == nil; done += atOnce {
		if c.to > c.from {
			err = client.create(ctx, atOnce)
		} else {
			err = client.remove(ctx, leaving[done:done+atOnce], true)
		}
	}
	if elapsed := time.Since(began); err == nil {
		return elapsed, w.verify(c.to)
	}
	return 0, err
}

// prepare starts the plugin, and has it see the pool once, as it always has before the agent calls Scale.
func (b *bench) prepare(ctx context.Context, w *world, policy keys, servers int) error {
	if err := w.start(ctx, b, nil); err != nil {
		return err
	}
	return w.settle(ctx, policy, servers)
}

func (b *bench) scale(ctx context.Context, kind cloudKind, c change) (scaled, error) {
	w := newWorld(kind, usualPace)
	defer w.close()
	w.seed(poolName, c.from)
	policy := with(w.policy(poolName), keys{"stop_first": "true"})
	if err := b.prepare(ctx, w, policy, c.from); err != nil {
		return scaled{}, err
	}
	elapsed, err := timed(func() error { return w.plugin.scale(policy, c.to) })
	if err != nil {
		return scaled{}, err
	}
	return scaled{elapsed, w.cloudRequests(), w.plugin.peak()}, w.verify(c.to)
}

// besideSlowDrain times a scale-in until all servers are gone but one, whose service will not stop.
func (b *bench) besideSlowDrain(ctx context.Context, kind cloudKind, c change) (time.Duration, error) {
	w := newWorld(kind, usualPace)
	defer w.close()
	oldest := w.seed(poolName, c.from)[0]
	slow := w.nomad.AddAllocation(nomadsim.AllocationSpec{Job: w.nomad.AddJob(nomadsim.JobSpec{StopTakes: nomadsim.Never}), NodeID: oldest})
	// Empty servers go first, so it is picked only if no other is left.
	for _, staying := range w.cloud.Machines()[c.servers():] {
		w.cloud.SetLabel(staying.ID, cloud.ProtectedMark, "true")
	}
	policy := with(w.policy(poolName), keys{"stop_first": "true"})
	if err := b.prepare(ctx, w, policy, c.from); err != nil {
		return 0, err
	}
	began, ended := time.Now(), make(chan error, 1)
	go func() { ended <- w.plugin.scale(policy, c.to) }()
	for len(w.cloud.Machines()) > c.to+1 && len(ended) == 0 && time.Since(began) < time.Minute {
		time.Sleep(briskPause)
	}
	elapsed := time.Since(began)
	if err := w.verify(c.to + 1); err != nil {
		return 0, fmt.Errorf("beside a slow drain: %w", err)
	}
	if node, _ := w.nomad.Node(oldest); node.Eligible || len(node.Running) == 0 {
		return 0, fmt.Errorf("the slow node is not waiting for its allocation %s", slow)
	}
	return elapsed, nil
}
