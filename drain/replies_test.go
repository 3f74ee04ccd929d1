package drain_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// serve returns a client of a Nomad that answers 200 with whatever reply returns.
func serve(t *testing.T, reply func(path string) string) *drain.Client {
	network := &sim.InProcess{}
	address := network.Serve(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) { io.WriteString(out, reply(in.URL.Path)) }))
	return connect(t, drain.Config{Address: address, Transport: network})
}

func always(t *testing.T, reply string) *drain.Client {
	return serve(t, func(string) string { return reply })
}

func TestBrokenListIsNeverAShortOne(t *testing.T) {
	for _, reply := range []string{``, `null`, `{}`, `<html>`, `[`, `[{"ID":"a"}`, `[{"ID":"a"},`, `[{"ID":"a"},{"ID`} {
		synctest.Test(t, func(t *testing.T) {
			c := always(t, reply)
			_, nodesErr := c.Nodes(t.Context(), time.Now())
			_, allErr := c.Allocations(t.Context())
			_, oneErr := c.NodeAllocations(t.Context(), "a")
			if nodesErr == nil || allErr == nil || oneErr == nil {
				t.Errorf("%q gave %v, %v and %v", reply, nodesErr, allErr, oneErr)
			}
		})
	}
}

func TestSparseReplies(t *testing.T) {
	n, err := always(t, `{"ID":"a","Events":[null],"Drivers":{"x":null},"LastDrain":{},"NodeResources":null}`).Node(t.Context(), "a")
	must(t, err)
	if !n.Alive() || n.Eligible || n.LastDrain.Claim != nil || len(n.Drivers) > 0 {
		t.Errorf("got %+v", n)
	}
	work, err := always(t, `[{},{"ClientStatus":"paused"},{"ClientStatus":"lost"},{"Job":{"TaskGroups":[null]}}]`).NodeAllocations(t.Context(), "a")
	if len(work) != 3 || err != nil {
		t.Errorf("got %v, %v, want all that is not known to have stopped", work, err)
	}
	job, err := always(t, `{"ID":"a","TaskGroups":[{"Name":"g","Volumes":{"v":null},"Tasks":[null]}]}`).Job(t.Context(), drain.JobKey{ID: "a"})
	if err != nil || len(job.Groups) != 1 {
		t.Errorf("got %v, %v", job, err)
	}
}

func TestNodeAddressesAndDevices(t *testing.T) {
	n, err := always(t, `{"ID":"a","HTTPAddr":"[2001:db8::1]:4646","NodeMaxAllocs":7,
		"Attributes":{"unique.network.ip-address":"10.0.0.1","unique.platform.aws.public-ipv4":"192.0.2.1"},
		"Drivers":{"docker":{"Detected":true},"exec":{"Detected":true,"Healthy":true}},
		"NodeResources":{"Networks":[{"IP":"10.0.0.1"},{"IP":"127.0.0.1"},{"IP":"::ffff:10.0.0.2"}],
			"NodeNetworks":[{"Addresses":[{"Address":"10.0.0.3","Alias":"default","ReservedPorts":"53"},{"Address":"::1","Alias":"x","ReservedPorts":"54"}]}],
			"Devices":[{"Vendor":"nvidia","Type":"gpu","Name":"A30","Instances":[{"Healthy":true},{},{"Healthy":true}]}]}}`).Node(t.Context(), "a")
	must(t, err)
	got := fmt.Sprint(n.Addresses, n.Drivers, n.Devices, n.ReservedPorts, n.MaxAllocs)
	if want := "[2001:db8::1 10.0.0.1 192.0.2.1 10.0.0.2 10.0.0.3] [exec] [{nvidia gpu A30 2 map[]}] [{53 53}] 7"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAllocationResources(t *testing.T) {
	work, err := always(t, `[{"JobType":"sysbatch","DesiredStatus":"evict","AllocatedResources":{
		"Shared":{"DiskMB":5,"Ports":[{"Value":80}],"Networks":[{"ReservedPorts":[{"Value":80}]}]},
		"TaskLifecycles":{"main":null,"after":{"Hook":"poststop"},"beside":{"Hook":"poststart","Sidecar":true}},
		"Tasks":{
			"main":{"Cpu":{"CpuShares":10},"Memory":{"MemoryMB":100},"Devices":[{"Vendor":"nvidia","Type":"gpu","Name":"A30","DeviceIDs":["x","y"]}]},
			"beside":{"Cpu":{"CpuShares":1},"Memory":{"MemoryMB":1},"Networks":[{"DynamicPorts":[{"Value":20001}]}]},
			"after":{"Cpu":{"CpuShares":50},"Memory":{"MemoryMB":5}}}}}]`).NodeAllocations(t.Context(), "a")
	must(t, err)
	want := []drain.Allocation{{
		Pinned: true, Batch: true, Stopping: true, Health: drain.Unhealthy, Resources: drain.Resources{CPU: 50, MemoryMB: 101, DiskMB: 5}, Ports: []int{80, 20001},
		Devices: []drain.Device{{Vendor: "nvidia", Type: "gpu", Model: "A30", Count: 2}},
	}}
	if diff := cmp.Diff(want, work); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// These are needs that only some versions or editions of Nomad accept in a job.
func TestUnjudgedNeeds(t *testing.T) {
	const byID = `"Tasks":[{"Resources":{"Devices":[{"Constraints":[{"LTarget":"${device.ids}"}]}]}}]`
	for group, want := range map[string]string{
		`"Volumes":{"v":{"Type":"host","Sticky":true}}`:                            "",
		`"Volumes":{"v":{"Type":"host","AccessMode":"single-node-single-writer"}}`: "",
		`"Volumes":{"v":{"Type":"host","Source":"${meta.disk}"}}`:                  "a volume with an interpolated source",
		`"Tasks":[{"Resources":{"Cores":2,"NUMA":{"Affinity":"require"}}}]`:        "a NUMA affinity",
		`"Tasks":[{"Resources":{"Networks":[{"MBits":10}]}}]`:                      "network bandwidth",
		`"Networks":[{"MBits":10}]`:                                                "",
		`"Networks":[{"Mode":"bridge"}]`:                                           "",
		byID:                                                                       "a constraint on ${device.ids}",
	} {
		job, err := always(t, `{"ID":"a","TaskGroups":[{"Name":"g",`+group+`}]}`).Job(t.Context(), drain.JobKey{ID: "a"})
		must(t, err)
		if got := job.Groups["g"]; got.Unjudged != want {
			t.Errorf("%s gave %q, want %q", group, got.Unjudged, want)
		}
	}
}

func TestOnlyAClearNoIsUnprotected(t *testing.T) {
	for value, want := range map[string]bool{"true": true, " TRUE ": true, "ture": true, "": true, "1": true, "False ": false, "no": false, "0": false} {
		if got := drain.NewProperties(map[string]string{"Autoscaler.Protected": value}).Protected(); got != want {
			t.Errorf("%q protects: %t", value, got)
		}
	}
	if drain.NewProperties(map[string]string{"protected": "true"}).Protected() {
		t.Error("absence protects")
	}
}
