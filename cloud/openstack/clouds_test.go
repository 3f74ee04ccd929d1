package openstack

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// These tests are about clouds that are not set up as the stock one is.

func TestUnifiedLimitsLeaveItToTheCreate(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.sim.UseUnifiedLimits()
		f.sim.SetQuota("instances", 1)
		p := f.provider()
		f.boot(p)
		quotas, err := p.Quotas(f.Context())
		must(f, err)
		same(f, "quotas", quotas, []cloud.Quota{{Name: "instances", Limit: 1, Used: 1}})
		same(f, "log", f.log.String(), "")
		_, err = p.Create(f.Context(), cloud.Launch{Name: "worker", Offer: f.offer(p)})
		wantError(f, err, cloud.ErrQuota, "is over a limit")

		f.sim.SetQuota("instances", -1)
		quotas, err = p.Quotas(f.Context())
		must(f, err)
		same(f, "quotas with none registered", quotas, nil)
		same(f, "warned", strings.Contains(f.log.String(), "quota of instances"), true)
	})
}

func TestZoneWithAHost(t *testing.T) {
	simulated(t, func(f *fixture) {
		p := f.provider(keys{"availability_zones": "az1:host7,az2::node1,az3"})
		_, err := p.Create(f.Context(), cloud.Launch{Name: "worker", Offer: f.offer(p)})
		wantError(f, err, cloud.ErrInvalid, "forced_host")
		f.sim.AllowForcedHosts()
		same(f, "our server's zone", f.boot(p).Zone, "az1:host7")
		same(f, "where it runs", f.sim.Machines()[0].Zone, "az1")
		for zone, want := range map[string]string{"az2": "az2::node1", "az3": "az3"} {
			id := f.sim.AddMachine(cloudtest.Machine{Pool: testPool, Zone: zone}).ID
			same(f, "the zone of a server of os-nova", f.get(p, id).Zone, want)
		}
	})
	_, problems := checked(cloud.PoolSpec{}, keys{"image_name": "i", "flavor_name": "f", "availability_zones": "a:b:c:d"})
	wantError(t, problems.Err(), nil, `availability_zones = "a:b:c:d"`)
}

func TestOctaviaWithoutTags(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.sim.SetMemberTags(false)
		p, retired, deleted := f.provider(withBalancer), f.byHand(), f.byHand()
		for _, id := range []string{retired, deleted, deleted} {
			must(f, p.Attach(f.Context(), f.get(p, id)))
		}
		f.sim.AddMember(novasim.Member{Name: "of os-nova", Address: "10.0.0.1", Port: 80})
		same(f, "attachments", len(f.attachments(p)), 2)
		f.detach(p, retired)
		f.sim.RemoveMachine(deleted)
		left, err := p.Attachments(f.Context(), deleted)
		must(f, err)
		f.sim.SetMemberTags(true)
		same(f, "attachments once the cloud is upgraded", f.attachments(p), left)
		must(f, p.Release(f.Context(), left[0]))
		same(f, "members", f.sim.Members(), []novasim.Member{{Name: "of os-nova", Address: "10.0.0.1", Port: 80}})
	})
}

func TestFlavorWithNoDisk(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.sim.AddFlavor("diskless", 0, true)
		same(f, "state with a volume", f.boot(f.provider(keys{"flavor_name": "diskless", "boot_volume_size": "10"})).State, cloud.Running)
		same(f, "log with a volume", f.log.String(), "")
		p := f.provider(keys{"flavor_name": "diskless"})
		f.offer(p)
		_, err := p.Create(f.Context(), cloud.Launch{Name: "worker", Offer: f.offer(p)})
		wantError(f, err, cloud.ErrInvalid, "zero disk")
		same(f, "warnings", strings.Count(f.log.String(), "set boot_volume_size"), 1)
	})
}

func TestGroupsOnANetworkWithoutPortSecurity(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.pool.SecurityGroups = []string{"nomad"}
		p := f.provider(keys{"network_names": "private,storage"})
		launch := cloud.Launch{Name: "worker", Offer: f.offer(p)}
		f.sim.DisablePortSecurity("storage")
		_, err := p.Resolve(f.Context())
		wantError(f, err, nil, `security_groups = "nomad"`, `network "storage" has port security off`)
		ref, err := p.Create(f.Context(), launch)
		must(f, err)
		time.Sleep(2 * stepTime)
		same(f, "the state of a server made all the same", f.get(p, ref.ID).State, cloud.Errored)
		for _, groups := range [][]string{nil, {"default"}} {
			f.pool.SecurityGroups = groups
			same(f, fmt.Sprint("state with ", groups), f.boot(f.provider(keys{"network_name": "storage"})).State, cloud.Running)
		}
	})
}

func TestWhatNoListingShowsIsFound(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.sim.AddImage(novasim.Image{Name: "OLD"})
		hidden, community := f.sim.AddImage(novasim.Image{Name: "old", Hidden: true}), f.sim.AddImage(novasim.Image{Name: "c", Community: true})
		for text, want := range map[string]string{"old": hidden, hidden: hidden, community: community} {
			same(f, "image "+text, f.boot(f.provider(keys{"image_name": text})).Traits.Image, want)
		}
		same(f, "flavor", f.boot(f.provider(keys{"flavor_name": f.sim.AddFlavor("retired", 10, false)})).Traits.Size, "retired")
	})
}

func TestListingsThatAreOutOfReach(t *testing.T) {
	simulated(t, func(f *fixture) {
		ids := f.offer(f.provider()).Resolved.(launchIDs)
		f.pool.SecurityGroups = []string{"nomad"}
		f.sim.RemoveService("network")
		_, err := f.provider().Resolve(f.Context())
		wantError(f, err, nil, `network_name = "private"`, "Neutron", "ID")
		for _, listing := range []string{"/flavors/detail", "/os-availability-zone"} {
			f.fail(listing, sim.Fault{Status: http.StatusForbidden, Body: "{}"})
			same(f, "state without "+listing, f.boot(f.provider(keys{"flavor_id": ids.flavor, "network_id": ids.networks[0]})).State, cloud.Running)
		}
	})
}

func TestEchoedSecretsReachNoError(t *testing.T) {
	const line, value = "join_token = hunter2-of-the-cluster", "hunter2-in-metadata"
	simulated(t, func(f *fixture) {
		p := f.provider(keys{"metadata": "key=" + value})
		launch := cloud.Launch{Name: "worker", Offer: f.offer(p), UserData: []byte("#!/bin/sh\n  " + line + "\n")}
		token := p.(*provider).held.Load().client.TokenID
		keepsSecrets := func(err error) {
			f.Helper()
			wantError(f, err, nil, "(hidden)")
			if text := fmt.Sprintf("%+v", err); strings.Contains(text, "hunter2") || strings.Contains(text, token[len(token)-8:]) {
				f.Errorf("the error holds a secret: %s", text)
			}
		}
		for _, echo := range []string{
			line, value, "X-Auth-Token: " + token, "an older gAAAAABhunter2_x-y", "eyJhbGciOiJFUzI1NiJ9.hunter2.x",
			strings.Repeat(". ", 115) + line, // Nova cuts it short
		} {
			f.sim.FailNextBuild("bad " + echo)
			ref, err := p.Create(f.Context(), launch)
			must(f, err)
			time.Sleep(2 * stepTime)
			keepsSecrets(f.get(p, ref.ID).Fault)
			keepsSecrets(f.list(p)[0].Fault)

			f.fail("/servers", sim.Fault{Status: http.StatusBadRequest, Body: `{"message":"bad ` + echo + `"}`})
			keepsSecrets(p.Delete(f.Context(), ref))
			f.wire.Intercept(nil)
		}
	})
}

func TestATokenOfAnyFormReachesNoError(t *testing.T) {
	const token = "7f3c9a1e-opaque"
	s, _ := mirrored(t, nil, func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/probe") {
			http.Error(w, `{"message":"no access for `+r.Header.Get("X-Auth-Token")+`"}`, http.StatusForbidden)
			return true
		}
		w.Header().Set("X-Subject-Token", token)
		w.WriteHeader(http.StatusCreated)
		must(t, json.NewEncoder(w).Encode(mirrorToken(mirrorCatalog("http://"+r.Host, "usual"))))
		return true
	})
	_, err := probe(t, s)
	wantError(t, err, cloud.ErrInvalid, "no access for (hidden)")
}

func TestMetadataLeavesRoomForEveryMark(t *testing.T) {
	marks := cloud.Marks{
		Launch: "a", Zone: "a", Template: "a", Replaces: "a", Revision: "a", Node: "a", Retiring: "a", Restart: true, Unattached: true,
		SparedUntil: time.Unix(1, 0), Strikes: cloud.Strikes{Count: 1}, WasIneligible: true, Down: time.Unix(1, 0), DownProtected: true,
	}.Labels()
	marks[cloud.ProtectedMark] = "true"
	var items []string
	for i := range usualMetadata - roomForMarks {
		items = append(items, fmt.Sprint("k", i, "=v"))
	}
	simulated(t, func(f *fixture) {
		p := f.provider(keys{"metadata": strings.Join(items, ",")})
		must(f, p.Mark(f.Context(), f.boot(p).Ref, marks))
	})
}
