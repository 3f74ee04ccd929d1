package histories

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

const slowListing = 20 * time.Second

var zones = []string{"a", "b", "c"}

// world is the truth. It moves in whole seconds, caught up whenever someone touches it.
type world struct {
	mu    sync.Mutex
	rng   *rand.Rand
	wire  wire
	began time.Time
	clock time.Time
	wake  time.Time // the next time at which something changes by itself
	rules policy

	pools     []*pool
	machines  []*machine
	nodes     []*node
	addresses []address
	serial    int
	image     int
	quota     int
	fullZones map[string]bool
	badImage  int
	weather   weather
	lasting   lastingFault
	healed    time.Time
	queue     *queue // nil unless the pools are sized by demand
	// workload is nil unless services are deployed, and keep data.
	workload  *workload
	variables map[string]drain.Variable
	// absent is when the plugin last could not watch its drains: it was dead, in a dry run, or without its Nomad.
	absent time.Time
	// asked is when a person last ran replace or retire on each server. It is nil in a history without those.
	asked map[*machine]time.Time

	created, drains, disruptions int
	seen                         map[string]int // what happened, to show that the histories reach it
	story                        []line
	violations                   []string
	stalls                       stallWatch
}

// weather is how often things go wrong.
type weather struct {
	fail, loseReply, crash, neverJoin, slowList, hideListed, failAttach, failStart float64
	cloudDown, nomadDown                                                           bool
	recordFault                                                                    error
}

// pool is one policy's servers.
type pool struct {
	name   string
	keys   map[string]string
	wanted int
	ever   []*machine // those that are gone too
	hold   hold
	// partitionSince is since when more than a fifth of it has been cut off. The last such time ended at partitionEnd.
	partitionSince, partitionEnd time.Time
}

type address struct {
	cloud.Attachment
	pool *pool
}

type machine struct {
	cloud.Instance
	pool        *pool // nil if it is someone else's
	listedIn    *pool // whose name it carries, if it is another cluster's
	labels      map[string]string
	visibleFrom time.Time
	due         time.Time // when its present state ends
	doomed      error
	joinDelay   time.Duration // below 0 is never
	poweredOn   time.Time
	node        *node
	cutOff      bool
	undeletable bool
	stoppedByUs bool
	// pickedRunning is true if the last removal that marked or drained it may have seen it running.
	// pickedOnRequest and pickedByForce say what a person had asked for by then.
	pickedRunning, pickedOnRequest, pickedByForce bool
	// unanswered is when a request about it, or its node, last failed.
	unanswered time.Time
	// blindStop is true if the last to stop it was a process at the wrong Nomad.
	blindStop bool
	// stopper is the last process to stop it, at stoppedAt.
	stopper    *process
	stoppedAt  time.Time
	gone       bool
	markedDown time.Time
	// succeeded is the server that it was the successor of, until it was unpaired.
	succeeded string
	unpaired  time.Time
	// trade is the mark that it was launched with.
	trade cloud.Trade
	maker *process
	// givenBack is when its mark of a removal was last cleared, and givenBackBy the process that did it.
	givenBack   time.Time
	givenBackBy *process
	// changed is when it last changed in a way that the plugin could not have prevented.
	changed time.Time
	// worked is when it was last seen to work, and takenBy the process whose scale-in has ended that.
	worked  time.Time
	takenBy *process
}

func (m *machine) ours() bool { return m.pool != nil }

func (m *machine) running() bool { return !m.gone && m.State == cloud.Running }

// works is true for a server that Nomad would give work to, and that would run it.
func (m *machine) works() bool { return m.running() && m.node != nil && m.node.offered() }

// label sets labels, and removes those whose value is empty.
func (m *machine) label(changes map[string]string) {
	for key, value := range changes {
		m.labels[key] = value
		if value == "" {
			delete(m.labels, key)
		}
	}
	m.Marks = cloud.ParseMarks(m.labels)
}

func (w *world) chance(p float64) bool { return p > 0 && w.rng.Float64() < p }

func (w *world) seconds(least, most int) time.Duration {
	return time.Duration(least+w.rng.IntN(most-least+1)) * time.Second
}

func (w *world) tell(format string, args ...any) {
	w.story = append(w.story, line{time.Since(w.began), fmt.Sprintf(format, args...)})
}

// line is one of a story's.
type line struct {
	at   time.Duration
	text string
}

func (l line) String() string { return fmt.Sprintf("%11.4fs %s", l.at.Seconds(), l.text) }

func told(story []line) string {
	var text strings.Builder
	for _, l := range story {
		fmt.Fprintln(&text, l)
	}
	return text.String()
}

// tellState adds a line for each server to the story.
func (w *world) tellState() {
	for _, m := range w.machines {
		if !m.ours() {
			continue
		}
		line := fmt.Sprintf("* %s (%s) is %s, marked %v", m.ID, m.Name, m.State, m.labels)
		if n := m.node; n != nil {
			line += fmt.Sprintf("; node %s, eligible %t, volumes %v, work", n.Status, n.Eligible, n.HostVolumes)
			for _, a := range n.allocations {
				line += " " + a.ID
			}
		}
		w.tell("%s", line)
	}
}

// look runs f on the world as it is now. f changes no server or node.
func (w *world) look(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stalls.tick()
	now := time.Now()
	for !w.wake.After(now) {
		w.clock = w.wake
		w.noteWork(w.clock)
		w.tick()
	}
	w.clock = w.began.Add(now.Sub(w.began).Truncate(time.Second))
	w.noteWork(now)
	f()
}

// do is look for an f that may change anything.
func (w *world) do(f func()) {
	w.look(func() {
		w.stir()
		f()
		w.noteHazards()
	})
}

// stir makes the next second count, since what has just changed may have effects.
func (w *world) stir() { w.wake = w.clock.Add(time.Second) }

// reached reports whether t has come. If it has not, the world wakes then.
func (w *world) reached(t time.Time) bool {
	if !t.After(w.clock) {
		w.stir()
		return true
	}
	if t.Before(w.wake) {
		w.wake = w.clock.Add((t.Sub(w.clock) + time.Second - 1).Truncate(time.Second))
	}
	return false
}

func (w *world) noteWork(now time.Time) {
	for _, n := range w.nodes {
		if w.waitsLong(n) {
			n.waitedLong = now
		}
		if !n.offered() {
			continue
		}
		n.served = now
		if m := n.machine; m.running() {
			m.worked, m.takenBy = now, nil
		}
	}
}

func (w *world) tick() {
	w.wake = w.clock.Add(time.Hour)
	for _, m := range w.machines {
		w.tickMachine(m)
	}
	w.machines = slices.DeleteFunc(w.machines, func(m *machine) bool { return m.gone })
	for _, n := range w.nodes {
		w.tickNode(n)
	}
	for _, s := range w.services() {
		w.tickService(s)
	}
	w.noteHazards()
	w.schedule()
	for _, p := range w.pools {
		w.measurePartition(p)
	}
}

// silent is true for a running server that is known to have had a node, which is now down or collected.
// Once that is collected, only the server's marks can show that it went down, and in this cluster.
func (m *machine) silent() bool {
	n := m.node
	return m.running() && n != nil && !n.Alive() && (!n.collected || !m.Marks.Down.IsZero() && m.Marks.Cluster == ourCluster)
}

func (w *world) measurePartition(p *pool) {
	silent, size := 0, 0
	for _, m := range w.machines {
		if m.pool != p || m.gone {
			continue
		}
		size++
		if m.silent() {
			silent++
		}
	}
	switch partition := silent > 1 && silent*5 > size; {
	case partition && p.partitionSince.IsZero():
		p.partitionSince = w.clock
	case !partition && !p.partitionSince.IsZero():
		p.partitionSince, p.partitionEnd = time.Time{}, w.clock
	}
}

func (w *world) tickMachine(m *machine) {
	if m.running() && !m.cutOff {
		if m.node == nil && m.joinDelay >= 0 && w.reached(m.poweredOn.Add(m.joinDelay)) {
			w.join(m)
		} else if m.node != nil && m.node.collected {
			w.register(m.node)
		}
	}
	if m.due.IsZero() || !w.reached(m.due) {
		return
	}
	m.due = time.Time{}
	switch {
	case m.State == cloud.Building && m.doomed != nil:
		m.State, m.Fault = cloud.Errored, m.doomed
	case m.State == cloud.Building || m.State == cloud.Changing:
		m.State, m.NeverRan, m.poweredOn = cloud.Running, false, w.clock
	case m.State == cloud.Stopping:
		w.shutDown(m)
	case m.State == cloud.Deleting:
		m.gone = true
	}
}

// shutDown is a clean stop, in which a client with drain_on_shutdown drains itself.
func (w *world) shutDown(m *machine) {
	m.State = cloud.Stopped
	if n := m.node; w.rules.drainOnShutdown && n != nil && n.Alive() && !m.cutOff {
		w.selfDrain(n)
	}
}

func (w *world) addMachine(name string, p *pool, offer cloud.Offer, labels map[string]string) *machine {
	w.serial++
	// The lowest free address, so that new servers inherit those of old ones.
	address := netip.MustParseAddr("10.0.0.1")
	for slices.ContainsFunc(w.machines, func(m *machine) bool { return m.Addresses[0] == address }) {
		address = address.Next()
	}
	m := &machine{pool: p, labels: map[string]string{}, joinDelay: w.seconds(2, 40), Instance: cloud.Instance{
		Ref: cloud.Ref{ID: fmt.Sprint("s", w.serial), Zone: offer.Zone}, Name: name, State: cloud.Building,
		Created: time.Now(), Addresses: []netip.Addr{address}, Traits: offer.Traits, NeverRan: true,
	}}
	m.label(labels)
	w.machines = append(w.machines, m)
	if p != nil {
		p.ever = append(p.ever, m)
	}
	return m
}

func (w *world) machine(id string) *machine {
	if i := slices.IndexFunc(w.machines, func(m *machine) bool { return m.ID == id }); i >= 0 && !w.machines[i].gone {
		return w.machines[i]
	}
	return nil
}

func (w *world) members(p *pool) []*machine {
	return slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return m.pool != p || m.gone })
}

// count returns how many of the pool's servers are so, with a server and its successor as one.
func (p *pool) count(so func(*machine) bool) int {
	counted := map[string]bool{}
	total := 0
	for _, m := range p.ever {
		if !so(m) {
			continue
		}
		if !counted[m.Marks.Replaces] {
			total++
		}
		// A predecessor pairs with one successor only.
		delete(counted, m.Marks.Replaces)
		counted[m.ID] = true
	}
	return total
}
