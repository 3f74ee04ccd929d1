// Package plugin is the Autoscaler's target interface: SetConfig, Status and Scale.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/plugins/base"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/userdata"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/redact"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/loop"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/relay"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report/metrics"
)

// idleTime is how long a pool outlives the agent's last call about it. The agent never says that a policy is gone.
const idleTime = time.Hour

// Options is what a Plugin is made from.
type Options struct {
	Driver cloud.Driver
	// Drivers is all of them, so that an error can name this cloud's equivalent of another's key.
	Drivers []cloud.Driver
	// Version is for each pool's record.
	Version string
	Log     hclog.Logger
	Getenv  func(string) string
	// Transport replaces the network, and Nomad the Nomad client, in tests. They are nil otherwise.
	Transport http.RoundTripper
	Nomad     drain.Nomad
	// RelayDir is where the agent's nomad-demand finds this process. Without it, only Demand answers.
	RelayDir string
	// Neighbours stands in for that directory's sockets in tests, as far as the budget needs them.
	Neighbours Neighbours
}

// Plugin serves one target block of the agent's config.
type Plugin struct {
	options Options
	parser  config.Parser
	metrics *metrics.Metrics
	// raisesInfo is log_info_as_warn.
	raisesInfo *atomic.Bool
	// life ends with Close.
	life context.Context
	end  context.CancelFunc

	mu     sync.Mutex
	agent  *config.Agent
	target *loop.Target
	pools  map[string]*tracked
	relay  *relay.Listener
}

// tracked is a pool, with the policy that it was last asked about.
type tracked struct {
	*loop.Loop
	raw     map[string]string
	binding *loop.Binding
	prices  priceWatch
	turns   turns
	// lastCall is when the agent last asked about it, and expiry frees it idleTime after that.
	lastCall time.Time
	expiry   *time.Timer
}

// New returns a plugin that waits for SetConfig.
func New(options Options) *Plugin {
	secrets := new(redact.Filter)
	raisesInfo := new(atomic.Bool)
	options.Log = secrets.Logger(report.RaiseInfo(options.Log, raisesInfo))
	life, end := context.WithCancel(context.Background())
	return &Plugin{
		life: life, end: end, raisesInfo: raisesInfo,
		options: options, parser: config.Parser{Driver: options.Driver, Others: options.Drivers, Secrets: secrets},
		metrics: metrics.New(), pools: map[string]*tracked{},
	}
}

// PluginInfo gives the driver's name, which the agent checks against the file that it started.
func (p *Plugin) PluginInfo() (*base.PluginInfo, error) {
	return &base.PluginInfo{Name: p.options.Driver.Name, PluginType: sdk.PluginTypeTarget}, nil
}

// SetConfig uses no network. Work in flight ends under the old config, and a bad config changes nothing.
func (p *Plugin) SetConfig(raw map[string]string) error {
	return p.answer(func() error {
		agent, problems := p.parser.Agent(raw)
		if err := p.settle(problems); err != nil {
			return err
		}
		target, problems := loop.Connect(agent, loop.Options{
			Log: p.options.Log, Getenv: p.options.Getenv, Metrics: p.metrics, Version: p.options.Version,
			Transport: p.options.Transport, Nomad: p.options.Nomad, Peers: p.peers, Exchange: p.exchange, CheckAPM: p.checkAPM,
		})
		if err := p.settle(problems); err != nil {
			return err
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		// Every target listens, since another's budget binds it too.
		if err := p.listen(); err != nil && agent.Budget.On() {
			target.Close()
			return fmt.Errorf("%s: the agent's targets cannot tell each other what they spend: %w", config.KeyMaxHourlyCost, err)
		}
		p.raisesInfo.Store(agent.LogInfoAsWarn)
		p.metrics.Serve(agent.MetricsAddress, p.options.Log)
		if p.target != nil {
			target.Succeed(p.target)
		} else {
			target.ExpectPools()
		}
		p.agent, p.target = agent, target
		p.introduce()
		// Otherwise: this process dies before it is first asked, and its budget binds no other.
		go target.Exchange(p.life)
		for _, t := range p.pools {
			t.raw, t.binding = nil, nil
		}
		return nil
	})
}

// Status fails only for a malformed policy, since a first error makes the agent drop the policy for good.
func (p *Plugin) Status(raw map[string]string) (*sdk.TargetStatus, error) {
	status := &sdk.TargetStatus{Meta: map[string]string{}}
	err := p.answer(func() error {
		t, err := p.track(raw)
		if err != nil {
			return err
		}
		ready, count := t.Status(t.binding, t.binding.Policy.StatusDeadline)
		status.Ready, status.Count = ready, int64(count)
		return nil
	})
	if _, malformed := errors.AsType[setting.Problems](err); malformed {
		return nil, err
	} else if err != nil {
		p.options.Log.Error("not ready", "error", err)
	}
	return status, nil
}

// Scale goes by the action's count alone, since its direction can be wrong.
func (p *Plugin) Scale(action sdk.ScalingAction, raw map[string]string) error {
	return p.answer(func() error {
		t, err := p.track(raw)
		if err != nil {
			return err
		}
		wanted, dryRun, err := wantedBy(action)
		if err != nil {
			return err
		}
		return t.Scale(t.binding, wanted, dryRun, action.Reason)
	})
}

// Close stops all work where it stands. The next process picks it up from the marks.
func (p *Plugin) Close() {
	p.mu.Lock()
	pools, target := slices.Collect(maps.Values(p.pools)), p.target
	p.agent, p.target = nil, nil
	p.mu.Unlock()
	p.end()
	p.stopListening()
	for _, t := range pools {
		t.expiry.Stop()
		t.Close()
	}
	if target != nil {
		target.Close()
	}
	p.metrics.Serve("", p.options.Log)
}

// track returns the policy's pool. A policy is parsed when it is new or has changed.
func (p *Plugin) track(raw map[string]string) (tracked, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.target == nil {
		return tracked{}, errors.New("the plugin has no config")
	}
	if t := p.pools[config.PoolName(raw)]; t != nil && t.binding != nil && maps.Equal(t.raw, raw) {
		t.lastCall = time.Now()
		if policy := t.prices.reread(t.binding.Policy, p.options.Log); policy != t.binding.Policy {
			t.binding = p.target.Bind(policy)
		}
		return *t, nil
	}
	policy, problems := p.parser.Policy(p.agent, raw)
	if err := p.settle(problems); err != nil {
		return tracked{}, err
	}
	userdata.NoteSecrets(policy.UserData, p.options.Getenv)
	p.auditUserData(policy, policy.ListedZones(raw))
	if policy.Demand.On {
		if err := p.listen(); err != nil {
			p.options.Log.Error("cannot listen for "+DemandName+", so no pool is sized by demand", "error", err)
		}
		p.introduce()
	}
	t := p.pools[policy.Pool.Name]
	var prices priceWatch
	if t != nil {
		prices = t.prices
	}
	binding := p.target.Bind(prices.begin(policy, p.options.Log))
	if t == nil {
		if len(p.pools) == 0 {
			p.target.ExpectPools()
		}
		t = &tracked{Loop: loop.New(binding)}
		t.expiry = time.AfterFunc(idleTime, func() { p.freeIfIdle(policy.Pool.Name, t) })
		p.pools[policy.Pool.Name] = t
	}
	t.lastCall = time.Now()
	if t.binding != nil {
		if t.turns.fight(t.raw, raw, time.Now()) {
			p.options.Log.Error("two policies take turns with this pool, and each cuts the other's work short; "+
				"keep one, or give each a pool_name of its own", "pool", policy.Pool.Name)
		}
	}
	t.raw, t.binding, t.prices = maps.Clone(raw), binding, prices
	return *t, nil
}

// auditUserData only logs: each launch refuses a bad template by itself, and a scale-in needs none.
func (p *Plugin) auditUserData(policy *config.Policy, zones []string) {
	for _, problem := range policy.AuditUserData(p.agent.Credentials(p.options.Getenv), zones, p.options.Getenv) {
		level := hclog.Error
		if problem.Warning {
			level = hclog.Warn
		}
		p.options.Log.Log(level, problem.Error(), "pool", policy.Pool.Name)
	}
}

// freeIfIdle drops a pool whose policy has been removed, with its caches and metrics, once its work has ended.
func (p *Plugin) freeIfIdle(name string, t *tracked) {
	p.mu.Lock()
	left := idleTime - time.Since(t.lastCall)
	switch {
	case p.target == nil:
	case left > 0 || t.Busy():
		t.expiry.Reset(max(left, time.Minute))
	default:
		delete(p.pools, name)
		p.options.Log.Info("forgetting the pool, since the agent has not asked about it for an hour; its servers stay", "pool", name)
		defer func() {
			signOff(t)
			t.Close()
			p.metrics.Forget(name)
			p.forgetOnceFree(t.prices.parsed.WithFilePrices(t.prices.fromFile))
		}()
	}
	p.mu.Unlock()
}

// settle returns the errors among the problems. If there are none, it logs the warnings.
func (p *Plugin) settle(problems setting.Problems) error {
	if err := problems.Err(); err != nil {
		return err
	}
	for _, warning := range problems {
		p.options.Log.Warn(warning.Error())
	}
	return nil
}
