package agentfile

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad-autoscaler/plugins"
	"github.com/hashicorp/nomad-autoscaler/sdk"
)

// The forms that the Nomad APM takes. It parses a query only as it runs it, so it cannot be asked.
var (
	shortQuery = regexp.MustCompile(`^percentage-allocated_(?:cpu|memory)$`)
	nodeQuery  = regexp.MustCompile(`(?s)^node_percentage-allocated_(?:cpu|memory)/([^/]+)/(.*)$`)
	groupQuery = regexp.MustCompile(`(?s)^taskgroup_(?:sum|avg|min|max)_(?:cpu|memory)(?:-allocated)?/[^/]+/.+@[^@]+$`)
)

// judgeQuery takes each fault to stop the whole policy, as a failed query does whatever on_error says.
func (c *check) judgeQuery() {
	if !slices.Contains(builtIn[sdk.PluginTypeAPM], c.apm) {
		return
	}
	if c.QueryWindowHCL == instant && c.apm != plugins.InternalAPMPrometheus {
		c.stopsPolicy("%s does not take query_window = %q; remove it", c.apm, instant)
	}
	switch {
	case strings.TrimSpace(c.Query) == "":
		c.stopsPolicy("there is no query; add one")
	case c.apm == plugins.InternalAPMNomad:
		c.judgeNomadQuery()
	case shortQuery.MatchString(c.Query) || nodeQuery.MatchString(c.Query):
		c.warnf("query = %.80q is one for the Nomad APM, and the source is %s; change one of the two", c.Query, c.apm)
	}
}

func (c *check) judgeNomadQuery() {
	poolClass := c.policy.Target.Config[sdk.TargetConfigKeyClass]
	long := nodeQuery.FindStringSubmatch(c.Query)
	switch {
	case shortQuery.MatchString(c.Query) && poolClass == "":
		c.stopsPolicy("the agent completes query = %q from node_class alone, and the target has none; "+
			"give the nodes a class and add node_class, or use another APM", c.Query)
	case shortQuery.MatchString(c.Query) && strings.Contains(poolClass, "/"):
		c.stopsPolicy("the Nomad APM cuts node_class = %.80q at the slash; give the nodes a class without one", poolClass)
	case shortQuery.MatchString(c.Query):
		c.class = poolClass
	case long != nil:
		c.class = long[1]
		c.judgeClass(long[2], poolClass)
	case groupQuery.MatchString(c.Query):
	case strings.HasPrefix(c.Query, "taskgroup_"):
		c.stopsPolicy("the Nomad APM has no query %.80q; write taskgroup_OPERATION_METRIC/GROUP/JOB@NAMESPACE, "+
			"with sum, avg, min or max, and cpu, memory, cpu-allocated or memory-allocated", c.Query)
	default:
		c.stopsPolicy("the Nomad APM has no query %.80q; write percentage-allocated_cpu or percentage-allocated_memory, "+
			"or in full node_percentage-allocated_cpu/CLASS/class, or name another source", c.Query)
	}
}

// judgeClass only warns of a long query, since another pool's class may be meant.
func (c *check) judgeClass(lastPart, poolClass string) {
	switch {
	case c.class == poolClass:
	case lastPart != "class":
		c.warnf("the Nomad APM takes %.80q for a node class, though the query ends in %.80q, and fails if no node has that class; "+
			"name a class, or use another APM", c.class, lastPart)
	case isSlipFor(c.class, poolClass):
		c.warnf("the query measures the node class %.80q, and fails if no node has it; did you mean %q?", c.class, poolClass)
	}
}

// isSlipFor is true of names that differ only in case, spaces and joiners. Sibling classes often differ by one letter.
func isSlipFor(a, b string) bool {
	dropJoiners := strings.NewReplacer("-", "", "_", "", " ", "")
	return strings.EqualFold(dropJoiners.Replace(a), dropJoiners.Replace(b))
}
