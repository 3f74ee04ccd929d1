package main

import (
	"context"
	"fmt"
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

// plan calls the core in this process: it merges a reading, and chooses a tenth of the servers to remove.
func (b *bench) plan(context.Context, cloudKind) (figures []figure, _ error) {
	const servers = 10_000
	for _, variant := range []struct {
		name       string
		requireFit bool
		limit      float64
	}{{"removing a tenth", false, 1}, {"with require_fit", true, 5}} {
		elapsed, allocated, err := timePlan(servers, variant.requireFit, 21)
		if err != nil {
			return nil, err
		}
		usualTime, usualMemory := note(variant.name, milliseconds, elapsed), note(variant.name+", allocated", megabytes, allocated)
		figures = append(figures, usualTime.atMost(1000*variant.limit), usualMemory)
		if !b.tenfold {
			continue
		}
		small, _, err := timePlan(servers/10, variant.requireFit, 21)
		if err != nil {
			return nil, err
		}
		figures = append(figures, versus("  against 1,000 servers", usualTime, note("", milliseconds, small)).atMost(tenfoldLimit))
		if elapsed, allocated, err = timePlan(10*servers, variant.requireFit, 5); err != nil {
			return nil, err
		}
		figures = slices.Concat(figures, tenfold(note("100,000 servers", milliseconds, elapsed), usualTime),
			tenfold(note("100,000 servers, allocated", megabytes, allocated), usualMemory))
	}
	return figures, nil
}

// timePlan returns the median of some runs in milliseconds, and the MB that one allocates.
func timePlan(servers int, requireFit bool, runs int) (elapsed, allocated float64, _ error) {
	parser := config.Parser{Driver: nova.driver}
	agent, problems := parser.Agent(nil)
	policy, more := parser.Policy(agent, poolPolicy(keys{
		"image_name": "image", "flavor_name": "size", "network_name": "network", "require_fit": fmt.Sprint(requireFit),
	}, poolName))
	if err := append(problems, more...).Err(); err != nil {
		return 0, 0, err
	}
	now := time.Now()
	reading := busyCluster(servers, now.Add(-24*time.Hour))
	// Status has merged the pool before any Scale, and listed the nodes apart from it.
	memory := new(state.Store).Pool(poolName)
	var durations []float64
	var before, after runtime.MemStats
	for range runs {
		memory.Merge(state.Reading{Instances: reading.Instances}, state.Settings{Agent: agent, Policy: policy}, now)
		runtime.GC()
		runtime.ReadMemStats(&before)
		began := time.Now()
		chosen := decide.Decide(memory.Merge(reading, state.Settings{Agent: agent, Policy: policy}, now), state.Exactly(servers-servers/10))
		durations = append(durations, 1000*time.Since(began).Seconds())
		runtime.ReadMemStats(&after)
		if len(chosen.Remove) != servers/10 || chosen.Unread.Any() {
			return 0, 0, fmt.Errorf("the plan removes %d of %d servers: %s", len(chosen.Remove), servers, chosen.WhyShort)
		}
	}
	return median(durations), float64(after.TotalAlloc-before.TotalAlloc) / (1 << 20), nil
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
	for i := range servers {
		id := func(kind int) string { return fmt.Sprintf("%08x-0000-4000-8000-%012x", uint32(i*2654435761), kind) }
		name, addresses := fmt.Sprintf("worker-%013d", i), []netip.Addr{netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})}
		node := &drain.Node{
			ID: id(0), Name: name, Class: poolName, Datacenter: "dc1", NodePool: "default", Addresses: addresses,
			Status: drain.Ready, Eligible: true, CreateIndex: uint64(i + 1), FirstSeen: created, StatusSince: created,
			Attributes: drain.NewProperties(keys{"unique.hostname": name, "kernel.name": "linux"}),
			Capacity:   drain.Resources{CPU: 4000, MemoryMB: 8192, DiskMB: 102400},
		}
		reading.Nodes = append(reading.Nodes, node)
		reading.Instances = append(reading.Instances, cloud.Instance{
			Ref: cloud.Ref{ID: id(1), Zone: fmt.Sprint("zone-", i%3)}, Name: name, Pool: poolName, State: cloud.Running, CloudState: "ACTIVE",
			Created: created, Addresses: addresses, Marks: cloud.Marks{Launch: id(2), Node: node.ID},
		})
		for j := range allocationsPerNode {
			job := jobs[jobOf(i, j)]
			work.Allocations[node.ID] = append(work.Allocations[node.ID], drain.Allocation{
				ID: id(3 + j), Name: job.ID, Job: job, Group: "main", Resources: work.Jobs[job].Groups["main"].Resources,
			})
		}
	}
	return reading
}
