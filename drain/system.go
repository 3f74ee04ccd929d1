package drain

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

// systemJobCache keeps each system job for as long as it does not change.
type systemJobCache struct {
	mu   sync.Mutex
	jobs map[jobEdition]*Job
}

// SystemJobs implements Nomad. It costs a few requests, and one more for each job that has changed.
func (c *Client) SystemJobs(ctx context.Context) (map[JobKey]*Job, error) {
	editions, err := c.listJobs(ctx, api.JobTypeSystem)
	if err != nil {
		return nil, err
	}
	editions = slices.DeleteFunc(editions, func(edition jobEdition) bool { return edition.Stop })
	c.system.mu.Lock()
	known := c.system.jobs
	c.system.mu.Unlock()
	read := make([]*Job, len(editions))
	failures := async.Each(editions, maxInFlight/2, func(i int, edition jobEdition) (err error) {
		if read[i] = known[edition]; read[i] == nil {
			read[i], err = c.Job(ctx, JobKey{edition.Namespace, edition.ID})
		}
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		return err
	})
	known, jobs := map[jobEdition]*Job{}, map[JobKey]*Job{}
	for i, edition := range editions {
		if read[i] != nil {
			known[edition], jobs[JobKey{edition.Namespace, edition.ID}] = read[i], read[i]
		}
	}
	c.system.mu.Lock()
	defer c.system.mu.Unlock()
	c.system.jobs = known
	return jobs, async.First(failures)
}
