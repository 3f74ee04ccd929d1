package agentfile

import (
	"cmp"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad-autoscaler/agent/config"
	"github.com/hashicorp/nomad-autoscaler/plugins"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin"
)

// builtIn holds the drivers that the agent needs no file for, by the kind of their block.
var builtIn = map[string][]string{
	sdk.PluginTypeAPM:      {plugins.InternalAPMNomad, plugins.InternalAPMPrometheus, plugins.InternalAPMDatadog, plugins.InternalAPMInfluxDB},
	sdk.PluginTypeStrategy: slices.Sorted(maps.Keys(strategies)),
	sdk.PluginTypeTarget: {
		plugins.InternalTargetNomad, plugins.InternalTargetAWSASG, plugins.InternalTargetAzureVMSS,
		plugins.InternalTargetGCEMIG, plugins.InternalTargetIBMIG,
	},
}

func blocksOf(agent *config.Agent, kind string) []*config.Plugin {
	blocks := map[string][]*config.Plugin{
		sdk.PluginTypeAPM: agent.APMs, sdk.PluginTypeStrategy: agent.Strategies, sdk.PluginTypeTarget: agent.Targets,
	}[kind]
	return slices.SortedFunc(slices.Values(blocks), func(a, b *config.Plugin) int { return cmp.Compare(a.Name, b.Name) })
}

// startProblems finds what the agent's loader passes, and the agent then cannot run with.
func startProblems(agent *config.Agent, place string) []Problem {
	problems := &problemList{place: place}
	enabled := func(source *config.PolicySource) bool { return source.Enabled != nil && *source.Enabled }
	if !slices.ContainsFunc(agent.Policy.Sources, enabled) {
		problems.errorf(`the agent would not start: every policy source is disabled; enable the source "file"`)
	}
	if port := agent.HTTP.BindPort; port < 0 || port > math.MaxUint16 {
		problems.errorf("the agent would not start: bind_port is %d; write one from 1 to %d", port, math.MaxUint16)
	}
	if interval := agent.Policy.DefaultEvaluationInterval; interval < 0 {
		problems.errorf("the agent would crash: default_evaluation_interval is %s; write a positive one", interval)
	}
	if interval := agent.Telemetry.CollectionInterval; interval < 0 {
		problems.errorf("the agent would crash: collection_interval is %s; write a positive one", interval)
	}
	for _, kind := range slices.Sorted(maps.Keys(builtIn)) {
		for _, block := range blocksOf(agent, kind) {
			judgeDriver(problems, kind, block, agent.PluginDir)
		}
	}
	for _, block := range blocksOf(agent, sdk.PluginTypeAPM) {
		judgeAPMConfig(problems, block)
	}
	return problems.found
}

// judgeDriver finds a plugin that the agent cannot launch, which ends it.
func judgeDriver(problems *problemList, kind string, block *config.Plugin, pluginDir string) {
	if block.Driver == plugin.DemandName && kind != sdk.PluginTypeAPM {
		problems.errorf("the agent would not start: %s %q has driver = %q, which is for an apm block; move it", kind, block.Name, block.Driver)
		return
	}
	// Join would make a bare name of "./NAME", which LookPath would seek in PATH.
	_, missing := exec.LookPath(pluginDir + string(filepath.Separator) + strings.TrimSuffix(block.Driver, ".exe"))
	if missing == nil || slices.Contains(builtIn[kind], block.Driver) {
		return
	}
	for otherKind, drivers := range builtIn {
		if slices.Contains(drivers, block.Driver) {
			problems.errorf("the agent would not start: %s %q has driver = %q, which is for a %s block; move it", kind, block.Name, block.Driver, otherKind)
			return
		}
	}
	known := builtIn[kind]
	if kind == sdk.PluginTypeAPM {
		known = append(slices.Clone(known), plugin.DemandName)
	}
	if meant, near := setting.NearMiss(block.Driver, known); near && block.Driver != plugin.DemandName {
		problems.errorf("the agent would not start: %s %q has driver = %.40q, which it lacks; did you mean %q?", kind, block.Name, block.Driver, meant)
		return
	}
	// Files are often checked where no plugin is installed, and a flag can give the agent another directory.
	if installed, _ := os.ReadDir(pluginDir); len(installed) > 0 {
		problems.warnf("the agent would not start: %s %q has driver = %.40q, and %s holds no program of that name; install it, or set plugin_dir",
			kind, block.Name, block.Driver, pluginDir)
	}
}

// judgeAPMConfig leaves out credentials, which may come from an environment that this one lacks.
func judgeAPMConfig(problems *problemList, block *config.Plugin) {
	require := func(key, value string) {
		if strings.TrimSpace(value) == "" {
			problems.errorf("the agent would not start: apm %q lacks %s; add it to the block's config", block.Name, key)
		}
	}
	switch block.Driver {
	case plugins.InternalAPMPrometheus:
		require("address", block.Config["address"])
	case plugins.InternalAPMInfluxDB:
		require("address", block.Config["address"])
		require("database", cmp.Or(block.Config["database"], block.Config["db"]))
	case plugins.InternalAPMNomad:
		// The SDK's own reader of these would link net/http/httptest into the binary.
		for _, key := range []string{"node_filter_ignore_init", "node_filter_ignore_drain", "node_filter_ignore_ineligible"} {
			text, isSet := block.Config[key]
			if _, err := strconv.ParseBool(text); isSet && err != nil {
				problems.errorf("every query about nodes would fail: apm %q has %s = %.40q; write true or false", block.Name, key, text)
			}
		}
	}
}
