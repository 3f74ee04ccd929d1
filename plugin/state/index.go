package state

import (
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

// NodeIndex finds the nodes that have something in common with a server. It does not change, so the pools of
// one cluster share it, and each pays for its own servers and not for everyone's nodes.
type NodeIndex struct {
	nodes []*drain.Node
	agent *config.Agent
	// byID has each node under all that could be its server's ID, its own ID included. IDs are in lower case.
	byID, byClaim map[string][]*drain.Node
	byIP          map[netip.Addr][]*drain.Node
	// byLabel is made when it is first needed, which it is not while each server has a live node.
	byLabel func() map[string][]*drain.Node
	// kinds groups the nodes that no filter can tell apart, and claimed is those under any pool's claim.
	kinds   [][]*drain.Node
	Claimed []*drain.Node
}

// indexOf returns the earlier index if it is of these very nodes, or else a new one.
func indexOf(nodes []*drain.Node, agent *config.Agent, earlier *NodeIndex) *NodeIndex {
	if earlier != nil && earlier.agent == agent && slices.Equal(earlier.nodes, nodes) {
		return earlier
	}
	x := &NodeIndex{
		nodes: nodes, agent: agent, byID: make(map[string][]*drain.Node, 2*len(nodes)), byClaim: map[string][]*drain.Node{},
		byIP:    make(map[netip.Addr][]*drain.Node, len(nodes)),
		byLabel: sync.OnceValue(func() map[string][]*drain.Node { return indexLabels(nodes, agent) }),
	}
	kinds := map[config.Filter]int{}
	for i, node := range nodes {
		alone := nodes[i : i+1 : i+1]
		kind := config.Filter{Class: node.Class, Datacenter: node.Datacenter, NodePool: node.NodePool}
		if _, known := kinds[kind]; !known {
			kinds[kind], x.kinds = len(x.kinds), append(x.kinds, nil)
		}
		x.kinds[kinds[kind]] = append(x.kinds[kinds[kind]], node)
		if server := claimedServer(node); server != "" {
			x.Claimed = append(x.Claimed, node)
			file(x.byClaim, strings.ToLower(server), alone)
		}
		for _, id := range [...]string{Attribute(node, agent.IDAttribute), exactly(node, DefaultIDAttribute), exactly(node, plainIDAttribute), node.Name, node.ID} {
			file(x.byID, strings.ToLower(id), alone)
		}
		for _, address := range node.Addresses {
			file(x.byIP, address, alone)
		}
	}
	return x
}

func indexLabels(nodes []*drain.Node, agent *config.Agent) map[string][]*drain.Node {
	index := make(map[string][]*drain.Node, len(nodes))
	var labels []string
	for i, node := range nodes {
		usual := UsualNames(node)
		labels = AppendLabels(AppendLabels(labels[:0], usual[:]...), Attribute(node, agent.NameAttribute))
		for _, label := range labels {
			file(index, label, nodes[i:i+1:i+1])
		}
	}
	return index
}

// file adds a node under a key, once. The node comes as a slice, so that a key with one node allocates nothing.
func file[K comparable](index map[K][]*drain.Node, key K, alone []*drain.Node) {
	var none K
	if key == none {
		return
	}
	switch filed := index[key]; {
	case filed == nil:
		index[key] = alone
	case filed[len(filed)-1] != alone[0]:
		index[key] = append(filed, alone[0])
	}
}

func (x *NodeIndex) foundBy(filter config.Filter) []*drain.Node {
	return slices.Concat(lists.Filter(x.kinds, func(kind []*drain.Node) bool { return filter.Matches(kind[0]) })...)
}

// Node returns the one with this ID, or nil.
func (x *NodeIndex) Node(id string) *drain.Node {
	candidates := x.byID[strings.ToLower(id)]
	if i := slices.IndexFunc(candidates, func(node *drain.Node) bool { return node.ID == id }); i >= 0 {
		return candidates[i]
	}
	return nil
}

// onRecord returns the nodes that our own marks pair with the server.
func (x *NodeIndex) onRecord(s *Server) []*drain.Node {
	nodes := lists.Filter(x.byID[strings.ToLower(s.Marks.Node)], func(node *drain.Node) bool { return node.ID == s.Marks.Node })
	return union(nodes, x.byClaim[strings.ToLower(s.ID)])
}

func (x *NodeIndex) atAddresses(addresses []netip.Addr) (nodes []*drain.Node) {
	for _, address := range addresses {
		nodes = union(nodes, x.byIP[address])
	}
	return nodes
}

// union changes neither list, and may return either.
func union(a, b []*drain.Node) []*drain.Node {
	if len(a) == 0 {
		return b
	}
	return append(slices.Clip(a), lists.Filter(b, func(node *drain.Node) bool { return !slices.Contains(a, node) })...)
}
