package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// stopped is what one scale-in with stop_first cost.
type stopped struct {
	took     time.Duration
	requests map[sim.Op]int
}

// labStop times 10 → 1 with stop_first, with a real Nomad client in the place of each server. The floor runs beside
// the same clients, and goes through the same tap.
func (b *bench) labStop(ctx context.Context, _ cloudKind) ([]figure, error) {
	rounds := map[bool][]stopped{}
	for round := range b.labRounds {
		for _, byPlugin := range []bool{round%2 == 1, round%2 == 0} {
			result, err := b.stopRound(ctx, byPlugin)
			if errors.Is(err, harness.ErrCannotTap) {
				return nil, skip(err.Error())
			} else if err != nil {
				return nil, err
			}
			rounds[byPlugin] = append(rounds[byPlugin], result)
		}
	}
	floorTimes := timesOf(rounds[false])
	floor, plugin := took("the floor", median(floorTimes)), took("the plugin", median(timesOf(rounds[true])))
	figures := []figure{floor, plugin, versus("  against the floor", plugin, floor).atMost(1.3)}
	if b.labRounds > 1 {
		figures = append(figures, took("  the floor's slowest round less its quickest", slices.Max(floorTimes)-slices.Min(floorTimes)))
	}
	ours := perServer("the plugin's cloud requests a server", rounds[true])
	ours[0] = ours[0].atMost(4)
	return slices.Concat(figures, ours, perServer("the floor's", rounds[false])), nil
}

func timesOf(rounds []stopped) (all []time.Duration) {
	for _, round := range rounds {
		all = append(all, round.took)
	}
	return all
}

// perServer gives the mean of all requests, and then of each kind.
func perServer(name string, rounds []stopped) []figure {
	byKind, servers := map[sim.Op]int{}, float64(len(rounds)*(labBefore-labAfter))
	for _, round := range rounds {
		for op, n := range round.requests {
			byKind[op] += n
		}
	}
	figures := []figure{note(name, decimal, 0)}
	for _, op := range slices.Sorted(maps.Keys(byKind)) {
		figures = append(figures, note("  "+string(op), decimal, float64(byKind[op])/servers))
		figures[0].value += float64(byKind[op])
	}
	figures[0].value /= servers
	return figures
}

// labGuests are the Nomad clients of one round, and its count of requests.
type labGuests struct {
	nomad  *nomadtest.Cluster
	ending sync.WaitGroup

	mu       sync.Mutex
	clients  map[string]*nomadtest.Client // by server ID
	requests map[sim.Op]int
}

// see counts a request, and ends the client of a server that is being stopped.
func (g *labGuests) see(op sim.Op, serverID string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.requests[op]++
	if client := g.clients[serverID]; client != nil && op == sim.OpStop {
		// The cluster's Close ends it again, and reports a failure.
		g.ending.Go(func() { _ = client.Kill() })
	}
}

func (g *labGuests) takeRequests() map[sim.Op]int {
	g.mu.Lock()
	defer g.mu.Unlock()
	requests := g.requests
	g.requests = map[sim.Op]int{}
	return requests
}

func (g *labGuests) join(ctx context.Context, instances []cloud.Instance, class string) error {
	return async.Each(instances, 2, func(_ int, instance cloud.Instance) error {
		client, err := g.nomad.StartClient(ctx, nomadtest.ClientOptions{Name: instance.Name, Class: class, Meta: keys{"instance_id": instance.ID}})
		g.mu.Lock()
		defer g.mu.Unlock()
		g.clients[instance.ID] = client
		return err
	})
}

func (b *bench) stopRound(ctx context.Context, byPlugin bool) (result stopped, err error) {
	guests := &labGuests{clients: map[string]*nomadtest.Client{}, requests: map[sim.Op]int{}}
	defer guests.ending.Wait()
	tap, err := harness.StartTap(harness.OpenStackEnv(os.Environ()), guests.see)
	if err != nil {
		return result, err
	}
	defer tap.Close()
	if guests.nomad, err = nomadtest.Start(ctx, nomadtest.Options{HeartbeatGrace: 30 * time.Second}); err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, guests.nomad.Close()) }()

	pool := "nct-bench-" + uuid.NewString()[:8]
	r := &labRound{policy: with(poolPolicy(labShape(), pool), keys{"stop_first": "true", "node_purge": "true"})}
	if r.client, err = newBareClient(ctx, cloudtest.Subject{Driver: nova.driver, Policy: labShape(), Getenv: tap.Getenv}, pool, labDeletePause); err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, r.clear(ctx, pool)) }()
	if err = r.populate(ctx, guests); err != nil {
		return result, err
	}
	leaving, err := r.client.allBut(ctx, labAfter)
	if err != nil {
		return result, err
	}
	work := func() error { return r.client.remove(ctx, leaving, true) }
	if byPlugin {
		if r.plugin, err = b.launch(ctx, nova, keys{"nomad_address": guests.nomad.Address()}, tap.Env()...); err != nil {
			return result, err
		}
		defer r.plugin.Close()
		if err = r.awaitMarks(ctx); err != nil {
			return result, err
		}
		work = func() error { return r.plugin.scale(r.policy, labAfter) }
	}
	// A new client registers a second time within ten seconds.
	_ = async.Sleep(ctx, 10*time.Second)
	guests.takeRequests()
	if result.took, err = timed(work); err != nil {
		return result, err
	}
	result.requests = guests.takeRequests()
	return result, r.verify(ctx, labAfter)
}

func (r *labRound) populate(ctx context.Context, guests *labGuests) error {
	if err := r.create(ctx, labBefore); err != nil {
		return err
	}
	instances, err := r.client.provider.List(ctx, time.Now())
	if err != nil {
		return err
	}
	return guests.join(ctx, instances, r.policy["node_class"])
}

// awaitMarks lets the plugin write each server's node on it, as it long has when a pool shrinks.
func (r *labRound) awaitMarks(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		notReady := r.plugin.wantReady(r.policy, labBefore)
		instances, err := r.client.provider.List(ctx, time.Now())
		if err == nil && notReady == nil && !slices.ContainsFunc(instances, func(i cloud.Instance) bool { return i.Marks.Node == "" }) {
			return nil
		}
		if err = errors.Join(err, async.Sleep(ctx, 2*time.Second)); err != nil {
			return fmt.Errorf("the plugin has not matched every server to its node: %w", errors.Join(err, notReady))
		}
	}
}
