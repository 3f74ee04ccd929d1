package state

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

const (
	maxHostLabel = 63
	// DefaultIDAttribute is where the example cloud-init puts the server's ID.
	DefaultIDAttribute = "meta.unique.instance_id"
	// plainIDAttribute is where earlier copies of it do. Without "unique.", each node is a class of its own to Nomad.
	plainIDAttribute = "meta.instance_id"
)

// Host is a machine, as it sees itself.
type Host struct {
	Name      string
	Addresses []netip.Addr
}

// Is needs both the name and an address, since each can repeat: a fixed name in a pool, a private address in two networks.
func (h Host) Is(s *Server) bool {
	return slices.ContainsFunc(s.Addresses, func(a netip.Addr) bool { return !a.IsLoopback() && slices.Contains(h.Addresses, a) }) &&
		slices.Contains(AppendLabels(nil, h.Name), HostLabel(s.Name))
}

// Attribute returns a node's attribute, or its metadata for a name that begins with "meta.".
// Each of the two keys for a server's ID stands in for the other, since a pool has nodes of both while its template changes.
func Attribute(node *drain.Node, name string) string {
	switch name {
	case DefaultIDAttribute:
		return cmp.Or(exactly(node, name), exactly(node, plainIDAttribute))
	case plainIDAttribute:
		return cmp.Or(exactly(node, name), exactly(node, DefaultIDAttribute))
	}
	return exactly(node, name)
}

func exactly(node *drain.Node, name string) string {
	if name == "" {
		return ""
	}
	if key, isMeta := strings.CutPrefix(name, "meta."); isMeta {
		return strings.TrimSpace(node.Meta.Get(key))
	}
	return strings.TrimSpace(node.Attributes.Get(name))
}

// UsualNames returns the names by which a node may know its machine when nothing is configured.
func UsualNames(node *drain.Node) [3]string {
	return [3]string{Attribute(node, "unique.platform.aws.hostname"), Attribute(node, "unique.hostname"), node.Name}
}

// HostLabel makes a server's name into a host name as Nova does: cut first, then tidy.
func HostLabel(name string) string {
	return strings.Trim(strings.Map(func(r rune) rune {
		switch {
		case r >= 'a' && r <= 'z', r >= '0' && r <= '9':
			return r
		case r >= 'A' && r <= 'Z':
			return r + 'a' - 'A'
		case r == ' ', r == '_', r == '.', r == '-':
			return '-'
		}
		return -1
	}, name[:min(len(name), maxHostLabel)]), "-")
}

// AppendLabels adds the labels of the servers that a node's name may stand for: with a domain, or without.
func AppendLabels(labels []string, names ...string) []string {
	for _, name := range names {
		first, _, _ := strings.Cut(name, ".")
		for _, label := range [2]string{HostLabel(name), HostLabel(first)} {
			if label != "" && !slices.Contains(labels, label) {
				labels = append(labels, label)
			}
		}
	}
	return labels
}
