package exoscale

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

const (
	surveyInterval = 10 * time.Minute
	surveyRetry    = time.Minute
	// surveyPatience is how long a caller waits for zones that are not known to concern it.
	surveyPatience = 2 * time.Second
)

// footprint is where a pool has been seen. It outlives a change of policy.
type footprint struct {
	mu sync.Mutex
	// holding has each zone that ever held an instance or an elastic IP, and whether it holds instances now.
	holding       map[string]bool
	hasElasticIPs bool
}

func (f *footprint) note(zone string, holds bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, used := f.holding[zone]; used || holds {
		f.holding[zone] = holds
	}
}

func (f *footprint) noteElasticIP(zone string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, used := f.holding[zone]; !used {
		f.holding[zone] = false
	}
	f.hasElasticIPs = true
}

func (f *footprint) holds(zone string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.holding[zone]
}

func (f *footprint) used(zone string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, used := f.holding[zone]
	return used
}

func (f *footprint) usedElasticIPs() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.hasElasticIPs
}

// survey looks for a pool's instances outside its policy's zones, so that dropping a zone leaks nothing.
type survey struct {
	mu      sync.Mutex
	due     map[string]time.Time
	failing map[string]bool
	latest  surveyRound
}

type surveyRound struct {
	done  chan struct{}
	until time.Time
}

// beginSurvey starts on the zones that are due, and returns the latest round. What a round finds goes into the
// footprint, also after its callers have stopped waiting.
func (p *provider) beginSurvey(ctx context.Context, zones []*zone, since time.Time) surveyRound {
	s := &p.survey
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.due == nil {
		s.due, s.failing = map[string]time.Time{}, map[string]bool{}
	}
	now := time.Now()
	var due []*zone
	for _, z := range zones {
		if !now.Before(s.due[z.name]) {
			due, s.due[z.name] = append(due, z), now.Add(surveyInterval)
		}
	}
	if len(due) == 0 {
		return s.latest
	}
	round := surveyRound{done: make(chan struct{}), until: now.Add(surveyPatience)}
	s.latest = round
	go func() {
		defer close(round.done)
		err := async.Each(due, len(due), func(_ int, z *zone) error {
			_, err := p.listZones(context.WithoutCancel(ctx), []*zone{z}, since)
			if s.finish(z.name, err) {
				p.log.Warn("cannot look for the pool's instances in a zone outside its policy; any there are not counted",
					"pool", p.pool.Name, "zone", z.name, "error", err)
			}
			return nil
		})
		if err != nil {
			p.log.Error("the survey of zones failed", "pool", p.pool.Name, "error", err)
		}
	}()
	return round
}

// expedite makes a zone due now.
func (s *survey) expedite(zone string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.due, zone)
}

// finish reports whether the zone has just begun to fail.
func (s *survey) finish(zone string, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if errors.Is(err, cloud.ErrTransient) {
		s.due[zone] = time.Now().Add(surveyRetry)
	}
	wasFailing := s.failing[zone]
	s.failing[zone] = err != nil
	return err != nil && !wasFailing
}

func (r surveyRound) wait(ctx context.Context) error {
	patience := time.Until(r.until)
	if patience <= 0 {
		return nil
	}
	select {
	case <-r.done:
	case <-time.After(patience):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}
