package openstack

import (
	"errors"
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

func TestListPages(t *testing.T) {
	simulated(t, func(f *fixture) {
		p := f.provider()
		f.list(p)
		var ids []string
		for range 10000 {
			ids = append(ids, f.byHand())
		}
		f.wire.Reset()
		f.wire.Intercept(func(sim.Request) sim.Fault {
			return sim.Fault{After: func() { f.sim.RemoveMachine(ids[9000]) }} // the first page's marker
		})
		same(f, "servers", len(f.list(p)), 10000)
		same(f, "requests, as a full last page links to an empty one", len(f.wire.Requests()), 11)
	})
}

func TestListRefusesWhatItCannotTrust(t *testing.T) {
	const ours = `{"id":"a","tags":["na_pool:workers"]}`
	simulated(t, func(f *fixture) {
		p := f.provider()
		for _, body := range []string{
			`{"servers":null}`, `{"servers":{}}`, `[]`, `{"servers":[null]}`, `{"servers":[{"tags":[]}]}`, `{"servers":[{"id":"a"}]}`,
			`{"servers":[` + ours, `{"servers":[` + ours + `]`,
			`{"servers":[` + ours + `],"servers_links":[{"rel":"next","href":"?marker=a"}]}`,
		} {
			f.fail("/servers", sim.Fault{Status: http.StatusOK, Body: body})
			_, err := p.List(f.Context(), time.Now())
			if wantError(f, err, cloud.ErrTransient, "unreadable"); strings.Contains(err.Error(), "EOF") {
				f.Errorf("the agent drops a policy on this text: %v", err)
			}
		}
		f.fail("/servers", sim.Fault{Status: http.StatusNotFound, Body: "<html>no backend</html>"})
		_, err := p.Get(f.Context(), cloud.Ref{ID: "a"})
		wantError(f, err, cloud.ErrTransient)
		wantError(f, p.Delete(f.Context(), cloud.Ref{ID: "a"}), cloud.ErrTransient)
	})
}

func TestSparseReplies(t *testing.T) {
	simulated(t, func(f *fixture) {
		p := f.provider()
		id := f.boot(p).ID
		f.sim.SetState(id, cloud.Errored)
		f.sim.OmitFields("OS-SRV-USG:launched_at", "OS-EXT-AZ:availability_zone", "OS-EXT-STS:task_state",
			"addresses", "image", "flavor", "locked", "created", "updated", "security_groups", "name", "fault")
		same(f, "the listing", f.list(p), []cloud.Instance{{
			Ref: cloud.Ref{ID: id, Zone: "az1"}, Pool: testPool, State: cloud.Errored, CloudState: "ERROR", Marks: cloud.Marks{Zone: "az1"},
		}})
		wantError(f, f.get(p, id).Fault, nil, "no reason")
	})
}

func TestStates(t *testing.T) {
	for _, test := range []struct {
		status, task string
		want         cloud.State
	}{
		{"ACTIVE", "image_uploading", cloud.Running}, {"ACTIVE", "powering-off", cloud.Stopping}, {"ACTIVE", "soft-deleting", cloud.Deleting},
		{"BUILD", "deleting", cloud.Deleting}, {"SHUTOFF", "powering-on", cloud.Changing}, {"SHELVED_OFFLOADED", "", cloud.Stopped},
		{"VERIFY_RESIZE", "", cloud.Changing}, {"UNKNOWN", "", cloud.Changing}, {"", "", cloud.Changing},
	} {
		same(t, test.status+" "+test.task, (&server{Status: test.status, Task: test.task}).state(), test.want)
	}
}

func TestFailedSpawnKeepsItsZone(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.sim.SetZoneFault("az1", cloudtest.ZoneSpawnFails)
		instance := f.boot(f.provider())
		same(f, "zone", instance.Zone, "az1")
		if wantError(f, instance.Fault, nil, "Exceeded maximum"); errors.Is(instance.Fault, cloud.ErrNoCapacity) || errors.Is(instance.Fault, cloud.ErrQuota) {
			f.Errorf("the fault has a kind: %v", instance.Fault)
		}
	})
}

func TestFailedDeleteShowsAsError(t *testing.T) {
	simulated(t, func(f *fixture) {
		p, id := f.provider(), f.byHand()
		f.sim.FailDeletes(id, true)
		must(f, p.Delete(f.Context(), cloud.Ref{ID: id}))
		time.Sleep(time.Minute)
		same(f, "state at first", f.list(p)[0].State, cloud.Deleting)
		time.Sleep(stuckDeletion)
		same(f, "state later", f.list(p)[0].State, cloud.Errored)
	})
}

func TestSoftAndForcedDeletes(t *testing.T) {
	for _, test := range []struct {
		agent, policy string
		kept          int
	}{{"", "", 1}, {"true", "", 0}, {"true", "false", 1}, {"false", "true", 0}} {
		simulated(t, func(f *fixture) {
			f.sim.SetSoftDelete(true)
			f.config["force_delete"] = test.agent
			p, ref := f.provider(keys{"force_delete": test.policy}), cloud.Ref{ID: f.byHand()}
			must(f, p.Delete(f.Context(), ref))
			time.Sleep(2 * stepTime)
			same(f, fmt.Sprintf("machines with force_delete %+v", test), len(f.sim.Machines()), test.kept)
			same(f, "servers listed", len(f.list(p)), 0)
			_, err := p.Get(f.Context(), ref)
			wantError(f, err, cloud.ErrNotFound)
			must(f, p.Delete(f.Context(), ref))
		})
	}
}

func TestLockedServer(t *testing.T) {
	simulated(t, func(f *fixture) {
		p, ref := f.provider(keys{"force_delete": "true"}), cloud.Ref{ID: f.byHand()}
		f.sim.Protect(ref.ID, true)
		same(f, "Locked", f.list(p)[0].Locked, true)
		wantError(f, p.Mark(f.Context(), ref, cloud.Marks{Retiring: "x"}.Labels()), cloud.ErrConflict)
		wantError(f, p.SetPower(f.Context(), ref, false), cloud.ErrRefused)
		wantError(f, p.Delete(f.Context(), ref), cloud.ErrRefused)
	})
}

func TestMarkIsOneRequest(t *testing.T) {
	simulated(t, func(f *fixture) {
		p, id := f.provider(), f.byHand()
		f.list(p)
		f.wire.Reset()
		must(f, p.Mark(f.Context(), cloud.Ref{ID: id}, cloud.Marks{Node: "n", Retiring: "x"}.Labels()))
		same(f, "requests", len(f.wire.Requests()), 1)
	})
}

func TestCreateErrors(t *testing.T) {
	simulated(t, func(f *fixture) {
		p := f.provider()
		launch := cloud.Launch{Name: "worker", Offer: f.offer(p), UserData: []byte("hunter2")}
		f.sim.SetZoneFault("az1", cloudtest.ZoneUnavailable)
		_, err := p.Create(f.Context(), launch)
		wantError(f, err, cloud.ErrNoCapacity)

		for _, body := range []string{
			`{"badRequest":{"message":"Invalid input for field/attribute server. Value: {'metadata': {'a': 'hunter2'}}. Additional"}}`,
			`{"badRequest":{"message":"'aHVudGVyMg==' is not welcome"}}`, `{"message":"Bad data hunter2"}`,
			`{"server":{"user_data":"aHVudGVyMg=="}}`, `<html>hunter2</html>`,
		} {
			for _, status := range []int{http.StatusBadRequest, http.StatusNotFound, http.StatusConflict, http.StatusInternalServerError} {
				f.fail("/servers", sim.Fault{Status: status, Body: body})
				_, err := p.Create(f.Context(), launch)
				if text := fmt.Sprintf("%+v", err); err == nil || errors.Is(err, cloud.ErrNotFound) || strings.Contains(text, "hunter2") || strings.Contains(text, "aHVudGVy") {
					f.Errorf("after %d %s, got %v", status, body, err)
				}
			}
		}
	})
}

func BenchmarkList1000(b *testing.B) {
	network := &sim.InProcess{}
	cloudSim := novasim.New(cloudtest.SimOptions{Network: network})
	defer cloudSim.Close()
	for range 1000 {
		cloudSim.AddMachine(cloudtest.Machine{Pool: testPool, Labels: cloud.Marks{Launch: "a", Zone: "az1", Template: "b", Node: "c"}.Labels()})
	}
	session, _ := connect(b, network, nil, cloudSim.AgentConfig(), nil)
	p := session.Provider(cloud.PoolSpec{Name: testPool}, Driver().NewServerSpec())
	b.ReportAllocs()
	for b.Loop() {
		if instances, err := p.List(b.Context(), time.Now()); err != nil || len(instances) != 1000 {
			b.Fatalf("got %d servers and the error %v", len(instances), err)
		}
	}
}
