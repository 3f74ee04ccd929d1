package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

const (
	defaultNodePool = "default"
	allNodePools    = "all"
)

// Needs is all that an allocation's successor asks of a node.
type Needs struct {
	// Size leaves out the MHz of reserved cores, which depend on the node.
	Size        Amount
	Datacenters []string // empty for any
	NodePool    string
	Constraints []drain.Constraint
	Drivers     []string
	Volumes     []drain.HostVolume
	Ports       []int
	Devices     []drain.DeviceRequest
	Distinct    DistinctHosts
	Unjudged    string

	SharedPorts  []int // with ignore_collision, and not among the Ports
	NetworkModes []string
	HostNetworks []drain.HostNetworkRequest
	HostMounts   []HostMount
	CSIMounts    []CSIMount
	// Barred says why no node could take it, or is empty.
	Barred     string
	Properties []DistinctProperty
}

// DistinctHosts says whose allocations may not share a node. The zero value bars none.
type DistinctHosts struct {
	On    bool
	Job   drain.JobKey
	Group string // empty for the whole job
}

// DistinctProperty says how many allocations may be on the nodes that have one value of an attribute.
type DistinctProperty struct {
	Job       drain.JobKey
	Group     string // empty for the whole job
	Attribute string
	Limit     int
	// OneByOne is true if a drain never moves two of them in one evaluation.
	OneByOne bool
}

// NeedsOf takes a nil job as one that has not been read.
func NeedsOf(allocation *drain.Allocation, job *drain.Job) Needs {
	n, group, known := commonNeeds(allocation, job)
	if !known {
		n.Size[CPU], n.Size[Cores] = allocation.Resources.CPU-allocation.CoresCPU, int64(allocation.Cores)
		if n.Unjudged != "" {
			n.addHeld(allocation)
		}
		return n
	}
	n.Unjudged, n.Devices = group.Unjudged, group.Devices
	n.Size[CPU] = max(allocation.Resources.CPU-allocation.CoresCPU, group.Resources.CPU)
	n.Size[Cores] = int64(max(allocation.Cores, group.Cores))
	n.Ports, n.SharedPorts = without(group.StaticPorts, group.SharedPorts), group.SharedPorts
	n.NetworkModes, n.HostNetworks = group.NetworkModes, group.HostNetworks
	n.addMounts(group.Mounts, allocation.Name)
	oneByOne := !job.Batch && group.Migrate.MaxParallel == 1
	n.addProperties(group.Constraints, DistinctProperty{Job: allocation.Job, Group: allocation.Group, OneByOne: oneByOne})
	n.addProperties(job.Constraints, DistinctProperty{Job: allocation.Job, OneByOne: oneByOne && len(job.Groups) == 1})
	return n
}

// commonNeeds returns what the job asks of every node, and the allocation's group if that is known.
func commonNeeds(allocation *drain.Allocation, job *drain.Job) (n Needs, group drain.Group, known bool) {
	n = Needs{Size: AmountOf(allocation.Resources, 1), NodePool: allNodePools}
	if job == nil {
		return n, group, false
	}
	if job.Unreadable != "" {
		n.Unjudged = "an unreadable job (" + job.Unreadable + ")"
		return n, group, false
	}
	if group, known = job.Groups[allocation.Group]; !known {
		n.Unjudged = "a group that the job's latest version lacks"
		return n, group, false
	}
	// During a deployment, the successor may be of either version.
	for d, latest := range AmountOf(group.Resources, 1) {
		n.Size[d] = max(n.Size[d], latest)
	}
	n.Datacenters, n.NodePool = job.Datacenters, cmp.Or(job.NodePool, defaultNodePool)
	n.Drivers, n.Volumes, n.Ports = group.Drivers, group.HostVolumes, group.StaticPorts
	n.addConstraints(group.Constraints, DistinctHosts{true, allocation.Job, allocation.Group})
	n.addConstraints(job.Constraints, DistinctHosts{true, allocation.Job, ""}) // last, as it is the wider scope
	return n, group, true
}

// addHeld takes what an allocation holds for what its successor may take from others.
func (n *Needs) addHeld(a *drain.Allocation) {
	n.Ports = a.Ports
	for _, device := range a.Devices {
		n.Devices = append(n.Devices, drain.DeviceRequest{Name: device.Type, Count: device.Count})
	}
}

func (n *Needs) addConstraints(constraints []drain.Constraint, scope DistinctHosts) {
	for _, constraint := range constraints {
		if constraint.Operator == "distinct_hosts" {
			if on, err := strconv.ParseBool(constraint.Value); on || err != nil {
				n.Distinct = scope
			}
		} else if !isDistinctProperty(constraint) {
			n.Constraints = append(n.Constraints, constraint)
		}
	}
}

func isDistinctProperty(c drain.Constraint) bool { return c.Operator == "distinct_property" }

func (n *Needs) addProperties(constraints []drain.Constraint, scope DistinctProperty) {
	for _, constraint := range constraints {
		if !isDistinctProperty(constraint) {
			continue
		}
		limit, err := strconv.Atoi(cmp.Or(constraint.Value, "1"))
		if err != nil || constraint.Attribute == "" {
			n.Unjudged = cmp.Or(n.Unjudged, "a malformed distinct_property constraint")
			continue
		}
		scope.Attribute, scope.Limit = constraint.Attribute, limit
		n.Properties = append(n.Properties, scope)
	}
}

// Excludes is true if a node that takes one of these cannot also take one of the other.
func (n *Needs) Excludes(other *Needs) bool {
	return n.Distinct.On && n.Distinct == other.Distinct ||
		overlap(n.Ports, other.Ports) || overlap(n.Ports, other.SharedPorts) || overlap(n.SharedPorts, other.Ports) ||
		writersClash(n.HostMounts, other.HostMounts)
}

// Contested lists what other movers could take from it.
func (n *Needs) Contested() string {
	var items []string
	for d, need := range n.Size {
		if d < Places || d > Places && need > 0 {
			items = append(items, fmt.Sprint(need, " ", units[d]))
		}
	}
	for _, port := range slices.Concat(n.Ports, n.SharedPorts) {
		items = append(items, fmt.Sprint("port ", port))
	}
	for _, request := range n.Devices {
		items = append(items, fmt.Sprintf("%d of device %s", request.Count, request.Name))
	}
	for _, mount := range n.HostMounts {
		if mount.SingleWriter {
			items = append(items, fmt.Sprintf("the host volume %q to itself", mount.Name))
		}
	}
	if n.Distinct.On {
		items = append(items, "distinct_hosts")
	}
	for _, property := range n.Properties {
		items = append(items, "distinct_property on "+property.Attribute)
	}
	return strings.Join(items, ", ")
}
