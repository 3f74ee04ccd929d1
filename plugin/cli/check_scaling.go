package cli

import (
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

// checkScaling reports what would keep the agent from scaling by the policy.
func (p *policy) checkScaling() {
	for _, problem := range p.RunProblems {
		p.add(problemLevel(problem.Warning), topicScaling, "%s", problem.Message)
	}
	if p.settings == nil || p.byDemand() || p.settings.MinSize > 0 || !slices.Contains(p.MeasuredClasses, p.settings.Filter.Class) {
		return
	}
	// One failed query ends the whole evaluation, so a second check with another APM does not help.
	if p.Min == 0 {
		p.add(levelWarning, topicScaling, "min is 0 and the Nomad APM fails on a pool without nodes, so once empty the policy can never scale; "+
			"set min = 1 and min_size = 1, or measure with another APM alone")
	}
}

// checkMeasuredClasses finds a query of the Nomad APM that has no node to measure, and will get none.
func (p *policy) checkMeasuredClasses(nodes []*drain.Node) {
	for _, class := range p.MeasuredClasses {
		switch {
		case slices.ContainsFunc(nodes, func(node *drain.Node) bool { return node.Alive() && config.Filter{Class: class}.Matches(node) }):
		case class != p.settings.Filter.Class:
			p.add(levelWarning, topicScaling, "the Nomad APM is asked about the node class %q, which no live node has, so the policy cannot scale; "+
				"correct the query", class)
		case p.settings.MinSize == 0 && p.Min > 0 && !p.byDemand(): // otherwise the plugin starts the pool, or there has been a warning
			p.add(levelWarning, topicScaling, "no live node has the class %q, and the Nomad APM fails without one, so the agent will not start the pool "+
				"whatever min says; set min_size = %d", class, p.Min)
		}
	}
}
