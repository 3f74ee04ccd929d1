// Package loop has a pool's entry points. Each observes the pool, plans, has removals admitted, and runs the plan.
// Those four parts are the packages observe, plan, admit and lifecycle.
package loop

import (
	"context"
	"encoding/json"
	"net/http"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/transport"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/admit"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/sizing"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report/metrics"
)

// Options is the world outside the config.
type Options struct {
	Log    hclog.Logger
	Getenv func(string) string
	// Metrics may be nil.
	Metrics *metrics.Metrics
	// Transport replaces the network, and Nomad the Nomad client, in tests. They are nil otherwise.
	Transport http.RoundTripper
	Nomad     drain.Nomad
	// Peers returns what the agent's other targets have Published. It may be nil.
	Peers func(context.Context) []json.RawMessage
	// CheckAPM fails once the agent's nomad-demand has died. It may be nil.
	CheckAPM func() error
}

// Target is the clients of one agent config, which all of its pools share.
type Target struct {
	agent   *config.Agent
	options Options
	session cloud.Session
	layer   *transport.Layer
	client  *drain.Client
	// index is that of the latest survey of any pool.
	index atomic.Pointer[plan.NodeIndex]
	gate  *admit.Gate
	sizer *sizing.Sizer
}

// Connect makes the clients, and uses no network. The Target is nil if any problem is an error.
func Connect(agent *config.Agent, options Options) (*Target, setting.Problems) {
	if options.Metrics == nil {
		options.Metrics = metrics.New()
	}
	agent.HideCredentials(options.Getenv)
	layer := transport.New(transport.Options{
		Concurrency: agent.APIConcurrency, RateLimit: agent.APIRateLimit,
		Base: options.Transport, Observe: options.Metrics.Request, Secrets: agent.Secrets,
	})
	session, problems := agent.Account.Connect(cloud.Options{
		HTTP: layer.Client, Getenv: options.Getenv, Log: options.Log, Secrets: agent.Secrets, ActionTimeout: agent.ActionTimeout,
	})
	nomad := agent.Nomad
	nomad.AllocID, nomad.Transport = options.Getenv("NOMAD_ALLOC_ID"), options.Transport
	client, err := drain.New(nomad)
	if err != nil {
		problems.Errorf("nomad", "", "%v; fix the agent's nomad block", err)
	}
	if problems.Err() != nil {
		return nil, problems
	}
	if options.Nomad == nil {
		options.Nomad = client
	}
	return &Target{
		agent: agent, options: options, session: session, layer: layer, client: client,
		gate: new(admit.Gate), sizer: sizing.New(options.Log, options.Metrics, options.Peers),
	}, problems
}

// Succeed takes over from the target of the config before, and closes it. What is known of nodes is kept.
func (t *Target) Succeed(old *Target) {
	t.gate, t.sizer = old.gate, old.sizer
	old.Close()
}

// Login proves the cloud's credentials, and writes nothing.
func (t *Target) Login(ctx context.Context) error { return t.session.Login(ctx) }

// Nomad returns the client, for asking what its token can do.
func (t *Target) Nomad() *drain.Client { return t.client }

// Close drops idle connections. Work that still uses the Target goes on.
func (t *Target) Close() {
	t.layer.Close()
	t.client.Close()
}

// Binding is one policy on one Target. It does not change: new config makes a new Binding.
type Binding struct {
	plan.Settings
	options  Options
	provider cloud.Provider
	target   *Target
}

// Bind joins a policy to the target, and uses no network.
func (t *Target) Bind(policy *config.Policy) *Binding {
	return &Binding{
		Settings: plan.Settings{Agent: t.agent, Policy: policy}, options: t.options,
		provider: t.session.Provider(policy.Pool, policy.ServerSpec), target: t,
	}
}
