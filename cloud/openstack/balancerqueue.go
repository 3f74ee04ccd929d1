package openstack

import (
	"context"
	"net/http"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = time.Second
)

// balancerQueue lines up our changes to one Octavia pool, whose load balancer takes only one at a time.
// A batch would be quicker, but it overwrites any member that has the same address, whoever made it.
type balancerQueue struct {
	turn     chan struct{}
	progress time.Time // of the last accepted change; guarded by turn
}

// changeBalancer calls send when its turn comes, and again while the load balancer is busy. It gives up
// once no change at all has been accepted for the action timeout, so a long queue alone fails nobody.
func (s *session) changeBalancer(ctx context.Context, poolID, doing string, send func() error) error {
	entry, _ := s.queues.LoadOrStore(poolID, &balancerQueue{turn: make(chan struct{}, 1)})
	queue, since := entry.(*balancerQueue), time.Now()
	select {
	case queue.turn <- struct{}{}:
		defer func() { <-queue.turn }()
	case <-ctx.Done():
		return cloud.Errorf(cloud.ErrTransient, "cannot %s: %w", doing, context.Cause(ctx))
	}
	if queue.progress.After(since) {
		since = queue.progress
	}
	return s.whileBusy(ctx, since, doing, func() (bool, error) {
		err := send()
		if err == nil {
			queue.progress = time.Now()
		}
		return refusedWith(err, http.StatusConflict, "immutable"), err
	})
}

// whileBusy repeats try until it is not busy, or until the action timeout has passed since the given time.
func (s *session) whileBusy(ctx context.Context, since time.Time, doing string, try func() (busy bool, err error)) error {
	for pause := firstPause; ; pause = min(pause*3/2, longestPause) {
		if busy, err := try(); !busy {
			return err
		}
		if time.Since(since) >= s.actionTimeout {
			return cloud.Errorf(cloud.ErrTransient, "cannot %s: the load balancer was still busy after %s (action_timeout)", doing, s.actionTimeout)
		}
		if err := async.Sleep(ctx, pause); err != nil {
			return cloud.Errorf(cloud.ErrTransient, "cannot %s: the load balancer is busy: %w", doing, err)
		}
	}
}
