package histories

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// ruleHeld: nothing starts in a pool that is paused, and nothing is removed while a pause could be unseen.
const ruleHeld = 401

const statePath = "pools"

// hold is what a person has written in a pool's record. Its kind is "paused", "empty" or "".
type hold struct {
	kind  string
	force bool
}

// heard is what one process has been told of one pool's record.
type heard struct {
	// These are the latest reads that showed no hold, no pause, an empty, and one with force.
	free, unpaused, emptied, forced time.Time
	// held has each read since all have shown a hold.
	held   []time.Time
	denied bool
}

func (p *pool) recordPath() string { return statePath + "/" + p.name }

func (w *world) store(path string, items map[string]string) {
	w.variables[path] = drain.Variable{Items: items, Index: w.variables[path].Index + 1}
}

func (c modelNomad) Variable(ctx context.Context, name string) (v drain.Variable, err error) {
	err = c.call(ctx, "Variable"+name, false, nil, func() error {
		if c.wrongNomad {
			return nil
		}
		for _, p := range c.pools {
			if p.recordPath() == name {
				c.hear(p)
			}
		}
		v = c.variables[name]
		return c.weather.recordFault
	})
	v.Path = name
	return v, err
}

func (p *process) hear(pool *pool) {
	h, now := p.heard[pool], time.Now()
	switch {
	case p.weather.recordFault != nil:
		h.denied = h.denied || errors.Is(p.weather.recordFault, drain.ErrDenied)
		p.seen["unread record"]++
	case pool.hold.kind == "":
		h.free, h.unpaused, h.held = now, now, nil
	case pool.hold == hold{"empty", true}:
		h.unpaused, h.emptied, h.forced = now, now, now
	case pool.hold.kind == "empty":
		h.unpaused, h.emptied = now, now
	}
	if p.weather.recordFault == nil && pool.hold.kind != "" {
		h.held = append(h.held, now)
	}
	p.heard[pool] = h
}

// unhear takes back the read that a write of the record begins with. The plugin learns of a hold only as it looks at the pool.
func (p *process) unhear(path string) {
	for pool, h := range p.heard {
		if pool.recordPath() == path && len(h.held) > 0 {
			h.held = h.held[:len(h.held)-1]
			p.heard[pool] = h
		}
	}
}

func (c modelNomad) PutVariable(ctx context.Context, v drain.Variable) error {
	c.look(func() { c.unhear(v.Path) })
	return c.call(ctx, "PutVariable"+v.Path, false, errInjected, func() error {
		stored := c.variables[v.Path]
		switch {
		case c.wrongNomad:
			return nil
		case c.weather.recordFault != nil:
			return c.weather.recordFault
		case v.Index != stored.Index:
			return drain.ErrChanged
		}
		c.require(ruleHeld, v.Items["hold"] == stored.Items["hold"], "the plugin changed the hold in %s", v.Path)
		c.store(v.Path, v.Items)
		c.seen["written record"]++
		return nil
	})
}

// setHold does what pause, empty and resume do.
func (w *world) setHold(p *pool, h hold) {
	w.tell("a person sets the hold of %s to %+v", p.name, h)
	items := map[string]string{"format": "1", "pool": p.name}
	maps.Copy(items, w.variables[p.recordPath()].Items)
	delete(items, "hold")
	if h.kind != "" {
		items["hold"] = fmt.Sprintf(`{"kind":%q,"by":"someone","at":%q,"force":%t}`, h.kind, time.Now().UTC().Format(time.RFC3339), h.force)
		w.seen["hold: "+h.kind]++
	}
	p.hold = h
	w.store(p.recordPath(), items)
}

// resume ends the holds of this kind.
func (w *world) resume(kind string) {
	for _, p := range w.pools {
		if p.hold.kind == kind {
			w.setHold(p, hold{})
		}
	}
}

// changeRecord lets one thing happen to a pool's record.
func (w *world) changeRecord() {
	p := w.pools[w.rng.IntN(len(w.pools))]
	switch roll := w.rng.IntN(60); {
	case roll < 3:
		w.setHold(p, hold{kind: "paused"})
	case roll < 5:
		w.setHold(p, hold{kind: "empty", force: w.chance(0.3)})
	case roll < 7:
		w.weather.recordFault = []error{errInjected, drain.ErrDenied}[roll-5]
		w.tell("the records cannot be read: %v", w.weather.recordFault)
	case roll < 15 && p.hold.kind != "":
		w.setHold(p, hold{})
	case roll > 50 && w.weather.recordFault != nil:
		w.weather.recordFault = nil
		w.tell("the records can be read again")
	}
}

// checkUnpaused runs as a removal begins, which only a read of the record just before allows.
func (p *process) checkUnpaused(m *machine) {
	if p.rules.keepsRecord && !p.wrongNomad {
		p.require(ruleHeld, recent(p.heard[m.pool].unpaused, slowListing), "%s was picked, though its pool may be paused", m.ID)
	}
}

// checkUnheld runs as a server is created. A record that cannot be read is taken to say what it last did.
func (p *process) checkUnheld(m *machine) {
	if !p.rules.keepsRecord || p.wrongNomad {
		return
	}
	h := p.heard[m.pool]
	free := len(h.held) == 0 || recent(h.held[0], slowListing)
	p.require(ruleHeld, free && (h.denied || !h.free.IsZero()), "%s was created, though its pool may be held", m.ID)
}
