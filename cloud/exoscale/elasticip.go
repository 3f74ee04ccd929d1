package exoscale

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

// An elastic IP of ours has two labels, which are a stored format: cloud.PoolMark, and ownerMark with its
// instance's ID after ownerPrefix, as a label's value may not begin with a digit.
const (
	ownerMark   = cloud.MarkPrefix + "instance"
	ownerPrefix = "v-"

	// addressSettleTime is how long an elastic IP whose create went unanswered is given to appear.
	addressSettleTime = 15 * time.Second
)

// asAttachment returns the pool that an elastic IP belongs to, which is empty unless it has both our labels.
func asAttachment(zone string, address *v3.ElasticIP) (cloud.Attachment, string) {
	owner, marked := strings.CutPrefix(address.Labels[ownerMark], ownerPrefix)
	if !marked || !isID(owner) || !isID(string(address.ID)) {
		return cloud.Attachment{}, ""
	}
	return cloud.Attachment{Kind: "elastic IP", ID: string(address.ID), Label: address.IP, Owner: cloud.Ref{ID: owner, Zone: zone}},
		address.Labels[cloud.PoolMark]
}

func (z *zone) listElasticIPs(ctx context.Context) ([]v3.ElasticIP, error) {
	const doing = "listing elastic IPs"
	reply, err := z.client.ListElasticIPS(ctx)
	if err != nil {
		return nil, z.explain(doing, err)
	}
	if reply.ElasticIPS == nil {
		return nil, z.lacks(doing, "elastic-ips")
	}
	return reply.ElasticIPS, nil
}

// elasticIPsOf reads afresh. An empty ownerID is the whole pool.
func (p *provider) elasticIPsOf(ctx context.Context, z *zone, ownerID string) ([]cloud.Attachment, error) {
	addresses, err := z.elasticIPs.Get(ctx, time.Now())
	var found []cloud.Attachment
	for i := range addresses {
		attachment, pool := asAttachment(z.name, &addresses[i])
		if pool == "" || pool != p.pool.Name {
			continue
		}
		p.footprint.noteElasticIP(z.name)
		if ownerID == "" || attachment.Owner.ID == ownerID {
			found = append(found, attachment)
		}
	}
	return found, err
}

func (p *provider) Attachments(ctx context.Context, ownerID string) ([]cloud.Attachment, error) {
	own, foreign, err := p.poolZones(ctx)
	if err != nil {
		return nil, err
	}
	zones := slices.Concat(own, foreign)
	found := make([][]cloud.Attachment, len(zones))
	err = async.Each(zones, len(zones), func(i int, z *zone) (err error) {
		switch {
		case i >= len(own) && z.outage.lasting():
			// The pool goes on without this zone, and a later sweep finds what is there.
		case i < len(own) || p.footprint.used(z.name):
			found[i], err = p.elasticIPsOf(ctx, z, ownerID)
		case ownerID == "":
			// A dropped zone can be left with an address and no instance to show that the pool was there.
			brief, cancel := context.WithTimeout(ctx, surveyPatience)
			defer cancel()
			var unseen error
			if found[i], unseen = p.elasticIPsOf(brief, z, ""); unseen != nil {
				p.log.Debug("cannot look for the pool's elastic IPs in a zone outside its policy",
					"pool", p.pool.Name, "zone", z.name, "error", unseen)
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}

func (p *provider) attachElasticIP(ctx context.Context, z *zone, full *v3.Instance) error {
	if !p.serverSpec.elasticIP {
		return nil
	}
	owner := string(full.ID)
	id, err := p.findElasticIP(ctx, z, owner)
	if err == nil && id == "" {
		if id, err = p.createElasticIP(ctx, z, owner); errors.Is(err, cloud.ErrUnknownOutcome) {
			unanswered := err
			if id, err = p.findElasticIP(ctx, z, owner); err == nil && id == "" {
				err = cloud.Errorf(cloud.ErrTransient, "%v; it has not appeared since", unanswered)
			}
		}
	}
	if err != nil {
		return err
	}
	return z.attachAddress(ctx, "attaching an elastic IP to instance "+owner, full, id)
}

func (z *zone) attachAddress(ctx context.Context, doing string, full *v3.Instance, id v3.UUID) error {
	return z.bind(ctx, full, binding{
		doing: doing,
		done:  func(now *v3.Instance) bool { return holdsAddress(now, id) },
		send: func() (*v3.Operation, error) {
			return z.client.AttachInstanceToElasticIP(ctx, id, v3.AttachInstanceToElasticIPRequest{Instance: &v3.InstanceRef{ID: full.ID}})
		},
	})
}

func (z *zone) detachAddress(ctx context.Context, doing string, full *v3.Instance, id v3.UUID) error {
	return z.bind(ctx, full, binding{
		doing: doing,
		done:  func(now *v3.Instance) bool { return !holdsAddress(now, id) },
		send: func() (*v3.Operation, error) {
			return z.client.DetachInstanceFromElasticIP(ctx, id, v3.DetachInstanceFromElasticIPRequest{Instance: &v3.InstanceRef{ID: full.ID}})
		},
	})
}

// findElasticIP returns no ID only once an unanswered create has had its time to appear.
func (p *provider) findElasticIP(ctx context.Context, z *zone, owner string) (id v3.UUID, err error) {
	past := p.ledger.get(owner)
	asked := past.addressAsked
	if asked.IsZero() && !past.madeHere {
		asked = p.began // an earlier process may have died with its create on the way
	}
	settled := asked.Add(addressSettleTime)
	err = poll(ctx, "looking for the elastic IP of instance "+owner, func() (bool, error) {
		lastLook := time.Now().After(settled)
		found, err := p.elasticIPsOf(ctx, z, owner)
		if len(found) > 0 {
			id = v3.UUID(slices.MinFunc(found, func(a, b cloud.Attachment) int { return strings.Compare(a.ID, b.ID) }).ID)
		}
		return id != "" || lastLook, err
	})
	return id, err
}

func (p *provider) createElasticIP(ctx context.Context, z *zone, owner string) (v3.UUID, error) {
	doing := "creating an elastic IP for instance " + owner
	p.footprint.noteElasticIP(z.name)
	op, err := z.client.CreateElasticIP(ctx, v3.CreateElasticIPRequest{
		Description: "Made by nomad-cloud-target for instance " + owner,
		Labels:      v3.Labels{cloud.PoolMark: p.pool.Name, ownerMark: ownerPrefix + owner},
		Healthcheck: p.serverSpec.healthCheck.request,
	})
	if err != nil {
		if err = z.explainCreate(doing, err); !errors.Is(err, cloud.ErrUnknownOutcome) {
			return "", err
		}
	} else {
		op, err = z.await(ctx, doing, op)
		switch {
		case err == nil && op.Reference != nil && isID(string(op.Reference.ID)):
			return op.Reference.ID, nil
		case err == nil:
			err = z.lacks(doing, "elastic IP")
		case op.State == v3.OperationStateFailure:
			return "", err
		}
	}
	p.ledger.update(owner, func(r *record) { r.addressAsked = time.Now() })
	if op != nil && op.State == v3.OperationStateTimeout {
		return "", err
	}
	return "", cloud.Errorf(cloud.ErrUnknownOutcome, "%v", err)
}

func holdsAddress(instance *v3.Instance, id v3.UUID) bool {
	return slices.ContainsFunc(instance.ElasticIPS, func(address v3.ElasticIP) bool { return address.ID == id })
}
