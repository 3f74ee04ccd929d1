package nomadtest

import (
	"cmp"
	"context"
	"fmt"
	"net"

	"github.com/google/uuid"
	msgpackrpc "github.com/hashicorp/net-rpc-msgpackrpc/v2"
)

// Ghost is a node with no client behind it. The real scheduler places work on it, which stays pending.
// It sends no heartbeats, so it goes down after Options.HeartbeatGrace.
type Ghost struct {
	Name, Class string
	Meta        map[string]string
	// CPU is in MHz.
	CPU, MemoryMB int
	// GPUs is how many devices nvidia/gpu/A30 it has.
	GPUs int
	// Cores is how many can be reserved. They share the CPU.
	Cores int
	// DiskMB is a terabyte unless it is set.
	DiskMB int
	// HostVolumes names its static ones.
	HostVolumes []string
	// CSITopologies holds the topology of each of its CSI plugins, by their IDs.
	CSITopologies map[string]map[string]string
	// Change, unless nil, edits the node before it registers. The keys are the fields of Nomad's own struct.
	Change func(node map[string]any)
}

// object stands for one of Nomad's own structs, which its API module does not export.
type object = map[string]any

// AddGhost registers the node as its client would, in dc1 and with raw_exec, and returns its ID.
// The cluster must have no ACLs.
func (c *Cluster) AddGhost(ctx context.Context, ghost Ghost) (nodeID string, err error) {
	nodeID = uuid.NewString()
	return nodeID, c.UpdateGhost(ctx, nodeID, ghost)
}

// UpdateGhost registers the node again, as its client would on finding a device or a plugin.
func (c *Cluster) UpdateGhost(ctx context.Context, nodeID string, ghost Ghost) error {
	node := ghost.node(nodeID)
	if ghost.Change != nil {
		ghost.Change(node)
	}
	if err := c.call(ctx, "Node.Register", object{"Node": node}); err != nil {
		return fmt.Errorf("register the node %q: %w", ghost.Name, err)
	}
	return nil
}

// EndAllocation reports that a ghost's allocation has stopped, as its client would. Until then it holds its room.
func (c *Cluster) EndAllocation(ctx context.Context, allocationID, nodeID string) error {
	allocation := object{"ID": allocationID, "NodeID": nodeID, "ClientStatus": "complete"}
	return c.call(ctx, "Node.UpdateAlloc", object{"AuthToken": derivedID(nodeID, "secret"), "Alloc": []object{allocation}})
}

// derivedID is the same at each registration of a node.
func derivedID(nodeID, purpose string) string {
	return uuid.NewSHA1(uuid.Nil, []byte(nodeID+purpose)).String()
}

// ClaimVolume makes a ghost's allocation the one writer of a CSI volume in the namespace default, as its client would.
func (c *Cluster) ClaimVolume(ctx context.Context, volumeID, allocationID, nodeID string) error {
	const write = 1
	return c.call(ctx, "CSIVolume.Claim", object{
		"Namespace": "default", "VolumeID": volumeID, "AllocationID": allocationID, "NodeID": nodeID,
		"Claim": write, "AccessMode": "single-node-writer", "AttachmentMode": "file-system",
	})
}

// call speaks to the server as a client does.
func (c *Cluster) call(ctx context.Context, method string, request object) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.RPCAddress())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	// The first byte picks the protocol.
	const plainRPC = 0x01
	if _, err := conn.Write([]byte{plainRPC}); err != nil {
		return err
	}
	request["Region"] = "global"
	var reply struct{ Index uint64 }
	return msgpackrpc.CallWithCodec(msgpackrpc.NewClientCodec(conn), method, request, &reply)
}

func (g Ghost) node(id string) object {
	const address = "127.0.0.1"
	resources := object{
		"Cpu":      object{"CpuShares": g.CPU, "TotalCpuCores": 1},
		"Memory":   object{"MemoryMB": g.MemoryMB},
		"Disk":     object{"DiskMB": cmp.Or(g.DiskMB, 1<<20)},
		"Networks": []object{{"Mode": "host", "Device": "lo", "IP": address, "CIDR": address + "/32", "MBits": 1000}},
	}
	if g.GPUs > 0 {
		instances := make([]object, g.GPUs)
		for i := range instances {
			instances[i] = object{"ID": derivedID(id, fmt.Sprint("gpu", i)), "Healthy": true}
		}
		resources["Devices"] = []object{{"Vendor": "nvidia", "Type": "gpu", "Name": "A30", "Instances": instances}}
	}
	if g.Cores > 0 {
		cores := make([]uint16, g.Cores)
		for i := range cores {
			cores[i] = uint16(i)
		}
		resources["Cpu"] = object{"CpuShares": g.CPU, "TotalCpuCores": g.Cores, "ReservableCpuCores": cores}
	}
	volumes, plugins := object{}, object{}
	for _, name := range g.HostVolumes {
		volumes[name] = object{"Name": name, "Path": "/srv/" + name}
	}
	for plugin, segments := range g.CSITopologies {
		info := object{"ID": id, "MaxVolumes": 100, "AccessibleTopology": object{"Segments": segments}}
		plugins[plugin] = object{"PluginID": plugin, "Healthy": true, "RequiresTopologies": true, "NodeInfo": info}
	}
	return object{
		"HostVolumes": volumes, "CSINodePlugins": plugins,
		"ID": id, "SecretID": derivedID(id, "secret"), "Name": g.Name, "Status": "ready",
		"Datacenter": "dc1", "NodeClass": g.Class, "Meta": g.Meta,
		"Attributes": map[string]string{
			"kernel.name": "linux", "nomad.version": "1.11.3", "driver.raw_exec": "1", "unique.hostname": g.Name,
		},
		"Drivers":           object{"raw_exec": object{"Detected": true, "Healthy": true}},
		"NodeResources":     resources,
		"ReservedResources": object{},
	}
}
