//go:build removals

package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

func TestRemovalGivesTheNodeBackIfReplacementsFail(t *testing.T) {
	t.Parallel()
	// Such a task is started again and again, and never lasts for min_healthy_time.
	const flapping = quickUpdate + `migrate {
  min_healthy_time = "20s"
  healthy_deadline = "60s"
}
restart {
  attempts = 100
  interval = "1h"
  delay    = "1s"
}`
	deadline := map[string]string{"node_drain_deadline": "10s"}
	for failure, web := range map[string]work{
		"cannot start":  {group: quickMoves + noRestarts, script: "exit 1"},
		"never healthy": {group: flapping, script: "exec /bin/sleep 5"},
	} {
		for motive, shrink := range map[string]func(*site){
			"money":  func(s *site) { s.saveMoney(deadline) },
			"policy": func(s *site) { s.followDial(1, deadline) },
		} {
			t.Run(failure+" for "+motive, func(t *testing.T) {
				s := newSite(t, harness.OpenStack, nomadtest.Options{})
				pool := s.grow(2)
				s.protect(pool[1])
				broken, breakStarts := s.signal()
				web := work{name: "web", count: 3, group: web.group, script: "test -e " + broken + " && " + web.script + "; " + sleep}
				s.place(web, pool[0])
				twoServe := s.untouched(web, 2)
				breakStarts()

				shrink(s)
				s.awaitGivenBack(pool[0])
				s.awaitEvaluations()
				twoServe()
				s.wantLines(s.agent, 1, "draining node")
			})
		}
	}
}

func TestRemovalStopsNoReplicaAtADeadlineWhileThePluginIsDead(t *testing.T) {
	const deadline = 30 * time.Second
	s := newSite(t, harness.Exoscale, nomadtest.Options{})
	pool := s.grow(2)
	s.protect(pool[1])
	// The first replacement is on trial for longer than the test lasts.
	web := work{name: "web", count: 3, group: quickUpdate + "migrate {\nmin_healthy_time = \"20m\"\nhealthy_deadline = \"30m\"\n}"}
	s.place(web, pool[0])
	twoServe := s.untouched(web, 2)

	s.followDial(1, map[string]string{"node_drain_deadline": deadline.String()})
	s.awaitDrain()
	s.agent.Close()
	time.Sleep(deadline + 15*time.Second)
	if drain := s.node(pool[0]).DrainStrategy; drain == nil || !drain.ForceDeadline.IsZero() {
		t.Errorf("the drain is %+v, want one that goes on with no deadline", drain)
	}
	twoServe()
}

// The new node's client is frozen, so the copy takes as long as the test likes.
func TestRemovalWaitsPastADeadlineForADiskToBeCopied(t *testing.T) {
	s := newSite(t, harness.OpenStack, nomadtest.Options{HeartbeatGrace: 10 * time.Minute})
	old := s.grow(1)[0]
	s.must(s.nomad.Submit(s.Context(), migratingJob))
	first := s.runningAllocation("")
	s.writerOf(first)
	target := s.nomad.NewClient(t, nomadtest.ClientOptions{Name: "elsewhere", Class: "other"})
	s.must(target.Freeze())

	s.followDial(0, map[string]string{"node_drain_deadline": "5s"})
	s.await("the drain is complete", func() error {
		if last := s.node(old).LastDrain; last == nil || last.Status != api.DrainStatusComplete {
			return fmt.Errorf("it is %+v", last)
		}
		return nil
	})
	time.Sleep(time.Minute)
	if !s.exists(old) {
		t.Fatalf("%s was deleted before its disk was copied", old.Name)
	}

	s.must(target.Thaw())
	s.awaitGone(old)
	if writer := s.writerOf(s.runningAllocation(first.ID)); writer != first.ID {
		t.Errorf("the successor's data was written by %s, want %s", writer, first.ID)
	}
}

// rollOut publishes an image, whose nodes have this meta.image.
func (s *site) rollOut(image string) {
	s.Helper()
	s.guests.SetImage(harness.Image{Meta: map[string]string{"image": image}})
	s.cloud.PublishImage()
	s.must(s.agent.Signal(syscall.SIGHUP)) // or the plugin would look the name up again only in five minutes
}

func TestRemovalForDriftHaltsAtAnImageWhoseTasksExit(t *testing.T) {
	t.Parallel()
	for _, cloudName := range []string{harness.OpenStack, harness.Exoscale} {
		t.Run(cloudName, func(t *testing.T) {
			s := newSite(t, cloudName, nomadtest.Options{})
			s.guests.SetImage(harness.Image{Meta: map[string]string{"image": "first"}})
			s.followDial(3, map[string]string{"replace_on_drift": "true"})
			s.awaitSize(3)
			old := s.servers()
			web := work{
				name: "web", count: 3, script: `test ${meta.image} = broken && exit 1; ` + sleep,
				group: quickMoves + noRestarts + oneOnEach + "reschedule {\ndelay = \"5s\"\ndelay_function = \"constant\"\nunlimited = true\n}",
			}
			s.place(web, old...)
			twoServe := s.untouched(web, 2)

			s.rollOut("broken")
			s.awaitSays("status -strict", 1, "halted")
			s.awaitPlaced(web, s.cloud, 3)
			s.awaitEvaluations()
			twoServe()
			s.wantCreates(4)
			for _, kept := range old {
				if !s.exists(kept) {
					t.Fatalf("%s was deleted", kept.Name)
				}
			}

			s.rollOut("mended")
			s.awaitGone(old...)
			s.awaitPlaced(web, s.cloud, 3)
			s.wantCreates(7)
			s.awaitSays("status -strict", 0)
		})
	}
}

// The job's name ends like one of Nomad's routes.
func TestRemovalForMoneyMovesAServiceAndKeepsItSpread(t *testing.T) {
	s := newSite(t, harness.Exoscale, nomadtest.Options{})
	pool := s.grow(3)
	web := work{name: "team/deployments", count: 3, group: quickMoves}
	s.submit(web)
	s.awaitPlaced(web, s.cloud, 3)
	if got := s.nodesOf(web); got != len(pool) {
		t.Fatalf("it begins on %d nodes", got)
	}
	twoServe := s.untouched(web, 2)

	s.saveMoney(nil)
	s.awaitPlaced(web, s.cloud, 2)
	s.awaitSays("status -strict", 0, "could end up on one node")
	s.wantNeverDrained(s.servers()...)
	twoServe()

	web.count, web.memory = 3, 600
	s.submit(web)
	s.awaitPlaced(web, s.cloud, 3)
}

func (s *site) nodesOf(w work) int {
	nodes := map[string]bool{}
	for _, a := range s.running(w) {
		nodes[a.NodeID] = true
	}
	return len(nodes)
}

func TestRemovalInterruptsAServiceOfOne(t *testing.T) {
	s := newSite(t, harness.OpenStack, nomadtest.Options{})
	pool := s.grow(4)
	s.protect(pool[0])
	consenting, silent := pool[1], pool[2:]
	s.place(work{name: "cache", count: 1, group: quickMoves, job: mayInterrupt}, consenting)
	for i, on := range silent {
		s.place(work{name: fmt.Sprint("db", i), count: 1, group: quickMoves}, on)
	}

	t.Log("saving money needs consent")
	s.saveMoney(nil)
	s.awaitGone(consenting)
	s.awaitSays("status -strict", 0, `db0\S* would be down`, `db1\S* would be down`, "may_interrupt")
	s.wantNeverDrained(silent...)

	t.Log("the policy needs none, but takes a better candidate first")
	s.followDial(4, nil)
	s.awaitSize(4)
	s.scaleTo(s.cloud, 3)
	s.wantNeverDrained(silent...)
	s.scaleTo(s.cloud, 2)

	t.Log("the policy can consent for all jobs")
	s.saveMoney(map[string]string{"may_interrupt": "true"})
	s.awaitGone(silent...)
	for _, name := range []string{"cache", "db0", "db1"} {
		s.awaitPlaced(work{name: name, count: 1}, s.cloud, 1)
	}
}

func TestRemovalUnderThePercentageCheckKeepsDistinctHosts(t *testing.T) {
	s := newSite(t, harness.OpenStack, nomadtest.Options{})
	pool := s.grow(2)
	balancer := work{name: "balancer", count: 2, group: quickMoves + oneOnEach}
	s.place(balancer, pool...)
	s.followPercentage()
	s.awaitLine(&s.agent.Log, "distinct_hosts")
	s.awaitSays("status -strict", 1, "distinct_hosts")
	s.wantNeverDrained(pool...)
}

func TestRemovalKeepsOneReplicaInEachZone(t *testing.T) {
	s := newSite(t, harness.OpenStack, nomadtest.Options{})
	s.followDial(3, map[string]string{"replace_on_drift": "true"})
	s.awaitSize(3)
	old := s.servers()
	quorum := work{name: "quorum", count: 3, group: quickMoves + "constraint { distinct_property = \"${meta.zone}\" }"}
	s.place(quorum, old...)

	s.rollOut("second")
	s.awaitGone(old...)
	s.awaitPlaced(quorum, s.cloud, 3)
	s.wantCreates(6)
	if !slices.Equal(harness.ZoneSizes(s.cloud), []int{1, 1, 1}) {
		t.Errorf("the zones hold %v", harness.ZoneSizes(s.cloud))
	}

	last := s.servers()[0]
	s.requestWaits("retire", last, "quorum")
	s.wantNeverDrained(s.servers()...)
	s.wantCreates(6)
}
