package histories

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// prospect says whether a server of the pools could run a job, and what it takes to know.
type prospect int

const (
	placeable prospect = iota
	// hopeless is plain from the policy and the cloud's sizes.
	hopeless
	// puzzling is hopeless too, but only a node can show it.
	puzzling
	// deceptive has a need that its spec does not show, and that no node meets.
	deceptive
)

const queuedGroup = "main"

// queuedJob is work that goes through the scheduler, and waits if no node takes it.
type queuedJob struct {
	key         drain.JobKey
	prospect    prospect
	size        drain.Resources
	class, team string // empty for any
	distinct    bool
	ports       []int
	// runsFor is 0 for a service.
	runsFor time.Duration
	// count is how many of a service should run, or how many of a batch job were asked for.
	count, waiting   int
	blocked, changed time.Time
	// short is since when too few servers have been on their way for it.
	short      time.Time
	evaluation int
}

// queue is the scheduler of a history that is sized by demand.
type queue struct {
	market
	jobs        []*queuedJob
	evaluations int
	// placements holds each batch allocation there has been.
	placements []placement
	lastBatch  map[*node]time.Time
	// watch runs after each pass.
	watch func()
}

type placement struct {
	nodeID string
	*allocation
}

func (j *queuedJob) spec() *drain.Job {
	group := drain.Group{Count: j.count, Resources: j.size, StaticPorts: j.ports}
	if j.class != "" {
		group.Constraints = append(group.Constraints, drain.Constraint{Attribute: "${node.class}", Operator: "=", Value: j.class})
	}
	if j.team != "" {
		group.Constraints = append(group.Constraints, drain.Constraint{Attribute: "${meta.team}", Operator: "=", Value: j.team})
	}
	if j.distinct {
		group.Constraints = append(group.Constraints, drain.Constraint{Operator: "distinct_hosts", Value: "true"})
	}
	return &drain.Job{Batch: j.runsFor > 0, Datacenters: []string{"*"}, NodePool: "default", Groups: map[string]drain.Group{queuedGroup: group}}
}

func (q *queue) job(key drain.JobKey) *queuedJob {
	if q == nil {
		return nil
	}
	if i := slices.IndexFunc(q.jobs, func(j *queuedJob) bool { return j.key == key }); i >= 0 {
		return q.jobs[i]
	}
	return nil
}

// free counts an allocation until it has ended, as Nomad does.
func (n *node) free() drain.Resources {
	free := n.Capacity
	for _, a := range n.work(false) {
		free.CPU -= a.Resources.CPU
		free.MemoryMB -= a.Resources.MemoryMB
	}
	return free
}

func (j *queuedJob) fits(n *node) bool {
	if !n.offered() || j.prospect == deceptive || j.class != "" && j.class != n.Class || j.team != "" && j.team != n.meta["team"] {
		return false
	}
	bars := func(a *allocation) bool {
		return j.distinct && a.Job == j.key && !a.Stopping || len(j.ports) > 0 && slices.Equal(a.Ports, j.ports)
	}
	free := n.free()
	return free.CPU >= j.size.CPU && free.MemoryMB >= j.size.MemoryMB && !slices.ContainsFunc(n.allocations, bars)
}

func (w *world) running(j *queuedJob) (allocations []*allocation) {
	for _, n := range w.nodes {
		for _, a := range n.allocations {
			if a.Job == j.key && !a.Stopping {
				allocations = append(allocations, a)
			}
		}
	}
	return allocations
}

// schedule gives waiting work to any node that takes it, which packs no better than Nomad does.
func (w *world) schedule() {
	q := w.queue
	if q == nil {
		return
	}
	for _, n := range w.nodes {
		if n.machine.ours() {
			n.Capacity.CPU = int64(1000 * q.sizeOf(n.machine).cores)
			n.Capacity.MemoryMB = n.Capacity.CPU
		}
	}
	for _, j := range q.jobs {
		if j.runsFor == 0 && j.count > 0 {
			j.waiting = j.count - len(w.running(j))
		}
		for j.waiting > 0 {
			n := pick(w, w.nodes, j.fits)
			if n == nil {
				break
			}
			w.start(j, n)
		}
		if j.waiting == 0 {
			j.blocked = time.Time{}
		} else if j.blocked.IsZero() {
			q.evaluations++
			j.blocked, j.evaluation = w.clock, q.evaluations
		}
	}
	q.watch()
}

func (w *world) start(j *queuedJob, n *node) {
	a := &allocation{placed: w.clock, stopTime: w.seconds(1, 10), Allocation: drain.Allocation{Job: j.key, Group: queuedGroup, Ports: j.ports}}
	if j.runsFor > 0 {
		a.Batch, a.ends = true, w.clock.Add(j.runsFor)
		w.queue.placements, w.queue.lastBatch[n] = append(w.queue.placements, placement{n.ID, a}), w.clock
	}
	w.place(n, a)
	a.Resources = j.size
	j.waiting--
	w.tell("Nomad places %s on %s", j.key.ID, n.ID)
	w.stir()
}

// setCount submits a job, scales it or, with 0, stops it.
func (w *world) setCount(j *queuedJob, count int) {
	q := w.queue
	if q.job(j.key) == nil {
		j.key = drain.JobKey{Namespace: "default", ID: fmt.Sprint("job", len(q.jobs))}
		q.jobs = append(q.jobs, j)
	}
	j.changed = time.Now()
	running := w.running(j)
	for _, a := range running[min(count, len(running)):] {
		w.evict(a)
	}
	q.evaluations++
	j.count, j.waiting, j.blocked = count, max(count-len(running), 0), time.Time{}
	w.tell("%s is to run %d of %+v; prospect %d, class %q, team %q, distinct %t, ports %v, for %s",
		j.key.ID, count, j.size, j.prospect, j.class, j.team, j.distinct, j.ports, j.runsFor)
	w.schedule()
}

// Blocked has a version that moves when work is placed or told to stop, but not when it ends.
func (c modelNomad) Blocked(ctx context.Context) (blocked drain.Queue, err error) {
	err = c.call(ctx, "Blocked", false, nil, func() error {
		services := 0
		for _, n := range c.visible() {
			services += len(slices.DeleteFunc(n.work(false), func(a drain.Allocation) bool { return a.Batch || a.Stopping }))
		}
		blocked.Version = fmt.Sprint(c.serial, c.queue.evaluations, services)
		for _, j := range c.queue.jobs {
			if j.waiting > 0 && !c.wrongNomad {
				blocked.Jobs = append(blocked.Jobs, drain.BlockedJob{Key: j.key, Evaluation: fmt.Sprint(j.evaluation), Revision: uint64(j.waiting), Since: j.blocked})
			}
		}
		return nil
	})
	return blocked, err
}

func (c modelNomad) Queued(ctx context.Context, key drain.JobKey) (map[string]int, error) {
	queued := map[string]int{}
	return queued, c.call(ctx, "Queued"+key.ID, false, nil, func() error {
		if waiting := c.queue.job(key).waiting; waiting > 0 {
			queued[queuedGroup] = waiting
		}
		return nil
	})
}

func (c modelNomad) BatchPlacements(ctx context.Context, since uint64) (byNode map[string][]drain.Allocation, latest uint64, err error) {
	err = c.call(ctx, "BatchPlacements", false, nil, func() error {
		byNode, latest = map[string][]drain.Allocation{}, uint64(len(c.queue.placements))
		for _, p := range c.queue.placements[since:] {
			byNode[p.nodeID] = append(byNode[p.nodeID], p.Allocation)
		}
		return nil
	})
	return byNode, latest, err
}

// queuedSpec replaces the spec if the job is one of the queue's.
func (c modelNomad) queuedSpec(key drain.JobKey, spec *drain.Job) error {
	if j := c.queue.job(key); j != nil {
		*spec = *j.spec()
	}
	return nil
}
