package drain

import (
	"cmp"
	"maps"
	"slices"
)

type coreReply struct {
	ID                              uint16
	Disable                         bool
	BaseSpeed, MaxSpeed, GuessSpeed int64
}

// cores returns Node.Cores and Node.CoreMHz.
func (r *nodeReply) cores() (count int, mhz int64) {
	cpu, topology := r.NodeResources.CPU, r.NodeResources.Processors.Topology.Cores
	var usable []uint16
	for _, core := range topology {
		if !core.Disable {
			usable, mhz = append(usable, core.ID), max(mhz, cmp.Or(core.BaseSpeed, core.MaxSpeed, core.GuessSpeed))
		}
	}
	if len(topology) == 0 { // before Nomad 1.7
		usable, mhz = cpu.Reservable, cpu.Shares/max(cpu.Total, 1)
	}
	// The scheduler would pick a core that is both usable and withheld, and then find that it does not fit.
	if slices.ContainsFunc(r.ReservedResources.CPU.Withheld, func(id uint16) bool { return slices.Contains(usable, id) }) {
		return 0, mhz
	}
	return len(usable), mhz
}

func (r *nodeReply) networkModes() (modes []string) {
	for _, network := range r.NodeResources.Networks {
		if network.Mode != "" && network.Mode != "host" && !slices.Contains(modes, network.Mode) {
			modes = append(modes, shared(network.Mode))
		}
	}
	return modes
}

// hostNetworks leaves out the default one, which every node has.
func (r *nodeReply) hostNetworks() (networks []HostNetwork) {
	for _, network := range r.NodeResources.NodeNetworks {
		for _, address := range network.Addresses {
			known := slices.ContainsFunc(networks, func(n HostNetwork) bool { return n.Name == address.Alias })
			if address.Alias != "" && address.Alias != defaultNetwork && !known {
				networks = append(networks, HostNetwork{shared(address.Alias), r.appendReservedOn(nil, address.Alias)})
			}
		}
	}
	return networks
}

// appendReservedOn adds the ports that are reserved on a host network's addresses, under whatever name.
func (r *nodeReply) appendReservedOn(ranges []PortRange, alias string) []PortRange {
	var own []string
	for _, network := range r.NodeResources.NodeNetworks {
		for _, address := range network.Addresses {
			if address.Alias == alias {
				own = append(own, address.Address)
			}
		}
	}
	for _, network := range r.NodeResources.NodeNetworks {
		for _, address := range network.Addresses {
			if slices.Contains(own, address.Address) {
				ranges = appendPortRanges(ranges, address.ReservedPorts)
			}
		}
	}
	return ranges
}

type csiPluginReply struct {
	Healthy  bool
	NodeInfo struct {
		MaxVolumes         int64
		AccessibleTopology topologyReply
	}
}

type topologyReply struct{ Segments map[string]string }

func (r *nodeReply) csiPlugins() (plugins []CSIPlugin) {
	for _, id := range slices.Sorted(maps.Keys(r.CSINodePlugins)) {
		if plugin := r.CSINodePlugins[id]; plugin.Healthy {
			plugins = append(plugins, CSIPlugin{shared(id), plugin.NodeInfo.MaxVolumes, plugin.NodeInfo.AccessibleTopology.Segments})
		}
	}
	return plugins
}

type attributeReply struct {
	String *string
	Bool   *bool
	Int    *int64
	Float  *float64
	Unit   string
}

func deviceAttributes(replies map[string]attributeReply) map[string]DeviceAttribute {
	if len(replies) == 0 {
		return nil
	}
	attributes := make(map[string]DeviceAttribute, len(replies))
	for name, reply := range replies {
		attribute := DeviceAttribute{Unit: reply.Unit}
		switch {
		case reply.Bool != nil:
			attribute.Value = *reply.Bool
		case reply.String != nil:
			attribute.Value = *reply.String
		case reply.Int != nil:
			attribute.Value = *reply.Int
		case reply.Float != nil:
			attribute.Value = *reply.Float
		}
		attributes[shared(name)] = attribute
	}
	return attributes
}
