package histories

import (
	"flag"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

var requestHistories = flag.Int("request-histories", 40, "how many histories with replace and retire to run")

// TestRequestHistories is TestHistories with a person who also runs replace and retire.
func TestRequestHistories(t *testing.T) {
	count, seen := playSeeds(t, *requestHistories, func(t *testing.T, seed int) *world {
		return play(t, seed, func(w *world) { w.asked = map[*machine]time.Time{} })
	})
	for _, what := range []string{"drain for replace", "drain for retire", "veto of a request"} {
		if count >= 40 && !t.Failed() && seen[what] == 0 {
			t.Errorf("no history had a %s", what)
		}
	}
}

// request does what the commands do, and refuses what they refuse.
func (w *world) request() {
	for _, n := range w.nodes {
		if m := n.machine; m.Marks.Request != "" && !n.vetoed.IsZero() && n.vetoed.After(w.asked[m]) {
			w.seen["veto of a request"]++
		}
	}
	if !w.chance(0.15) {
		return
	}
	command := []string{"replace", "retire"}[w.rng.IntN(2)]
	if m := pick(w, w.machines, func(m *machine) bool {
		return m.ours() && m.running() && !m.Locked && !m.Marks.Protected && m.Marks.Retiring == "" && !w.runsAgent(m)
	}); m != nil {
		w.tell("a person runs %s %s", command, m.ID)
		w.asked[m], m.changed = time.Now(), time.Now()
		wanted := m.Marks
		wanted.Request, wanted.Force = command, ""
		if w.chance(0.3) {
			w.tell("  (with -force)")
			wanted.Force = ourCluster
		}
		if n := m.node; n != nil && !n.vetoed.IsZero() && wanted.SparedUntil.Before(n.vetoed) {
			wanted.SparedUntil = n.vetoed.Add(time.Hour + time.Second)
		}
		m.label(m.Marks.ChangesTo(wanted))
	}
}

// checkAsked runs before a drain that gives a person's request as its reason.
func (p *process) checkAsked(n *node) {
	asked := p.asked[n.machine]
	p.require(11, !asked.IsZero(), "%s was drained on a request that nobody made", n.ID)
	p.require(4, p.justChanged(n) || n.vetoIsLost() || !n.vetoed.After(asked), "%s was drained again on a request that a veto had withdrawn", n.ID)
}

// requestLapsed is true if a veto has withdrawn the request of a server whose mark cannot be taken off.
func (w *world) requestLapsed(m *machine) bool {
	return m.State == cloud.Errored && m.node != nil && m.node.vetoed.After(w.asked[m])
}

// vetoIsLost is where promise 4 ends: a server in error takes no marks, and its node's latest drain is no longer ours.
func (n *node) vetoIsLost() bool {
	return n.machine.State == cloud.Errored && (n.LastDrain == nil || n.LastDrain.Claim == nil)
}
