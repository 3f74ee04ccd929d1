package schedule

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// operand is one side of a constraint, on one node.
type operand struct {
	text string
	set  bool
}

// satisfying returns the test of a constraint, as Nomad's scheduler applies it.
func (ns *Nodes) satisfying(c drain.Constraint) func(int) bool {
	leftOf, rightOf := ns.operands(c.Attribute), ns.operands(c.Value)
	tests := map[string]func(string) bool{} // by the right side, which is seldom more than one
	return func(node int) bool {
		left, right := leftOf(node), rightOf(node)
		switch c.Operator {
		case "is_set":
			return left.set
		case "is_not_set":
			return !left.set
		case "!=", "not":
			return left.text != right.text // Nomad takes what is not set as empty here
		}
		if tests[right.text] == nil {
			tests[right.text] = comparison(c.Operator, right.text)
		}
		return left.set && right.set && tests[right.text](left.text)
	}
}

// operands looks each variable up once for each node, however many constraints use it.
func (ns *Nodes) operands(target string) func(int) operand {
	if !strings.HasPrefix(target, "${") {
		return func(int) operand { return operand{target, true} }
	}
	column, known := ns.columns[target]
	if !known {
		column = make([]operand, len(ns.all))
		for i := range ns.all {
			column[i].text, column[i].set = Variable(ns.all[i], target)
		}
		ns.columns[target] = column
	}
	return func(node int) operand { return column[node] }
}

// Variable returns the value of a target such as ${node.class} on a node, and whether it is set.
func Variable(node *drain.Node, target string) (string, bool) {
	if key, ok := strings.CutPrefix(target, "${attr."); ok {
		return node.Attributes.Lookup(strings.TrimSuffix(key, "}"))
	}
	if key, ok := strings.CutPrefix(target, "${meta."); ok {
		return node.Meta.Lookup(strings.TrimSuffix(key, "}"))
	}
	switch target {
	case "${node.unique.id}":
		return node.ID, true
	case "${node.unique.name}":
		return node.Name, true
	case "${node.datacenter}":
		return node.Datacenter, true
	case "${node.class}":
		return node.Class, true
	case "${node.pool}":
		return cmp.Or(node.NodePool, defaultNodePool), true
	}
	return "", false
}

// comparison returns a test of the left side. No node passes an unknown operator or a malformed right side.
func comparison(operator, right string) func(left string) bool {
	switch operator {
	case "=", "==", "is":
		return func(left string) bool { return left == right }
	case "<", "<=", ">", ">=":
		return remembered(func(left string) bool { return inOrder(left, operator, right) })
	case "regexp":
		return matcher(right)
	case "version":
		constraints, err := version.NewConstraint(right)
		return versionTest(func(v *version.Version) bool { return err == nil && constraints.Check(v) })
	case "semver":
		return versionTest(func(v *version.Version) bool { return meetsSemver(v, right) })
	case "set_contains", "set_contains_all", "set_contains_any":
		return remembered(func(left string) bool {
			held, wanted := items(left), items(right)
			missing := slices.DeleteFunc(slices.Clone(wanted), func(item string) bool { return slices.Contains(held, item) })
			return len(missing) == 0 || operator == "set_contains_any" && len(missing) < len(wanted)
		})
	}
	return func(string) bool { return false }
}

// remembered spares a costly test the values that most nodes share.
func remembered(test func(string) bool) func(string) bool {
	results := map[string]bool{}
	return func(text string) bool {
		result, known := results[text]
		if !known {
			result = test(text)
			results[text] = result
		}
		return result
	}
}

func matcher(pattern string) func(string) bool {
	compiled, err := regexp.Compile(pattern)
	return remembered(func(text string) bool { return err == nil && compiled.MatchString(text) })
}

func versionTest(test func(*version.Version) bool) func(string) bool {
	return remembered(func(text string) bool {
		v, err := version.NewVersion(text)
		return err == nil && test(v)
	})
}

// meetsSemver differs from a version constraint: it orders prereleases like any other version, and has no ~>.
func meetsSemver(v *version.Version, constraints string) bool {
	for _, constraint := range items(constraints) {
		number := strings.TrimLeft(constraint, "<>=!")
		bound, err := version.NewSemver(strings.TrimSpace(number))
		if err != nil || !holds(v.Compare(bound), cmp.Or(strings.TrimSuffix(constraint, number), "="), 0) {
			return false
		}
	}
	return true
}

// inOrder compares numbers by value, and all else as text.
func inOrder(left, operator, right string) bool {
	if a, err := strconv.ParseInt(left, 10, 64); err == nil {
		if b, err := strconv.ParseInt(right, 10, 64); err == nil {
			return holds(a, operator, b)
		}
	}
	if a, err := strconv.ParseFloat(left, 64); err == nil {
		if b, err := strconv.ParseFloat(right, 64); err == nil {
			return holds(a, operator, b)
		}
	}
	return holds(left, operator, right)
}

func holds[T cmp.Ordered](left T, operator string, right T) bool {
	switch operator {
	case "<", "<=":
		return left < right || operator == "<=" && left == right
	case ">", ">=":
		return left > right || operator == ">=" && left == right
	case "!=":
		return left != right
	}
	return operator == "=" && left == right
}

func items(list string) []string {
	parts := strings.Split(list, ",")
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
	}
	return parts
}
