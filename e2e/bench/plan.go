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

type planVariant struct {
	name string
	// shuffled has Nomad's nodes in an order that has nothing to do with the cloud's.
	requireFit, shuffled bool
	limit                float64
}

// plan calls the core in this process: it merges a reading, and chooses a tenth of the servers to remove.
func (b *bench) plan(context.Context, cloudKind) (figures []figure, _ error) {
	sizes := []int{10_000}
	if b.tenfold {
		sizes = []int{1_000, 10_000, 100_000}
	}
	for _, variant := range []planVariant{
		{name: "removing a tenth", limit: 1},
		{name: "with the nodes shuffled", shuffled: true, limit: 1},
		{name: "with require_fit", requireFit: true, limit: 5},
	} {
		costs, err := timePlans(sizes, variant)
		if err != nil {
			return nil, err
		}
		usual := costs[10_000]
		usualMemory := note(variant.name+", allocated", megabytes, usual.allocated)
		figures = append(figures, note(variant.name, milliseconds, median(usual.rounds)).atMost(1000*variant.limit), usualMemory)
		if !b.tenfold {
			continue
		}
		large := costs[100_000]
		figures = append(figures,
			note("  against 1,000 servers", times, usual.against(costs[1_000])).atMost(tenfoldLimit),
			note("100,000 servers", milliseconds, median(large.rounds)),
			note("  against a tenth of the size", times, large.against(usual)).atMost(tenfoldLimit))
		figures = append(figures, tenfold(note("100,000 servers, allocated", megabytes, large.allocated), usualMemory)...)
	}
	return figures, nil
}

// planCost is the milliseconds of a plan in each round, and the MB that one allocates.
type planCost struct {
	rounds    []float64
	allocated float64
}

// against is the median of the rounds' ratios.
func (c planCost) against(base planCost) float64 {
	ratios := make([]float64, len(c.rounds))
	for i := range ratios {
		ratios[i] = c.rounds[i] / base.rounds[i]
	}
	return median(ratios)
}

// timePlans returns the cost at each size.
func timePlans(sizes []int, variant planVariant) (map[int]planCost, error) {
	parser := config.Parser{Driver: nova.driver}
	agent, problems := parser.Agent(nil)
	policy, more := parser.Policy(agent, poolPolicy(keys{
		"image_name": "image", "flavor_name": "size", "network_name": "network", "require_fit": fmt.Sprint(variant.requireFit),
	}, poolName))
	if err := append(problems, more...).Err(); err != nil {
		return nil, err
	}
	var pools []plannedPool
	for _, servers := range sizes {
		pools = append(pools, newPlannedPool(servers, variant.shuffled, state.Settings{Agent: agent, Policy: policy}))
	}
	costs := map[int]planCost{}
	for range planRounds {
		runtime.GC()
		for i, pool := range pools {
			cost := costs[sizes[i]]
			// A small pool runs several times in a row, so that most of its runs find it in the processor's cache.
			runs := make([]float64, min(max(50_000/sizes[i], 1), 5))
			for run := range runs {
				var err error
				if runs[run], cost.allocated, err = pool.plan(); err != nil {
					return nil, err
				}
			}
			cost.rounds = append(cost.rounds, median(runs))
			costs[sizes[i]] = cost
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

func newPlannedPool(servers int, shuffled bool, settings state.Settings) plannedPool {
	now := time.Now()
	p := plannedPool{settings, new(state.Store).Pool(poolName), busyCluster(servers, now.Add(-24*time.Hour), shuffled), now}
	for i := range p.reading.Instances {
		p.memory.Expect(p.reading.Instances[i].Ref)
	}
	return p
}

// plan returns milliseconds and MB.
func (p plannedPool) plan() (elapsed, allocated float64, _ error) {
	// Status has merged the pool before any Scale. A node has joined since, so the nodes have to be indexed anew.
	p.memory.Merge(state.Reading{Instances: p.reading.Instances, Nodes: p.reading.Nodes[1:]}, p.settings, p.now)
	// A Scale lists the work afresh, so its replicas have yet to be counted.
	p.reading.Work = &state.Work{Allocations: p.reading.Work.Allocations, Jobs: p.reading.Work.Jobs}
	servers := len(p.reading.Instances)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began := time.Now()
	chosen := decide.Decide(p.memory.Merge(p.reading, p.settings, p.now), state.Exactly(servers-servers/10))
	took := time.Since(began)
	runtime.ReadMemStats(&after)
	if len(chosen.Remove) != servers/10 || chosen.Unread.Any() {
		return 0, 0, fmt.Errorf("the plan removes %d of %d servers: %s", len(chosen.Remove), servers, chosen.WhyShort)
	}
	return 1000 * took.Seconds(), float64(after.TotalAlloc-before.TotalAlloc) / (1 << 20), nil
}

// busyCluster has nodes that are about 70% full. Every job has a constraint, and a tenth want distinct hosts.
func busyCluster(servers int, created time.Time, shuffled bool) state.Reading {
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
	order := rand.New(rand.NewPCG(1, 1)).Perm(servers)
	if !shuffled {
		slices.Sort(order)
	}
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
