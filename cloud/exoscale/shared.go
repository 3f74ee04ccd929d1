package exoscale

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

func (s *serverSpec) setSharedIPs(items []string) error {
	for _, item := range items {
		if _, err := netip.ParseAddr(item); err != nil && !isID(item) {
			return fmt.Errorf("%.80q is neither an address nor an ID; an elastic IP has no name, so write one of those", item)
		}
	}
	s.sharedIPs = items
	return nil
}

func namesAddress(text string, address v3.ElasticIP) bool {
	if wanted, err := netip.ParseAddr(text); err == nil {
		has, _ := netip.ParseAddr(address.IP)
		return has == wanted
	}
	return strings.EqualFold(text, string(address.ID))
}

// sharedAmong returns those of a zone's elastic IPs that the policy names. They are the user's: instances join
// and leave them, and they are never released.
func (s *serverSpec) sharedAmong(addresses []v3.ElasticIP) []v3.ElasticIP {
	return slices.DeleteFunc(slices.Clone(addresses), func(address v3.ElasticIP) bool {
		return !slices.ContainsFunc(s.sharedIPs, func(text string) bool { return namesAddress(text, address) })
	})
}

// findUnknownSharedIPs returns a problem for each address that no zone of the policy has.
func findUnknownSharedIPs(texts []string, resolvers []*resolver) (problems setting.Problems) {
	for _, text := range texts {
		if !slices.ContainsFunc(resolvers, func(r *resolver) bool {
			return slices.ContainsFunc(r.elasticIPs, func(address v3.ElasticIP) bool { return namesAddress(text, address) })
		}) {
			problems.Errorf(keySharedIPs, text, "no zone of the policy has this elastic IP; see `exo compute elastic-ip list`")
		}
	}
	return problems
}

func (r *resolver) checkSharedIPs() {
	shared := r.serverSpec.sharedAmong(r.elasticIPs)
	if len(shared) == 0 && len(r.serverSpec.sharedIPs) > 0 {
		r.problems.Errorf(keySharedIPs, strings.Join(r.serverSpec.sharedIPs, ", "),
			"an elastic IP serves one zone, and none of these is there; add one that is, or drop the zone")
	}
	for _, address := range shared {
		if _, pool := asAttachment(r.zone, &address); pool != "" {
			r.problems.Errorf(keySharedIPs, address.IP, "it is one instance's own, and would be released with it; "+
				"name another, or remove its label %s", cloud.PoolMark)
		} else if address.Healthcheck == nil {
			r.problems.Warnf(keySharedIPs, address.IP, "it has no health check, so it carries no traffic until each guest configures it, "+
				"and also sends traffic to instances that are not ready; use a managed elastic IP")
		}
	}
}

func (p *provider) joinSharedIPs(ctx context.Context, z *zone, full *v3.Instance) error {
	if len(p.serverSpec.sharedIPs) == 0 {
		return nil
	}
	addresses, err := z.elasticIPs.Get(ctx, time.Now().Add(-catalogLifetime))
	if err != nil {
		return err
	}
	shared := p.serverSpec.sharedAmong(addresses)
	if len(shared) == 0 {
		return cloud.Errorf(cloud.ErrInvalid, "%s: none of them is %s", keySharedIPs, z.where())
	}
	for _, address := range shared {
		doing := "attaching elastic IP " + address.IP + " to instance " + string(full.ID)
		if err := z.attachAddress(ctx, doing, full, address.ID); err != nil {
			return err
		}
	}
	return nil
}

// leaveSharedIPs leaves those that the policy names, which Attach can join again. One attached by hand stays.
func (p *provider) leaveSharedIPs(ctx context.Context, instance cloud.Instance) error {
	if len(p.serverSpec.sharedIPs) == 0 {
		return nil
	}
	err := p.change(ctx, instance.Ref, changingAttachments(instance.ID), func(ctx context.Context, z *zone, full *v3.Instance) error {
		if len(full.ElasticIPS) == 0 {
			return nil
		}
		addresses, err := z.elasticIPs.Get(ctx, time.Now().Add(-catalogLifetime))
		if err != nil {
			return err
		}
		var errs []error
		for _, address := range p.serverSpec.sharedAmong(addresses) {
			errs = append(errs, z.detachAddress(ctx, "detaching elastic IP "+address.IP+" from instance "+instance.ID, full, address.ID))
		}
		return errors.Join(errs...)
	})
	if errors.Is(err, cloud.ErrNotFound) || errors.Is(err, errBeingDeleted) {
		return nil
	}
	return err
}
