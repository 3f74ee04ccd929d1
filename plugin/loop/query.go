package loop

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report/metrics"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// advice is the goal of a pool that may have up to so many servers.
func advice(most int) question {
	return question{goal: fixed(state.Goal{Count: &state.CountRange{Max: most}, ByWork: true, Advice: true})}
}

// Query returns the count that the work needs, for the pool as the latest Status read it. It asks the cloud nothing.
func (l *Loop) Query(b *Binding, timeout time.Duration) (int, error) {
	r := l.use(b)
	reading := l.status.reading()
	if reading == nil {
		return 0, errors.New("the pool is being scaled, or cannot be seen")
	}
	ctx, cancel := context.WithTimeout(r.ctx, timeout)
	defer cancel()
	e, err := r.evaluate(ctx, *reading, advice(state.NoLimit))
	if l.report.Sized(err); err != nil {
		return 0, err
	}
	answer := decide.Answer(e.plan)
	l.report.Explain(func() state.Explanation { return decide.Explain(e.pool, e.plan.Sizing) })
	l.report.Told(answer, e.plan.From)
	return answer, nil
}

func (r *run) readDemand(ctx context.Context, e evaluation, reading *state.Reading, patience time.Duration) error {
	err := r.observer.AddDemand(ctx, e.pool, reading, e.goal.Advice, patience)
	if err == nil {
		r.loadLearnt(ctx)
		return nil
	}
	if r.memory.BreakTimers(); !e.goal.Advice {
		return fmt.Errorf("cannot read the work: %w", err)
	}
	return err
}

// loadLearnt adds what the pool's record has, once that can be read. Without it a start from zero only guesses more.
func (r *run) loadLearnt(ctx context.Context) {
	if r.learntLoaded.Load() {
		return
	}
	if learnt, err := r.report.Learnt(ctx); err == nil && !r.learntLoaded.Swap(true) {
		r.memory.AddRecorded(record.DecodeShapes(learnt.Shapes), record.DecodeBoots(learnt.Boots))
	}
}

// reportSizing tells the record, the metrics and the log what a committed plan has found.
func (r *run) reportSizing(e evaluation) {
	sizing := e.plan.Sizing
	if r.learntLoaded.Load() {
		r.report.SaveLearnt(record.Learnt{Shapes: record.EncodeShapes(sizing.Outlook.Shapes), Boots: record.EncodeBoots(e.pool.Memory.Boots)})
	}
	r.reportWaiting(e)
	r.leftOut.Update(r.log, r.report.LeftOut(sizing.LeftOut)...)
	r.report.BacksOff(decide.BackoffText(sizing.Outcomes, e.pool.Name, e.pool.Now))
	// Until the policy's names have resolved, all work would seem too large for the pool.
	if len(e.pool.Offers) > 0 && !sizing.TooSoon {
		r.target.unplaceable.Update(r.target.options.Log, decide.UnplaceableNotes(sizing.Outcomes)...)
	}
	if !e.goal.Advice {
		r.reportPurchase(e)
	} else if len(sizing.Orders) == 0 {
		r.announced.Store("")
	}
}

func (r *run) reportWaiting(e evaluation) {
	waits, unplaceable := map[string]metrics.Wait{e.pool.Name: {}}, 0
	for _, notice := range r.target.store.Notices(e.pool.Now) {
		waits[notice.Pool.Name] = metrics.Wait{}
	}
	for _, o := range e.plan.Sizing.Outcomes {
		if o.Kind != state.Blocked {
			continue
		}
		unplaceable += o.Unplaceable
		if w, ours := waits[o.Pool]; ours {
			waits[o.Pool] = metrics.Wait{Allocations: w.Allocations + o.Count - o.Unplaceable, Longest: max(w.Longest, o.Waited(e.pool.Now))}
		}
	}
	r.Metrics.Waiting(waits, unplaceable)
}

func (r *run) reportPurchase(e evaluation) {
	orders, jobs := e.plan.Sizing.Orders, decide.BoughtFor(e.plan.Sizing.Outcomes, e.pool.Name)
	if len(orders) == 0 || len(jobs) == 0 {
		return
	}
	servers := e.plan.To - e.plan.From - len(e.plan.TakeBack)
	switch {
	case e.plan.NoRoom != nil || e.plan.BacksOff:
		orders, servers = nil, len(e.plan.Launch)
		for _, launch := range e.plan.Launch {
			orders = append(orders, launch.Order)
		}
	case len(e.plan.TakeBack) > 0:
		// A drain that is taken back stands in for an order, and buys nothing.
		orders = e.plan.Unfilled
	}
	if orders = lists.Filter(orders, func(order state.Order) bool { return len(order.Sizes) > 0 }); len(orders) == 0 {
		return
	}
	sizes, work := decide.DescribeOrders(orders), lists.Abridge(jobs, 10)
	// One whose creates fail is tried again and again.
	if purchase := fmt.Sprint(e.plan.From, sizes, work); r.announced.Swap(purchase) != purchase && !e.goal.Again {
		r.log.Info("buying servers for the work that waits", "servers", servers, "for", work, "sizes", sizes)
	}
	r.report.Buying(sizes + " for " + work)
}
