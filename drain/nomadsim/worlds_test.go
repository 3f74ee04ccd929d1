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
	"github.com/nomad-cloud-target/nomad-cloud-target/drain/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain/nomadtest"
)

// world is a Nomad with one node, and a person who acts on it.
type world interface {
	connection() (config drain.Config, nodeID string)
	// run starts a job whose task ends only on release. A batch task then ends by itself, others once told to stop.
	run(job nomadsim.JobSpec)
	release(a drain.Allocation)
	// person runs `nomad node COMMAND`, and says whether Nomad accepted it.
	person(command string) bool
	powerOff()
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

func (w simWorld) powerOff() { w.PowerOff(w.nodeID) }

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
	if err := os.Chmod(releases, 0o755); err != nil {
		t.Fatal(err)
	}
	return realWorld{t, cluster, cluster.NewClient(t, nomadtest.ClientOptions{
		Name: nodeName, Datacenter: "west", Class: "worker", Meta: map[string]string{"rack": "r1"},
		CPU: nodeCPU, MemoryMB: nodeRAM, HostVolumes: []nomadtest.HostVolume{{Name: "data", ReadOnly: true}},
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

func (w realWorld) run(job nomadsim.JobSpec) {
	var settings, ports strings.Builder
	for key, value := range job.Meta {
		fmt.Fprintf(&settings, "meta = { %q = %q }\n", key, value)
	}
	for _, c := range job.Constraints {
		fmt.Fprintf(&settings, "constraint {\nattribute = %q\noperator = %q\nvalue = %q\n}\n", "$"+c.Attribute, c.Operator, c.Value)
	}
	for _, port := range job.StaticPorts {
		fmt.Fprintf(&ports, "network {\nport \"p\" { static = %d }\n}\n", port)
	}
	file := filepath.Join(w.releases, "$NOMAD_ALLOC_ID")
	script := fmt.Sprintf("trap '' INT; touch %s; until [ -e %s ]; do sleep 0.2; done", "$NOMAD_ALLOC_DIR/started", file)
	err := w.cluster.Submit(w.t.Context(), fmt.Sprintf(`job %q {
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
}`, job.ID, job.Type, &settings, &ports, script))
	if err != nil {
		w.t.Fatal(err)
	}
	nomadtest.Eventually(w.t, job.ID+" ignores its kill signal", func() bool {
		allocs, _, _ := w.cluster.API().Jobs().Allocations(job.ID, false, nil)
		if len(allocs) == 0 || allocs[0].ClientStatus != "running" {
			return false
		}
		_, err := w.cluster.API().Raw().Query("/v1/client/fs/stat/"+allocs[0].ID+"?path=alloc/started", new(any), nil)
		return err == nil
	})
}

func (w realWorld) release(a drain.Allocation) {
	if err := os.WriteFile(filepath.Join(w.releases, a.ID), nil, 0o644); err != nil {
		w.t.Fatal(err)
	}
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

func (w realWorld) powerOff() {
	if err := w.client.Kill(); err != nil {
		w.t.Fatal(err)
	}
}
