package state

import (
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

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
	// Seen is when a node last showed it.
	Seen time.Time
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
