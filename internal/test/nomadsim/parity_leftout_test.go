package nomadsim_test

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

func (w simWorld) rescale(id string, _ int) { w.Rescale(keyOf(id)) }

func (w realWorld) rescale(id string, count int) {
	_, _, err := w.cluster.API().Jobs().Scale(id, nomadsim.Group, &count, "", false, nil, nil)
	w.must(err)
}

// TestLeftOutParity has a service outlast its progress_deadline on a full node, which has no room for a system job either.
func TestLeftOutParity(t *testing.T) {
	holdParity(t, nomadtest.Options{ACL: true}, func(s *scenario) {
		ctx, web, logs := s.t.Context(), keyOf("web"), keyOf("logs")
		size := drain.Resources{CPU: 100, MemoryMB: 900}
		var queue drain.Queue
		queued := func(key drain.JobKey) int {
			counts, err := s.client.Queued(ctx, key)
			s.must(err)
			queue, err = s.client.Blocked(ctx)
			s.must(err)
			return counts[nomadsim.Group]
		}
		s.start(nomadsim.JobSpec{ID: web.ID, Resources: size, ProgressDeadline: 8 * time.Second}, 3)
		s.until("one waits", func() bool { return queued(web) == 1 && len(queue.Jobs) == 1 })
		s.start(nomadsim.JobSpec{ID: logs.ID, Type: nomadsim.System, Resources: size}, 1)
		s.until("the system job has no room", func() bool { return queued(logs) == 1 && len(queue.System) == 1 })
		s.values = append(s.values, queue.System[0].Key)

		s.until("Nomad gives up", func() bool { return queued(web) == 0 && len(queue.Jobs) == 0 })
		overdue, err := s.client.OverdueDeployments(ctx)
		s.must(err)
		job, err := s.client.Job(ctx, web)
		s.must(err)
		if len(overdue) != 1 || overdue[0].Deployment != job.Deployment(web) || overdue[0].Unplaced[nomadsim.Group] != 1 {
			s.t.Fatalf("overdue: %+v", overdue)
		}

		s.rescale(web.ID, 3)
		s.until("it waits again", func() bool { return queued(web) == 1 && len(queue.Jobs) == 1 })
		job, err = s.client.Job(ctx, web)
		s.must(err)
		s.values = append(s.values, job.Version)

		s.stop(web.ID, false)
		s.until("the system job is placed", func() bool { return queued(logs) == 0 && len(queue.System) == 0 })
	})
}
