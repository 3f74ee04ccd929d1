package openstack

import (
	"bytes"
	"errors"
	"maps"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/transport"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/redact"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const (
	testPool      = "workers"
	stepTime      = 5 * time.Second
	actionTimeout = time.Minute
)

type keys = map[string]string

func merged(all ...keys) keys {
	result := keys{}
	for _, some := range all {
		maps.Copy(result, some)
	}
	return result
}

// fixture is a simulated cloud, and what the next provider will be made from.
type fixture struct {
	*testing.T
	sim     *novasim.Sim
	wire    *sim.Wire
	network *sim.InProcess
	config  keys
	pool    cloud.PoolSpec
	log     bytes.Buffer
}

func simulated(t *testing.T, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, network: &sim.InProcess{}, pool: cloud.PoolSpec{Name: testPool, NamePrefix: "worker-"}}
		f.sim = novasim.New(cloudtest.SimOptions{Network: f.network, BootTime: stepTime, StopTime: stepTime, DeleteTime: stepTime})
		defer f.sim.Close()
		f.wire, f.config = f.sim.Wire(), f.sim.AgentConfig()
		test(f)
		same(t, "violations", f.sim.Violations(), nil)
	})
}

func connect(t testing.TB, base http.RoundTripper, log hclog.Logger, config, env keys) (cloud.Session, setting.Problems) {
	t.Helper()
	account := Driver().NewAccount()
	problems, unknown := setting.Parse(account.Keys(), config, "")
	if problems.Err() != nil || len(unknown) > 0 {
		t.Fatalf("the agent config: %v, unknown keys %q", problems, unknown)
	}
	secrets := new(redact.Filter)
	layer := transport.New(transport.Options{Base: base, Secrets: secrets})
	t.Cleanup(layer.Close)
	return account.Connect(cloud.Options{
		HTTP: layer.Client, Log: log, Secrets: secrets, ActionTimeout: actionTimeout, Getenv: func(name string) string { return env[name] },
	})
}

func checked(pool cloud.PoolSpec, policy keys) (cloud.ServerSpec, setting.Problems) {
	serverSpec := Driver().NewServerSpec()
	problems, unknown := setting.Parse(serverSpec.Keys(), policy, policy["value_separator"])
	for _, key := range unknown {
		if key != "value_separator" {
			problems.Errorf(key, "", "unknown")
		}
	}
	return serverSpec, append(problems, serverSpec.Check(pool)...)
}

// provider has a session of its own, as after a restart.
func (f *fixture) provider(policy ...keys) cloud.Provider {
	f.Helper()
	session, problems := connect(f, f.network, hclog.New(&hclog.LoggerOptions{Output: &f.log}), f.config, nil)
	must(f, problems.Err())
	serverSpec, problems := checked(f.pool, merged(f.sim.Policy(), merged(policy...)))
	must(f, problems.Err())
	return session.Provider(f.pool, serverSpec)
}

func (f *fixture) offer(p cloud.Provider) cloud.Offer {
	f.Helper()
	blueprint, err := p.Resolve(f.Context())
	must(f, err)
	return blueprint.Offers[0]
}

func (f *fixture) get(p cloud.Provider, id string) cloud.Instance {
	f.Helper()
	instance, err := p.Get(f.Context(), cloud.Ref{ID: id})
	must(f, err)
	return instance
}

func (f *fixture) list(p cloud.Provider) []cloud.Instance {
	f.Helper()
	instances, err := p.List(f.Context(), time.Now())
	must(f, err)
	return instances
}

func (f *fixture) boot(p cloud.Provider) cloud.Instance {
	f.Helper()
	offer := f.offer(p)
	ref, err := p.Create(f.Context(), cloud.Launch{Name: "worker-1", Offer: offer, Marks: cloud.Marks{Zone: offer.Zone}})
	must(f, err)
	time.Sleep(2 * stepTime)
	return f.get(p, ref.ID)
}

func (f *fixture) byHand() string { return f.sim.AddMachine(cloudtest.Machine{Pool: f.pool.Name}).ID }

func (f *fixture) attachments(p cloud.Provider) []cloud.Attachment {
	f.Helper()
	attachments, err := p.Attachments(f.Context(), "")
	must(f, err)
	return attachments
}

// fail breaks the requests whose path holds the given text.
func (f *fixture) fail(path string, fault sim.Fault) {
	f.wire.Intercept(func(r sim.Request) sim.Fault {
		if strings.Contains(r.Path, path) {
			return fault
		}
		return sim.Fault{}
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// wantError checks the kind unless that is nil, and that the text holds each of the words.
func wantError(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want one of kind %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error lacks %q: %v", word, err)
		}
	}
}
