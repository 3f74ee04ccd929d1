package drain

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// nodeReply is what we use of Nomad's node.
type nodeReply struct {
	ID, Name, HTTPAddr              string
	Datacenter, NodeClass, NodePool string
	Attributes, Meta                map[string]string
	CreateIndex, ModifyIndex        uint64
	Status                          Status
	StatusUpdatedAt                 int64
	SchedulingEligibility           string
	Events                          []nodeEvent
	DrainStrategy                   struct{ Deadline time.Duration }
	LastDrain                       *struct {
		Status               DrainStatus
		StartedAt, UpdatedAt time.Time
		Meta                 map[string]string
	}

	ComputedClass  string
	CSINodePlugins map[string]csiPluginReply
	NodeMaxAllocs  int
	Drivers        map[string]struct{ Detected, Healthy bool }
	HostVolumes    map[string]struct {
		ID       string
		ReadOnly bool
	}
	NodeResources struct {
		amounts
		Processors   struct{ Topology struct{ Cores []coreReply } }
		Networks     []struct{ IP, Mode string }
		NodeNetworks []struct {
			Addresses []struct{ Address, Alias, ReservedPorts string }
		}
		Devices []struct {
			Vendor, Type, Name string
			Instances          []struct{ Healthy bool }
			Attributes         map[string]attributeReply
		}
	}
	ReservedResources struct {
		amounts
		Networks struct{ ReservedHostPorts string }
	}
}

// amounts is how Nomad spells Resources, for nodes and allocations.
type amounts struct {
	CPU struct {
		Shares int64 `json:"CpuShares"`
		// A node has Total cores, of which it offers the Reservable ones and keeps the Withheld ones. A task holds the Held ones.
		Total      int64    `json:"TotalCpuCores"`
		Reservable []uint16 `json:"ReservableCpuCores"`
		Withheld   []uint16 `json:"ReservedCpuCores"`
		Held       []uint16 `json:"ReservedCores"`
	} `json:"Cpu"`
	Memory struct{ MemoryMB int64 }
	Disk   struct{ DiskMB int64 }
}

// nodeEvent is one of a node's last ten, which come oldest first.
type nodeEvent struct {
	Message   string
	Timestamp time.Time
}

func (r *nodeReply) node() *Node {
	total, reserved := r.NodeResources.amounts, r.ReservedResources.amounts
	n := &Node{
		ID: r.ID, Name: r.Name, Datacenter: r.Datacenter, Class: r.NodeClass, NodePool: cmp.Or(r.NodePool, defaultPool),
		Addresses: r.addresses(), Attributes: NewProperties(r.Attributes), Meta: NewProperties(r.Meta),
		CreateIndex: r.CreateIndex,
		Status:      r.Status, StatusSince: r.statusSince(), Eligible: r.eligible(), LastDrain: r.lastDrain(),
		Capacity: Resources{
			CPU:      max(total.CPU.Shares-reserved.CPU.Shares, 0),
			MemoryMB: max(total.Memory.MemoryMB-reserved.Memory.MemoryMB, 0),
			DiskMB:   max(total.Disk.DiskMB-reserved.Disk.DiskMB, 0),
		},
		MaxAllocs: r.NodeMaxAllocs, ReservedPorts: r.reservedPorts(), Devices: r.devices(),
		NetworkModes: r.networkModes(), HostNetworks: r.hostNetworks(), CSIPlugins: r.csiPlugins(), ComputedClass: shared(r.ComputedClass),
	}
	n.Cores, n.CoreMHz = r.cores()
	if len(r.Events) > 0 {
		n.FirstSeen = r.Events[0].Timestamp
		n.JoinedIneligible = !n.Eligible && n.LastDrain == nil && !slices.ContainsFunc(r.Events, func(e nodeEvent) bool { return changesEligibility(e.Message) })
	}
	for name, driver := range r.Drivers {
		if driver.Detected && driver.Healthy {
			n.Drivers = append(n.Drivers, name)
		}
	}
	slices.Sort(n.Drivers)
	for name, volume := range r.HostVolumes {
		n.HostVolumes = append(n.HostVolumes, HostVolume{Name: name, ReadOnly: volume.ReadOnly, ID: volume.ID})
	}
	slices.SortFunc(n.HostVolumes, byVolumeName)
	return n
}

func byVolumeName(a, b HostVolume) int { return cmp.Compare(a.Name, b.Name) }

func (r *nodeReply) eligible() bool { return r.SchedulingEligibility == "eligible" }

// touched is the time of the last change of status, drain or registration.
func (r *nodeReply) touched() time.Time {
	if r.StatusUpdatedAt == 0 {
		return time.Time{}
	}
	return time.Unix(r.StatusUpdatedAt, 0).UTC()
}

// statusSince prefers the event, because draining a node that is down moves StatusUpdatedAt too.
func (r *nodeReply) statusSince() time.Time {
	if r.Status == Down || r.Status == Disconnected {
		for _, event := range slices.Backward(r.Events) {
			if strings.Contains(event.Message, "registered") {
				break
			}
			if event.Message == "Node heartbeat missed" {
				return event.Timestamp
			}
		}
	}
	return r.touched()
}

func (r *nodeReply) lastDrain() *Drain {
	last := r.LastDrain
	if last == nil {
		return nil
	}
	d := &Drain{Status: last.Status, Started: last.StartedAt, Updated: last.UpdatedAt, Claim: claimIn(last.Meta)}
	d.HasDeadline = r.DrainStrategy.Deadline > 0
	d.OnShutdown = len(last.Meta) == 1 && last.Meta[claimMessage] == "shutting down"
	cordoned := d.Status == DrainCanceled && d.Claim != nil && last.Meta[claimCordoned] != ""
	if cordoned && d.Claim.Undone && (r.eligible() || !r.untouchedSinceDrain()) {
		return d // it has been reopened
	}
	if cordoned {
		// As after a complete drain, Nomad does nothing more, and only a change of eligibility shows a veto.
		d.Status = DrainComplete
	}
	d.Overridden = r.overridden(d)
	if cordoned && d.Overridden.IsZero() {
		d.Status, d.Cordoned = DrainRunning, true
	}
	return d
}

// untouchedSinceDrain is false unless the events show it, of which Nomad keeps only ten. Otherwise: we reopen a node, a
// person makes it ineligible, both events are dropped, and we take that for a reopening that was cut short.
func (r *nodeReply) untouchedSinceDrain() bool {
	for _, event := range slices.Backward(r.Events) {
		if strings.HasPrefix(event.Message, "Node drain") {
			return true
		}
		if changesEligibility(event.Message) {
			return false
		}
	}
	return false
}

func changesEligibility(message string) bool {
	return strings.Contains(message, "marked as eligible") || strings.Contains(message, "marked as ineligible")
}

// overridden returns Drain.Overridden.
func (r *nodeReply) overridden(d *Drain) time.Time {
	for _, event := range slices.Backward(r.Events) {
		if strings.HasPrefix(event.Message, "Node drain strategy") {
			break
		}
		if changesEligibility(event.Message) {
			return event.Timestamp
		}
	}
	// `nomad node drain -disable` after a drain is complete leaves no event. It only moves StatusUpdatedAt.
	if d.Status == DrainComplete && r.eligible() && (d.Claim == nil || !d.Claim.Undone) {
		return r.touched()
	}
	return time.Time{}
}

func (r *nodeReply) addresses() []netip.Addr {
	var all []netip.Addr
	add := func(text string) {
		address, err := netip.ParseAddr(text)
		if withPort, portErr := netip.ParseAddrPort(text); portErr == nil {
			address, err = withPort.Addr(), nil
		}
		address = address.Unmap().WithZone("")
		if err == nil && !address.IsLoopback() && !address.IsUnspecified() && !slices.Contains(all, address) {
			all = append(all, address)
		}
	}
	add(r.HTTPAddr)
	for _, key := range []string{"unique.network.ip-address", "unique.platform.aws.local-ipv4", "unique.platform.aws.public-ipv4"} {
		add(r.Attributes[key])
	}
	for _, network := range r.NodeResources.Networks {
		add(network.IP)
	}
	for _, network := range r.NodeResources.NodeNetworks {
		for _, address := range network.Addresses {
			add(address.Address)
		}
	}
	return all
}

func (r *nodeReply) reservedPorts() []PortRange {
	return r.appendReservedOn(appendPortRanges(nil, r.ReservedResources.Networks.ReservedHostPorts), defaultNetwork)
}

// appendPortRanges reads a list like "22,8500-8600", which Nomad has already validated.
func appendPortRanges(ranges []PortRange, list string) []PortRange {
	for item := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(item, "-")
		first, firstErr := strconv.Atoi(strings.TrimSpace(from))
		last, lastErr := strconv.Atoi(strings.TrimSpace(cmp.Or(to, from)))
		if ports := (PortRange{first, last}); firstErr == nil && lastErr == nil && !slices.Contains(ranges, ports) {
			ranges = append(ranges, ports)
		}
	}
	return ranges
}

func (r *nodeReply) devices() []Device {
	var devices []Device
	for _, group := range r.NodeResources.Devices {
		device := Device{Vendor: group.Vendor, Type: group.Type, Model: group.Name}
		for _, instance := range group.Instances {
			if instance.Healthy {
				device.Count++
			}
		}
		if device.Count > 0 {
			device.Attributes = deviceAttributes(group.Attributes)
			devices = append(devices, device)
		}
	}
	return devices
}
