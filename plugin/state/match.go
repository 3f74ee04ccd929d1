package state

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
)

// ClockSkew is how far the cloud's clock and Nomad's may disagree.
const ClockSkew = 2 * time.Minute

// clues is the nodes that have something in common with one server.
type clues struct {
	*Server
	byRecord, byID, byIP []*drain.Node
	// namesakes is nil if its live node is known without them.
	namesakes *namesakes
}

// namesakes is the servers and nodes that share a name. A fixed name puts a whole pool in one.
type namesakes struct {
	servers, unmatched int
	nodes              []*drain.Node
	sifted             bool // only loose nodes are left
}

type matcher struct {
	Settings
	now       time.Time
	servers   []clues
	unmatched []*clues
	taken     map[*drain.Node]bool
}

// match gives each server its node, and returns the policy's live nodes that are left over.
// The strongest evidence goes first, and a live node comes before any that is down.
func match(servers []*Server, index *NodeIndex, settings Settings, now time.Time) (unmatched []*drain.Node) {
	m := matcher{Settings: settings, now: now, taken: make(map[*drain.Node]bool, len(servers))}
	m.gather(servers, index)
	m.pairOff(true, m.sameID, m.recorded, m.sameNameAndIP)
	m.findNamesakes(index)
	m.pairOff(true, m.sameName, m.sameIP)
	m.pairOff(false, m.sameID, m.recorded, m.sameNameAndIP, m.sameName, m.sameIP)
	for i := range m.servers {
		if group := m.servers[i].namesakes; group != nil && !group.sifted {
			group.nodes, group.sifted = lists.Filter(group.nodes, m.loose), true
		}
		m.servers[i].Lookalike = m.lookalike(&m.servers[i])
	}
	return lists.Filter(index.foundBy(m.Policy.Filter), func(node *drain.Node) bool { return m.loose(node) && claimedServer(node) == "" })
}

func (m *matcher) gather(servers []*Server, index *NodeIndex) {
	m.servers, m.unmatched = make([]clues, len(servers)), make([]*clues, len(servers))
	for i, s := range servers {
		m.servers[i] = clues{Server: s, byRecord: index.onRecord(s), byID: index.byID[strings.ToLower(s.ID)], byIP: index.atAddresses(s.Addresses)}
		m.unmatched[i] = &m.servers[i]
	}
}

// findNamesakes gives them to each server that has no node yet.
func (m *matcher) findNamesakes(index *NodeIndex) {
	if len(m.unmatched) == 0 {
		return
	}
	byName := make(map[string]*namesakes, len(m.unmatched))
	for _, server := range m.unmatched {
		label := HostLabel(server.Name)
		if byName[label] == nil {
			byName[label] = &namesakes{nodes: index.byLabel()[label]}
		}
		server.namesakes = byName[label]
		server.namesakes.unmatched++
	}
	for i := range m.servers {
		if group := byName[HostLabel(m.servers[i].Name)]; group != nil {
			group.servers++
		}
	}
}

// pairOff goes by each kind of evidence in turn.
func (m *matcher) pairOff(alive bool, kinds ...func(*clues) []*drain.Node) {
	for _, evidence := range kinds {
		m.pairOffBy(alive, evidence)
		m.unmatched = slices.DeleteFunc(m.unmatched, func(server *clues) bool { return server.Node != nil })
	}
}

// pairOffBy matches where the evidence points at one node for the server, and one server for the node.
func (m *matcher) pairOffBy(alive bool, evidence func(*clues) []*drain.Node) {
	type choice struct {
		server *clues
		node   *drain.Node
	}
	var choices []choice
	var named []*drain.Node
	for _, server := range m.unmatched {
		free := lists.Filter(evidence(server), func(node *drain.Node) bool {
			wasDownBefore := !node.Alive() && node.StatusSince.Before(server.Created)
			return node.Alive() == alive && !m.taken[node] && !wasDownBefore
		})
		named = append(named, free...)
		// A client that lost its data directory leaves its earlier selves behind, down.
		if len(free) == 1 || len(free) > 1 && !alive {
			latest := slices.MaxFunc(free, func(a, b *drain.Node) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
			choices = append(choices, choice{server, latest})
		}
	}
	suitors := make(map[*drain.Node]int, len(named))
	for _, node := range named {
		suitors[node]++
	}
	for _, c := range choices {
		if suitors[c.node] != 1 {
			continue
		}
		c.server.Node, m.taken[c.node] = c.node, true
		if group := c.server.namesakes; group != nil {
			group.unmatched--
		}
	}
}

// loose is true for a live node that no server has.
func (m *matcher) loose(node *drain.Node) bool { return node.Alive() && !m.taken[node] }

func (m *matcher) configured() bool { return m.Agent.IDAttribute != "" || m.Agent.NameAttribute != "" }

func (m *matcher) idOf(node *drain.Node) string { return Attribute(node, m.Agent.IDAttribute) }

func (m *matcher) sameID(server *clues) []*drain.Node {
	return lists.Filter(server.byID, func(node *drain.Node) bool {
		return !m.configured() || strings.EqualFold(m.idOf(node), server.ID)
	})
}

func (m *matcher) recorded(server *clues) []*drain.Node { return server.byRecord }

func (m *matcher) sameNameAndIP(server *clues) []*drain.Node {
	return lists.Filter(server.byIP, func(node *drain.Node) bool {
		return !m.taken[node] && m.hasName(node, server) && m.mayGuess(server, node)
	})
}

func (m *matcher) sameName(server *clues) []*drain.Node {
	if server.namesakes.unmatched > 1 {
		return nil
	}
	return lists.Filter(server.namesakes.nodes, func(node *drain.Node) bool {
		// A node may advertise an address that the cloud never sees, but then nothing else may be in doubt.
		agrees := len(server.Addresses) == 0 || len(node.Addresses) == 0 || slices.Contains(server.byIP, node)
		beyondDoubt := m.Policy.Pool.FixedName == "" && server.namesakes.servers == 1 && m.Policy.Filter.Matches(node)
		return !m.taken[node] && (agrees || beyondDoubt) && m.hasName(node, server) && m.mayGuess(server, node)
	})
}

// sameIP needs the filter too, since private addresses repeat from one network to the next.
func (m *matcher) sameIP(server *clues) []*drain.Node {
	return lists.Filter(server.byIP, func(node *drain.Node) bool {
		return !m.configured() && m.Policy.Filter.Matches(node) && m.mayGuess(server, node)
	})
}

func (m *matcher) hasName(node *drain.Node, server *clues) bool {
	if m.configured() {
		return m.idOf(node) == "" && slices.Contains(AppendLabels(nil, Attribute(node, m.Agent.NameAttribute)), HostLabel(server.Name))
	}
	usual := UsualNames(node)
	return slices.Contains(AppendLabels(nil, usual[:]...), HostLabel(server.Name))
}

// mayGuess is false for the node of an earlier server whose name or address this one has inherited.
func (m *matcher) mayGuess(server *clues, node *drain.Node) bool {
	if other := claimedServer(node); other != "" && other != server.ID || Predates(node, server.Server) {
		return false
	}
	// A node that is only a little older may be down to the clocks. If it were a dead server's, it would not live on.
	older := !node.FirstSeen.IsZero() && node.FirstSeen.Before(server.Created.Truncate(time.Second))
	return !older || node.Alive() && m.now.Sub(server.Created) > ClockSkew
}

func Predates(node *drain.Node, s *Server) bool {
	return !node.FirstSeen.IsZero() && node.FirstSeen.Add(ClockSkew).Before(s.Created)
}

// lookalike returns a live node that draining the server's own would not empty, and that may run on it.
func (m *matcher) lookalike(server *clues) *drain.Node {
	var suspects [][]*drain.Node
	if server.namesakes == nil || server.HasLiveNode() {
		suspects = [][]*drain.Node{m.sameID(server), m.sameNameAndIP(server)}
	} else {
		suspects = [][]*drain.Node{server.byID, server.byRecord, server.byIP, server.namesakes.nodes}
	}
	for _, nodes := range suspects {
		if i := slices.IndexFunc(nodes, m.loose); i >= 0 {
			return nodes[i]
		}
	}
	return nil
}
