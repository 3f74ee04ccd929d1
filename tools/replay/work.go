package main

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
)

// workload submits a trace's jobs, and notes what becomes of their allocations.
type workload struct {
	nomad  *nomadsim.Sim
	origin time.Time

	mu sync.Mutex
	// unstarted counts the allocations that have not been placed yet, submitted or not.
	unstarted int
	rows      map[string]row // by job ID
	started   map[string]bool
	waits     []time.Duration
	moved     int
}

func startWorkload(nomad *nomadsim.Sim, rows []row, origin time.Time) *workload {
	w := &workload{nomad: nomad, origin: origin, rows: map[string]row{}, started: map[string]bool{}}
	jobID := func(i int) string { return fmt.Sprint("job-", i+1) }
	for i, r := range rows {
		w.rows[jobID(i)] = r
		w.unstarted += r.count
	}
	nomad.OnPlacement(w.placed)
	go func() {
		for i, r := range rows {
			time.Sleep(time.Until(origin.Add(r.start)))
			// A service that is moved goes on, where batch work that is cut short begins again.
			var runsFor time.Duration
			if r.kind == nomadsim.Batch {
				runsFor = max(r.duration, time.Millisecond)
			}
			resources := drain.Resources{CPU: r.size.cpuMHz, MemoryMB: r.size.memoryMB}
			nomad.Submit(nomadsim.JobSpec{ID: jobID(i), Type: r.kind, Resources: resources}, r.count, runsFor)
		}
	}()
	return w
}

func (w *workload) placed(job drain.JobKey, name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.started[name] {
		w.moved++
		return
	}
	r := w.rows[job.ID]
	w.started[name], w.waits = true, append(w.waits, time.Since(w.origin)-r.start)
	w.unstarted--
	if r.kind == nomadsim.Service {
		time.AfterFunc(r.duration, func() { w.nomad.ScaleDown(job, name) })
	}
}

func (w *workload) allStarted() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.unstarted == 0
}

// outcome returns the waits, the shortest first, and the number of placements after an allocation's first.
func (w *workload) outcome() (waits []time.Duration, moved int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Sorted(slices.Values(w.waits)), w.moved
}
