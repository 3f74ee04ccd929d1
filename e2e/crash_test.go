package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// TestKilledAtEachWrite adds a server and removes one, again and again. Round n kills the plugin at the nth write of
// each, once the write has taken effect and before its reply. The next process gets only Status calls, and must
// finish or undo the work. The rounds end when both get through with no write left to be killed at.
func TestKilledAtEachWrite(t *testing.T) {
	onEachCloud(t, func(s *stack, c *harness.Cloud) {
		r := newCrashRig(s, c)
		r.scale(1, 0)
		// The oldest node goes each time, and the work is always on that one.
		web := harness.Service{Name: "web", Count: 1, MemoryMB: 64, StopTime: time.Second}
		s.run(web)
		killed := map[sim.Op]bool{}
		for n, more := 1, true; more; n++ {
			more = false
			for _, count := range []int{2, 1} {
				if op := r.scale(count, n); op != "" {
					killed[op], more = true, true
				}
				s.awaitRunning(web)
			}
		}
		for _, op := range []sim.Op{
			sim.OpCreate, sim.OpAttach, sim.OpMark, sim.OpStop, sim.OpDelete, sim.OpRelease, sim.OpDrain, sim.OpSetMeta, sim.OpPurge,
		} {
			if !killed[op] {
				s.Errorf("the plugin was never killed at a write of the kind %q", op)
			}
		}
	})
}

// crashRig plays the agent, and sees each write that the plugin makes.
type crashRig struct {
	*stack
	cloud          *harness.Cloud
	config, policy map[string]string
	socketDir      string
	log            harness.Log

	mu       sync.Mutex
	plugin   *harness.Plugin
	fuse     int // writes until the kill; 0 is none
	killedAt sim.Op
}

func newCrashRig(s *stack, c *harness.Cloud) *crashRig {
	r := &crashRig{stack: s, cloud: c, config: maps.Clone(c.AgentConfig()), socketDir: s.publicDir()}
	c.Wire().Intercept(func(request sim.Request) sim.Fault {
		if !request.Write() {
			return sim.Fault{}
		}
		return sim.Fault{After: func() { r.wrote(request.Op) }}
	})
	r.config["nomad_address"] = r.proxyNomad()

	template := filepath.Join(s.TempDir(), templateFile)
	s.must(os.WriteFile(template, []byte(c.Example(templateFile)), 0o600))
	r.policy = map[string]string{
		"pool_name": "workers", "name_prefix": "worker-", "node_class": workerClass, "node_meta": "team=web",
		"stop_first": "true", "node_purge": "true", "node_selector_strategy": "oldest_create_index", "user_data_template": template,
		"user_data_vars": "nomad_server=unused.invalid,datacenter=dc1,node_class=" + workerClass,
	}
	maps.Copy(r.policy, c.Policy())
	maps.Copy(r.policy, c.AttachmentPolicy())

	r.launch()
	s.Cleanup(func() {
		r.plugin.Process.Kill()
		r.plugin.Close()
		if s.Failed() {
			s.Logf("the plugins' log:\n%s", &r.log)
		}
	})
	return r
}

func (r *crashRig) proxyNomad() (address string) {
	nomad, err := url.Parse(r.nomad.Address())
	r.must(err)
	proxy := httputil.NewSingleHostReverseProxy(nomad)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // each kill cuts requests short
	kinds := map[string]sim.Op{"drain": sim.OpDrain, "metadata": sim.OpSetMeta, "purge": sim.OpPurge}
	proxy.ModifyResponse = func(reply *http.Response) error {
		if request := reply.Request; request.Method != http.MethodGet {
			name := filepath.Base(request.URL.Path)
			r.wrote(cmp.Or(kinds[name], sim.Op(name)))
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	r.Cleanup(server.Close)
	return server.URL
}

func (r *crashRig) launch() {
	r.Helper()
	cmd := exec.Command(filepath.Join(pluginDir, r.cloud.Driver))
	cmd.Env = harness.NodeEnv(nil)
	plugin, err := harness.StartPlugin(cmd, r.socketDir, r.config,
		hclog.New(&hclog.LoggerOptions{Name: "external_plugin", Output: &r.log, JSONFormat: true, Level: hclog.Debug}))
	r.must(err)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.plugin = plugin
}

func (r *crashRig) wrote(op sim.Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fuse--; r.fuse == 0 {
		r.killedAt = op
		r.plugin.Process.Kill()
	}
}

// arm lights a new fuse, and returns the write at which the last one killed the plugin, if it did.
func (r *crashRig) arm(writes int) (killedAt sim.Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	killedAt, r.killedAt, r.fuse = r.killedAt, "", writes
	return killedAt
}

// scale brings the pool to a size, and returns the kind of the nth write, which was fatal, or "" if there were fewer.
func (r *crashRig) scale(count, n int) sim.Op {
	r.Helper()
	r.arm(n)
	r.await(fmt.Sprintf("the plugin has reached %d, or write %d", count, n), func() error {
		if r.plugin.Exited() {
			return nil
		}
		return r.step(count)
	})
	op := r.arm(0)
	if op == "" {
		if r.plugin.Exited() {
			r.Fatal("the plugin died by itself")
		}
		return ""
	}
	r.plugin.Close()
	r.launch()
	r.await(fmt.Sprintf("the next process has tidied up after a kill at %q", op), func() error {
		_, err := r.tidy()
		return err
	})
	r.await(fmt.Sprintf("it has reached %d", count), func() error { return r.step(count) })
	return op
}

// step does what the agent does on a tick. It is nil once the pool is tidy at this size.
func (r *crashRig) step(count int) error {
	status, err := r.tidy()
	if status == nil || !status.Ready || status.Count == int64(count) {
		return err
	}
	action := sdk.ScalingAction{Count: int64(count), Direction: sdk.ScaleDirectionUp}
	if action.Count < status.Count {
		action.Direction = sdk.ScaleDirectionDown
	}
	return errors.Join(fmt.Errorf("the count was %d", status.Count), r.plugin.Scale(action, r.policy))
}

// tidy calls Status, and is nil if nothing is half done, in the cloud or in Nomad, and Status counts what there is.
func (r *crashRig) tidy() (*sdk.TargetStatus, error) {
	status, err := r.plugin.Status(r.policy)
	if err != nil {
		return nil, err
	}
	if !status.Ready {
		return status, errors.New("the pool is not ready")
	}
	if err := errors.Join(r.settled(r.cloud, workerClass, int(status.Count)), r.cloud.Err()); err != nil {
		return status, err
	}
	meta, err := r.nodeMeta()
	for _, machine := range r.cloud.Machines() {
		marks, meta := cloud.ParseMarks(machine.Labels), meta[machine.Name]
		if marks.Node == "" || marks.Unattached || marks.Retiring != "" || meta[drain.MetaState] != "" || meta["team"] != "web" {
			return status, fmt.Errorf("%s has the marks %+v, and its node the meta %v", machine.Name, marks, meta)
		}
	}
	return status, err
}
