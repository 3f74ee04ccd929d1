package pool

import (
	"maps"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// keptTime outlasts the delay with which a node's metadata reaches Nomad's listing.
const keptTime = time.Minute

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
	spared    map[string]time.Time
	kept      map[string]backoff
	unhealthy map[string]time.Time
	rests     map[plan.OfferKey]backoff
	chores    map[string]backoff
	pauses    [2]backoff
	strikes   cloud.Strikes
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
		SparedUntil: maps.Clone(m.spared), UnhealthySince: maps.Clone(m.unhealthy),
		Strikes: m.strikes, ScaleWaiting: m.pauses[outward].active(),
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
	now, before := time.Now(), m.unhealthy
	m.unhealthy = nil
	for _, member := range pool.Members {
		if until := pool.SparedUntil(member); until.After(now) && until.After(m.spared[member.ID]) {
			put(&m.spared, member.ID, until)
		}
		if member.Phase == plan.Unhealthy {
			since, seen := before[member.ID]
			if !seen {
				since = now
			}
			put(&m.unhealthy, member.ID, since)
		}
	}
	// A sparing that is over is kept too, since it shows that its veto has been served.
	maps.DeleteFunc(m.spared, func(id string, _ time.Time) bool { return m.known[id].ID == "" })
	maps.DeleteFunc(m.kept, func(_ string, b backoff) bool { return !b.active() })
	maps.DeleteFunc(m.chores, func(_ string, b backoff) bool { return b.forgotten(choreRetry) })
}

func (m *memory) expect(ref cloud.Ref) {
	m.with(func() {
		put(&m.known, ref.ID, ref)
		m.lastChange = time.Now()
	})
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
		if failure == nil {
			m.pauses[d] = backoff{}
		} else {
			m.pauses[d] = m.pauses[d].after(scalePauses, failure)
		}
	})
}

// judge records how a successor turned out, and returns how many in a row have failed.
func (m *memory) judge(outcome plan.Outcome, revision string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	// Marks hold whole seconds, and the latest record must win.
	at := time.Now().Truncate(time.Second)
	if !at.After(m.strikes.At) {
		at = m.strikes.At.Add(time.Second)
	}
	record := cloud.Strikes{Revision: revision, At: at}
	if outcome == plan.SuccessorFailed {
		record.Count = 1
		if m.strikes.Revision == revision {
			record.Count += m.strikes.Count
		}
	}
	m.strikes = record
	return record.Count
}
