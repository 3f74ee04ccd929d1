package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// planRounds is how often each size is timed. The sizes take turns, since the machine's speed drifts from one second to the next.
const planRounds = 11

// plan calls the core in this process: it merges a reading, and chooses a tenth of the servers to remove.
func (b *bench) plan(context.Context, cloudKind) (figures []figure, _ error) {
	sizes := []int{10_000}
	if b.tenfold {
		sizes = append(sizes, 1_000, 100_000)
	}
	for _, variant := range []struct {
		name       string
		requireFit bool
		limit      float64
	}{{"removing a tenth", false, 1}, {"with require_fit", true, 5}} {
		costs, err := timePlans(sizes, variant.requireFit)
		if err != nil {
			return nil, err
		}
		usualTime, usualMemory := note(variant.name, milliseconds, costs[0].elapsed), note(variant.name+", allocated", megabytes, costs[0].allocated)
		figures = append(figures, usualTime.atMost(1000*variant.limit), usualMemory)
		if !b.tenfold {
			continue
		}
		figures = append(figures, versus("  against 1,000 servers", usualTime, note("", milliseconds, costs[1].elapsed)).atMost(tenfoldLimit))
		figures = slices.Concat(figures, tenfold(note("100,000 servers", milliseconds, costs[2].elapsed), usualTime),
			tenfold(note("100,000 servers, allocated", megabytes, costs[2].allocated), usualMemory))
	}
	return figures, nil
}

// planCost is in milliseconds and MB.
type planCost struct{ elapsed, allocated float64 }

// timePlans returns the median time of a plan at each size, and what one allocates.
func timePlans(sizes []int, requireFit bool) ([]planCost, error) {
	parser := config.Parser{Driver: nova.driver}
	agent, problems := parser.Agent(nil)
	policy, more := parser.Policy(agent, poolPolicy(keys{
		"image_name": "image", "flavor_name": "size", "network_name": "network", "require_fit": fmt.Sprint(requireFit),
	}, poolName))
	if err := append(problems, more...).Err(); err != nil {
		return nil, err
	}
	var pools []plannedPool
	for _, servers := range sizes {
		pools = append(pools, newPlannedPool(servers, state.Settings{Agent: agent, Policy: policy}))
	}
	costs, durations := make([]planCost, len(sizes)), make([][]float64, len(sizes))
	for range planRounds {
		for i, pool := range pools {
			runtime.GC()
			// A small pool runs several times in a row, so that most of its runs find it in the processor's cache.
			for range min(max(50_000/sizes[i], 1), 5) {
				cost, err := pool.plan()
				if err != nil {
					return nil, err
				}
				durations[i] = append(durations[i], cost.elapsed)
				costs[i] = planCost{median(durations[i]), cost.allocated}
			}
		}
	}
	return costs, nil
}

type plannedPool struct {
	settings state.Settings
	memory   *state.Memory
	reading  state.Reading
	now      time.Time
}

func newPlannedPool(servers int, settings state.Settings) plannedPool {
	now := time.Now()
	p := plannedPool{settings, new(state.Store).Pool(poolName), busyCluster(servers, now.Add(-24*time.Hour)), now}
	for i := range p.reading.Instances {
		p.memory.Expect(p.reading.Instances[i].Ref)
	}
	return p
}

func (p plannedPool) plan() (planCost, error) {
	// Status has merged the pool before any Scale. A node has joined since, so the nodes have to be indexed anew.
	p.memory.Merge(state.Reading{Instances: p.reading.Instances, Nodes: p.reading.Nodes[1:]}, p.settings, p.now)
	servers := len(p.reading.Instances)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began := time.Now()
	chosen := decide.Decide(p.memory.Merge(p.reading, p.settings, p.now), state.Exactly(servers-servers/10))
	elapsed := time.Since(began)
	runtime.ReadMemStats(&after)
	if len(chosen.Remove) != servers/10 || chosen.Unread.Any() {
		return planCost{}, fmt.Errorf("the plan removes %d of %d servers: %s", len(chosen.Remove), servers, chosen.WhyShort)
	}
	return planCost{1000 * elapsed.Seconds(), float64(after.TotalAlloc-before.TotalAlloc) / (1 << 20)}, nil
}

// busyCluster has nodes that are about 70% full. Every job has a constraint, and a tenth want distinct hosts.
func busyCluster(servers int, created time.Time) state.Reading {
	work := &state.Work{Allocations: map[string][]drain.Allocation{}, Jobs: map[drain.JobKey]*drain.Job{}}
	jobs := make([]drain.JobKey, jobCount)
	for i := range jobs {
		jobs[i] = drain.JobKey{Namespace: "default", ID: fmt.Sprint("job-", i)}
		job := &drain.Job{
			Datacenters: []string{"*"}, NodePool: "default",
			Constraints: []drain.Constraint{{Attribute: "${attr.kernel.name}", Operator: "=", Value: "linux"}},
			Groups:      map[string]drain.Group{"main": {Resources: drain.Resources{CPU: int64(80 + 100*(i%5)), MemoryMB: 512, DiskMB: 300}}},
		}
		if i%10 == 0 {
			job.Constraints = append(job.Constraints, drain.Constraint{Operator: "distinct_hosts", Value: "true"})
		}
		work.Jobs[jobs[i]] = job
	}
	reading := state.Reading{Work: work}
	idOf := func(i, kind int) string { return fmt.Sprintf("%08x-0000-4000-8000-%012x", uint32(i*2654435761), kind) }
	nameOf := func(i int) string { return fmt.Sprintf("worker-%013d", i) }
	addressesOf := func(i int) []netip.Addr {
		return []netip.Addr{netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})}
	}
	for i := range servers {
		reading.Instances = append(reading.Instances, cloud.Instance{
			Ref: cloud.Ref{ID: idOf(i, 1), Zone: fmt.Sprint("zone-", i%3)}, Name: nameOf(i), Pool: poolName, State: cloud.Running, CloudState: "ACTIVE",
			Created: created, Addresses: addressesOf(i), Marks: cloud.Marks{Launch: idOf(i, 2), Node: idOf(i, 0)},
		})
	}
	// Nomad's order has nothing to do with the cloud's.
	order := rand.New(rand.NewPCG(1, 1)).Perm(servers)
	// The first node has only just joined, so its server has yet to be marked.
	reading.Instances[order[0]].Marks.Node = ""
	for _, i := range order {
		node := &drain.Node{
			ID: idOf(i, 0), Name: nameOf(i), Class: poolName, Datacenter: "dc1", NodePool: "default", Addresses: addressesOf(i),
			Status: drain.Ready, Eligible: true, CreateIndex: uint64(i + 1), FirstSeen: created, StatusSince: created,
			Attributes: drain.NewProperties(keys{"unique.hostname": nameOf(i), "kernel.name": "linux"}),
			Capacity:   drain.Resources{CPU: 4000, MemoryMB: 8192, DiskMB: 102400},
		}
		reading.Nodes = append(reading.Nodes, node)
		for j := range allocationsPerNode {
			job := jobs[jobOf(i, j)]
			work.Allocations[node.ID] = append(work.Allocations[node.ID], drain.Allocation{
				ID: idOf(i, 3+j), Name: job.ID, Job: job, Group: "main", Resources: work.Jobs[job].Groups["main"].Resources,
			})
		}
	}
	return reading
}
