package rig

import (
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
)

// JoinTime is how long after power-on an ordinary guest joins.
const JoinTime = 5 * time.Second

// Guest is what runs on a machine. It begins with the machine's host name and address, and the usual class.
type Guest struct {
	nomadsim.NodeSpec
	// It joins After power-on, or Never.
	After time.Duration
	Never bool
	// HangsAtStart keeps its client from coming back after a stop.
	HangsAtStart bool
	// NodeID is empty until it has joined.
	NodeID string

	joining *time.Timer
	// byHand is true while a person changes the machine, which may cut work short.
	byHand bool
}

// Shape changes a guest as its machine first powers on. It runs under the rig's lock.
type Shape = func(cloudtest.Machine, *Guest)

// NeverJoins is the shape of a guest that waits for Join.
func NeverJoins(_ cloudtest.Machine, g *Guest) { g.Never = true }

// GuestsAre shapes the guests of the machines that first power on from now. nil is the ordinary guest.
func (r *Rig) GuestsAre(shape Shape) {
	r.locked(func() { r.shape = shape })
}

// WithGuest runs f on a machine's guest, under the rig's lock. A machine that has never run has none.
func (r *Rig) WithGuest(machineID string, f func(*Guest)) {
	r.locked(func() {
		if g := r.guests[machineID]; g != nil {
			f(g)
		}
	})
}

// Join has a running machine's guest register now, even one that never would, and returns its node's ID.
func (r *Rig) Join(machineID string) (nodeID string) {
	m, exists := r.Machine(machineID)
	r.WithGuest(machineID, func(g *Guest) {
		if exists && g.NodeID == "" && !r.closed && (m.State == cloud.Running || m.State == cloud.Changing) {
			g.NodeID = r.Nomad.AddNode(g.NodeSpec)
		}
		nodeID = g.NodeID
	})
	return nodeID
}

// ByHand runs a person's change to a machine, which the plugin is not to blame for.
func (r *Rig) ByHand(machineID string, change func()) {
	r.WithGuest(machineID, func(g *Guest) { g.byHand = true })
	change()
	r.WithGuest(machineID, func(g *Guest) { g.byHand = false })
}

func (r *Rig) powerOn(m cloudtest.Machine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	g := r.guests[m.ID]
	if g == nil {
		g = r.newGuest(m)
		r.guests[m.ID] = g
	}
	switch {
	case g.NodeID != "" && g.HangsAtStart:
	case g.NodeID != "":
		r.Nomad.Resume(g.NodeID)
	case g.Never || r.closed:
	case g.After == 0:
		g.NodeID = r.Nomad.AddNode(g.NodeSpec)
	default:
		g.joining = time.AfterFunc(g.After, func() { r.Join(m.ID) })
	}
}

func (r *Rig) newGuest(m cloudtest.Machine) *Guest {
	g := &Guest{After: JoinTime, NodeSpec: nomadsim.NodeSpec{Hostname: m.Hostname, Class: NodeClass, Address: m.Address.String()}}
	for _, shape := range []Shape{r.options.Guest, r.shape} {
		if shape != nil {
			shape(m, g)
		}
	}
	return g
}

func (r *Rig) powerOff(m cloudtest.Machine) {
	var node nomadsim.Node
	var byHand bool
	r.WithGuest(m.ID, func(g *Guest) {
		g.cancelJoin()
		// A node that was purged may still have had work.
		node, _ = r.Nomad.Node(g.NodeID)
		node.Running = r.Nomad.ShutDown(g.NodeID)
		byHand = g.byHand
	})
	if !byHand && r.options.PoweredOff != nil {
		r.options.PoweredOff(m, node)
	}
}

func (g *Guest) cancelJoin() {
	if g.joining != nil {
		g.joining.Stop()
	}
}
