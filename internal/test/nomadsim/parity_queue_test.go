package nomadsim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

func (w simWorld) submitBatch(id string, count, memoryMB int) {
	w.Submit(nomadsim.JobSpec{ID: id, Type: nomadsim.Batch, Resources: drain.Resources{MemoryMB: int64(memoryMB)}, Spread: "${node.datacenter}"}, count, 3*time.Second)
}

func (w realWorld) submitBatch(id string, count, memoryMB int) {
	w.submit(fmt.Sprintf(`job %q {
  type = "batch"
  spread { attribute = "${node.datacenter}" }
  group "main" {
    count = %d
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sleep"
        args    = ["3"]
      }
      resources { memory = %d }
    }
  }
}`, id, count, memoryMB))
}

// TestQueueParity has three allocations take turns on a node that holds two, under the least ACL policy.
func TestQueueParity(t *testing.T) {
	holdParity(t, nomadtest.Options{ACL: true}, func(s *scenario) {
		ctx, key := s.t.Context(), drain.JobKey{Namespace: "default", ID: "turns"}
		queue := func() drain.Queue {
			q, err := s.client.Blocked(ctx)
			s.must(err)
			return q
		}
		before := queue()
		s.submitBatch(key.ID, 3, nodeRAM/2)
		s.until("one waits", func() bool {
			queued, err := s.client.Queued(ctx, key)
			return err == nil && queued["main"] == 1 && len(queue().Jobs) == 1
		})
		blocked := queue()
		if blocked.Version == before.Version || len(blocked.Jobs) != 1 || blocked.Jobs[0].Key != key || time.Since(blocked.Jobs[0].Since).Abs() > time.Minute {
			s.t.Errorf("the queue was %+v, and is %+v", before, blocked)
		}
		if priority := blocked.Jobs[0].Priority; priority != 50 {
			s.t.Errorf("it waits with priority %d, want Nomad's default", priority)
		}
		job, err := s.client.Job(ctx, key)
		s.must(err)

		s.until("all have ended", func() bool {
			work, err := s.client.Allocations(ctx)
			return err == nil && len(work) == 0 && len(queue().Jobs) == 0
		})
		byNode, latest, err := s.client.BatchPlacements(ctx, 0)
		s.must(err)
		more, _, err := s.client.BatchPlacements(ctx, latest)
		s.must(err)
		if placed := byNode[s.nodeID]; len(placed) != 3 || placed[0].Job != key || placed[0].Resources.MemoryMB == 0 || len(more) > 0 {
			s.t.Errorf("the placements are %v, and then %v", byNode, more)
		}
		s.values = append(s.values, job)
	})
}

// TestBlockedEvaluationShowsEachPlacement holds what lets a count of waiting allocations be kept from one read to the next.
func TestBlockedEvaluationShowsEachPlacement(t *testing.T) {
	holdParity(t, nomadtest.Options{ACL: true}, func(s *scenario) {
		key := keyOf("many")
		s.start(nomadsim.JobSpec{ID: key.ID, Type: nomadsim.Batch, Resources: drain.Resources{CPU: 100, MemoryMB: 700}}, 50)
		before := s.awaitQueue(key, func(queued int) bool { return queued == 48 })
		s.addPeer("second", false)
		after := s.awaitQueue(key, func(queued int) bool { return queued < 48 })
		if was, is := before.Jobs[0], after.Jobs[0]; before.Version == after.Version || was.Evaluation == is.Evaluation && was.Revision == is.Revision {
			s.t.Errorf("the queue was %+v, and is %+v", before, after)
		}
		s.t.Logf("the queue was %+v, and is %+v", before, after)
	})
}

// awaitQueue returns the queue once one job is in it, and its summary is as wanted.
func (s *scenario) awaitQueue(key drain.JobKey, wanted func(queued int) bool) (queue drain.Queue) {
	s.until("the job waits", func() bool {
		queued, err := s.client.Queued(s.t.Context(), key)
		s.must(err)
		queue, err = s.client.Blocked(s.t.Context())
		s.must(err)
		return wanted(queued[nomadsim.Group]) && len(queue.Jobs) == 1
	})
	return queue
}

func (s *scenario) until(what string, holds func() bool) {
	s.t.Helper()
	for began := time.Now(); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			s.t.Fatalf("still waiting until %s", what)
		}
	}
}
