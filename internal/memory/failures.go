package memory

import (
	"errors"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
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
	offers  map[plan.OfferKey]badOffer
	zones   map[string]badZone
	// These are true if the last new server could not be attached, and if the last delete was refused.
	attachFails, deleteFails bool
	// shortUntil holds replacing back while a Scale that fell short of shortOf may try again.
	shortUntil [2]time.Time
	shortOf    int
}

type badOffer struct {
	Backoff
	// full is true if it last failed for want of capacity.
	full bool
}

type badZone struct {
	Backoff
	// struck is true once one of its failures has counted against the rollout.
	struck bool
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

func (f *Failures) forPlan() (known plan.Memory) {
	f.locked(func() {
		known.DeleteFails, known.ScaleOutPaused = f.deleteFails, f.scaling[Out].Active()
		known.ScaleWaiting = time.Now().Before(f.shortUntil[Out])
		if time.Now().Before(f.shortUntil[In]) {
			known.ShrinkingTo = new(f.shortOf)
		}
		for key, cooldown := range f.offers {
			put(&known.Cooldowns, key, plan.Cooldown{Until: cooldown.Until, Why: cooldown.Why, Full: cooldown.full})
		}
		for zone, cooldown := range f.zones {
			if !cooldown.Stale(zoneCooldown) {
				put(&known.BadZones, zone, plan.Cooldown{Until: cooldown.Until, Why: cooldown.Why})
			}
		}
	})
	return known
}

// Scaling returns the direction's backoff.
func (f *Failures) Scaling(d Direction) (backoff Backoff) {
	f.locked(func() { backoff = f.scaling[d] })
	return backoff
}

// Scaled begins or lengthens the direction's backoff after a failure, and ends it after a success.
func (f *Failures) Scaled(d Direction, failure error) {
	f.locked(func() {
		switch {
		case failure == nil:
			f.scaling[d] = Backoff{}
		case d == Out && f.attachFails:
			f.scaling[d] = f.scaling[d].After(attachBackoff, failure.Error())
		case d == In && f.deleteFails:
			f.scaling[d] = f.scaling[d].After(deleteBackoff, failure.Error())
		default:
			f.scaling[d] = f.scaling[d].After(scaleBackoff, failure.Error())
		}
	})
}

// FellShort records whether the latest Scale, in this direction, has missed the wanted count.
func (f *Failures) FellShort(d Direction, wanted int, short bool) {
	f.locked(func() {
		f.shortUntil, f.shortOf = [2]time.Time{}, wanted
		if short {
			f.shortUntil[d] = time.Now().Add(scaleWaitTime[d])
		}
	})
}

// ForgetShortfall is for a Scale that begins, whose count takes the place of the one that was missed.
func (f *Failures) ForgetShortfall() { f.locked(func() { f.shortUntil = [2]time.Time{} }) }

// Deleted records how the cloud took a delete.
func (f *Failures) Deleted(refusal error) {
	f.locked(func() { f.deleteFails = refusal != nil })
	f.Scaled(In, refusal)
}

// DeleteFails is true if the cloud refused the last delete.
func (f *Failures) DeleteFails() (fails bool) {
	f.locked(func() { fails = f.deleteFails })
	return fails
}

// Attached records whether a new server could be attached.
func (f *Failures) Attached(ok bool) { f.locked(func() { f.attachFails = !ok }) }

// Recent reports whether the last scale-out failed, and whether the last launch of this offer did.
func (f *Failures) Recent(key plan.OfferKey) (scaleOut, offer bool) {
	f.locked(func() {
		scaleOut = f.attachFails || !f.scaling[Out].Stale(scaleBackoff)
		offer = !f.offers[key].Stale(offerCooldown)
	})
	return scaleOut, offer
}

// OfferFailed keeps launches away from an offer for a while.
func (f *Failures) OfferFailed(key plan.OfferKey, fault error) {
	full := errors.Is(fault, cloud.ErrNoCapacity)
	f.locked(func() { put(&f.offers, key, badOffer{f.offers[key].After(offerCooldown, fault.Error()), full}) })
}

// OfferWorked ends an offer's run of failures, unless a launch beside this one has just failed.
func (f *Failures) OfferWorked(key plan.OfferKey) {
	f.locked(func() {
		if !f.offers[key].Active() {
			delete(f.offers, key)
		}
	})
}

// ZoneFailed has a zone used last for a while, after a create that left no server.
func (f *Failures) ZoneFailed(zone string, fault error) {
	f.coolZone(zone, offerCooldown, fault.Error())
}

func (f *Failures) coolZone(zone string, s Schedule, why string) {
	f.locked(func() { put(&f.zones, zone, badZone{f.zones[zone].After(s, why), f.zones[zone].struck}) })
}

func (f *Failures) judgeZone(zone string, joined bool) {
	if joined {
		f.locked(func() { delete(f.zones, zone) })
	} else {
		f.coolZone(zone, zoneCooldown, "its servers do not join")
	}
}

func (f *Failures) firstStrike(zone string) (first bool) {
	f.locked(func() {
		first = !f.zones[zone].struck
		put(&f.zones, zone, badZone{f.zones[zone].Backoff, true})
	})
	return first
}
