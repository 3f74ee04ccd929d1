package observe

import (
	"cmp"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report/metrics"
)

const (
	// usualDeadline is what an agent that does not say allows: three quarters of its default interval.
	usualDeadline = 7500 * time.Millisecond
	// longestSharing is the oldest that a listing may be which another pool asked for.
	longestSharing = 5 * time.Second
)

// Status keeps a pool's answer to the agent, across changes of config.
type Status struct {
	Metrics *metrics.Metrics

	slow, notReady, notes Journal

	mu      sync.Mutex
	scaling int
	// epoch moves on with every Scale and every change of config. A refresh from another epoch is out of date.
	epoch             int
	inFlight, settled *refresh
	count             int
	troubled          bool
}

// refresh is one look that a Status call asked for.
type refresh struct {
	epoch        int
	began, ended time.Time
	done         chan struct{}
	ready        bool
	count        int
	// survey is kept only for a pool that is sized by demand.
	survey *plan.Pool
}

// Get looks at the pool, hands what it sees to reconcile, and answers before the deadline (0 if the agent named none).
// A look that takes longer goes on, and serves the next call.
func (s *Status) Get(o *Observer, deadline time.Duration, superseded func() bool, reconcile func(*plan.Pool)) (ready bool, count int) {
	deadline = cmp.Or(deadline, usualDeadline)
	timeUp := time.NewTimer(min(deadline*4/5, o.Agent.StatusTimeout))
	defer timeUp.Stop()
	for {
		look, scaling := s.startRefresh(o, min(deadline*2/3, longestSharing), reconcile)
		if scaling {
			return s.Last()
		}
		select {
		case <-look.done:
			if s.upToDate(look) || superseded() {
				s.slow.Update(o.log)
				return s.Last()
			}
		case <-timeUp.C:
			ready, count = s.Last()
			if !ready {
				s.slow.Update(o.log, plan.Note{Text: "not ready: still waiting for the cloud or Nomad to answer"})
			}
			return ready, count
		}
	}
}

func (s *Status) upToDate(look *refresh) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return look.epoch == s.epoch
}

// Last returns the latest answer, with no look.
func (s *Status) Last() (ready bool, count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if look := s.current(); look != nil {
		return look.ready, look.count
	}
	return false, s.count
}

// Survey returns what the latest answer was made from, or nil.
func (s *Status) Survey() *plan.Pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if look := s.current(); look != nil {
		return look.survey
	}
	return nil
}

// current returns the latest refresh, if it still holds. A slow cloud's answer stays good until the next one is overdue.
func (s *Status) current() *refresh {
	if look := s.settled; look != nil && look.epoch == s.epoch && s.scaling == 0 &&
		time.Since(look.ended) <= 2*look.ended.Sub(look.began)+30*time.Second {
		return look
	}
	return nil
}

// Invalidate puts all looks so far out of date. It adds to the number of running Scales, which hold the pool not ready.
func (s *Status) Invalidate(scales int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scaling += scales
	s.epoch++
}

// startRefresh joins the look in flight, or begins one.
func (s *Status) startRefresh(o *Observer, sharing time.Duration, reconcile func(*plan.Pool)) (look *refresh, scaling bool) {
	_, _, lastChange := o.memory.Activity()
	s.mu.Lock()
	defer s.mu.Unlock()
	scaling = s.scaling > 0
	if s.inFlight != nil {
		return s.inFlight, scaling
	}
	look = &refresh{epoch: s.epoch, began: time.Now(), done: make(chan struct{})}
	s.inFlight = look
	since := look.began.Add(-sharing)
	if s.settled != nil && s.settled.ended.After(since) {
		since = s.settled.ended
	}
	if lastChange.After(since) {
		since = lastChange
	}
	o.background.Go(func() {
		var pool *plan.Pool
		err := async.Call(func() (err error) {
			if pool, err = o.surveySince(since); err == nil {
				look.ready, look.count = s.report(o, pool, scaling), pool.Count
			}
			if err == nil && o.Policy.Demand.On {
				look.survey = pool
			}
			return err
		})
		if o.ctx.Err() == nil {
			o.Report.Looked(pool, err)
		}
		s.settle(o, look, err)
		if err == nil {
			reconcile(pool)
		}
	})
	return look, scaling
}

func (o *Observer) surveySince(since time.Time) (*plan.Pool, error) {
	snapshot, err := o.snapshotWithHold(o.ctx, since)
	if err != nil {
		return nil, err
	}
	pool := o.Survey(snapshot)
	unlisted, err := o.findUnlisted(o.ctx, pool)
	if len(unlisted) > 0 {
		snapshot.Instances = append(snapshot.Instances, unlisted...)
		pool = o.Survey(o.WithMemory(snapshot))
	}
	return pool, err
}

func (s *Status) settle(o *Observer, look *refresh, err error) {
	defer close(look.done)
	s.mu.Lock()
	defer s.mu.Unlock()
	look.ended = time.Now()
	s.inFlight, s.settled = nil, look
	switch {
	case o.ctx.Err() != nil:
		return
	case err == nil:
		s.count = look.count
		if s.troubled {
			o.log.Info("the cloud and Nomad can be seen again")
		}
	case !s.troubled:
		o.log.Warn("not ready: cannot see the pool", "error", err)
	}
	s.troubled = err != nil
}

func (s *Status) report(o *Observer, pool *plan.Pool, scaling bool) (ready bool) {
	causes := pool.NotReady()
	if !scaling {
		s.notReady.Update(o.log, plan.NotesOf("not ready: ", causes)...)
	}
	s.notes.Update(o.log, pool.Notes()...)
	groups := map[metrics.Group]int{}
	for _, m := range pool.Members {
		groups[metrics.Group{Zone: m.Zone, Phase: string(m.Phase)}]++
	}
	s.Metrics.Servers(o.Policy.Pool.Name, groups)
	return len(causes) == 0
}
