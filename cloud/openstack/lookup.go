package openstack

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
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
func problem(key, value, mend string, args ...any) error {
	var problems setting.Problems
	problems.Errorf(key, value, mend, args...)
	return problems
}

// gather runs lookups concurrently. Trouble with the cloud comes first; otherwise it returns all their problems as one.
func gather(lookups ...func() error) error {
	errs := make([]error, len(lookups))
	_ = guard.Each(lookups, len(lookups), func(i int, lookup func() error) error {
		errs[i] = guard.Call(lookup)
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

// findListed looks an optional name up in a listing. If this user may not read that, the text is taken on trust.
func findListed(key, what, text string, read func() ([]resource, error)) (resource, error) {
	if text == "" {
		return resource{}, nil
	}
	items, err := read()
	switch {
	case refusedWith(err, http.StatusForbidden, ""):
		return resource{ID: text, Name: text}, nil
	case err != nil:
		return resource{}, err
	}
	return find(key, what, text, items)
}

type image struct {
	resource
	Status      string `json:"status"`
	MinDiskGiB  int    `json:"min_disk"`
	MinRAMMiB   int    `json:"min_ram"`
	Size        int64  `json:"size"`
	VirtualSize int64  `json:"virtual_size"`
	// OwnVolumes is set on an image that boots from a volume of its own accord.
	OwnVolumes any `json:"block_device_mapping"`
}

// diskGiB is the least disk that the image fits on.
func (i image) diskGiB() int {
	return max(i.MinDiskGiB, int((max(i.Size, i.VirtualSize)+1<<30-1)>>30))
}

func (i image) unusable() bool { return i.Status != "" && i.Status != "active" }

// findImage asks for the one image first, because a public cloud lists thousands.
func (p *provider) findImage(ctx context.Context) (image, error) {
	r := request{service: glance, path: "images", doing: "look up the image"}
	key, text, images := "image_name", p.shape.imageName, []image{{}}
	var err error
	narrow := r
	if p.shape.imageID != "" {
		key, text, narrow.path = "image_id", p.shape.imageID, pathOf("images", p.shape.imageID)
		err = p.do(ctx, narrow, &images[0])
	} else {
		// Without an operator of our own, Glance reads whatever precedes a colon as one.
		narrow.query = url.Values{"name": {"eq:" + text}}
		images, err = list[image](ctx, p.session, narrow, "images")
	}
	if err != nil && !refusedWith(err, http.StatusNotFound, "") && !refusedWith(err, http.StatusBadRequest, "") {
		return image{}, err
	}
	if !slices.ContainsFunc(images, func(i image) bool { return i.Name == text || i.ID == text }) {
		r.query = url.Values{"limit": {"1000"}}
		if images, err = list[image](ctx, p.session, r, "images"); err != nil {
			return image{}, err
		}
	}
	// A successor that is still uploading under the same name is no rival yet.
	found, err := find(key, "image", text, slices.DeleteFunc(slices.Clone(images), image.unusable))
	if err != nil {
		if waiting, err := find(key, "image", text, images); err == nil {
			return image{}, problem(key, text, "the image is %s; wait until it is active, or name another", waiting.Status)
		}
	}
	return found, err
}

type flavor struct {
	resource
	Cores   int `json:"vcpus"`
	RAMMiB  int `json:"ram"`
	DiskGiB int `json:"disk"`
}

func (p *provider) findFlavors(ctx context.Context) ([]flavor, error) {
	r := request{service: nova, path: "flavors/detail", doing: "look up the flavors"}
	flavors, err := list[flavor](ctx, p.session, r, "flavors")
	if err != nil {
		return nil, err
	}
	// Some clouds unlist old flavors that still boot.
	for _, id := range p.shape.flavorIDs {
		if _, err := find("", "", id, flavors); err == nil {
			continue
		}
		r.path = pathOf("flavors", id)
		unlisted, err := get[flavor](ctx, p.session, r, "flavor")
		if err == nil {
			flavors = append(flavors, unlisted)
		} else if !errors.Is(err, cloud.ErrNotFound) {
			return nil, err
		}
	}
	return findAll(p.shape.flavors(), "flavor", flavors)
}

type zone struct {
	Name  string `json:"zoneName"`
	State struct {
		Available *bool `json:"available"`
	} `json:"zoneState"`
}

func (z zone) named() setting.Named { return byName(z.Name) }

func (p *provider) findZones(ctx context.Context) ([]zone, error) {
	if len(p.shape.zones) == 0 && !p.pool.SpreadZones {
		return []zone{{}}, nil
	}
	zones, err := list[zone](ctx, p.session, request{service: nova, path: "os-availability-zone", doing: "look up the zones"}, "availabilityZoneInfo")
	if err != nil {
		return nil, err
	}
	if len(p.shape.zones) > 0 {
		return findAll(choice{"availability_zones", p.shape.zones}, "zone", zones)
	}
	// nova is where hosts land that were put in no zone.
	zones = slices.DeleteFunc(zones, func(z zone) bool { return z.Name == "nova" || z.Name == "" })
	if len(zones) == 0 {
		return []zone{{}}, nil
	}
	slices.SortFunc(zones, func(a, b zone) int { return strings.Compare(a.Name, b.Name) })
	return zones, nil
}

// owned is a resource of Neutron, which shows an administrator those of every project.
type owned struct {
	resource
	Project string `json:"project_id"`
}

type network struct {
	owned
	Shared   bool     `json:"shared"`
	External bool     `json:"router:external"`
	Up       *bool    `json:"admin_state_up"`
	Subnets  []string `json:"subnets"`
}

func fields(names ...string) url.Values { return url.Values{"fields": names} }

// findNetworks returns the server's networks, and the one that floating IPs come from.
func (p *provider) findNetworks(ctx context.Context, projectID string) (chosen []network, external network, err error) {
	all, err := list[network](ctx, p.session, request{service: neutron, path: "networks", doing: "look up the networks",
		query: fields("id", "name", "project_id", "shared", "router:external", "admin_state_up", "subnets")}, "networks")
	if err != nil {
		return nil, external, err
	}
	only := func(keep func(network) bool) []network {
		return slices.DeleteFunc(slices.Clone(all), func(n network) bool { return !keep(n) })
	}
	usable := only(func(n network) bool { return (n.Project == projectID || n.Shared) && (n.Up == nil || *n.Up) })
	if names := p.shape.networks(); names.key != "" {
		if chosen, err = findAll(names, "network", usable); err != nil {
			chosen, err = findAll(names, "network", all)
		}
	} else if len(usable) > 1 {
		var names []string
		for _, n := range usable {
			names = append(names, cmp.Or(n.Name, n.ID))
		}
		err = problem("network_name", "", "Nova will not choose between several networks; name one, such as %s",
			strings.Join(setting.Nearest("", names), ", "))
	}
	var externalErr error
	if name := p.shape.externalNetwork; name != "" {
		external, externalErr = find("floatingip_pool_name", "external network", name, only(func(n network) bool { return n.External }))
	}
	return chosen, external, combine(err, externalErr)
}

func (p *provider) findSecurityGroups(ctx context.Context, projectID string) ([]owned, error) {
	if len(p.pool.SecurityGroups) == 0 {
		return nil, nil
	}
	groups, err := list[owned](ctx, p.session, request{service: neutron, path: "security-groups",
		query: fields("id", "name", "project_id"), doing: "look up the security groups"}, "security_groups")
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

func (p *provider) findKey(ctx context.Context) (resource, error) {
	return findListed("key_name", "key pair", p.shape.keyName, func() (keys []resource, err error) {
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
	return findListed("server_group_id", "server group", p.shape.serverGroup, func() ([]resource, error) {
		return list[resource](ctx, p.session, serverGroupListing, "server_groups")
	})
}

// findVolumeType takes the type on trust where the catalog hides Cinder, as Nova may still reach it.
func (p *provider) findVolumeType(ctx context.Context) (resource, error) {
	found, err := findListed("boot_volume_type", "volume type", p.shape.volumeType, func() ([]resource, error) {
		return list[resource](ctx, p.session, request{service: cinder, path: "types", doing: "look up the volume type"}, "volume_types")
	})
	if errors.Is(err, errNoService) {
		return resource{ID: p.shape.volumeType}, nil
	}
	return found, err
}

func (p *provider) findSubnet(ctx context.Context) (resource, error) {
	if p.options.lbPool == "" {
		return resource{}, nil
	}
	return findListed("lb_subnet_id", "subnet", p.options.lbSubnet, func() ([]resource, error) {
		return list[resource](ctx, p.session, request{service: neutron, path: "subnets", query: fields("id", "name"), doing: "look up the subnet"}, "subnets")
	})
}
