package openstack

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// volumeCost is what a server's volumes take of Cinder's quotas: the totals, and those of each volume's type.
// A type whose name is not known is left to the create.
func (s *serverSpec) volumeCost(r resolved) map[string]int {
	cost := map[string]int{}
	for i, v := range s.volumes() {
		cost[quotaVolumes]++
		cost[quotaGigabytes] += v.gib
		name := r.volumeTypes[v.typeName].Name
		if v.typeName == "" {
			name = r.defaultVolumeType
		}
		if v.typeName == "" && i == 0 && s.volumeGiB > 0 && r.image.VolumeType != "" {
			name = r.image.VolumeType
		}
		if name != "" && uuid.Validate(name) != nil {
			cost[quotaVolumes+"_"+name]++
			cost[quotaGigabytes+"_"+name] += v.gib
		}
	}
	return cost
}

// findDefaultVolumeType returns the name of the type that a volume gets if it asks for none, or "".
// It only serves the quotas, so a Cinder that fails stops no launch.
func (p *provider) findDefaultVolumeType(ctx context.Context) string {
	if !slices.ContainsFunc(p.serverSpec.volumes(), func(v volumeSpec) bool { return v.typeName == "" }) {
		return ""
	}
	brief, cancel := context.WithTimeout(ctx, unusedPatience)
	defer cancel()
	found, err := get[resource](brief, p.session, request{service: cinder, path: "types/default", doing: "look up the default volume type"}, "volume_type")
	if err != nil {
		p.log.Debug("leaving out the quotas of the default volume type", "pool", p.pool.Name, "error", err)
	}
	return found.Name
}

// readVolumeQuotas reads the totals and each type's quotas. Cinder's /limits has only the totals.
func (p *provider) readVolumeQuotas(ctx context.Context, projectID string) ([]cloud.Quota, error) {
	r := request{service: cinder, path: pathOf("os-quota-sets", projectID), query: url.Values{"usage": {"true"}}, doing: "read the quota"}
	set, err := get[map[string]json.RawMessage](ctx, p.session, r, "quota_set")
	if missed(err) {
		totals, err := get[limits](ctx, p.session, request{service: cinder, path: "limits", doing: r.doing}, "limits")
		return []cloud.Quota{
			totals.quota(quotaVolumes, "maxTotalVolumes", totals.Absolute["totalVolumesUsed"]),
			totals.quota(quotaGigabytes, "maxTotalVolumeGigabytes", totals.Absolute["totalGigabytesUsed"]),
		}, err
	}
	var quotas []cloud.Quota
	for _, resource := range []string{quotaVolumes, quotaGigabytes} {
		for _, name := range slices.Sorted(maps.Keys(set)) {
			var quota struct {
				Limit    *int `json:"limit"`
				InUse    int  `json:"in_use"`
				Reserved int  `json:"reserved"`
			}
			counts := name == resource || strings.HasPrefix(name, resource+"_")
			if counts && json.Unmarshal(set[name], &quota) == nil && quota.Limit != nil {
				quotas = append(quotas, cloud.Quota{Name: name, Limit: *quota.Limit, Used: quota.InUse + quota.Reserved})
			}
		}
	}
	return quotas, err
}
