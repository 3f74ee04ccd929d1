package harness

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
)

// WorkerClass is the node class of the examples' pools.
const WorkerClass = "worker"

// NodeResources is what a guest's Nomad client offers, whatever the size of its machine.
const NodeResources = "cpu=1000,memory=1024"

// Machines is a cloud, real or simulated, that can say what exists in it.
type Machines interface{ Machines() []cloudtest.Machine }

// Settled is nil if the cloud has this many machines, all running, and their nodes are ready, eligible and the
// only ones of the class that Nomad knows.
func Settled(ctx context.Context, nomad *api.Client, c Machines, class string, count int) error {
	var hosts, names []string
	// A node has its host name, unless the user data gives it the server's.
	hostOf := map[string]string{}
	for _, machine := range c.Machines() {
		if machine.State != cloud.Running {
			return fmt.Errorf("%s is %s", machine.Name, machine.State)
		}
		hosts = append(hosts, machine.Hostname)
		hostOf[machine.Name] = machine.Hostname
	}
	nodes, _, err := nomad.Nodes().List(new(api.QueryOptions).WithContext(ctx))
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if node.NodeClass != class || cameBack(node) {
			continue
		}
		if node.Status != api.NodeStatusReady || node.SchedulingEligibility != api.NodeSchedulingEligible {
			return fmt.Errorf("node %s is %s and %s, and the machines are %v", node.Name, node.Status, node.SchedulingEligibility, hosts)
		}
		names = append(names, cmp.Or(hostOf[node.Name], node.Name))
	}
	slices.Sort(hosts)
	slices.Sort(names)
	if len(hosts) != count || !slices.Equal(hosts, names) {
		return fmt.Errorf("the machines are %v, and the nodes %v", hosts, names)
	}
	return nil
}

// cameBack is true of a drained node that was purged, and then registered again by its client's last request, which a
// busy Nomad may apply that late. One that was never purged would still have its drain.
func cameBack(node *api.NodeListStub) bool {
	return node.Status == api.NodeStatusDown && node.SchedulingEligibility == api.NodeSchedulingIneligible && node.LastDrain == nil
}

// ZoneSizes returns the number of machines in each zone that has any, in rising order.
func ZoneSizes(c Machines) []int {
	counts := map[string]int{}
	for _, machine := range c.Machines() {
		counts[machine.Zone]++
	}
	return slices.Sorted(maps.Values(counts))
}
