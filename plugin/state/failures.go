package state

import (
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// These outlast the agent's usual interval, after which it tries a Scale again. It may cool down after a scale-in.
var scaleWaitTime = [2]time.Duration{Out: 2 * time.Minute, In: 15 * time.Minute}

// Direction is a way to scale. Each backs off by itself, so a full quota never stops a scale-in.
type Direction int

// The directions.
const (
	Out Direction = iota
	In
)

// Failures holds the backoffs of scaling, and the cooldowns of offers and zones.
type Failures struct {
	mu      sync.Mutex
	scaling [2]Backoff
	offers  map[OfferKey]Cooldown
	zones   map[string]Cooldown
	// These are true if the last new server could not be attached, and if the last delete was refused.
	attachFails, deleteFails bool
	// shortUntil holds replacing back while a Scale that fell short of shortOf may try again.
	shortUntil [2]time.Time
	shortOf    int
}

func (f *Failures) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// Forget ends all backoffs and cooldowns.
func (f *Failures) Forget() {
	f.locked(func() {
		f.scaling, f.offers, f.zones = [2]Backoff{}, nil, nil
		f.attachFails, f.deleteFails = false, false
	})
}

// Backoffs is what failures hold back at one time.
type Backoffs struct {
	// Scaling has one for each Direction.
	Scaling   [2]Backoff
	Cooldowns map[OfferKey]Cooldown
	// BadZones holds the zones whose latest servers did not join or never came to be. They are used last.
	BadZones map[string]Cooldown
	// DeleteFails is true if the cloud refused the last delete. Only one node then leaves at a time.
	DeleteFails bool
	// ScaleWaiting is true while a scale-out that fell short waits to try again.
	ScaleWaiting bool
	// ShrinkingTo is the count that a scale-in has lately fallen short of, or nil.
	ShrinkingTo *int
}

// Cooldown keeps launches away from a zone, or a zone and size, that failed.
type Cooldown struct {
	Backoff
	// Full is true if the cloud only lacked capacity.
	Full bool
	// struck is true once one of a zone's failures has counted against the rollout.
	struck bool
}

// Backoffs returns a copy of them all.
func (f *Failures) Backoffs(now time.Time) (b Backoffs) {
	f.locked(func() {
		b = Backoffs{
			Scaling: f.scaling, Cooldowns: maps.Clone(f.offers), BadZones: maps.Clone(f.zones),
			DeleteFails: f.deleteFails, ScaleWaiting: now.Before(f.shortUntil[Out]),
		}
		if now.Before(f.shortUntil[In]) {
			b.ShrinkingTo = new(f.shortOf)
		}
	})
	maps.DeleteFunc(b.BadZones, func(_ string, zone Cooldown) bool { return zone.Stale(zoneCooldown, now) })
	return b
}

// Scaling returns the direction's backoff.
func (f *Failures) Scaling(d Direction) (backoff Backoff) {
	f.locked(func() { backoff = f.scaling[d] })
	return backoff
}

// Scaled begins or lengthens the direction's backoff after a failure, and ends it after a success.
func (f *Failures) Scaled(d Direction, failure error, now time.Time) {
	f.locked(func() {
		switch {
		case failure == nil:
			f.scaling[d] = Backoff{}
		case d == Out && f.attachFails:
			f.scaling[d] = f.scaling[d].After(attachBackoff, failure.Error(), now)
		case d == In && f.deleteFails:
			f.scaling[d] = f.scaling[d].After(deleteBackoff, failure.Error(), now)
		default:
			f.scaling[d] = f.scaling[d].After(scaleBackoff, failure.Error(), now)
		}
	})
}

// FellShort records whether the latest Scale, in this direction, has missed the wanted count.
func (f *Failures) FellShort(d Direction, wanted int, short bool, now time.Time) {
	f.locked(func() {
		f.shortUntil, f.shortOf = [2]time.Time{}, wanted
		if short {
			f.shortUntil[d] = now.Add(scaleWaitTime[d])
		}
	})
}

// ForgetShortfall is for a Scale that begins, whose count takes the place of the one that was missed.
func (f *Failures) ForgetShortfall() { f.locked(func() { f.shortUntil = [2]time.Time{} }) }

// Deleted records how the cloud took a delete.
func (f *Failures) Deleted(refusal error, now time.Time) {
	f.locked(func() { f.deleteFails = refusal != nil })
	f.Scaled(In, refusal, now)
}

// DeleteFails is true if the cloud refused the last delete.
func (f *Failures) DeleteFails() (fails bool) {
	f.locked(func() { fails = f.deleteFails })
	return fails
}

// Attached records whether a new server could be attached.
func (f *Failures) Attached(ok bool) { f.locked(func() { f.attachFails = !ok }) }

// Recent reports whether the last scale-out failed, and whether the last launch of this offer did.
func (f *Failures) Recent(key OfferKey, now time.Time) (scaleOut, offer bool) {
	f.locked(func() {
		scaleOut = f.attachFails || !f.scaling[Out].Stale(scaleBackoff, now)
		offer = !f.offers[key].Stale(offerCooldown, now)
	})
	return scaleOut, offer
}

// OfferFailed keeps launches away from an offer for a while.
func (f *Failures) OfferFailed(key OfferKey, fault error, now time.Time) {
	full := errors.Is(fault, cloud.ErrNoCapacity)
	f.locked(func() {
		put(&f.offers, key, Cooldown{Backoff: f.offers[key].After(offerCooldown, fault.Error(), now), Full: full})
	})
}

// OfferWorked ends an offer's run of failures, unless a launch beside this one has just failed.
func (f *Failures) OfferWorked(key OfferKey, now time.Time) {
	f.locked(func() {
		if !f.offers[key].Active(now) {
			delete(f.offers, key)
		}
	})
}

// ZoneFailed has a zone used last for a while, after a create that left no server.
func (f *Failures) ZoneFailed(zone string, fault error, now time.Time) {
	f.coolZone(zone, offerCooldown, fault.Error(), now)
}

func (f *Failures) coolZone(zone string, s Doubling, why string, now time.Time) {
	f.locked(func() {
		put(&f.zones, zone, Cooldown{Backoff: f.zones[zone].After(s, why, now), struck: f.zones[zone].struck})
	})
}

func (f *Failures) judgeZone(zone string, joined bool, now time.Time) {
	if joined {
		f.locked(func() { delete(f.zones, zone) })
	} else {
		f.coolZone(zone, zoneCooldown, "its servers do not join", now)
	}
}

func (f *Failures) firstStrike(zone string) (first bool) {
	f.locked(func() {
		first = !f.zones[zone].struck
		put(&f.zones, zone, Cooldown{Backoff: f.zones[zone].Backoff, struck: true})
	})
	return first
}
