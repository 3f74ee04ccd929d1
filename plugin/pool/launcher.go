package pool

import (
	"context"
	"errors"
	"sync"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// maxLostCreates is how often one server's create may vanish without trace before the scale-out gives up.
const maxLostCreates = 3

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
	unlock := l.locks.Try(request.Marks.Launch)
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
