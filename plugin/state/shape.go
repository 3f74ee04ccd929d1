package state

import (
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

// AnyServerID takes the place of its server's ID in a shape's node.
const AnyServerID = "any-server-id"

// Shape is a node that a pool has had.
type Shape struct {
	// Revision is that of the policy, image and template that it was seen under.
	Revision   string
	Size, Zone string
	// Node has only what the next may have too, and its ID and FirstSeen.
	Node *drain.Node
	// Overhead is its system jobs.
	Overhead []drain.Allocation
	// Young is true if it was last seen while it may still have been getting ready.
	Young bool
	// Stale is true if it was last seen long ago. Otherwise a node that was seen at a bad moment would keep a pool at
	// zero for good.
	Stale bool
	// Seen is when that was.
	Seen time.Time
}

// ShowsLack reports whether a new node can be taken to lack what this one did.
func (s *Shape) ShowsLack() bool { return !s.Young && !s.Stale }

// Declared is what a policy says of its nodes.
type Declared struct {
	Class, Datacenter, NodePool string
	Meta                        map[string]string
	// ReadyTime is how long one that has joined may still gain drivers, devices, plugins and metadata.
	ReadyTime time.Duration
	// FixedName is that of every server, or empty.
	FixedName string
	// Resources is that of the first size. Devices is that of each size with devices, or else of the first.
	Resources drain.Resources
	Devices   []drain.Device
}

// IsYoung reports whether the node may still be getting ready.
func (d Declared) IsYoung(node *drain.Node, now time.Time) bool {
	return now.Sub(node.FirstSeen).Abs() < d.ReadyTime
}

// Has reports whether the policy gives the value of a variable, such as ${node.class}.
func (d Declared) Has(variable string) bool {
	if key, isMeta := strings.CutPrefix(variable, "${meta."); isMeta {
		_, set := d.Meta[strings.TrimSuffix(key, "}")]
		return set
	}
	return map[string]string{"${node.class}": d.Class, "${node.datacenter}": d.Datacenter, "${node.pool}": d.NodePool}[variable] != ""
}

func declaredBy(policy *config.Policy) Declared {
	return Declared{
		Class: policy.Filter.NodeClass(), Datacenter: policy.Filter.Datacenter, NodePool: policy.Filter.NodePool,
		ReadyTime: policy.Demand.ReadyTime,
		FixedName: policy.Pool.FixedName, Meta: policy.NodeMeta.Set, Resources: policy.Demand.NodeResources, Devices: policy.Demand.NodeDevices,
	}
}
