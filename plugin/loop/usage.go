package loop

import (
	"context"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/lifecycle"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/usage"
)

var usageRoutine = lifecycle.Routine{What: "write the usage log"}

// logUsage notes the servers at each look, and writes in the background, so that no disk or listing holds the pool up.
func (r *run) logUsage(pool *state.Pool) {
	if r.Agent.UsageLog == "" {
		r.report.LoggedUsage(nil) // the key may have been taken out since a write failed
		return
	}
	r.usage.See(time.Now(), sightingsOf(pool))
	// Names are about to resolve, and a size may be only an ID until then.
	if pool.Recipe == nil && r.Routines.FirstTry(resolveRoutine) {
		return
	}
	if r.usage.Urgent() && r.Routines.FirstTry(usageRoutine) {
		r.Routines.EndPause(usageRoutine)
	}
	r.env.StartRoutine(usageRoutine, "", func() (time.Duration, error) {
		_, err := r.usage.Write(r.ctx, r.target.client, r.usagePlace())
		r.report.LoggedUsage(err)
		return r.usage.Pause(), err
	})
}

func (r *run) usagePlace() usage.Location {
	return usage.Location{Dir: r.Agent.UsageLog, Pool: r.Policy.Pool.Name, Driver: r.Agent.Driver, MaxBytes: int64(r.Agent.UsageLogMaxMB) << 20}
}

// logLastUsage writes what has been seen since the last write.
func (l *Loop) logLastUsage(ctx context.Context) {
	l.mu.Lock()
	r := l.current
	l.mu.Unlock()
	if r == nil || r.Agent.UsageLog == "" {
		return
	}
	if _, err := l.usage.WriteLast(ctx, r.target.client, r.usagePlace()); err != nil {
		l.log.Warn("cannot bring the usage log up to date before stopping", "error", err)
	}
}

// sightingsOf returns the servers that cost money. A dry run is how a team tries the plugin on nodes that something else
// has launched, so there the policy's other nodes count too.
func sightingsOf(pool *state.Pool) (all []usage.Sighting) {
	lookalikes := map[*drain.Node]bool{}
	for _, s := range pool.Servers {
		if lookalikes[s.Lookalike] = true; s.Billed() {
			all = append(all, sightingOf(pool, s))
		}
	}
	for _, node := range pool.UnmatchedNodes {
		if pool.DryRun && !lookalikes[node] {
			sighting := usage.SightingOf(node, pool.Policy.Prices.Of)
			sighting.Pool = pool.Name
			all = append(all, sighting)
		}
	}
	return all
}

func sightingOf(pool *state.Pool, s *state.Server) usage.Sighting {
	sighting := usage.Sighting{Server: usage.Server{
		Start: s.Created, Pool: pool.Name, Size: pool.SizeName(s), Zone: s.HomeZone(), ID: s.ID, Name: s.Name,
	}}
	sighting.Price, sighting.Priced = pool.Policy.Prices.Of(sighting.Size)
	sighting.BillingPeriod = pool.Policy.Demand.BillingPeriod
	sighting.Unresolved = pool.Recipe == nil && !sighting.Priced
	if s.Node == nil {
		return sighting
	}
	// Nomad keeps a node's last ten events, so an old node's first may be of any later day.
	if boot := s.Node.FirstSeen.Sub(s.Created); boot > 0 && boot <= pool.Policy.JoinTimeout {
		sighting.Boot = boot
	}
	return sighting.WithNode(s.Node)
}
