//go:build openstack

package openstack

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

func TestRealQuotasOfAVolumeType(t *testing.T) {
	needCinder(t)
	p := realProvider(t, realCloud(t).With(keys{"data_volumes": "1"}))
	blueprint, err := p.Resolve(t.Context())
	must(t, err)
	bootReal(t, p, 1)
	quotas, err := p.readVolumeQuotas(t.Context(), p.held.Load().projectID)
	must(t, err)
	quotas = slices.DeleteFunc(quotas, func(q cloud.Quota) bool { return blueprint.Offers[0].Cost[q.Name] == 0 || q.Used == 0 })
	if len(quotas) != 4 {
		t.Errorf("want both totals and both of the default type's in use; got %v for the cost %v", quotas, blueprint.Offers[0].Cost)
	}
}

// restricted returns a provider that logs in with a new application credential, which has these access rules.
func restricted(t *testing.T, p *provider, rules ...keys) *provider {
	if p.login.auth.Password == "" {
		t.Skip("only a login by password may make an application credential")
	}
	ctx := context.WithoutCancel(t.Context())
	held, err := p.token(ctx, nil)
	must(t, err)
	result, err := p.login.send(ctx, held.client)
	must(t, err)
	var who struct{ User resource }
	must(t, result.ExtractInto(&who))
	keystone := &service{name: "Keystone", release: "v3"}
	held.endpoints[keystone] = newEndpoint(keystone, p.login.url, "")
	path := pathOf("users", who.User.ID, "application_credentials")
	credential, err := get[struct{ ID, Secret string }](ctx, p.session, request{service: keystone, method: http.MethodPost, path: path,
		body: map[string]any{"application_credential": map[string]any{"name": "test-" + uuid.NewString(), "access_rules": rules}}}, "application_credential")
	must(t, err)
	t.Cleanup(func() {
		must(t, p.do(ctx, request{service: keystone, method: http.MethodDelete, path: path + "/" + credential.ID}, nil))
	})
	session, problems := connect(t, nil, nil, keys{"auth_url": p.login.url, "region_name": p.login.region,
		"application_credential_id": credential.ID, "application_credential_secret": credential.Secret}, nil)
	must(t, problems.Err())
	return session.Provider(p.pool, p.serverSpec).(*provider)
}

func TestRealAccessRules(t *testing.T) {
	p := restricted(t, realProvider(t, realCloud(t)), keys{"service": "compute", "method": "GET", "path": "/**/limits"})
	var tokens []*token
	for range 2 {
		_, err := p.List(t.Context(), time.Now())
		wantError(t, err, cloud.ErrInvalid, "access rules must allow GET /", "/servers/detail")
		_, err = p.Attachments(t.Context(), "")
		must(t, err)
		tokens = append(tokens, p.held.Load())
	}
	same(t, "whether the second round kept the token", tokens[0] == tokens[1], true)
}
