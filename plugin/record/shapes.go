package record

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// These types are a stored format: docs/record.md. They share no type with drain, so that no change there alters it.
type (
	storedShape struct {
		Revision string             `json:"Revision"`
		Size     string             `json:"Size"`
		Zone     string             `json:"Zone"`
		Node     *storedNode        `json:"Node"`
		Overhead []storedAllocation `json:"Overhead"`
	}

	// storedNode has keys that a shape leaves empty, such as ID. They stay, so that an upgrade rewrites no record.
	storedNode struct {
		ID            string            `json:"ID"`
		Name          string            `json:"Name"`
		Datacenter    string            `json:"Datacenter"`
		Class         string            `json:"Class"`
		NodePool      string            `json:"NodePool"`
		Addresses     []string          `json:"Addresses"`
		Attributes    map[string]string `json:"Attributes"`
		Meta          map[string]string `json:"Meta"`
		CreateIndex   uint64            `json:"CreateIndex"`
		Status        string            `json:"Status"`
		StatusSince   time.Time         `json:"StatusSince"`
		FirstSeen     time.Time         `json:"FirstSeen"`
		Eligible      bool              `json:"Eligible"`
		LastDrain     *struct{}         `json:"LastDrain"`
		Capacity      storedResources   `json:"Capacity"`
		MaxAllocs     int               `json:"MaxAllocs"`
		ReservedPorts []storedPorts     `json:"ReservedPorts"`
		Drivers       []string          `json:"Drivers"`
		HostVolumes   []storedVolume    `json:"HostVolumes"`
		Devices       []storedDevice    `json:"Devices"`
	}

	// storedAllocation has such keys too.
	storedAllocation struct {
		ID        string          `json:"ID"`
		Name      string          `json:"Name"`
		Job       storedJob       `json:"Job"`
		Group     string          `json:"Group"`
		System    bool            `json:"System"`
		Pinned    bool            `json:"Pinned"`
		Batch     bool            `json:"Batch"`
		Stopping  bool            `json:"Stopping"`
		Protected bool            `json:"Protected"`
		Leftover  string          `json:"Leftover"`
		Resources storedResources `json:"Resources"`
		Ports     []int           `json:"Ports"`
		Devices   []storedDevice  `json:"Devices"`
	}

	storedJob struct {
		Namespace string `json:"Namespace"`
		ID        string `json:"ID"`
	}

	storedResources struct {
		CPU      int64 `json:"CPU"`
		MemoryMB int64 `json:"MemoryMB"`
		DiskMB   int64 `json:"DiskMB"`
	}

	storedPorts struct {
		First int `json:"First"`
		Last  int `json:"Last"`
	}

	storedVolume struct {
		Name     string `json:"Name"`
		ReadOnly bool   `json:"ReadOnly"`
	}

	storedDevice struct {
		Vendor string `json:"Vendor"`
		Type   string `json:"Type"`
		Model  string `json:"Model"`
		Count  int    `json:"Count"`
	}
)

// EncodeShapes returns the item "shapes" of a pool's record.
func EncodeShapes(shapes []state.Shape) json.RawMessage {
	raw, _ := json.Marshal(convert(shapes, func(s state.Shape) storedShape { // these types always encode
		return storedShape{Revision: s.Revision, Size: s.Size, Zone: s.Zone, Node: storeNode(s.Node), Overhead: convert(s.Overhead, storeAllocation)}
	}))
	return raw
}

// DecodeShapes returns the shapes in that item, as Recalled. A damaged item has none.
func DecodeShapes(raw json.RawMessage) (shapes []state.Shape) {
	var stored []storedShape
	if json.Unmarshal(raw, &stored) != nil {
		return nil
	}
	for _, s := range stored {
		if s.Node != nil {
			shapes = append(shapes, state.Shape{
				Revision: s.Revision, Size: s.Size, Zone: s.Zone, Recalled: true,
				Node: s.Node.node(), Overhead: convert(s.Overhead, storedAllocation.allocation),
			})
		}
	}
	return shapes
}

func storeNode(n *drain.Node) *storedNode {
	return &storedNode{
		Datacenter: n.Datacenter, Class: n.Class, NodePool: n.NodePool, Status: string(n.Status), Eligible: n.Eligible,
		Attributes: n.Attributes.Map(), Meta: n.Meta.Map(),
		Capacity: storeResources(n.Capacity), MaxAllocs: n.MaxAllocs, Drivers: n.Drivers, Devices: convert(n.Devices, storeDevice),
		ReservedPorts: convert(n.ReservedPorts, func(p drain.PortRange) storedPorts { return storedPorts{p.First, p.Last} }),
		HostVolumes:   convert(n.HostVolumes, func(v drain.HostVolume) storedVolume { return storedVolume{v.Name, v.ReadOnly} }),
	}
}

func (n *storedNode) node() *drain.Node {
	return &drain.Node{
		Datacenter: n.Datacenter, Class: n.Class, NodePool: n.NodePool, Status: drain.Status(n.Status), Eligible: n.Eligible,
		Attributes: drain.NewProperties(n.Attributes), Meta: drain.NewProperties(n.Meta),
		Capacity: n.Capacity.resources(), MaxAllocs: n.MaxAllocs, Drivers: n.Drivers, Devices: convert(n.Devices, storedDevice.device),
		ReservedPorts: convert(n.ReservedPorts, func(p storedPorts) drain.PortRange { return drain.PortRange{First: p.First, Last: p.Last} }),
		HostVolumes:   convert(n.HostVolumes, func(v storedVolume) drain.HostVolume { return drain.HostVolume{Name: v.Name, ReadOnly: v.ReadOnly} }),
	}
}

func storeAllocation(a drain.Allocation) storedAllocation {
	return storedAllocation{
		Job: storedJob{a.Job.Namespace, a.Job.ID}, System: a.System, Pinned: a.Pinned,
		Resources: storeResources(a.Resources), Ports: a.Ports, Devices: convert(a.Devices, storeDevice),
	}
}

func (a storedAllocation) allocation() drain.Allocation {
	return drain.Allocation{
		Job: drain.JobKey{Namespace: a.Job.Namespace, ID: a.Job.ID}, System: a.System, Pinned: a.Pinned,
		Resources: a.Resources.resources(), Ports: a.Ports, Devices: convert(a.Devices, storedDevice.device),
	}
}

func storeResources(r drain.Resources) storedResources {
	return storedResources{r.CPU, r.MemoryMB, r.DiskMB}
}

func (r storedResources) resources() drain.Resources {
	return drain.Resources{CPU: r.CPU, MemoryMB: r.MemoryMB, DiskMB: r.DiskMB}
}

func storeDevice(d drain.Device) storedDevice {
	return storedDevice{d.Vendor, d.Type, d.Model, d.Count}
}

func (d storedDevice) device() drain.Device {
	return drain.Device{Vendor: d.Vendor, Type: d.Type, Model: d.Model, Count: d.Count}
}

func convert[From, To any](all []From, one func(From) To) (converted []To) {
	for _, item := range all {
		converted = append(converted, one(item))
	}
	return converted
}

// mostShapeBytes is the share of the pool's record that shapes may take.
const mostShapeBytes = 16 << 10

// ShapesThatFit encodes one shape of each size, for as many sizes as there is room for. It returns nil for none.
func ShapesThatFit(shapes []state.Shape) json.RawMessage {
	shapes = slices.CompactFunc(slices.Clone(shapes), func(a, b state.Shape) bool { return a.Size == b.Size })
	for ; len(shapes) > 0; shapes = shapes[:len(shapes)-1] {
		if raw := EncodeShapes(shapes); len(raw) < mostShapeBytes {
			return raw
		}
	}
	return nil
}
