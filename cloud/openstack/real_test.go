//go:build openstack

package openstack

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
)

// These tests make servers in the cloud that OS_* names, and remove them. NCT_TEST_* names what is in it;
// "none" leaves out what a cloud lacks.
func named(variable, otherwise string) string {
	if value := cmp.Or(os.Getenv("NCT_TEST_"+variable), otherwise); value != "none" {
		return value
	}
	return ""
}

func realCloud(t *testing.T) cloudtest.Subject {
	if os.Getenv("OS_AUTH_URL") == "" && os.Getenv("OS_CLOUD") == "" {
		t.Fatal("set OS_CLOUD, or OS_AUTH_URL and the rest of an openrc")
	}
	t.Parallel()
	subject := cloudtest.Subject{
		Driver: Driver(), Getenv: os.Getenv, AttachmentPolicy: keys{},
		Policy: keys{"image_name": named("IMAGE", "myimage-v1"), "flavor_name": named("FLAVOR", "t1.small"),
			"network_name": named("NETWORK", "private"), "key_name": named("KEY", "mykey")},
		SecurityGroups: strings.FieldsFunc(named("SECURITY_GROUPS", "consul,nomad"), func(r rune) bool { return r == ',' }),
	}
	if network := named("EXTERNAL_NETWORK", "public"); network != "" {
		subject.AttachmentPolicy["floatingip_pool_name"] = network
	}
	if pool := named("LB_POOL", "mypool"); pool != "" {
		subject.AttachmentPolicy["lb_pool_id"], subject.AttachmentPolicy["lb_member_port"] = pool, "8080"
	}
	return subject
}

func realProvider(t *testing.T, subject cloudtest.Subject) *provider {
	p, err := subject.Provider(cloud.PoolSpec{Name: "test é&" + uuid.NewString()[:8], NamePrefix: "test-", SpreadZones: true})
	must(t, err)
	return p.(*provider)
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !done(); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// bootReal returns running servers, which go with their attachments when the test ends.
func bootReal(t *testing.T, p *provider, count int) []cloud.Instance {
	ctx := context.WithoutCancel(t.Context())
	blueprint, err := p.Resolve(ctx)
	must(t, err)
	t.Cleanup(func() { emptyPool(t, p) })
	must(t, async.Each(make([]int, count), count, func(int, int) error {
		_, err := p.Create(ctx, cloud.Launch{Name: p.pool.InstanceName(uuid.NewString()), Offer: blueprint.Offers[0]})
		return err
	}))
	var instances []cloud.Instance
	await(t, "all run", func() bool {
		instances, err = p.List(ctx, time.Now())
		must(t, err)
		running := 0
		for _, instance := range instances {
			switch instance.State {
			case cloud.Errored:
				t.Fatalf("%s failed: %v", instance.Name, instance.Fault)
			case cloud.Running:
				running++
			}
		}
		return running == count
	})
	return instances
}

func emptyPool(t *testing.T, p *provider) {
	ctx := context.WithoutCancel(t.Context())
	await(t, "the pool is empty", func() bool {
		instances, err := p.List(ctx, time.Now())
		must(t, err)
		for _, instance := range instances {
			must(t, p.Delete(ctx, instance.Ref))
		}
		return len(instances) == 0
	})
	attachments, err := p.Attachments(ctx, "")
	must(t, err)
	for _, attachment := range attachments {
		must(t, p.Release(ctx, attachment))
	}
}

func TestRealContract(t *testing.T) { cloudtest.Run(t, realCloud(t)) }

func TestRealBootVolume(t *testing.T) {
	size := named("BOOT_VOLUME_SIZE", "10")
	if size == "" {
		t.Skip("NCT_TEST_BOOT_VOLUME_SIZE is none")
	}
	ctx, subject := t.Context(), realCloud(t).With(keys{"boot_volume_size": size, "config_drive": "true", "force_delete": "true"})
	volumeType, err := get[resource](ctx, realProvider(t, subject).session, request{service: cinder, path: "types/default"}, "volume_type")
	must(t, err)
	p := realProvider(t, subject.With(keys{"boot_volume_type": volumeType.Name}))
	instance := bootReal(t, p, 1)[0]
	same(t, "the image that a listing shows", instance.Traits.Image, "")
	volumes, err := list[resource](ctx, p.session, request{service: nova, path: pathOf("servers", instance.ID, "os-volume_attachments")}, "volumeAttachments")
	if err != nil || len(volumes) != 1 {
		t.Fatalf("got the volumes %v and the error %v, want one volume", volumes, err)
	}
	read := request{service: cinder, path: pathOf("volumes", volumes[0].ID)}
	must(t, p.do(ctx, read, nil))
	emptyPool(t, p)
	await(t, "the volume is gone", func() bool { return errors.Is(p.do(ctx, read, nil), cloud.ErrNotFound) })
}

func TestRealConcurrentAttachments(t *testing.T) {
	ctx, subject := t.Context(), realCloud(t)
	if subject.AttachmentPolicy["lb_pool_id"] == "" || subject.AttachmentPolicy["floatingip_pool_name"] == "" {
		t.Skip("it needs NCT_TEST_LB_POOL and NCT_TEST_EXTERNAL_NETWORK")
	}
	p := realProvider(t, subject.With(subject.AttachmentPolicy).With(keys{"release_unmarked_floating_ips": "true"}))
	instances := bootReal(t, p, 2)
	wantAttachments := func(when string, want int) []cloud.Attachment {
		attachments, err := p.Attachments(ctx, "")
		must(t, err)
		same(t, "attachments "+when, len(attachments), want)
		return attachments
	}
	must(t, async.Each(instances, 2, func(_ int, i cloud.Instance) error { return p.Attach(ctx, i) }))
	first := wantAttachments("after Attach", 4)[0]
	must(t, p.updateFloatingIP(ctx, floatingIP{ID: first.ID}, keys{"description": "as os-nova left it"}))
	wantAttachments("with one mark lost", 3)
	must(t, async.Each(instances, 2, func(_ int, i cloud.Instance) error { _, err := p.Detach(ctx, i); return err }))
	wantAttachments("after Detach", 2)
}

// TestRealFloatingIPOfOSNova gives one server an address with os-nova's own request, and another one that is older.
func TestRealFloatingIPOfOSNova(t *testing.T) {
	ctx, subject := context.WithoutCancel(t.Context()), realCloud(t)
	external := subject.AttachmentPolicy["floatingip_pool_name"]
	if external == "" {
		t.Skip("it needs NCT_TEST_EXTERNAL_NETWORK")
	}
	p := realProvider(t, subject.With(keys{"floatingip_pool_name": external}))
	targets, err := p.findAttachTargets(ctx)
	must(t, err)
	allocate := func(body keys) floatingIP {
		var reply struct{ FloatingIP floatingIP }
		must(t, p.do(ctx, request{service: neutron, method: http.MethodPost, path: "floatingips", body: map[string]any{"floatingip": body}}, &reply))
		t.Cleanup(func() {
			must(t, unlessGone(p.do(ctx, request{service: neutron, method: http.MethodDelete, path: pathOf("floatingips", reply.FloatingIP.ID)}, nil)))
		})
		return reply.FloatingIP
	}
	portOf := func(instance cloud.Instance) string {
		ports, err := p.ports(ctx, instance.ID)
		must(t, err)
		return ports[0].ID
	}
	exists := func(ip floatingIP) bool {
		err := p.do(ctx, request{service: neutron, path: pathOf("floatingips", ip.ID)}, nil)
		must(t, unlessGone(err))
		return err == nil
	}

	brought := allocate(keys{"floating_network_id": targets.externalNetwork})
	time.Sleep(2 * time.Second) // both services give their times in whole seconds
	instances := bootReal(t, p, 2)
	made := allocate(keys{"floating_network_id": targets.externalNetwork, "port_id": portOf(instances[0])})
	must(t, p.updateFloatingIP(ctx, brought, keys{"port_id": portOf(instances[1])}))
	for _, instance := range instances {
		_, err := p.Detach(ctx, instance)
		must(t, err)
	}
	emptyPool(t, p)
	same(t, "os-nova's address exists", exists(made), false)
	same(t, "the person's address exists", exists(brought), true)
}

// TestRealLogins writes the login of the environment in the other ways that people do.
func TestRealLogins(t *testing.T) {
	realCloud(t)
	given := keys{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		given[name] = value
	}
	login := func(config, env keys) error {
		session, problems := connect(t, nil, nil, config, env)
		must(t, problems.Err())
		return session.Login(t.Context())
	}
	must(t, login(nil, given))
	wantError(t, login(keys{"region_name": "nowhere"}, given), cloud.ErrInvalid, "write one of")
	if given["OS_CLOUD"] != "" {
		return
	}
	if given["OS_PASSWORD"] == "" {
		must(t, login(keys{"project_name": "beside-the-credential"}, given))
		return
	}
	must(t, login(nil, merged(given, keys{"OS_PROJECT_NAME": "", "OS_TENANT_NAME": given["OS_PROJECT_NAME"]})))
	must(t, login(keys{"auth_url": strings.TrimSuffix(given["OS_AUTH_URL"], "/v3"), "username": given["OS_USERNAME"]},
		merged(given, keys{"OS_AUTH_URL": "", "OS_USERNAME": ""})))
	if given["OS_USER_DOMAIN_NAME"] != "" && given["OS_PROJECT_DOMAIN_NAME"] != "" {
		must(t, login(nil, merged(given, keys{"OS_DOMAIN_NAME": ""})))
	}
	entry := "clouds:\n  test:\n"
	for _, option := range new(source).options() {
		if value := given[variable(option.names[0])]; value != "" && option.secret == "" {
			entry += "    " + option.names[0] + ": '" + strings.ReplaceAll(value, "'", "''") + "'\n"
		}
	}
	must(t, login(keys{"cloud": "test"}, keys{"OS_CLIENT_CONFIG_FILE": writeFile(t, t.TempDir(), "clouds.yaml", entry),
		"OS_PASSWORD": given["OS_PASSWORD"], "OS_INSECURE": given["OS_INSECURE"]}))
}
