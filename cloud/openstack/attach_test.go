package openstack

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

var (
	withFloatingIP = keys{"floatingip_pool_name": "public"}
	withBalancer   = keys{"lb_pool_id": "mypool", "lb_member_port": "80"}
)

func (f *fixture) detach(p cloud.Provider, id string) bool {
	f.Helper()
	owns, err := p.Detach(f.Context(), f.get(p, id))
	must(f, err)
	return owns
}

func TestAttachUsesTheRightPort(t *testing.T) {
	for subnet, network := range map[string]string{"": "10.20.", "private-subnet": "10.10."} {
		simulated(t, func(f *fixture) {
			f.config = merged(f.config, keys{"lb_pool_id": "mypool", "lb_member_port": "1", "lb_subnet_id": subnet})
			p := f.provider(withFloatingIP, keys{"network_names": "storage,private", "lb_member_port": "80"})
			instance := f.boot(p)
			must(f, p.Attach(f.Context(), instance))
			ip, member := f.sim.FloatingIPs()[0], f.sim.Members()[0]
			same(f, "the floating IP's server and mark", []string{ip.Server, ip.Description}, []string{instance.ID, "na_pool:workers na_server:" + instance.ID})
			same(f, "the member", member, novasim.Member{Name: instance.ID, Address: network + "0.2", Port: 80, Subnet: member.Subnet, Tags: []string{"na_pool:workers"}})
		})
	}
}

func TestFloatingIPWithoutARoute(t *testing.T) {
	simulated(t, func(f *fixture) {
		p := f.provider(withFloatingIP, keys{"network_name": "storage"})
		wantError(f, p.Attach(f.Context(), f.boot(p)), cloud.ErrInvalid, "not reachable")
		same(f, "floating IPs", f.sim.FloatingIPs(), nil)
	})
}

func TestFloatingIPIsMadeOnce(t *testing.T) {
	simulated(t, func(f *fixture) {
		p, id := f.provider(withFloatingIP), f.byHand()
		instance := f.get(p, id)
		f.wire.SetLatency(time.Second)
		f.wire.Intercept(func(r sim.Request) sim.Fault { return sim.Fault{Drop: r.Op == sim.OpAttach, Applied: true} })
		must(f, async.Each(make([]int, 3), 3, func(int, int) error { return f.provider(withFloatingIP).Attach(f.Context(), instance) }))
		f.wire.Intercept(nil)
		made := f.sim.FloatingIPs()
		same(f, "floating IPs after lost replies", len(made), 1)

		f.sim.MoveFloatingIP(made[0].ID, "")
		must(f, p.Attach(f.Context(), instance))
		same(f, "floating IPs after ours came loose", f.sim.FloatingIPs(), made)
	})
}

func TestUnmarkedFloatingIP(t *testing.T) {
	for release, released := range map[string]int{"false": 0, "true": 1} {
		simulated(t, func(f *fixture) {
			p, id := f.provider(keys{"release_unmarked_floating_ips": release}), f.byHand()
			f.sim.AddFloatingIP(id, "")
			f.sim.AddForeignAddress()
			same(f, "owns", f.detach(p, id), released == 1)
			same(f, "named in a warning", strings.Contains(f.log.String(), f.sim.FloatingIPs()[0].Address), released == 0)
			f.sim.RemoveMachine(id)
			restarted := f.provider()
			for _, attachment := range f.attachments(restarted) {
				must(f, restarted.Release(f.Context(), attachment))
			}
			same(f, "floating IPs left", len(f.sim.FloatingIPs()), 2-released)
		})
	}
}

func TestDetachWithNothingToFindIsFree(t *testing.T) {
	simulated(t, func(f *fixture) {
		p := f.provider(keys{"network_names": "private,storage", "release_unmarked_floating_ips": "true"})
		instance := f.boot(p)
		f.wire.Reset()
		owns, err := p.Detach(f.Context(), instance)
		must(f, err)
		same(f, "owns", owns, false)
		same(f, "requests", f.wire.Requests(), nil)
	})
}

func TestMovedFloatingIPIsNotOurs(t *testing.T) {
	for _, omitted := range []string{"", "port_details"} {
		simulated(t, func(f *fixture) {
			f.sim.OmitFields(omitted)
			p, first, second := f.provider(withFloatingIP), f.byHand(), f.byHand()
			must(f, p.Attach(f.Context(), f.get(p, first)))
			same(f, "attachments in place", len(f.attachments(p)), 1)
			f.sim.MoveFloatingIP(f.sim.FloatingIPs()[0].ID, second)
			f.sim.RemoveMachine(first)
			same(f, "attachments once moved", f.attachments(p), nil)
			f.detach(p, second)
			f.sim.RemoveMachine(second)
			same(f, "attachments once its new server is retired", f.attachments(p), nil)
		})
	}
}

func TestAttachmentsOfLookalikePools(t *testing.T) {
	simulated(t, func(f *fixture) {
		for _, pool := range []string{"Workers", "workers-2", "workers na_server:x"} {
			f.sim.AddFloatingIP("", "na_pool:"+pool+" na_server:a")
			f.sim.AddMember(novasim.Member{Name: "a", Address: "10.0.0.1", Port: len(pool), Tags: []string{"na_pool:" + pool}})
		}
		same(f, "attachments", f.attachments(f.provider()), nil)
	})
}

func TestAttachmentsToleratesOnlyUnusedServices(t *testing.T) {
	for path, policy := range map[string]keys{"/floatingips": withFloatingIP, "/lbaas": withBalancer} {
		simulated(t, func(f *fixture) {
			f.fail(path, sim.Fault{Status: http.StatusForbidden, Body: "{}"})
			f.attachments(f.provider())
			_, err := f.provider(policy).Attachments(f.Context(), "")
			wantError(f, err, cloud.ErrInvalid, "403")
		})
	}
}

func TestManyServersShareOneBalancer(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.sim.SetBalancerTime(actionTimeout / 6) // the whole queue takes longer than the timeout
		p := f.provider(withBalancer)
		for range 20 {
			f.byHand()
		}
		instances := f.list(p)
		must(f, async.Each(instances, 20, func(_ int, i cloud.Instance) error { return p.Attach(f.Context(), i) }))
		same(f, "members", len(f.sim.Members()), 20)
		must(f, async.Each(instances, 20, func(_ int, i cloud.Instance) error { _, err := p.Detach(f.Context(), i); return err }))
		same(f, "members after Detach", f.sim.Members(), nil)
	})
}

func TestStuckBalancerFailsEveryoneInTime(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.sim.SetBalancerTime(time.Hour)
		p := f.provider(withBalancer)
		must(f, p.Attach(f.Context(), f.get(p, f.byHand())))
		waiting, began := []cloud.Instance{f.get(p, f.byHand()), f.get(p, f.byHand()), f.get(p, f.byHand())}, time.Now()
		for err := range strings.Lines(async.Each(waiting, 3, func(_ int, i cloud.Instance) error { return p.Attach(f.Context(), i) }).Error()) {
			same(f, err, strings.Contains(err, "still busy"), true)
		}
		same(f, "time", time.Since(began).Truncate(2*longestPause), actionTimeout)
	})
}

func TestMemberAtAReusedAddress(t *testing.T) {
	const address, ours = "10.10.9.9", "na_pool:workers"
	for name, test := range map[string]struct {
		tag               string
		ownerLives, gives bool
	}{"our orphan": {ours, false, true}, "ours, in use": {ours, true, false}, "a stranger's": {"web", false, false}} {
		simulated(t, func(f *fixture) {
			p, holder := f.provider(withBalancer), f.byHand()
			f.sim.AddMember(novasim.Member{Name: holder, Address: address, Port: 80, Tags: []string{test.tag}})
			if !test.ownerLives {
				f.sim.RemoveMachine(holder)
			}
			id := f.sim.AddMachine(cloudtest.Machine{Pool: testPool, Address: netip.MustParseAddr(address)}).ID
			if err := p.Attach(f.Context(), f.get(p, id)); test.gives {
				must(f, err)
				holder = id
			} else {
				wantError(f, err, cloud.ErrInvalid, address+":80")
			}
			same(f, name, f.sim.Members()[0].Name, holder)
		})
	}
}

func TestDetachRemovesTheMembersOfOSNova(t *testing.T) {
	simulated(t, func(f *fixture) {
		id, other := f.byHand(), novasim.Member{Name: "web", Address: "10.0.0.2", Port: 80}
		f.sim.AddMember(novasim.Member{Name: id, Address: "10.0.0.1", Port: 80})
		f.sim.AddMember(other)
		f.detach(f.provider(keys{"lb_pool_id": "renamed"}), id)
		same(f, "members under a wrong pool name", len(f.sim.Members()), 2)
		f.detach(f.provider(withBalancer), id)
		same(f, "members", f.sim.Members(), []novasim.Member{other})
	})
}
