package pool

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

const (
	// keptTime outlasts the delay with which a node's metadata reaches Nomad's listing.
	keptTime = time.Minute
	// scaleWaitTime outlasts the agent's usual interval, after which it tries a failed Scale again.
	scaleWaitTime = 2 * time.Minute
)

// direction is a way to scale. Each backs off by itself, so a full quota never stops a scale-in.
type direction int

const (
	outward direction = iota
	inward
)

// memory is the pool's caches and timers.
type memory struct {
	mu sync.Mutex
	// known is every server seen or made whose absence no Get has confirmed.
	known     map[string]cloud.Ref
	underway  map[string]*retirement
	chosen    map[string]time.Time // when each retirement began
	spared    map[string]time.Time
	kept      map[string]backoff
	deleting  map[string]time.Time
	unhealthy map[string]time.Time
	rests     map[plan.OfferKey]backoff
	chores    map[string]backoff
	pauses    [2]backoff
	strikes   cloud.Strikes
	revision  string
	judged    map[string]time.Time
	// attachFails is true if the last new server could not be attached.
	attachFails bool
	// waitingUntil holds replacing back while a scale-out that fell short may try again.
	waitingUntil time.Time
	// lastChange is when we last changed the pool's size. No listing from before then is of use.
	lastChange time.Time
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

func (m *memory) with(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *memory) forgetFailures() {
	m.with(func() { m.rests, m.chores, m.pauses = nil, nil, [2]backoff{} })
}

// recall copies out what plans may know.
func (m *memory) recall() plan.Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	known := plan.Memory{
		SparedUntil: maps.Clone(m.spared), UnhealthySince: maps.Clone(m.unhealthy), DeletingSince: maps.Clone(m.deleting),
		Strikes: m.strikes, ScaleWaiting: time.Now().Before(m.waitingUntil),
	}
	for id, t := range m.underway {
		put(&known.Underway, id, plan.Underway{Reason: t.reason, Committed: t.stage >= committed})
	}
	for id, kept := range m.kept {
		if kept.active() {
			put(&known.Kept, id, kept.why)
		}
	}
	for key, rest := range m.rests {
		put(&known.Rests, key, plan.Rest{Until: rest.until, Why: rest.why})
	}
	return known
}

// learn takes in a survey, and drops what has run out.
func (m *memory) learn(pool *plan.Pool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if strikes := pool.Strikes(); strikes.At.After(m.strikes.At) {
		m.strikes = strikes
	}
	m.revision = cmp.Or(pool.Revision(), m.revision)
	now := time.Now()
	m.unhealthy = sinceWhen(m.unhealthy, pool, func(member *plan.Member) bool { return member.Phase == plan.Unhealthy })
	m.deleting = sinceWhen(m.deleting, pool, func(member *plan.Member) bool { return member.State == cloud.Deleting })
	for _, member := range pool.Members {
		if until := pool.SparedUntil(member); until.After(now) && until.After(m.spared[member.ID]) {
			put(&m.spared, member.ID, until)
		}
	}
	// A sparing that is over is kept too, since it shows that its veto has been served.
	maps.DeleteFunc(m.spared, func(id string, _ time.Time) bool { return m.known[id].ID == "" })
	longGone := func(id string, at time.Time) bool { return m.known[id].ID == "" && now.Sub(at) > 10*time.Minute }
	maps.DeleteFunc(m.judged, longGone)
	maps.DeleteFunc(m.chosen, longGone)
	maps.DeleteFunc(m.kept, func(_ string, b backoff) bool { return !b.active() })
	maps.DeleteFunc(m.chores, func(_ string, b backoff) bool { return b.forgotten(choreRetry) })
}

// sinceWhen returns how long each server has been seen in a condition, without a break.
func sinceWhen(before map[string]time.Time, pool *plan.Pool, holds func(*plan.Member) bool) (now map[string]time.Time) {
	for _, member := range pool.Members {
		if holds(member) {
			put(&now, member.ID, cmp.Or(before[member.ID], time.Now()))
		}
	}
	return now
}

func (m *memory) expect(ref cloud.Ref) {
	m.with(func() {
		put(&m.known, ref.ID, ref)
		m.lastChange = time.Now()
	})
}

func (m *memory) chosenLately(id string) (chosen bool) {
	m.with(func() { _, chosen = m.chosen[id] })
	return chosen
}

func (m *memory) spare(id string) time.Time {
	until := plan.SparingEnd(time.Now())
	m.with(func() { put(&m.spared, id, until) })
	return until
}

func (m *memory) keep(id, why string) {
	m.with(func() { put(&m.kept, id, backoff{until: time.Now().Add(keptTime), why: why}) })
}

func (m *memory) rest(key plan.OfferKey, cause error) {
	m.with(func() { put(&m.rests, key, m.rests[key].after(offerRests, cause)) })
}

// launched ends an offer's run of failures, unless a launch beside this one has just failed.
func (m *memory) launched(key plan.OfferKey) {
	m.with(func() {
		if !m.rests[key].active() {
			delete(m.rests, key)
		}
	})
}

func (m *memory) pause(d direction) (pause backoff) {
	m.with(func() { pause = m.pauses[d] })
	return pause
}

// scaled begins or lengthens the direction's pause after a failure, and ends it after a success.
func (m *memory) scaled(d direction, failure error) {
	m.with(func() {
		switch {
		case failure == nil:
			m.pauses[d] = backoff{}
		case d == outward && m.attachFails:
			m.pauses[d] = m.pauses[d].after(attachPauses, failure)
		default:
			m.pauses[d] = m.pauses[d].after(scalePauses, failure)
		}
	})
}

// fellShort records whether the latest Scale is still waiting to grow the pool.
func (m *memory) fellShort(short bool) {
	m.with(func() {
		if m.waitingUntil = (time.Time{}); short {
			m.waitingUntil = time.Now().Add(scaleWaitTime)
		}
	})
}

// judge records how a successor turned out, once, and returns how many in a row have failed with it.
func (m *memory) judge(verdict plan.Verdict) (failures int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// One of an earlier revision says nothing about the present one.
	if _, judged := m.judged[verdict.ServerID]; judged || m.revision != "" && verdict.Revision != m.revision {
		return 0
	}
	put(&m.judged, verdict.ServerID, time.Now())
	// Marks hold whole seconds, and the latest record must win.
	at := time.Now().Truncate(time.Second)
	if !at.After(m.strikes.At) {
		at = m.strikes.At.Add(time.Second)
	}
	if verdict.Failed {
		if failures = 1; m.strikes.Revision == verdict.Revision {
			failures += m.strikes.Count
		}
	}
	m.strikes = cloud.Strikes{Count: failures, Revision: verdict.Revision, At: at}
	return failures
}
