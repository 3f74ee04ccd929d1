package drain

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/jsonstream"
)

// unproven excludes, so that a status that a later Nomad adds counts as unproven.
const unproven = `Status != "successful" and Status != "cancelled"`

// DeploymentRunning is the status of one that may succeed with no further evaluation.
const DeploymentRunning = api.DeploymentStatusRunning

// Deployment names the version of a job that a deployment brings out.
type Deployment struct {
	Job                  JobKey
	Version, CreateIndex uint64
}

// Deployment names the deployment of the job's latest version.
func (j *Job) Deployment(key JobKey) Deployment { return Deployment{key, j.Version, j.CreateIndex} }

// UnprovenDeployments implements Nomad.
func (c *Client) UnprovenDeployments(ctx context.Context) (statuses map[Deployment]string, err error) {
	type deploymentReply struct {
		Namespace, JobID, Status   string
		JobVersion, JobCreateIndex uint64
	}
	r := request{what: "list Nomad's deployments", needs: readJobs, timeout: listTimeout}
	query := api.QueryOptions{Namespace: api.AllNamespacesNamespace, Filter: unproven}
	err = c.stream(ctx, r, "/v1/deployments", query, func(body *json.Decoder, _ http.Header) error {
		statuses = map[Deployment]string{}
		return jsonstream.Array(body, func(d *deploymentReply) error {
			statuses[Deployment{JobKey{d.Namespace, d.JobID}, d.JobVersion, d.JobCreateIndex}] = d.Status
			return nil
		})
	})
	return statuses, err
}
