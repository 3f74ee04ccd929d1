package agentfile

import (
	"cmp"
	"time"

	"github.com/hashicorp/nomad-autoscaler/plugins"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin"
)

// Evaluation is how the agent would evaluate a policy, with its defaults filled in.
type Evaluation struct {
	Interval, Cooldown time.Duration
	// CooldownOnScaleUp is 0 if it is left to follow Cooldown.
	CooldownOnScaleUp time.Duration
	Checks            []Check
}

// Check is a check block.
type Check struct {
	Name, Query string
	// APM and Strategy are drivers. Each is empty if the block that it names is not known.
	APM, Strategy string
	// FailsOnError is true if its error ends the evaluation on every agent.
	FailsOnError bool
}

func (c catalog) evaluation(doc *sdk.FileDecodePolicyDoc) Evaluation {
	duration := func(text string) time.Duration {
		d, _ := time.ParseDuration(text) // checkDurations reports it
		return d
	}
	evaluation := Evaluation{
		Interval:          cmp.Or(duration(doc.EvaluationIntervalHCL), c.agent.Policy.DefaultEvaluationInterval),
		Cooldown:          cmp.Or(duration(doc.CooldownHCL), c.agent.Policy.DefaultCooldown),
		CooldownOnScaleUp: duration(doc.CooldownOnScaleUpHCL),
	}
	for _, block := range doc.Checks {
		described := Check{
			Name: block.Name, Query: block.Query, APM: c.driverOf(sdk.PluginTypeAPM, cmp.Or(block.Source, plugins.InternalAPMNomad)),
			FailsOnError: cmp.Or(block.OnError, doc.OnCheckError) == sdk.ScalingPolicyOnErrorFail,
		}
		if described.APM == "" && block.Source == plugin.DemandName {
			described.APM = plugin.DemandName // the config was not given, or the missing block has been reported
		}
		if block.Strategy != nil {
			described.Strategy = c.driverOf(sdk.PluginTypeStrategy, block.Strategy.Name)
		}
		evaluation.Checks = append(evaluation.Checks, described)
	}
	return evaluation
}

func (c catalog) driverOf(kind, name string) string {
	for _, block := range blocksOf(c.agent, kind) {
		if block.Name == name {
			return block.Driver
		}
	}
	return ""
}
