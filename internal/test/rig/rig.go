// Package rig wires a simulated cloud to a simulated Nomad, with a guest on each machine that joins it. The cases,
// the commands' tests and the benchmarks each embed a Rig. It works on the real clock and under testing/synctest.
package rig

import (
	"maps"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// The usual pool, and the class of its nodes.
const (
	PoolName  = "workers"
	NodeClass = "worker"
)

// Keys is a target block.
type Keys = map[string]string

// With returns a copy of base with more keys.
func With(base, more Keys) Keys {
	merged := maps.Clone(base)
	maps.Copy(merged, more)
	return merged
}

// Options sets up a Rig. Only Network is required.
type Options struct {
	// Network is a sim.InProcess, or a sim.Loopback if the plugin is another process. The rig closes it.
	Network                        sim.Network
	BootTime, StopTime, DeleteTime time.Duration
	// AddTime passes after each Add, so that no two servers are of the same age.
	AddTime time.Duration
	// Guest shapes every guest, before any other shape does.
	Guest Shape
	// PoweredOff is called, with no lock held, when a machine stops running other than ByHand. The node is as it was
	// just before, and its Running holds the work that was cut short.
	PoweredOff func(cloudtest.Machine, nomadsim.Node)
}

// Rig is a cloud, a Nomad and the guests between them.
type Rig struct {
	Cloud cloudtest.Simulator
	Nomad *nomadsim.Sim

	options Options

	mu sync.Mutex
	// These are guarded by mu, since the simulators' goroutines use them.
	guests map[string]*Guest // by machine ID
	shape  Shape
	closed bool
}

// New starts both simulators.
func New(kind Kind, options Options) *Rig {
	r := &Rig{options: options, guests: map[string]*Guest{}}
	r.Nomad = nomadsim.New(options.Network)
	r.Cloud = kind.Simulator(cloudtest.SimOptions{
		Network: options.Network, BootTime: options.BootTime, StopTime: options.StopTime, DeleteTime: options.DeleteTime,
		PowerOn: r.powerOn, PowerOff: r.powerOff,
	})
	return r
}

// Close ends the simulators, and returns each breach of its API that the cloud saw.
func (r *Rig) Close() (violations []string) {
	r.locked(func() {
		r.closed = true
		for _, g := range r.guests {
			g.cancelJoin()
		}
	})
	r.Cloud.Close()
	r.Nomad.Close()
	// This comes last, since it waits for requests, and Nomad holds a blocking query until it is closed.
	if loopback, is := r.options.Network.(*sim.Loopback); is {
		loopback.Close()
	}
	return r.Cloud.Violations()
}

// Config returns a new config of the target, which reaches both simulators.
func (r *Rig) Config() Keys {
	return With(r.Cloud.AgentConfig(), Keys{"nomad_address": r.Nomad.Address()})
}

// Policy returns a new policy for the usual pool.
func (r *Rig) Policy() Keys { return PoolPolicy(r.Cloud.Policy(), PoolName, NodeClass) }

// PoolPolicy adds the keys of a pool to those that describe its servers.
func PoolPolicy(servers Keys, pool, class string) Keys {
	return With(servers, Keys{"pool_name": pool, "name_prefix": "worker-", "node_class": class, "evenly_split_azs": "true"})
}

// Writes returns the requests so far that could change the cloud or Nomad.
func (r *Rig) Writes() []sim.Request {
	return append(r.Cloud.Wire().Writes(), r.Nomad.Wire().Writes()...)
}

// ForgetRequests starts the count of requests afresh.
func (r *Rig) ForgetRequests() {
	r.Cloud.Wire().Reset()
	r.Nomad.Wire().Reset()
}

func (r *Rig) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}
