// Package sizing reads the work, and asks package demand what it needs of the pools of one target. It keeps what
// that takes time to learn: the shapes of nodes, since when each is unneeded, and the work that nodes do not take.
package sizing

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/demand"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report/metrics"
)

// forgetTime ends what is remembered of a pool that is no longer asked about.
const forgetTime = 24 * time.Hour

// Sizer serves all the pools of one target.
type Sizer struct {
	log     hclog.Logger
	metrics *metrics.Metrics
	peers   Peers

	noticeLock sync.Mutex
	notices    map[string]notice

	// lock guards the rest, and is held across requests.
	lock async.Locks
	work workCache
	// heard holds the other targets' latest notices, which outlast an answer that is missed.
	heard      map[string]notice
	pools      map[string]*sizedPool
	suspicions map[demand.Key]demand.Suspicion
	journal    observe.Journal
}

type sizedPool struct {
	demand.Pool
	// firstSeen and seen are its first and its latest decision. interval is the time between the agent's last two queries.
	firstSeen, seen, queried time.Time
	interval                 time.Duration
	limits                   demand.Limits
	// loaded is true once the shapes of its record have been read.
	loaded bool
	swaps  map[string]demand.Swap
	// announced is the purchase that was last logged. One that a quota holds up is asked for again at every tick.
	announced string
}

// New returns a Sizer that has seen nothing. peers may be nil.
func New(log hclog.Logger, m *metrics.Metrics, peers Peers) *Sizer {
	return &Sizer{
		log: log, metrics: m, peers: peers, notices: map[string]notice{}, heard: map[string]notice{},
		pools: map[string]*sizedPool{}, work: workCache{jobs: map[drain.JobKey]cachedJob{}},
	}
}

// Result is what the work needs of one pool.
type Result struct {
	demand.Answer
	Purchase demand.Purchase
	// Unneeded says since when each server has been so, and Cheaper what each could be swapped for, by its ID.
	Unneeded map[string]time.Time
	Cheaper  map[string]demand.Swap
	// TooSoon is true if the pool should not buy yet, since one that goes before it may have yet to be heard of.
	TooSoon bool
}

// ForAgent returns the count that the agent is told, for a pool that has this one.
func (r Result) ForAgent(count int) int {
	if r.TooSoon {
		return min(r.Wanted, count)
	}
	return r.Wanted
}

// Query answers the agent, from work that another pool may just have read.
func (s *Sizer) Query(ctx context.Context, o *observe.Observer, survey *plan.Pool) (Result, error) {
	return s.decide(ctx, o, survey, time.Now().Add(-sharingTime), demand.NoLimit, func(pool *sizedPool, supply demand.Supply, result Result) demand.Supply {
		now := time.Now()
		if !pool.queried.IsZero() {
			pool.interval = now.Sub(pool.queried)
		}
		pool.queried = now
		if len(result.Orders) == 0 {
			pool.announced = ""
		}
		pool.limits = pool.limits.AfterQuery(survey.Count, result.Wanted, len(result.Orders) > 0 && !result.TooSoon, now)
		return pool.limits.WithCeiling(supply, survey.Count)
	})
}

// Preview is Query for one who knows the policy's max, and has no agent to learn it from.
func (s *Sizer) Preview(ctx context.Context, o *observe.Observer, survey *plan.Pool, most int) (Result, error) {
	return s.decide(ctx, o, survey, time.Now().Add(-sharingTime), max(most-survey.Count, 0), func(pool *sizedPool, supply demand.Supply, result Result) demand.Supply {
		pool.limits.Told = &result.Wanted
		return supply
	})
}

// decide lets the pool add up to limit servers. learn takes in the result, and returns what to tell the other pools.
func (s *Sizer) decide(
	ctx context.Context, o *observe.Observer, survey *plan.Pool, since time.Time, limit int,
	learn func(*sizedPool, demand.Supply, Result) demand.Supply,
) (Result, error) {
	unlock, err := s.lock.Lock(ctx, "")
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	own := s.enter(o, survey)
	nomad := o.Agent.Nomad.Address + " " + o.Agent.Nomad.Region
	// The others are heard before the work is read. Otherwise: work is seen waiting, is placed on another pool's new
	// node, that pool no longer has a server on its way, and we buy.
	others := s.others(ctx, o.Policy.Pool.Name, nomad)
	cluster, err := s.read(ctx, o, own, since)
	if err != nil {
		// What the nodes ran meanwhile is not known, so that is a break.
		own.Unneeded, own.swaps = nil, nil
		return Result{}, err
	}
	now := time.Now()
	own.loadShapes(ctx, o)
	own.Shapes = demand.ShapesOf(own.Survey, cluster.Work, own.Shapes, now)
	own.saveShapes(o)
	supply := own.limits.WithQuotas(demand.SupplyOf(cluster, own.Pool), survey.Count, now)
	supply.Limit = limit
	purchase := s.buy(cluster, append([]demand.Supply{supply}, others...), now)
	s.restartTimers(own)
	own.Unneeded = demand.Unneeded(cluster, own.Pool, others, purchase, now)
	own.swaps = demand.Swaps(cluster, own.Pool, &supply, purchase, own.swaps, now)
	result := Result{
		Answer:   demand.AnswerFor(own.Pool, purchase, own.swaps, own.limits.Unmet, now),
		Purchase: purchase, Unneeded: own.Unneeded, Cheaper: own.swaps, TooSoon: demand.TooSoon(supply, others, now.Sub(own.firstSeen)),
	}
	supply = learn(own, supply, result)
	// Until the policy's names have resolved, all work would seem too large for the pool.
	if len(survey.Offers()) == 0 {
		return result, nil
	}
	s.publish(notice{Supply: supply, Nomad: nomad, At: now, Interval: own.interval})
	if !result.TooSoon {
		s.journal.Update(s.log, purchase.Notes()...)
	}
	return result, nil
}

func (s *Sizer) enter(o *observe.Observer, survey *plan.Pool) *sizedPool {
	maps.DeleteFunc(s.pools, func(_ string, pool *sizedPool) bool { return time.Since(pool.seen) > forgetTime })
	pool := s.pools[o.Policy.Pool.Name]
	if pool == nil {
		pool = &sizedPool{firstSeen: time.Now()}
		s.pools[o.Policy.Pool.Name] = pool
	}
	if time.Since(pool.seen) > absentTime {
		pool.Unneeded, pool.swaps = nil, nil
	}
	pool.Survey, pool.Policy, pool.seen = survey, o.Policy, time.Now()
	return pool
}

// read returns the work, and gives the pool's survey all that the gate would judge its servers by.
func (s *Sizer) read(ctx context.Context, o *observe.Observer, own *sizedPool, since time.Time) (demand.Cluster, error) {
	surveys := []*plan.Pool{own.Survey}
	for _, name := range slices.Sorted(maps.Keys(s.pools)) {
		switch pool := s.pools[name]; {
		case time.Since(pool.seen) > absentTime:
			pool.Survey = nil
		case pool != own:
			surveys = append(surveys, pool.Survey)
		}
	}
	cluster, err := s.work.cluster(ctx, o, surveys, since)
	if err != nil {
		return cluster, err
	}
	ownNode, err := o.Nomad.OwnNode(ctx)
	if err != nil {
		return cluster, err
	}
	if cluster.Work.Last, err = o.SilentWork(ctx, own.Survey); err != nil {
		return cluster, err
	}
	if own.Survey.NeedsWriters() {
		if cluster.Work.Writers, err = o.Writers(ctx, time.Now().Add(-jobLife)); err != nil {
			return cluster, err
		}
	}
	own.Survey = own.Survey.WithWork(cluster.Work, ownNode)
	return cluster, nil
}

// restartTimers is for the nodes that were given batch work, which may have come and gone unseen.
func (s *Sizer) restartTimers(own *sizedPool) {
	usedSince := func(id string, since time.Time) bool {
		m := own.Survey.Member(id)
		return m != nil && m.Node != nil && s.work.used[m.Node.ID].After(since)
	}
	maps.DeleteFunc(own.Unneeded, usedSince)
	maps.DeleteFunc(own.swaps, func(id string, swap demand.Swap) bool { return usedSince(id, swap.Since) })
}

// buy decides, and learns from the outcome.
func (s *Sizer) buy(cluster demand.Cluster, pools []demand.Supply, now time.Time) demand.Purchase {
	for i, w := range cluster.Waiting {
		if job := cluster.Work.Jobs[w.Job]; job != nil {
			w.Version = job.Version
		}
		cluster.Waiting[i] = s.suspicions[w.Key].Apply(w, now)
	}
	purchase := demand.Buy(cluster, pools, now)
	suspicions, waits := map[demand.Key]demand.Suspicion{}, map[string]metrics.Wait{}
	for name, pool := range s.pools {
		if pool.Survey != nil {
			waits[name] = metrics.Wait{}
		}
	}
	unplaceable := 0
	for _, o := range purchase.Outcomes {
		if o.Kind != demand.Blocked {
			continue
		}
		suspicions[o.Key] = s.suspicions[o.Key].After(o, now)
		unplaceable += o.Unplaceable
		if w, ours := waits[o.Pool]; ours {
			waits[o.Pool] = metrics.Wait{Allocations: w.Allocations + o.Count - o.Unplaceable, Longest: max(w.Longest, now.Sub(o.Since))}
		}
	}
	s.suspicions = suspicions
	s.metrics.Waiting(waits, unplaceable)
	return purchase
}
