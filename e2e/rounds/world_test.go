package rounds

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/openstack"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin"
)

const (
	poolName, namePrefix = "workers", "worker-"
	// evaluationInterval is just longer than one read of the work serves the plugin's answers.
	evaluationInterval = 1100 * time.Millisecond
	// A late node takes lateBy to get ready, and the policy allows it readyTime.
	lateBy, readyTime = 2 * time.Second, 6 * time.Second
	scaleInAfter      = 5 * time.Second
)

// world plays the agent and the guests, so that no decision falls in the middle of a round.
type world struct {
	*testing.T
	scenario
	nomad  *nomadtest.Cluster
	cloud  *novasim.Sim
	plugin *plugin.Plugin
	policy map[string]string
	// servers holds all that have joined, and submitted the jobs other than system jobs.
	servers   []*server
	submitted []job
	// rounds counts the purchases, and changed is when a node last joined or got ready, or a server was let go.
	rounds  int
	changed time.Time
	// saidTrial is true if the plugin has logged a trial during the purchase at hand.
	saidTrial atomic.Bool
}

type server struct {
	cloudtest.Machine
	size   size
	nodeID string
	// node is as it was last registered.
	node   nomadtest.Ghost
	joined time.Time
	round  int
	// trial is true for the first server of its size and zone, in a purchase that the plugin said had a trial.
	unready, trial, hadWork bool
}

func newWorld(t *testing.T, s scenario) *world {
	network := &sim.Loopback{}
	w := &world{
		T: t, scenario: s, nomad: nomadtest.New(t, nomadtest.Options{HeartbeatGrace: time.Hour}),
		cloud: novasim.New(cloudtest.SimOptions{Network: network}),
	}
	w.plugin = plugin.New(plugin.Options{
		Driver: openstack.Driver(), Getenv: func(string) string { return "" },
		Log: hclog.New(&hclog.LoggerOptions{Output: pluginLog{w}, TimeFormat: time.TimeOnly}),
	})
	t.Cleanup(func() {
		w.plugin.Close()
		network.Close()
		w.cloud.Close()
	})
	for _, size := range s.sizes {
		w.cloud.AddSize(size.flavor)
	}
	config := w.cloud.AgentConfig()
	maps.Copy(config, map[string]string{"nomad_address": w.nomad.Address(), "id_attribute": "meta.instance_id"})
	w.must(w.plugin.SetConfig(config))
	w.policy = w.cloud.Policy()
	maps.Copy(w.policy, s.keys())
	maps.Copy(w.policy, map[string]string{
		"pool_name": poolName, "name_prefix": namePrefix, "size_by_demand": "true", "node_class": harness.WorkerClass, "datacenter": "dc1",
		"node_ready_time": readyTime.String(), "scale_in_after": scaleInAfter.String(),
	})
	if s.spread {
		w.useSpread()
	}
	return w
}

type pluginLog struct{ *world }

func (l pluginLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "a trial goes first") {
		l.saidTrial.Store(true)
	}
	return l.Output().Write(line)
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) await(what string, check func() error) {
	w.Helper()
	deadline, pause := time.Now().Add(time.Minute), 20*time.Millisecond
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s: %v", what, err)
		}
		time.Sleep(pause)
		pause = min(2*pause, time.Second/2)
	}
}

func (w *world) useSpread() {
	operator := w.nomad.API().Operator()
	reply, _, err := operator.SchedulerGetConfiguration(nil)
	w.must(err)
	reply.SchedulerConfig.SchedulerAlgorithm = api.SchedulerAlgorithmSpread
	_, _, err = operator.SchedulerSetConfiguration(reply.SchedulerConfig, nil)
	w.must(err)
}

func (w *world) submit(j job) {
	if len(j.volumeZones) > 0 {
		// Nomad takes a volume only if some node has its plugin. This one is of no pool, and too small for any job.
		topologies := map[string]map[string]string{csiPlugin: {"zone": "elsewhere"}}
		_, err := w.nomad.AddGhost(w.Context(), nomadtest.Ghost{Name: "storage-" + j.name, CPU: 1, MemoryMB: 1, CSITopologies: topologies})
		w.must(err)
	}
	for _, volume := range j.csiVolumes() {
		_, err := w.nomad.API().CSIVolumes().Register(volume, nil)
		w.must(err)
	}
	_, _, err := w.nomad.API().Jobs().Register(j.spec(), nil)
	w.must(err)
	if j.kind != api.JobTypeSystem {
		w.submitted = append(w.submitted, j)
	}
}

// evaluate asks and acts as the agent would.
func (w *world) evaluate() {
	status, err := w.plugin.Status(w.policy)
	if err != nil || !status.Ready {
		return
	}
	wanted, err := w.plugin.Demand(poolName)
	if err != nil {
		w.Log(err)
	} else if wanted != int(status.Count) {
		w.scale(int(status.Count), wanted)
	}
}

// scale has the new servers join before it returns.
func (w *world) scale(from, to int) {
	w.saidTrial.Store(false)
	err := w.plugin.Scale(sdk.ScalingAction{Count: int64(to)}, w.policy)
	// Scale decides afresh, and a node may have shown more since the query.
	if _, noOp := errors.AsType[*sdk.TargetScalingNoOpError](err); noOp {
		return
	}
	w.must(err)
	if w.changed = time.Now(); to < from {
		return
	}
	// The first answer comes before the sizes have been read, so it may ask for more than is then bought.
	status, err := w.plugin.Status(w.policy)
	w.must(err)
	to = int(status.Count)
	var machines []cloudtest.Machine
	w.await("the servers run", func() error {
		machines = slices.DeleteFunc(w.cloud.Machines(), func(m cloudtest.Machine) bool {
			return m.State != cloud.Running || slices.ContainsFunc(w.servers, func(s *server) bool { return s.ID == m.ID })
		})
		if len(machines) != to-from {
			return fmt.Errorf("the cloud has %d of %d", len(machines), to-from)
		}
		return nil
	})
	w.rounds++
	for _, machine := range machines {
		if w.join(machine); w.staggered {
			w.settle()
		}
	}
}

func (w *world) join(machine cloudtest.Machine) {
	s := &server{Machine: machine, round: w.rounds, joined: time.Now(), unready: w.late}
	s.size = w.sizes[slices.IndexFunc(w.sizes, func(size size) bool { return size.flavor.Name == machine.Size })]
	s.trial = w.saidTrial.Load() && !slices.ContainsFunc(w.servers, func(other *server) bool { return other.Size == s.Size && other.Zone == s.Zone })
	if s.node = s.size.nodeIn(s.Zone, s.Hostname, s.ID); s.unready {
		s.node = s.size.unready().nodeIn(s.Zone, s.Hostname, s.ID)
	}
	var err error
	s.nodeID, err = w.nomad.AddGhost(w.Context(), s.node)
	w.must(err)
	w.servers, w.changed = append(w.servers, s), time.Now()
}

// getReady gives the late nodes whose time has come all that they lacked.
func (w *world) getReady() {
	for _, s := range w.servers {
		if s.unready && time.Since(s.joined) >= lateBy {
			s.node, s.unready, w.changed = s.size.nodeIn(s.Zone, s.Hostname, s.ID), false, time.Now()
			w.must(w.nomad.UpdateGhost(w.Context(), s.nodeID, s.node))
		}
	}
}
