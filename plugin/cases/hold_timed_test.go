package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
)

// pauseFor writes the record as pause -for does, and returns the end as the log has it.
func (r *rig) pauseFor(d time.Duration) (until string) {
	r.t.Helper()
	end := time.Now().Add(d).UTC().Truncate(time.Second)
	err := r.records().Update(r.t.Context(), poolName, func(stored *record.Record) error {
		stored.Hold = &record.Hold{Kind: record.PausedUntil, By: "ann@desk", At: time.Now(), Until: end}
		return nil
	})
	if err != nil {
		r.t.Fatal(err)
	}
	return "until " + end.Format(time.DateTime) + " UTC"
}

func (r *rig) wantPauseEndedOnce() {
	r.t.Helper()
	stored := r.stored()
	if ends := ofKind(stored.Events(), event.Resumed); stored.Hold != nil || len(ends) != 1 || ends[0].Reason != "expired" {
		r.t.Errorf("the hold is %+v, and its ends are %+v", stored.Hold, ends)
	}
}

func TestTimedPauseEndsByItselfAcrossARestart(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepRecord()
		received := r.receiveWebhooks(nil)
		r.seed(1)
		until := r.pauseFor(2 * time.Minute)
		r.drive(2, time.Minute)
		r.wantLoggedOnce("paused by ann@desk", until)
		r.restart()
		r.drive(2, 50*time.Second)
		r.wantNothingStarted()

		r.drive(2, time.Minute)
		r.wantWorking(2)
		r.wantLoggedOnce("the pause by ann@desk has reached its end")
		r.wantPauseEndedOnce()
		if posted := ofKind(received(), event.Resumed); len(posted) != 1 {
			t.Errorf("posted %+v", posted)
		}
	})
}

func TestTimedPauseThatEndedWhileNoPluginRanHoldsNothing(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepRecord()
		r.seed(1)
		r.pauseFor(-time.Hour)
		r.drive(2, time.Minute)
		r.wantWorking(2)
		r.wantPauseEndedOnce()
	})
}

func TestTimedPauseEndsThoughTheRecordCannotBeWritten(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepRecord()
		r.seed(1)
		r.pauseFor(30 * time.Second)
		r.nomad.Wire().Intercept(always(unavailable, sim.OpPutVariable))
		r.drive(2, 90*time.Second)
		r.wantWorking(2)

		// The write that waits must not end a pause that has come since.
		r.nomad.Wire().Intercept(nil)
		r.wantLogged("cannot write the pool's record")
		until := r.pauseFor(time.Hour)
		time.Sleep(5 * time.Minute)
		r.drive(3, 30*time.Second)
		r.wantWorking(2)
		r.wantLoggedOnce(until)
	})
}

func TestTimedPauseOutlastsItsEndWhileAnExtensionCouldBeUnseen(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepRecord()
		r.seed(1)
		r.pauseFor(time.Minute)
		r.tick(10 * time.Second)
		until := r.pauseFor(3 * time.Minute)
		r.nomad.Wire().Intercept(always(unavailable, sim.OpReadVariable))
		r.drive(2, 2*time.Minute)
		r.nomad.Wire().Intercept(nil)
		r.drive(2, 30*time.Second)
		r.wantNothingStarted()
		r.wantLoggedOnce(until)

		r.drive(2, 90*time.Second)
		r.wantWorking(2)
	})
}
