package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// usualVolumeGiB is for a flavor whose own disk will not do.
const usualVolumeGiB = 50

func guide() cloud.Guide {
	return cloud.Guide{
		Title: "OpenStack",
		Login: cloud.LoginGuide{
			Hint: "the OS_* variables of an openrc file, or from clouds.yaml with OS_CLOUD", Prefix: "OS_",
			PathVariables: []string{"OS_CACERT", "OS_CERT", "OS_KEY", "OS_CLIENT_CONFIG_FILE", "OS_CLIENT_SECURE_FILE"},
			ProfileKey:    "cloud", ProfileVariable: "OS_CLOUD",
		},
		IDFile: "/var/lib/cloud/data/instance-id", IDSource: "cloud-init learns it from OpenStack.",
		Choices: choices, Draft: draft,
	}
}

func choices(ctx context.Context, of cloud.Session, topic cloud.Topic, picked cloud.Picks) (cloud.Menu, error) {
	s := of.(*session)
	menu, err := map[cloud.Topic]func(context.Context, cloud.Picks) (cloud.Menu, error){
		cloud.TopicZones: s.zoneMenu, cloud.TopicImage: s.imageMenu, cloud.TopicSize: s.flavorMenu,
		cloud.TopicNetwork: s.networkMenu, cloud.TopicSecurityGroups: s.securityGroupMenu, cloud.TopicSSHKey: s.keyMenu,
	}[topic](ctx, picked)
	// A cloud may hide a listing, and still take the names in it.
	if refusedWith(err, http.StatusForbidden, "") || errors.Is(err, errNoService) {
		return menu, nil
	}
	return menu, err
}

func (s *session) zoneMenu(ctx context.Context, _ cloud.Picks) (cloud.Menu, error) {
	menu := cloud.Menu{Optional: true}
	zones, err := list[zone](ctx, s, request{service: nova, path: "os-availability-zone", doing: "list the zones"}, "availabilityZoneInfo")
	for _, z := range zones {
		// nova is where hosts land that were put in no zone.
		choice := cloud.Choice{Named: z.named(), Suggested: z.Name != "nova"}
		if z.State.Available != nil && !*z.State.Available {
			choice.Detail, choice.Suggested = "unavailable now", false
		}
		menu.Choices = append(menu.Choices, choice)
	}
	return menu, err
}

func (s *session) imageMenu(ctx context.Context, _ cloud.Picks) (menu cloud.Menu, err error) {
	// Anyone can give an image any name, so the menu shows whose it is.
	type listed struct {
		image
		Visibility string `json:"visibility"`
	}
	images, err := list[listed](ctx, s, request{service: glance, path: "images", query: url.Values{"limit": {"1000"}}, doing: "list the images"}, "images")
	for _, i := range images {
		if !i.unusable() {
			menu.Choices = append(menu.Choices, cloud.Choice{Named: i.named(), Detail: i.Visibility, Resolved: i.image})
		}
	}
	return menu, err
}

func (s *session) flavorMenu(ctx context.Context, picked cloud.Picks) (menu cloud.Menu, err error) {
	boot, _ := cloud.Picked[image](picked, cloud.TopicImage)
	// With a boot volume, no flavor is left out for its disk. draft adds one where it is needed.
	p := &provider{session: s, serverSpec: &serverSpec{volumeGiB: usualVolumeGiB}}
	flavors, err := p.readFlavors(ctx)
	for _, f := range flavors {
		if p.unusable(f, boot) != "" {
			continue
		}
		choice := cloud.Choice{Named: f.named(), CPUs: f.Cores, MemoryMB: f.RAMMiB, Devices: f.devices(), Resolved: f}
		choice.Detail = fmt.Sprintf("a disk of %d GiB", f.DiskGiB)
		if needsVolume(f, boot) {
			choice.Detail = "boots from a volume"
		}
		menu.Choices = append(menu.Choices, choice)
	}
	return menu, err
}

func needsVolume(f flavor, boot image) bool {
	return boot.OwnVolumes == nil && f.DiskGiB < max(boot.diskGiB(), 1)
}

func (s *session) networkMenu(ctx context.Context, _ cloud.Picks) (cloud.Menu, error) {
	menu := cloud.Menu{Optional: true}
	t, err := s.token(ctx, nil)
	if err != nil {
		return menu, err
	}
	networks, err := list[network](ctx, s, request{service: neutron, path: "networks", doing: "list the networks",
		query: fields("id", "name", "project_id", "shared", "router:external", "admin_state_up", "port_security_enabled")}, "networks")
	for _, n := range networks {
		if n.Project != t.projectID && !n.Shared || n.Up != nil && !*n.Up {
			continue
		}
		choice := cloud.Choice{Named: n.named(), Resolved: n}
		if n.External {
			choice.Detail = "external"
		}
		menu.Choices, menu.Optional = append(menu.Choices, choice), false
	}
	return menu, err
}

func (s *session) securityGroupMenu(ctx context.Context, picked cloud.Picks) (cloud.Menu, error) {
	menu := cloud.Menu{Optional: true}
	if n, _ := cloud.Picked[network](picked, cloud.TopicNetwork); n.PortSecurity != nil && !*n.PortSecurity {
		return menu, nil // Nova would fail each build that names a group
	}
	t, err := s.token(ctx, nil)
	if err != nil {
		return menu, err
	}
	groups, err := list[owned](ctx, s, request{service: neutron, path: "security-groups",
		query: fields("id", "name", "project_id"), doing: "list the security groups"}, "security_groups")
	ours := map[string]bool{}
	for _, group := range groups {
		ours[group.Name] = ours[group.Name] || group.Project == t.projectID
	}
	for _, group := range groups {
		if group.Project == t.projectID || !ours[group.Name] {
			menu.Choices = append(menu.Choices, cloud.Choice{Named: group.named()})
		}
	}
	return menu, err
}

func (s *session) keyMenu(ctx context.Context, _ cloud.Picks) (cloud.Menu, error) {
	menu := cloud.Menu{Optional: true}
	keys, err := list[struct{ Keypair struct{ Name string } }](ctx, s, request{service: nova, path: "os-keypairs", doing: "list the key pairs"}, "keypairs")
	for _, key := range keys {
		menu.Choices = append(menu.Choices, cloud.Choice{Named: byName(key.Keypair.Name)})
	}
	return menu, err
}

func draft(picked cloud.Picks, diskGiB int) cloud.Draft {
	keys := []cloud.DraftKey{
		{Name: "image_name", Value: picked.Names(cloud.TopicImage)},
		{Name: "flavor_name", Value: picked.Names(cloud.TopicSize)},
	}
	boot, _ := cloud.Picked[image](picked, cloud.TopicImage)
	for _, size := range picked[cloud.TopicSize] {
		if f, listed := size.Resolved.(flavor); listed && diskGiB == 0 && needsVolume(f, boot) {
			diskGiB = max(usualVolumeGiB, boot.diskGiB())
		}
	}
	if diskGiB > 0 {
		keys = append(keys, cloud.DraftKey{Name: "boot_volume_size", Value: diskGiB})
	}
	keys = append(keys,
		cloud.DraftKey{Name: "network_name", Value: picked.Names(cloud.TopicNetwork)},
		cloud.DraftKey{Name: "security_groups", Value: picked.Names(cloud.TopicSecurityGroups)},
		cloud.DraftKey{Name: "key_name", Value: picked.Names(cloud.TopicSSHKey)},
		cloud.DraftKey{Name: "availability_zones", Value: picked.Names(cloud.TopicZones)})
	if len(picked[cloud.TopicZones]) > 1 {
		keys = append(keys, cloud.DraftKey{Name: "evenly_split_azs", Value: true})
	}
	return cloud.Draft{Keys: keys}
}
