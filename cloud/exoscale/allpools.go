package exoscale

import (
	"context"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

// AllPools implements cloud.Session. A zone that fails hides only its own instances.
func (s *session) AllPools(ctx context.Context) ([]cloud.Instance, error) {
	zones, err := s.allZones(ctx)
	if err != nil {
		return nil, err
	}
	parts, since := make([][]cloud.Instance, len(zones)), time.Now()
	err = async.Each(zones, len(zones), func(i int, z *zone) error {
		pools, err := z.instances.Get(ctx, since)
		for _, instances := range pools {
			parts[i] = append(parts[i], instances...)
		}
		return err
	})
	return slices.Concat(parts...), async.First(err)
}
