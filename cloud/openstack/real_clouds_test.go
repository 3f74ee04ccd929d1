//go:build openstack

package openstack

import (
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

func needCinder(t *testing.T) {
	if named("BOOT_VOLUME_SIZE", "10") == "" {
		t.Skip("NCT_TEST_BOOT_VOLUME_SIZE is none")
	}
}

func volumeIsGone(t *testing.T, p *provider, id string) bool {
	return errors.Is(p.do(t.Context(), request{service: cinder, path: pathOf("volumes", id)}, nil), cloud.ErrNotFound)
}

func TestRealDataVolumes(t *testing.T) {
	needCinder(t)
	ctx, subject := t.Context(), realCloud(t)
	volumeType, err := get[resource](ctx, realProvider(t, subject).session, request{service: cinder, path: "types/default"}, "volume_type")
	must(t, err)
	for _, bootSize := range []string{"", named("BOOT_VOLUME_SIZE", "10")} {
		p := realProvider(t, subject.With(keys{"data_volumes": "2:" + volumeType.Name + ",1,1", "boot_volume_size": bootSize, "force_delete": "true"}))
		instance := bootReal(t, p, 1)[0]
		same(t, "whether a listing shows the image", instance.Traits.Image != "", bootSize == "")
		attached, err := list[resource](ctx, p.session, request{service: nova, path: pathOf("servers", instance.ID, "os-volume_attachments")}, "volumeAttachments")
		must(t, err)
		var got, want []int
		for _, v := range attached {
			made, err := get[struct{ Size int }](ctx, p.session, request{service: cinder, path: pathOf("volumes", v.ID)}, "volume")
			must(t, err)
			got = append(got, made.Size)
		}
		for _, v := range p.serverSpec.volumes() {
			want = append(want, v.gib)
		}
		same(t, "sizes", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
		emptyPool(t, p)
		for _, v := range attached {
			await(t, "the volume is gone", func() bool { return volumeIsGone(t, p, v.ID) })
		}
	}
}

// TestRealAbandonedVolume makes the volume itself, as a member cannot make Cinder slow.
func TestRealAbandonedVolume(t *testing.T) {
	needCinder(t)
	const serverID = "a3dd6d7f-b099-4a33-8b61-431ac513ef37"
	ctx, p := context.WithoutCancel(t.Context()), realProvider(t, realCloud(t))
	made, err := get[volume](ctx, p.session, request{service: cinder, method: http.MethodPost, path: "volumes", body: object{"volume": object{"size": 1}}}, "volume")
	must(t, err)
	t.Cleanup(func() {
		_ = p.do(ctx, request{service: cinder, method: http.MethodDelete, path: pathOf("volumes", made.ID)}, nil)
	})
	owns, err := p.Detach(ctx, cloud.Instance{Ref: cloud.Ref{ID: serverID}, State: cloud.Errored, NeverRan: true,
		Fault: faultError("Build of instance "+serverID+" aborted: Volume "+made.ID+" did not finish being created", nil)})
	must(t, err)
	same(t, "owns", owns, true)
	left, err := p.Attachments(ctx, "")
	must(t, err)
	if len(left) != 1 || left[0].ID != made.ID || left[0].Owner.ID != serverID {
		t.Fatalf("got the attachments %v, want volume %s", left, made.ID)
	}
	await(t, "the volume is gone", func() bool {
		if err := p.Release(ctx, left[0]); !errors.Is(err, cloud.ErrConflict) {
			must(t, err)
		}
		return volumeIsGone(t, p, made.ID)
	})
}

// TestRealTrust has the user trust itself, which needs no second user.
func TestRealTrust(t *testing.T) {
	p := realProvider(t, realCloud(t))
	if p.login.auth.Password == "" || p.login.auth.Scope.TrustID != "" {
		t.Skip("it needs a login to a project by password")
	}
	ctx := context.WithoutCancel(t.Context())
	held, err := p.token(ctx, nil)
	must(t, err)
	result, err := p.login.send(ctx, held.client)
	must(t, err)
	var who struct {
		User  resource
		Roles []struct {
			ID string `json:"id"`
		}
	}
	must(t, result.ExtractInto(&who))
	keystone := &service{name: "Keystone", release: "v3"}
	held.endpoints[keystone] = newEndpoint(keystone, p.login.url, "")
	trust, err := get[resource](ctx, p.session, request{service: keystone, method: http.MethodPost, path: "OS-TRUST/trusts", body: object{"trust": object{
		"trustor_user_id": who.User.ID, "trustee_user_id": who.User.ID, "project_id": held.projectID, "roles": who.Roles, "impersonation": false,
		"expires_at": time.Now().Add(time.Hour).UTC().Format("2006-01-02T15:04:05.000000Z"),
	}}}, "trust")
	must(t, err)

	env := keys{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	logIn := func() error {
		trusted, problems := connect(t, nil, nil, keys{"trust_id": trust.ID}, env)
		must(t, problems.Err())
		return trusted.Login(ctx)
	}
	err = logIn()
	must(t, p.do(ctx, request{service: keystone, method: http.MethodDelete, path: pathOf("OS-TRUST", "trusts", trust.ID)}, nil))
	must(t, err)
	wantError(t, logIn(), cloud.ErrInvalid, "trust_id")
}

func TestRealDiscovery(t *testing.T) {
	p := realProvider(t, realCloud(t))
	held, err := p.token(t.Context(), nil)
	must(t, err)
	for s, path := range map[*service]string{nova: "limits", glance: "images", neutron: "networks", cinder: "limits", octavia: "lbaas/pools"} {
		if listed := held.endpoints[s]; listed != nil && listed.lack == nil {
			held.endpoints[s] = newEndpoint(s, listed.root+listed.project, held.projectID)
			must(t, p.do(t.Context(), request{service: s, path: path, doing: "read from the bare address"}, nil))
		}
	}
}
