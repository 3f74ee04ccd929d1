package cloudtest

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/transport"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

const defaultPatience = 5 * time.Minute

// Subject is a driver and a cloud to try it on. Only Driver, AgentConfig and Policy are required.
type Subject struct {
	Driver cloud.Driver
	// AgentConfig and Policy hold the driver's own keys, and none that the clouds share.
	AgentConfig, Policy map[string]string
	// AttachmentPolicy holds further policy keys. It must give an attachment that outlives its instance, and
	// Policy must give none.
	AttachmentPolicy map[string]string
	// SecurityGroups are given to the suite's pools.
	SecurityGroups []string
	// Getenv is the driver's environment, which is otherwise empty.
	Getenv func(string) string
	// Base carries the requests. If it is nil, real sockets do.
	Base http.RoundTripper
	Log  hclog.Logger
	// Patience bounds each wait. The default is five minutes.
	Patience time.Duration
	// Simulator, if that is what the cloud is, lets Run check that nothing is left and no rule was broken.
	Simulator Simulator
}

// Simulated returns the Subject for a simulator that is reached through base.
func Simulated(driver cloud.Driver, simulator Simulator, base http.RoundTripper) Subject {
	return Subject{
		Driver: driver, Base: base, Simulator: simulator,
		AgentConfig: simulator.AgentConfig(), Policy: simulator.Policy(), AttachmentPolicy: simulator.AttachmentPolicy(),
	}
}

// With returns a copy whose Policy also holds these keys.
func (s Subject) With(keys map[string]string) Subject {
	policy := map[string]string{}
	maps.Copy(policy, s.Policy)
	maps.Copy(policy, keys)
	s.Policy = policy
	return s
}

// Provider builds a provider from AgentConfig and Policy as the plugin would, on a session of its own.
// Its error is setting.Problems.
func (s Subject) Provider(pool cloud.PoolSpec) (cloud.Provider, error) {
	session, err := s.connect(transport.New(transport.Options{Base: s.Base}))
	if err != nil {
		return nil, err
	}
	return s.bind(session, pool)
}

func (s Subject) connect(layer *transport.Layer) (cloud.Session, error) {
	account := s.Driver.NewAccount()
	if err := parse(account.Keys(), s.AgentConfig); err != nil {
		return nil, err
	}
	options := cloud.Options{HTTP: layer.Client, Getenv: s.Getenv, Log: s.Log, ActionTimeout: s.patience()}
	if options.Getenv == nil {
		options.Getenv = func(string) string { return "" }
	}
	if options.Log == nil {
		options.Log = hclog.NewNullLogger()
	}
	session, problems := account.Connect(options)
	return session, problems.Err()
}

func (s Subject) bind(session cloud.Session, pool cloud.PoolSpec) (cloud.Provider, error) {
	shape := s.Driver.NewServerSpec()
	if err := parse(shape.Keys(), s.Policy); err != nil {
		return nil, err
	}
	if err := shape.Check(pool).Err(); err != nil {
		return nil, err
	}
	return session.Provider(pool, shape), nil
}

func (s Subject) patience() time.Duration { return cmp.Or(s.Patience, defaultPatience) }

// keysFor returns the names under which Policy sets these ideas.
func (s Subject) keysFor(ideas ...setting.Idea) []string {
	var names []string
	for _, key := range s.Driver.NewServerSpec().Keys() {
		for _, spelling := range key.Spellings() {
			if s.Policy[spelling] != "" && slices.Contains(ideas, key.Idea) {
				names = append(names, spelling)
			}
		}
	}
	return names
}

func parse(keys []setting.Key, raw map[string]string) error {
	problems, unknown := setting.Parse(keys, raw, raw["value_separator"])
	for _, name := range unknown {
		if name != "value_separator" {
			problems.Errorf(name, "", "it is not one of the driver's own keys; remove it")
		}
	}
	return problems.Err()
}
