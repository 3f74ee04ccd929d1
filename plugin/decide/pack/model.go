package pack

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// A cloud states CPUs and memory, but Nomad measures MHz and usable memory in the guest. The likely figures are on the
// high side, since too few servers cost a second round and too many cost money.
const (
	likelyMHz, mostMHz  = 3000, 5000
	likelyMemoryPercent = 95
	likelyDiskPercent   = 90
)

// model is the best guess at a new node of one size, in one zone. Its attributes are for a swap, whose proof is made again
// on the real node. A purchase goes by the evidence instead.
type model struct {
	node *drain.Node
	// overhead is its system jobs, and sureOverhead those of them that are in no doubt.
	overhead, sureOverhead []drain.Allocation
	// most is the capacity that it has at most, and mostCores the cores.
	most      drain.Resources
	mostCores int
	// room is what is likely to be free on it, and mostRoom what may be. Neither must be changed.
	room, mostRoom schedule.Room
	// guessed is true if no recent node was there to go by. devicesKnown is true if its devices are seen or declared.
	guessed, devicesKnown bool
}

func (m *model) emptyRoom() schedule.Room { return schedule.RoomOn(m.node, m.overhead) }

func (m *model) measure() {
	largest := *m.node
	largest.Capacity, largest.Cores = m.most, m.mostCores
	m.room, m.mostRoom = m.emptyRoom(), schedule.RoomOn(&largest, m.sureOverhead)
}

// modelOf starts from the nearest node that the pool has had, what the policy declares, or the cloud's figures, in that
// order. It returns nil if there is none of these.
func (s *supply) modelOf(wanted *size, zone string) *model {
	if len(s.Shapes) == 0 {
		return s.guess(wanted)
	}
	nearest := slices.MaxFunc(s.Shapes, func(a, b state.Shape) int {
		return cmp.Or(compareBools(a.Size == wanted.SizeName, b.Size == wanted.SizeName), compareBools(b.Stale, a.Stale),
			compareBools(a.Zone == zone, b.Zone == zone), compareBools(b.Young, a.Young))
	})
	m := &model{node: new(*nearest.Node), overhead: nearest.Overhead, most: nearest.Node.Capacity, mostCores: nearest.Node.Cores, guessed: nearest.Stale}
	for _, shape := range s.Shapes {
		if shape.Size != nearest.Size {
			continue
		}
		if nearest.Young && len(shape.Overhead) > len(m.overhead) {
			m.overhead = shape.Overhead // the nearest may have yet to be given them all
		}
		if m.most.CPU = max(m.most.CPU, shape.Node.Capacity.CPU); shape.Zone == nearest.Zone {
			m.most.MemoryMB, m.most.DiskMB = max(m.most.MemoryMB, shape.Node.Capacity.MemoryMB), max(m.most.DiskMB, shape.Node.Capacity.DiskMB)
		}
	}
	if nearest.Stale {
		m.mostCores = max(m.mostCores, wanted.CPUs)
	}
	if seen := s.size(nearest.Size); seen != nil && seen != wanted {
		m.resize(seen, wanted)
	} else if !nearest.Stale {
		m.sureOverhead = m.overhead
	}
	if nearest.Zone != zone && zone != "" {
		s.move(m.node, nearest.Zone, zone)
	}
	m.node.Devices, m.devicesKnown = s.devicesOf(wanted)
	m.node = withMeta(m.node, s.Declared)
	return m
}

// withMeta returns the node as it will be once it has been given node_meta, which comes some time after it has joined.
func withMeta(node *drain.Node, d state.Declared) *drain.Node {
	if len(d.Meta) == 0 {
		return node
	}
	meta := node.Meta.Map()
	maps.Copy(meta, d.Meta)
	node = new(*node)
	node.Meta = drain.NewProperties(meta)
	return node
}

// resize scales a node of one size to another. What the guest and the client keep for themselves does not grow with it.
func (m *model) resize(from, to *size) {
	capacity, attributes := &m.node.Capacity, m.node.Attributes.Map()
	scale := func(key string, by, over int) (before, after int64) {
		before, _ = strconv.ParseInt(attributes[key], 10, 64)
		if after = before * int64(by) / int64(max(over, 1)); before > 0 {
			attributes[key] = strconv.FormatInt(after, 10)
		}
		return before, after
	}
	if from.CPUs > 0 && to.CPUs > 0 {
		if m.node.Cores > 0 {
			m.node.Cores = max(m.node.Cores+to.CPUs-from.CPUs, 0)
		}
		scale("cpu.numcores", to.CPUs, from.CPUs)
		scale("cpu.reservablecores", to.CPUs, from.CPUs)
		if before, after := scale("cpu.totalcompute", to.CPUs, from.CPUs); before > 0 {
			capacity.CPU += after - before
		} else {
			capacity.CPU = capacity.CPU * int64(to.CPUs) / int64(from.CPUs)
		}
	}
	if from.MemoryMB > 0 && to.MemoryMB > 0 {
		if before, after := scale("memory.totalbytes", to.MemoryMB, from.MemoryMB); before > 0 {
			capacity.MemoryMB += (after - before) >> 20
		} else {
			capacity.MemoryMB = capacity.MemoryMB * int64(to.MemoryMB) / int64(from.MemoryMB)
		}
	}
	mostDisk := int64(math.MaxInt32)
	// A node with more than its size's disk keeps its data elsewhere.
	if from.DiskMB > 0 && to.DiskMB > 0 && capacity.DiskMB <= int64(from.DiskMB) {
		capacity.DiskMB, mostDisk = max(capacity.DiskMB+int64(to.DiskMB-from.DiskMB)*likelyDiskPercent/100, 0), int64(to.DiskMB)
	}
	m.node.Attributes = renamed(drain.NewProperties(attributes), from.SizeName, to.SizeName)
	m.node.Meta = renamed(m.node.Meta, from.SizeName, to.SizeName)
	m.most = drain.Resources{CPU: capacity.CPU * 11 / 10, MemoryMB: max(capacity.MemoryMB, int64(to.MemoryMB)), DiskMB: mostDisk}
	m.mostCores = max(m.node.Cores, to.CPUs)
}

func renamed(p drain.Properties, from, to string) drain.Properties {
	values := p.Map()
	for key, value := range values {
		if value == from && from != "" {
			values[key] = to
		}
	}
	return drain.NewProperties(values)
}

// move gives a node the datacenter and metadata of another zone: those of a node seen there, or else its own, with the
// zone's name exchanged.
func (s *supply) move(node *drain.Node, from, to string) {
	if i := slices.IndexFunc(s.Shapes, func(shape state.Shape) bool { return shape.Zone == to }); i >= 0 {
		there := s.Shapes[i].Node
		node.Datacenter, node.Meta, node.CSIPlugins = there.Datacenter, there.Meta, there.CSIPlugins
		node.Attributes = renamed(node.Attributes, from, to)
		return
	}
	node.Meta, node.Attributes, node.CSIPlugins = renamed(node.Meta, from, to), renamed(node.Attributes, from, to), nil
	if node.Datacenter == from {
		node.Datacenter = to
	}
}

// devicesOf goes by the nodes of that size, or else by the policy and the cloud. Where the cloud names no size's devices,
// those that are declared are the first size's.
func (s *supply) devicesOf(wanted *size) (devices []drain.Device, known bool) {
	var ofAnotherSize []drain.Device
	for _, shape := range s.Shapes {
		if shape.Size != wanted.SizeName && len(shape.Node.Devices) > 0 {
			ofAnotherSize = shape.Node.Devices
		} else if shape.Size == wanted.SizeName {
			known = known || shape.ShowsLack()
			if countOf(shape.Node.Devices) > countOf(devices) {
				devices = shape.Node.Devices
			}
		}
	}
	cloudTells := slices.ContainsFunc(s.sizes, func(other size) bool { return other.Devices > 0 })
	declared := cloudTells || wanted == &s.sizes[0]
	switch {
	case known || len(devices) > 0:
		return devices, true
	case cloudTells && wanted.Devices == 0:
		return nil, true
	case declared && len(s.Declared.Devices) > 0:
		return withCount(s.Declared.Devices, wanted.Devices), true
	case declared && !cloudTells && s.Declared.Resources.CPU > 0:
		return nil, true
	case cloudTells:
		return withCount(ofAnotherSize, wanted.Devices), false
	}
	return nil, false
}

func countOf(devices []drain.Device) (count int) {
	for _, device := range devices {
		count += device.Count
	}
	return count
}

// withCount gives one kind of device the count that the cloud states, if it does.
func withCount(devices []drain.Device, count int) []drain.Device {
	if len(devices) != 1 || count == 0 {
		return devices
	}
	device := devices[0]
	device.Count = count
	return []drain.Device{device}
}

func (s *supply) guess(wanted *size) *model {
	var declared drain.Resources
	if wanted == &s.sizes[0] {
		declared = s.Declared.Resources
	}
	cpus, memory := int64(wanted.CPUs), int64(wanted.MemoryMB)
	likely := drain.Resources{
		CPU: cmp.Or(declared.CPU, cpus*likelyMHz), MemoryMB: cmp.Or(declared.MemoryMB, memory*likelyMemoryPercent/100),
		DiskMB: cmp.Or(declared.DiskMB, int64(wanted.DiskMB)*likelyDiskPercent/100, math.MaxInt32),
	}
	most := drain.Resources{CPU: cmp.Or(declared.CPU, cpus*mostMHz), MemoryMB: cmp.Or(declared.MemoryMB, memory), DiskMB: cmp.Or(declared.DiskMB, math.MaxInt32)}
	if first := s.sizes[0]; declared.CPU == 0 && s.Declared.Resources.CPU > 0 && first.CPUs > 0 {
		likely.CPU = s.Declared.Resources.CPU * cpus / int64(first.CPUs)
	}
	if likely.CPU == 0 || likely.MemoryMB == 0 {
		return nil
	}
	m := &model{guessed: true, most: most, mostCores: cmp.Or(wanted.CPUs, math.MaxInt16), node: blankNode(s.Declared, nil)}
	m.node.Capacity, m.node.Cores, m.node.CoreMHz = likely, wanted.CPUs, likely.CPU/cmp.Or(cpus, math.MaxInt16)
	m.node.Devices, m.devicesKnown = s.devicesOf(wanted)
	return m
}

// blankNode has what the policy declares, these drivers, and the bridge that any Linux node has.
func blankNode(d state.Declared, drivers []string) *drain.Node {
	return &drain.Node{
		Class: d.Class, Datacenter: d.Datacenter, NodePool: d.NodePool, Status: drain.Ready, Eligible: true,
		Meta: drain.NewProperties(d.Meta), Drivers: drivers, NetworkModes: []string{"bridge"},
	}
}
