package record_test

import (
	"encoding/json"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// releasedRecord holds the items that the code of that release wrote, with every field filled. Never regenerate it.
const releasedRecord = "testdata/record-f2e2897.json"

// contents is all that a record holds.
type contents struct {
	Hold    *record.Hold
	Running *record.Running
	Shapes  []state.Shape
	Events  []event.Event
}

func releasedContents() contents {
	at := func(minute int) time.Time { return time.Date(2026, 12, 29, 4, minute, 5, 0, time.UTC) }
	gpus := func(count int) []drain.Device {
		return []drain.Device{{Vendor: "nvidia", Type: "gpu", Model: "A30", Count: count}}
	}
	return contents{
		Hold: &record.Hold{Kind: record.Paused, By: "ann@laptop", At: at(1), Why: "an upgrade"},
		Running: &record.Running{
			Changed: at(2), Stopped: at(3), Policy: "9d2b41c6", Wanted: new(3),
			Stuck: []record.Obstacle{{What: "scale-out", Cause: "quota", Why: "no cores are left", Since: at(4), Until: at(5)}},
		},
		Shapes: []state.Shape{{
			Revision: "5c1f0e7a", Size: "g1.large", Zone: "az1", Stale: true,
			Node: &drain.Node{
				Datacenter: "dc1", Class: "workers", NodePool: "gpu", Status: drain.Ready, Eligible: true,
				Attributes: drain.NewProperties(map[string]string{"kernel.name": "linux", "cpu.numcores": "4"}),
				Meta:       drain.NewProperties(map[string]string{"zone": "az1"}),
				Capacity:   drain.Resources{CPU: 9000, MemoryMB: 7600, DiskMB: 40000}, MaxAllocs: 50,
				ReservedPorts: []drain.PortRange{{First: 8500, Last: 8600}}, Drivers: []string{"docker", "exec"},
				HostVolumes: []drain.HostVolume{{Name: "certs", ReadOnly: true}}, Devices: gpus(2),
			},
			Overhead: []drain.Allocation{{
				Job: drain.JobKey{Namespace: "ops", ID: "exporter"}, System: true, Pinned: true,
				Resources: drain.Resources{CPU: 100, MemoryMB: 128, DiskMB: 300}, Ports: []int{9100}, Devices: gpus(1),
			}},
		}, {
			Revision: "5c1f0e7a", Size: "t1.small", Stale: true,
			Node: &drain.Node{
				Datacenter: "dc1", NodePool: "default", Status: drain.Ready, Eligible: true,
				Capacity: drain.Resources{CPU: 2000, MemoryMB: 1900, DiskMB: 9000},
			},
		}},
		Events: []event.Event{{Time: at(6), Kind: event.Started}, {
			Time: at(7), Kind: event.Removed, Server: "worker-1", ServerID: "server-1", Node: "node-1", NodeID: "8e3786bf",
			Zone: "az1", Size: "g1.large", What: "scale-in", Reason: "retire", Why: "a person asked", By: "ann@laptop",
		}},
	}
}

func TestAReleasedRecordIsReadWholeAndWrittenTheSame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		text, err := os.ReadFile(releasedRecord)
		must(err)
		var items map[string]string
		must(json.Unmarshal(text, &items))
		nomad := nomadsim.New(&sim.InProcess{})
		defer nomad.Close()
		client, err := drain.New(nomad.Config())
		must(err)
		must(client.PutVariable(t.Context(), drain.Variable{Path: "old/workers", Items: items}))

		stored, err := record.NewClient(client, "old").Read(t.Context(), "workers")
		must(err)
		read := contents{stored.Hold, stored.Running, record.DecodeShapes(stored.Shapes), stored.Events()}
		asMaps := cmp.Transformer("Map", drain.Properties.Map)
		if diff := cmp.Diff(releasedContents(), read, asMaps, cmpopts.IgnoreUnexported(state.Shape{})); diff != "" {
			t.Errorf("read (-want +got):\n%s", diff)
		}

		// What a shape has no key for stays out of the record.
		read.Shapes[0].Node.HostVolumes[0].ID, read.Shapes[0].Overhead[0].Version = "volume-1", 7
		must(record.NewClient(client, "new").Update(t.Context(), "workers", func(r *record.Record) error {
			r.Hold, r.Running, r.Shapes = read.Hold, read.Running, record.EncodeShapes(read.Shapes)
			r.Add(read.Events...)
			return nil
		}))
		written, err := client.Variable(t.Context(), "new/workers")
		must(err)
		if diff := cmp.Diff(items, written.Items); diff != "" {
			t.Errorf("written (-want +got):\n%s", diff)
		}
	})
}
