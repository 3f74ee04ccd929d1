package pack

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// A cloud states CPUs and memory, but Nomad measures MHz and usable memory in the guest. The likely figures are on the
// high side, since too few servers cost a second round and too many cost money.
const (
	likelyMHz, mostMHz  = 3000, 5000
	likelyMemoryPercent = 95
)

// model is what a new node of one size, in one zone, will be like.
type model struct {
	node     *drain.Node
	overhead []drain.Allocation
	// most is the capacity that it has at most.
	most drain.Resources
	// guessed is true if this process has seen no node to go by, so its attributes, volumes and drivers are unsure.
	guessed, devicesKnown bool
}

// modelOf starts from the nearest node that the pool has had, what the policy declares, or the cloud's figures, in that
// order. It returns nil if there is none of these.
func (s *supply) modelOf(wanted *size, zone string) *model {
	nearness := func(shape state.Shape) (n int) {
		if shape.Size == wanted.SizeName {
			n += 4
		}
		if !shape.Recalled {
			n += 2
		}
		if shape.Zone == zone {
			n++
		}
		return n
	}
	if len(s.Shapes) == 0 {
		return s.guess(wanted)
	}
	nearest := slices.MaxFunc(s.Shapes, func(a, b state.Shape) int {
		return cmp.Or(cmp.Compare(nearness(a), nearness(b)), cmp.Compare(len(a.Overhead), len(b.Overhead)))
	})
	m := &model{node: new(*nearest.Node), overhead: nearest.Overhead, most: nearest.Node.Capacity, guessed: nearest.Recalled, devicesKnown: true}
	for _, shape := range s.Shapes {
		if shape.Size == nearest.Size && len(shape.Overhead) > len(m.overhead) {
			m.overhead = shape.Overhead // the nearest has only just joined
		}
	}
	if nearest.Recalled {
		m.devicesKnown = len(nearest.Node.Devices) > 0 || wanted.Devices == 0 && wanted != &s.sizes[0]
	}
	if seen := s.size(nearest.Size); seen != nil && seen != wanted {
		s.resize(m, seen, wanted)
	}
	if nearest.Zone != zone && zone != "" {
		s.move(m.node, nearest.Zone, zone)
	}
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
func (s *supply) resize(m *model, from, to *size) {
	capacity, attributes := &m.node.Capacity, m.node.Attributes.Map()
	scale := func(key string, by, over int) (before, after int64) {
		before, _ = strconv.ParseInt(attributes[key], 10, 64)
		if after = before * int64(by) / int64(max(over, 1)); before > 0 {
			attributes[key] = strconv.FormatInt(after, 10)
		}
		return before, after
	}
	if from.CPUs > 0 && to.CPUs > 0 {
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
	m.node.Attributes = drain.NewProperties(attributes)
	m.most = drain.Resources{CPU: capacity.CPU * 11 / 10, MemoryMB: max(capacity.MemoryMB, int64(to.MemoryMB)), DiskMB: capacity.DiskMB}
	m.node.Devices, m.devicesKnown = s.devicesOf(to)
}

// move gives a node the datacenter and metadata of another zone: those of a node seen there, or else its own, with the
// zone's name exchanged.
func (s *supply) move(node *drain.Node, from, to string) {
	if i := slices.IndexFunc(s.Shapes, func(shape state.Shape) bool { return shape.Zone == to }); i >= 0 {
		node.Datacenter, node.Meta = s.Shapes[i].Node.Datacenter, s.Shapes[i].Node.Meta
		return
	}
	rename := func(p drain.Properties) drain.Properties {
		values := p.Map()
		for key, value := range values {
			if value == from && from != "" {
				values[key] = to
			}
		}
		return drain.NewProperties(values)
	}
	node.Meta, node.Attributes = rename(node.Meta), rename(node.Attributes)
	if node.Datacenter == from {
		node.Datacenter = to
	}
}

// devicesOf is for a size that has not been seen. Where the cloud names no size's devices, the first may have some.
func (s *supply) devicesOf(wanted *size) (devices []drain.Device, known bool) {
	cloudTells := slices.ContainsFunc(s.sizes, func(other size) bool { return other.Devices > 0 })
	if cloudTells && wanted.Devices == 0 || !cloudTells && wanted != &s.sizes[0] {
		return nil, true
	}
	return s.Declared.Devices, len(s.Declared.Devices) > 0 || !cloudTells && s.Declared.Resources.CPU > 0
}

func (s *supply) guess(wanted *size) *model {
	var declared drain.Resources
	if wanted == &s.sizes[0] {
		declared = s.Declared.Resources
	}
	cpus, memory := int64(wanted.CPUs), int64(wanted.MemoryMB)
	likely := drain.Resources{
		CPU: cmp.Or(declared.CPU, cpus*likelyMHz), MemoryMB: cmp.Or(declared.MemoryMB, memory*likelyMemoryPercent/100),
		DiskMB: cmp.Or(declared.DiskMB, math.MaxInt32),
	}
	most := drain.Resources{CPU: cmp.Or(declared.CPU, cpus*mostMHz), MemoryMB: cmp.Or(declared.MemoryMB, memory), DiskMB: likely.DiskMB}
	if first := s.sizes[0]; declared.CPU == 0 && s.Declared.Resources.CPU > 0 && first.CPUs > 0 {
		likely.CPU = s.Declared.Resources.CPU * cpus / int64(first.CPUs)
	}
	if likely.CPU == 0 || likely.MemoryMB == 0 {
		return nil
	}
	m := &model{guessed: true, most: most, node: &drain.Node{
		Class: s.Declared.Class, Datacenter: s.Declared.Datacenter, NodePool: s.Declared.NodePool, Status: drain.Ready, Eligible: true,
		Meta: drain.NewProperties(s.Declared.Meta), Capacity: likely,
	}}
	m.node.Devices, m.devicesKnown = s.devicesOf(wanted)
	return m
}

// decided returns the needs that the model is known to meet or not, whatever else its node turns out to be.
func (m *model) decided(needs schedule.Needs) schedule.Needs {
	if !m.devicesKnown {
		needs.Devices = nil
	}
	if !m.guessed {
		return needs
	}
	known := map[string]bool{"${node.class}": m.node.Class != "", "${node.datacenter}": m.node.Datacenter != "", "${node.pool}": m.node.NodePool != ""}
	needs.Constraints = slices.DeleteFunc(slices.Clone(needs.Constraints), func(c drain.Constraint) bool { return !known[c.Attribute] })
	needs.Drivers, needs.Volumes = nil, nil
	if m.node.Datacenter == "" {
		needs.Datacenters = nil
	}
	if m.node.NodePool == "" {
		needs.NodePool = "all"
	}
	return needs
}

// namesZone is true if the needs ask for this zone by its name, in a node's metadata or as its datacenter.
func namesZone(needs *schedule.Needs, zone string) bool {
	return slices.Contains(needs.Datacenters, zone) || slices.ContainsFunc(needs.Constraints, func(c drain.Constraint) bool {
		return c.Value == zone && slices.Contains([]string{"=", "==", "is"}, c.Operator) && strings.HasPrefix(c.Attribute, "${")
	})
}
