package histories

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

const staticVolume = "data"

// workload is the jobs of a history in which a removal can cost the work something.
type workload struct {
	// services holds those that Nomad knows, stopped or not.
	services  []*service
	submitted int
	// mounts is true if every node has staticVolume.
	mounts bool
	// badImage joins, and then runs no replica.
	badImage int
}

func (w *world) breaksWork(m *machine) bool {
	return w.workload != nil && m.Traits.Image == fmt.Sprint("image", w.workload.badImage)
}

func (w *world) services() []*service {
	if w.workload == nil {
		return nil
	}
	return w.workload.services
}

func (w *world) service(key drain.JobKey) *service {
	if i := slices.IndexFunc(w.services(), func(s *service) bool { return s.key == key }); i >= 0 {
		return w.services()[i]
	}
	return nil
}

func (w *world) submit() *service {
	w.workload.submitted++
	s := &service{
		key: drain.JobKey{ID: fmt.Sprintf("svc%d-", w.workload.submitted)}, maxParallel: 1, wrote: map[*node]time.Time{},
		deployment: drain.DeploymentRunning, progressed: w.clock,
	}
	count := []int{1, 1, 2, 2, 2, 3, 4}[w.rng.IntN(7)]
	switch roll := w.rng.IntN(20); {
	case roll == 0:
		s.maxParallel = 0
	case roll < 3:
		s.maxParallel = 2
	case roll < 6:
		s.sticky, count = true, 1
	case roll < 11 && w.workload.mounts:
		s.writes, count = true, 1
	}
	for range count {
		s.slots = append(s.slots, new(slot))
	}
	w.tell("%s is submitted: count %d, max_parallel %d, sticky %t, writes %t", s.key.ID, count, s.maxParallel, s.sticky, s.writes)
	w.workload.services = append(w.workload.services, s)
	w.touch(s)
	return s
}

// inheritServices makes those that ran before the plugin did.
func (w *world) inheritServices() {
	for range 1 + w.rng.IntN(3) {
		s := w.submit()
		for _, slot := range s.slots {
			if w.fill(s, slot, nil) {
				slot.current.Health, slot.current.placed = drain.Healthy, w.clock.Add(-time.Hour)
			}
		}
		w.tickDeployment(s)
		if w.chance(0.2) {
			w.update(s, crashes, "failed")
		}
		s.changed, s.upset = time.Time{}, time.Time{}
	}
}

func (w *world) update(s *service, flaw fate, status string) {
	s.version, s.flaw, s.deployment, s.progressed = s.version+1, flaw, status, w.clock
	w.tell("%s has version %d with fate %d, whose deployment is %s", s.key.ID, s.version, flaw, status)
	s.changed, s.upset = time.Now(), time.Now()
}

func (w *world) stopService(s *service) {
	w.tell("%s is stopped", s.key.ID)
	for _, a := range s.wanted() {
		a.Stopping, a.ends = true, w.clock.Add(a.stopTime)
	}
	for _, slot := range s.slots {
		slot.current, slot.moved = nil, nil
	}
	s.stopped, s.deployment, s.changed = true, "", time.Now()
}

func (w *world) purgeService(s *service) {
	w.stopService(s)
	w.tell("%s is purged", s.key.ID)
	w.workload.services = slices.DeleteFunc(w.workload.services, func(other *service) bool { return other == s })
}

func (w *world) toService(f func(*service)) {
	if s := pick(w, w.services(), func(s *service) bool { return !s.stopped }); s != nil {
		f(s)
	}
}

// changeWorkload lets one thing happen to the jobs or their data.
func (w *world) changeWorkload() {
	switch w.rng.IntN(40) {
	case 0, 1, 2:
		if len(w.services()) < 5 {
			w.submit()
		}
	case 3:
		w.toService(func(s *service) {
			w.update(s, []fate{crashes, languishes}[w.rng.IntN(2)], []string{drain.DeploymentRunning, "paused"}[w.rng.IntN(2)])
		})
	case 4, 5:
		w.toService(func(s *service) { w.update(s, thrives, drain.DeploymentRunning) })
	case 6:
		w.toService(func(s *service) {
			if slot := s.slots[0]; slices.Contains(s.wanted(), slot.current) {
				w.crash(slot)
				s.changed, s.upset = time.Now(), time.Now()
			}
		})
	case 7:
		w.toService([]func(*service){w.stopService, w.purgeService}[w.rng.IntN(2)])
	case 8:
		w.toNode("creates a volume on", func(n *node) bool { return n.reachable() && n.Alive() && n.volumeMade.IsZero() }, func(n *node) {
			n.HostVolumes, n.volumeMade = append(slices.Clip(n.HostVolumes), drain.HostVolume{Name: "scratch", ID: "v-" + n.ID}), time.Now()
		})
	case 9:
		w.toNode("deletes the volume of", func(n *node) bool { return n.reachable() && !n.volumeMade.IsZero() }, (*node).deleteVolume)
	case 10:
		w.image++
		w.workload.badImage = w.image
		w.tell("image%d is published, on which no replica becomes healthy", w.image)
	case 11, 12:
		w.toNode("runs long batch work on", func(n *node) bool { return inService(n) && n.room(time.Now()) > 1 }, func(n *node) {
			w.placeLongBatch(n, time.Now())
		})
	}
}

// placeLongBatch places work that outlasts a drain's deadline.
func (w *world) placeLongBatch(n *node, placed time.Time) {
	w.place(n, &allocation{
		placed: placed, ends: w.clock.Add(w.seconds(300, 3000)), stopTime: time.Second,
		Allocation: drain.Allocation{Job: drain.JobKey{ID: "batch"}, Batch: true},
	})
}

// inheritBatch makes the long batch work that ran before the plugin did. The plugin picks such nodes last, so some
// histories have it on nearly all.
func (w *world) inheritBatch() {
	share := []float64{0, 0.2, 0.9}[w.rng.IntN(3)]
	for _, n := range w.nodes {
		if n.room(time.Now()) > 1 && w.chance(share) {
			w.placeLongBatch(n, n.joined)
		}
	}
}

func (n *node) deleteVolume() {
	n.HostVolumes = slices.DeleteFunc(slices.Clone(n.HostVolumes), func(v drain.HostVolume) bool { return v.ID != "" })
	n.volumeMade = time.Time{}
}

// endWorkload is people giving up all that keeps a server. Data on a dead one they give up by deleting it.
func (a *agent) endWorkload() {
	w := a.world
	for _, m := range w.machines {
		if m.ours() && m.node != nil && !m.running() && (m.node.diedWithData || m.Marks.DownData || a.active.sawData[m.node]) {
			w.tell("a person deletes %s with its data", m.ID)
			w.seen["dead server with data"]++
			m.gone = true
		}
	}
	for _, s := range slices.Clone(w.services()) {
		w.purgeService(s)
	}
	for _, n := range w.nodes {
		n.deleteVolume()
	}
}

func (w *world) writers() (writers []drain.Writer) {
	for _, s := range w.services() {
		if !s.writes {
			continue
		}
		writer := drain.Writer{Job: s.key, Source: staticVolume}
		for n := range s.wrote {
			writer.NodeIDs = append(writer.NodeIDs, n.ID)
		}
		writers = append(writers, writer)
	}
	return writers
}
