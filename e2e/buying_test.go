package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
)

var largeOnly = map[string]string{"flavor_name": "t1.large"}

func addGPU(m cloudtest.Machine, node fields) {
	node["NodeResources"].(fields)["Devices"] = []fields{{"Vendor": "nvidia", "Type": "gpu", "Name": "A30", "Instances": []fields{{"ID": m.ID, "Healthy": true}}}}
}

func TestBuyingWaitsForAGPUThatComesLate(t *testing.T) {
	s := newGhostSite(t, func(m cloudtest.Machine, register func(func(fields))) {
		register(func(fields) {})
		// That is several boots, in each of which another server could be bought.
		time.Sleep(8 * time.Second)
		register(func(node fields) { addGPU(m, node) })
	})
	s.start(map[string]string{"flavor_name": "t1.large", "node_devices": "nvidia/gpu/A30=1"})
	for n := 1; n <= 2; n++ {
		s.queue(fmt.Sprint("train-", n), 1, "", `device "nvidia/gpu" {}`)
		s.awaitGiven(n, n)
	}
}

func TestBuyingWaitsForANodeThatJoinsIneligible(t *testing.T) {
	s := newGhostSite(t, joinsWith(func(_ cloudtest.Machine, node fields) { node["SchedulingEligibility"] = api.NodeSchedulingIneligible }))
	s.queue("web", 1, "", "")
	s.start(nil)
	s.awaitLine(&s.agent.Log, "created server")
	s.awaitTicks(s.agent, 5)
	_, err := s.nomad.API().Nodes().ToggleEligibility(s.cloud.Machines()[0].ID, true, nil)
	s.must(err)
	s.awaitGiven(1, 1)
}

func TestBuyingGivesTheLargerSizeToWorkThatNeedsIt(t *testing.T) {
	s := newGhostSite(t, joinsPlainly)
	s.queue("first", 1, "", "memory = 1500")
	s.start(nil)
	s.awaitGiven(1, 1)
	s.queue("cores", 1, "", "cores = 3")
	s.awaitGiven(2, 2)
	s.queue("disk", 2, "ephemeral_disk { size = 20000 }", "")
	s.awaitGiven(4, 3)
	s.queue("name", 3, "constraint { distinct_hosts = true }\nconstraint {\nattribute = \"${attr.platform.aws.instance-type}\"\nvalue = \"t1.large\"\n}", "")
	s.awaitGiven(7, 4)
}

func TestBuyingGivesEachNotebookItsCoresAndGPUModel(t *testing.T) {
	s := newGhostSite(t, joinsWith(addGPU))
	for n := range 3 {
		s.queue(fmt.Sprint("notebook-", n), 1, "constraint {\nattribute = \"${node.unique.name}\"\noperator = \"regexp\"\nvalue = \"^worker-\"\n}",
			"cores = 2\ndevice \"gpu\" {\nconstraint {\nattribute = \"$${device.model}\"\nvalue = \"A30\"\n}\n}")
	}
	s.start(largeOnly)
	s.awaitGiven(3, 3)
}

func TestBuyingGoesToTheZoneOfACSIVolume(t *testing.T) {
	s := newGhostSite(t, joinsWith(func(m cloudtest.Machine, node fields) {
		node["CSINodePlugins"] = fields{"cinder": fields{
			"PluginID": "cinder", "Healthy": true, "RequiresTopologies": true,
			"NodeInfo": fields{"ID": m.ID, "MaxVolumes": 20, "AccessibleTopology": fields{"Segments": map[string]string{"zone": m.Zone}}},
		}}
	}))
	s.queue("full", 1, "", "memory = 7000")
	s.start(map[string]string{"availability_zones": "az1,az2,az3"})
	s.awaitGiven(1, 1)
	// One volume is beside the full node, and the other where the pool has never been.
	for i, zone := range []string{s.cloud.Machines()[0].Zone, "az3"} {
		_, err := s.nomad.API().CSIVolumes().Register(&api.CSIVolume{
			ID: fmt.Sprintf("data[%d]", i), Name: "data", ExternalID: fmt.Sprint("data-", i), PluginID: "cinder",
			RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: "single-node-writer", AttachmentMode: "file-system"}},
			RequestedTopologies:   &api.CSITopologyRequest{Required: []*api.CSITopology{{Segments: map[string]string{"zone": zone}}}},
		}, nil)
		s.must(err)
	}
	s.queue("db", 2, `volume "data" {
  type            = "csi"
  source          = "data"
  per_alloc       = true
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}`, "memory = 1000")
	s.awaitGiven(3, 3)
}

func TestBuyingCountsPortsAndBandwidthAsNomadDoes(t *testing.T) {
	s := newGhostSite(t, joinsPlainly)
	// The nodes have 1000 Mbit/s.
	s.queue("proxy", 6, "network {\nmbits = 5000\nport \"p\" {\nstatic = 28080\nignore_collision = true\n}\n}", "memory = 100")
	s.start(nil)
	s.awaitGiven(6, 1)
}

func TestBuyingSharesOneTrialAmongDispatchesThatCannotBeJudged(t *testing.T) {
	s := newGhostSite(t, joinsPlainly)
	s.must(s.nomad.Submit(s.Context(), batchJob("tile", 1, "parameterized {}", "ephemeral_disk { size = 110 }", "cpu = 20\nmemory = 32\nnetwork { mbits = 1 }")))
	for range 40 {
		_, _, err := s.nomad.API().Jobs().Dispatch("tile", nil, nil, "", nil)
		s.must(err)
	}
	s.start(nil)
	s.awaitGiven(40, 1)
}

func TestBuyingBacksOffForWorkThatANewNodeDoesNotTake(t *testing.T) {
	s := newGhostSite(t, joinsPlainly)
	// The plugin does not know how much bandwidth a node has.
	s.queue("picky", 3, "", "memory = 6000\nnetwork { mbits = 5000 }")
	s.start(map[string]string{"node_ready_time": "5s"})
	s.awaitLine(&s.agent.Log, "picky.main", "did not take it")
	s.awaitTicks(s.agent, 1)
	s.wantLines(s.agent, 1, harness.Buying)
	s.wantLines(s.agent, 1, "created server")
}

func TestBuyingWaitsForASlowScheduler(t *testing.T) {
	s := newGhostSite(t, joinsPlainly)
	s.must(s.nomad.Submit(s.Context(), batchJob("tile", 1, "parameterized {}", "ephemeral_disk { size = 110 }", "cpu = 20\nmemory = 32")))
	for range 30 {
		_, _, err := s.nomad.API().Jobs().Dispatch("tile", nil, nil, "", nil)
		s.must(err)
	}
	s.await("all are blocked", func() error {
		blocked, _, err := s.nomad.API().Evaluations().List(&api.QueryOptions{Params: map[string]string{"status": api.EvalStatusBlocked}})
		if err == nil && len(blocked) < 30 {
			return fmt.Errorf("%d are", len(blocked))
		}
		return err
	})
	_, _, err := s.nomad.API().Operator().SchedulerSetConfiguration(&api.SchedulerConfiguration{PauseEvalBroker: true}, nil)
	s.must(err)
	s.start(map[string]string{"node_ready_time": "5s"})
	s.awaitLine(&s.agent.Log, "tile/dispatch", "did not take it")
	s.awaitTicks(s.agent, 1)
	s.wantLines(s.agent, 1, "created server")
}

func TestBuyingSumsTheCoresOfAPrestartTask(t *testing.T) {
	s := newGhostSite(t, joinsPlainly)
	s.queue("first", 1, "", "memory = 100")
	s.start(largeOnly)
	s.awaitGiven(1, 1)
	// Each takes three of a node's four cores, since Nomad does not reuse those of the first task.
	s.queue("build", 4, `task "fetch" {
  driver = "raw_exec"
  lifecycle { hook = "prestart" }
  config { command = "/bin/true" }
  resources { cores = 1 }
}`, "cores = 2")
	s.awaitGiven(5, 4)
	s.wantLines(s.agent, 2, harness.Buying)
}

func TestBuyingBacksOffWhenNothingMakesItsNodesEligible(t *testing.T) {
	s := newGhostSite(t, func(_ cloudtest.Machine, register func(func(fields))) {
		// Nomad dates a registration in whole seconds, so a node that took no time to boot would seem older than the work.
		time.Sleep(2 * time.Second)
		register(func(node fields) { node["SchedulingEligibility"] = api.NodeSchedulingIneligible })
	})
	s.queue("web", 2, "", "memory = 6000")
	s.start(map[string]string{"node_ready_time": "5s", "join_timeout": "15s"})
	s.awaitLine(&s.agent.Log, "web.main", "did not take it")
	s.awaitTicks(s.agent, 1)
	s.wantLines(s.agent, 2, "created server")
}
