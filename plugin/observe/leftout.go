package observe

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// overdueDeployments is the deployments that ran out of time for room, as they were read beside these statuses.
type overdueDeployments struct {
	all      []drain.OverdueDeployment
	statuses map[drain.Deployment]string
	read     time.Time
}

// refresh costs a request only while some deployment has failed, and then only after a change or once a minute.
func (d *overdueDeployments) refresh(ctx context.Context, nomad drain.Nomad, statuses map[drain.Deployment]string) error {
	if !slices.Contains(slices.Collect(maps.Values(statuses)), drain.DeploymentFailed) {
		*d = overdueDeployments{}
		return nil
	}
	if maps.Equal(statuses, d.statuses) && time.Since(d.read) <= jobLife {
		return nil
	}
	all, err := nomad.OverdueDeployments(ctx)
	if err == nil {
		*d = overdueDeployments{all, statuses, time.Now()}
	}
	return err
}

// addLeftOut gives the demand the work that no new server would get placed, and the work its jobs.
func (c *WorkCache) addLeftOut(known map[drain.JobKey]cachedJob, work *state.Work, demand *state.Demand) {
	add := func(key drain.JobKey, cause state.LeftOutCause, byGroup map[string]int) {
		for _, group := range slices.Sorted(maps.Keys(byGroup)) {
			demand.LeftOut = append(demand.LeftOut, state.LeftOut{GroupKey: state.GroupKey{Job: key, Group: group}, Cause: cause, Count: byGroup[group]})
		}
	}
	for _, d := range c.overdue.all {
		// A later version, such as that of a rollback, has a deployment of its own.
		if cached := known[d.Job]; cached.readable() && !cached.job.Stopped && cached.job.Deployment(d.Job) == d.Deployment {
			add(d.Job, state.PastDeadline, d.Unplaced)
		}
	}
	for _, b := range c.queue.System {
		// Its evaluation changes with every node that joins. The last count will do meanwhile, since nothing is bought for it.
		if cached := known[b.Key]; cached.readable() {
			work.Jobs[b.Key] = cached.job
			add(b.Key, state.Crowded, cached.queued.byGroup)
		}
	}
}
