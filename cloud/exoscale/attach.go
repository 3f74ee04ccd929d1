package exoscale

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/transport"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// catalogLifetime lets the instances of one scale share a listing of networks or of shared elastic IPs.
const catalogLifetime = time.Minute

// changingAttachments is one description for Attach and Detach, so that they take turns.
func changingAttachments(id string) string { return "changing the attachments of instance " + id }

func (p *provider) Attach(ctx context.Context, instance cloud.Instance) error {
	if !p.serverSpec.attaches() && !instance.AwaitsAttach {
		return nil
	}
	return p.change(ctx, instance.Ref, changingAttachments(instance.ID), func(ctx context.Context, z *zone, full *v3.Instance) error {
		if err := cloud.CheckNotRetiredSince(instance, cloud.ParseMarks(full.Labels)); err != nil {
			return err
		}
		full, err := p.bootFirst(ctx, z, full)
		if err != nil {
			return err
		}
		if err := p.attachNetworks(ctx, z, full); err != nil {
			return err
		}
		if err := p.attachElasticIP(ctx, z, full); err != nil {
			return err
		}
		if err := p.setReverseDNS(ctx, z, full); err != nil {
			return err
		}
		// Last, so that no traffic goes to an instance that is then removed for lack of the rest.
		return p.joinSharedIPs(ctx, z, full)
	})
}

func (p *provider) Detach(ctx context.Context, instance cloud.Instance) (bool, error) {
	if p.serverSpec.elasticIP {
		// An address that Attach is still making would come too late to be released with the instance.
		doing := changingAttachments(instance.ID)
		unlock, err := p.locks.Lock(ctx, doing)
		if err != nil {
			return true, gaveUp(ctx, doing)
		}
		unlock()
	}
	return p.serverSpec.elasticIP || p.footprint.usedElasticIPs(), p.leaveSharedIPs(ctx, instance)
}

func (p *provider) attachNetworks(ctx context.Context, z *zone, full *v3.Instance) error {
	if len(p.serverSpec.privateNetworks) == 0 {
		return nil
	}
	listed, err := z.networks.Get(ctx, time.Now().Add(-catalogLifetime))
	if err != nil {
		return err
	}
	var problems setting.Problems
	networks := findNetworks(p.serverSpec, listed, &problems)
	if len(problems) > 0 {
		return cloud.Errorf(cloud.ErrInvalid, "%s: %w", z.where(), problems)
	}
	for _, network := range networks {
		id := network.ID
		err := z.bind(ctx, full, binding{
			doing: "attaching private network " + network.Name + " to instance " + string(full.ID),
			done: func(now *v3.Instance) bool {
				return slices.ContainsFunc(now.PrivateNetworks, func(n v3.InstancePrivateNetworks) bool { return n.ID == id })
			},
			send: func() (*v3.Operation, error) {
				return z.client.AttachInstanceToPrivateNetwork(ctx, id, v3.AttachInstanceToPrivateNetworkRequest{
					Instance: &v3.AttachInstanceToPrivateNetworkRequestInstance{ID: full.ID},
				})
			},
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *provider) setReverseDNS(ctx context.Context, z *zone, full *v3.Instance) error {
	if p.serverSpec.reverseDNS == nil {
		return nil
	}
	doing := "setting the reverse DNS of instance " + string(full.ID)
	domain, err := p.serverSpec.reverseDNS.render(full.Name, cloud.Ref{ID: string(full.ID), Zone: z.name}, p.pool.Name)
	if err != nil {
		return cloud.Errorf(cloud.ErrInvalid, "%s: %s: %w", doing, keyReverseDNS, err)
	}
	current, err := z.client.GetReverseDNSInstance(ctx, full.ID)
	if err != nil && !absent(err) {
		return z.explain(doing, err)
	}
	if err == nil && strings.EqualFold(strings.TrimSuffix(string(current.DomainName), "."), domain) {
		return nil
	}
	op, err := z.client.UpdateReverseDNSInstance(transport.Repeatable(ctx), full.ID, v3.UpdateReverseDNSInstanceRequest{DomainName: domain})
	if err != nil {
		return z.explainChange(ctx, doing, full, err)
	}
	_, err = z.await(ctx, doing, op)
	return err
}

// binding is a write that joins something to an instance, or parts the two.
type binding struct {
	doing string
	done  func(*v3.Instance) bool
	send  func() (*v3.Operation, error)
}

// bind makes the write unless it is done, and waits for it. A refusal can be the echo of our own request,
// sent again after a lost reply, so the instance has the last word.
func (z *zone) bind(ctx context.Context, full *v3.Instance, b binding) error {
	if b.done(full) {
		return nil
	}
	var conflict error
	err := poll(ctx, b.doing, func() (bool, error) {
		op, err := b.send()
		accepted := err == nil
		if accepted {
			_, err = z.await(ctx, b.doing, op)
		} else {
			err = z.explain(b.doing, err)
		}
		if conflict = nil; err == nil || errors.Is(err, cloud.ErrTransient) {
			return true, err
		}
		now, readErr := z.readInstance(ctx, string(full.ID))
		err = blameState(err, now, full)
		full = cmp.Or(now, full)
		switch {
		case errors.Is(readErr, cloud.ErrNotFound):
			return true, readErr
		case readErr == nil && b.done(now):
			return true, nil
		case !accepted && errors.Is(err, cloud.ErrConflict) && !refusesForGood(err, now):
			conflict = err
			return false, nil
		}
		return true, err
	})
	if err != nil && conflict != nil {
		return conflict
	}
	return err
}

// refusesForGood is true if the instance was refused for being stopped, which no waiting will change.
func refusesForGood(err error, now *v3.Instance) bool {
	return now != nil && now.State == v3.InstanceStateStopped && errors.Is(err, v3.ErrBadRequest)
}
