package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// shapeLife is how long a node that has gone is taken for proof of what a new one will lack.
const shapeLife = 12 * time.Hour

// shapesOf returns a shape for each size and zone that has a serving node, and those seen earlier that still hold.
func shapesOf(p *state.Pool) []state.Shape {
	earlier, now := p.Shapes, p.Now
	revision := p.Revision()
	if revision == "" && len(earlier) > 0 {
		return earlier // nothing can be compared until the policy's names resolve
	}
	var shapes []state.Shape
	place := func(size, zone string) int {
		return slices.IndexFunc(shapes, func(known state.Shape) bool { return known.Size == size && known.Zone == zone })
	}
	for _, s := range p.Servers {
		// One that has drifted may lack just what the new image or template was made for.
		if s.Phase != state.Serving || len(s.Drift) > 0 {
			continue
		}
		shape := state.Shape{Revision: revision, Size: p.ListedSize(s), Zone: s.HomeZone(), Node: s.Node, Seen: now, Overhead: systemJobs(p.Allocations(s))}
		if i := place(shape.Size, shape.Zone); i < 0 {
			shapes = append(shapes, shape)
		} else if len(shape.Overhead) >= len(shapes[i].Overhead) {
			shapes[i] = shape // one that has only just joined lacks its system jobs
		}
	}
	for i := range shapes {
		shapes[i].Node = anonymous(shapes[i].Node)
	}
	for _, shape := range earlier {
		if i := place(shape.Size, shape.Zone); i >= 0 && shape.Revision == revision && shapes[i].Seen.Equal(now) {
			keepHealthy(shapes[i].Node, shape.Node)
		}
		shape.Recalled = shape.Recalled || now.Sub(shape.Seen) > shapeLife
		seenAnew := shape.Recalled && slices.ContainsFunc(shapes, func(known state.Shape) bool { return known.Size == shape.Size })
		if shape.Revision == revision && place(shape.Size, shape.Zone) < 0 && !seenAnew {
			shapes = append(shapes, shape)
		}
	}
	slices.SortFunc(shapes, func(a, b state.Shape) int { return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Zone, b.Zone)) })
	return shapes
}

// keepHealthy gives a node back the drivers and devices that it has lost, since a new one will have them.
func keepHealthy(node, before *drain.Node) {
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

func anonymous(n *drain.Node) *drain.Node {
	return &drain.Node{
		Datacenter: n.Datacenter, Class: n.Class, NodePool: n.NodePool, Status: drain.Ready, Eligible: true,
		Attributes: n.Attributes.Without("unique."), Meta: n.Meta.Without("unique."),
		Capacity: n.Capacity, MaxAllocs: n.MaxAllocs, ReservedPorts: n.ReservedPorts, Drivers: n.Drivers, HostVolumes: n.HostVolumes, Devices: n.Devices,
		NetworkModes: n.NetworkModes,
	}
}
