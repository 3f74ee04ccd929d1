package replay

import (
	"errors"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// agent is the agent's and the plugin's part of the model.
type agent struct {
	store  state.Store
	memory *state.Memory
	recipe *state.Recipe
	// wake is the earliest time at which a tick could lead to anything.
	wake, lastTick time.Duration
	pace           time.Duration
	// busyUntil is the end of the last Scale's cooldown.
	busyUntil time.Duration
}

func (m *model) startAgent() {
	m.memory = m.store.Pool(m.Policy.Pool.Name)
	// A pool that has run for a while has its boots on record.
	m.memory.AddRecorded(nil, state.Boots{m.policy.Boot})
	m.recipe = &state.Recipe{Blueprint: m.policy.Blueprint()}
	m.pace = paceOf(m.trace, m.Policy.Demand.ScaleInAfter, m.Options)
	if m.policy.Target > 0 {
		m.pace = 0
	}
	m.wake, m.lastTick, m.busyUntil = m.now, m.now, m.now
}

func (m *model) floor() int { return max(m.policy.Min, m.Policy.MinSize) }

// tick is one turn of the agent's policy handler: a Status, the checks, and perhaps a Scale.
func (m *model) tick() error {
	m.lastTick, m.wake = m.now, m.now+m.longestRest()
	if err := m.keepUp(); err != nil {
		return err
	}
	count, metrics, err := m.measure()
	if err != nil {
		return err
	}
	wanted := min(max(count, m.floor()), max(m.policy.Max, m.Policy.MinSize))
	if wanted == count && metrics != nil {
		action, err := m.policy.Wanted(metrics, count)
		if err != nil || action.Direction == sdk.ScaleDirectionNone {
			return err
		}
		wanted = int(action.Count)
	}
	switch {
	case wanted == count:
		return nil
	case m.now <= m.busyUntil:
		m.wakeAt(m.busyUntil + 1)
		return nil
	}
	return m.scale(wanted)
}

// measure returns the pool's count, and the metric of each check. There are none if the query would fail.
func (m *model) measure() (count int, metrics []float64, err error) {
	if m.policy.Target == 0 {
		pool, plan, err := m.evaluate(func(*state.Pool) state.Goal {
			return state.Goal{Count: &state.CountRange{Max: state.NoLimit}, ByWork: true, Advice: true}
		})
		if err != nil {
			return 0, nil, err
		}
		m.setAlarms(pool, plan.Sizing)
		m.setForesight(decide.Foresight(pool))
		return plan.From, []float64{float64(decide.Answer(plan))}, nil
	}
	var allocated, allocatable Size
	for _, s := range m.servers {
		if s.removal == nil {
			count++
		}
		if s.open() {
			allocated, allocatable = allocated.plus(s.used), allocatable.plus(s.offer.Size)
		}
	}
	if allocatable == (Size{}) {
		return count, nil, nil
	}
	return count, PercentageAllocated(allocated, allocatable), nil
}

// keepUp is what a Status starts. Where nothing fails and nothing drifts, that is swaps and replacements for age.
func (m *model) keepUp() error {
	if m.Policy.Demand.SwapMinSaving == 0 && m.Policy.MaxAge == 0 {
		return nil
	}
	_, _, err := m.evaluate(func(*state.Pool) state.Goal { return state.Goal{Upkeep: true} })
	return err
}

func (m *model) scale(wanted int) error {
	pool, plan, err := m.evaluate(func(p *state.Pool) state.Goal { return decide.GoalFor(p, wanted) })
	if err != nil || !acts(plan) {
		return err
	}
	if len(plan.TakeBack) > 0 && !plan.OnlyTakesBack() {
		_, _, err = m.evaluate(func(p *state.Pool) state.Goal { return decide.GoalAfter(p, decide.GoalFor(pool, wanted), plan) })
	}
	m.busyUntil = m.now + m.policy.cooldownAfter(plan.To > plan.From)
	if m.Policy.WaitForJoin && len(plan.Unfilled) > 0 {
		m.busyUntil += m.policy.Boot
	}
	return err
}

// acts is false for a Scale that the agent takes for a no-op, which has no cooldown.
func acts(plan state.Plan) bool {
	for _, removal := range plan.Remove {
		if !removal.Queued {
			return true
		}
	}
	return len(plan.TakeBack)+len(plan.Launch) > 0
}

// evaluate is the loop's, on a reading that lacks nothing.
func (m *model) evaluate(goalOf func(*state.Pool) state.Goal) (*state.Pool, state.Plan, error) {
	pool := m.memory.Merge(m.read(), m.Settings, m.clock())
	// The plugin measures this, and would take the ticks that are left out for a long interval.
	pool.Memory.Answers.Interval = m.policy.Interval
	// Nor may it take all the work that has come and gone over those ticks to have run at once.
	if lastTick := m.clock().Add(-m.policy.Interval); pool.Memory.LastSized.Before(lastTick) {
		pool.Memory.LastSized = lastTick
	}
	plan := decide.Decide(pool, goalOf(pool))
	if plan.Unread.Any() {
		return pool, plan, errors.New("a plan asks for facts that a replay does not have")
	}
	m.apply(pool, plan, m.memory.Commit(pool, plan))
	return pool, plan, nil
}

// read shares the model's own maps, since nothing keeps a reading's work past its evaluation.
func (m *model) read() state.Reading {
	now, listNodes := m.clock(), m.nodes == nil
	instances := make([]cloud.Instance, len(m.servers))
	demand := &state.Demand{Periodic: m.periodicJobs(), Placed: make(map[string][]state.Placement, len(m.servers))}
	if listNodes {
		m.nodes = make([]*drain.Node, 0, len(m.servers))
	}
	for i, s := range m.servers {
		instances[i] = s.Instance
		if s.node != nil && listNodes {
			m.nodes = append(m.nodes, s.node)
		}
		if s.placements = state.FoundAfter(s.placements, now.Add(-state.PlacementLife)); len(s.placements) > 0 {
			demand.Placed[s.ID] = s.placements
		}
	}
	for _, g := range m.blocked {
		demand.Waiting = append(demand.Waiting, state.Need{
			GroupKey: state.GroupKey{Job: g.Job, Group: g.name}, Kind: state.Blocked, Count: len(g.waiting), Since: m.trace.Origin.Add(g.blockedSince),
		})
	}
	return state.Reading{
		Began: m.memory.Moment(), Instances: instances, Nodes: m.nodes, Recipe: m.recipe, Resolved: true,
		Work: &state.Work{Allocations: m.running, Jobs: m.jobs}, Demand: demand,
	}
}
