package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/rig"
)

var apart = []drain.Constraint{{Operator: "distinct_hosts", Value: "true"}}

func TestStatusGivesTheWorstRatingAndAllThatKeepsAServer(t *testing.T) {
	byDemand(t, func(t *testing.T, w *world) {
		_, a := w.joined("a", "solo")
		_, b := w.joined("b")
		w.runOn(nomadsim.JobSpec{ID: "web", Constraints: apart}, a, b)
		w.wantKept(keys{"a": "outage make room for it on another node; besides, group main of job solo would be down", "b": "outage distinct_hosts"})
		w.addRoom()
		w.wantKept(keys{"a": "interruption job solo would be down"})
		w.policy["may_interrupt"] = "true"
		w.wantKept(nil)

		w.nomad.AddHostVolume(a, "one")
		w.runOn(nomadsim.JobSpec{ID: "report", Type: nomadsim.Batch}, a)
		w.wantKept(keys{"a": "data disposable_volumes; besides, it runs the batch work report"})
	})
}

func TestStatusNamesTheJobBehindARatingThatKeepsNothing(t *testing.T) {
	byDemand(t, func(t *testing.T, w *world) {
		_, a := w.joined("a")
		_, b := w.joined("b")
		w.runOn(nomadsim.JobSpec{ID: "web"}, a, b)
		w.runOn(nomadsim.JobSpec{ID: "cache", Meta: keys{drain.MetaMayInterrupt: "true"}}, a)
		w.wantKept(keys{"a": "interruption rated interruption since group main of job cache", "b": "safe-move runs on at least three nodes"})
	})
}

func TestAdviceForAGroupOnFewNodesFreesItsServer(t *testing.T) {
	byDemand(t, func(t *testing.T, w *world) {
		_, a := w.joined("a")
		_, b := w.joined("b")
		_, c := w.joined("c")
		w.runOn(nomadsim.JobSpec{ID: "three"}, a, b, c)
		w.runOn(nomadsim.JobSpec{ID: "two", Constraints: apart}, a, b)
		w.wantKept(nil)
		w.runOn(nomadsim.JobSpec{ID: "one"}, a)
		w.wantKept(keys{"a": "interruption or run that group on at least three nodes"})
	})
}

func TestForceNamesNoJobThatFits(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		_, a := w.joined("a", "db")
		_, b := w.joined("b")
		w.runOn(nomadsim.JobSpec{ID: "web", Constraints: apart}, a, b)
		w.runOn(nomadsim.JobSpec{ID: "zoo"}, a)
		got := decode[outcome](t, w.act("", "retire", "a", "-force", "-yes", "-json")).Requests[0].Loses
		if len(got) != 1 || !strings.HasPrefix(got[0], "job web may stay short of replicas, as allocation web") {
			t.Errorf("the losses are %q", got)
		}
	})
}

func TestForceNamesEachJobThatMayLoseTheLastRoom(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		_, a := w.joined("a")
		w.joined("b")
		w.runOn(nomadsim.JobSpec{ID: "left", StaticPorts: []int{80}}, a)
		_, c := w.joined("c")
		w.runOn(nomadsim.JobSpec{ID: "right", StaticPorts: []int{80}}, c)
		w.act("n\n", "retire", "a", "c", "-force").want(t, exitFailed, "a job left may stay down", "c job right may stay down")
	})
}

func TestForceOnARequestThatWaitsBeginsAtOnceAndSaysHowItEnds(t *testing.T) {
	for _, command := range []string{"retire a b", "empty -pool workers"} {
		t.Run(command, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, w *world) {
				w.keepRecords()
				_, a := w.joined("a")
				_, b := w.joined("b")
				w.runOn(nomadsim.JobSpec{ID: "web", Constraints: apart}, a, b)
				w.startPlugin()
				args := strings.Fields(command + " -yes -timeout 17s")
				w.act("", args[0], args[1:]...).want(t, exitWaiting, "it has to wait")
				got := w.act("", args[0], append(args[1:], "-force")...).want(t, exitWaiting, "are stopped after a minute")
				if !strings.Contains(got.stdout, "its node is draining") && !strings.Contains(got.stdout, "it is gone") {
					t.Errorf("no drain has begun:\n%s", got.stdout)
				}
			})
		})
	}
}

func TestStatusGivesTheReasonOfARequestThatWaitsOnce(t *testing.T) {
	for _, command := range []string{"retire", "replace"} {
		t.Run(command, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, w *world) {
				w.keepRecords()
				w.withVolumes("a", "pg")
				w.startPlugin()
				w.act("", command, "a", "-yes").want(t, exitOK)
				w.afterPlugin(2*time.Minute + time.Second)
				got := w.run("status", "-strict").want(t, exitFailed, "stuck "+command+", since", "a cannot go; see", "a "+command+" waiting", "-force accepts the loss")
				if strings.Count(got.stdout, "host volume pg") != 1 || strings.Contains(got.stdout, "To replace") {
					t.Errorf("status says:\n%s", got.stdout)
				}
				w.run("status", "-json").want(t, exitOK, `"what": "replace"`)
			})
		})
	}
}

func TestStatusSaysThatAChangeEndsAHalt(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.keepRecords()
		w.policy["replace_on_drift"], w.policy["join_timeout"] = "true", "1m"
		w.joined("a")
		w.GuestsAre(func(_ cloudtest.Machine, g *rig.Guest) { g.Never, g.Class = true, "other" })
		w.cloud.PublishImage()
		w.startPlugin()
		w.afterPlugin(15*time.Minute + time.Second)
		w.run("status").want(t, exitOK, "stuck roll", "backs off until", "or when the policy, the template or the image changes")
		w.template += "mended: true\n"
		if got := w.run("status").want(t, exitOK, "stuck roll", "has changed since", "launch:"); strings.Contains(got.stdout, "backs off") {
			t.Errorf("status says:\n%s", got.stdout)
		}
	})
}
