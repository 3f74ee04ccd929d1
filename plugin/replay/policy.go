package replay

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	passthrough "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/pass-through/plugin"
	targetvalue "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/target-value/plugin"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// The keys that a replay varies.
const (
	KeyScaleInAfter = "scale_in_after"
	KeyHeadroom     = "headroom"
)

// The pool and the node class of a policy that no user has written.
const PoolName, NodeClass = "workers", "worker"

// Policy is a scaling block, with what the cloud would say of it.
type Policy struct {
	Name string
	// Keys is its target block, which the Parser reads.
	Keys   map[string]string
	Parser config.Parser

	Min, Max           int
	Interval, Cooldown time.Duration
	// CooldownOnScaleUp is 0 if it follows Cooldown.
	CooldownOnScaleUp time.Duration
	// Target is the percentage of CPU and of memory that its checks keep allocated, or 0 if it is sized by demand.
	Target int

	// Offers is in the order of preference.
	Offers []Offer
	// Boot runs from a create until the node is ready.
	Boot time.Duration
}

// ByDemand is examples/from-zero with no max to speak of, and with the size of its nodes declared.
func ByDemand(boot time.Duration, offers ...Offer) Policy {
	return Policy{
		Name: "size_by_demand", Offers: offers, Boot: boot, Max: config.MaxCount, Interval: 2 * time.Second, Cooldown: time.Second,
		Parser: config.Parser{Driver: cloud.Driver{NewServerSpec: func() cloud.ServerSpec { return anyServer{} }}},
		Keys: map[string]string{
			"pool_name": PoolName, "name_prefix": "worker-", "node_class": NodeClass, "node_purge": "true", "size_by_demand": "true",
			"node_resources": fmt.Sprintf("cpu=%d,memory=%d", offers[0].MHz, offers[0].MB),
		},
	}
}

// ByPercentage returns the agent's percentage check for the same pool, with one size. It checks both CPU and memory, and
// has every key that helps such a policy. It cannot start an empty pool.
func (p Policy) ByPercentage(offer Offer, target int, cooldown time.Duration) Policy {
	percentage := ByDemand(p.Boot, offer)
	percentage.Name, percentage.Target = fmt.Sprintf("%d%%, cooldown %s", target, Short(cooldown)), target
	percentage.Min, percentage.Max, percentage.Interval, percentage.Cooldown = max(p.Min, 1), max(p.Max, 1), p.Interval, cooldown
	delete(percentage.Keys, "size_by_demand")
	delete(percentage.Keys, "node_resources")
	maps.Copy(percentage.Keys, map[string]string{
		"min_size": "1", "wait_for_join": "true", "require_fit": "true", "node_filter_ignore_drain": "true",
	})
	return percentage
}

// With returns a copy that has another value for one key, or lacks the key if that is empty.
func (p Policy) With(key, value string) Policy {
	p.Keys = maps.Clone(p.Keys)
	if p.Keys[key] = value; value == "" {
		delete(p.Keys, key)
	}
	return p
}

// Prices returns the value of the prices key for its offers.
func (p Policy) Prices() string {
	var prices []string
	for _, o := range p.Offers {
		if o.Price > 0 {
			prices = append(prices, o.Name+"="+strconv.FormatFloat(o.Price, 'f', -1, 64))
		}
	}
	return strings.Join(prices, ",")
}

// Settings parses its keys. The prices and the devices are those of its offers.
func (p Policy) Settings() (state.Settings, error) {
	keys := p.Keys
	if keys["prices"] == "" && keys["prices_file"] == "" && config.Separator(keys) == "" {
		keys = p.With("prices", p.Prices()).Keys
	}
	policy, problems := p.Parser.Policy(nil, keys)
	if policy == nil {
		return state.Settings{}, problems.Err()
	}
	policy.Prices, policy.Demand.NodeDevices = config.Prices{}, nil
	for _, o := range p.Offers {
		if o.Devices > 0 {
			policy.Demand.NodeDevices = o.devices()
		}
		if o.Price > 0 {
			policy.Prices[o.Name] = o.Price
		}
	}
	// The point of a replay is what would happen.
	policy.DryRun = false
	return state.Settings{Agent: &config.Agent{}, Policy: policy}, nil
}

// Blueprint returns its offers as a cloud of one zone would.
func (p Policy) Blueprint() (blueprint cloud.Blueprint) {
	for rank, o := range p.Offers {
		blueprint.Offers = append(blueprint.Offers, cloud.Offer{
			Rank: rank, SizeName: o.Name, CPUs: o.CPUs(), MemoryMB: int(o.MB), Devices: int(o.Devices),
			Traits: cloud.Traits{Image: "image", Size: o.Name},
		})
	}
	return blueprint
}

// Wanted is the agent's Handler.calculateNewCount for these metrics, one of each check: up beats no change, which beats
// down, and the larger count wins. The strategies, the cap and that choice are the agent's own code.
func (p Policy) Wanted(metrics []float64, count int) (winner *sdk.ScalingAction, err error) {
	strategy, check := passthrough.NewPassThroughPlugin(hclog.NewNullLogger()), &sdk.ScalingPolicyCheck{Strategy: &sdk.ScalingPolicyStrategy{}}
	if p.Target > 0 {
		strategy, check.Strategy.Config = targetvalue.NewTargetValuePlugin(hclog.NewNullLogger()), map[string]string{"target": strconv.Itoa(p.Target)}
	}
	for _, metric := range metrics {
		evaluation := &sdk.ScalingCheckEvaluation{Check: check, Metrics: sdk.TimestampedMetrics{{Value: metric}}, Action: &sdk.ScalingAction{}}
		if evaluation, err = strategy.Run(evaluation, int64(count)); err != nil {
			return nil, err
		}
		if evaluation.Action.Direction != sdk.ScaleDirectionNone {
			evaluation.Action.CapCount(int64(p.Min), int64(p.Max))
		}
		winner = sdk.PreemptScalingAction(winner, evaluation.Action)
	}
	return winner, nil
}

func (p Policy) cooldownAfter(grown bool) time.Duration {
	if grown {
		return cmp.Or(p.CooldownOnScaleUp, p.Cooldown)
	}
	return p.Cooldown
}

// PercentageAllocated is the metrics of a percentage policy, as the agent's nomad-apm gives them.
func PercentageAllocated(allocated, allocatable Size) []float64 {
	return []float64{100 * float64(allocated.MHz) / float64(allocatable.MHz), 100 * float64(allocated.MB) / float64(allocatable.MB)}
}

// anyServer is the cloud's part of a policy that names no cloud.
type anyServer struct{}

func (anyServer) FullSizeName(text string) string       { return text }
func (anyServer) Keys() []setting.Key                   { return nil }
func (anyServer) Check(cloud.PoolSpec) setting.Problems { return nil }

// Short writes 5m for 5m0s, and 1h for 1h0m0s.
func Short(d time.Duration) string {
	text := d.String()
	if d >= time.Minute && d%time.Minute == 0 {
		text = strings.TrimSuffix(text, "0s")
	}
	if d >= time.Hour && d%time.Hour == 0 {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
