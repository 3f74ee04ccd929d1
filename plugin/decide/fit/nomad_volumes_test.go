package fit_test

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// needDynamicVolumes skips the test on a Nomad before 1.10.
func (n realNomad) needDynamicVolumes() {
	_, _, err := n.api.TaskGroupHostVolumeClaims().List(&api.TaskGroupHostVolumeClaimsListRequest{}, nil)
	if reply, refused := errors.AsType[api.UnexpectedResponseError](err); refused && reply.StatusCode() == http.StatusNotFound {
		n.Skip("this Nomad is older than 1.10")
	}
	n.must(nil, err)
}

func (n realNomad) createVolume(node, namespace, name string, access api.HostVolumeAccessMode) {
	_, _, err := n.api.HostVolumes().Create(&api.HostVolumeCreateRequest{Volume: &api.HostVolume{
		Name: name, Namespace: namespace, NodeID: n.ids[node], PluginID: "mkdir",
		RequestedCapabilities: []*api.HostVolumeCapability{{AccessMode: access, AttachmentMode: api.HostVolumeAttachmentModeFilesystem}},
	}}, &api.WriteOptions{Namespace: namespace})
	n.must(nil, err)
}

func (n realNomad) deleteClaims() {
	claims, _, err := n.api.TaskGroupHostVolumeClaims().List(&api.TaskGroupHostVolumeClaimsListRequest{}, nil)
	n.must(nil, err)
	for _, claim := range claims {
		n.must(n.api.TaskGroupHostVolumeClaims().Delete(claim.ID, nil))
	}
}

func TestDynamicHostVolumesAgainstTheRealScheduler(t *testing.T) {
	t.Parallel()
	cluster := nomadtest.New(t, nomadtest.Options{HeartbeatGrace: time.Minute})
	client, err := drain.New(drain.Config{Address: cluster.Address()})
	if err != nil {
		t.Fatal(err)
	}
	n := realNomad{t, cluster.API(), client, map[string]string{}}
	n.needDynamicVolumes()
	n.must(n.api.Namespaces().Register(&api.Namespace{Name: "staging"}, nil))
	for _, name := range []string{"old", "target"} {
		n.ids[name] = cluster.NewClient(t, nomadtest.ClientOptions{Name: name}).ID
	}
	const writer, reader, single = api.HostVolumeAccessModeSingleNodeWriter, api.HostVolumeAccessModeSingleNodeReader, api.HostVolumeAccessModeSingleNodeSingleWriter
	for name, access := range map[string]api.HostVolumeAccessMode{"plain": writer, "single": single, "each[0]": writer} {
		n.createVolume("old", "default", name, access)
		n.createVolume("target", "default", name, access)
	}
	for _, name := range []string{"foreign", "unwritable", "each[1]"} {
		n.createVolume("old", "default", name, writer)
	}
	n.createVolume("target", "staging", "foreign", writer)
	n.createVolume("target", "default", "unwritable", reader)
	nomadtest.Eventually(t, "the volumes are ready", func() bool {
		volumes, _, err := n.api.HostVolumes().List(&api.HostVolumeListRequest{}, &api.QueryOptions{Namespace: "*"})
		return err == nil && !slices.ContainsFunc(volumes, func(v *api.HostVolumeStub) bool { return v.State != api.HostVolumeStateReady })
	})

	mounts := func(nodes string, request api.VolumeRequest) []service {
		request.Name, request.Type = "v", "host"
		return []service{{100, nodes, func(_ *api.Job, group *api.TaskGroup) { group.Volumes = map[string]*api.VolumeRequest{"v": &request} }}}
	}
	alone := api.VolumeRequest{Source: "single", AccessMode: string(single), AttachmentMode: "file-system"}
	for _, c := range []struct {
		name, want string
		services   []service
		unclaimed  bool
	}{
		{name: "shared", services: mounts("old target", api.VolumeRequest{Source: "plain"})},
		{name: "namespace", want: "another namespace", services: mounts("old", api.VolumeRequest{Source: "foreign"})},
		{name: "capability", want: "not made for that access", services: mounts("old", api.VolumeRequest{Source: "unwritable"})},
		{name: "one-writer", services: mounts("old", alone)},
		{name: "two-writers", want: "in use", services: slices.Concat(mounts("old", alone), mounts("target", alone))},
		{name: "first-of-each", services: mounts("old", api.VolumeRequest{Source: "each", PerAlloc: true})},
		{name: "second-of-each", want: `"each[1]"`, services: mounts("target old", api.VolumeRequest{Source: "each", PerAlloc: true})},
		{name: "sticky", want: "a claim ties it", services: mounts("old", api.VolumeRequest{Source: "plain", Sticky: true})},
		{name: "released", unclaimed: true, services: mounts("old", api.VolumeRequest{Source: "plain", Sticky: true})},
	} {
		t.Run(c.name, func(t *testing.T) {
			n := realNomad{t, n.api, n.client, n.ids}
			total := n.start(c.name, c.services)
			if c.unclaimed {
				n.deleteClaims()
			}
			verdict := n.judge()
			wantVerdict(t, verdict, c.want)
			if blocked := n.drainBlocks(c.name, total); blocked != (verdict != nil) {
				t.Errorf("an evaluation was blocked: %t; our verdict: %v", blocked, verdict)
			}
		})
	}
}
