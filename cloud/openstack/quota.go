package openstack

import (
	"context"
	"maps"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

// The quotas, as OpenStack's APIs and its error messages name them.
const (
	quotaInstances    = "instances"
	quotaCores        = "cores"
	quotaRAM          = "ram"
	quotaGroupMembers = "server_group_members"
	quotaPorts        = "port"
	quotaFloatingIPs  = "floatingip"
	quotaVolumes      = "volumes"
	quotaGigabytes    = "gigabytes"
)

func (p *provider) cost(f flavor, r resolved) map[string]int {
	cores, ram := f.counted()
	cost := map[string]int{quotaInstances: 1, quotaCores: cores, quotaRAM: ram, quotaPorts: max(len(r.networks.named), 1)}
	if p.serverSpec.serverGroup != "" {
		cost[quotaGroupMembers] = 1
	}
	if p.serverSpec.externalNetwork != "" {
		cost[quotaFloatingIPs] = 1
	}
	maps.Copy(cost, p.serverSpec.volumeCost(r))
	return cost
}

// limits is how Nova and Cinder report quota.
type limits struct {
	Absolute map[string]int `json:"absolute"`
}

func (l limits) quota(name, limitKey string, used int) cloud.Quota {
	limit, ok := l.Absolute[limitKey]
	if !ok {
		limit = -1
	}
	return cloud.Quota{Name: name, Limit: limit, Used: used}
}

type serverGroup struct {
	resource
	Members []string `json:"members"`
}

// Quotas implements cloud.Provider.
func (p *provider) Quotas(ctx context.Context) ([]cloud.Quota, error) {
	t, err := p.token(ctx, nil)
	if err != nil {
		return nil, err
	}
	var compute limits
	var storage []cloud.Quota
	var groups []serverGroup
	var network map[string]struct {
		Limit          *int
		Used, Reserved int
	}
	const doing = "read the quota"
	reads := []func() error{
		func() (err error) {
			compute, err = get[limits](ctx, p.session, request{service: nova, path: "limits", doing: doing}, "limits")
			return err
		},
		func() error {
			return p.do(ctx, request{service: neutron, path: pathOf("quotas", t.projectID, "details"), doing: doing}, &struct{ Quota any }{&network})
		},
	}
	if p.serverSpec.serverGroup != "" {
		reads = append(reads, func() (err error) {
			groups, err = list[serverGroup](ctx, p.session, serverGroupListing, "server_groups")
			return err
		})
	}
	if len(p.serverSpec.volumes()) > 0 {
		reads = append(reads, func() (err error) {
			storage, err = p.readVolumeQuotas(ctx, t.projectID)
			return err
		})
	}
	if err := async.All(reads...); err != nil {
		if ctx.Err() != nil {
			return nil, err
		}
		p.log.Debug("leaving out a quota that cannot be read", "pool", p.pool.Name, "error", err)
	}

	// Under unified limits Nova gives 0 for a limit that is not registered, which may mean none. The create decides.
	if limit, given := compute.Absolute["maxTotalInstances"]; given && limit == 0 {
		p.warnOnce("Nova gives 0 as the quota of instances, so it will most likely refuse each create; ask for a quota")
	}
	maps.DeleteFunc(compute.Absolute, func(_ string, limit int) bool { return limit == 0 })

	quotas := []cloud.Quota{
		compute.quota(quotaInstances, "maxTotalInstances", compute.Absolute["totalInstancesUsed"]),
		compute.quota(quotaCores, "maxTotalCores", compute.Absolute["totalCoresUsed"]),
		compute.quota(quotaRAM, "maxTotalRAMSize", compute.Absolute["totalRAMUsed"]),
	}
	if group, err := find("", "", p.serverSpec.serverGroup, groups); err == nil {
		quotas = append(quotas, compute.quota(quotaGroupMembers, "maxServerGroupMembers", len(group.Members)))
	}
	for _, name := range []string{quotaPorts, quotaFloatingIPs} {
		if q := network[name]; q.Limit != nil {
			quotas = append(quotas, cloud.Quota{Name: name, Limit: *q.Limit, Used: q.Used + q.Reserved})
		}
	}
	drawnOn := p.cost(flavor{}, resolved{})
	quotas = slices.DeleteFunc(quotas, func(q cloud.Quota) bool {
		_, used := drawnOn[q.Name]
		return !used
	})
	return slices.DeleteFunc(append(quotas, storage...), func(q cloud.Quota) bool { return q.Limit < 0 }), nil
}
