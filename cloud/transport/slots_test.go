package transport_test

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/transport"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestHungRequestsStarveNoOther(t *testing.T) {
	const limit = 4
	for name, c := range map[string]struct {
		hung, next string
		count      int
		after      time.Duration
		want       time.Duration
	}{
		"a read waits out the patience":      {http.MethodPost, http.MethodGet, limit, 0, 3 * time.Second},
		"and so does a write":                {http.MethodPost, http.MethodPost, limit, 0, 3 * time.Second},
		"a write passes twice the cap":       {http.MethodPost, http.MethodPost, 2 * limit, 6 * time.Second, 0},
		"a read passes any number of writes": {http.MethodPost, http.MethodGet, 100, 9 * time.Second, 0},
		"a write passes any number of reads": {http.MethodGet, http.MethodPost, 100, 9 * time.Second, 0},
	} {
		inBubble(t, name, func(t *testing.T) {
			inFlight := min(c.count, 3*limit)
			e := newEcho(transport.Options{Concurrency: limit}, slices.Repeat([]sim.Fault{{Delay: time.Hour}}, inFlight)...)
			ctx, cancel := context.WithCancel(t.Context())
			var hanging sync.WaitGroup
			for range c.count {
				hanging.Go(func() { _, _ = e.send(ctx, c.hung) })
			}
			time.Sleep(c.after)
			synctest.Wait()
			began := time.Now()
			_, err := e.send(t.Context(), c.next)
			if waited := time.Since(began); err != nil || waited != c.want || e.Peak() != inFlight+1 {
				t.Errorf("got %v after %s, with %d in flight; want an answer after %s, with %d", err, waited, e.Peak(), c.want, inFlight+1)
			}
			cancel()
			hanging.Wait()
			synctest.Wait()

			e.Reset()
			e.SetLatency(time.Second)
			if e.sendMany(t, 40); e.Peak() != limit {
				t.Errorf("afterwards %d were in flight, want %d", e.Peak(), limit)
			}
		})
	}
}

func TestASlowCloudIsSoonBackUnderTheCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEcho(transport.Options{Concurrency: 4})
		e.SetLatency(20 * time.Second)
		e.sendMany(t, 4)
		e.Reset()
		if e.sendMany(t, 40); e.Peak() != 4 {
			t.Errorf("%d requests were in flight, want 4", e.Peak())
		}
	})
}
