package drain

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/jsonstream"
)

// DeploymentFailed is the status of one that Nomad places no more of.
const DeploymentFailed = api.DeploymentStatusFailed

// pastDeadline begins the description of a deployment that has failed so. What became of a rollback may follow.
const pastDeadline = "Failed due to progress deadline"

// OverdueDeployment is one that passed its progress_deadline with allocations left to place, and none unhealthy.
type OverdueDeployment struct {
	Deployment
	// Unplaced is how many of each group it never placed.
	Unplaced map[string]int
}

type progressReply struct {
	Namespace, JobID, StatusDescription string
	JobVersion, JobCreateIndex          uint64
	TaskGroups                          map[string]struct {
		Promoted                                                     bool
		DesiredCanaries, DesiredTotal, PlacedAllocs, UnhealthyAllocs int
	}
}

// OverdueDeployments implements Nomad.
func (c *Client) OverdueDeployments(ctx context.Context) (overdue []OverdueDeployment, err error) {
	r := request{what: "list Nomad's deployments", needs: readJobs, timeout: listTimeout}
	query := api.QueryOptions{Namespace: api.AllNamespacesNamespace, Filter: unproven}
	err = c.stream(ctx, r, "/v1/deployments", query, func(body *json.Decoder, _ http.Header) error {
		overdue = nil
		return jsonstream.Array(body, func(d *progressReply) error {
			if unplaced := d.unplaced(); len(unplaced) > 0 {
				overdue = append(overdue, OverdueDeployment{Deployment{JobKey{d.Namespace, d.JobID}, d.JobVersion, d.JobCreateIndex}, unplaced})
			}
			return nil
		})
	})
	return overdue, err
}

// unplaced is empty if the deployment has failed for any other reason than a lack of room, or has not failed.
func (d *progressReply) unplaced() map[string]int {
	if !strings.HasPrefix(d.StatusDescription, pastDeadline) {
		return nil
	}
	unplaced := map[string]int{}
	for name, group := range d.TaskGroups {
		if group.UnhealthyAllocs > 0 {
			return nil
		}
		desired := group.DesiredTotal
		if group.DesiredCanaries > 0 && !group.Promoted {
			desired = group.DesiredCanaries
		}
		if desired > group.PlacedAllocs {
			unplaced[name] = desired - group.PlacedAllocs
		}
	}
	return unplaced
}
