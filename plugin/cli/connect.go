package cli

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/userdata"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/redact"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/cli/agentfile"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/loop"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// connection is a target's clients, and the warnings that they have logged.
type connection struct {
	*loop.Target
	mu     sync.Mutex
	logged []string
	// heard is what the agent's other targets would publish, and connectTo connects to one of them.
	heard     []json.RawMessage
	connectTo func(*target) *connection
	// seesWork is true once check has found that the token may read every job.
	seesWork bool
}

// connect returns nil if the target's config is wrong, which has then been reported.
func (in *invocation) connect(t *target) *connection {
	if t.agent == nil {
		return nil
	}
	for _, p := range slices.Concat(t.policies, t.peers) {
		if p.settings != nil {
			userdata.NoteSecrets(p.settings.UserData, in.Getenv)
		}
	}
	c := &connection{connectTo: in.connect}
	log := in.secrets.Logger(hclog.New(&hclog.LoggerOptions{Level: hclog.Warn, Output: c, DisableTime: true}))
	connected, problems := loop.Connect(t.agent, loop.Options{
		Log: log, Getenv: in.Getenv, Transport: in.Transport, Peers: func(context.Context) []json.RawMessage { return c.heard },
	})
	if t.problems(topicLogin, problems); connected == nil {
		return nil
	}
	c.Target = connected
	// A command that acts, such as pause, must not wait for another cloud.
	if slices.Contains([]string{"check", "status", "plan"}, in.command) {
		c.countSpending(t)
	}
	return c
}

// nomadByEnvironment takes the keys that a target block would inherit if the agent's config said nothing.
func (in *invocation) nomadByEnvironment() (*drain.Client, error) {
	parser := config.Parser{Driver: in.Drivers[0], Secrets: &in.secrets}
	agent, problems := parser.Agent(agentfile.Load(nil, nil, in.driverNames(), in.Getenv).Targets[0].Config)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return in.nomadOf(agent)
}

// nomadOf is for a command that needs no login to the cloud.
func (in *invocation) nomadOf(agent *config.Agent) (*drain.Client, error) {
	access := agent.Nomad
	access.Transport = in.Transport
	return drain.New(access)
}

// Write takes one line of the log, and drops its level.
func (c *connection) Write(line []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, text, _ := strings.Cut(string(line), "]")
	c.logged = append(c.logged, strings.TrimSpace(text))
	return len(line), nil
}

// reportLog turns what the agent's log would have shown into findings.
func (c *connection) reportLog(to reporter) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, text := range c.logged {
		to.add(levelWarning, topicLog, "%s", text)
	}
	c.logged = nil
}

// bounded limits one step of a command as the agent's config limits a Status.
func (t *target) bounded() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), t.agent.StatusTimeout)
}

func (c *connection) inspect(p *policy, how loop.Inspect) (loop.Inspection, error) {
	ctx, cancel := p.target.bounded()
	defer cancel()
	defer c.reportLog(p.reporter)
	return c.Bind(p.settings).Inspect(ctx, how)
}

// poolLook is a pool as one look found it.
type poolLook struct {
	*state.Pool
	replacing state.Plan
	intents   map[string]state.Intent // of replacing
	seesWork  bool
	secrets   *redact.Filter
}

func newPoolLook(seen loop.Inspection, secrets *redact.Filter) poolLook {
	return poolLook{Pool: seen.Pool, replacing: seen.Upkeep, intents: seen.Upkeep.Intents(), seesWork: seen.WorkErr == nil, secrets: secrets}
}

// look reports what keeps the pool from being seen, in whole or in part.
func (c *connection) look(p *policy) (s poolLook, ok bool) {
	return p.lookOf(c.inspect(p, loop.Inspect{AllJobs: true}))
}

func (p *policy) lookOf(seen loop.Inspection, err error) (s poolLook, ok bool) {
	if p.failed(topicServers, err) {
		return poolLook{}, false
	}
	if seen.RecipeErr != nil {
		p.add(levelWarning, topicNames, "drift and replacements are not shown: %s", seen.RecipeErr)
	}
	if seen.WorkErr != nil {
		p.add(levelWarning, topicNomad, "allocations and replacements are not shown: %s", seen.WorkErr)
	}
	return newPoolLook(seen, p.secrets), true
}
