package histories

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// pick returns a random item that is wanted, or nil.
func pick[T any](w *world, items []*T, wanted func(*T) bool) *T {
	fitting := slices.DeleteFunc(slices.Clone(items), func(item *T) bool { return !wanted(item) })
	if len(fitting) == 0 {
		return nil
	}
	return fitting[w.rng.IntN(len(fitting))]
}

func (w *world) toMachine(what string, f func(*machine)) {
	if m := pick(w, w.machines, func(m *machine) bool { return m.ours() && m.running() }); m != nil {
		w.tell("a person %s %s", what, m.ID)
		m.changed = time.Now()
		f(m)
	}
}

func (w *world) toNode(what string, wanted func(*node) bool, f func(*node)) {
	if n := pick(w, w.nodes, func(n *node) bool { return n.machine.ours() && !n.machine.gone && wanted(n) }); n != nil {
		w.tell("a person %s %s", what, n.ID)
		n.changed = time.Now()
		f(n)
	}
}

func inService(n *node) bool { return n.machine.works() }

func (w *world) placeWork(n *node) {
	a := &allocation{placed: time.Now(), stopTime: w.seconds(1, 45), Allocation: drain.Allocation{Job: drain.JobKey{ID: "web"}}}
	switch roll := w.rng.IntN(12); {
	case roll == 0:
		a.Job.ID, a.Protected = "precious", true
	case roll == 1:
		a.stopTime = time.Hour
	case roll < 6:
		a.Job.ID, a.Batch, a.ends = "batch", true, w.clock.Add(w.seconds(20, 400))
	}
	if w.workload != nil && a.Job.ID == "web" {
		return // the workload has the services
	}
	if w.chance(0.2) {
		a.poststop = w.seconds(2, 90)
	}
	if w.chance(0.2) {
		a.leftover = w.seconds(2, 30) * time.Duration(1+w.rng.IntN(30))
		a.copiesDisk = w.chance(0.5)
	}
	if len(n.allocations) < slotsPerNode-1 {
		w.place(n, a)
	}
}

// veto is each way in which a person can overrule our drain.
func (w *world) veto() {
	ourDrain := func(n *node) bool { return n.claimed() || n.interrupted() && n.machine.Marks.Retiring != "" }
	w.toNode("vetoes the drain of", ourDrain, func(n *node) {
		n.vetoed = time.Now()
		w.seen["veto"]++
		switch way := w.rng.IntN(4); {
		case way == 0 && n.drains():
			n.cancelDrain(false)
			n.heldByPerson = true
		case way == 1 && !n.drains():
			// Eligible and ineligible again, between two of the plugin's looks.
			n.toggle(true)
			n.toggle(false)
		case way == 2 && !n.drains():
			n.toggle(true)
		default:
			if !n.drains() {
				// Nomad records no event for this, but it does date the node's last change.
				n.override()
			}
			n.cancelDrain(true)
			n.heldByPerson = false
		}
	})
}

// meddle lets one thing happen that is not the plugin's doing.
func (w *world) meddle() {
	switch w.rng.IntN(26) {
	case 0, 1, 2, 3, 4:
		w.toNode("runs work on", inService, w.placeWork)
	case 5, 6, 7, 8:
		w.veto()
	case 9:
		w.toNode("drains", inService, func(n *node) {
			n.startDrain(nil, drain.Spec{Deadline: time.Hour})
			n.heldByPerson = true
			n.loseVeto(true)
		})
	case 10:
		w.toNode("makes ineligible", inService, func(n *node) { n.toggle(false) })
	case 11:
		w.toNode("protects", (*node).Alive, func(n *node) { n.setMeta(drain.MetaProtected, new("true")) })
	case 12:
		w.toMachine("protects", func(m *machine) { m.label(map[string]string{cloud.ProtectedMark: "true"}) })
	case 13:
		w.toMachine("stops", func(m *machine) {
			m.stoppedByUs = false
			w.shutDown(m)
		})
	case 14:
		w.toMachine("deletes", func(m *machine) { m.gone = true })
	case 15:
		w.toMachine("locks", func(m *machine) { m.Locked = true })
	case 16:
		w.toMachine("silently protects", func(m *machine) { m.undeletable = true })
	case 17:
		w.toMachine("breaks", func(m *machine) { m.State = cloud.Errored })
	case 18:
		share := []float64{0, 0, 0.15, 0.8}[w.rng.IntN(4)]
		w.tell("a share of %.2f of the machines is cut off", share)
		for _, m := range w.machines {
			m.cutOff = w.chance(share)
		}
	case 19:
		zone := zones[w.rng.IntN(len(zones))]
		w.fullZones[zone] = !w.fullZones[zone]
		w.tell("full zones: %v", w.fullZones)
	case 20:
		w.quota = 4 + w.rng.IntN(14)
		w.tell("the quota is %d", w.quota)
	case 21, 22:
		if w.image++; w.chance(0.3) {
			w.badImage = w.image
		}
		w.tell("image%d is published; image%d never joins", w.image, w.badImage)
	case 23:
		w.collect()
	case 24:
		w.toMachine("kills the client of", func(m *machine) { m.cutOff = true })
	default:
		w.weather.cloudDown, w.weather.nomadDown = w.chance(0.3), w.chance(0.3)
		w.tell("outage of the cloud: %t, of Nomad: %t", w.weather.cloudDown, w.weather.nomadDown)
	}
}

// heal ends every fault, and lifts what people hold. What the faults did is left for the plugin to fix.
func (w *world) heal() {
	w.tell("the faults stop")
	w.weather, w.lasting, w.fullZones, w.quota, w.healed = weather{}, lastingFault{}, nil, 100, time.Now()
	if w.image == w.badImage || w.workload != nil && w.image == w.workload.badImage {
		w.image++
	}
	for _, m := range w.machines {
		m.cutOff, m.Locked, m.undeletable = false, false, false
		m.label(map[string]string{cloud.ProtectedMark: ""})
		if m.node != nil {
			m.node.setMeta(drain.MetaProtected, nil)
		}
	}
	for _, n := range w.nodes {
		if n.heldByPerson && !n.leaving() {
			n.cancelDrain(false)
			n.toggle(true)
		}
		n.changed, n.stuckAs = time.Now(), ""
		for _, a := range n.allocations {
			if !a.System && a.service == nil && (!a.Batch || w.workload == nil) {
				a.ends, a.stopTime = w.clock.Add(w.seconds(0, 60)), time.Second
				a.leftover = min(a.leftover, 15*time.Minute)
			}
		}
	}
}

// populate makes what was there before the plugin: os-nova's servers, and other people's.
func (w *world) populate() {
	inherit := func(name string, p *pool) *machine {
		m := w.addMachine(name, p, w.offer(zones[w.rng.IntN(len(zones))], 0), nil)
		m.State, m.NeverRan, m.Created = cloud.Running, false, w.clock.Add(-time.Hour)
		n := w.join(m)
		n.FirstSeen, n.joined = m.Created, m.Created
		return m
	}
	inherit("bystander", nil)
	inherit("other-pool", nil).node.Class = "other"
	for _, p := range w.pools {
		if w.chance(0.2) {
			w.addForeigner(p)
		}
		for i := range w.rng.IntN(7) {
			m := inherit(fmt.Sprint("old-", p.name, i), p)
			if i == 0 && w.chance(0.2) {
				w.rules.ownNode = m.node.ID
			}
			for range len(w.pools) - 1 + w.rng.IntN(3) {
				w.placeWork(m.node)
			}
			for _, a := range m.node.allocations {
				a.placed = m.Created
			}
		}
	}
	if w.workload != nil {
		w.inheritServices()
		w.inheritBatch()
	}
}

// addForeigner makes a server of another cluster, whose pool has the same name.
func (w *world) addForeigner(p *pool) {
	marks := cloud.Marks{Launch: "theirs", Cluster: "their-cluster"}
	if w.chance(0.5) {
		marks.Node = "their-node"
	}
	m := w.addMachine("foreigner-"+p.name, nil, w.offer(zones[0], 0), marks.Labels())
	m.State, m.NeverRan, m.Created, m.joinDelay, m.listedIn = cloud.Running, false, w.clock.Add(-time.Hour), -1, p
	w.seen["foreign server"]++
}
