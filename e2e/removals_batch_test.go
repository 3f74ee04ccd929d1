//go:build removals

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/examples"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// followPercentage uses the Nomad APM as it comes, which fails for as long as any node drains.
func (s *site) followPercentage() {
	s.Helper()
	policy := harness.ParsePolicy(examples.Read("percentage/workers.hcl")).Max(3).
		Unset("node_filter_ignore_drain", "security_groups", "intro_token").Set(s.cloud.Policy())
	options := example(s.cloud, policy)
	options.Config = harness.ParseAgentConfig(examples.Read("percentage/agent.hcl")).Target(s.cloud.Driver, s.cloud.AgentConfig())
	s.start(options)
}

func (s *site) cordoned(waiting server) error {
	if !s.exists(waiting) {
		return fmt.Errorf("%s is gone", waiting.Name)
	}
	node := s.node(waiting)
	if node.Drain || node.DrainStrategy != nil || node.SchedulingEligibility != api.NodeSchedulingIneligible ||
		node.LastDrain == nil || node.LastDrain.Meta["autoscaler.cordoned"] == "" {
		return fmt.Errorf("%s is %s, and its last drain is %+v", waiting.Name, node.SchedulingEligibility, node.LastDrain)
	}
	return nil
}

// awaitCordon returns the one of the two that is cordoned first.
func (s *site) awaitCordon(a, b server) (waiting, other server) {
	s.Helper()
	s.await("a node is cordoned", func() error {
		errA, errB := s.cordoned(a), s.cordoned(b)
		switch {
		case errA == nil:
			waiting, other = a, b
		case errB == nil:
			waiting, other = b, a
		default:
			return errors.Join(errA, errB)
		}
		return nil
	})
	return waiting, other
}

// wantFinished fails if Nomad has killed any of the batch work. It calls such an allocation complete too.
func (s *site) wantFinished(w work) {
	s.Helper()
	allocations, _, err := s.nomad.API().Jobs().Allocations(w.name, false, nil)
	s.must(err)
	if len(allocations) != w.count {
		s.Fatalf("%s has %d allocations, want %d", w.name, len(allocations), w.count)
	}
	for _, a := range allocations {
		for _, event := range a.TaskStates["main"].Events {
			if event.Type == api.TaskKilling {
				s.Errorf("%s was killed", a.Name)
			}
		}
	}
}

func TestRemovalThatWaitsForBatchWorkLetsThePoolGrow(t *testing.T) {
	s := newSite(t, harness.OpenStack, nomadtest.Options{})
	pool := s.grow(2)
	report, finish := s.batch("report", 2)
	s.place(report, pool...)
	reportRuns := s.untouched(report, 2)

	s.followPercentage()
	s.awaitCordon(pool[0], pool[1])
	burst := work{name: "burst", count: 1, memory: 900, group: quickMoves}
	s.submit(burst)
	s.awaitPlaced(burst, s.cloud, 2)
	s.wantCreates(2)

	s.stopJob(burst)
	waiting, _ := s.awaitCordon(pool[0], pool[1])
	s.followPercentage()
	s.awaitEvaluations()
	s.must(s.cordoned(waiting))
	burst.count = 2
	s.submit(burst)
	s.awaitPlaced(burst, s.cloud, 3)
	s.wantCreates(3)

	s.stopJob(burst)
	waiting, _ = s.awaitCordon(pool[0], pool[1])
	s.awaitSays("status", 0, waiting.Name, `report\.main`)
	s.followPercentage()
	s.awaitEvaluations()
	reportRuns()
	finish()
	s.awaitGone(waiting)
	s.awaitSize(1)
	s.wantFinished(report)
}

func TestRemovalThatWaitsForBatchWorkCanBeVetoed(t *testing.T) {
	s := newSite(t, harness.OpenStack, nomadtest.Options{})
	pool := s.grow(2)
	report, finish := s.batch("report", 2)
	s.place(report, pool...)
	s.followPercentage()

	first, second := s.awaitCordon(pool[0], pool[1])
	s.operator("node", "eligibility", "-enable", first.nodeID)
	s.await("the other node is cordoned instead", func() error { return s.cordoned(second) })
	s.operator("node", "drain", "-disable", "-yes", second.nodeID)
	finish()
	s.await("the batch work has ended", func() error { return s.allRunning(work{name: report.name}) })
	s.awaitEvaluations()
	s.must(s.settled(s.cloud, workerClass, 2))
	s.wantCreates(2)
	s.wantFinished(report)
}

// oldUserData gives the node its server's ID, by which the example policy matches the two.
const oldUserData = `#cloud-config
write_files:
  - path: /etc/nomad.d/nomad.hcl
    content: |
      client {
        enabled    = true
        node_class = "worker"
        meta {
          instance_id = "@INSTANCE_ID@"
        }
      }
runcmd:
  - sed -i "s/@INSTANCE_ID@/$(cat /var/lib/cloud/data/instance-id)/" /etc/nomad.d/nomad.hcl
`

// oldServer makes a pool of one, whose server is two days old.
func (s *site) oldServer() server {
	s.Helper()
	s.cloud.AddMachine(cloudtest.Machine{
		Name: "worker-old", Pool: "workers", Created: time.Now().Add(-48 * time.Hour), UserData: []byte(oldUserData),
	})
	s.awaitSize(1)
	return s.grow(1)[0]
}

func TestRemovalForAgeWaitsForBatchWork(t *testing.T) {
	s := newSite(t, harness.Exoscale, nomadtest.Options{})
	old := s.oldServer()
	report, finish := s.batch("report", 1)
	web := work{name: "web", count: 1, group: quickMoves}
	s.place(report, old)
	s.place(web, old)

	s.followDial(1, map[string]string{"max_age": "1d"})
	s.await("the old node is cordoned", func() error { return s.cordoned(old) })
	if moved := s.running(web); len(moved) != 1 || moved[0].NodeID == old.nodeID {
		t.Errorf("the service has not moved to the successor: %+v", moved)
	}
	s.awaitEvaluations()
	finish()
	s.awaitGone(old)
	s.wantFinished(report)
}

// wantEndedForGood wants the work killed no sooner than the deadline, and not run again, as nomadsim has it.
func (s *site) wantEndedForGood(w work, on server, deadline time.Duration) {
	s.Helper()
	allocations, _, err := s.nomad.API().Jobs().Allocations(w.name, false, nil)
	s.must(err)
	if len(allocations) != 1 || allocations[0].NodeID != on.nodeID {
		s.Fatalf("%s has the allocations %+v, want only the one that was stopped", w.name, allocations)
	}
	events := allocations[0].TaskStates["main"].Events
	killed := slices.IndexFunc(events, func(event *api.TaskEvent) bool { return event.Type == api.TaskKilling })
	if killed < 0 {
		s.Fatalf("%s was not killed", w.name)
	}
	began := s.awaitLine(&s.agent.Log, "draining node").Time
	// The line is logged just after the drain begins.
	if waited := time.Unix(0, events[killed].Time).Sub(began); waited < deadline-5*time.Second {
		s.Errorf("%s was killed %s after the drain began, before the deadline of %s", w.name, waited, deadline)
	}
}

func TestRemovalEndsBatchWorkAtTheUsersDeadline(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		count  int
		maxAge string
		retire bool
	}{"scale-in": {count: 0}, "max_age": {count: 1, maxAge: "1d"}, "retire": {count: 1, retire: true}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, harness.OpenStack, nomadtest.Options{})
			s.needNomad("1.11.0")
			old := s.oldServer()
			report, _ := s.batch("report", 1)
			s.place(report, old)
			s.followDial(test.count, map[string]string{"node_drain_deadline": "40s", "max_age": test.maxAge})
			if test.retire {
				s.must(s.command("retire -yes "+old.Name, 0))
			}
			s.awaitGone(old)
			s.wantEndedForGood(report, old, 40*time.Second)
		})
	}
}

func TestRemovalForMoneyWaitsForBatchWorkDespiteADeadline(t *testing.T) {
	s := newSite(t, harness.Exoscale, nomadtest.Options{})
	pool := s.grow(2)
	s.protect(pool[1])
	report, finish := s.batch("report", 1)
	s.place(report, pool[0])
	s.saveMoney(map[string]string{"node_drain_deadline": "1s"})
	s.await("its node is closed", func() error { return s.cordoned(pool[0]) })
	s.awaitSays("status", 0, `closed, and waits for the batch work report\.main`)
	// That is past the deadline, and past the time that the plugin leaves Nomad to act on one.
	s.awaitEvaluations()
	s.awaitEvaluations()
	s.must(s.cordoned(pool[0]))
	finish()
	s.awaitGone(pool[0])
	s.wantFinished(report)
}

func TestRemovalByAPersonWaitsForBatchWork(t *testing.T) {
	s := newSite(t, harness.Exoscale, nomadtest.Options{})
	pool := s.grow(2)
	report, finish := s.batch("report", 2)
	s.place(report, pool...)
	s.must(s.command("retire -yes "+pool[0].Name, 0))
	s.must(s.command("retire -yes -force "+pool[1].Name, 0))
	s.dial.Set(0)
	s.await("both nodes are cordoned", func() error { return errors.Join(s.cordoned(pool[0]), s.cordoned(pool[1])) })
	finish()
	s.awaitGone(pool...)
	s.wantFinished(report)
}

// The last release knows no cordon, and takes it for a person's veto. The node stays closed until someone opens it.
func TestRemovalThatWaitsForBatchWorkIsRolledBack(t *testing.T) {
	release, _ := bothBuilds(t)
	s := newSite(t, harness.OpenStack, nomadtest.Options{})
	pool := s.grow(2)
	report, finish := s.batch("report", 2)
	s.place(report, pool...)
	s.dial.Set(1)
	waiting, other := s.awaitCordon(pool[0], pool[1])

	options := example(s.cloud, s.cloud.ExamplePolicy().FollowDial())
	options.PluginDir = release.plugins
	s.start(options)
	s.awaitLine(&s.agent.Log, "keeping server", waiting.Name, "someone cancelled its drain")
	finish()
	s.await("the batch work has ended", func() error { return s.allRunning(work{name: report.name}) })
	s.awaitEvaluations()
	s.wantFinished(report)
	s.must(s.cordoned(waiting))
	s.wantNeverDrained(other)

	s.operator("node", "eligibility", "-enable", waiting.nodeID)
	s.awaitSize(1)
}
