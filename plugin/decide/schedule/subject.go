package schedule

import (
	"maps"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Subject is the fact about a node that a filter tests. It says how far one node is a guide to the next.
type Subject struct {
	Kind SubjectKind
	// Variable is such as ${meta.zone}, or empty.
	Variable string

	// At most one of these is set.
	constraint drain.Constraint
	patterns   []string
	mount      *CSIMount
}

// SubjectKind says what a fact depends on.
type SubjectKind int

// The kinds.
const (
	// Caution is for a filter that only a proof needs. Room has its say on devices.
	Caution SubjectKind = iota
	// NoNode is for one that no node can pass.
	NoNode
	// Image is the same on all of a pool's nodes.
	Image
	// Setup is in the client's config, and seldom differs by size or zone.
	Setup
	// Local may well differ by size or zone, or have been set by hand.
	Local
	// Unique differs on every node, in a way that no earlier node shows.
	Unique
	// DynamicVolume belongs to one node, unless each makes its own.
	DynamicVolume
)

func subjectOf(c drain.Constraint) Subject {
	if !strings.HasPrefix(c.Attribute, "${") {
		return Subject{Kind: KindOf(c.Value), Variable: c.Value}
	}
	return Subject{Kind: KindOf(c.Attribute), Variable: c.Attribute, constraint: c}
}

// KindOf returns that of a variable. A node's names follow one pattern, and so count as the Image's.
func KindOf(variable string) SubjectKind {
	begins := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	}
	switch {
	case variable == "${node.unique.name}" || begins("${attr.unique.") && strings.HasSuffix(variable, "hostname}"):
		return Image
	case IsUnique(variable):
		return Unique
	case begins("${node.pool}", "${attr.kernel.", "${attr.os.", "${attr.nomad.", "${attr.cpu.arch}", "${attr.consul.", "${attr.vault.", "${attr.plugins."):
		return Image
	case begins("${node.", "${attr.driver."):
		return Setup
	}
	return Local
}

// IsUnique reports whether Nomad takes the variable to differ on every node.
func IsUnique(variable string) bool { return strings.Contains(variable, ".unique.") }

// Wanted returns the one value that passes, if the filter asks for such.
func (s Subject) Wanted() (value string, exact bool) {
	c := s.constraint
	return c.Value, slices.Contains([]string{"=", "==", "is"}, c.Operator) && !strings.HasPrefix(c.Value, "${")
}

// Accepts returns the test of a node whose fact is some text, such as its zone's name. It is nil if the fact is no text.
func (s Subject) Accepts() func(text string) bool {
	switch c := s.constraint; {
	case s.patterns != nil:
		return datacenterMatcher(s.patterns)
	case s.mount != nil:
		return func(text string) bool {
			return slices.ContainsFunc(s.mount.Topologies, func(segments map[string]string) bool { return hasValue(segments, text) })
		}
	case c.Operator == "" || strings.HasPrefix(c.Value, "${"):
		return nil
	case c.Operator == "is_set" || c.Operator == "is_not_set":
		return func(string) bool { return c.Operator == "is_set" }
	case c.Operator == "!=" || c.Operator == "not":
		return func(text string) bool { return text != c.Value }
	default:
		return comparison(c.Operator, c.Value)
	}
}

// Is reports whether the node's fact is this text.
func (s Subject) Is(node *drain.Node, text string) bool {
	if s.mount != nil {
		plugin := pluginOf(node, s.mount.Plugin)
		return plugin != nil && hasValue(plugin.Topology, text)
	}
	value, set := Variable(node, s.Variable)
	return set && value == text && text != ""
}

func hasValue(segments map[string]string, text string) bool {
	return slices.Contains(slices.Collect(maps.Values(segments)), text)
}
