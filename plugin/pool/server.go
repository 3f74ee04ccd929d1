package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// get returns nil for a server that is gone.
func (r *run) get(ctx context.Context, ref cloud.Ref) (*cloud.Instance, error) {
	instance, err := r.provider.Get(ctx, ref)
	if errors.Is(err, cloud.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &instance, nil
}

// node returns nil for a node that Nomad does not know, and for no ID.
func (r *run) node(ctx context.Context, id string) (*drain.Node, error) {
	if id == "" {
		return nil, nil
	}
	node, err := r.nomad.Node(ctx, id)
	if errors.Is(err, drain.ErrNotFound) {
		return nil, nil
	}
	return node, err
}

// faultOf reads why the last operation on a server failed, which listings leave out.
func (r *run) faultOf(ctx context.Context, ref cloud.Ref) error {
	instance, err := r.provider.Get(ctx, ref)
	if errors.Is(err, cloud.ErrNotFound) {
		return fmt.Errorf("the server vanished: %w", err)
	}
	return cmp.Or(instance.Fault, errors.New("the cloud gave no reason"))
}

func (r *run) leaving(ctx context.Context, ref cloud.Ref) bool {
	instance, err := r.get(ctx, ref)
	return err == nil && (instance == nil || instance.State == cloud.Deleting)
}

// mark makes the server's marks the wanted ones, touching only those that differ.
func (r *run) mark(ctx context.Context, instance *cloud.Instance, wanted cloud.Marks) error {
	changes := instance.Marks.ChangesTo(wanted)
	if len(changes) == 0 {
		return nil
	}
	return r.provider.Mark(ctx, instance.Ref, changes)
}
