package guest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

var (
	image  = flag.String("image", "", "the directory that tools/build-guest filled")
	plugin = flag.String("plugin", "", "the plugin's binary")
	// KVM is not tried unasked: inside a virtual machine it can start, and then run nothing.
	accel = flag.String("accel", "tcg", "how QEMU runs the guest: tcg emulates, and kvm is faster where it works")
)

// patience allows for an emulated processor on a busy machine.
const patience = 25 * time.Minute

const (
	// public is reserved for documentation. Nomad takes it, like a real public network, for no private one.
	public  network = "203.0.113"
	private network = "10.0.7"
)

// The task looks for the secrets in the user data as soon as it starts. The first time, it goes on to the control and
// to a reboot. It tells the console how it ended, as the node is gone by then.
const job = `
job "web" {
  group "web" {
    network {
      port "http" {}
    }
    task "serve" {
      driver       = "raw_exec"
      kill_signal  = "SIGTERM"
      kill_timeout = "30s"
      config {
        command = "/bin/sh"
        args = ["-c", <<-EOT
          probe guarded >/dev/console 2>&1
          if mkdir /var/lib/rebooted; then
            lift-guard >/dev/console 2>&1
            probe unguarded >/dev/console 2>&1
            systemd-run break-guard-and-reboot
            exec sleep 86400
          fi
          trap 'sleep 2; echo the task ended by itself >/dev/console; exit 0' TERM
          stat -c '%a %U %n' /opt/nomad/tls/key.pem /opt/nomad/data/client/intro_token.jwt >/dev/console
          echo the task serves on $NOMAD_IP_http >/dev/console
          sleep 86400 & wait
        EOT
        ]
      }
    }
  }
}`

type example struct {
	cloud, template string
	hardware        hardware
}

func TestGuest(t *testing.T) {
	if *image == "" {
		t.Skip("it takes minutes; run make test-guest")
	}
	for name, e := range map[string]example{
		"openstack":       {harness.OpenStack, "cloud-init.yaml.tmpl", hardware{networks: []network{private}}},
		"exoscale":        {harness.Exoscale, "cloud-init.yaml.tmpl", hardware{networks: []network{public}, exoscale: true}},
		"private-network": {harness.Exoscale, "private-network.yaml.tmpl", hardware{networks: []network{public, private}, exoscale: true}},
	} {
		t.Run(name, func(t *testing.T) { start(t, e).live() })
	}
}

// story is the life of one server.
type story struct {
	*testing.T
	example
	nomad   *nomadtest.Cluster
	sim     *harness.Cloud
	dial    *harness.Dial
	machine atomic.Pointer[machine]
	// stopping is true once the plugin has asked for the stop.
	stopping atomic.Bool
}

func start(t *testing.T, e example) *story {
	options := harness.SecureNomad
	options.HeartbeatGrace = patience
	s := &story{T: t, example: e, nomad: nomadtest.New(t, options), dial: harness.NewDial()}
	t.Cleanup(s.dial.Close)
	// The path of a Unix socket must be short.
	dir, err := os.MkdirTemp("/tmp", "guest")
	s.must(err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	s.startCloud(dir)
	s.startAgent(filepath.Join(dir, "plugins"))
	return s
}

func (s *story) startCloud(dir string) {
	powerOn := func(server cloudtest.Machine) {
		if s.machine.Load() != nil {
			s.Errorf("a second server was started: %s", server.Name)
		} else if m, err := boot(*image, dir, s.hardware, server, s.nomad.RPCAddress()); err != nil {
			s.Error(err)
		} else {
			s.machine.Store(m)
		}
	}
	var err error
	s.sim, err = harness.StartCloud(s.cloud, time.Second, powerOn, nil)
	s.must(err)
	// The cloud answers a stop once the guest is off, so that a slow shutdown is not cut short by the delete.
	s.sim.Wire().Intercept(func(request sim.Request) sim.Fault {
		if m := s.machine.Load(); m != nil && request.Op == sim.OpStop {
			s.stopping.Store(true)
			if err := m.shutDown(s.Context()); err != nil && !errors.Is(err, context.Canceled) {
				s.Errorf("shut down: %v", err)
			}
		}
		return sim.Fault{}
	})
	s.Cleanup(func() {
		s.sim.Close()
		if m := s.machine.Load(); m != nil {
			m.cutPower()
			if s.Failed() {
				s.Logf("the guest's console:\n%s\nthe server's log:\n%s", m.console(), s.nomad.Log())
			}
		}
	})
}

func (s *story) startAgent(pluginDir string) {
	binary, err := harness.FindAgent()
	s.must(errors.Join(err, harness.PluginDir(pluginDir, *plugin)))
	policy := s.sim.SecureExamplePolicy().FollowDial().Set(map[string]string{
		"stop_first": "true", "join_timeout": patience.String(), "user_data_template": s.template,
		"user_data_vars": "datacenter=dc1,node_class=worker,nomad_server=" + s.hardware.nomadNetwork().nomad(),
		"require_fit":    "false", // the only node is to be drained, though its task has nowhere to go
	})
	if len(s.hardware.networks) > 1 {
		policy.Set(map[string]string{"private_networks": s.sim.AttachmentPolicy()["private_networks"], "user_data_gzip": "true"})
	}
	options := harness.AgentOptions{
		Binary: binary, PluginDir: pluginDir, Policies: []*harness.Policy{policy},
		Config: s.sim.ExampleConfig().Dial(s.dial).Target(s.sim.Driver, map[string]string{"action_timeout": patience.String()}),
		Files:  map[string]string{s.template: s.sim.Example(s.template)},
	}
	s.must(options.LogIn(s.Context(), s.nomad))
	agent, err := harness.StartAgent(s.Context(), options)
	s.must(err)
	s.Cleanup(func() {
		agent.Close()
		if s.Failed() {
			s.Logf("the agent's log:\n%s", &agent.Log)
		}
	})
}

func (s *story) live() {
	nomad, address := s.nomad.API(), s.hardware.nomadNetwork().guest()
	s.dial.Set(1)
	s.await("the server has power", func() bool { return s.machine.Load() != nil })
	m := s.machine.Load()

	var node *api.Node
	s.await("its node is ready", func() bool {
		if nodes, _, _ := nomad.Nodes().List(nil); len(nodes) == 1 {
			node, _, _ = nomad.Nodes().Info(nodes[0].ID, nil)
		}
		return node != nil && node.Status == api.NodeStatusReady
	})
	if node.Name != m.Name || node.Meta["unique.instance_id"] != m.ID || node.HTTPAddr != address+":4646" || !node.TLSEnabled {
		s.Errorf("the server %s, %s, joined as %s at %s, with TLS %t and %v", m.Name, m.ID, node.Name, node.HTTPAddr, node.TLSEnabled, node.Meta)
	}

	s.must(s.nomad.Submit(s.Context(), job))
	s.wantFound(1, "guarded", openToRoot)
	s.wantFound(2, "unguarded", slices.Concat(openToRoot, hidden))
	if state := s.awaitLine(1, `without iptables, Nomad is (\w+)`); state != "stopped" {
		s.Fatalf("Nomad is %s, though the user data could not be hidden", state)
	}
	s.wantFound(3, "guarded", openToRoot)
	// After the reboot too, cloud-init has had its data.
	if source := s.awaitLine(2, `Cloud-init .* finished at .* Datasource DataSource(\w+)`); source != s.hardware.datasource() {
		s.Errorf("cloud-init has used the datasource %s", source)
	}
	// Nomad logs the task's command too, in which the address is still a variable.
	s.await("it serves", func() bool { return regexp.MustCompile(`the task serves on \d`).MatchString(m.console()) })

	s.dial.Set(0)
	s.await("it is drained, shut down and deleted, and its node is purged", func() bool {
		nodes, _, err := nomad.Nodes().List(nil)
		return err == nil && len(nodes) == 0 && len(s.sim.Machines()) == 0
	})
	s.must(s.sim.Err())
	s.wantInOrder(m.console(), "600 root /opt/nomad/tls/key.pem", "600 root /opt/nomad/data/client/intro_token.jwt",
		"the task serves on "+address, "the task ended by itself", "Caught signal", "reboot: Power down")
}

// These are the ways in which overlay/usr/local/bin/probe looks for the key and the token.
var (
	// openToRoot needs root with the host's own files and devices. It shows that the probe knows a secret there.
	openToRoot = []string{"root:cloud-init", "root:device"}
	hidden     = []string{
		"root:ipv4", "root:ipv6", "root:dhcp-server", "root:port-8080", "root:bound-to-link", "root:bridge", "root:exec-chroot",
		"nobody:ipv4", "nobody:ipv6", "nobody:files",
	}
)

// wantFound waits for the probe's nth report, which must name just these ways to a secret.
func (s *story) wantFound(nth int, round string, want []string) {
	s.Helper()
	got := strings.Fields(s.awaitLine(nth, `the probe, (\w+ found[^.]*)\.`))
	s.Logf("%s", got)
	if got[0] != round || !slices.Equal(slices.Sorted(slices.Values(got[2:])), slices.Sorted(slices.Values(want))) {
		s.Fatalf("want %s found %s", round, want)
	}
}

// awaitLine returns the pattern's group from its nth match on the console.
func (s *story) awaitLine(nth int, pattern string) string {
	s.Helper()
	line := regexp.MustCompile(pattern)
	var matches [][]string
	s.await(fmt.Sprintf("the console has match %d of %s", nth, pattern), func() bool {
		matches = line.FindAllStringSubmatch(s.machine.Load().console(), nth)
		return len(matches) == nth
	})
	return matches[nth-1][1]
}

// trouble matches what systemd, cloud-init and the kernel print when something has failed.
var trouble = regexp.MustCompile(`.*(FAILED|\[WARNING\]|Traceback|Kernel panic|Failed to parse advertise).*`)

func (s *story) wantInOrder(console string, texts ...string) {
	for _, text := range texts {
		_, rest, found := strings.Cut(console, text)
		if !found {
			s.Fatalf("the console does not go on with %q", text)
		}
		console = rest
	}
}

// await also ends the test as soon as the console shows trouble.
func (s *story) await(what string, holds func() bool) {
	s.Helper()
	began := time.Now()
	for done := false; !done; {
		time.Sleep(time.Second)
		done = holds()
		var err error
		if m := s.machine.Load(); m != nil {
			if line := trouble.FindString(m.console()); line != "" {
				err = fmt.Errorf("the console says: %s", line)
			} else if m.isOff() && !s.stopping.Load() {
				err = errors.Join(errors.New("QEMU has ended unasked"), m.exitErr)
			}
		}
		if err != nil || s.Failed() || time.Since(began) > patience {
			s.Fatalf("gave up waiting until %s: %v", what, err)
		}
	}
	s.Logf("%s, after %s", what, time.Since(began).Round(time.Second))
}

func (s *story) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}
