package exoscale_test

import (
	"bytes"
	"errors"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/exoscale"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/transport"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/redact"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const (
	poolName      = "workers"
	changeTime    = 5 * time.Second
	actionTimeout = time.Minute
)

type keys = map[string]string

// fixture is a session with a simulator, on a fake clock.
type fixture struct {
	*testing.T
	cloud   *exosim.Sim
	wire    *sim.Wire
	network *sim.InProcess
	session cloud.Session

	logLock sync.Mutex
	log     bytes.Buffer
}

func simulate(t *testing.T, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, network: &sim.InProcess{}}
		f.cloud = exosim.New(cloudtest.SimOptions{Network: f.network, BootTime: changeTime, StopTime: changeTime, DeleteTime: changeTime})
		defer f.cloud.Close()
		defer time.Sleep(time.Hour) // shared reads outlive their callers
		f.wire = f.cloud.Wire()
		f.restart()
		test(f)
		f.equal("violations", f.cloud.Violations(), []string{})
	})
}

func (f *fixture) connect(config, environment keys) (cloud.Session, error) {
	account := exoscale.Driver().NewAccount()
	problems, unknown := setting.Parse(account.Keys(), config, "")
	f.must(problems.Err())
	f.equal("unknown keys", unknown, []string{})
	session, problems := account.Connect(cloud.Options{
		HTTP:          transport.New(transport.Options{Base: f.network}).Client,
		Getenv:        func(name string) string { return environment[name] },
		Log:           hclog.New(&hclog.LoggerOptions{Output: &f.log, Mutex: &f.logLock}),
		Secrets:       new(redact.Filter),
		ActionTimeout: actionTimeout,
	})
	return session, problems.Err()
}

// restart forgets all that the plugin knew.
func (f *fixture) restart() {
	var err error
	f.session, err = f.connect(f.cloud.AgentConfig(), nil)
	f.must(err)
}

func merged(all ...keys) keys {
	result := keys{}
	for _, some := range all {
		maps.Copy(result, some)
	}
	return result
}

func parseShape(pool cloud.PoolSpec, policy keys) (cloud.ServerSpec, setting.Problems) {
	serverSpec := exoscale.Driver().NewServerSpec()
	problems, unknown := setting.Parse(serverSpec.Keys(), policy, "")
	for _, key := range unknown {
		problems.Errorf(key, "", "unknown")
	}
	return serverSpec, append(problems, serverSpec.Check(pool)...)
}

// provider has the simulator's policy with these keys over it, of which pool_name and security_groups are the core's.
func (f *fixture) provider(changes ...keys) cloud.Provider {
	f.Helper()
	policy := merged(keys{"pool_name": poolName}, f.cloud.Policy(), merged(changes...))
	pool := cloud.PoolSpec{Name: policy["pool_name"], NamePrefix: "worker-", SecurityGroups: strings.Fields(policy["security_groups"])}
	delete(policy, "pool_name")
	delete(policy, "security_groups")
	serverSpec, problems := parseShape(pool, policy)
	f.must(problems.Err())
	return f.session.Provider(pool, serverSpec)
}

func (f *fixture) offers(p cloud.Provider) []cloud.Offer {
	f.Helper()
	blueprint, err := p.Resolve(f.Context())
	f.must(err)
	return blueprint.Offers
}

func newLaunch(offer cloud.Offer) cloud.Launch {
	return cloud.Launch{Name: "worker-1", Offer: offer, Marks: cloud.Marks{Launch: uuid.NewString()}}
}

func (f *fixture) create(p cloud.Provider, offer cloud.Offer) cloud.Ref {
	f.Helper()
	ref, err := p.Create(f.Context(), newLaunch(offer))
	f.must(err)
	return ref
}

func (f *fixture) settle() { time.Sleep(changeTime + time.Second) }

// boot returns a running instance in the policy's first zone.
func (f *fixture) boot(p cloud.Provider) cloud.Instance {
	f.Helper()
	ref := f.create(p, f.offers(p)[0])
	f.settle()
	return f.get(p, ref)
}

func (f *fixture) add(machine cloudtest.Machine) cloud.Ref {
	machine = f.cloud.AddMachine(machine)
	return cloud.Ref{ID: machine.ID, Zone: machine.Zone}
}

func (f *fixture) get(p cloud.Provider, ref cloud.Ref) cloud.Instance {
	f.Helper()
	instance, err := p.Get(f.Context(), ref)
	f.must(err)
	return instance
}

func (f *fixture) list(p cloud.Provider) (refs []cloud.Ref) {
	f.Helper()
	instances, err := p.List(f.Context(), time.Now())
	f.must(err)
	for _, instance := range instances {
		refs = append(refs, instance.Ref)
	}
	return refs
}

func (f *fixture) attachments(p cloud.Provider) []cloud.Attachment {
	f.Helper()
	attachments, err := p.Attachments(f.Context(), "")
	f.must(err)
	return attachments
}

// breakWhere gives the fault to each request that fits the fields that are set.
func (f *fixture) breakWhere(like sim.Request, fault sim.Fault) {
	f.wire.Intercept(func(r sim.Request) sim.Fault {
		if (like.Op == "" || like.Op == r.Op) && (like.Zone == "" || like.Zone == r.Zone) &&
			(like.Method == "" || like.Method == r.Method) && strings.HasSuffix(r.Path, like.Path) {
			return fault
		}
		return sim.Fault{}
	})
}

func (f *fixture) logged(text string) int {
	f.logLock.Lock()
	defer f.logLock.Unlock()
	return strings.Count(f.log.String(), text)
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) equal(what string, got, want any) {
	f.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		f.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// fails wants an error with this text and exactly these kinds.
func (f *fixture) fails(err error, text string, kinds ...error) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		f.Fatalf("got the error %v, want one with %q", err, text)
	}
	for _, kind := range []error{
		cloud.ErrNotFound, cloud.ErrNoCapacity, cloud.ErrQuota, cloud.ErrInvalid,
		cloud.ErrConflict, cloud.ErrRefused, cloud.ErrTransient, cloud.ErrUnknownOutcome,
	} {
		if want := errors.Is(errors.Join(kinds...), kind); errors.Is(err, kind) != want {
			f.Errorf("%v: being of kind %q should be %t", err, kind, want)
		}
	}
}
