package config

import (
	"math"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// The keys that code outside the table names.
const (
	keyDryRun      = "dry-run"
	keySeparator   = "value_separator"
	keyHTTPAuth    = "nomad_http-auth"
	keyPoolName    = "pool_name"
	keyName        = "name"
	keyNamePrefix  = "name_prefix"
	keyNodeClass   = "node_class"
	keyDatacenter  = "datacenter"
	keyNodePool    = "node_pool"
	keyJoinTimeout = "join_timeout"
	keyAutoRepair  = "auto_repair"
	keyMaxAge      = "max_age"
	keyOnDrift     = "replace_on_drift"
	keyWindow      = "replace_window"
	keyTemplate    = "user_data_template"
	keyVars        = "user_data_vars"
)

// Keys of one idea stand in for each other, so a mistake in one does not also make another seem missing.
const (
	ideaNaming    setting.Idea = "naming"
	ideaNodes     setting.Idea = "nodes"
	ideaUserData  setting.Idea = "user data"
	ideaReplacing setting.Idea = "replacing"
)

// agentKeys returns the rows of the agent config that every cloud shares.
func agentKeys(a *Agent) []setting.Key {
	return append([]setting.Key{{
		Name: "id_attribute", Field: parsed("attribute", &a.IDAttribute, parseAttribute),
		Doc: "The node attribute, or `meta.KEY`, that holds the server's ID. It wins over the name. Most clouds need neither.",
	}, {
		Name: "name_attribute", Field: parsed("attribute", &a.NameAttribute, parseAttribute),
		Doc: "The node attribute, or `meta.KEY`, that holds the server's name. Without it, host names and addresses are matched.",
	}, {
		Name: "action_timeout", Field: setting.Duration(&a.ActionTimeout, time.Second), Default: "120s",
		Doc: "How long one create, stop or delete may take.",
	}, {
		Name: "scale_timeout", Field: setting.Duration(&a.ScaleTimeout, time.Second), Default: "2h",
		Doc: "How long a whole scale-out or scale-in may take.",
	}, {
		Name: "status_timeout", Field: setting.Duration(&a.StatusTimeout, time.Second), Default: "5m",
		Doc: "How long one look at the cloud and Nomad may take.",
	}, {
		Name: "ignored_states", Field: ignoredStates(&a.IgnoredStates),
		Doc: "The cloud's states, in any case, in which a server is neither counted nor touched. The states of a working server are refused.",
	}, {
		Name: "stop_first", Field: setting.Flag(&a.StopFirst),
		Doc: "Stop each server before deleting it, in every pool.",
	}, {
		Name: "api_concurrency", Field: setting.Int(&a.APIConcurrency, 1, 1024), Default: "16",
		Doc: "The most requests in flight to the cloud. One that hangs stops counting after 3 seconds, or up to 30 on a slow cloud. " +
			"With those, there are at most three times as many reads, and three times as many writes.",
	}, {
		Name: "api_rate_limit", Field: parsed("number", &a.APIRateLimit, parseRate),
		Doc: "The most requests a second to the cloud. Without it there is no limit.",
	}, {
		Name: "template_dir", Field: setting.Text(&a.TemplateDir),
		Doc: "Confines `user_data_template`, `prices_file` and the template's `file` function to this directory. Relative paths start there.",
	}, {
		Name: "template_env", Field: templateEnv(&a.TemplateEnv),
		Doc: "The only variables that a template's `env` function may read, or `none`. Without it, `env` reads any but the plugin's own credentials.",
	}, {
		Name: "metrics_address", Field: parsed("host:port", &a.MetricsAddress, parseListenAddress),
		Doc: "Where to serve Prometheus metrics. Each target block needs an address of its own.",
	}, agentBudgetKey(&a.Budget)}, append(reportingKeys(&a.Reporting), nomadKeys(&a.Nomad)...)...)
}

// nomadKeys returns the rows that the agent fills in from its nomad block and the NOMAD_* variables.
func nomadKeys(n *drain.Config) []setting.Key {
	return []setting.Key{
		{Name: "nomad_address", Field: setting.Text(&n.Address), Doc: "Nomad's address."},
		{Name: "nomad_region", Field: setting.Text(&n.Region), Doc: "Nomad's region."},
		{Name: "nomad_token", Field: setting.Text(&n.Token), Secret: true, Doc: "The ACL token."},
		{Name: keyHTTPAuth, Field: setting.Verbatim(&n.HTTPAuth), Secret: true, Doc: "`user:password` for HTTP basic authentication."},
		{Name: "nomad_ca-cert", Field: setting.Text(&n.CACert), Doc: "A file of CA certificates."},
		{Name: "nomad_ca-path", Field: setting.Text(&n.CAPath), Doc: "A directory of CA certificates."},
		{Name: "nomad_client-cert", Field: setting.Text(&n.ClientCert), Doc: "The client certificate's file."},
		{Name: "nomad_client-key", Field: setting.Text(&n.ClientKey), Doc: "The file of the client certificate's key."},
		{Name: "nomad_tls-server-name", Field: setting.Text(&n.TLSServerName), Doc: "The name to expect in Nomad's certificate."},
		{Name: "nomad_skip-verify", Field: setting.Bool(&n.SkipVerify), Doc: "Do not verify Nomad's certificate."},
	}
}

// policyKeys returns the rows of a policy that every cloud shares.
func policyKeys(p *Policy) []setting.Key {
	return slices.Concat(launchKeys(p), demandKeys(&p.Demand), priceKeys(p), nodeKeys(p), replaceKeys(p))
}

func launchKeys(p *Policy) []setting.Key {
	return []setting.Key{{
		Name: keyPoolName, Field: parsed("text", &p.Pool.Name, parseName), Required: true,
		Doc: "It marks the pool's servers, so each policy needs its own.",
	}, {
		Name: keyNamePrefix, Field: setting.Text(&p.Pool.NamePrefix), Idea: ideaNaming,
		Doc: "A server's name is this and 13 random characters. Give either this or `name`.",
	}, {
		Name: keyName, Field: setting.Text(&p.Pool.FixedName), Idea: ideaNaming,
		Doc: "One name for every server.",
	}, {
		Name: keyDryRun, Field: setting.Bool(&p.DryRun),
		Doc: "Log what would be done, and change nothing. A plan that stays the same is logged once an hour.",
	}, {
		Name: "security_groups", Field: setting.List(&p.Pool.SecurityGroups),
		Doc: "Security groups, by name or ID.",
	}, {
		Name: "evenly_split_azs", Field: setting.Flag(&p.Pool.SpreadZones),
		Doc: "Keep the zones balanced, when growing and when shrinking.",
	}, {
		// The separator is needed before any row is parsed, so Separator reads it.
		Name: keySeparator, Field: setting.Text(new(string)), Default: ",",
		Doc: "What separates the items of this policy's lists. It may be a space. A line break always separates.",
	}, {
		Name: keyTemplate, Field: setting.Text(&p.UserData.Path), Idea: ideaUserData,
		Doc: "The path of a Go template for the user data.",
	}, {
		Name: keyVars, Field: setting.Pairs(&p.UserData.Vars), Secret: true, Idea: ideaUserData,
		Doc: "The template's `.Vars`. The agent logs every policy, so pass secrets with `env` or `file` instead.",
	}, {
		Name: "user_data_gzip", Field: setting.Bool(&p.UserData.Gzip),
		Doc: "Compress the user data, to fit more within the cloud's limit.",
	}, {
		Name: KeyIntroToken, Field: setting.Bool(&p.UserData.IntroToken),
		Doc: "Give each new server its own Nomad introduction token, as the template's `.IntroToken`. It needs Nomad 1.11.",
	}, {
		Name: keyJoinTimeout, Field: setting.Duration(&p.JoinTimeout, time.Second), Default: "15m",
		Doc: "How long a new server has to join Nomad before it is replaced.",
	}, {
		Name: "wait_for_join", Field: setting.Bool(&p.WaitForJoin),
		Doc: "A scale-out ends only once its nodes have joined, so that the cooldown starts from real capacity.",
	}, {
		Name: "min_size", Field: setting.Int(&p.MinSize, 0, MaxCount),
		Doc: "A floor that the plugin holds by itself, even from an empty pool.",
	}}
}

func nodeKeys(p *Policy) []setting.Key {
	return []setting.Key{{
		Name: keyNodeClass, Field: parsed("text", &p.Filter.Class, parseName), Idea: ideaNodes,
		Doc: "The class of the pool's nodes. At least one of `node_class`, `datacenter` and `node_pool` is required, and all that are given must match.",
	}, {
		Name: keyDatacenter, Field: parsed("text", &p.Filter.Datacenter, parseName), Idea: ideaNodes,
		Doc: "The datacenter of the pool's nodes.",
	}, {
		Name: keyNodePool, Field: parsed("text", &p.Filter.NodePool, parseName), Idea: ideaNodes,
		Doc: "The Nomad node pool of the pool's nodes.",
	}, {
		Name: "node_meta", Field: nodeMeta(&p.NodeMeta),
		Doc: "Metadata to keep on every node of the pool. Keys set by hand stay, a key dropped from here is unset, and `-key` unsets one outright.",
	}, {
		Name: "node_selector_strategy", Default: string(LeastBusy),
		Field: setting.Choice(&p.Strategy, LeastBusy, Empty, EmptyIgnoreSystem, Newest, Oldest),
		Doc:   "Which nodes a scale-in picks.",
	}, {
		Name: "node_drain_deadline", Field: setting.Duration(&p.Drain.Deadline, math.MinInt64),
		Doc: "How long a drain waits before it stops what still runs, batch work too. Without it, or with 0, there is no deadline. A negative one does not wait. " +
			"It never stops a group's last healthy replicas, and a drain that only saves money is given up at the deadline instead.",
	}, {
		Name: "node_drain_ignore_system_jobs", Field: setting.Bool(&p.Drain.IgnoreSystemJobs),
		Doc: "Leave system jobs running until the server is deleted.",
	}, {
		Name: "node_purge", Field: setting.Bool(&p.Purge),
		Doc: "Purge a node from Nomad once its server is gone.",
	}, {
		Name: "node_filter_ignore_init", Field: setting.Bool(&p.IgnoreInit),
		Doc: "The pool stays ready while a node initialises.",
	}, {
		Name: "node_filter_ignore_drain", Field: setting.Bool(&p.IgnoreDrain),
		Doc: "The pool stays ready while a node drains. A scale-in ends once its drains have begun, and a scale-out takes them back.",
	}, {
		Name: "node_filter_ignore_ineligible", Field: setting.Bool(&p.IgnoreIneligible), Default: "true",
		Doc: "A scale-in may pick a node that someone else made ineligible.",
	}, {
		Name: "max_concurrent_drains", Field: parsed("number or percentage", &p.MaxConcurrentDrains, parseAmount),
		Doc: "The most nodes that drain at once. Without it there is no limit.",
	}, {
		Name: "require_fit", Field: setting.Bool(&p.RequireFit), Default: "true",
		Doc: "Pick a node only if its allocations fit on the nodes that stay.",
	}, {
		Name: "may_interrupt", Field: setting.Bool(&p.MayInterrupt),
		Doc: "To save money, move a service even if it is down until it has started elsewhere, as a group of one is.",
	}, {
		Name: "disposable_volumes", Field: volumePatterns(&p.DisposableVolumes),
		Doc: "Host volumes that may be deleted with their server, such as caches, sockets and shared mounts. `*` stands for any text, and `?` for one character.",
	}, {
		Name: "stop_first", Field: setting.Flag(&p.StopFirst),
		Doc: "Stop each server before deleting it.",
	}}
}

func replaceKeys(p *Policy) []setting.Key {
	return []setting.Key{{
		Name: keyAutoRepair, Field: setting.Bool(&p.AutoRepair), Default: "true",
		Doc: "Replace a server that is stopped or in error, or whose node is down. A stopped server is deleted only if the policy itself says `true`.",
	}, {
		Name: "unhealthy_timeout", Field: setting.Duration(&p.UnhealthyTimeout, time.Second), Default: "15m",
		Doc: "How long `auto_repair` waits for a server to recover.",
	}, {
		Name: keyOnDrift, Field: setting.Bool(&p.ReplaceOnDrift), Idea: ideaReplacing,
		Doc: "Replace a server that differs from the policy in image, size, zone, networks, security groups or user-data template.",
	}, {
		Name: keyMaxAge, Field: parsed("duration", &p.MaxAge, parseAge), Idea: ideaReplacing,
		Doc: "Replace a server at this age, such as `30d`. It must exceed `join_timeout`.",
	}, {
		Name: "replace_budget", Field: parsed("number or percentage", &p.ReplaceBudget, parseAmount), Default: "1",
		Doc: "The most replacements under way at once.",
	}, {
		Name: keyWindow, Field: parsed("window", &p.ReplaceWindow, parseWindow), Idea: ideaReplacing,
		Doc: "When drift and age may start a replacement, such as `22:00-04:00` or `Sat,Sun 01:00-05:00 Europe/Zurich`.",
	}}
}
