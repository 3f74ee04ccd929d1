package replay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const (
	// DeleteTime runs from a delete until the server is gone, and no longer paid for.
	DeleteTime = 5 * time.Second
	// migrationDelay is how long Nomad's drainer takes to begin.
	migrationDelay = time.Second
	// placingTime is how long a drain waits for a replica that has no room.
	placingTime = time.Minute
)

var errKept = errors.New("the server stays")

// fleet is the cloud's part of the model.
type fleet struct {
	servers []*server
	// nodes is nil once one has changed. Each listing is a new slice, as a merge keeps the last.
	nodes  []*drain.Node
	leases []Lease
	bought int
}

type server struct {
	cloud.Instance
	offer Offer
	// node is nil until it has joined. A change makes a new one, as a merge goes by the pointer.
	node *drain.Node
	used Size
	// allocations is in the order of the scheduler's listing for its node.
	allocations []*allocation
	placements  []state.Placement

	// removal is nil unless it is leaving. moving holds the replicas that have left it, and are not healthy yet.
	removal *state.Progress
	moving  []*allocation
}

func (s *server) open() bool { return s.node != nil && s.node.Eligible }

func (s *server) takes(size Size) bool { return s.open() && s.offer.Holds(s.used.plus(size)) }

func (m *model) serverOf(id string) *server {
	return m.servers[slices.IndexFunc(m.servers, func(s *server) bool { return s.ID == id })]
}

func (m *model) changeNode(s *server, change func(*drain.Node)) {
	s.node, m.nodes = new(*s.node), nil
	change(s.node)
	m.changed()
}

// apply does at once what package lifecycle does step by step.
func (m *model) apply(pool *state.Pool, plan state.Plan, begun []state.Removal) {
	for _, s := range plan.TakeBack {
		m.giveBack(m.serverOf(s.ID))
	}
	for _, s := range plan.Unpair {
		marks := &m.serverOf(s.ID).Marks
		marks.Replaces, marks.Trade = "", cloud.Trade{}
		m.changed()
	}
	for _, removal := range begun {
		m.remove(removal)
	}
	// A plan that takes drains back is made again before it launches.
	if len(plan.TakeBack) == 0 {
		for _, launch := range plan.Launch {
			m.launch(launch, pool.Revision())
		}
	}
}

func (m *model) launch(launch state.Launch, revision string) {
	m.bought++
	id := fmt.Sprintf("server-%06d", m.bought)
	s := &server{offer: m.policy.Offers[launch.Offer.Rank], Instance: cloud.Instance{
		Ref: cloud.Ref{ID: id}, Name: id, Pool: m.Policy.Pool.Name, State: cloud.Running, Created: m.clock(),
		Traits: launch.Offer.Traits, Marks: cloud.Marks{Launch: id, Replaces: launch.ReplacesID(), Trade: launch.Trade},
	}}
	if s.Marks.Succeeds() {
		s.Marks.Revision = revision
	}
	m.servers = append(m.servers, s)
	m.memory.Created(s.Ref, m.clock())
	// No other pool bids for the money, so what the plan has counted stands.
	m.store.Reserve(m.Policy, cloud.Launch{Offer: launch.Offer, Marks: s.Marks}).Created(id)
	m.changed()
	m.after(m.policy.Boot, func() {
		if s.State == cloud.Running {
			m.join(s)
		}
	})
}

func (m *model) join(s *server) {
	filter := m.Policy.Filter
	s.node = &drain.Node{
		ID: s.ID, Name: s.Name, Class: filter.NodeClass(), Datacenter: cmp.Or(filter.Datacenter, "dc1"), NodePool: cmp.Or(filter.NodePool, "default"),
		Meta: drain.NewProperties(m.Policy.NodeMeta.Set), CreateIndex: uint64(m.clock().UnixNano()),
		Status: drain.Ready, StatusSince: m.clock(), FirstSeen: m.clock(), Eligible: true,
		// A trace says nothing of disks, so they must not run out.
		Capacity: drain.Resources{CPU: s.offer.MHz, MemoryMB: s.offer.MB, DiskMB: 1 << 30}, Devices: s.offer.devices(),
	}
	s.Marks.Node, m.nodes = s.node.ID, nil
	m.hurry() // its boot is being timed, and work may still wait
	m.offer(s)
}

func (m *model) remove(removal state.Removal) {
	s := m.serverOf(removal.ID)
	s.removal = removal.Progress
	s.removal.Advance(state.Draining)
	if s.node == nil {
		m.delete(s)
		return
	}
	claim := state.ClaimFor(removal, m.Policy.Pool.Name)
	m.changeNode(s, func(n *drain.Node) {
		n.Eligible, n.LastDrain = false, &drain.Drain{Status: drain.DrainRunning, Started: m.clock(), Updated: m.clock(), Claim: &claim}
	})
	if len(s.allocations) > 0 {
		m.after(migrationDelay, m.advanceDrains)
	}
	m.advanceDrain(s)
}

func (m *model) advanceDrains() {
	for _, s := range m.servers {
		if s.removal != nil && s.State == cloud.Running {
			m.advanceDrain(s)
		}
	}
}

// advanceDrain moves one replica of each service at a time, closes a node that has only batch work, and deletes an empty one.
func (m *model) advanceDrain(s *server) {
	isService := func(a *allocation) bool { return !a.batch }
	if m.clock().Sub(s.node.LastDrain.Started) >= migrationDelay {
		for _, a := range lists.Filter(s.allocations, isService) {
			if a.healthy >= a.count {
				m.move(a)
			}
		}
	}
	switch {
	case len(s.moving) > 0 || slices.ContainsFunc(s.allocations, isService):
	case len(s.allocations) == 0:
		m.delete(s)
	case !s.node.LastDrain.Cordoned:
		s.removal.BeginWaiting()
		m.changeNode(s, func(n *drain.Node) {
			n.LastDrain = new(*n.LastDrain)
			n.LastDrain.Cordoned = true
		})
	}
}

func (m *model) move(a *allocation) {
	s := a.server
	m.takeOff(a)
	a.left, s.moving = s, append(s.moving, a)
	m.block(a)
	m.evaluateGroup(a.group)
	m.roomWasTaken()
	if a.server != nil {
		return
	}
	m.after(placingTime, func() {
		if a.server == nil && a.left == s {
			m.memory.Spare(s.ID, "Nomad has found no room for its work", m.clock())
			m.giveBack(s)
		}
	})
}

func (m *model) giveBack(s *server) {
	for len(s.moving) > 0 {
		s.moving[0].settle()
	}
	s.removal = nil
	m.memory.EndRemoval(s.ID, errKept, m.clock())
	m.changeNode(s, func(n *drain.Node) { n.Eligible, n.LastDrain = true, nil })
	m.offer(s)
}

func (m *model) delete(s *server) {
	s.removal.Advance(state.Irrevocable)
	s.State = cloud.Deleting
	m.changed()
	m.after(DeleteTime, func() {
		m.servers, m.nodes = slices.DeleteFunc(m.servers, func(other *server) bool { return other == s }), nil
		delete(m.running, s.ID)
		m.endLease(s)
		m.memory.ConfirmGone(s.ID)
		m.memory.EndRemoval(s.ID, nil, m.clock())
		m.changed()
	})
}

func (m *model) endLease(s *server) {
	m.leases = append(m.leases, Lease{Stretch{s.Created.Sub(m.trace.Origin), m.now}, s.offer})
}
