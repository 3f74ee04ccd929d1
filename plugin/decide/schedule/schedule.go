// Package schedule answers, as Nomad's scheduler would, whether an allocation can run on a node. It is pure.
package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// The dimensions that allocations use up.
const (
	CPU = iota
	Memory
	Disk
	Places // under the node's limit on allocations
	Cores
	Attachments // of CSI volumes
	Dimensions
)

// unlimited stands in for no limit on allocations or attachments: no node has as many.
const unlimited = 1 << 20

// Amount has a number for each dimension.
type Amount [Dimensions]int64

// AmountOf returns what so many allocations with these resources in all take.
func AmountOf(r drain.Resources, allocations int) Amount {
	return Amount{CPU: r.CPU, Memory: r.MemoryMB, Disk: r.DiskMB, Places: int64(allocations)}
}

// Room is what is free on a node.
type Room struct {
	Free        Amount
	FreeDevices []drain.Device
	// CoreMHz is what each reserved core takes of the free CPU.
	CoreMHz int64
	// sharedPorts are held with ignore_collision, and heldPorts without.
	heldPorts, sharedPorts []int
	reserved               []drain.PortRange
}

// RoomOn returns what these allocations leave of the node.
func RoomOn(node *drain.Node, allocations []drain.Allocation) Room {
	r := Room{
		Free: AmountOf(node.Capacity, cmp.Or(node.MaxAllocs, unlimited)), FreeDevices: slices.Clone(node.Devices), reserved: node.ReservedPorts,
		CoreMHz: node.CoreMHz,
	}
	// The limit on attachments is each plugin's own: see AttachmentsFree.
	r.Free[Cores], r.Free[Attachments] = int64(node.Cores), unlimited
	for i := range allocations {
		a := &allocations[i]
		r.use(AmountOf(a.Resources, 1), without(a.Ports, a.SharedPorts), a.SharedPorts)
		r.Free[Cores] = max(r.Free[Cores]-int64(a.Cores), 0)
		for _, held := range a.Devices {
			for i, device := range r.FreeDevices {
				if device.Vendor == held.Vendor && device.Type == held.Type && device.Model == held.Model {
					r.FreeDevices[i].Count = max(device.Count-held.Count, 0)
				}
			}
		}
	}
	return r
}

func (r *Room) use(size Amount, ports, sharedPorts []int) {
	for d, used := range size {
		r.Free[d] -= used
	}
	r.heldPorts, r.sharedPorts = append(r.heldPorts, ports...), append(r.sharedPorts, sharedPorts...)
}

func without(ports, others []int) []int {
	if len(others) == 0 {
		return ports
	}
	return slices.DeleteFunc(slices.Clone(ports), func(port int) bool { return slices.Contains(others, port) })
}

// sizeOf returns what one allocation with these needs takes here.
func (r *Room) sizeOf(n *Needs) Amount {
	size := n.Size
	size[CPU] += size[Cores] * r.CoreMHz
	return size
}

// PortTaken reports whether a static port of these needs is held or reserved. Nomad would give a port with
// ignore_collision to one more, whoever holds it, but may then find the node in collision and place nothing there.
func (r *Room) PortTaken(n *Needs) bool {
	held := func(port int) bool { return slices.Contains(r.heldPorts, port) || inRanges(port, r.reserved) }
	return slices.ContainsFunc(n.Ports, held) || slices.ContainsFunc(n.SharedPorts, held) || overlap(n.Ports, r.sharedPorts)
}

func inRanges(port int, ranges []drain.PortRange) bool {
	return slices.ContainsFunc(ranges, func(p drain.PortRange) bool { return p.First <= port && port <= p.Last })
}

func overlap[T comparable](some, others []T) bool {
	return slices.ContainsFunc(some, func(item T) bool { return slices.Contains(others, item) })
}

// Holds reports whether one more allocation with these needs, whose devices are parsed, has room.
func (r *Room) Holds(n *Needs, devices []DeviceNeed) bool {
	for d, need := range r.sizeOf(n) {
		if r.Free[d] < need {
			return false
		}
	}
	return !r.PortTaken(n) && DeviceSlots(devices, r.FreeDevices) > 0
}

var units = [Dimensions]string{
	CPU: "MHz of CPU", Memory: "MB of memory", Disk: "MB of disk", Places: "place under node_max_allocs",
	Cores: "reserved cores", Attachments: "CSI attachments",
}

// Lack says why the room does not hold an allocation with these needs, or "".
func (r *Room) Lack(n *Needs) string {
	for d, need := range r.sizeOf(n) {
		if r.Free[d] < need {
			return fmt.Sprintf("it needs %d %s, and at most %d are free", need, units[d], r.Free[d])
		}
	}
	switch {
	case r.PortTaken(n):
		return fmt.Sprintf("a static port of %v is taken", slices.Concat(n.Ports, n.SharedPorts))
	case DeviceSlots(DeviceNeeds(n.Devices), r.FreeDevices) == 0:
		return "too few devices for " + RequestNames(n.Devices)
	}
	return ""
}

// RequestNames is for people.
func RequestNames(requests []drain.DeviceRequest) string {
	names := make([]string, len(requests))
	for i, request := range requests {
		names[i] = request.Name
	}
	return strings.Join(names, " and ")
}

// Take uses up the room of one allocation that it Holds.
func (r *Room) Take(n *Needs, devices []DeviceNeed) {
	r.use(r.sizeOf(n), n.Ports, n.SharedPorts)
	for _, need := range devices {
		if i := slices.IndexFunc(r.FreeDevices, func(d drain.Device) bool { return d.Count >= need.Count && need.accepts(d) }); i >= 0 {
			r.FreeDevices[i].Count -= need.Count
		}
	}
}

// Nodes applies filters to a fixed list of nodes, and each filter only once. It is not safe for concurrent use.
type Nodes struct {
	all     []*drain.Node
	passing map[string]Set // by the key of a filter
	columns map[string][]operand
}

// NewNodes keeps the list without changing it.
func NewNodes(nodes []*drain.Node) *Nodes {
	return &Nodes{all: nodes, passing: map[string]Set{}, columns: map[string][]operand{}}
}

// Set holds one bit for each index of a node.
type Set []uint64

// NewSet returns an empty set for so many nodes.
func NewSet(nodes int) Set { return make(Set, (nodes+63)/64) }

// Add puts a node in the set.
func (s Set) Add(index int) { s[index/64] |= 1 << (index % 64) }

// Has reports whether a node is in the set.
func (s Set) Has(index int) bool { return s[index/64]&(1<<(index%64)) != 0 }

// Meets reports whether the sets share a node.
func (s Set) Meets(other Set) bool {
	for i, word := range s {
		if word&other[i] != 0 {
			return true
		}
	}
	return false
}
