package demand

import (
	"cmp"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// shapeLife is how long a node that has gone is taken for proof of what a new one will lack.
const shapeLife = 12 * time.Hour

// Shape is a node that a pool has had.
type Shape struct {
	// Revision is that of the policy, image and template that it was seen under.
	Revision   string
	Size, Zone string
	Node       *drain.Node
	// Overhead is its system jobs.
	Overhead []drain.Allocation
	// Recalled is true if it was seen long ago, or by an earlier process. What it seems to lack is then tried once more,
	// or a node that was seen at a bad moment would keep a pool at zero for good.
	Recalled bool
	seen     time.Time
}

// Declared is what a policy says of its nodes.
type Declared struct {
	Class, Datacenter, NodePool string
	Meta                        map[string]string
	// Resources is that of the first size. Devices is that of each size with devices, or else of the first.
	Resources drain.Resources
	Devices   []drain.Device
}

func declaredBy(policy *config.Policy) Declared {
	return Declared{
		Class: policy.Filter.NodeClass(), Datacenter: policy.Filter.Datacenter, NodePool: policy.Filter.NodePool,
		Meta: policy.NodeMeta.Set, Resources: policy.Demand.NodeResources, Devices: policy.Demand.NodeDevices,
	}
}

// ShapesOf returns a shape for each size and zone that has a serving node, and those seen earlier that still hold.
func ShapesOf(survey *plan.Pool, work *plan.Work, earlier []Shape, now time.Time) []Shape {
	revision := survey.Revision()
	if revision == "" && len(earlier) > 0 {
		return earlier // nothing can be compared until the policy's names resolve
	}
	var shapes []Shape
	place := func(size, zone string) int {
		return slices.IndexFunc(shapes, func(s Shape) bool { return s.Size == size && s.Zone == zone })
	}
	for _, m := range survey.Members {
		// One that has drifted may lack just what the new image or template was made for.
		if m.Phase != plan.Serving || len(m.Drift) > 0 {
			continue
		}
		shape := Shape{Revision: revision, Size: sizeOf(survey, m), Zone: zoneOf(m), Node: m.Node, seen: now, Overhead: systemJobs(work.Allocations[m.Node.ID])}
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
		if i := place(shape.Size, shape.Zone); i >= 0 && shape.Revision == revision && shapes[i].seen.Equal(now) {
			keepHealthy(shapes[i].Node, shape.Node)
		}
		shape.Recalled = shape.Recalled || now.Sub(shape.seen) > shapeLife
		seenAnew := shape.Recalled && slices.ContainsFunc(shapes, func(s Shape) bool { return s.Size == shape.Size })
		if shape.Revision == revision && place(shape.Size, shape.Zone) < 0 && !seenAnew {
			shapes = append(shapes, shape)
		}
	}
	slices.SortFunc(shapes, func(a, b Shape) int { return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Zone, b.Zone)) })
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
