package openstack

import (
	"context"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// AllPools implements cloud.Session. Nova matches only whole tags, so it lists all of the project's servers.
func (s *session) AllPools(ctx context.Context) (instances []cloud.Instance, err error) {
	listing := request{service: nova, path: "servers/detail", doing: "list the project's servers"}
	err = each(ctx, s, listing, "servers", func(v *server) error {
		for _, tag := range v.Tags {
			if pool, marked := strings.CutPrefix(tag, poolTagPrefix); marked && pool != "" && !v.gone() {
				instances = append(instances, v.instance(pool))
			}
		}
		return nil
	})
	return instances, err
}
