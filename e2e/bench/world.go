package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/exoscale"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/openstack"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const (
	poolName = "workers"
	// requestCap is the default of api_concurrency, and of the HTTP layer that the floor uses.
	requestCap = 16
	// deadlineKey is where the agent says how long it waits for Status. The client enforces it.
	deadlineKey = "_nomad_autoscaler_grpc_timeout"
	// usualInterval and usualDeadline are the agent's defaults.
	usualInterval = 10 * time.Second
	usualDeadline = usualInterval * 3 / 4
)

// keys is a target block.
type keys = map[string]string

func with(base, more keys) keys {
	merged := maps.Clone(base)
	maps.Copy(merged, more)
	return merged
}

// cloudKind is a driver with its simulator.
type cloudKind struct {
	driver    cloud.Driver
	simulator func(cloudtest.SimOptions) cloudtest.Simulator
	// listing is the number of requests in one listing of a pool.
	listing func(servers int) int
	// sharesListings is true if one listing shows every pool.
	sharesListings bool
}

var (
	nova = cloudKind{
		driver: openstack.Driver(), simulator: func(o cloudtest.SimOptions) cloudtest.Simulator { return novasim.New(o) },
		// A full page always has a link to the next.
		listing: func(servers int) int { return servers/1000 + 1 },
	}
	exo = cloudKind{
		driver: exoscale.Driver(), simulator: func(o cloudtest.SimOptions) cloudtest.Simulator { return exosim.New(o) },
		listing: func(int) int { return 3 }, sharesListings: true,
	}
	bothClouds = []cloudKind{nova, exo}
)

// pace is how long a simulated cloud takes over a request, and over a boot, stop or delete.
type pace struct{ request, change time.Duration }

var usualPace = pace{50 * time.Millisecond, 5 * time.Second}

// world is a simulated cloud whose machines join a simulated Nomad as soon as they run.
type world struct {
	kind    cloudKind
	network sim.Loopback
	cloud   cloudtest.Simulator
	nomad   *nomadsim.Sim
	plugin  *process

	mu       sync.Mutex
	nodes    map[string]string // by machine ID
	cutShort int
}

func newWorld(kind cloudKind, p pace) *world {
	w := &world{kind: kind, nodes: map[string]string{}}
	w.nomad = nomadsim.New(&w.network)
	w.cloud = kind.simulator(cloudtest.SimOptions{
		Network: &w.network, BootTime: p.change, StopTime: p.change, DeleteTime: p.change, PowerOn: w.powerOn, PowerOff: w.powerOff,
	})
	w.cloud.Wire().SetLatency(p.request)
	for _, quota := range w.cloud.Quotas() {
		w.cloud.SetQuota(quota, -1)
	}
	return w
}

func (w *world) powerOn(m cloudtest.Machine) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.nodes[m.ID] = w.nomad.AddNode(nomadsim.NodeSpec{Hostname: m.Hostname, Class: m.Pool, Address: m.Address.String()})
}

func (w *world) powerOff(m cloudtest.Machine) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cutShort += len(w.nomad.PowerOff(w.nodes[m.ID]))
}

// seed adds servers that have joined and are marked so, going round the zones, and returns their nodes' IDs.
func (w *world) seed(pool string, servers int) (nodes []string) {
	zones := w.cloud.Zones()
	for i := range servers {
		m := w.cloud.AddMachine(cloudtest.Machine{Name: fmt.Sprintf("%s-%013d", pool, i), Pool: pool, Zone: zones[i%len(zones)]})
		w.mu.Lock()
		nodes = append(nodes, w.nodes[m.ID])
		w.mu.Unlock()
		for key, value := range (cloud.Marks{Launch: m.ID, Zone: m.Zone, Node: nodes[i], Cluster: w.nomad.ServerID()}).Labels() {
			w.cloud.SetLabel(m.ID, key, value)
		}
	}
	return nodes
}

func (w *world) policy(pool string) keys { return poolPolicy(w.cloud.Policy(), pool) }

// poolPolicy gives each pool a node class of the same name.
func poolPolicy(shape keys, pool string) keys {
	return with(shape, keys{
		"pool_name": pool, "name_prefix": "worker-", "node_class": pool, "evenly_split_azs": "true", deadlineKey: usualDeadline.String(),
	})
}

// start launches the plugin, with any further keys in its config.
func (w *world) start(ctx context.Context, b *bench, config keys) (err error) {
	w.plugin, err = b.launch(ctx, w.kind, with(with(w.cloud.AgentConfig(), keys{"nomad_address": w.nomad.Address()}), config))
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

func (w *world) forgetRequests() {
	w.cloud.Wire().Reset()
	w.nomad.Wire().Reset()
}

func (w *world) cloudRequests(ops ...sim.Op) int { return len(w.cloud.Wire().Requests(ops...)) }

func (w *world) nomadRequests(ops ...sim.Op) int { return len(w.nomad.Wire().Requests(ops...)) }

// verify fails unless the work was really done, and done within the rules.
func (w *world) verify(servers int) error {
	machines := w.cloud.Machines()
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case len(machines) != servers || slices.ContainsFunc(machines, func(m cloudtest.Machine) bool { return m.State != cloud.Running }):
		return fmt.Errorf("the cloud has %d machines, and should have %d, all running", len(machines), servers)
	case w.cutShort > 0:
		return fmt.Errorf("%d allocations were cut short", w.cutShort)
	case w.cloud.Wire().Peak() > requestCap:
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
	w.nomad.Close()
	w.network.Close()
	w.cloud.Close()
}
