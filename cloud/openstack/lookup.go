package openstack

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// resource is anything that a policy can name.
type resource struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

func (r resource) named() setting.Named { return setting.Named(r) }

func byName(name string) setting.Named { return setting.Named{Name: name} }

type nameable interface{ named() setting.Named }

// problem is an error that is a fault of the policy, not of the cloud.
func problem(key, value, fix string, args ...any) error {
	var problems setting.Problems
	problems.Errorf(key, value, fix, args...)
	return problems
}

// gather runs lookups concurrently. Trouble with the cloud comes first; otherwise it returns all their problems as one.
func gather(lookups ...func() error) error {
	errs := make([]error, len(lookups))
	_ = async.Each(lookups, len(lookups), func(i int, lookup func() error) error {
		errs[i] = async.Call(lookup)
		return nil
	})
	return combine(errs...)
}

func combine(errs ...error) error {
	var all setting.Problems
	for _, err := range errs {
		if problems, ok := errors.AsType[setting.Problems](err); ok {
			all = append(all, problems...)
		} else if err != nil {
			return notAbsence(err)
		}
	}
	return all.Err()
}

func find[T nameable](key, what, text string, items []T) (T, error) {
	item, err := setting.Find(what, text, items, T.named)
	if err != nil {
		return item, problem(key, text, "%v", err)
	}
	return item, nil
}

// findAll keeps the order of the names, and drops a second name for the same thing.
func findAll[T nameable](names choice, what string, items []T) ([]T, error) {
	var found []T
	var errs []error
	for _, text := range names.values {
		item, err := find(names.key, what, text, items)
		errs = append(errs, err)
		if err == nil && !slices.ContainsFunc(found, func(other T) bool { return other.named() == item.named() }) {
			found = append(found, item)
		}
	}
	return found, combine(errs...)
}

// missed is true for the answers after which openstacksdk goes on to look for a name in another way.
func missed(err error) bool {
	return refusedWith(err, http.StatusNotFound, "") || refusedWith(err, http.StatusBadRequest, "") || forbidden(err)
}

// findListed looks an optional name up in a listing. If this user may not read that, the text is taken on trust.
func findListed(key, what, text string, read func() ([]resource, error)) (resource, error) {
	if text == "" {
		return resource{}, nil
	}
	items, err := read()
	switch {
	case forbidden(err):
		return resource{ID: text, Name: text}, nil
	case err != nil:
		return resource{}, err
	}
	return find(key, what, text, items)
}

// everyProjects lets an administrator see private flavors and volume types, as with the openstack command.
var everyProjects = url.Values{"is_public": {"None"}}

func (p *provider) findKey(ctx context.Context) (resource, error) {
	return findListed("key_name", "key pair", p.serverSpec.keyName, func() (keys []resource, err error) {
		err = each(ctx, p.session, request{service: nova, path: "os-keypairs", doing: "look up the key pair"}, "keypairs",
			func(item *struct{ Keypair struct{ Name string } }) error {
				keys = append(keys, resource{Name: item.Keypair.Name})
				return nil
			})
		return keys, err
	})
}

var serverGroupListing = request{service: nova, path: "os-server-groups", doing: "look up the server group"}

func (p *provider) findServerGroup(ctx context.Context) (resource, error) {
	return findListed("server_group_id", "server group", p.serverSpec.serverGroup, func() ([]resource, error) {
		return list[resource](ctx, p.session, serverGroupListing, "server_groups")
	})
}

// findVolumeTypes returns them by the policy's text. It takes them on trust where the catalog hides Cinder,
// as Nova may still reach it.
func (p *provider) findVolumeTypes(ctx context.Context) (map[string]resource, error) {
	read := sync.OnceValues(func() ([]resource, error) {
		return list[resource](ctx, p.session, request{service: cinder, path: "types", query: everyProjects, doing: "look up the volume types"}, "volume_types")
	})
	types := map[string]resource{}
	var errs []error
	for i, v := range p.serverSpec.volumes() {
		if _, done := types[v.typeName]; done || v.typeName == "" {
			continue
		}
		key := "data_volumes"
		if i == 0 && p.serverSpec.volumeGiB > 0 {
			key = "boot_volume_type"
		}
		found, err := findListed(key, "volume type", v.typeName, read)
		if errors.Is(err, errNoService) {
			found, err = resource{ID: v.typeName}, nil
		}
		types[v.typeName], errs = found, append(errs, err)
	}
	return types, combine(errs...)
}

func (p *provider) findSubnet(ctx context.Context) (resource, error) {
	if p.options.lbPool == "" {
		return resource{}, nil
	}
	return findListed("lb_subnet_id", "subnet", p.options.lbSubnet, func() ([]resource, error) {
		return list[resource](ctx, p.session, request{service: neutron, path: "subnets", query: fields("id", "name"), doing: "look up the subnet"}, "subnets")
	})
}
