package openstack

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// owned is a resource of Neutron, which shows an administrator those of every project.
type owned struct {
	resource
	Project string `json:"project_id"`
}

type network struct {
	owned
	Shared       bool     `json:"shared"`
	External     bool     `json:"router:external"`
	Up           *bool    `json:"admin_state_up"`
	Subnets      []string `json:"subnets"`
	PortSecurity *bool    `json:"port_security_enabled"`
}

func (n network) down() bool { return n.Up != nil && !*n.Up }

func fields(names ...string) url.Values { return url.Values{"fields": names} }

// foundNetworks are those that a policy leads to.
type foundNetworks struct {
	named    []network
	joined   []network // the named ones, or else the one that Nova will choose
	external network   // floating IPs come from it
}

func (p *provider) findNetworks(ctx context.Context, projectID string) (found foundNetworks, err error) {
	all, err := list[network](ctx, p.session, request{service: neutron, path: "networks", doing: "look up the networks",
		query: fields("id", "name", "project_id", "shared", "router:external", "admin_state_up", "subnets", "port_security_enabled")}, "networks")
	if errors.Is(err, errNoService) && !p.attaches() {
		// Nova may reach a Neutron that the catalog hides, and it takes IDs.
		for _, id := range p.serverSpec.networks().values {
			if uuid.Validate(id) != nil {
				return found, problem(p.serverSpec.networks().key, id, "%v; write the network's ID", err)
			}
			found.named = append(found.named, network{owned: owned{resource: resource{ID: id}}})
		}
		return found, nil
	}
	if err != nil {
		return found, err
	}
	only := func(keep func(network) bool) []network {
		return slices.DeleteFunc(slices.Clone(all), func(n network) bool { return !keep(n) })
	}
	// Nova counts a network that is down among those that it would have to choose between.
	candidates := only(func(n network) bool { return n.Project == projectID || n.Shared })
	usable := slices.DeleteFunc(slices.Clone(candidates), network.down)
	found.joined = usable
	if names := p.serverSpec.networks(); names.key != "" {
		if found.named, err = findAll(names, "network", usable); err != nil {
			found.named, err = findAll(names, "network", all)
		}
		found.joined = found.named
	} else if len(candidates) > 1 {
		found.joined = nil
		err = ambiguousNetworks(candidates, usable)
	}
	var externalErr error
	if name := p.serverSpec.externalNetwork; name != "" {
		found.external, externalErr = find("floatingip_pool_name", "external network", name, only(func(n network) bool { return n.External }))
	}
	return found, combine(err, externalErr)
}

func ambiguousNetworks(candidates, up []network) error {
	remark, advised := "", up
	if len(up) < len(candidates) {
		remark = ", even if some are down"
	}
	if len(up) == 0 {
		advised = candidates
	}
	var names []string
	for _, n := range advised {
		names = append(names, cmp.Or(n.Name, n.ID))
	}
	return problem("network_name", "", "Nova will not choose between several networks%s; name one, such as %s",
		remark, strings.Join(setting.Nearest("", names), ", "))
}

func (p *provider) findSecurityGroups(ctx context.Context, projectID string) ([]owned, error) {
	if len(p.pool.SecurityGroups) == 0 {
		return nil, nil
	}
	groups, err := list[owned](ctx, p.session, request{service: neutron, path: "security-groups",
		query: fields("id", "name", "project_id"), doing: "look up the security groups"}, "security_groups")
	if errors.Is(err, errNoService) {
		for _, text := range p.pool.SecurityGroups {
			groups = append(groups, owned{resource: resource{ID: text}})
		}
		return groups, nil
	}
	if err != nil {
		return nil, err
	}
	// Every project has a group named default, and ours is the one meant.
	ours := map[string]bool{}
	for _, group := range groups {
		ours[group.Name] = ours[group.Name] || group.Project == projectID
	}
	for i, group := range groups {
		if group.Project != projectID && ours[group.Name] {
			groups[i].Name = ""
		}
	}
	return findAll(choice{"security_groups", p.pool.SecurityGroups}, "security group", groups)
}

// checkPortSecurity finds groups that a network cannot take. Nova accepts such a create, and then fails the build.
func checkPortSecurity(networks []network, groups []owned) error {
	if len(groups) == 0 || onlyDefault(groups) {
		return nil
	}
	var names []string
	for _, group := range groups {
		names = append(names, cmp.Or(group.Name, group.ID))
	}
	var errs []error
	for _, n := range networks {
		if n.PortSecurity != nil && !*n.PortSecurity {
			errs = append(errs, problem("security_groups", strings.Join(names, ","),
				"network %q has port security off, so Nova fails each build that names a group; remove this key, or use another network", cmp.Or(n.Name, n.ID)))
		}
	}
	return combine(errs...)
}

func onlyDefault(groups []owned) bool { return len(groups) == 1 && groups[0].Name == "default" }
