package openstack

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// launchedAfter adds a server of the pool that has just begun to run, this long after it was created.
func (f *fixture) launchedAfter(d time.Duration) string {
	return f.sim.AddMachine(cloudtest.Machine{Pool: testPool, Created: time.Now().Add(-d)}).ID
}

// byOSNova adds a server and its floating IP as os-nova does.
func (f *fixture) byOSNova() (server string) {
	server = f.launchedAfter(20 * time.Second)
	time.Sleep(2 * time.Second)
	f.sim.AddFloatingIP(server, "")
	return server
}

// deleteAndSweep releases with a new provider, as after a crash that follows the delete.
func (f *fixture) deleteAndSweep(server string) {
	f.Helper()
	f.sim.RemoveMachine(server)
	restarted := f.provider()
	for _, attachment := range f.attachments(restarted) {
		must(f, restarted.Release(f.Context(), attachment))
	}
}

func TestOnlyTheFloatingIPThatOSNovaMadeGoesWithItsServer(t *testing.T) {
	madeAfter := func(build, lag time.Duration, description string) func(*fixture) string {
		return func(f *fixture) string {
			server := f.launchedAfter(build)
			time.Sleep(lag)
			f.sim.AddFloatingIP(server, description)
			return server
		}
	}
	broughtAfter := func(age, build time.Duration) func(*fixture) string {
		return func(f *fixture) string {
			address := f.sim.AddFloatingIP("", "")
			time.Sleep(age)
			server := f.launchedAfter(build)
			f.sim.MoveFloatingIP(address, server)
			return server
		}
	}
	without := func(field string) func(*fixture) string {
		return func(f *fixture) string {
			f.sim.OmitFields(field)
			return f.byOSNova()
		}
	}
	const day = 24 * time.Hour
	for name, test := range map[string]struct {
		server func(*fixture) string
		policy keys
		goes   bool
	}{
		"os-nova's":                        {server: (*fixture).byOSNova, goes: true},
		"os-nova's, after a slow build":    {server: madeAfter(10*time.Minute, time.Second, ""), goes: true},
		"os-nova's, on a rebuilt server":   {server: broughtAfter(day, day+20*time.Second), goes: true},
		"os-nova's, under a wrong network": {server: (*fixture).byOSNova, policy: keys{"network_name": "renamed"}, goes: true},
		"os-nova's, kept by the key":       {server: (*fixture).byOSNova, policy: keys{"release_unmarked_floating_ips": "false"}},
		"older than the server":            {server: broughtAfter(25*time.Second, 20*time.Second)},
		"made later":                       {server: madeAfter(20*time.Second, 2*time.Minute, "")},
		"made later, released by the key":  {server: madeAfter(0, day, "mail"), policy: keys{"release_unmarked_floating_ips": "true"}, goes: true},
		"made at a rebuild":                {server: madeAfter(day, time.Second, "")},
		"described":                        {server: madeAfter(20*time.Second, time.Second, "mail")},
		"from another network":             {server: (*fixture).byOSNova, policy: keys{"floatingip_pool_name": "storage"}},
		"in a pool that asks for none":     {server: (*fixture).byOSNova, policy: keys{"floatingip_pool_name": ""}},
		"on a server of unknown age":       {server: without("created")},
		"on a server of unknown launch":    {server: without("OS-SRV-USG:launched_at")},
		"on a server that we made": {server: func(f *fixture) string {
			server := f.byOSNova()
			must(f, f.provider().Mark(f.Context(), cloud.Ref{ID: server}, cloud.Marks{Launch: "token"}.Labels()))
			return server
		}},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(f *fixture) {
				server := test.server(f)
				address := f.sim.FloatingIPs()[0].Address
				time.Sleep(day)
				f.detach(f.provider(withFloatingIP, test.policy), server)
				f.deleteAndSweep(server)
				same(f, "released", len(f.sim.FloatingIPs()) == 0, test.goes)
				same(f, "named in a warning", strings.Contains(f.log.String(), address), !test.goes)
			})
		})
	}
}

func TestBrokenBalancerDoesNotKeepTheFloatingIPOfOSNova(t *testing.T) {
	simulated(t, func(f *fixture) {
		p, server := f.provider(withFloatingIP, withBalancer), f.byOSNova()
		f.fail("/lbaas", sim.Fault{Status: http.StatusServiceUnavailable})
		_, err := p.Detach(f.Context(), f.get(p, server))
		wantError(f, err, cloud.ErrTransient)
		f.deleteAndSweep(server)
		same(f, "floating IPs", f.sim.FloatingIPs(), nil)
	})
}

func TestDetachFailsWhileTheOriginOfAFloatingIPCannotBeRead(t *testing.T) {
	for _, path := range []string{"/servers/", "/networks"} {
		simulated(t, func(f *fixture) {
			p := f.provider(withFloatingIP)
			instance := f.get(p, f.byOSNova())
			f.fail(path, sim.Fault{Status: http.StatusServiceUnavailable})
			_, err := p.Detach(f.Context(), instance)
			wantError(f, err, cloud.ErrWouldLeak)
		})
	}
}

func TestDetachFailsWhileTheMarkOfAFloatingIPGoesUnanswered(t *testing.T) {
	simulated(t, func(f *fixture) {
		p := f.provider(withFloatingIP)
		instance := f.get(p, f.byOSNova())
		f.fail("/floatingips/", sim.Fault{Drop: true})
		_, err := p.Detach(f.Context(), instance)
		wantError(f, err, cloud.ErrWouldLeak)
	})
}
