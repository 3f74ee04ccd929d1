package exoscale

import (
	"context"
	"errors"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/transport"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

const (
	// holderReads caps the reads at once, should the API ignore the filter by address.
	holderReads = 4
	// releaseTries bounds the deletes of one Release. The next sweep tries again.
	releaseTries = 4
)

func (p *provider) Release(ctx context.Context, attachment cloud.Attachment) error {
	if !isID(attachment.ID) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.actionTimeout)
	defer cancel()
	z, err := p.zone(ctx, attachment.Owner.Zone)
	if err != nil {
		return err
	}
	doing := "releasing elastic IP " + attachment.Label
	tries := 0
	err = poll(ctx, doing, func() (bool, error) {
		address, err := p.prepareRelease(ctx, z, doing, attachment)
		if err != nil {
			return true, err
		}
		tries++
		err = z.deleteElasticIP(ctx, doing, address.ID)
		if mayPass(err) && tries < releaseTries {
			return false, nil
		}
		return true, err
	})
	if errors.Is(err, cloud.ErrNotFound) {
		return nil
	}
	return err
}

// prepareRelease frees an address, and returns it if it is ours to delete.
func (p *provider) prepareRelease(ctx context.Context, z *zone, doing string, attachment cloud.Attachment) (*v3.ElasticIP, error) {
	address, err := p.readOwnElasticIP(ctx, z, doing, attachment)
	if err != nil {
		return nil, err
	}
	if err := z.freeElasticIP(ctx, doing, address, v3.UUID(attachment.Owner.ID)); err != nil {
		return nil, err
	}
	// Freeing it took some requests, during which a person may have removed our labels to keep it.
	return p.readOwnElasticIP(ctx, z, doing, attachment)
}

// readOwnElasticIP returns ErrNotFound for one that is gone, and ErrRefused for one whose labels have changed.
func (p *provider) readOwnElasticIP(ctx context.Context, z *zone, doing string, attachment cloud.Attachment) (*v3.ElasticIP, error) {
	id := v3.UUID(attachment.ID)
	address, err := z.client.GetElasticIP(ctx, id)
	switch {
	case z.elasticIPIsGone(ctx, id, err):
		return nil, cloud.ErrNotFound
	case err != nil:
		return nil, z.explain(doing, err)
	case address.IP == "":
		return nil, z.lacks(doing, "address")
	}
	if current, pool := asAttachment(z.name, address); pool != p.pool.Name || current.Owner.ID != attachment.Owner.ID {
		return nil, cloud.Errorf(cloud.ErrRefused, "%s %s: it no longer has the labels that we gave it, so it is left alone", doing, z.where())
	}
	return address, nil
}

// deleteElasticIP sends one request, so that no delete is repeated without a new read.
func (z *zone) deleteElasticIP(ctx context.Context, doing string, id v3.UUID) error {
	op, err := z.client.DeleteElasticIP(transport.Once(ctx), id)
	if z.elasticIPIsGone(ctx, id, err) {
		return nil
	}
	if err != nil {
		return z.explain(doing, err)
	}
	if op, err = z.await(ctx, doing, op); op.Reason == v3.OperationReasonNotFound {
		return nil
	}
	return err
}

// freeElasticIP detaches an address from its owner, unless another instance has it too.
func (z *zone) freeElasticIP(ctx context.Context, doing string, address *v3.ElasticIP, owner v3.UUID) error {
	// An elastic IP does not name its instances, and a listed instance does not name its elastic IPs.
	reply, err := z.client.ListInstances(ctx, v3.ListInstancesWithIPAddress(address.IP))
	if err != nil {
		return z.explain(doing, err)
	}
	if reply.Instances == nil {
		return z.lacks(doing, "instances")
	}
	suspects := []v3.UUID{owner}
	for i := range reply.Instances {
		if id := reply.Instances[i].ID; id != owner {
			suspects = append(suspects, id)
		}
	}
	var holdingOwner *v3.Instance
	err = async.Each(suspects, holderReads, func(i int, id v3.UUID) error {
		switch full, err := z.readInstance(ctx, string(id)); {
		case errors.Is(err, cloud.ErrNotFound):
		case err != nil || !holdsAddress(full, address.ID):
			return err
		case i == 0:
			holdingOwner = full
		default:
			return cloud.Errorf(cloud.ErrRefused, "%s %s: someone has attached it to instance %s, so it is left alone; "+
				"remove its label %s to keep it for good", doing, z.where(), id, cloud.PoolMark)
		}
		return nil
	})
	if err != nil || holdingOwner == nil {
		return err
	}
	err = z.detachAddress(ctx, doing, holdingOwner, address.ID)
	if errors.Is(err, cloud.ErrNotFound) {
		return nil
	}
	return err
}
