package rig

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
)

// Server is a machine with its node, if it has joined.
type Server struct {
	cloudtest.Machine
	NodeID string
}

// Add makes a machine by hand, whose guest joins at once unless shaped otherwise. As with a server of os-nova, its
// only mark is its pool's.
func (r *Rig) Add(m cloudtest.Machine, shapes ...Shape) Server {
	var usual Shape
	r.locked(func() {
		usual = r.shape
		m.Name = cmp.Or(m.Name, fmt.Sprintf("old-%d", len(r.guests)+1))
	})
	r.GuestsAre(func(m cloudtest.Machine, g *Guest) {
		g.After = 0
		for _, shape := range shapes {
			shape(m, g)
		}
	})
	made := r.Cloud.AddMachine(m)
	r.GuestsAre(usual)
	time.Sleep(r.options.AddTime)
	return r.ServerOf(made)
}

// Seed adds n machines to a pool, going round the zones. name may be nil.
func (r *Rig) Seed(pool string, n int, name func(i int) string, shapes ...Shape) []Server {
	servers, zones := make([]Server, n), r.Cloud.Zones()
	for i := range servers {
		m := cloudtest.Machine{Pool: pool, Zone: zones[i%len(zones)]}
		if name != nil {
			m.Name = name(i)
		}
		servers[i] = r.Add(m, shapes...)
	}
	return servers
}

// AddRoom adds a node outside every pool, to which any service can move.
func (r *Rig) AddRoom() (nodeID string) {
	return r.Nomad.AddNode(nomadsim.NodeSpec{Name: "elsewhere", Class: "other"})
}

// Machine returns the machine as it is now.
func (r *Rig) Machine(id string) (_ cloudtest.Machine, exists bool) {
	all := r.Cloud.Machines()
	if i := slices.IndexFunc(all, func(m cloudtest.Machine) bool { return m.ID == id }); i >= 0 {
		return all[i], true
	}
	return cloudtest.Machine{}, false
}

// ServerOf returns the machine with its node.
func (r *Rig) ServerOf(m cloudtest.Machine) Server {
	s := Server{Machine: m}
	r.WithGuest(m.ID, func(g *Guest) { s.NodeID = g.NodeID })
	return s
}

// Servers returns a pool's, oldest first.
func (r *Rig) Servers(pool string) (servers []Server) {
	for _, m := range r.Cloud.Machines() {
		if m.Pool == pool {
			servers = append(servers, r.ServerOf(m))
		}
	}
	return servers
}
