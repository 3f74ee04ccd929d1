package exoscale

import (
	"context"
	"time"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 2 * time.Second
)

// poll calls look at once, and then ever less often, until it is done or fails.
func poll(ctx context.Context, doing string, look func() (done bool, err error)) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		if done, err := look(); done || err != nil {
			return err
		}
		if async.Sleep(ctx, pause) != nil {
			return gaveUp(ctx, doing)
		}
	}
}

func gaveUp(ctx context.Context, doing string) error {
	return cloud.Errorf(cloud.ErrTransient, "%s: gave up waiting: %w", doing, context.Cause(ctx))
}

// await follows an operation to its end. The SDK's Wait takes one that has already failed for a success,
// and polls only every three seconds.
func (z *zone) await(ctx context.Context, doing string, op *v3.Operation) (*v3.Operation, error) {
	id := op.ID
	err := poll(ctx, doing+" "+z.where(), func() (bool, error) {
		if !ended(op) {
			if !isID(string(id)) {
				return false, z.lacks(doing, "operation")
			}
			latest, err := z.client.GetOperation(ctx, id)
			if err != nil {
				return false, z.explain(doing+": reading the operation", err)
			}
			op = latest
		}
		return ended(op), z.failure(doing, op)
	})
	return op, err
}

func ended(op *v3.Operation) bool {
	return op.State == v3.OperationStateSuccess || op.State == v3.OperationStateFailure || op.State == v3.OperationStateTimeout
}
