package openstack

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

const (
	kindFloatingIP = "floating IP"
	kindMember     = "load-balancer member"
	kindVolume     = "abandoned volume"

	// lookupAge lets the servers of one scale-out share their lookups.
	lookupAge = time.Minute
	// unusedPatience bounds a look for attachments of a kind that the policy does not ask for.
	unusedPatience = 10 * time.Second
)

// attachTargets holds the IDs in Neutron that Attach needs.
type attachTargets struct {
	networks                []network
	externalNetwork, subnet string
}

func (p *provider) attaches() bool {
	return p.serverSpec.externalNetwork != "" || p.options.lbPool != ""
}

func (p *provider) findAttachTargets(ctx context.Context) (attachTargets, error) {
	t, err := p.token(ctx, nil)
	if err != nil {
		return attachTargets{}, err
	}
	var networks foundNetworks
	var subnet resource
	err = gather(
		func() (err error) { networks, err = p.findNetworks(ctx, t.projectID); return err },
		func() (err error) { subnet, err = p.findSubnet(ctx); return err },
	)
	return attachTargets{networks: networks.named, externalNetwork: networks.external.ID, subnet: subnet.ID}, err
}

// withKind gives the problems of a policy the kind that callers test for.
func withKind(err error) error {
	if _, ok := errors.AsType[setting.Problems](err); ok {
		return cloud.Errorf(cloud.ErrInvalid, "%w", err)
	}
	return err
}

type port struct {
	ID       string    `json:"id"`
	Device   string    `json:"device_id"`
	Network  string    `json:"network_id"`
	FixedIPs []fixedIP `json:"fixed_ips"`
}

type fixedIP struct {
	Subnet  string     `json:"subnet_id"`
	Address netip.Addr `json:"ip_address"`
}

func (p port) address(fits func(fixedIP) bool) (netip.Addr, bool) {
	for _, ip := range p.FixedIPs {
		if ip.Address.IsValid() && fits(ip) {
			return ip.Address, true
		}
	}
	return netip.Addr{}, false
}

// ports come from Neutron, because Nova's copy of the addresses lags, and names no subnet.
func (p *provider) ports(ctx context.Context, serverID string) ([]port, error) {
	query := fields("id", "device_id", "network_id", "fixed_ips")
	query.Set("device_id", serverID)
	ports, err := list[port](ctx, p.session, request{service: neutron, path: "ports", query: query, doing: "list the ports of server " + serverID}, "ports")
	return slices.DeleteFunc(ports, func(p port) bool { return p.Device != serverID }), notAbsence(err)
}

// Attach implements cloud.Attacher.
func (p *provider) Attach(ctx context.Context, instance cloud.Instance) error {
	if !p.attaches() {
		return nil
	}
	targets, err := p.targets.Get(ctx, time.Now().Add(-lookupAge))
	if err != nil {
		return withKind(err)
	}
	ports, err := p.ports(ctx, instance.ID)
	if err != nil {
		return err
	}
	if len(ports) == 0 {
		if _, err := p.server(ctx, instance.ID); err != nil {
			return err
		}
		return cloud.Errorf(cloud.ErrConflict, "server %s has no port yet", instance.Name)
	}
	// The policy's first network comes first, and ports that people added come last.
	place := func(of port) uint {
		return uint(slices.IndexFunc(targets.networks, func(n network) bool { return n.ID == of.Network }))
	}
	slices.SortFunc(ports, func(a, b port) int { return cmp.Or(cmp.Compare(place(a), place(b)), cmp.Compare(a.ID, b.ID)) })

	if p.serverSpec.externalNetwork != "" {
		if err := p.attachFloatingIP(ctx, instance, ports, targets.externalNetwork); err != nil {
			return err
		}
	}
	if p.options.lbPool != "" {
		return withKind(p.joinBalancer(ctx, instance, ports, targets.subnet))
	}
	return nil
}

// Detach implements cloud.Attacher.
func (p *provider) Detach(ctx context.Context, instance cloud.Instance) (bool, error) {
	hasVolume, volumeErr := p.markAbandonedVolume(ctx, instance)
	// A failure of one service must not keep the others' marks from being written, as the removal goes on without.
	hasAddress, addressErr := p.markFloatingIPs(ctx, instance)
	if errors.Is(addressErr, cloud.ErrTransient) && p.mayReleaseUnmarked(instance) {
		addressErr = wouldLeak(addressErr)
	}
	balancerErr := withKind(p.leaveBalancer(ctx, instance))
	return p.attaches() || hasAddress || hasVolume, cmp.Or(volumeErr, addressErr, balancerErr)
}

func wouldLeak(err error) error {
	return cloud.Errorf(cloud.ErrTransient, "%v; %w", err, cloud.ErrWouldLeak)
}

// markFloatingIPs lets a floating IP stay until the server is gone, as the node may need it.
func (p *provider) markFloatingIPs(ctx context.Context, instance cloud.Instance) (marked bool, err error) {
	if p.serverSpec.externalNetwork == "" && !mayShowFloatingIP(instance) {
		return false, nil
	}
	if all := p.options.releaseUnmarked; p.attaches() || all != nil && *all {
		return p.settleFloatingIPs(ctx, instance)
	}
	// This look only serves a warning, and the sweep finds any address of ours that it misses.
	brief, cancel := context.WithTimeout(ctx, unusedPatience)
	defer cancel()
	marked, _ = p.settleFloatingIPs(brief, instance)
	return marked, ctx.Err()
}

// mayShowFloatingIP is true if a server has more IPv4 addresses than its networks explain.
func mayShowFloatingIP(instance cloud.Instance) bool {
	v4 := 0
	for _, address := range instance.Addresses {
		if address.Is4() {
			v4++
		}
	}
	v6 := len(instance.Addresses) - v4
	return v4 > max(len(instance.Traits.Networks)-v6, 1)
}

// Attachments implements cloud.Attacher.
func (p *provider) Attachments(ctx context.Context, ownerID string) ([]cloud.Attachment, error) {
	t, err := p.token(ctx, nil)
	if err != nil {
		return nil, err
	}
	var addresses, members, volumes []cloud.Attachment
	err = async.All(
		func() (err error) {
			addresses, err = p.markedFloatingIPs(ctx, t.projectID, ownerID)
			if p.serverSpec.externalNetwork == "" && (outOfReach(err) || refusedWith(err, http.StatusNotFound, "")) {
				return nil
			}
			return notAbsence(err)
		},
		func() (err error) {
			if p.options.lbPool != "" {
				members, err = p.markedMembers(ctx, t.projectID, ownerID)
				return notAbsence(err)
			}
			// A broken Octavia must not keep the floating IPs of a pool that does not use it.
			brief, cancel := context.WithTimeout(ctx, unusedPatience)
			defer cancel()
			if members, err = p.markedMembers(brief, t.projectID, ownerID); err != nil {
				p.log.Debug("not looking for load-balancer members", "pool", p.pool.Name, "error", err)
			}
			return ctx.Err()
		},
		func() (err error) {
			if ownerID != "" && len(p.serverSpec.volumes()) == 0 {
				return nil
			}
			// Nor must a broken Cinder. A volume keeps its mark until the next sweep.
			brief, cancel := context.WithTimeout(ctx, unusedPatience)
			defer cancel()
			if volumes, err = p.markedVolumes(brief, ownerID); err != nil {
				p.log.Debug("not looking for abandoned volumes", "pool", p.pool.Name, "error", err)
			}
			return ctx.Err()
		},
	)
	if err != nil {
		return nil, err
	}
	return slices.Concat(addresses, members, volumes), nil
}

// Release implements cloud.Attacher.
func (p *provider) Release(ctx context.Context, attachment cloud.Attachment) error {
	switch attachment.Kind {
	case kindFloatingIP:
		return p.releaseFloatingIP(ctx, attachment)
	case kindMember:
		return p.releaseMember(ctx, attachment)
	case kindVolume:
		return p.releaseVolume(ctx, attachment)
	}
	return cloud.Errorf(cloud.ErrInvalid, "cannot release %s: os-nova makes no %s", attachment.Label, attachment.Kind)
}
