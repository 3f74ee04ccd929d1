package state

import "slices"

// Intent is what a plan has for one server.
type Intent struct {
	Removes, SetsAside, PassesOver bool
	WhyPassedOver, DelayedBy       string
	// Successor is the launch that replaces it, or nil.
	Successor *Launch
}

// Intents returns them by server ID, so that telling of a whole pool does not search the plan for each server.
func (p Plan) Intents() map[string]Intent {
	intents := map[string]Intent{}
	note := func(id string, change func(*Intent)) {
		intent := intents[id]
		change(&intent)
		intents[id] = intent
	}
	for _, r := range p.Remove {
		note(r.ID, func(i *Intent) { i.Removes = true })
	}
	for _, s := range p.SetAside {
		note(s.ID, func(i *Intent) { i.SetsAside = true })
	}
	// The first reason that the plan gives is the one to tell.
	for _, s := range slices.Backward(p.PassedOver) {
		note(s.ID, func(i *Intent) { i.PassesOver, i.WhyPassedOver = true, s.Why })
	}
	for id, why := range p.DelayedBy {
		note(id, func(i *Intent) { i.DelayedBy = why })
	}
	for _, l := range p.Launch {
		if l.Replaces != nil {
			note(l.Replaces.ID, func(i *Intent) { i.Successor = &l })
		}
	}
	return intents
}
