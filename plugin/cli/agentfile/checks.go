package agentfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad-autoscaler/agent/config"
	"github.com/hashicorp/nomad-autoscaler/plugins"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin"
)

const (
	neverScales = "the policy can never scale: "
	instant     = "instant" // a query_window
)

// catalog is the agent config that a policy's names refer to.
type catalog struct {
	agent *config.Agent
	whole bool // false if there is no config, or a broken one, so that a block which seems to be missing may exist
}

// judgePolicy finds what would keep the agent from scaling by a policy that it has read.
func (c catalog) judgePolicy(block *sdk.FileDecodeScalingPolicy) (problems []Problem, measuredClasses []string) {
	var all problemList
	switch kind := cmp.Or(block.Type, sdk.ScalingPolicyTypeCluster); {
	case kind != sdk.ScalingPolicyTypeCluster && kind != sdk.ScalingPolicyTypeHorizontal:
		all.errorf(neverScales+`the agent runs no checks for type = %.40q; write "cluster"`, kind)
	case c.agent.PolicyEval.Workers[kind] == 0:
		all.errorf(neverScales+"the agent's policy_eval block has workers = { %s = 0 }; give it at least 1", kind)
	}
	var checks []*check
	for _, doc := range block.Doc.Checks {
		if doc.Strategy == nil { // the agent's own validation reports it
			continue
		}
		judged := c.judgeCheck(doc, block.Doc)
		checks = append(checks, judged)
		all.found = append(all.found, judged.problems.found...)
		if judged.class != "" && !slices.Contains(measuredClasses, judged.class) {
			measuredClasses = append(measuredClasses, judged.class)
		}
	}
	othersWork := slices.ContainsFunc(checks, func(other *check) bool { return other.useless == "" })
	for _, judged := range checks {
		switch {
		case judged.useless == "":
		case othersWork:
			all.warnf("check %q never asks for a change: %s", judged.Name, judged.useless)
		default:
			all.errorf(neverScales+"in check %q, %s", judged.Name, judged.useless)
		}
	}
	return all.found, measuredClasses
}

// check is a check block, and what has been found out about it.
type check struct {
	*sdk.FileDecodePolicyCheckDoc
	policy *sdk.FileDecodePolicyDoc
	// apm and strategy are the drivers, or empty if they are unknown or unused.
	apm, strategy string
	class         string // the node class that it measures, if any

	problems problemList
	useless  string // why it never asks for a change, though the policy's other checks still can
}

// stopsPolicy reports a fault that makes the agent drop the policy, or fail each of its evaluations.
func (c *check) stopsPolicy(format string, args ...any) {
	c.problems.errorf(neverScales+"in check %q, %s", c.Name, fmt.Sprintf(format, args...))
}

func (c *check) warnf(format string, args ...any) {
	c.problems.warnf("in check %q, %s", c.Name, fmt.Sprintf(format, args...))
}

func (c catalog) judgeCheck(doc *sdk.FileDecodePolicyCheckDoc, policy *sdk.FileDecodePolicyDoc) *check {
	judged := &check{FileDecodePolicyCheckDoc: doc, policy: policy}
	judged.strategy = c.driver(judged, sdk.PluginTypeStrategy, "strategy", doc.Strategy.Name)
	if doc.Strategy.Name != plugins.InternalStrategyFixedValue { // the agent goes by the name here, not the driver
		judged.apm = c.driver(judged, sdk.PluginTypeAPM, "source =", cmp.Or(doc.Source, plugins.InternalAPMNomad))
		judged.judgeQuery()
	}
	judged.judgeStrategy()
	return judged
}

// driver returns that of the named block, or "" after reporting that there is none.
func (c catalog) driver(in *check, kind, written, name string) string {
	if driver := c.driverOf(kind, name); driver != "" {
		return driver
	}
	var names []string
	for _, block := range blocksOf(c.agent, kind) {
		names = append(names, block.Name)
	}
	fix := fmt.Sprintf("add one, or write one of %s", strings.Join(names, ", "))
	meant, near := setting.NearMiss(name, names)
	if near {
		fix = fmt.Sprintf("did you mean %q?", meant)
	} else if kind == sdk.PluginTypeAPM && name == plugin.DemandName {
		fix = fmt.Sprintf("add apm %q { driver = %[1]q } to its config", name)
	}
	if c.whole || near {
		in.stopsPolicy("%s %.40q names no %s block of the agent; %s", written, name, kind, fix)
	}
	return ""
}
