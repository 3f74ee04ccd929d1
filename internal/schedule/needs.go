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
}

// DistinctHosts says whose allocations may not share a node. The zero value bars none.
type DistinctHosts struct {
	On    bool
	Job   drain.JobKey
	Group string // empty for the whole job
}

// NeedsOf takes a nil job as one that has not been read.
func NeedsOf(allocation *drain.Allocation, job *drain.Job) Needs {
	n := Needs{Size: AmountOf(allocation.Resources, 1), NodePool: allNodePools}
	if job == nil {
		return n
	}
	if job.Unreadable != "" {
		n.Unjudged = "an unreadable job (" + job.Unreadable + ")"
		return n
	}
	group, found := job.Groups[allocation.Group]
	if !found {
		n.Unjudged = "a group that the job's latest version lacks"
		return n
	}
	// During a deployment, the successor may be of either version.
	for d, latest := range AmountOf(group.Resources, 1) {
		n.Size[d] = max(n.Size[d], latest)
	}
	n.Datacenters, n.NodePool = job.Datacenters, cmp.Or(job.NodePool, defaultNodePool)
	n.Drivers, n.Volumes, n.Ports, n.Devices = group.Drivers, group.HostVolumes, group.StaticPorts, group.Devices
	n.Unjudged = group.Unjudged
	n.addConstraints(group.Constraints, DistinctHosts{true, allocation.Job, allocation.Group})
	n.addConstraints(job.Constraints, DistinctHosts{true, allocation.Job, ""}) // last, as it is the wider scope
	return n
}

func (n *Needs) addConstraints(constraints []drain.Constraint, scope DistinctHosts) {
	for _, constraint := range constraints {
		switch constraint.Operator {
		case "distinct_hosts":
			if on, err := strconv.ParseBool(constraint.Value); on || err != nil {
				n.Distinct = scope
			}
		case "distinct_property":
			n.Unjudged = "a distinct_property constraint"
		default:
			n.Constraints = append(n.Constraints, constraint)
		}
	}
}

// Excludes is true if a node that takes one of these cannot also take one of the other.
func (n *Needs) Excludes(other *Needs) bool {
	return n.Distinct.On && n.Distinct == other.Distinct ||
		slices.ContainsFunc(n.Ports, func(port int) bool { return slices.Contains(other.Ports, port) })
}

// Contested lists what other movers could take from it.
func (n *Needs) Contested() string {
	items := []string{
		fmt.Sprintf("%d MHz of CPU", n.Size[CPU]), fmt.Sprintf("%d MB of memory", n.Size[Memory]), fmt.Sprintf("%d MB of disk", n.Size[Disk]),
	}
	for _, port := range n.Ports {
		items = append(items, fmt.Sprint("port ", port))
	}
	for _, request := range n.Devices {
		items = append(items, fmt.Sprintf("%d of device %s", request.Count, request.Name))
	}
	if n.Distinct.On {
		items = append(items, "distinct_hosts")
	}
	return strings.Join(items, ", ")
}
