package nomadsim_test

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

func TestParityOfANodesEnd(t *testing.T) {
	holdParity(t, nomadtest.Options{ACL: true}, func(s *scenario) {
		s.drainOnShutdown()
		s.lastWork()
		s.collection()
	})
}

func TestParityOfAnAllocationsEnd(t *testing.T) {
	// A frozen client must not go down.
	holdParity(t, nomadtest.Options{ACL: true, HeartbeatGrace: time.Minute}, func(s *scenario) {
		s.poststop()
		s.migratingDisk()
	})
}

// Nomad refuses CSI volumes to raw_exec before it claims them, so a real one shows only a volume without a claim:
// that the least policy can read it, and what the reply is like.
func TestParityOfAVolume(t *testing.T) {
	holdParity(t, nomadtest.Options{ACL: true, HeartbeatGrace: time.Minute}, func(s *scenario) {
		s.endJobWithVolume("backup")
		s.awaitWork("csi")
		if !s.shapes.seen["GET /v1/volume/csi/ID 200 .WriteAllocs"] {
			s.t.Error("the volume's claims were not read")
		}
	})
}

func (s *scenario) drainOnShutdown() {
	ctx := s.t.Context()
	s.must(s.client.Drain(ctx, s.nodeID, claim, drain.Spec{}))
	s.await("ready ineligible complete ours")
	s.shutDown()
	s.await("down ineligible complete on shutdown")
	s.undo("down ineligible complete on shutdown")

	s.reclaimAndUndo("down")
	s.restart()
	if n := s.node(); n.Status != drain.Ready || !n.Eligible || !n.LastDrain.Overridden.IsZero() {
		s.t.Errorf("given back while it was down, the node comes up as %q", s.state())
	}

	s.shutDown()
	s.restart()
	s.await("ready ineligible complete on shutdown")
	s.reclaimAndUndo("ready")
}

func (s *scenario) reclaimAndUndo(status string) {
	s.t.Helper()
	s.must(s.client.Drain(s.t.Context(), s.nodeID, claim, drain.Spec{}))
	s.await(status + " ineligible complete ours")
	s.must(s.client.Undo(s.t.Context(), s.nodeID, claim))
	if got := s.state(); got != status+" eligible canceled undone" && got != status+" eligible complete undone" {
		s.t.Fatalf("after Undo the node is %q", got)
	}
}

func (s *scenario) lastWork() {
	s.run(nomadsim.JobSpec{ID: "done", Type: nomadsim.Batch})
	s.release(s.awaitWork("done")[0])
	s.run(nomadsim.JobSpec{ID: "report", Type: nomadsim.Batch, Meta: map[string]string{drain.MetaProtected: "true"}})
	s.awaitListed(s.client.LastAllocations, "report")
	s.powerOff()
	s.awaitWork("")
	if last := s.awaitListed(s.client.LastAllocations, "report"); !last[0].Protected {
		s.t.Errorf("got %+v, want it protected", last)
	}

	// What was lost in one outage is not the last work of the next.
	s.act("eligibility -disable", s.stateWhenIneligible())
	s.restart()
	s.awaitListed(s.client.LastAllocations, "")
}

func (s *scenario) stateWhenIneligible() string {
	return "down ineligible " + string(s.node().LastDrain.Status) + " undone overridden"
}

func (s *scenario) collection() {
	s.must(s.client.Drain(s.t.Context(), s.nodeID, claim, drain.Spec{}))
	s.await("ready ineligible complete ours")
	s.collectGarbage()
	s.powerOffUntilCollected()
}

func (s *scenario) powerOffUntilCollected() {
	s.powerOff()
	s.await("down ineligible complete ours")
	nomadtest.Eventually(s.t, "the node is collected", func() bool {
		s.collectGarbage()
		return s.state() == "unknown"
	})
}

func (s *scenario) poststop() {
	s.run(nomadsim.JobSpec{ID: "report", Type: nomadsim.Batch, PoststopTakes: nomadsim.Never})
	report := s.awaitWork("report")[0]
	s.drain(drain.Spec{}, "ready ineligible draining ours")
	s.fail(report)
	s.await("ready ineligible complete ours")
	s.awaitWork("report(stopping)")
	s.release(report)
	s.awaitWork("")
	s.must(s.client.Undo(s.t.Context(), s.nodeID, claim))
}

func (s *scenario) migratingDisk() {
	// A real successor takes a moment to start, and ten seconds to be healthy.
	slow := nomadsim.Startup{PendingFor: time.Second, HealthyAfter: 10 * time.Second}
	s.run(nomadsim.JobSpec{ID: "db", Type: nomadsim.Service, DiskCopyTakes: time.Second, Startup: slow})
	thaw := s.addFrozenPeer()
	s.must(s.client.Drain(s.t.Context(), s.nodeID, claim, drain.Spec{Deadline: -1}))
	s.release(s.awaitWork("db(stopping)")[0])
	s.awaitWork("db(its successor is still copying its disk)")
	thaw()
	s.awaitWork("")
	s.must(s.client.Undo(s.t.Context(), s.nodeID, claim))
}
