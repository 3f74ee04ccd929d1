package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/rig"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const (
	poolName = rig.PoolName
	// requestCap is the default of api_concurrency, and of the HTTP layer that the floor uses.
	requestCap = 16
	// deadlineKey is where the agent says how long it waits for Status. The client enforces it.
	deadlineKey = "_nomad_autoscaler_grpc_timeout"
	// usualInterval and usualDeadline are the agent's defaults.
	usualInterval = 10 * time.Second
	usualDeadline = usualInterval * 3 / 4
)

// keys is a target block.
type keys = rig.Keys

var with = rig.With

// cloudKind is a kind of cloud, with what its listings cost.
type cloudKind struct {
	rig.Kind
	driver cloud.Driver
	// listing is the number of requests in one listing of a pool.
	listing func(servers int) int
	// sharesListings is true if one listing shows every pool.
	sharesListings bool
}

var (
	nova = cloudKind{
		Kind: rig.Nova, driver: rig.Nova.Driver(),
		// A full page always has a link to the next.
		listing: func(servers int) int { return servers/1000 + 1 },
	}
	exo = cloudKind{
		Kind: rig.Exoscale, driver: rig.Exoscale.Driver(),
		listing: func(int) int { return 3 }, sharesListings: true,
	}
	bothClouds = []cloudKind{nova, exo}
)

// pace is how long a simulated cloud takes over a request, and over a boot, stop or delete.
type pace struct{ request, change time.Duration }

var usualPace = pace{50 * time.Millisecond, 5 * time.Second}

// world is a simulated cloud whose machines join a simulated Nomad as soon as they run.
type world struct {
	*rig.Rig
	kind   cloudKind
	cloud  cloudtest.Simulator
	nomad  *nomadsim.Sim
	plugin *process
	// cutShort counts the allocations that still ran when their machine stopped.
	cutShort atomic.Int64
	// mayHang is how many requests may be in flight beyond the cap, as they may once they hang.
	mayHang int
}

func newWorld(kind cloudKind, p pace) *world {
	w := &world{kind: kind}
	w.Rig = rig.New(kind.Kind, rig.Options{
		Network: &sim.Loopback{}, BootTime: p.change, StopTime: p.change, DeleteTime: p.change,
		Guest:      func(m cloudtest.Machine, g *rig.Guest) { g.Class, g.After = m.Pool, 0 },
		PoweredOff: func(_ cloudtest.Machine, node nomadsim.Node) { w.cutShort.Add(int64(len(node.Running))) },
	})
	w.cloud, w.nomad = w.Cloud, w.Nomad
	w.cloud.Wire().SetLatency(p.request)
	for _, quota := range w.cloud.Quotas() {
		w.cloud.SetQuota(quota, -1)
	}
	return w
}

// seed adds servers that have joined and are marked so, going round the zones, and returns their nodes' IDs.
func (w *world) seed(pool string, servers int) (nodes []string) {
	for _, s := range w.Seed(pool, servers, func(i int) string { return fmt.Sprintf("%s-%013d", pool, i) }) {
		nodes = append(nodes, s.NodeID)
		for key, value := range (cloud.Marks{Launch: s.ID, Zone: s.Zone, Node: s.NodeID, Cluster: w.nomad.ServerID()}).Labels() {
			w.cloud.SetLabel(s.ID, key, value)
		}
	}
	return nodes
}

func (w *world) policy(pool string) keys { return poolPolicy(w.cloud.Policy(), pool) }

// poolPolicy gives each pool a node class of the same name.
func poolPolicy(shape keys, pool string) keys {
	return with(rig.PoolPolicy(shape, pool, pool), keys{deadlineKey: usualDeadline.String()})
}

// start launches the plugin, with any further keys in its config.
func (w *world) start(ctx context.Context, b *bench, config keys) (err error) {
	w.plugin, err = b.launch(ctx, w.kind, with(w.Config(), config))
	return err
}

// settle calls Status until the pool is ready, lets the worker's first chores end, and forgets the requests so far.
func (w *world) settle(ctx context.Context, policy keys, servers int) error {
	err := w.plugin.wantReady(policy, servers)
	for began := time.Now(); err != nil; err = w.plugin.wantReady(policy, servers) {
		if async.Sleep(ctx, 100*time.Millisecond) != nil || time.Since(began) > 2*time.Minute {
			return err
		}
	}
	w.awaitQuiet(ctx)
	return nil
}

func (w *world) awaitQuiet(ctx context.Context) {
	for busy := true; busy && ctx.Err() == nil; busy = w.cloudRequests()+w.nomadRequests() > 0 {
		w.forgetRequests()
		_ = async.Sleep(ctx, 300*time.Millisecond)
	}
}

func (w *world) forgetRequests() { w.ForgetRequests() }

func (w *world) cloudRequests(ops ...sim.Op) int { return len(w.cloud.Wire().Requests(ops...)) }

func (w *world) nomadRequests(ops ...sim.Op) int { return len(w.nomad.Wire().Requests(ops...)) }

// verify fails unless the work was really done, and done within the rules.
func (w *world) verify(servers int) error {
	machines := w.cloud.Machines()
	switch {
	case len(machines) != servers || slices.ContainsFunc(machines, func(m cloudtest.Machine) bool { return m.State != cloud.Running }):
		return fmt.Errorf("the cloud has %d machines, and should have %d, all running", len(machines), servers)
	case w.cutShort.Load() > 0:
		return fmt.Errorf("%d allocations were cut short", w.cutShort.Load())
	case w.cloud.Wire().Peak() > requestCap+w.mayHang:
		return fmt.Errorf("%d requests were in flight at once", w.cloud.Wire().Peak())
	case len(w.cloud.Violations()) > 0:
		return errors.New(strings.Join(w.cloud.Violations(), "\n"))
	}
	return nil
}

func (w *world) close() {
	if w.plugin != nil {
		w.plugin.Close()
	}
	w.Close()
}
