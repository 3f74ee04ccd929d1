package histories

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"time"
)

const (
	firstPool        = "workers"
	joinTimeout      = 3 * time.Minute
	unhealthyTimeout = 2 * time.Minute
)

// policy is the keys that one history's pools share, and what the model must know of them.
type policy struct {
	keys                                     map[string]string
	attaches, systemJob, ignoreSystem, purge bool
	drainOnShutdown, requireFit, onlyEmpty   bool
	autoRepair, deleteStopped, onDrift       bool
	mayInterrupt, keepsRecord                bool
	maxAge, deadline                         time.Duration
	minSize, budget, maxDrains               int
	ownNode                                  string
}

func randomPolicy(rng *rand.Rand) policy {
	oneIn := func(n int) bool { return rng.IntN(n) == 0 }
	p := policy{
		attaches: oneIn(2), systemJob: oneIn(2), ignoreSystem: oneIn(2), purge: oneIn(2),
		autoRepair: true, requireFit: true, onDrift: oneIn(3), budget: 1 + rng.IntN(3),
		drainOnShutdown: oneIn(2),
	}
	strategy := []string{"least_busy", "newest_create_index", "oldest_create_index", "empty_ignore_system", "empty"}[rng.IntN(5)]
	p.systemJob = p.systemJob && strategy != "empty" // no node would ever be empty
	p.onlyEmpty = strings.HasPrefix(strategy, "empty")
	p.keys = map[string]string{
		"node_meta": "team=blue", "node_selector_strategy": strategy,
		"join_timeout": joinTimeout.String(), "unhealthy_timeout": unhealthyTimeout.String(),
		"_nomad_autoscaler_grpc_timeout": "7.5s",
	}
	set := func(key string, value any) { p.keys[key] = fmt.Sprint(value) }
	set("node_drain_ignore_system_jobs", p.ignoreSystem)
	set("node_purge", p.purge)
	set("replace_on_drift", p.onDrift)
	set("replace_budget", p.budget)
	set("node_filter_ignore_drain", oneIn(2))
	set("stop_first", oneIn(2))
	set("evenly_split_azs", oneIn(2))
	set("wait_for_join", oneIn(8))
	if oneIn(2) {
		p.autoRepair = oneIn(2)
		p.deleteStopped = p.autoRepair
		set("auto_repair", p.autoRepair)
	}
	if oneIn(3) {
		p.requireFit = false
		set("require_fit", false)
	}
	if oneIn(3) {
		p.deadline = 5 * time.Minute
		set("node_drain_deadline", p.deadline)
	}
	if oneIn(4) {
		p.mayInterrupt = true
		set("may_interrupt", true)
	}
	if oneIn(5) {
		set("name", "worker")
	} else {
		set("name_prefix", "worker-")
	}
	if oneIn(6) {
		p.maxAge = 70 * time.Minute
		set("max_age", p.maxAge)
	}
	if oneIn(4) {
		p.minSize = 1 + rng.IntN(3)
		set("min_size", p.minSize)
	}
	if oneIn(4) {
		p.maxDrains = 1 + rng.IntN(2)
		set("max_concurrent_drains", p.maxDrains)
	}
	return p
}

func (p policy) newPool(name string) *pool {
	keys := maps.Clone(p.keys)
	keys["pool_name"], keys["node_class"] = name, name
	if keys["name"] != "" {
		keys["name"] = name
	}
	return &pool{name: name, keys: keys}
}

func randomWeather(rng *rand.Rand) weather {
	rate := func(most float64) float64 { return most * float64(rng.IntN(3)) / 2 }
	return weather{
		fail: rate(0.06), loseReply: rate(0.2), crash: rate(0.1), neverJoin: rate(0.2),
		slowList: rate(0.03), hideListed: rate(0.1), failAttach: rate(0.1), failStart: rate(0.3),
	}
}
