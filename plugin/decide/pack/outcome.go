package pack

import (
	"fmt"
	"slices"
	"strings"
)

// record tells each item what it gets.
func (b *buyer) record() {
	for _, l := range b.packed.loads {
		for _, t := range l.takes {
			t.Pool = l.pool.Name
			switch {
			case l.booting:
				t.OnBooting += t.count
				b.purchase.Needed[l.serverID] = true
			case !t.onTrial:
				t.NewServers++
			}
			if l.beyond {
				t.BeyondLimits = min(t.BeyondLimits+1, t.NewServers)
			}
		}
	}
	for _, p := range b.packed.left {
		if !p.onTrial {
			b.explain(p)
		}
	}
}

// explain is for work that has no room. It is unplaceable only if no pool could run it, held or not, or all back off.
func (b *buyer) explain(p piece) {
	if p.refusal != "" {
		p.Why = p.refusal
		return
	}
	var reasons []string
	for _, pool := range slices.Concat(b.tiers...) {
		if p.Only != "" && p.Only != pool.Name {
			continue
		}
		lack := b.lackIn(pool, p.item)
		if miss := p.Suspicion.Misses[pool.Name]; lack == "" && miss.Active(b.now) {
			lack = fmt.Sprintf("in pool %s, %s", pool.Name, miss.Why)
		}
		if lack == "" {
			p.Pool, p.Why = pool.Name, pool.WhyUnavailable
			return
		}
		reasons = append(reasons, lack)
	}
	p.Unplaceable, p.Why = p.Unplaceable+p.left, strings.Join(reasons, "; ")
}

// lackIn says why no server of the pool could run the item, by its largest size, or is empty.
func (b *buyer) lackIn(pool *supply, it *item) string {
	why := fmt.Sprintf("the size of pool %s is not known yet", pool.Name)
	var largest float64
	for _, o := range b.options {
		if o.pool != pool || o.reserved && len(it.devices) == 0 {
			continue
		}
		for zone, m := range o.models {
			d := it.doubtOf(o, zone)
			if d.possible() {
				return ""
			}
			if m != nil && o.bulk > largest {
				largest, why = o.bulk, fmt.Sprintf("a server of pool %s could not run it: %s", pool.Name, d.why)
			}
		}
	}
	return why
}
