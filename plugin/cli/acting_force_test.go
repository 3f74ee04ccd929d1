package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestOnlyForceRemovesAServerWithData(t *testing.T) {
	for _, command := range []string{"retire a", "replace a", "empty -pool workers"} {
		t.Run(command, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, w *world) {
				w.keepRecords()
				machine, _ := w.withVolumes("a", "pg", "uploads")
				w.startPlugin()
				act := func(answer, flags string) result {
					args := strings.Fields(command + " " + flags)
					return w.act(answer, args[0], args[1:]...)
				}
				act("", "-yes -timeout 3m").want(t, exitWaiting, "a: it has to wait:", "dynamic host volume pg", "-force accepts the loss")
				w.act("", "status", "-strict").want(t, exitFailed, "dynamic host volume pg")

				act("n\n", "-force").want(t, exitFailed,
					"-force accepts these losses: a it holds the dynamic host volume pg a it holds the dynamic host volume uploads",
					"Work or data on a may be lost for good (it holds the dynamic host volume pg,")
				time.Sleep(time.Minute)
				w.marksOf(machine)

				act("y\n", "-force -timeout 10m").want(t, exitOK, "a: it is gone")
				w.act("", "history").want(t, exitOK, "with -force")
			})
		})
	}
}

func TestForceNamesTheJobsThatHaveNowhereToGo(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.joined("a", "web", "api")
		w.startPlugin()
		got := decode[outcome](t, w.act("", "retire", "a", "-force", "-yes", "-json")).Requests[0]
		if !got.Force || len(got.Loses) != 2 || !strings.HasPrefix(got.Loses[0], "job api may stay down, as allocation api") ||
			!strings.HasPrefix(got.Loses[1], "job web may stay down, as allocation web") {
			t.Errorf("the request is %+v", got)
		}
		w.act("", "retire", "a", "-force", "-yes", "-timeout", "10m").want(t, exitOK, "a: it is gone")
	})
}

func TestForceSaysThatASilentServerMayStillBeAtWork(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		for _, name := range []string{"a", "b"} {
			_, node := w.joined(name)
			w.nomad.Freeze(node)
		}
		time.Sleep(time.Minute)
		w.act("n\n", "retire", "a", "-force").want(t, exitFailed, "any work that it runs unseen", "may be a partition")
	})
}

func TestLaterCommandsWithdrawAForce(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.keepRecords()
		machine, _ := w.joined("a")
		for _, later := range []string{"retire", "replace", "protect"} {
			w.act("", "retire", "a", "-force", "-yes").want(t, exitOK, "Nothing would be lost as things stand")
			w.act("", "status").want(t, exitOK, "a retire -force due")
			w.act("", later, "a", "-yes").want(t, exitOK, "is withdrawn")
			if marks := w.marksOf(machine); marks.Force != "" {
				t.Errorf("after %s the marks are %+v", later, marks)
			}
		}
		for _, later := range []string{"empty", "pause", "resume"} {
			w.act("", "empty", "-pool", "workers", "-force", "-yes", "-json").want(t, exitOK, `"force": true`)
			if hold := decode[outcome](t, w.act("", later, "-pool", "workers", "-yes", "-json")).Hold; hold != nil && hold.Force {
				t.Errorf("after %s the hold is %+v", later, hold)
			}
		}
	})
}

func TestForceLeavesProtectedAndForeignServers(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.keepRecords()
		w.withVolumes("a", "pg")
		kept, _ := w.withVolumes("kept", "pg")
		w.cloud.SetLabel(kept.ID, cloud.ProtectedMark, "true")
		theirs := w.foreign("theirs")
		w.startPlugin()
		w.act("", "retire", "kept", "-force", "-yes").want(t, exitFailed, "run unprotect first")
		w.act("", "empty", "-pool", "workers", "-force", "-yes", "-timeout", "5m").
			want(t, exitWaiting, "a: it is gone", "kept: it has to wait", "leaves foreign servers alone, even with -force: theirs")

		w.act("y\n", "unprotect", "kept").want(t, exitOK, "Work or data on kept may be lost for good")
		w.act("", "empty", "-pool", "workers", "-force", "-yes", "-timeout", "5m").want(t, exitOK, "Done.")
		if marks := w.marksOf(theirs); marks != (cloud.Marks{Cluster: "another"}) {
			t.Errorf("the foreign server has the marks %+v", marks)
		}
	})
}

func TestOnlyRetireWithForceTouchesAForeignServer(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.joined("a")
		w.foreign("theirs")
		for _, command := range []string{"retire", "replace", "replace -force", "protect", "unprotect"} {
			args := strings.Fields(command + " theirs -yes")
			w.act("", args[0], args[1:]...).want(t, exitFailed, "only retire -force touches such a server: it was launched for another cluster")
		}
		w.wantNoWrites()
		w.startPlugin()
		w.act("y\n", "retire", "theirs", "-force", "-timeout", "5m").want(t, exitOK, "can neither see nor drain", "The count stays at 1", "theirs: it is gone")
	})
}

func TestForceOnAForeignServerNeedsTheClustersIdentity(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.joined("a")
		w.cloud.SetLabel(w.server("theirs", 0).ID, "na_node", "11111111-1111-1111-1111-111111111111")
		w.nomad.Wire().Intercept(func(r sim.Request) (fault sim.Fault) {
			if r.Path == "/v1/agent/members" {
				fault.Status = 403
			}
			return fault
		})
		w.act("", "retire", "theirs", "-force", "-yes").want(t, exitFailed, "identity, which the request has to carry, cannot be read")
		w.wantNoWrites()
		w.run("check").want(t, exitOK, "warning nomad the cluster's identity cannot be read")
	})
}

func TestRetireRemovesAServerThatWasSetAside(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.joined("a")
		w.setAside("off")
		w.startPlugin()
		w.act("", "retire", "off", "-yes", "-timeout", "5m").want(t, exitOK, "off: it is gone")
	})
}

func TestRequestForASetAsideServerWithDataSaysThatItNeedsForce(t *testing.T) {
	for _, command := range []string{"retire", "replace"} {
		t.Run(command, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, w *world) {
				w.joined("a")
				w.cloud.SetLabel(w.setAside("off").ID, "na_down_data", "true")
				w.startPlugin()
				w.act("", command, "off", "-yes", "-timeout", "1m").want(t, exitWaiting, "off: it has to wait:", "-force accepts the loss")
				w.act("", command, "off", "-yes", "-force", "-timeout", "5m").want(t, exitOK, "when it went down", "off: it is gone")
			})
		})
	}
}

func TestDrainThatBeganWithForceSaysThatItGoesOnSo(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		_, node := w.withVolumes("a", "pg")
		w.runOn(nomadsim.JobSpec{Type: nomadsim.Batch}, node)
		w.startPlugin()
		w.act("", "retire", "a", "-force", "-yes", "-timeout", "2m").want(t, exitWaiting, "waits for its batch work")
		w.act("", "retire", "a", "-yes").want(t, exitOK, "this drain began with -force, and goes on so unless you protect the server")
	})
}
