package nomadsim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

var (
	patient = nomadtest.Options{ACL: true, HeartbeatGrace: time.Minute}
	onPeer  = []drain.Constraint{{Attribute: "${node.unique.name}", Operator: "=", Value: "peer"}}
)

func smallJob(id string, migrate nomadsim.Migrate) nomadsim.JobSpec {
	return nomadsim.JobSpec{ID: id, Migrate: &migrate, Resources: drain.Resources{CPU: 20, MemoryMB: 20}}
}

func needsNomad(t *testing.T, oldest string) {
	if testing.Short() {
		return
	}
	if has, err := nomadtest.AtLeast(t.Context(), oldest); err == nil && !has {
		t.Skip("needs Nomad " + oldest)
	}
}

// TestParityOfMigration drains one node of services that differ in their migrate blocks and deployments.
func TestParityOfMigration(t *testing.T) {
	// Before that, the drainer counts an allocation that it has just marked as healthy, and so may exceed max_parallel.
	needsNomad(t, "1.10.3")
	holdParity(t, patient, func(s *scenario) {
		single := smallJob("single", nomadsim.Migrate{MaxParallel: 1})
		single.StopTakes = 2 * time.Second
		pairs := smallJob("pairs", nomadsim.Migrate{MaxParallel: 2, MinHealthyTime: 3 * time.Second})
		fixed := smallJob("fixed", nomadsim.Migrate{})
		broken := smallJob("broken", nomadsim.Migrate{MaxParallel: 1, HealthyDeadline: 3 * time.Second})
		broken.StopTakes = 2 * time.Second
		canaried := smallJob("canaried", nomadsim.Migrate{MaxParallel: 1})
		s.startHealthy(single, 1)
		s.startHealthy(fixed, 1)
		s.startHealthy(broken, 2)
		s.startHealthy(canaried, 1)
		s.startHealthy(pairs, 3)
		s.awaitDeployments("")
		broken.Constraints, broken.Startup.HealthyAfter = onPeer, nomadsim.Never
		s.deploy(broken, 2, nomadsim.DeploymentFailed)
		canaried.Constraints, canaried.Canaries = onPeer, 1
		s.deploy(canaried, 1, nomadsim.DeploymentRunning)
		s.addPeer("peer", false)
		s.awaitJob("canaried", "v0 parity running healthy", "v1 peer running healthy canary")
		s.awaitDeployments("broken v1 failed, canaried v1 running")
		s.drain(drain.Spec{}, "ready ineligible draining ours")

		const left, arrived = "v0 parity complete healthy stop migrate", "v0 peer running healthy"
		moved := s.awaitJob("single", left, arrived)
		if ended, setUp := moved[0].TaskStates["main"].FinishedAt, eventTime(moved[1], api.TaskSetup); moved[0].Name != moved[1].Name ||
			!time.Unix(0, moved[1].CreateTime).Before(ended) || setUp.Before(ended) {
			s.t.Errorf("%s ended at %v, and %s was set up at %v", moved[0].Name, ended, moved[1].Name, setUp)
		}
		s.wantFirstWave(s.awaitJob("pairs", left, left, left, arrived, arrived, arrived)[3:], 2)

		// The failed version replaces both, one after the other's bad verdict. Its clock starts when the task is set up.
		bad := s.awaitJob("broken", left, left, "v1 peer running unhealthy", "v1 peer running unhealthy")[2:]
		s.wantFirstWave(bad, 1)
		if took := bad[0].DeploymentStatus.Timestamp.Sub(time.Unix(0, bad[0].CreateTime)); took < broken.StopTakes+2*time.Second {
			s.t.Errorf("the verdict came %v after the placement, so its predecessor's stop counted against it", took)
		}
		s.awaitJob("canaried", left, arrived, "v1 peer running healthy canary")
		s.awaitJob("fixed", "v0 parity running healthy")
		s.expect("with max_parallel = 0", "ready ineligible draining ours")

		s.must(s.client.Drain(s.t.Context(), s.nodeID, claim, drain.Spec{Deadline: -1}))
		s.awaitJob("fixed", left, arrived)
		s.await("ready ineligible complete ours")
	})
}

func TestParityOfAFailedReplacement(t *testing.T) {
	holdParity(t, patient, func(s *scenario) {
		web := smallJob("web", nomadsim.Migrate{MaxParallel: 1, MinHealthyTime: 3 * time.Second})
		web.RescheduleAfter = 5 * time.Second
		s.startHealthy(web, 2)
		s.awaitDeployments("")
		s.addPeer("bad", true)
		s.drain(drain.Spec{}, "ready ineligible draining ours")
		const left, arrived = "v0 parity complete healthy stop migrate", "v0 peer running healthy"
		s.awaitJob("web", "v0 bad failed", left, "v0 parity running healthy")

		s.addPeer("peer", false)
		nomadtest.Eventually(s.t, "the drain is complete", func() bool { return s.state() == "ready ineligible complete ours" })
		all := s.jobAllocations("web")
		slices.SortFunc(all, func(a, b *stub) int { return int(a.CreateTime - b.CreateTime) })
		// The second replica leaves only once the first, rescheduled away from where it failed, is healthy.
		first := slices.IndexFunc(all, func(a *stub) bool { return describe(a) == arrived })
		second := 2 + slices.IndexFunc(all[2:], func(a *stub) bool { return a.Name != all[2].Name })
		if first < 0 || all[first].Name != all[2].Name || all[second].CreateTime < all[first].DeploymentStatus.Timestamp.UnixNano() {
			s.t.Errorf("the allocations are, in order, %q", describeAll(all))
		}
	})
}

func TestParityOfWhatHoldsADrainUp(t *testing.T) {
	needsNomad(t, "1.11")
	holdParity(t, patient, func(s *scenario) {
		s.run(nomadsim.JobSpec{ID: "sweep", Type: nomadsim.SysBatch})
		s.drain(drain.Spec{}, "ready ineligible draining ours")
		time.Sleep(2 * time.Second)
		s.expect("while sysbatch work runs", "ready ineligible draining ours")
		s.release(s.awaitWork("sweep")[0])
		s.awaitWork("")
		s.wakeDrainer()

		s.startHealthy(smallJob("fixed", nomadsim.Migrate{}), 1)
		s.drain(drain.Spec{}, "ready ineligible draining ours")
		time.Sleep(time.Second)
		s.stop("fixed", true)
		s.awaitJob("fixed")
		s.awaitWork("")
		s.wakeDrainer()

		s.start(nomadsim.JobSpec{ID: "report", Type: nomadsim.Batch, Resources: drain.Resources{CPU: 20, MemoryMB: 20}}, 1)
		s.awaitJob("report", "v0 parity running")
		s.drain(drain.Spec{}, "ready ineligible draining ours")
		s.addPeer("peer", false)
		time.Sleep(2 * time.Second)
		s.awaitJob("report", "v0 parity running")
		for _, deadline := range []time.Duration{time.Hour, 0} {
			s.drain(drain.Spec{Deadline: deadline}, "ready ineligible draining ours")
			if last := s.node().LastDrain; last.HasDeadline != (deadline > 0) {
				s.t.Errorf("with a deadline of %s, the node has %+v", deadline, last)
			}
		}
		s.must(s.client.Drain(s.t.Context(), s.nodeID, claim, drain.Spec{Deadline: time.Second}))
		s.awaitJob("report", "v0 parity complete stop migrate")
		nomad := s.api(s.config.Token)
		nomadtest.Eventually(s.t, "the job is dead", func() bool {
			job, _, err := nomad.Jobs().Info("report", nil)
			return err == nil && *job.Status == "dead"
		})
		summary, _, err := nomad.Jobs().Summary("report", nil)
		s.must(err)
		if got := summary.Summary["main"]; got != (api.TaskGroupSummary{Complete: 1}) {
			s.t.Errorf("the summary is %+v", got)
		}
	})
}

// wakeDrainer is for an empty node whose drain goes on, because the drainer did not see the last of its work go.
func (s *scenario) wakeDrainer() {
	s.t.Helper()
	s.must(s.client.Drain(s.t.Context(), s.nodeID, claim, drain.Spec{}))
	time.Sleep(2 * time.Second)
	s.expect("after the same drain is sent again", "ready ineligible draining ours")
	s.must(s.client.Drain(s.t.Context(), s.nodeID, claim, drain.Spec{Deadline: time.Hour}))
	s.await("ready ineligible complete ours")
	s.act("eligibility -enable", "ready eligible complete ours overridden")
}

func (s *scenario) startHealthy(job nomadsim.JobSpec, count int) {
	s.t.Helper()
	s.start(job, count)
	s.awaitJob(job.ID, slices.Repeat([]string{"v0 parity running healthy"}, count)...)
}

// stub has a field that Nomad sends, and that its client leaves out.
type stub struct {
	api.AllocationListStub
	DesiredTransition api.DesiredTransition
}

func (s *scenario) jobAllocations(id string) (all []*stub) {
	_, err := s.api(s.config.Token).Raw().Query("/v1/job/"+id+"/allocations", &all, nil)
	s.must(err)
	return all
}

// awaitJob returns the job's allocations, in the order of their descriptions and then of their placement.
func (s *scenario) awaitJob(id string, want ...string) (all []*stub) {
	s.t.Helper()
	s.awaitText("the allocations of "+id, strings.Join(want, ", "), func() []string {
		all = s.jobAllocations(id)
		slices.SortFunc(all, func(a, b *stub) int { return int(a.CreateTime - b.CreateTime) })
		slices.SortStableFunc(all, func(a, b *stub) int { return strings.Compare(describe(a), describe(b)) })
		return describeAll(all)
	})
	return all
}

func (s *scenario) awaitDeployments(want string) {
	s.t.Helper()
	nomad := s.api(s.config.Token)
	s.awaitText("the deployments", want, func() (got []string) {
		all, _, err := nomad.Deployments().List(&api.QueryOptions{Namespace: "*", Filter: `Status != "successful" and Status != "cancelled"`})
		s.must(err)
		for _, d := range all {
			job, _, err := nomad.Jobs().Info(d.JobID, &api.QueryOptions{Namespace: d.Namespace})
			s.must(err)
			if d.JobCreateIndex == *job.CreateIndex {
				got = append(got, fmt.Sprintf("%s v%d %s", d.JobID, d.JobVersion, d.Status))
			}
		}
		return slices.Sorted(slices.Values(got))
	})
}

func (s *scenario) awaitText(what, want string, read func() []string) {
	s.t.Helper()
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		got := strings.Join(read(), ", ")
		if got == want {
			return
		}
		if time.Since(began) > time.Minute {
			s.t.Fatalf("%s are %q, want %q", what, got, want)
		}
	}
}

// wantFirstWave counts the replacements that were placed before any had a verdict.
func (s *scenario) wantFirstWave(replacements []*stub, want int) {
	s.t.Helper()
	got := 0
	for _, a := range replacements {
		judgedBefore := func(b *stub) bool { return b.DeploymentStatus.Timestamp.UnixNano() < a.CreateTime }
		if !slices.ContainsFunc(replacements, judgedBefore) {
			got++
		}
	}
	if got != want {
		s.t.Errorf("%d of %s moved at once, want %d", got, replacements[0].JobID, want)
	}
}

func describeAll(all []*stub) (lines []string) {
	for _, a := range all {
		lines = append(lines, describe(a))
	}
	return lines
}

// describe leaves out the verdict on one that has failed, which its client may or may not have had time to give.
func describe(a *stub) string {
	words := []string{fmt.Sprint("v", a.JobVersion), a.NodeName, a.ClientStatus}
	if status := a.DeploymentStatus; status != nil && a.ClientStatus != "failed" {
		if status.Healthy != nil {
			words = append(words, map[bool]string{true: "healthy", false: "unhealthy"}[*status.Healthy])
		}
		if status.Canary {
			words = append(words, "canary")
		}
	}
	if a.DesiredStatus != "run" {
		words = append(words, a.DesiredStatus)
	}
	if a.DesiredTransition.ShouldMigrate() {
		words = append(words, "migrate")
	}
	return strings.Join(words, " ")
}

func eventTime(a *stub, kind string) time.Time {
	for _, event := range a.TaskStates["main"].Events {
		if event.Type == kind {
			return time.Unix(0, event.Time)
		}
	}
	return time.Time{}
}
