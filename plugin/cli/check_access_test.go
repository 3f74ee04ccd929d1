package cli

import (
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
)

func TestLackOfListJobsIsAWarningOnlyWhereItKeepsAServer(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.nomad.SetToken(nomadsim.Token{NoListJobs: true})
		w.joined("a", "api")
		w.run("check", "-strict").want(t, exitOK, "note nomad without list-jobs")

		machine := w.server("b", 0)
		w.nomad.AddNode(nomadsim.NodeSpec{
			Name: machine.Hostname, Class: "worker", Address: machine.Address.String(), HostVolumes: []drain.HostVolume{{Name: "pg"}},
		})
		w.run("check", "-strict").want(t, exitFailed, "warning nomad only -force removes b, since without list-jobs", "0 errors, 1 warning")
		w.policy["disposable_volumes"] = "pg"
		w.run("check", "-strict").want(t, exitOK)
	})
}

func TestLackOfHostVolumeReadIsAWarningOnlyWhereThereAreSuchVolumes(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.nomad.SetToken(nomadsim.Token{NoListJobs: true, NoHostVolumeRead: true})
		w.joined("a", "api")
		w.run("check", "-strict").want(t, exitOK, "note nomad without host-volume-read")
		w.nomad.AddHostVolume(w.addRoom(), "pg")
		w.run("check", "-strict").want(t, exitFailed, "warning nomad without host-volume-read", "those on elsewhere", "0 errors, 1 warning")
	})
}

func TestCheckSaysThatAnUnreadRecordStopsRemovals(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.keepRecords()
		w.nomad.SetToken(nomadsim.Token{NoVariables: true})
		w.run("check").want(t, exitFailed, "error record the plugin removes no server while it cannot read")
	})
}

func TestDrainDeadlineIsRemarkedOnAndPassesAStrictCheck(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.policy["node_drain_deadline"] = "15m"
		w.run("check", "-offline", "-strict").want(t, exitOK, "note keys node_drain_deadline is 15m0s, so batch work")
	})
}

func TestRepairNeedsSpareQuotaOnlyIfThePolicyAsksForIt(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.cloud.SetQuota(w.cloud.Quotas()[0], w.max)
		w.run("check", "-strict").want(t, exitOK, "ok quota")
		w.policy["auto_repair"] = "true"
		w.run("check", "-strict").want(t, exitFailed, "no room for a successor")
	})
}
