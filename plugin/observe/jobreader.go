package observe

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

// cachedJob is what has been read of one job.
type cachedJob struct {
	// job is nil for one that is gone. Its read began at read, while evaluation was the one that it was blocked in.
	job        *drain.Job
	read       time.Time
	evaluation string
	queued     queuedCounts
}

func (c cachedJob) readable() bool { return c.job != nil && c.job.Unreadable == "" }

func (c cachedJob) unreadable() bool { return c.job != nil && c.job.Unreadable != "" }

// queuedCounts is how many of each group waited, with when that was read, and how the job and the queue stood before.
type queuedCounts struct {
	byGroup map[string]int
	read    time.Time
	blocked drain.BlockedJob
	version string
}

// jobRead is one job to read: its spec if spec is true, and what waits of it if it is blocked.
type jobRead struct {
	key     drain.JobKey
	spec    bool
	blocked *drain.BlockedJob
	version string
}

// jobReader reads jobs in the background, so that thousands of them hold no answer up, and a caller that stops waiting
// loses nothing.
type jobReader struct {
	mu      sync.Mutex
	jobs    map[drain.JobKey]cachedJob
	batch   *batch
	busy    map[drain.JobKey]bool
	workers int
	// failure is one of Nomad or of the token, which no caller has been told of.
	failure error
}

// batch is the reads that one caller has asked for. done is closed once none is left to begin or to end.
type batch struct {
	todo    []jobRead
	running int
	done    chan struct{}
}

func (b *batch) closeIfDone() {
	if len(b.todo) == 0 && b.running == 0 {
		close(b.done)
	}
}

// known returns a copy of all that has been read.
func (r *jobReader) known() map[drain.JobKey]cachedJob {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.jobs)
}

// forgetOthers drops the jobs that are not in use, once they are old.
func (r *jobReader) forgetOthers(used map[drain.JobKey]*drain.Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.jobs, func(key drain.JobKey, cached cachedJob) bool {
		_, inUse := used[key]
		return !inUse && time.Since(cached.read) > jobLife
	})
}

// behind reports whether reads that were asked for earlier have yet to begin.
func (r *jobReader) behind() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.workers > 0 && len(r.batch.todo) > 0
}

// read has these read, in order, in place of those that have yet to begin. It waits for them at most so long,
// and leaves the caller half of its time.
func (r *jobReader) read(ctx context.Context, o *Observer, reads []jobRead, patience time.Duration) error {
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-r.begin(o, reads):
	case <-timer.C:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	failure := r.failure
	r.failure = nil
	return failure
}

func (r *jobReader) begin(o *Observer, reads []jobRead) (done <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.jobs == nil {
		r.jobs, r.busy = map[drain.JobKey]cachedJob{}, map[drain.JobKey]bool{}
	}
	r.batch = &batch{done: make(chan struct{})}
	for _, read := range reads {
		// Or a job whose read hangs would take one more worker at each query.
		if !r.busy[read.key] {
			r.batch.todo = append(r.batch.todo, read)
		}
	}
	r.batch.closeIfDone()
	for range min(len(r.batch.todo), workReaders-r.workers) {
		r.workers++
		o.background.Go(func() { r.work(o) })
	}
	return r.batch.done
}

func (r *jobReader) work(o *Observer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for o.ctx.Err() == nil && len(r.batch.todo) > 0 {
		own, read := r.batch, r.batch.todo[0]
		own.todo, own.running, r.busy[read.key] = own.todo[1:], own.running+1, true
		cached := r.jobs[read.key]
		r.mu.Unlock()
		err := async.Call(func() (err error) {
			cached, err = o.readJob(o.ctx, read, cached)
			return err
		})
		r.mu.Lock()
		delete(r.busy, read.key)
		if err == nil {
			r.jobs[read.key] = cached
		} else if o.ctx.Err() == nil {
			r.failure, own.todo = err, nil
		}
		own.running--
		own.closeIfDone()
	}
	r.workers--
}

// readJob brings what is known of a job up to date. One that fails while Nomad answers about others is Unreadable.
func (o *Observer) readJob(ctx context.Context, read jobRead, cached cachedJob) (cachedJob, error) {
	began := time.Now()
	err := async.Call(func() (err error) {
		if read.blocked != nil {
			cached.evaluation = read.blocked.Evaluation
		}
		if read.spec {
			cached.read = began
			if cached.job, err = o.Nomad.Job(ctx, read.key); err != nil {
				return err
			}
		}
		if read.blocked != nil && soleAllocation(cached.job) == nil {
			cached.queued = queuedCounts{read: began, blocked: *read.blocked, version: read.version}
			cached.queued.byGroup, err = o.Nomad.Queued(ctx, read.key)
		}
		return err
	})
	switch {
	case err == nil:
		return cached, nil
	case errors.Is(err, drain.ErrNotFound):
		return cachedJob{read: began, evaluation: cached.evaluation}, nil
	case o.CanSeeWork(ctx, time.Now()) != nil:
		// That asks for a job too, so it fails if the fault is Nomad's or the token's.
		return cached, err
	}
	return cachedJob{job: &drain.Job{Unreadable: err.Error()}, read: began}, nil
}
