package agentfile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/plugins"
	fixedvalue "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/fixed-value/plugin"
	passthrough "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/pass-through/plugin"
	targetvalue "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/target-value/plugin"
	threshold "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/threshold/plugin"
	"github.com/hashicorp/nomad-autoscaler/plugins/strategy"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

const (
	keyTrigger     = "within_bounds_trigger"
	defaultTrigger = "5"
)

// strategies holds the agent's own, with the keys that each reads.
var strategies = map[string]struct {
	make func(hclog.Logger) strategy.Strategy
	keys []string
}{
	plugins.InternalStrategyFixedValue:  {fixedvalue.NewFixedValuePlugin, []string{"value"}},
	plugins.InternalStrategyPassThrough: {passthrough.NewPassThroughPlugin, []string{"max_scale_up", "max_scale_down"}},
	plugins.InternalStrategyTargetValue: {targetvalue.NewTargetValuePlugin, []string{"target", "threshold", "max_scale_up", "max_scale_down"}},
	plugins.InternalStrategyThreshold: {
		threshold.NewThresholdPlugin, []string{"lower_bound", "upper_bound", "delta", "percentage", "value", keyTrigger},
	},
}

// judgeStrategy runs the agent's own code once, which is the only time that it reads its keys.
func (c *check) judgeStrategy() {
	known, isBuiltIn := strategies[c.strategy]
	if !isBuiltIn {
		return
	}
	_, err := known.make(hclog.NewNullLogger()).Run(&sdk.ScalingCheckEvaluation{
		Check: &sdk.ScalingPolicyCheck{Strategy: c.Strategy}, Action: &sdk.ScalingAction{}, Metrics: sdk.TimestampedMetrics{{Value: 1}},
	}, 1)
	if err != nil {
		why := fmt.Sprintf("the strategy fails: %.200s; its keys are %s", err, strings.Join(known.keys, ", "))
		if cmp.Or(c.OnError, c.policy.OnCheckError) == sdk.ScalingPolicyOnErrorFail {
			c.stopsPolicy("%s", why)
		} else {
			c.useless = why
		}
		return
	}
	for _, key := range slices.Sorted(maps.Keys(c.Strategy.Config)) {
		if !slices.Contains(known.keys, key) {
			c.warnf("%s ignores the key %.40q; the nearest of its own is %s", c.strategy, key, setting.Nearest(key, known.keys)[0])
		}
	}
	switch c.strategy {
	case plugins.InternalStrategyThreshold:
		c.judgeThreshold()
	case plugins.InternalStrategyTargetValue:
		if target, _ := c.number("target"); c.class != "" && target >= 100 {
			c.warnf("target is %g and the query is a percentage, so the check never grows the pool; write less than 100", target)
		}
	}
}

func (c *check) judgeThreshold() {
	trigger, _ := strconv.Atoi(cmp.Or(c.Strategy.Config[keyTrigger], defaultTrigger))
	lower, hasLower := c.number("lower_bound")
	upper, hasUpper := c.number("upper_bound")
	switch {
	case c.QueryWindowHCL == instant && c.Strategy.Name == plugins.InternalStrategyThreshold && trigger != 1:
		c.stopsPolicy("query_window = %q needs %s = 1; set it", instant, keyTrigger)
	case c.apm == plugins.InternalAPMNomad && trigger > 1:
		c.useless = fmt.Sprintf("the strategy waits for %d values within bounds, and the Nomad APM gives one; set %s = 1", trigger, keyTrigger)
	case hasLower && hasUpper && lower >= upper && trigger > 0:
		c.useless = fmt.Sprintf("no value is at least lower_bound = %g and below upper_bound = %g; raise upper_bound, or swap the two", lower, upper)
	}
}

func (c *check) number(key string) (value float64, isSet bool) {
	value, err := strconv.ParseFloat(c.Strategy.Config[key], 64)
	return value, err == nil
}
