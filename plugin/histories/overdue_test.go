package histories

import (
	"context"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// OverdueDeployments finds none, since the model's deployments have no progress_deadline. It is a request like any other.
func (c modelNomad) OverdueDeployments(ctx context.Context) ([]drain.OverdueDeployment, error) {
	return nil, c.call(ctx, "OverdueDeployments", false, nil, func() error { return nil })
}
