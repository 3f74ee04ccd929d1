package observe

import (
	"context"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// systemJobLife is how long the system jobs are trusted while work waits.
const systemJobLife = 15 * time.Second

// systemJobs is the latest read of them. Its jobs are nil if that failed.
type systemJobs struct {
	jobs map[drain.JobKey]*drain.Job
	read time.Time
}

// get fails for nobody, since what system jobs took on earlier nodes can stand in for them.
func (s *systemJobs) get(ctx context.Context, o *Observer) map[drain.JobKey]*drain.Job {
	if time.Since(s.read) <= systemJobLife {
		return s.jobs
	}
	jobs, err := o.Nomad.SystemJobs(ctx)
	if err != nil {
		o.log.Debug("cannot read the system jobs", "error", err)
		jobs = nil
	}
	s.jobs, s.read = jobs, time.Now()
	return jobs
}
