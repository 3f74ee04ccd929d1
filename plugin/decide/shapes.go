package decide

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const (
	// shapeLife is how long a node that has gone is taken for proof of what a new one will lack.
	shapeLife = 12 * time.Hour
	// shapesOfAnOffer is two, since what one node alone shows may have been set by hand.
	shapesOfAnOffer = 2
	// anyUUID gives the name that every shape's node has.
	anyUUID = "0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d"
)

// shapesOf returns the best guides to a new node of each size and zone, from the serving nodes and from earlier ones.
func shapesOf(p *state.Pool) []state.Shape {
	revision := p.Revision()
	if revision == "" && len(p.Shapes) > 0 {
		return p.Shapes // nothing can be compared until the policy's names resolve
	}
	best, live := map[state.Place][]state.Shape{}, map[string]*state.Server{}
	for _, s := range p.Servers {
		// One that has drifted may lack just what the new image or template was made for.
		if s.Phase == state.Serving && len(s.Drift) == 0 {
			live[s.Node.ID] = s
			offerShape(best, state.Shape{Revision: revision, Size: p.ListedSize(s), Zone: s.HomeZone(), Node: s.Node, Young: p.Declared.IsYoung(s.Node, p.Now), Seen: p.Now})
		}
	}
	earlier := map[string]*drain.Node{}
	for _, shape := range p.Shapes {
		if shape.Revision != revision || shape.Node.ID != "" && earlier[shape.Node.ID] != nil {
			continue
		}
		if earlier[shape.Node.ID] = shape.Node; live[shape.Node.ID] == nil {
			shape.Stale = p.Now.Sub(shape.Seen) > shapeLife
			offerShape(best, shape)
		}
	}
	shapes := slices.Concat(slices.Collect(maps.Values(best))...)
	for i := range shapes {
		if shape, s := &shapes[i], live[shapes[i].Node.ID]; s != nil {
			shape.Node, shape.Overhead = anonymous(p, s), systemJobs(p.Allocations(s))
			keepHealthy(shape.Node, earlier[s.Node.ID])
		}
	}
	slices.SortFunc(shapes, func(a, b state.Shape) int {
		return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Zone, b.Zone), betterGuide(a, b))
	})
	return shapes
}

// offerShape keeps the shape if it is among the best of its size and zone. A stale one gives way to any that shows lack.
func offerShape(best map[state.Place][]state.Shape, shape state.Shape) {
	place := state.Place{Size: shape.Size, Zone: shape.Zone}
	shapes := append(best[place], shape)
	slices.SortFunc(shapes, betterGuide)
	if shapes[0].ShowsLack() {
		shapes = slices.DeleteFunc(shapes, func(s state.Shape) bool { return s.Stale })
	}
	best[place] = shapes[:min(len(shapes), shapesOfAnOffer)]
}

// betterGuide puts first a node that was ready, and then the newest, which people have had least time to change.
func betterGuide(a, b state.Shape) int {
	weakness := func(s state.Shape) int {
		switch {
		case s.Stale:
			return 2
		case s.Young:
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(weakness(a), weakness(b)), b.Node.FirstSeen.Compare(a.Node.FirstSeen), cmp.Compare(a.Node.ID, b.Node.ID))
}

// keepHealthy gives a node back the drivers and devices that it has lost, since a new one will have them.
func keepHealthy(node, before *drain.Node) {
	if before == nil {
		return
	}
	count := func(devices []drain.Device) (n int) {
		for _, device := range devices {
			n += device.Count
		}
		return n
	}
	if len(before.Drivers) > len(node.Drivers) {
		node.Drivers, node.Attributes = before.Drivers, before.Attributes
	}
	if count(before.Devices) > count(node.Devices) {
		node.Devices = before.Devices
	}
}

// systemJobs keeps only what they take, so that a shape stays the same from node to node.
func systemJobs(allocations []drain.Allocation) (system []drain.Allocation) {
	for _, a := range allocations {
		if a.System && !a.Stopping {
			system = append(system, drain.Allocation{Job: a.Job, System: true, Pinned: true, Resources: a.Resources, Ports: a.Ports, Devices: a.Devices})
		}
	}
	slices.SortStableFunc(system, func(a, b drain.Allocation) int { return cmp.Compare(a.Job.ID, b.Job.ID) })
	return system
}

// anonymous returns the server's node as that of any server of its size and zone would be.
func anonymous(p *state.Pool, s *state.Server) *drain.Node {
	n, name := s.Node, p.Policy.Pool.InstanceName(anyUUID)
	neutral := strings.NewReplacer(s.ID, state.AnyServerID, s.Name, name, state.HostLabel(s.Name), state.HostLabel(name))
	shared := func(properties drain.Properties) drain.Properties {
		values := properties.Map()
		for key, value := range values {
			switch unique := strings.HasPrefix(key, "unique."); {
			case unique && !strings.HasSuffix(key, "hostname"):
				delete(values, key)
			case unique || value == s.ID || value == s.Name:
				values[key] = neutral.Replace(value)
			}
		}
		return drain.NewProperties(values)
	}
	return &drain.Node{
		ID: n.ID, FirstSeen: n.FirstSeen, Name: neutral.Replace(n.Name),
		Datacenter: n.Datacenter, Class: n.Class, NodePool: n.NodePool, Status: drain.Ready, Eligible: true,
		Attributes: shared(n.Attributes), Meta: shared(n.Meta),
		Capacity: n.Capacity, MaxAllocs: n.MaxAllocs, ReservedPorts: n.ReservedPorts, Drivers: n.Drivers, HostVolumes: n.HostVolumes, Devices: n.Devices,
		Cores: n.Cores, CoreMHz: n.CoreMHz, NetworkModes: n.NetworkModes, HostNetworks: n.HostNetworks, CSIPlugins: n.CSIPlugins,
	}
}
