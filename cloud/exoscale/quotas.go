package exoscale

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/jsonstream"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting/sizelist"
)

const (
	quotaInstances  = "instance"
	quotaElasticIPs = "elastic-ip"
)

// withGPUs adds a type's cards to a cost. Each GPU family has a quota under the family's name.
func withGPUs(cost map[string]int, t v3.InstanceType) map[string]int {
	cost = maps.Clone(cost)
	if t.Gpus > 0 {
		cost[string(t.Family)] = int(t.Gpus)
	}
	return cost
}

// drawsOn reports whether the policy's instances may count towards a quota. An ID or a pattern does not tell the family.
func (s *serverSpec) drawsOn(quota string) bool {
	if !strings.HasPrefix(quota, "gpu") {
		return quota == quotaInstances || (quota == quotaElasticIPs && s.elasticIP)
	}
	return slices.ContainsFunc(s.instanceTypes, func(text string) bool {
		return isID(text) || sizelist.IsPattern(text) || strings.HasPrefix(strings.ToLower(text), quota+".")
	})
}

func (p *provider) Quotas(ctx context.Context) ([]cloud.Quota, error) {
	all, err := p.allZones(ctx, p.serverSpec.zones...)
	if err != nil {
		return nil, err
	}
	zones, _ := pickZones(all, p.serverSpec.zones) // wrong names are for Resolve to report
	if len(zones) == 0 {
		return nil, nil
	}
	var limits, groups []cloud.Quota
	err = async.All(
		func() (err error) { limits, err = p.readLimits(ctx, zones[0]); return err },
		func() (err error) { groups, err = p.readGroupRoom(ctx); return err },
	)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		p.log.Debug("cannot read every quota", "pool", p.pool.Name, "error", err)
	}
	return append(limits, groups...), nil
}

// readLimits reads the organisation's quotas, which any zone can tell.
func (p *provider) readLimits(ctx context.Context, z *zone) ([]cloud.Quota, error) {
	// The SDK would read a missing limit as 0, which would stop every launch.
	type quota struct {
		Resource     string
		Limit, Usage *int
	}
	var quotas []cloud.Quota
	_, err := z.client.ListQuotas(withReplyReader(ctx, func(reply io.Reader) error {
		_, err := jsonstream.Member(json.NewDecoder(reply), "quotas", func(q *quota) error {
			if p.serverSpec.drawsOn(q.Resource) && q.Limit != nil && q.Usage != nil && *q.Limit >= 0 {
				quotas = append(quotas, cloud.Quota{Name: q.Resource, Limit: *q.Limit, Used: *q.Usage})
			}
			return nil
		}, nil)
		return err
	}))
	return quotas, z.explain("listing quotas", err)
}
