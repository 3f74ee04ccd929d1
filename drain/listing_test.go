package drain_test

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// populate adds nodes, each with one allocation of each of several jobs.
func populate(nomad *nomadsim.Sim, nodes, jobs int) (ids []string) {
	var keys []drain.JobKey
	for range jobs {
		keys = append(keys, nomad.AddJob(nomadsim.JobSpec{}))
	}
	for i := range nodes {
		id := nomad.AddNode(nomadsim.NodeSpec{Address: fmt.Sprintf("10.0.%d.%d", i/250, i%250+1)})
		for _, key := range keys {
			nomad.AddAllocation(nomadsim.AllocationSpec{Job: key, NodeID: id})
		}
		ids = append(ids, id)
	}
	return ids
}

func list(t testing.TB, c *drain.Client) []*drain.Node {
	t.Helper()
	nodes, err := c.Nodes(t.Context(), time.Now())
	must(t, err)
	return nodes
}

func wantRequests(t *testing.T, nomad *nomadsim.Sim, listings, reads int) {
	t.Helper()
	wire := nomad.Wire()
	if l, r := len(wire.Requests(sim.OpNodes)), len(wire.Requests(sim.OpNode)); l != listings || r != reads {
		t.Errorf("sent %d listings and %d reads, want %d and %d", l, r, listings, reads)
	}
	wire.Reset()
}

func TestNodesReadsOnlyWhatChanged(t *testing.T) {
	simulate(t, func(t *testing.T, nomad *nomadsim.Sim, c *drain.Client) {
		ids := populate(nomad, 100, 0)
		var pools sync.WaitGroup
		since := time.Now().Add(-time.Second)
		for range 50 {
			pools.Go(func() {
				if nodes, err := c.Nodes(t.Context(), since); len(nodes) != 100 || err != nil {
					t.Errorf("got %d nodes, %v", len(nodes), err)
				}
			})
		}
		pools.Wait()
		wantRequests(t, nomad, 1, 100)
		list(t, c)
		wantRequests(t, nomad, 1, 0)

		nomad.SetEligible(ids[0], false)
		nomad.SetEligible(ids[1], false)
		nomad.Purge(ids[2])
		_, err := c.Node(t.Context(), ids[0])
		must(t, err)
		nodes := list(t, c)
		wantRequests(t, nomad, 1, 2)
		for _, n := range nodes {
			if n.ID == ids[2] || n.Eligible == (n.ID == ids[0] || n.ID == ids[1]) {
				t.Errorf("%s is out of date", n.Name)
			}
		}
	})
}

func TestNodeThatVanishesIsLeftOut(t *testing.T) {
	simulate(t, func(t *testing.T, nomad *nomadsim.Sim, c *drain.Client) {
		ids := populate(nomad, 2, 0)
		failFirst(nomad, sim.OpNodes, 1, sim.Fault{After: func() { nomad.Purge(ids[0]) }})
		if nodes := list(t, c); len(nodes) != 1 || nodes[0].ID != ids[1] {
			t.Errorf("got %v", nodes)
		}
	})
}

func TestFailedListingKeepsWhatItRead(t *testing.T) {
	simulate(t, func(t *testing.T, nomad *nomadsim.Sim, c *drain.Client) {
		ids := populate(nomad, 10, 0)
		nomad.Wire().Intercept(func(r sim.Request) sim.Fault {
			if strings.HasSuffix(r.Path, ids[5]) {
				return sim.Fault{Status: 500}
			}
			return sim.Fault{}
		})
		if nodes, err := c.Nodes(t.Context(), time.Now()); nodes != nil || err == nil {
			t.Fatalf("got %v, %v", nodes, err)
		}
		nomad.Wire().Intercept(nil)
		nomad.Wire().Reset()
		if nodes := list(t, c); len(nodes) != 10 {
			t.Errorf("got %d nodes", len(nodes))
		}
		wantRequests(t, nomad, 1, 1)
	})
}

func TestSlowReadDoesNotPutTheCacheBack(t *testing.T) {
	simulate(t, func(t *testing.T, nomad *nomadsim.Sim, c *drain.Client) {
		id := nomad.AddNode(nomadsim.NodeSpec{})
		failFirst(nomad, sim.OpNode, 1, sim.Fault{After: func() { time.Sleep(time.Second) }})
		var slow sync.WaitGroup
		slow.Go(func() { c.Node(t.Context(), id) })
		synctest.Wait()
		nomad.SetEligible(id, false)
		_, err := c.Node(t.Context(), id)
		must(t, err)
		slow.Wait()
		if list(t, c)[0].Eligible {
			t.Error("the older read won")
		}
		wantRequests(t, nomad, 1, 2)
	})
}

func TestCacheFollowsARestoredCluster(t *testing.T) {
	index := 0
	c := serve(t, func(path string) string {
		node := fmt.Sprintf(`{"ID":"n","Name":"at-%d","ModifyIndex":%[1]d}`, index)
		if path == "/v1/nodes" {
			return "[" + node + "]"
		}
		return node
	})
	for _, index = range []int{900, 7} {
		if name := list(t, c)[0].Name; name != fmt.Sprint("at-", index) {
			t.Errorf("at index %d got the node %s", index, name)
		}
	}
}

func TestAllocationsArePaged(t *testing.T) {
	simulate(t, func(t *testing.T, nomad *nomadsim.Sim, c *drain.Client) {
		ids := populate(nomad, 5, 5)
		first, _ := nomad.Node(ids[0])
		nomad.FinishAllocation(first.Running[0].ID)
		c.SetPageSize(10)
		failFirst(nomad, sim.OpAllocs, 1, sim.Fault{Drop: true})
		byNode, err := c.Allocations(t.Context())
		must(t, err)
		if sent := len(nomad.Wire().Requests()); sent != 4 || len(byNode) != 5 || len(byNode[ids[0]]) != 4 || len(byNode[ids[4]]) != 5 {
			t.Errorf("after %d requests got %v", sent, byNode)
		}
	})
}

func TestThousandNodesFitInTwoMegabytes(t *testing.T) {
	nomad := nomadsim.New(&sim.InProcess{})
	defer nomad.Close()
	populate(nomad, 1000, 0)
	c := connect(t, nomad.Config())
	before := liveHeap()
	list(t, c)
	nomad.Wire().Reset()
	held := liveHeap() - before
	t.Logf("1,000 nodes hold %d kB", held/1000)
	if held > 2_000_000 {
		t.Error("that is too much")
	}
	runtime.KeepAlive(c)
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools keep their contents for one more cycle
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// BenchmarkLargeCluster includes the simulator's own work.
func BenchmarkLargeCluster(b *testing.B) {
	nomad := nomadsim.New(&sim.InProcess{})
	defer nomad.Close()
	populate(nomad, 10_000, 10)
	settled := connect(b, nomad.Config())
	list(b, settled)
	b.Run("first nodes", func(b *testing.B) {
		for b.Loop() {
			list(b, connect(b, nomad.Config()))
		}
	})
	b.Run("settled nodes", func(b *testing.B) {
		for b.Loop() {
			list(b, settled)
		}
	})
	b.Run("allocations", func(b *testing.B) {
		for b.Loop() {
			_, err := settled.Allocations(b.Context())
			must(b, err)
		}
	})
}
