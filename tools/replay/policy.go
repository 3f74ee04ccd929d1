package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	passthrough "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/pass-through/plugin"
	targetvalue "github.com/hashicorp/nomad-autoscaler/plugins/builtin/strategy/target-value/plugin"
	"github.com/hashicorp/nomad-autoscaler/plugins/strategy"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

const (
	poolName, nodeClass = "workers", "worker"
	evaluationInterval  = 2 * time.Second
	mostServers         = 1000
)

// policy is a scaling block.
type policy struct {
	name     string
	min      int
	cooldown time.Duration
	// keys is its target block.
	keys map[string]string
	// query returns the metric of each check. All checks have the same strategy.
	query          func(*world) ([]float64, error)
	strategy       strategy.Strategy
	strategyConfig map[string]string
	// timers holds the times after a change at which its answer may change again, with no other cause.
	timers []time.Duration
	sizes  []offer
}

func targetKeys(more map[string]string) map[string]string {
	keys := map[string]string{"pool_name": poolName, "name_prefix": "worker-", "node_class": nodeClass, "node_purge": "true"}
	maps.Copy(keys, more)
	return keys
}

// byDemand is examples/from-zero, with the size of its nodes declared.
func byDemand(scaleInAfter time.Duration, sizes ...offer) policy {
	var prices []string
	for _, o := range sizes {
		if o.price > 0 {
			prices = append(prices, o.name+"="+strconv.FormatFloat(o.price, 'f', -1, 64))
		}
	}
	return policy{
		name: "size_by_demand", sizes: sizes, cooldown: time.Second, strategy: passthrough.NewPassThroughPlugin(hclog.NewNullLogger()),
		// A change may take a second tick to be seen, and a swap a further one to begin.
		// Services beside batch work wait for twice as long.
		timers: []time.Duration{
			evaluationInterval, scaleInAfter, scaleInAfter + evaluationInterval, scaleInAfter + 2*evaluationInterval,
			2 * scaleInAfter, 2*scaleInAfter + evaluationInterval,
		},
		keys: targetKeys(map[string]string{
			"size_by_demand": "true", "scale_in_after": scaleInAfter.String(), "prices": strings.Join(prices, ","),
			"node_resources": fmt.Sprintf("cpu=%d,memory=%d", sizes[0].cpuMHz, sizes[0].memoryMB),
		}),
		query: func(w *world) ([]float64, error) {
			count, err := w.plugin.Demand(poolName)
			return []float64{float64(count)}, err
		},
	}
}

// byPercentage checks both CPU and memory, and has every key that helps such a policy. It cannot start an empty pool.
func byPercentage(server offer, target int, cooldown, drainDeadline time.Duration) policy {
	return policy{
		name: fmt.Sprintf("%d%%, cooldown %s", target, short(cooldown)), sizes: []offer{server}, min: 1, cooldown: cooldown,
		strategy: targetvalue.NewTargetValuePlugin(hclog.NewNullLogger()), strategyConfig: map[string]string{"target": strconv.Itoa(target)},
		keys: targetKeys(map[string]string{
			"min_size": "1", "wait_for_join": "true", "require_fit": "true", "node_filter_ignore_drain": "true",
			"node_drain_deadline": drainDeadline.String(),
		}),
		query: func(w *world) ([]float64, error) { return percentageAllocated(w.client) },
	}
}

// percentageAllocated is the agent's nomad-apm with node_filter_ignore_drain, for CPU and for memory. As in its
// getPoolResources, it sums over the nodes that are ready and eligible, and the allocations that are to go on running.
func percentageAllocated(nomad drain.Nomad) ([]float64, error) {
	nodes, err := nomad.Nodes(context.Background(), time.Now())
	if err != nil {
		return nil, err
	}
	allocations, err := nomad.Allocations(context.Background())
	if err != nil {
		return nil, err
	}
	var allocatable, allocated size
	for _, node := range nodes {
		if !node.TakesWork() {
			continue
		}
		allocatable.cpuMHz += node.Capacity.CPU
		allocatable.memoryMB += node.Capacity.MemoryMB
		for i := range allocations[node.ID] {
			if a := &allocations[node.ID][i]; !a.Stopping {
				allocated.cpuMHz += a.Resources.CPU
				allocated.memoryMB += a.Resources.MemoryMB
			}
		}
	}
	if allocatable == (size{}) {
		return nil, errors.New("no nodes identified within pool")
	}
	percent := func(part, whole int64) float64 { return float64(part) * 100 / float64(whole) }
	return []float64{percent(allocated.cpuMHz, allocatable.cpuMHz), percent(allocated.memoryMB, allocatable.memoryMB)}, nil
}
