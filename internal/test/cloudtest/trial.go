package cloudtest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/uuid"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/transport"
)

const pollInterval = 500 * time.Millisecond

// trial is one session with the Subject's cloud, whose requests are counted.
type trial struct {
	*testing.T
	Subject
	ctx              context.Context // outlives the test's own, for the cleaning up
	session          cloud.Session
	poolName         string
	requests, writes atomic.Int64
}

func newTrial(t *testing.T, subject Subject) *trial {
	tr := &trial{
		T: t, Subject: subject, ctx: context.WithoutCancel(t.Context()),
		poolName: "contract-" + uuid.NewString()[:8],
	}
	layer := transport.New(transport.Options{Base: subject.Base, Observe: func(method string, _ int) {
		tr.requests.Add(1)
		if method != http.MethodGet && method != http.MethodHead {
			tr.writes.Add(1)
		}
	}})
	t.Cleanup(layer.Close)
	var err error
	tr.session, err = subject.connect(layer)
	tr.must("Connect", err)
	if sent := tr.requests.Load(); sent > 0 {
		t.Errorf("Connect sent %d requests, want none", sent)
	}
	return tr
}

func (t *trial) must(what string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

func (t *trial) wantKind(what string, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("%s: got the error %v, want one of kind %q", what, err, kind)
	}
}

func (t *trial) wantEqual(what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// wantNone fails if f adds to the counter.
func (t *trial) wantNone(counter *atomic.Int64, what string, f func()) {
	t.Helper()
	before := counter.Load()
	f()
	if sent := counter.Load() - before; sent > 0 {
		t.Errorf("%s: got %d, want none", what, sent)
	}
}

// poll calls f until it returns nil or patience runs out, and returns its last error.
func (t *trial) poll(f func() error) error {
	for deadline := time.Now().Add(t.patience()); ; time.Sleep(pollInterval) {
		if err := f(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// pool is a provider under trial. Its lower-case methods fail the test on any error.
type pool struct {
	cloud.Provider
	t        *trial
	settings cloud.PoolSpec

	mu      sync.Mutex
	created []cloud.Ref
}

// newPool binds a pool to the Subject's policy, with any further keys.
func (t *trial) newPool(name string, keys map[string]string) *pool {
	t.Helper()
	settings := cloud.PoolSpec{Name: name, NamePrefix: "contract-", SecurityGroups: t.SecurityGroups}
	provider, err := t.With(keys).bind(t.session, settings)
	t.must("the policy", err)
	return &pool{Provider: provider, t: t, settings: settings}
}

func (p *pool) resolve() cloud.Blueprint {
	p.t.Helper()
	blueprint, err := p.Resolve(p.t.ctx)
	p.t.must("Resolve", err)
	if len(blueprint.Offers) == 0 {
		p.t.Fatal("Resolve returned no offer")
	}
	return blueprint
}

func (p *pool) newLaunch(offer cloud.Offer) cloud.Launch {
	token := uuid.NewString()
	return cloud.Launch{
		Name: p.settings.InstanceName(token), Offer: offer, UserData: []byte("#cloud-config\n"),
		Marks: cloud.Marks{Launch: token, Zone: offer.Zone, Template: "0123abcd"},
	}
}

// tryCreate remembers the instance, so that it is cleaned up even if List is at fault.
func (p *pool) tryCreate(launch cloud.Launch) (cloud.Ref, error) {
	ref, err := p.Create(p.t.ctx, launch)
	if ref.ID != "" {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.created = append(p.created, ref)
	} else if err == nil {
		err = errors.New("neither an ID nor an error came back")
	}
	return ref, err
}

func (p *pool) create(launch cloud.Launch) cloud.Ref {
	p.t.Helper()
	ref, err := p.tryCreate(launch)
	p.t.must("Create", err)
	return ref
}

// boot returns a new instance once it runs.
func (p *pool) boot(offer cloud.Offer) cloud.Instance {
	p.t.Helper()
	return p.await(p.create(p.newLaunch(offer)), cloud.Running)
}

func (p *pool) get(ref cloud.Ref) cloud.Instance {
	p.t.Helper()
	instance, err := p.Get(p.t.ctx, ref)
	p.t.must("Get", err)
	return instance
}

func (p *pool) list() []cloud.Instance {
	p.t.Helper()
	instances, err := p.List(p.t.ctx, time.Now())
	p.t.must("List", err)
	return instances
}

func (p *pool) listed(ref cloud.Ref) (cloud.Instance, bool) {
	p.t.Helper()
	for _, instance := range p.list() {
		if instance.ID == ref.ID {
			return instance, true
		}
	}
	return cloud.Instance{}, false
}

func (p *pool) wantListing(refs ...cloud.Ref) {
	p.t.Helper()
	var got, want []string
	for _, instance := range p.list() {
		got = append(got, instance.ID)
	}
	for _, ref := range refs {
		want = append(want, ref.ID)
	}
	slices.Sort(got)
	slices.Sort(want)
	p.t.wantEqual("the instances of pool "+p.settings.Name, got, want)
}

// await watches the listing, as the core does. An instance that awaits Attach is as near to running as it gets alone.
func (p *pool) await(ref cloud.Ref, state cloud.State) (instance cloud.Instance) {
	p.t.Helper()
	p.t.must("waiting for "+ref.ID, p.t.poll(func() error {
		p.t.Helper()
		var found bool
		switch instance, found = p.listed(ref); {
		case !found:
			return errors.New("it is not listed")
		case instance.State == state || (instance.AwaitsAttach && state == cloud.Running):
			return nil
		case instance.State == cloud.Errored:
			p.t.Fatalf("%s failed on its way to %s: %v", ref.ID, state, p.get(ref).Fault)
		}
		return fmt.Errorf("it is %s (%s), want %s", instance.State, instance.CloudState, state)
	}))
	return instance
}

func (p *pool) untilGone(ref cloud.Ref) error {
	return p.t.poll(func() error {
		instance, err := p.Get(p.t.ctx, ref)
		switch {
		case errors.Is(err, cloud.ErrNotFound):
			return nil
		case err == nil:
			return fmt.Errorf("%s is still there: %s (%s)", ref.ID, instance.State, instance.CloudState)
		}
		return err
	})
}

func (p *pool) remove(ref cloud.Ref) {
	p.t.Helper()
	p.t.must("Delete", p.Delete(p.t.ctx, ref))
	p.t.must("after Delete", p.untilGone(ref))
}

func (p *pool) attach(ref cloud.Ref) {
	p.t.Helper()
	p.t.must("Attach", p.Attach(p.t.ctx, p.get(ref)))
}

// attachments returns them in order of kind and ID.
func (p *pool) attachments(ownerID string) []cloud.Attachment {
	p.t.Helper()
	attachments, err := p.Attachments(p.t.ctx, ownerID)
	p.t.must("Attachments", err)
	return sortedAttachments(attachments)
}

// cleanUp removes all that the pool holds, and goes on past errors.
func (p *pool) cleanUp() {
	ctx := p.t.ctx
	instances, err := p.List(ctx, time.Now())
	errs, refs := []error{err}, slices.Clone(p.created)
	for _, instance := range instances {
		// A provider that is at fault may list what is not the suite's.
		if instance.Pool == p.settings.Name && p.isLaunch(instance) {
			refs = append(refs, instance.Ref)
		}
	}
	for _, ref := range refs {
		errs = append(errs, p.t.poll(func() error { return p.Delete(ctx, ref) }))
	}
	for _, ref := range refs {
		errs = append(errs, p.untilGone(ref))
		attachments, err := p.Attachments(ctx, ref.ID)
		errs = append(errs, err)
		for _, attachment := range attachments {
			if attachment.Owner.ID == ref.ID {
				errs = append(errs, p.Release(ctx, attachment))
			}
		}
	}
	if err := errors.Join(errs...); err != nil {
		p.t.Errorf("cleaning up; look for what is left of pool %s: %v", p.settings.Name, err)
	}
}

func (p *pool) isLaunch(instance cloud.Instance) bool {
	return len(instance.Marks.Launch) > cloud.NameSuffixLength && instance.Name == p.settings.InstanceName(instance.Marks.Launch)
}
