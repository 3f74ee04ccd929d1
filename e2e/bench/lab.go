package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const (
	// Each listing slows a real cloud down, so the floor rests between them, and longer for the longer wait.
	labCreatePause, labDeletePause = time.Second, 250 * time.Millisecond

	labGrown, labBefore, labAfter = 20, 10, 1
)

// labRound is one pool on the real cloud, which is grown by one party and then shrunk by the same.
type labRound struct {
	client *bareClient
	nomad  *nomadsim.Sim
	// plugin is nil when the floor is measured.
	plugin *process
	policy keys
}

// lab makes servers in the cloud that OS_* names, and removes them. The floor and the plugin take turns to go first.
func (b *bench) lab(ctx context.Context, _ cloudKind) ([]figure, error) {
	if os.Getenv("OS_AUTH_URL")+os.Getenv("OS_CLOUD") == "" {
		return nil, skip("neither OS_AUTH_URL nor OS_CLOUD names a cloud")
	}
	grown, shrunk := map[bool][]time.Duration{}, map[bool][]time.Duration{}
	for round := range b.labRounds {
		for _, byPlugin := range []bool{round%2 == 1, round%2 == 0} {
			out, in, err := b.labRound(ctx, byPlugin)
			if err != nil {
				return nil, err
			}
			grown[byPlugin], shrunk[byPlugin] = append(grown[byPlugin], out), append(shrunk[byPlugin], in)
		}
	}
	compare := func(name string, by map[bool][]time.Duration, limit float64) []figure {
		floor, plugin := took(name+", the floor", median(by[false])), took(name+", the plugin", median(by[true]))
		figures := []figure{floor, plugin, versus("  against the floor", plugin, floor).atMost(limit)}
		if b.labRounds > 1 {
			figures = append(figures, took("  the floor's slowest round less its quickest", slices.Max(by[false])-slices.Min(by[false])))
		}
		return figures
	}
	return append(compare("0 → 20", grown, 1.1), compare("10 → 1", shrunk, 1.3)...), nil
}

func labShape() keys {
	named := func(variable, otherwise string) string { return cmp.Or(os.Getenv("NCT_TEST_"+variable), otherwise) }
	return keys{"image_name": named("IMAGE", "myimage-v1"), "flavor_name": named("FLAVOR", "t1.small"), "network_name": named("NETWORK", "private")}
}

func (b *bench) labRound(ctx context.Context, byPlugin bool) (grown, shrunk time.Duration, err error) {
	shape := labShape()
	pool, network := "nct-bench-"+uuid.NewString()[:8], &sim.Loopback{}
	defer network.Close()
	r := &labRound{nomad: nomadsim.New(network), policy: poolPolicy(shape, pool)}
	defer r.nomad.Close()
	if r.client, err = newBareClient(ctx, cloudtest.Subject{Driver: nova.driver, Policy: shape, Getenv: os.Getenv}, pool, labDeletePause); err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, r.clear(ctx, pool)) }()
	if byPlugin {
		env := harness.OpenStackEnv(os.Environ())
		if r.plugin, err = b.launch(ctx, nova, keys{"nomad_address": r.nomad.Address()}, env...); err != nil {
			return 0, 0, err
		}
		defer r.plugin.Close()
	}
	if grown, err = r.scale(ctx, 0, labGrown); err != nil {
		return 0, 0, err
	}
	if err = r.trim(ctx, labBefore); err != nil {
		return 0, 0, err
	}
	shrunk, err = r.scale(ctx, labBefore, labAfter)
	return grown, shrunk, err
}

// clear removes the pool, even after an interrupt.
func (r *labRound) clear(ctx context.Context, pool string) error {
	if err := r.trim(context.WithoutCancel(ctx), 0); err != nil {
		return fmt.Errorf("servers of the pool %s may be left: %w", pool, err)
	}
	return nil
}

func (r *labRound) create(ctx context.Context, servers int) error {
	patient := *r.client
	patient.pause = labCreatePause
	return patient.create(ctx, servers)
}

func (r *labRound) trim(ctx context.Context, kept int) error {
	leaving, err := r.client.allBut(ctx, kept)
	if err != nil {
		return err
	}
	return r.client.remove(ctx, leaving, false)
}

// scale times one change, from a cloud at rest.
func (r *labRound) scale(ctx context.Context, from, to int) (time.Duration, error) {
	leaving, err := r.client.allBut(ctx, to)
	work := func() error { return r.client.remove(ctx, leaving, false) }
	switch {
	case err != nil:
	case r.plugin != nil:
		work, err = func() error { return r.plugin.scale(r.policy, to) }, r.join(ctx, from)
	case to > from:
		work = func() error { return r.create(ctx, to-from) }
	}
	if err != nil {
		return 0, err
	}
	_ = async.Sleep(ctx, 4*time.Second)
	elapsed, err := timed(work)
	if err != nil {
		return 0, err
	}
	return elapsed, r.verify(ctx, to)
}

func (r *labRound) verify(ctx context.Context, servers int) error {
	left, err := r.client.allBut(ctx, 0)
	if err == nil && len(left) != servers {
		err = fmt.Errorf("the pool has %d servers, and should have %d", len(left), servers)
	}
	return err
}

// join adds a simulated node for each server, since no guest can reach this Nomad, and has the plugin see them.
func (r *labRound) join(ctx context.Context, servers int) error {
	instances, err := r.client.provider.List(ctx, time.Now())
	if err != nil {
		return err
	}
	for _, instance := range instances {
		r.nomad.AddNode(nomadsim.NodeSpec{Hostname: instance.Name, Class: r.policy["node_class"], Meta: keys{"instance_id": instance.ID}})
	}
	return r.plugin.wantReady(r.policy, servers)
}
