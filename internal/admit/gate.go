// Package admit is the one place where a node may begin to leave. Package plan holds the rules: protection, budgets
// and fit. The Gate applies them for one pool at a time, so that each plan counts what the others have let through.
package admit

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/memory"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// Reading only the jobs on chosen nodes is cheapest, but each round can overturn the choice.
const lazyJobRounds = 4

// Gate serves all the pools of one target. The zero Gate is ready.
type Gate struct {
	mu      sync.Mutex
	leaving []departure
}

// departure is a node that the gate has let through.
type departure struct {
	nodeID  string
	removal *memory.Removal
}

// Request asks for the removals that a plan chooses.
type Request struct {
	Observer *observe.Observer
	Snapshot plan.Snapshot
	Choose   func(*plan.Pool) plan.Plan
	// Only names the one server that Choose may pick, if there is but one.
	Only string
	// Start begins a removal, and must not block. It is nil for a dry run.
	Start func(plan.Retirement) *memory.Removal
}

// Decision is a plan, the pool that it was made for, and the removals that it began.
type Decision struct {
	Pool    *plan.Pool
	Plan    plan.Plan
	Started []*memory.Removal
}

// Admit reads as much about the nodes' work as the plan needs, and starts its removals, but for the queued ones.
func (g *Gate) Admit(ctx context.Context, request Request) (Decision, error) {
	o, snapshot := request.Observer, &request.Snapshot
	pool := o.Survey(*snapshot)
	var err error
	if m := pool.Member(request.Only); request.Only == "" || m != nil && m.Node != nil {
		// This is read only before a removal, so that a token that may not read it can still scale out.
		snapshot.OwnNode, err = o.Nomad.OwnNode(ctx)
		if err == nil && pool.NeedsWork() {
			snapshot.Work, err = o.Work(ctx, pool)
		}
	}
	for round := 1; err == nil; round++ {
		decision := g.decide(request)
		unread := decision.Plan.Unread
		if len(unread) == 0 {
			return decision, nil
		}
		if round >= lazyJobRounds {
			unread = append(unread, decision.Pool.UnreadJobs()...)
		}
		err = o.AddJobs(ctx, snapshot.Work, unread)
	}
	return Decision{}, fmt.Errorf("refusing to remove nodes without seeing their work: %w", err)
}

// decide holds the lock from the plan until its removals are on record, and makes no request. Without the lock:
// pool A plans to move its node's work to B's, pool B plans to move its node's work to A's, and both drain.
func (g *Gate) decide(request Request) (decision Decision) {
	g.mu.Lock()
	defer g.mu.Unlock()
	o := request.Observer
	snapshot := o.WithMemory(request.Snapshot)
	snapshot.Memory.Leaving = g.leavingSince(snapshot.Taken, 2*o.Agent.StatusTimeout)
	decision.Pool = o.Survey(snapshot)
	decision.Plan = request.Choose(decision.Pool)
	if len(decision.Plan.Unread) > 0 || request.Start == nil {
		return decision
	}
	for _, chosen := range decision.Plan.Retire {
		if chosen.Queued {
			continue
		}
		removal := request.Start(chosen)
		decision.Started = append(decision.Started, removal)
		if chosen.Node != nil {
			g.leaving = append(g.leaving, departure{chosen.Node.ID, removal})
		}
	}
	return decision
}

// leavingSince returns the nodes whose removal a snapshot taken then may not show. It forgets those that ended longer
// ago than any snapshot is old.
func (g *Gate) leavingSince(taken time.Time, oldest time.Duration) map[string]bool {
	endedBefore := func(d departure, t time.Time) bool {
		return !d.removal.EndedAt().IsZero() && !d.removal.EndedAt().After(t)
	}
	g.leaving = slices.DeleteFunc(g.leaving, func(d departure) bool { return endedBefore(d, time.Now().Add(-oldest)) })
	nodes := map[string]bool{}
	for _, d := range g.leaving {
		if !endedBefore(d, taken) {
			nodes[d.nodeID] = true
		}
	}
	return nodes
}
