package nomadsim_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// world is a Nomad with one node, and a person who acts on it.
type world interface {
	jobWorld
	connection() (config drain.Config, nodeID string)
	// run starts a job whose task ends only on release. A batch task then ends by itself, others once told to stop.
	run(job nomadsim.JobSpec)
	release(a drain.Allocation)
	// fail has the main task fail. A poststop task then runs until release.
	fail(a drain.Allocation)
	// endJobWithVolume leaves an ended allocation of a job with a CSI volume, whose plugin is the system job "csi".
	endJobWithVolume(id string)
	// addFrozenPeer adds a node on which work is placed, and stays pending until it is thawed.
	addFrozenPeer() (thaw func())
	collectGarbage()
	// submitBatch runs a job whose tasks take three seconds.
	submitBatch(id string, count, memoryMB int)
	// person runs `nomad node COMMAND`, and says whether Nomad accepted it.
	person(command string) bool
	powerOff()
	// shutDown is a clean one, on which the client drains itself.
	shutDown()
	restart()
}

const (
	nodeName = "parity"
	nodeCPU  = 2000
	nodeRAM  = 2048
)

type simWorld struct {
	*nomadsim.Sim
	nodeID string
}

func newSimWorld(s *nomadsim.Sim) simWorld {
	return simWorld{s, s.AddNode(nomadsim.NodeSpec{
		Name: nodeName, Datacenter: "west", Class: "worker", Meta: map[string]string{"rack": "r1"},
		Capacity: drain.Resources{CPU: nodeCPU, MemoryMB: nodeRAM}, HostVolumes: []drain.HostVolume{{Name: "data", ReadOnly: true}},
		DrainOnShutdown: true,
	})}
}

func (w simWorld) connection() (drain.Config, string) { return w.Config(), w.nodeID }

func (w simWorld) run(job nomadsim.JobSpec) {
	job.StopTakes = nomadsim.Never
	w.AddAllocation(nomadsim.AllocationSpec{Job: w.AddJob(job), NodeID: w.nodeID})
}

func (w simWorld) release(a drain.Allocation) { w.FinishAllocation(a.ID) }

func (w simWorld) person(command string) bool {
	switch command {
	case "drain -enable":
		w.DrainWithoutMessage(w.nodeID, drain.Spec{Deadline: time.Hour})
	case "drain -enable -m maintenance":
		w.Drain(w.nodeID, drain.Spec{Deadline: time.Hour})
	case "drain -disable", "drain -disable -keep-ineligible":
		w.CancelDrain(w.nodeID, strings.HasSuffix(command, "-keep-ineligible"))
	default:
		return w.SetEligible(w.nodeID, command == "eligibility -enable")
	}
	return true
}

func (w simWorld) fail(a drain.Allocation) { w.FailAllocation(a.ID) }

func (w simWorld) endJobWithVolume(id string) {
	w.AddJob(nomadsim.JobSpec{ID: "csi", Type: nomadsim.System, Datacenters: []string{"west"}})
	job := w.AddJob(nomadsim.JobSpec{ID: id, Type: nomadsim.Batch, UnmountTakes: nomadsim.Never})
	allocation := w.AddAllocation(nomadsim.AllocationSpec{Job: job, NodeID: w.nodeID})
	w.FailAllocation(allocation)
	w.ReleaseVolume(allocation)
}

func (w simWorld) addFrozenPeer() (thaw func()) {
	peer := w.AddNode(nomadsim.NodeSpec{})
	w.Freeze(peer)
	return func() { w.Resume(peer) }
}

func (w simWorld) collectGarbage() { w.CollectGarbage() }

func (w simWorld) powerOff() { w.PowerOff(w.nodeID) }

func (w simWorld) shutDown() { w.ShutDown(w.nodeID) }

func (w simWorld) restart() { w.Resume(w.nodeID) }

type realWorld struct {
	t        *testing.T
	cluster  *nomadtest.Cluster
	client   *nomadtest.Client
	releases string
}

func newRealWorld(t *testing.T, options nomadtest.Options) realWorld {
	cluster := nomadtest.New(t, options)
	// The tasks may run as another user, who cannot enter t.TempDir.
	releases, err := os.MkdirTemp("/tmp", "releases")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(releases) })
	if err := os.Chmod(releases, 0o777); err != nil {
		t.Fatal(err)
	}
	return realWorld{t, cluster, cluster.NewClient(t, nomadtest.ClientOptions{
		Name: nodeName, Datacenter: "west", Class: "worker", Meta: map[string]string{"rack": "r1"},
		CPU: nodeCPU, MemoryMB: nodeRAM, HostVolumes: []nomadtest.HostVolume{{Name: "data", ReadOnly: true}},
		HCL: nomadtest.DrainOnShutdown,
	}), releases}
}

func (w realWorld) connection() (drain.Config, string) {
	var token string
	if w.cluster.Token() != "" {
		var err error
		if token, err = w.cluster.NewToken(w.t.Context(), "autoscaler", nomadtest.LeastPolicy); err != nil {
			w.t.Fatal(err)
		}
	}
	network := &http.Transport{}
	w.t.Cleanup(network.CloseIdleConnections)
	return drain.Config{Address: w.cluster.Address(), Token: token, Transport: network}, w.client.ID
}

const poststopTask = `restart { attempts = 0 }
reschedule { attempts = 0 }
task "cleanup" {
  driver = "raw_exec"
  lifecycle { hook = "poststop" }
  config {
    command = "/bin/sh"
    args    = ["-c", %q]
  }
}
`

func (w realWorld) run(job nomadsim.JobSpec) {
	var settings, group strings.Builder
	for key, value := range job.Meta {
		fmt.Fprintf(&settings, "meta = { %q = %q }\n", key, value)
	}
	for _, c := range job.Constraints {
		fmt.Fprintf(&settings, "constraint {\nattribute = %q\noperator = %q\nvalue = %q\n}\n", "$"+c.Attribute, c.Operator, c.Value)
	}
	for _, port := range job.StaticPorts {
		fmt.Fprintf(&group, "network {\nport \"p\" { static = %d }\n}\n", port)
	}
	file := filepath.Join(w.releases, "$NOMAD_ALLOC_ID")
	if job.PoststopTakes != 0 {
		fmt.Fprintf(&group, poststopTask, fmt.Sprintf("until [ -e %s ]; do sleep 0.2; done", file))
	}
	if job.Type == nomadsim.Service {
		group.WriteString("update { min_healthy_time = \"0s\" }\n")
	}
	if job.DiskCopyTakes != 0 {
		group.WriteString("ephemeral_disk { migrate = true }\n")
	}
	script := fmt.Sprintf("trap '' INT; touch $NOMAD_ALLOC_DIR/started; until [ -e %s ]; do [ -e %[1]s.fail ] && exit 1; sleep 0.2; done; exit 0", file)
	w.submit(fmt.Sprintf(`job %q {
  type = %q
  %s
  group "main" {
    %s
    task "main" {
      driver       = "raw_exec"
      kill_timeout = "30s"
      config {
        command = "/bin/sh"
        args    = ["-c", %q]
      }
    }
  }
}`, job.ID, job.Type, &settings, &group, script))
	nomadtest.Eventually(w.t, job.ID+" ignores its kill signal", func() bool {
		allocs, _, _ := w.cluster.API().Jobs().Allocations(job.ID, false, nil)
		if len(allocs) == 0 || allocs[0].ClientStatus != "running" || job.Type == nomadsim.Service && allocs[0].DeploymentStatus == nil {
			return false
		}
		_, err := w.cluster.API().Raw().Query("/v1/client/fs/stat/"+allocs[0].ID+"?path=alloc/started", new(any), nil)
		return err == nil
	})
}

func (w realWorld) person(command string) bool {
	if strings.HasPrefix(command, "drain") {
		command += " -yes -detach"
	}
	_, err := w.cluster.Run(w.t.Context(), strings.Fields("node "+command+" "+w.client.ID)...)
	if err != nil {
		w.t.Log(err)
	}
	return err == nil
}

func (w realWorld) submit(jobFile string) { w.must(w.cluster.Submit(w.t.Context(), jobFile)) }

func (w realWorld) release(a drain.Allocation) {
	w.must(os.WriteFile(filepath.Join(w.releases, a.ID), nil, 0o644))
}

func (w realWorld) fail(a drain.Allocation) {
	w.must(os.WriteFile(filepath.Join(w.releases, a.ID+".fail"), nil, 0o644))
}

func (w realWorld) addFrozenPeer() (thaw func()) {
	peer := w.cluster.NewClient(w.t, nomadtest.ClientOptions{})
	w.must(peer.Freeze())
	return func() { w.must(peer.Thaw()) }
}

func (w realWorld) collectGarbage() { w.must(w.cluster.API().System().GarbageCollect()) }

func (w realWorld) powerOff() { w.must(w.client.Kill()) }

func (w realWorld) shutDown() { w.must(w.client.ShutDown(w.t.Context())) }

func (w realWorld) restart() { w.must(w.client.Restart(w.t.Context())) }

func (w realWorld) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}
