package nomadsim

import (
	"cmp"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// This file takes an allocation from its placement to its health verdict, or to its failure and replacement.

// Nomad's defaults.
const (
	minHealthyTime     = 10 * time.Second
	healthyDeadline    = 5 * time.Minute
	serviceReschedule  = 30 * time.Second
	batchReschedule    = 5 * time.Second
	maxRescheduleDelay = time.Hour
)

// Startup is how a service or batch allocation fares once it is placed and its predecessor has ended. With the zero
// Startup it runs and is healthy at once: the default min_healthy_time is waited for only if it is going to fail, or
// after PlaceAsNomad. Where the job, its version and the node each have one, the worst of each field counts.
type Startup struct {
	// PendingFor is the time from the event "Task Setup" to the task's start, as for pulling an image.
	PendingFor time.Duration
	// HealthyAfter is the time from the task's start to a good verdict. If healthy_deadline comes first, as with Never,
	// it gets a bad one then, and runs on.
	HealthyAfter time.Duration
	// FailsAfter is the time from the task's start until it has used up its restarts. It is then rescheduled. 0 is never.
	FailsAfter time.Duration
}

type verdict struct {
	healthy bool
	at      time.Time
}

// SetStartup is for the allocations of a job that start from now on, of any version.
func (s *Sim) SetStartup(key drain.JobKey, startup Startup) {
	s.withJob(key, func(j *job) { j.startup = startup })
}

// SetNodeStartup replaces NodeSpec.Startup for the allocations that start from now on.
func (s *Sim) SetNodeStartup(nodeID string, startup Startup) {
	s.withClient(nodeID, func(n *node) { n.Startup = startup })
}

func (a *allocation) startup() (worst Startup) {
	if a.job.onEveryNode() {
		return worst
	}
	for _, one := range []Startup{a.job.startup, a.job.Startup, a.node.Startup} {
		worst.PendingFor, worst.HealthyAfter = max(worst.PendingFor, one.PendingFor), max(worst.HealthyAfter, one.HealthyAfter)
		worst.FailsAfter = min(cmp.Or(worst.FailsAfter, one.FailsAfter), cmp.Or(one.FailsAfter, worst.FailsAfter))
	}
	return worst
}

func (a *allocation) healthy() bool { return a.verdict != nil && a.verdict.healthy }

// prepare has a pending allocation go on, once its client is in touch and its predecessor has ended. a may be nil.
func (s *Sim) prepare(a *allocation) {
	switch {
	case a == nil || !a.setUp.IsZero() || a.outcome != "" || !a.node.reachable():
	case a.previous != nil && a.previous.outcome == "":
	case a.diskFrom != nil:
		s.copyDisk(a)
	default:
		a.setUp, a.previous = time.Now(), nil
		s.modify(a)
		startup := a.startup()
		s.nowOrAfter(startup.PendingFor, func() { s.start(a, startup.FailsAfter) })
		s.watchHealth(a)
	}
}

func (s *Sim) nowOrAfter(delay time.Duration, f func()) {
	if delay <= 0 {
		f()
		return
	}
	s.afterUnlessNever(delay, f)
}

func (s *Sim) start(a *allocation, failsAfter time.Duration) {
	if !a.wanted() {
		return
	}
	a.started = time.Now()
	s.modify(a)
	if a.runsFor > 0 {
		s.after(a.runsFor, func() { s.endMainTask(a) })
	}
	if failsAfter > 0 {
		s.afterUnlessNever(failsAfter, func() {
			if a.wanted() && a.node.reachable() {
				s.fail(a)
				s.reschedule(a)
			}
		})
	}
}

func (s *Sim) startHealthy(a *allocation) {
	a.setUp = time.Now()
	s.start(a, 0)
	s.judge(a, true)
}

// watchHealth begins the wait for a verdict, unless there is one or the wait has begun.
func (s *Sim) watchHealth(a *allocation) {
	if a.job.Type != Service || a.setUp.IsZero() || a.verdict != nil || a.watched {
		return
	}
	block, startup := a.job.migrateBlock(), a.startup()
	needed := startup.HealthyAfter
	if a.job.Migrate != nil || startup.FailsAfter > 0 || s.shuffle != nil {
		needed = max(needed, block.MinHealthyTime)
	}
	healthy, takes := false, block.HealthyDeadline
	if needed <= block.HealthyDeadline-startup.PendingFor {
		healthy, takes = true, startup.PendingFor+needed
	}
	a.watched = true
	s.nowOrAfter(takes, func() {
		a.watched = false
		if a.wanted() && a.node.reachable() {
			s.judge(a, healthy)
		}
	})
}

// judge gives a service its verdict, which never changes.
func (s *Sim) judge(a *allocation, healthy bool) {
	if a.job.Type != Service || a.verdict != nil {
		return
	}
	a.verdict = &verdict{healthy, time.Now().UTC()}
	s.modify(a)
	s.wakeDrainer(a.job)
	s.reviewDeployment(a.job)
	switch {
	case a.deployment == nil:
	case healthy:
		s.watchProgress(a.deployment)
	default:
		s.failWithoutProgress(a.deployment)
	}
}

func (s *Sim) fail(a *allocation) {
	s.report(a, "failed")
	s.judge(a, false)
	s.endMainTask(a)
}

// reschedule follows the default policies: a service is tried for ever, with a delay that doubles, and batch work once more.
func (s *Sim) reschedule(a *allocation) {
	delay := cmp.Or(a.job.RescheduleAfter, serviceReschedule)
	if a.job.Type == Batch {
		if len(a.failedOn) > 0 {
			return
		}
		delay = cmp.Or(a.job.RescheduleAfter, batchReschedule)
	}
	for range a.failedOn {
		delay = min(2*delay, maxRescheduleDelay)
	}
	a.failedOn, a.awaitsReschedule = append(slices.Clone(a.failedOn), a.node), true
	a.followupID = s.newID()
	s.afterUnlessNever(delay, func() {
		if a.awaitsReschedule && (a.deployment == nil || a.deployment.status != DeploymentFailed) {
			s.replace(a)
		}
	})
}

// penalized is the nodes that its replacement avoids. One that is moved for another reason starts afresh.
func (a *allocation) penalized() []*node {
	if a.outcome != "failed" {
		return nil
	}
	return a.failedOn
}
