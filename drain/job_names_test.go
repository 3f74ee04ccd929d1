package drain_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

func (n realNomad) testJobNames(t *testing.T) {
	c := n.connect(t, nomadtest.LeastPolicy)
	for _, id := range []string{"team/deployments", "team/summary", "team/versions", "team/periodic/force", "team/tag"} {
		key := drain.JobKey{Namespace: "default", ID: id}
		if _, err := c.Job(t.Context(), key); !errors.Is(err, drain.ErrNotFound) {
			t.Errorf("before %s exists: %v", id, err)
		}
		for count := 1; count <= 2; count++ {
			const file = "job %q {\ntype = \"batch\"\npriority = 60\ndatacenters = [\"far\"]\ngroup \"g\" {\ncount = %d\n%s\n}\n}"
			must(t, n.Submit(t.Context(), fmt.Sprintf(file, id, count, sleepTask)))
		}
		job, err := c.Job(t.Context(), key)
		must(t, err)
		priority, err := c.Priority(t.Context(), key)
		must(t, err)
		if job.Version != 1 || job.Groups["g"].Count != 2 || priority != 60 {
			t.Errorf("%s has the priority %d, and is %+v", id, priority, job)
		}
		nomadtest.Eventually(t, id+" waits", func() bool {
			queued, err := c.Queued(t.Context(), key)
			return err == nil && queued["g"] == 2
		})
	}
}
