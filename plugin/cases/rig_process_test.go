package cases

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	testrig "github.com/nomad-cloud-target/nomad-cloud-target/internal/test/rig"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin"
)

var errKilled = errors.New("the process was killed")

// process is one life of the plugin, and its way to the network.
type process struct {
	*plugin.Plugin
	network http.RoundTripper
	// writesLeft counts down to the process's death, if it is positive.
	writesLeft atomic.Int64
	dead       atomic.Bool
}

func (p *process) RoundTrip(request *http.Request) (*http.Response, error) {
	write := request.Method != http.MethodGet && !strings.HasSuffix(request.URL.Path, "/auth/tokens")
	if p.dead.Load() {
		return nil, errKilled
	}
	last := write && p.writesLeft.Add(-1) == 0
	if last {
		p.dead.Store(true)
	}
	response, err := p.network.RoundTrip(request)
	if last {
		go p.Close()
		return nil, errKilled
	}
	return response, err
}

// plugin returns the running plugin, and starts one if there is none.
func (r *rig) plugin() *process {
	r.t.Helper()
	if r.process == nil {
		env := maps.Clone(r.env)
		r.process = &process{network: r.network}
		r.process.Plugin = plugin.New(plugin.Options{
			Driver: r.watchedDriver(), Drivers: testrig.Drivers(),
			Log: r.log.logger(), Getenv: func(name string) string { return env[name] }, Transport: r.process,
		})
		if err := r.process.SetConfig(maps.Clone(r.config)); err != nil {
			r.t.Fatalf("SetConfig: %v", err)
		}
	}
	return r.process
}

// kill ends the plugin where it stands. The next call starts a new one.
func (r *rig) kill() {
	if r.process != nil {
		r.process.dead.Store(true)
		r.process.Close()
	}
	r.process, r.scaling = nil, nil
}

// restart replaces the plugin with a new process, which reads r.config and r.env.
func (r *rig) restart() {
	r.t.Helper()
	r.kill()
	r.plugin()
}

// dieAtWrite kills the plugin once its nth write from now, to the cloud or to Nomad, has taken effect.
// It never sees the reply.
func (r *rig) dieAtWrite(n int) { r.plugin().writesLeft.Store(int64(n)) }

// beforeProviderCall has f run, with the method's name, as the core calls the provider. nil ends that.
func (r *rig) beforeProviderCall(f func(method string)) { r.locked(func() { r.beforeCall = f }) }

func (r *rig) watchedDriver() cloud.Driver {
	driver := r.driver()
	newAccount := driver.NewAccount
	driver.NewAccount = func() cloud.Account { return watchedAccount{newAccount(), r} }
	return driver
}

type watchedAccount struct {
	cloud.Account
	rig *rig
}

func (a watchedAccount) Connect(options cloud.Options) (cloud.Session, setting.Problems) {
	session, problems := a.Account.Connect(options)
	if session == nil {
		return nil, problems
	}
	return watchedSession{session, a.rig}, problems
}

type watchedSession struct {
	cloud.Session
	rig *rig
}

func (s watchedSession) Provider(pool cloud.PoolSpec, shape cloud.ServerSpec) cloud.Provider {
	return watchedProvider{s.Session.Provider(pool, shape), s.rig, pool.Name}
}

// watchedProvider lets the rig judge a stop or delete when it is asked for, which is before it takes effect.
type watchedProvider struct {
	cloud.Provider
	rig  *rig
	pool string
}

func (p watchedProvider) enter(method string) {
	var hook func(string)
	if p.rig.locked(func() { hook = p.rig.beforeCall }); hook != nil {
		hook(method)
	}
}

func (p watchedProvider) Resolve(ctx context.Context) (cloud.Blueprint, error) {
	p.enter("Resolve")
	return p.Provider.Resolve(ctx)
}

func (p watchedProvider) Quotas(ctx context.Context) ([]cloud.Quota, error) {
	p.enter("Quotas")
	return p.Provider.Quotas(ctx)
}

func (p watchedProvider) List(ctx context.Context, since time.Time) ([]cloud.Instance, error) {
	p.enter("List")
	return p.Provider.List(ctx, since)
}

func (p watchedProvider) Deleted(ctx context.Context, refs []cloud.Ref) (map[string]bool, error) {
	if lister, ok := p.Provider.(cloud.DeletionLister); ok {
		return lister.Deleted(ctx, refs)
	}
	return nil, errors.ErrUnsupported
}

func (p watchedProvider) Get(ctx context.Context, ref cloud.Ref) (cloud.Instance, error) {
	p.enter("Get")
	return p.Provider.Get(ctx, ref)
}

func (p watchedProvider) Create(ctx context.Context, launch cloud.Launch) (cloud.Ref, error) {
	p.enter("Create")
	return p.Provider.Create(ctx, launch)
}

func (p watchedProvider) Mark(ctx context.Context, ref cloud.Ref, changes cloud.MarkChanges) error {
	p.enter("Mark")
	return p.Provider.Mark(ctx, ref, changes)
}

func (p watchedProvider) SetPower(ctx context.Context, ref cloud.Ref, on bool) error {
	if !on && ctx.Err() == nil {
		p.rig.judgeRemoval(ref.ID, p.pool)
	}
	p.enter("SetPower")
	return p.Provider.SetPower(ctx, ref, on)
}

func (p watchedProvider) Delete(ctx context.Context, ref cloud.Ref) error {
	if ctx.Err() == nil {
		p.rig.judgeRemoval(ref.ID, p.pool)
	}
	p.enter("Delete")
	return p.Provider.Delete(ctx, ref)
}

func (p watchedProvider) Attach(ctx context.Context, instance cloud.Instance) error {
	p.enter("Attach")
	return p.Provider.Attach(ctx, instance)
}

func (p watchedProvider) Detach(ctx context.Context, instance cloud.Instance) (bool, error) {
	p.enter("Detach")
	return p.Provider.Detach(ctx, instance)
}

func (p watchedProvider) Attachments(ctx context.Context, ownerID string) ([]cloud.Attachment, error) {
	p.enter("Attachments")
	return p.Provider.Attachments(ctx, ownerID)
}

func (p watchedProvider) Release(ctx context.Context, attachment cloud.Attachment) error {
	p.enter("Release")
	return p.Provider.Release(ctx, attachment)
}
