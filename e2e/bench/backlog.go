package main

import (
	"context"
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// backlog blocks thousands of jobs behind a slow Nomad just after a query, and plays the agent until a server is created.
func (b *bench) backlog(ctx context.Context, kind cloudKind) ([]figure, error) {
	const servers, jobs, latency = 20, 3000, 200 * time.Millisecond
	w, err := b.newDemandWorld(ctx, kind, usualPace)
	if err != nil {
		return nil, err
	}
	defer w.close()
	w.seed(poolName, servers)
	w.nomad.Submit(wholeNode, servers, 0)
	policy := w.demandPolicy(poolName)
	if err := w.settle(ctx, policy, servers); err != nil {
		return nil, err
	}
	if err := w.wantAnswer(policy, servers, servers); err != nil {
		return nil, err
	}
	created := w.firstCreate()
	w.nomad.Wire().SetLatency(latency)
	blocked := time.Now()
	for range jobs {
		w.nomad.Submit(nomadsim.JobSpec{Type: nomadsim.Batch, Resources: drain.Resources{MemoryMB: 1400}}, 1, 0)
	}
	w.forgetRequests()
	for tick := blocked.Add(demandInterval); len(created) == 0; tick = tick.Add(demandInterval) {
		if err := async.Sleep(ctx, time.Until(tick)); err != nil {
			return nil, err
		}
		if time.Since(blocked) > 2*time.Minute {
			return nil, fmt.Errorf("no server was created within %s", time.Since(blocked).Round(time.Second))
		}
		if err := w.followOnce(policy, servers); err != nil {
			return nil, err
		}
	}
	return []figure{
		took("to the first create, with a tick every 2 s", (<-created).Sub(blocked)).atMost(10),
		note("servers in that first purchase", count, w.cloudRequests(sim.OpCreate)),
	}, nil
}

// followOnce is a whole tick of the agent, for a pool of so many servers.
func (w demandWorld) followOnce(policy keys, servers int) error {
	if err := w.plugin.wantReady(policy, servers); err != nil {
		return err
	}
	answer, err := w.apm.count(policy["pool_name"])
	if err != nil || answer == servers {
		return err
	}
	return w.plugin.scale(policy, answer)
}

// firstCreate returns a channel that gets the time of the next create.
func (w demandWorld) firstCreate() <-chan time.Time {
	created := make(chan time.Time, 1)
	w.cloud.Wire().Intercept(func(request sim.Request) (none sim.Fault) {
		if request.Op == sim.OpCreate {
			select {
			case created <- time.Now():
			default:
			}
		}
		return none
	})
	return created
}
