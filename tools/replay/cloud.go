package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/replay"
)

// bootTime runs from the create until the node is ready, and buildTime is the cloud's part of it.
const bootTime, buildTime = 60 * time.Second, 20 * time.Second

// memoryCloud is a cloud of one pool and one zone, in which nothing fails. It is the driver's account, shape, session
// and provider in one. A server is paid for from its create until it is gone.
type memoryCloud struct {
	nomad  *nomadsim.Sim
	policy replay.Policy
	// origin is the trace's time 0.
	origin time.Time

	mu       sync.Mutex
	machines []*machine
	bought   int
	changes  uint64
	// gone holds the leases of the servers that have been deleted.
	gone []replay.Lease
	// cutShort names the allocations that still ran when their server was deleted.
	cutShort []string
}

type machine struct {
	cloud.Instance
	labels map[string]string
	nodeID string
	offer  replay.Offer
}

func (m *machine) node() nomadsim.NodeSpec {
	return nomadsim.NodeSpec{
		Name: m.Name, Class: replay.NodeClass,
		// A trace says nothing of disks, so they must not run out.
		Capacity: drain.Resources{CPU: m.offer.MHz, MemoryMB: m.offer.MB, DiskMB: 1 << 30},
		Attributes: map[string]string{
			"cpu.numcores": fmt.Sprint(m.offer.CPUs()), "cpu.totalcompute": fmt.Sprint(m.offer.MHz),
			"memory.totalbytes": fmt.Sprint(m.offer.MB << 20),
		},
	}
}

func (c *memoryCloud) driver() cloud.Driver {
	return cloud.Driver{
		Name: "replay", MaxUserData: 1 << 16,
		NewAccount: func() cloud.Account { return c }, NewServerSpec: func() cloud.ServerSpec { return c },
	}
}

func (*memoryCloud) FullSizeName(text string) string                            { return text }
func (*memoryCloud) Keys() []setting.Key                                        { return nil }
func (*memoryCloud) Check(cloud.PoolSpec) setting.Problems                      { return nil }
func (*memoryCloud) Credentials(func(string) string) []cloud.Credential         { return nil }
func (*memoryCloud) Login(context.Context) error                                { return nil }
func (c *memoryCloud) Connect(cloud.Options) (cloud.Session, setting.Problems)  { return c, nil }
func (c *memoryCloud) Provider(cloud.PoolSpec, cloud.ServerSpec) cloud.Provider { return c }
func (*memoryCloud) AllPools(context.Context) ([]cloud.Instance, error) {
	return nil, errors.ErrUnsupported
}
func (*memoryCloud) Quotas(context.Context) ([]cloud.Quota, error)        { return nil, nil }
func (*memoryCloud) Attach(context.Context, cloud.Instance) error         { return nil }
func (*memoryCloud) Detach(context.Context, cloud.Instance) (bool, error) { return false, nil }
func (*memoryCloud) Release(context.Context, cloud.Attachment) error      { return nil }

func (*memoryCloud) Attachments(context.Context, string) ([]cloud.Attachment, error) { return nil, nil }

func (*memoryCloud) SetPower(context.Context, cloud.Ref, bool) error {
	return cloud.Errorf(cloud.ErrRefused, "no policy of a replay stops a server")
}

func (c *memoryCloud) Resolve(context.Context) (cloud.Blueprint, error) {
	return c.policy.Blueprint(), nil
}

func (c *memoryCloud) List(context.Context, time.Time) ([]cloud.Instance, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	instances := make([]cloud.Instance, len(c.machines))
	for i, m := range c.machines {
		instances[i] = m.Instance
	}
	return instances, nil
}

func (c *memoryCloud) Get(_ context.Context, ref cloud.Ref) (cloud.Instance, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.find(ref); m != nil {
		return m.Instance, nil
	}
	return cloud.Instance{}, cloud.ErrNotFound
}

func (c *memoryCloud) Create(_ context.Context, launch cloud.Launch) (cloud.Ref, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bought++
	m := &machine{offer: c.policy.Offers[launch.Offer.Rank], labels: launch.Marks.Labels(), Instance: cloud.Instance{
		Ref: cloud.Ref{ID: fmt.Sprintf("server-%06d", c.bought)}, Name: launch.Name, Pool: replay.PoolName, State: cloud.Building,
		Created: time.Now(), Traits: launch.Offer.Traits, Marks: launch.Marks, NeverRan: true,
	}}
	c.machines = append(c.machines, m)
	c.changes++
	c.after(buildTime, func() {
		if m.State == cloud.Building {
			m.State, m.NeverRan = cloud.Running, false
		}
	})
	c.after(bootTime, func() {
		if m.State == cloud.Running {
			m.nodeID = c.nomad.AddNode(m.node())
		}
	})
	return m.Ref, nil
}

func (c *memoryCloud) Mark(_ context.Context, ref cloud.Ref, changes cloud.MarkChanges) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.find(ref)
	if m == nil {
		return cloud.ErrNotFound
	}
	maps.Copy(m.labels, changes)
	maps.DeleteFunc(m.labels, func(_, value string) bool { return value == "" })
	m.Marks = cloud.ParseMarks(m.labels)
	c.changes++
	return nil
}

func (c *memoryCloud) Delete(_ context.Context, ref cloud.Ref) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.find(ref)
	if m == nil || m.State == cloud.Deleting {
		return nil
	}
	m.State = cloud.Deleting
	c.changes++
	for _, a := range c.nomad.PowerOff(m.nodeID) {
		c.cutShort = append(c.cutShort, a.Name)
	}
	c.after(replay.DeleteTime, func() {
		c.machines, c.gone = slices.DeleteFunc(c.machines, func(other *machine) bool { return other == m }), append(c.gone, c.leaseOf(m))
	})
	return nil
}

func (c *memoryCloud) find(ref cloud.Ref) *machine {
	if i := slices.IndexFunc(c.machines, func(m *machine) bool { return m.ID == ref.ID }); i >= 0 {
		return c.machines[i]
	}
	return nil
}

// leaseOf ends now.
func (c *memoryCloud) leaseOf(m *machine) replay.Lease {
	return replay.Lease{Stretch: replay.Stretch{From: m.Created.Sub(c.origin), Until: time.Since(c.origin)}, Offer: m.offer}
}

func (c *memoryCloud) after(delay time.Duration, change func()) {
	time.AfterFunc(delay, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		change()
		c.changes++
	})
}

// state returns the number of servers, and a number that moves on with each change of one.
func (c *memoryCloud) state() (servers int, changes uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.machines), c.changes
}
