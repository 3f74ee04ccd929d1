package pool

import (
	"cmp"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/metrics"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

const (
	// usualDeadline is what an agent that does not say allows: three quarters of its default interval.
	usualDeadline = 7500 * time.Millisecond
	// longestSharing is the oldest that a listing may be which another pool asked for.
	longestSharing = 5 * time.Second
)

// Status is the answer to the agent.
type Status struct {
	Ready bool
	Count int
}

// statusState is guarded by Pool.mu.
type statusState struct {
	scaling int
	// epoch moves on with every Scale and every change of config. A sighting from another epoch is out of date.
	epoch             int
	inFlight, settled *sighting
	count             int
	troubled          bool
}

// sighting is one look that a Status call asked for.
type sighting struct {
	epoch        int
	began, ended time.Time
	done         chan struct{}
	status       Status
}

// Status looks at the pool, wakes its worker, and answers before the deadline (0 if the agent named none).
// A look that takes longer goes on, and serves the next call.
func (p *Pool) Status(b *Binding, deadline time.Duration) Status {
	r := p.use(b)
	deadline = cmp.Or(deadline, usualDeadline)
	timeUp := time.NewTimer(min(deadline*4/5, r.Agent.StatusTimeout))
	defer timeUp.Stop()
	for {
		look, scaling := r.sight(min(deadline*2/3, longestSharing))
		if scaling {
			return p.lastStatus()
		}
		select {
		case <-look.done:
			if p.upToDate(look) || r.superseded() {
				p.journal.update("slow", nil)
				return p.lastStatus()
			}
		case <-timeUp.C:
			status := p.lastStatus()
			if !status.Ready {
				p.journal.update("slow", []plan.Note{{Text: "not ready: still waiting for the cloud or Nomad to answer"}})
			}
			return status
		}
	}
}

func (p *Pool) upToDate(look *sighting) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return look.epoch == p.status.epoch
}

func (p *Pool) lastStatus() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A slow cloud's answer stays good until the next one is overdue.
	if look := p.status.settled; look != nil && look.epoch == p.status.epoch && p.status.scaling == 0 &&
		time.Since(look.ended) <= 2*look.ended.Sub(look.began)+30*time.Second {
		return look.status
	}
	return Status{Count: p.status.count}
}

// sight joins the look in flight, or begins one.
func (r *run) sight(sharing time.Duration) (look *sighting, scaling bool) {
	r.mu.Lock()
	look, scaling = r.status.inFlight, r.status.scaling > 0
	if look != nil {
		r.mu.Unlock()
		return look, scaling
	}
	look = &sighting{epoch: r.status.epoch, began: time.Now(), done: make(chan struct{})}
	since := look.began.Add(-sharing)
	if previous := r.status.settled; previous != nil && previous.ended.After(since) {
		since = previous.ended
	}
	r.status.inFlight = look
	r.mu.Unlock()

	r.memory.with(func() {
		if r.memory.lastChange.After(since) {
			since = r.memory.lastChange
		}
	})
	r.spawn(func() {
		var pool *plan.Pool
		err := guard.Call(func() error {
			snapshot, err := r.look(r.ctx, since)
			if err == nil {
				pool = r.survey(snapshot)
				look.status = r.report(pool, scaling)
			}
			return err
		})
		r.settle(look, err)
		if err == nil {
			r.tend(pool)
		}
	})
	return look, scaling
}

func (r *run) settle(look *sighting, err error) {
	defer close(look.done)
	r.mu.Lock()
	defer r.mu.Unlock()
	look.ended = time.Now()
	r.status.inFlight, r.status.settled = nil, look
	switch {
	case r.ctx.Err() != nil:
		return
	case err == nil:
		r.status.count = look.status.Count
		if r.status.troubled {
			r.log.Info("the cloud and Nomad can be seen again")
		}
	case !r.status.troubled:
		r.log.Warn("not ready: cannot see the pool", "error", err)
	}
	r.status.troubled = err != nil
}

func (r *run) report(pool *plan.Pool, scaling bool) Status {
	causes := pool.NotReady()
	if !scaling {
		r.journal.update("not ready", notesOf("not ready: ", causes))
	}
	r.journal.update("notes", pool.Notes())
	groups := map[metrics.Group]int{}
	for _, m := range pool.Members {
		groups[metrics.Group{Zone: m.Zone, Phase: string(m.Phase)}]++
	}
	r.metrics.Servers(r.name, groups)
	return Status{Ready: len(causes) == 0, Count: pool.Count}
}

// whileScaling holds the pool not ready until the function that it returns is called.
func (p *Pool) whileScaling() (done func()) {
	move := func(by int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.status.scaling += by
		p.status.epoch++
	}
	move(+1)
	return func() { move(-1) }
}
