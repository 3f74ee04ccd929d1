package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// maxLostCreates is how often one server's create may vanish without trace before the scale-out gives up.
const maxLostCreates = 3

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

// launcher is one scale-out's launches. Each goes its own way, and finds another offer if its own fails.
type launcher struct {
	*run
	made *recipe
	// creating keeps creates from queueing in the HTTP layer, where they could no longer change their offer,
	// and would hold up the listing that watches them.
	creating chan struct{}

	state    sync.Mutex
	placer   *plan.Placer
	halted   bool
	launched []string
	causes   causes
}

func (l *launcher) locked(f func()) {
	l.state.Lock()
	defer l.state.Unlock()
	f()
}

func (l *launcher) launchAll(ctx context.Context, placements []plan.Placement) {
	for _, placement := range placements {
		l.placer.Take(placement.Offer)
	}
	var wary bool
	if l.memory.with(func() { wary = l.memory.attachFails && l.made.Attaches }); wary && len(placements) > 0 {
		// One goes ahead, or a whole batch would boot only to be deleted again.
		l.fill(ctx, placements[0].Offer)
		placements = placements[1:]
	}
	err := guard.Each(placements, len(placements), func(_ int, placement plan.Placement) error {
		l.fill(ctx, placement.Offer)
		return nil
	})
	if err != nil {
		l.causes.add(firstOf(err).Error())
	}
}

// fill gets one server, from this offer or another.
func (l *launcher) fill(ctx context.Context, offer cloud.Offer) {
	for lost, again := 0, true; again; {
		id, err := l.attempt(ctx, offer)
		if errors.Is(err, errVanished) {
			lost++
		}
		l.locked(func() {
			if id != "" {
				l.launched, again = append(l.launched, id), false
				if err != nil {
					l.causes.add(err.Error())
				}
				return
			}
			l.placer.GiveBack(offer)
			_, offerToBlame := errors.AsType[offerFailure](err)
			if err != nil && !offerToBlame && (!errors.Is(err, errVanished) || lost >= maxLostCreates) {
				l.halted = true
				l.causes.add(err.Error())
			}
			var noRoom *plan.NoRoom
			if again = !l.halted; again {
				if offer, noRoom = l.placer.Next(); noRoom != nil {
					l.causes.add(noRoom.Why)
					again = false
				}
			}
		})
	}
}

// attempt returns the ID of a server that stays, even with an error. It returns neither if it sent nothing.
func (l *launcher) attempt(ctx context.Context, offer cloud.Offer) (string, error) {
	select {
	case l.creating <- struct{}{}:
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	leave := sync.OnceFunc(func() { <-l.creating })
	defer leave()
	var futile bool
	if l.locked(func() { futile = l.halted || l.placer.HasFailed(offer) }); futile {
		return "", nil
	}
	request, err := l.compose(l.made, offer)
	if err != nil {
		return "", err
	}
	// The worker keeps off a server whose token is locked.
	unlock, _ := l.locks.try(request.Marks.Launch)
	defer unlock()
	blame := func(err error) {
		l.locked(func() {
			if failure, ok := errors.AsType[offerFailure](err); ok {
				l.placer.Fail(offer, failure.Error())
			} else if !errors.Is(err, cloud.ErrUnknownOutcome) {
				l.halted = true
			}
		})
	}
	ref, err := l.create(ctx, request, "scale-out", func(err error) {
		if err != nil {
			blame(err)
		}
		leave()
	})
	if err != nil {
		return "", err
	}
	request.UserData = nil
	stays, err := l.bringUp(ctx, ref, request, blame)
	if !stays {
		return "", err
	}
	return ref.ID, err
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
		if err := sleep(ctx, pace(began, time.Second)); err != nil {
			return err
		}
	}
	return nil
}
