package openstack

import (
	"context"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// os-nova marks no floating IP. It makes one as soon as a new server runs, on the network that floatingip_pool_name
// names, and gives it no description. So the time at which Neutron made one tells it from one that a person brought.
const (
	// osNovaLag is how long after a server first ran os-nova's request may have reached Neutron.
	osNovaLag = time.Minute
	// osNovaTimeout is its default action_timeout, which bounds the build and that request together.
	osNovaTimeout = 90 * time.Second
	// A launch later than longestBuild is taken for a rebuild, a resize or an unshelve, each of which dates it anew.
	longestBuild = 30 * time.Minute
)

// madeAtFirstBoot is false if any of the times is not known.
func madeAtFirstBoot(made, serverCreated, serverLaunched time.Time) bool {
	if serverCreated.IsZero() || serverLaunched.IsZero() {
		return false
	}
	latest := serverLaunched.Add(osNovaLag)
	if serverLaunched.Sub(serverCreated) > longestBuild {
		latest = serverCreated.Add(osNovaTimeout)
	}
	return !made.Before(serverCreated) && !made.After(latest)
}

// mayReleaseUnmarked is true if os-nova may have given the server a floating IP, and the policy does not keep it.
func (p *provider) mayReleaseUnmarked(instance cloud.Instance) bool {
	chosen := p.options.releaseUnmarked
	return p.serverSpec.externalNetwork != "" && instance.Marks.Launch == "" && (chosen == nil || *chosen)
}

// madeByOSNova reports whether os-nova made this floating IP for this server.
func (p *provider) madeByOSNova(ctx context.Context, ip floatingIP, instance cloud.Instance) (bool, error) {
	if !p.mayReleaseUnmarked(instance) || ip.Description != "" {
		return false, nil
	}
	s, err := p.server(ctx, instance.ID)
	if err != nil {
		return false, unlessGone(err)
	}
	if !madeAtFirstBoot(parseTime(ip.Created), parseTime(s.Created), s.launched()) {
		return false, nil
	}
	return p.isPolicysExternalNetwork(ctx, ip.Network)
}

// isPolicysExternalNetwork reads that network alone, so that a wrong name elsewhere in the policy costs no address.
func (p *provider) isPolicysExternalNetwork(ctx context.Context, id string) (bool, error) {
	query := fields("id", "name")
	query.Set("id", id)
	networks, err := list[resource](ctx, p.session, request{service: neutron, path: "networks", query: query, doing: "look up network " + id}, "networks")
	if err != nil {
		return false, notAbsence(err)
	}
	networks = slices.DeleteFunc(networks, func(n resource) bool { return n.ID != id })
	_, mismatch := find("floatingip_pool_name", "external network", p.serverSpec.externalNetwork, networks)
	return mismatch == nil, nil
}
