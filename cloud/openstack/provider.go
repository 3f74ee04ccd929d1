package openstack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

// provider acts on one pool.
type provider struct {
	*session
	pool       cloud.PoolSpec
	serverSpec *serverSpec
	options    overridable // the policy's over the agent config's

	targets  *async.Shared[attachTargets]
	balancer *async.Shared[balancerPool]
	// lastPages is those of the latest listing.
	lastPages atomic.Pointer[serverPages]
	warned    sync.Map // of the texts of warnOnce
	// lacksExtraSpecs is set once Nova has refused extraSpecsMicroversion.
	lacksExtraSpecs atomic.Bool
}

// Provider implements cloud.Session.
func (s *session) Provider(pool cloud.PoolSpec, of cloud.ServerSpec) cloud.Provider {
	p := &provider{session: s, pool: pool, serverSpec: of.(*serverSpec)}
	p.options = p.serverSpec.overrides.over(s.defaults)
	p.targets = async.NewShared(sharedReadTimeout, p.findAttachTargets)
	p.balancer = async.NewShared(sharedReadTimeout, p.findBalancerPool)
	return p
}

func (p *provider) poolTag() string { return poolTagPrefix + p.pool.Name }

// warnOnce logs what only may be wrong with the policy. The check command shows it as a finding.
func (p *provider) warnOnce(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if _, repeated := p.warned.LoadOrStore(text, true); !repeated {
		p.log.Warn(text, "pool", p.pool.Name)
	}
}

// notAbsence keeps a 404 that is about something else from reading as "the instance is gone".
func notAbsence(err error) error {
	if errors.Is(err, cloud.ErrNotFound) {
		return cloud.Errorf(cloud.ErrInvalid, "%v", err)
	}
	return err
}

// Get implements cloud.Provider.
func (p *provider) Get(ctx context.Context, ref cloud.Ref) (cloud.Instance, error) {
	s, err := p.server(ctx, ref.ID)
	if err != nil {
		return cloud.Instance{}, err
	}
	instance := p.instance(&s)
	if instance.State == cloud.Errored && instance.Fault == nil {
		instance.Fault = errors.New("Nova gives no reason")
	}
	return instance, nil
}

func (p *provider) server(ctx context.Context, id string) (server, error) {
	r := request{service: nova, path: pathOf("servers", id), doing: "read server " + id}
	s, err := get[server](ctx, p.session, r, "server")
	switch {
	case err != nil:
		return s, err
	case s.ID == "":
		return s, r.unreadable(errors.New("the server has no ID"))
	case s.gone():
		return s, cloud.Errorf(cloud.ErrNotFound, "server %s is %s", id, s.Status)
	}
	return s, nil
}

// Mark implements cloud.Provider.
func (p *provider) Mark(ctx context.Context, ref cloud.Ref, changes cloud.MarkChanges) error {
	err := p.mark(ctx, ref.ID, changes)
	if errors.Is(err, cloud.ErrRefused) { // a lock also forbids metadata
		return cloud.Errorf(cloud.ErrConflict, "%w", err)
	}
	return err
}

func (p *provider) mark(ctx context.Context, id string, changes cloud.MarkChanges) error {
	doing := "mark server " + id
	set := maps.Clone(changes)
	maps.DeleteFunc(set, func(_, value string) bool { return value == "" })
	if len(set) > 0 {
		err := p.do(ctx, request{service: nova, method: http.MethodPost, repeatable: true, doing: doing,
			path: pathOf("servers", id, "metadata"), body: map[string]any{"metadata": set}}, nil)
		if err != nil {
			return err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if changes[key] != "" {
			continue
		}
		err := p.do(ctx, request{service: nova, method: http.MethodDelete, path: pathOf("servers", id, "metadata", key), doing: doing}, nil)
		if err != nil && !refusedWith(err, http.StatusNotFound, "Metadata item") {
			return err
		}
	}
	return nil
}

// SetPower implements cloud.Provider.
func (p *provider) SetPower(ctx context.Context, ref cloud.Ref, on bool) error {
	verb := "stop"
	if on {
		verb = "start"
	}
	err := p.act(ctx, ref.ID, "os-"+verb, verb)
	if !refusedWith(err, http.StatusConflict, "") {
		return err
	}
	// Nova gives the same 409 to a server that is already there as to one that cannot get there.
	s, readErr := p.server(ctx, ref.ID)
	if readErr != nil {
		return readErr
	}
	state := s.state()
	if on && (state == cloud.Running || s.Task == "powering-on") ||
		!on && (state == cloud.Stopped || state == cloud.Stopping || state == cloud.Deleting) {
		return nil
	}
	return err
}

// Delete implements cloud.Provider.
func (p *provider) Delete(ctx context.Context, ref cloud.Ref) error {
	if *p.options.forceDelete {
		return unlessGone(p.act(ctx, ref.ID, "forceDelete", "delete"))
	}
	return unlessGone(p.do(ctx, request{service: nova, method: http.MethodDelete, once: true,
		path: pathOf("servers", ref.ID), doing: "delete server " + ref.ID}, nil))
}

func (p *provider) act(ctx context.Context, id, action, verb string) error {
	return p.do(ctx, request{service: nova, method: http.MethodPost, repeatable: true, once: verb != "start", doing: verb + " server " + id,
		path: pathOf("servers", id, "action"), body: map[string]any{action: nil}}, nil)
}
