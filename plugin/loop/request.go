package loop

import (
	"context"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
)

// Mark records a person's request on one of the pool's servers. Only a running plugin acts on it.
func (b *Binding) Mark(ctx context.Context, ref cloud.Ref, changes cloud.MarkChanges) error {
	return b.provider.Mark(ctx, ref, changes)
}

// Server reads one server afresh. It returns nil once the cloud says that it is gone.
func (b *Binding) Server(ctx context.Context, ref cloud.Ref) (*cloud.Instance, error) {
	return observe.ReadServer(ctx, b.provider, ref)
}

// AllPools is that of cloud.Session.
func (t *Target) AllPools(ctx context.Context) ([]cloud.Instance, error) {
	return t.session.AllPools(ctx)
}
