package exoscale

import (
	"context"
	"slices"
	"strings"
	"time"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

const (
	antiAffinityGroupSize = 8
	// groupReads caps the groups that are read at once.
	groupReads = 8
)

// groupMembers holds the instances of each anti-affinity group, of any pool.
type groupMembers map[setting.Named]map[v3.UUID]bool

func (s *serverSpec) usesGroups() bool { return len(s.antiAffinityGroups)+len(s.rotatingGroups) > 0 }

// groupQuotaName names the room in one group, or in several that are used in turn.
func groupQuotaName(groups ...setting.Named) string {
	if len(groups) == 1 {
		return "anti-affinity group " + groups[0].Name
	}
	names := make([]string, len(groups))
	for i, group := range groups {
		names[i] = group.Name
	}
	return "anti-affinity groups " + strings.Join(names, ", ")
}

// findGroups returns the groups that every instance joins, and those of which it joins one.
func findGroups(s *serverSpec, among []setting.Named, problems *setting.Problems) (fixed, rotating []setting.Named) {
	const what = "anti-affinity group"
	fixed = findAll(keyAntiAffinity, what, s.antiAffinityGroups, among, itself, problems)
	rotating = findAll(keyRotation, what, s.rotatingGroups, among, itself, problems)
	for _, group := range rotating {
		if slices.Contains(fixed, group) {
			problems.Errorf(keyRotation, group.Name, "it is also in %s, which every instance joins; keep one of the two", keyAntiAffinity)
		}
	}
	return fixed, rotating
}

func (p *provider) readGroupRoom(ctx context.Context) ([]cloud.Quota, error) {
	if !p.serverSpec.usesGroups() {
		return nil, nil
	}
	use, err := p.groupUse.Get(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	var quotas []cloud.Quota
	for _, group := range use.fixed {
		quotas = append(quotas, use.members.quota(group))
	}
	if len(use.rotating) > 0 {
		quotas = append(quotas, use.members.quota(use.rotating...))
	}
	return quotas, nil
}

func (m groupMembers) quota(groups ...setting.Named) cloud.Quota {
	quota := cloud.Quota{Name: groupQuotaName(groups...), Limit: antiAffinityGroupSize * len(groups)}
	for _, group := range groups {
		quota.Used += len(m[group])
	}
	return quota
}

// groupUse is the policy's anti-affinity groups, as one read found them.
type groupUse struct {
	fixed, rotating []setting.Named
	members         groupMembers
}

// readGroupUse asks every zone, because a group spans zones and an endpoint may show only its own members.
// With an error it returns the members that it did find.
func (p *provider) readGroupUse(ctx context.Context) (groupUse, error) {
	use := groupUse{members: groupMembers{}}
	all, err := p.allZones(ctx, p.serverSpec.zones...)
	zones, _ := pickZones(all, p.serverSpec.zones) // wrong names are for Resolve to report
	if err != nil || len(zones) == 0 {
		return use, err
	}
	listed, err := zones[0].readAntiAffinityGroups(ctx)
	if err != nil {
		return use, err
	}
	use.fixed, use.rotating = findGroups(p.serverSpec, listed, new(setting.Problems))
	groups := slices.Concat(use.fixed, use.rotating)
	found := make([]map[v3.UUID]bool, len(groups))
	err = async.Each(groups, groupReads, func(i int, group setting.Named) (err error) {
		found[i], err = readMembers(ctx, zones, group)
		return err
	})
	for i, group := range groups {
		use.members[group] = found[i]
	}
	return use, err
}

func readMembers(ctx context.Context, zones []*zone, group setting.Named) (map[v3.UUID]bool, error) {
	shown := make([][]v3.Instance, len(zones))
	err := async.Each(zones, len(zones), func(i int, z *zone) error {
		reply, err := z.client.GetAntiAffinityGroup(ctx, v3.UUID(group.ID))
		if err == nil {
			shown[i] = reply.Instances
		}
		return z.explain("reading "+groupQuotaName(group), err)
	})
	members := map[v3.UUID]bool{}
	for _, instances := range shown {
		for i := range instances {
			if instances[i].State != v3.InstanceStateDestroyed {
				members[instances[i].ID] = true
			}
		}
	}
	return members, err
}
