package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/wait"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// grow takes our own drains back, and launches what is still missing.
func (r *run) grow(ctx context.Context, snapshot plan.Snapshot, wanted int, resolved *futureRecipe) error {
	pool := r.survey(snapshot)
	from, wanted := pool.Count, pool.Floor(wanted)
	if recalled := pool.Scale(wanted).TakeBack; len(recalled) > 0 {
		err := r.takeBack(ctx, recalled)
		if err == nil && from+len(recalled) == wanted {
			return nil
		}
		if snapshot, err = r.look(ctx, afresh); err != nil {
			return err
		}
		if pool = r.survey(snapshot); pool.Count >= wanted {
			return nil
		}
	}
	reached, err := r.launchUpTo(ctx, snapshot, pool.Count, wanted, resolved)
	r.memory.fellShort(reached < wanted)
	if _, idle := errors.AsType[NoOp](err); err == nil || idle && reached == from {
		return err
	}
	// The text alone is kept, since falling short after some progress is no NoOp.
	return fmt.Errorf("grew from %d to %d of the %d servers wanted: %s", from, reached, wanted, err.Error())
}

// takeBack cancels our own drains, and returns once their nodes are eligible again.
func (r *run) takeBack(ctx context.Context, members []*plan.Member) error {
	return guard.Each(members, len(members), func(_ int, m *plan.Member) error {
		t := r.enlist(plan.Retirement{Member: m, Reason: m.RetiringFor}, nil, true)
		if _, kept := errors.AsType[*keptError](t.wait(ctx)); !kept {
			return fmt.Errorf("%s could not be taken back", m.Name)
		}
		return nil
	})
}

func (r *run) launchUpTo(ctx context.Context, snapshot plan.Snapshot, count, wanted int, resolved *futureRecipe) (reached int, err error) {
	if pause := r.memory.pause(outward); pause.active() {
		return count, backingOff(pause)
	}
	defer func() {
		if _, idle := errors.AsType[NoOp](err); !idle {
			r.memory.scaled(outward, err)
		}
	}()
	made, err := resolved.wait()
	if err != nil {
		return count, err
	}
	snapshot.Recipe = &made.Recipe
	pool := r.survey(snapshot)
	chosen := pool.Scale(wanted)
	if len(chosen.Launch) == 0 && chosen.Short > 0 && !chosen.Faulty {
		return count, NoOp(chosen.WhyShort)
	}
	l := &launcher{run: r, made: made, placer: pool.Placer(), creating: make(chan struct{}, r.Agent.APIConcurrency)}
	l.causes.add(chosen.WhyShort)
	if len(chosen.TakeBack) > 0 {
		l.causes.add("a drain of ours could not be cancelled")
	}
	l.launchAll(ctx, chosen.Launch)
	if r.Policy.WaitForJoin {
		if err := r.awaitJoin(ctx, l.launched); err != nil {
			l.causes.add(err.Error())
		}
	}
	if reached = count + len(l.launched); l.causes.any() {
		return reached, errors.New(l.causes.String())
	}
	return reached, nil
}

// awaitJoin waits until each server has a ready node, or has no prospect of one.
func (r *run) awaitJoin(ctx context.Context, ids []string) error {
	for began := time.Now(); len(ids) > 0; {
		pool, err := r.strictLook.Get(ctx, time.Now())
		if err == nil {
			var late []string
			ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
				m := pool.Member(id)
				return m != nil && m.Node != nil && m.Node.Status == drain.Ready
			})
			for _, id := range ids {
				if m := pool.Member(id); m == nil {
					late = append(late, id+" (it is gone)")
				} else if m.Phase != plan.Booting {
					late = append(late, m.Name+" ("+m.Detail+")")
				}
			}
			if len(late) == len(ids) {
				if len(late) == 0 {
					return nil
				}
				return fmt.Errorf("wait_for_join: these did not join: %s", plan.Abridge(late, 3))
			}
		}
		if time.Since(began) > r.Policy.JoinTimeout+time.Minute {
			return errors.Join(fmt.Errorf("wait_for_join: %d servers were not seen to join in time", len(ids)), err)
		}
		if err := wait.For(ctx, pace(began, time.Second)); err != nil {
			return err
		}
	}
	return nil
}
