package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const waitingOfEachJob = 10

// decide times Decide in this process, and then the binary's answer, with the reading of the work.
func (b *bench) decide(ctx context.Context, kind cloudKind) ([]figure, error) {
	const nodes = 1000
	usual, err := timeDecision(nodes, nodes, 11, nil, "")
	if err != nil {
		return nil, err
	}
	figures := []figure{note("the decision", milliseconds, 1000*usual.Seconds()).atMost(1000)}
	if b.tenfold {
		for _, more := range []struct {
			name        string
			nodes, jobs int
		}{{"ten times the nodes", 10 * nodes, nodes}, {"ten times the waiting work", nodes, 10 * nodes}} {
			elapsed, err := timeDecision(more.nodes, more.jobs, 5, nil, "")
			if err != nil {
				return nil, err
			}
			figures = append(figures, tenfold(note(more.name, milliseconds, 1000*elapsed.Seconds()), figures[0])...)
		}
		large, err := timeDecision(10*nodes, 10*nodes, 3, nil, "")
		if err != nil {
			return nil, err
		}
		figures = append(figures, took("ten times all that", large).atMost(12))
	}
	whole, err := b.queryLargeQueue(ctx, kind, nodes)
	return append(figures, whole...), err
}

// mix is the decision for a pool that lists 50 sizes, in each of three zones. Its nodes are of the first.
func (b *bench) mix(context.Context, cloudKind) ([]figure, error) {
	rng := rand.New(rand.NewPCG(1, 3))
	var offers []cloud.Offer
	var prices []string
	for rank := range 50 {
		name, cpus := fmt.Sprint("size-", rank), 1<<rng.IntN(4)
		gigabytes := cpus << rng.IntN(4)
		if rank == 0 {
			cpus, gigabytes = 2, 8
		}
		prices = append(prices, fmt.Sprintf("%s=%.4f", name, (0.02*float64(cpus)+0.005*float64(gigabytes))*(0.7+0.6*rng.Float64())))
		for zone := range 3 {
			offers = append(offers, cloud.Offer{
				Zone: fmt.Sprint("zone-", zone), Rank: rank, SizeName: name, CPUs: cpus, MemoryMB: 1024 * gigabytes, Traits: cloud.Traits{Size: name},
			})
		}
	}
	elapsed, err := timeDecision(1000, 1000, 5, offers, strings.Join(prices, ","))
	return []figure{took("the decision", elapsed).atMost(2)}, err
}

// timeDecision returns the median of some runs. The nodes are busy, and have room for the smallest of the work.
func timeDecision(nodes, jobs, runs int, offers []cloud.Offer, prices string) (time.Duration, error) {
	parser := config.Parser{Driver: nova.driver}
	agent, problems := parser.Agent(nil)
	policy, more := parser.Policy(agent, poolPolicy(keys{
		"image_name": "image", "flavor_name": "size", "network_name": "network", "size_by_demand": "true", "prices": prices,
	}, poolName))
	if err := append(problems, more...).Err(); err != nil {
		return 0, err
	}
	now := time.Now()
	reading := busyCluster(nodes, now.Add(-24*time.Hour), false)
	if len(offers) > 0 {
		reading.Recipe = &state.Recipe{Blueprint: cloud.Blueprint{Offers: offers}}
		for i := range reading.Instances {
			reading.Instances[i].Traits = offers[0].Traits
		}
	}
	reading.Demand = new(state.Demand)
	for i := range jobs {
		key := drain.JobKey{Namespace: "default", ID: fmt.Sprint("waiting-", i)}
		group := drain.Group{Count: waitingOfEachJob, Resources: drain.Resources{CPU: int64(100 + i*37%1500), MemoryMB: int64(200 + i*91%4000), DiskMB: 300}}
		if i%10 == 0 {
			group.Constraints = []drain.Constraint{{Operator: "distinct_hosts", Value: "true"}}
		}
		reading.Work.Jobs[key] = &drain.Job{
			Datacenters: []string{"*"}, NodePool: "default", Groups: map[string]drain.Group{"main": group},
			Constraints: []drain.Constraint{{Attribute: "${attr.kernel.name}", Operator: "=", Value: "linux"}},
		}
		reading.Demand.Waiting = append(reading.Demand.Waiting, state.Need{GroupKey: state.GroupKey{Job: key, Group: "main"}, Kind: state.Blocked, Count: waitingOfEachJob})
	}
	pool := new(state.Store).Pool(poolName).Merge(reading, state.Settings{Agent: agent, Policy: policy}, now)
	var durations []time.Duration
	for range runs {
		runtime.GC()
		began := time.Now()
		purchase := decide.Decide(pool, state.Goal{Count: &state.CountRange{Max: state.NoLimit}, ByWork: true, Advice: true}).Sizing
		durations = append(durations, time.Since(began))
		for _, outcome := range purchase.Outcomes {
			if outcome.Why != "" {
				return 0, fmt.Errorf("%s does not get its room: %s", outcome.Name(), outcome.Why)
			}
		}
		// Each job waits with 22 GB on average. A node has 8, and the largest of the offers 64.
		if bought := len(purchase.Orders); bought < jobs/4 || len(offers) == 0 && bought < jobs {
			return 0, fmt.Errorf("only %d servers are bought", bought)
		}
	}
	return median(durations), nil
}

func (b *bench) queryLargeQueue(ctx context.Context, kind cloudKind, nodes int) (figures []figure, _ error) {
	w, err := b.newDemandWorld(ctx, kind, pace{})
	if err != nil {
		return nil, err
	}
	defer w.close()
	w.occupy(w.seed(poolName, nodes))
	for range nodes {
		w.nomad.Submit(wholeNode, waitingOfEachJob, 0)
	}
	policy := with(w.demandPolicy(poolName), keys{deadlineKey: usualDeadline.String()})
	if err := w.settle(ctx, policy, nodes); err != nil {
		return nil, err
	}
	for _, name := range []string{"the binary's first whole answer, with Status", "the next, with the same work waiting"} {
		elapsed, err := timed(func() error { return w.awaitAnswer(policy, nodes, nodes+nodes*waitingOfEachJob) })
		if err != nil {
			return nil, err
		}
		figures = append(figures, took(name, elapsed), note("  requests to Nomad", count, w.nomadRequests()))
		w.forgetRequests()
		time.Sleep(demandInterval)
	}
	return append(figures, note("the target's peak memory", megabytes, w.plugin.peak())), nil
}

// awaitAnswer asks again while the answer is only for the jobs that have been read so far.
func (w demandWorld) awaitAnswer(policy keys, servers, wanted int) error {
	err := w.wantAnswer(policy, servers, wanted)
	for began := time.Now(); err != nil && time.Since(began) < time.Minute; {
		err = w.wantAnswer(policy, servers, wanted)
	}
	return err
}
