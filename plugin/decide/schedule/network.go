package schedule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

func (ns *Nodes) networkFilters(n *Needs) (filters []Filter) {
	for _, mode := range n.NetworkModes {
		offers := func(node *drain.Node) bool { return slices.Contains(node.NetworkModes, mode) }
		filters = append(filters, ns.classFilters(fmt.Sprintf("no network %q", mode), "", Image, offers)...)
	}
	for _, request := range n.HostNetworks {
		offers := func(node *drain.Node) bool { _, found := hostNetwork(node, request.Name); return found }
		filters = append(filters, ns.classFilters(fmt.Sprintf("no host network %q", request.Name), "", Setup, offers)...)
		for _, port := range request.StaticPorts {
			open := func(node *drain.Node) bool {
				network, _ := hostNetwork(node, request.Name)
				return !inRanges(port, network.ReservedPorts)
			}
			filters = append(filters, ns.filter(fmt.Sprintf("port %d is reserved on the host network %q", port, request.Name), "", each(ns, open)).about(Subject{Kind: Setup}))
		}
	}
	return filters
}

// hostNetwork takes a name, or a variable that holds one.
func hostNetwork(node *drain.Node, name string) (drain.HostNetwork, bool) {
	if strings.HasPrefix(name, "${") {
		name, _ = Variable(node, name)
	}
	if i := slices.IndexFunc(node.HostNetworks, func(n drain.HostNetwork) bool { return n.Name == name }); i >= 0 {
		return node.HostNetworks[i], true
	}
	return drain.HostNetwork{}, name == "default"
}
