package drain

import (
	"net/netip"
	"time"
)

// Status is a node's status, in Nomad's words.
type Status string

// The statuses.
const (
	Initializing Status = "initializing"
	Ready        Status = "ready"
	Disconnected Status = "disconnected"
	Down         Status = "down"
)

// Node is a Nomad client.
type Node struct {
	ID, Name                    string
	Datacenter, Class, NodePool string
	Addresses                   []netip.Addr // all that it advertises or has fingerprinted, without loopback
	Attributes, Meta            Properties
	CreateIndex                 uint64

	Status Status
	// StatusSince is when it took its status. It is only sure for a node that is down or disconnected.
	StatusSince time.Time
	// FirstSeen is the time of its oldest remaining event: it registered then or earlier.
	FirstSeen time.Time
	Eligible  bool
	// JoinedIneligible is true if it has been ineligible from its registration on, as with default_ineligible.
	JoinedIneligible bool
	LastDrain        *Drain // nil if it was never drained

	// Capacity is what allocations may use: its resources less those reserved.
	Capacity      Resources
	MaxAllocs     int // 0 is no limit
	ReservedPorts []PortRange
	Drivers       []string // detected and healthy
	HostVolumes   []HostVolume
	Devices       []Device
	// Cores is how many cores tasks may reserve, and CoreMHz the most that each takes of its Capacity.
	Cores   int
	CoreMHz int64
	// NetworkModes holds those that it offers beside "host", such as "bridge" and "cni/mesh".
	NetworkModes []string
	HostNetworks []HostNetwork
	CSIPlugins   []CSIPlugin // healthy
	// ComputedClass is the same for nodes that the scheduler takes to be alike.
	ComputedClass string
}

// Alive is true unless the node is down: a disconnected one may well be running work.
func (n *Node) Alive() bool { return n.Status != Down }

// TakesWork is true if the scheduler may place allocations on it.
func (n *Node) TakesWork() bool { return n.Status == Ready && n.Eligible && !n.Draining() }

// Draining is true while anyone's drain is running.
func (n *Node) Draining() bool { return n.LastDrain != nil && n.LastDrain.Status == DrainRunning }

// DrainStatus is a drain's status, in Nomad's words.
type DrainStatus string

// The drain statuses. Complete comes while some allocations are still stopping.
const (
	DrainRunning  DrainStatus = "draining"
	DrainComplete DrainStatus = "complete"
	DrainCanceled DrainStatus = "canceled"
)

// Drain is a node's latest drain. Nomad keeps it after the node is made eligible again.
type Drain struct {
	Status           DrainStatus
	Started, Updated time.Time
	Claim            *Claim // nil if the drain is someone else's
	// Overridden is when someone last toggled the node's eligibility, either way, after this drain began.
	// It is zero if nobody has. Cluster.Undo never sets it.
	Overridden time.Time
	// OnShutdown is true if the client drained itself, by drain_on_shutdown. That replaces any earlier drain's claim.
	OnShutdown bool
	// Cordoned is true while Cluster.Cordon has suspended the drain. Its Status is then DrainRunning, though Nomad's is not.
	Cordoned bool
	// HasDeadline is true while it runs, if Nomad is going to stop what is left at some time.
	HasDeadline bool
}

// Resources is an amount of what the scheduler packs.
type Resources struct{ CPU, MemoryMB, DiskMB int64 }

// PortRange includes both ends.
type PortRange struct{ First, Last int }

// HostNetwork is a name for some of a node's addresses.
type HostNetwork struct {
	Name string
	// ReservedPorts come on top of the node's.
	ReservedPorts []PortRange
}

// CSIPlugin is a node's part of a storage plugin.
type CSIPlugin struct {
	ID string
	// MaxVolumes is how many volumes the node can have attached.
	MaxVolumes int64
	Topology   map[string]string
}

// HostVolume is a directory that a node offers.
type HostVolume struct {
	Name     string
	ReadOnly bool
	// ID is set on a node's dynamic volume, and empty on a static one.
	ID string
}

// Device is a number of like devices: healthy ones on a node, or those that an allocation holds.
type Device struct {
	Vendor, Type, Model string
	Count               int
	// Attributes is set only on a node's.
	Attributes map[string]DeviceAttribute
}

// DeviceAttribute is what a device's plugin says of it, such as 24 GiB.
type DeviceAttribute struct {
	Value any // a string, bool, int64 or float64
	Unit  string
}
