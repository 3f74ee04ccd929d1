package fit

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

// needs is all that an allocation's successor asks of a node.
type needs struct {
	size        amount
	datacenters []string // empty for any
	nodePool    string
	constraints []drain.Constraint
	drivers     []string
	volumes     []drain.HostVolume
	ports       []int
	devices     []drain.DeviceRequest
	distinct    distinctHosts
	unjudged    string
}

// distinctHosts says whose allocations may not share a node. The zero value bars none.
type distinctHosts struct {
	on    bool
	job   drain.JobKey
	group string // empty for the whole job
}

// needsOf takes a nil job as one that has not been read.
func needsOf(allocation *drain.Allocation, job *drain.Job) needs {
	n := needs{size: amountOf(allocation.Resources, 1), nodePool: allNodePools}
	if job == nil {
		return n
	}
	group, found := job.Groups[allocation.Group]
	if !found {
		n.unjudged = "a group that the job's latest version lacks"
		return n
	}
	// During a deployment, the successor may be of either version.
	for d, latest := range amountOf(group.Resources, 1) {
		n.size[d] = max(n.size[d], latest)
	}
	n.datacenters, n.nodePool = job.Datacenters, cmp.Or(job.NodePool, defaultNodePool)
	n.drivers, n.volumes, n.ports, n.devices = group.Drivers, group.HostVolumes, group.StaticPorts, group.Devices
	n.unjudged = group.Unjudged
	n.addConstraints(group.Constraints, distinctHosts{true, allocation.Job, allocation.Group})
	n.addConstraints(job.Constraints, distinctHosts{true, allocation.Job, ""}) // last, as it is the wider scope
	return n
}

func (n *needs) addConstraints(constraints []drain.Constraint, scope distinctHosts) {
	for _, constraint := range constraints {
		switch constraint.Operator {
		case "distinct_hosts":
			if on, err := strconv.ParseBool(constraint.Value); on || err != nil {
				n.distinct = scope
			}
		case "distinct_property":
			n.unjudged = "a distinct_property constraint"
		default:
			n.constraints = append(n.constraints, constraint)
		}
	}
}

// excludes is true if a node that takes one of these cannot also take one of the other.
func (n *needs) excludes(other *needs) bool {
	return n.distinct.on && n.distinct == other.distinct ||
		slices.ContainsFunc(n.ports, func(port int) bool { return slices.Contains(other.ports, port) })
}

// contested lists what other movers could take from it.
func (n *needs) contested() string {
	items := []string{
		fmt.Sprintf("%d MHz of CPU", n.size[cpu]), fmt.Sprintf("%d MB of memory", n.size[memory]), fmt.Sprintf("%d MB of disk", n.size[disk]),
	}
	for _, port := range n.ports {
		items = append(items, fmt.Sprint("port ", port))
	}
	for _, request := range n.devices {
		items = append(items, fmt.Sprintf("%d of device %s", request.Count, request.Name))
	}
	if n.distinct.on {
		items = append(items, "distinct_hosts")
	}
	return strings.Join(items, ", ")
}
