package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const (
	// refusalTime is how long a purchase may be unmet before unneeded servers make way for it.
	refusalTime = time.Minute
	// startTime is how long the pools of an agent that has just started may take to hear of each other.
	startTime     = 30 * time.Second
	usualPriority = 50
)

// workNeed is what the work needs of a pool: a count, and the servers to add or those to release, the best first.
type workNeed struct {
	count  int
	reopen []*state.Server
	orders []state.Order
	due    []*state.Server
}

func (n workNeed) more() int { return len(n.reopen) + len(n.orders) }

// sizeByWork also gives the plan its Sizing. It returns false if something has to be read first.
func sizeByWork(d *planner) (need workNeed, known bool) {
	mayLaunch := !d.goal.Advice && d.goal.Count.Max > d.Count && !d.Memory.Scaling[state.Out].Active(d.Now)
	// The offers come first, since the target's other pools wait from the read of the demand until the commit.
	d.plan.Unread.Offers = mayLaunch && !d.Resolved
	d.plan.Unread.Demand = d.Demand == nil && !d.plan.Unread.Offers
	if d.plan.Unread.Any() {
		return need, false
	}
	p := forBuying(d.Pool, d.goal)
	pools := append([]*state.Pool{p}, p.Demand.Others...)
	purchase, later := buyOrMakeWay(p, pools)
	p.Foreseen = withoutMissingHeadroom(p, purchase)
	sizing := &state.Sizing{Outcomes: slices.Concat(purchase.Outcomes, later), Brake: brakeAfter(p, pools, purchase, later), Timers: map[string]state.Timers{}, TooSoon: tooSoon(p)}
	sizing.Unread, sizing.LeftOut = p.Demand.Unread, leftOutOf(p, pools)
	sizing.WhyStays = make(map[string]string, len(p.Servers))
	sizing.Runs = runsAfter(p, launchesOf(p))
	keepForUnread(p, purchase, sizing)
	unneeded := findUnneeded(p, purchase, sizing)
	p.Trials = standingTrials(p, purchase, sizing.Timers)

	// Once a purchase has been unmet for long enough, as at the policy's max or a quota, unneeded servers make way for it.
	need.orders, need.reopen = purchase.Orders[p.Name], toReopen(p, purchase, d.goal)
	unmet := p.Memory.Answers.Unmet
	makesWay := need.more() > 0 && !unmet.IsZero() && p.Now.Sub(unmet) > refusalTime && mayShrink(p)
	need.due = lists.Filter(unneeded, func(s *state.Server) bool { return releaseIsDue(p, s, sizing.Timers[s.ID], makesWay) })
	if need.more() == 0 {
		need.reopen = noLongerSurplus(p, unneeded, need.due)
	}
	if need.count = p.Count + need.more(); need.more() == 0 || makesWay && len(need.due) > 0 {
		need.count = p.Count - len(need.due)
	}
	need.count = p.Floor(need.count)

	sizing.Needed, sizing.Orders = need.count, need.orders
	sizing.Reopened, sizing.StayClosed = len(need.reopen), stayClosed(p, need)
	addOutlook(sizing, p, d.goal)
	addTrades(sizing, p, purchase, need, d.goal)
	d.plan.Sizing = sizing
	return need, true
}

func mayShrink(p *state.Pool) bool { return p.Count > p.Floor(0) }

// forBuying returns the pool with all that package pack needs of it.
func forBuying(pool *state.Pool, goal state.Goal) *state.Pool {
	p := *pool
	p.Local, p.Shapes = new(*pool.Local), shapesOf(pool)
	if p.Limits.Quotas == nil {
		p.Limits.Quotas = p.Memory.Answers.Quotas(p.Count, p.Now)
	}
	// A scale-in is no word on how far the pool could grow.
	if goal.Advice || goal.Count.Max > p.Count {
		p.Limits.Servers = max(goal.Count.Max-p.Count, 0)
	}
	headroom := headroomOf(pool)
	p.Needs, p.Foreseen = append(stranded(&p), headroom...), append(periodicOf(pool), headroom...)
	return &p
}

// tooSoon is true for a pool below the usual priority that has only just started, and knows of none above it. Otherwise:
// the agent starts, asks this pool first, and it buys what the pool before it would have.
func tooSoon(p *state.Pool) bool {
	age := p.Now.Sub(cmp.Or(p.Memory.FirstSized, p.Now))
	goesBefore := func(other *state.Pool) bool { return other.Priority > p.Priority }
	return p.Priority < usualPriority && age < startTime && !slices.ContainsFunc(p.Demand.Others, goesBefore)
}

// Answer returns the count that the agent is told.
func Answer(plan state.Plan) int {
	if plan.Sizing.TooSoon {
		return min(plan.Sizing.Needed, plan.From)
	}
	return plan.Sizing.Needed + plan.Sizing.StayClosed
}
