package drain_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// mountIn reads a job with one volume from a Nomad that has these replies, by path, and the node "n".
func mountIn(t *testing.T, volume string, replies map[string]string) (drain.Mount, *drain.Job) {
	t.Helper()
	replies["/v1/job/db"] = `{"ID":"db","TaskGroups":[{"Name":"g","Count":2,"Volumes":{"v":{"Source":"data",` + volume + `}}}]}`
	replies["/v1/nodes"] = `[{"ID":"n"}]`
	job, err := serve(t, func(path string) string { return replies[path] }).Job(t.Context(), drain.JobKey{Namespace: "default", ID: "db"})
	must(t, err)
	return job.Groups["g"].Mounts[0], job
}

func TestWhoMayClaimACSIVolume(t *testing.T) {
	const written = `"Schedulable":true,"AccessMode":%q,"WriteAllocs":{"a":null},"Allocations":[{"ID":%q,"Namespace":%q,"JobID":%q}]`
	for name, c := range map[string]struct {
		volume, barred string
		readOnly       bool
	}{
		"its own claim":        {volume: fmt.Sprintf(written, "single-node-writer", "a", "default", "db")},
		"another job's":        {volume: fmt.Sprintf(written, "single-node-writer", "a", "default", "backup"), barred: "in another job"},
		"a namesake's":         {volume: fmt.Sprintf(written, "multi-node-single-writer", "a", "qa", "db"), barred: "in another job"},
		"a collected one's":    {volume: fmt.Sprintf(written, "single-node-writer", "b", "default", "db"), barred: "in another job"},
		"many writers":         {volume: fmt.Sprintf(written, "multi-node-multi-writer", "a", "default", "backup")},
		"a reader":             {volume: fmt.Sprintf(written, "multi-node-single-writer", "a", "default", "backup"), readOnly: true},
		"claimed by readers":   {volume: `"Schedulable":true,"AccessMode":"multi-node-reader-only"`, barred: "for writing"},
		"unclaimed":            {volume: `"Schedulable":true,"RequestedCapabilities":[{"AccessMode":"single-node-writer"}]`},
		"only made for reads":  {volume: `"Schedulable":true,"RequestedCapabilities":[{"AccessMode":"single-node-reader-only"}]`, barred: "for writing"},
		"without a controller": {volume: `"Schedulable":false`, readOnly: true, barred: "not schedulable"},
	} {
		mount, _ := mountIn(t, fmt.Sprintf(`"Type":"csi","ReadOnly":%t`, c.readOnly), map[string]string{
			"/v1/node/n": `{"ID":"n"}`, "/v1/volume/csi/data": `{"ID":"data",` + c.volume + `}`,
		})
		if got, read := mount.Volumes["data"]; !read || (got.Barred == "") != (c.barred == "") || !strings.Contains(got.Barred, c.barred) {
			t.Errorf("%s: got %+v, want it barred for %q", name, mount, c.barred)
		}
	}
}

func TestAttachedVolumesAreCountedOnNodesWithALimit(t *testing.T) {
	allocation := func(name, desired, status, volume string) string {
		return fmt.Sprintf(`{"Name":%q,"TaskGroup":"g","DesiredStatus":%q,"ClientStatus":%q,"Job":{"TaskGroups":[{"Name":"g","Volumes":{"v":{"Type":"csi",%s}}}]}}`,
			name, desired, status, volume)
	}
	mount, job := mountIn(t, `"Type":"csi","ReadOnly":true,"PerAlloc":true`, map[string]string{
		"/v1/node/n":             `{"ID":"n","CSINodePlugins":{"cinder":{"Healthy":true,"NodeInfo":{"MaxVolumes":5}}}}`,
		"/v1/volume/csi/data[0]": `{"ID":"data[0]","PluginID":"cinder","Schedulable":true,"Topologies":[{"Segments":{"zone":"a"}}]}`,
		"/v1/volume/csi/data[1]": `{"ID":"data[1]","PluginID":"cinder","Schedulable":true}`,
		"/v1/allocations":        `[{"ID":"a","NodeID":"n"}]`,
		"/v1/node/n/allocations": "[" + strings.Join([]string{
			allocation("a[0]", "run", "running", `"Source":"own","PerAlloc":true`), allocation("a[1]", "run", "running", `"Source":"own","PerAlloc":true`),
			allocation("b[0]", "run", "running", `"Source":"shared"`), allocation("b[1]", "stop", "running", `"Source":"shared"`),
			allocation("c[0]", "run", "complete", `"Source":"batch"`), allocation("d[0]", "stop", "complete", `"Source":"gone"`),
		}, ",") + "]",
	})
	want := map[string]drain.Volume{"data[0]": {Plugin: "cinder", Topologies: []map[string]string{{"zone": "a"}}}, "data[1]": {Plugin: "cinder"}}
	if diff := cmp.Diff(want, mount.Volumes); diff != "" || job.Attached["n"] != 4 {
		t.Errorf("%v are attached, want 4; (-want +got):\n%s", job.Attached, diff)
	}
}

func TestWhichDynamicVolumesAreHomes(t *testing.T) {
	const writer, single = "single-node-writer", "single-node-single-writer"
	for name, c := range map[string]struct {
		mount, state, capability, users, claims string
		home                                    bool
	}{
		"plain":                      {capability: writer, users: "{}", home: true},
		"not ready":                  {capability: writer, state: "pending"},
		"not made for reading":       {capability: writer, mount: `,"ReadOnly":true`},
		"not made as a block device": {capability: writer, mount: `,"AttachmentMode":"block-device"`},
		"read as a writer":           {capability: writer, mount: `,"ReadOnly":true,"AccessMode":"` + writer + `"`},
		"a single writer":            {capability: single, mount: `,"AccessMode":"` + single + `"`, home: true},
		"a second writer":            {capability: single, mount: `,"AccessMode":"` + single + `"`, users: "{}"},
		"sticky":                     {capability: writer, mount: `,"Sticky":true`, claims: "{}"},
		"sticky, its claim deleted":  {capability: writer, mount: `,"Sticky":true`, home: true},
	} {
		if c.state == "" {
			c.state = "ready"
		}
		mount, _ := mountIn(t, `"Type":"host"`+c.mount, map[string]string{
			"/v1/node/n":         `{"ID":"n","HostVolumes":{"data":{"ID":"v"}}}`,
			"/v1/volumes":        `[{"ID":"v","Name":"data"},{"ID":"w","Name":"database"}]`,
			"/v1/volumes/claims": "[" + c.claims + "]",
			"/v1/volume/host/v": fmt.Sprintf(`{"ID":"v","Name":"data","State":%q,"Allocations":[%s],`+
				`"RequestedCapabilities":[{"AccessMode":%q,"AttachmentMode":"file-system"}]}`, c.state, c.users, c.capability),
		})
		if got := mount.Volumes["data"]; (len(got.Homes) == 1) != c.home || (got.Barred != "") != (c.claims != "") || mount.Unjudged != "" {
			t.Errorf("%s: got %+v", name, mount)
		}
	}
}

func TestHostVolumesAreReadOnlyAsFarAsNeededAndAllowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nomad := nomadsim.New(&sim.InProcess{})
		defer nomad.Close()
		nomad.AddHostVolume(nomad.AddNode(nomadsim.NodeSpec{HostVolumes: []drain.HostVolume{{Name: "static"}}}), "dynamic")
		c := connect(t, nomad.Config())
		read := func(volume string, requests int) drain.Mount {
			t.Helper()
			nomad.Wire().Reset()
			job, err := c.Job(t.Context(), nomad.AddJob(nomadsim.JobSpec{HostVolumes: []drain.HostVolume{{Name: volume}}}))
			must(t, err)
			if got := nomad.Wire().Requests(sim.OpVolume); len(got) != requests {
				t.Errorf("the %s volume cost %v, want %d requests", volume, got, requests)
			}
			return job.Groups[nomadsim.Group].Mounts[0]
		}
		read("static", 0)
		read("dynamic", 2)
		if mount := read("dynamic", 1); len(mount.Volumes["dynamic"].Homes) != 1 {
			t.Errorf("got %+v", mount)
		}
		must(t, c.CanReadHostVolumes(t.Context()))

		nomad.SetToken(nomadsim.Token{NoHostVolumeRead: true})
		wantDenied(t, c.CanReadHostVolumes(t.Context()), "host-volume-read")
		if static, dynamic := read("static", 0), read("dynamic", 2); static.Unjudged != "" || !strings.Contains(dynamic.Unjudged, "host-volume-read") {
			t.Errorf("got %+v and %+v", static, dynamic)
		}
	})
}

func (n realNomad) testHostVolumeAccess(t *testing.T) {
	least := n.connect(t, nomadtest.LeastPolicy)
	_, _, err := n.API().HostVolumes().Create(&api.HostVolumeCreateRequest{Volume: &api.HostVolume{Name: "cache", NodeID: n.node.ID, PluginID: "mkdir"}}, nil)
	if reply, refused := errors.AsType[api.UnexpectedResponseError](err); refused && reply.StatusCode() == http.StatusNotFound {
		must(t, least.CanReadHostVolumes(t.Context())) // this Nomad has no dynamic volumes
		return
	}
	must(t, err)
	nomadtest.Eventually(t, "the volume is ready", func() bool {
		volumes, _, err := n.API().HostVolumes().List(&api.HostVolumeListRequest{}, nil)
		return err == nil && len(volumes) == 1 && volumes[0].State == api.HostVolumeStateReady
	})
	must(t, n.Submit(t.Context(), "job \"cached\" {\ndatacenters = [\"far\"]\ngroup \"g\" {\nvolume \"v\" {\ntype = \"host\"\nsource = \"cache\"\n}\n"+sleepTask+"\n}\n}"))
	const reading = "node { policy = \"write\" }\nnamespace \"*\" { policy = \"read\" }\n"
	for rules, needs := range map[string]string{
		nomadtest.LeastPolicy: "host-volume-read",
		reading:               "",
		reading + `namespace "default" { capabilities = ["read-job"] }`: "host-volume-read",
	} {
		c := n.connect(t, rules)
		wantDenied(t, c.CanReadHostVolumes(t.Context()), needs)
		job, err := c.Job(t.Context(), drain.JobKey{Namespace: "default", ID: "cached"})
		must(t, err)
		if mount := job.Groups["g"].Mounts[0]; !strings.Contains(mount.Unjudged, needs) || (mount.Unjudged == "") != (needs == "") || (len(mount.Volumes) == 1) != (needs == "") {
			t.Errorf("with %s: got %+v", rules, mount)
		}
	}
}
