package openstack

import (
	"cmp"
	"context"
	"strconv"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// resolved is what the names of a policy stand for.
type resolved struct {
	image             image
	flavors           []flavor
	zones             []zone
	networks          foundNetworks
	securityGroups    []owned
	key, serverGroup  resource
	volumeTypes       map[string]resource // by the policy's text
	defaultVolumeType string
}

// Resolve implements cloud.Provider. When the names are right, it takes one round of concurrent requests.
func (p *provider) Resolve(ctx context.Context) (cloud.Blueprint, error) {
	t, err := p.token(ctx, nil)
	if err != nil {
		return cloud.Blueprint{}, err
	}
	var r resolved
	err = gather(
		func() error { return p.findImageAndFlavors(ctx, &r) },
		func() (err error) { r.zones, err = p.findZones(ctx); return err },
		func() (err error) { r.networks, err = p.findNetworks(ctx, t.projectID); return err },
		func() (err error) { r.securityGroups, err = p.findSecurityGroups(ctx, t.projectID); return err },
		func() (err error) { r.key, err = p.findKey(ctx); return err },
		func() (err error) { r.serverGroup, err = p.findServerGroup(ctx); return err },
		func() (err error) { r.volumeTypes, err = p.findVolumeTypes(ctx); return err },
		func() error { r.defaultVolumeType = p.findDefaultVolumeType(ctx); return nil },
		func() error { _, err := p.findSubnet(ctx); return err },
		func() error { return p.checkBalancer(ctx) },
	)
	if err := combine(err, p.checkFit(r), checkPortSecurity(r.networks.joined, r.securityGroups)); err != nil {
		return cloud.Blueprint{}, err
	}
	blueprint := cloud.Blueprint{ZonesListed: len(p.serverSpec.zones) > 0, Attaches: p.attaches()}
	for _, z := range r.zones {
		for rank, f := range r.flavors {
			offer := cloud.Offer{Zone: z.Name, Rank: rank, SizeName: cmp.Or(f.Name, f.ID), CPUs: f.Cores, MemoryMB: f.RAMMiB, Devices: f.devices(),
				Traits: r.traits(f), Cost: p.cost(f, r), Resolved: r.launchIDs(f)}
			if p.serverSpec.volumeGiB == 0 {
				offer.DiskMB = f.DiskGiB << 10
			}
			if z.State.Available != nil && !*z.State.Available {
				offer.Closed = "Nova marks the zone as unavailable"
			}
			blueprint.Offers = append(blueprint.Offers, offer)
		}
	}
	return blueprint, nil
}

// findImageAndFlavors reads both at once. Which flavors a pattern stands for depends on the image.
func (p *provider) findImageAndFlavors(ctx context.Context, r *resolved) error {
	var all []flavor
	var listed bool
	err := gather(
		func() (err error) { r.image, err = p.findImage(ctx); return err },
		func() (err error) { all, err = p.readFlavors(ctx); listed = err == nil; return err },
	)
	if !listed {
		return err
	}
	var flavorErr error
	r.flavors, flavorErr = p.chooseFlavors(all, r.image)
	return combine(err, flavorErr)
}

// checkFit finds a disk or a flavor that is too small for the image.
func (p *provider) checkFit(r resolved) error {
	var errs []error
	needed, volume, key := r.image.diskGiB(), p.serverSpec.volumeGiB, p.serverSpec.flavors().key
	if volume > 0 && volume < needed {
		errs = append(errs, problem("boot_volume_size", strconv.Itoa(volume), "image %s needs %d GiB; write that or more", r.image.Name, needed))
	}
	for _, f := range r.flavors {
		if f.RAMMiB > 0 && f.RAMMiB < r.image.MinRAMMiB {
			errs = append(errs, problem(key, f.Name, "it has %d MiB of RAM, and image %s needs %d; name a larger flavor",
				f.RAMMiB, r.image.Name, r.image.MinRAMMiB))
		}
		// Where the cloud's policy allows it, a flavor with no disk takes the image's size.
		if volume == 0 && r.image.ID != "" && r.image.OwnVolumes == nil && f.DiskGiB == 0 {
			p.warnOnce("%v", problem(key, f.Name, "it has no disk, and most clouds let only an administrator boot such a flavor without a volume; set boot_volume_size"))
		}
		if volume == 0 && r.image.OwnVolumes == nil && f.DiskGiB > 0 && f.DiskGiB < needed {
			errs = append(errs, problem(key, f.Name, "its disk is %d GiB, and image %s needs %d; name a larger flavor, or set boot_volume_size",
				f.DiskGiB, r.image.Name, needed))
		}
	}
	return combine(errs...)
}

// traits uses names, because a listing gives a server's flavor, networks and groups by name alone.
func (r resolved) traits(f flavor) cloud.Traits {
	var networks, groups []string
	for _, n := range r.networks.named {
		if n.Name == "" || len(n.Subnets) == 0 { // a listing would not show it
			networks = nil
			break
		}
		networks = append(networks, n.Name)
	}
	for _, group := range r.securityGroups {
		if group.Name == "" {
			groups = nil
			break
		}
		groups = append(groups, group.Name)
	}
	return cloud.Traits{Image: r.image.ID, Size: cmp.Or(f.Name, f.ID), Networks: sortedSet(networks), SecurityGroups: sortedSet(groups)}
}

func (r resolved) launchIDs(f flavor) launchIDs {
	ids := launchIDs{image: r.image.ID, flavor: f.ID, keyName: r.key.Name, serverGroup: r.serverGroup.ID,
		volumeTypes: map[string]string{}, imageHasVolumes: r.image.OwnVolumes != nil}
	for text, volumeType := range r.volumeTypes {
		ids.volumeTypes[text] = volumeType.ID
	}
	for _, n := range r.networks.named {
		ids.networks = append(ids.networks, n.ID)
	}
	for _, group := range r.securityGroups {
		ids.securityGroups = append(ids.securityGroups, group.ID)
	}
	// Only by name does Nova let the default group pass on a network without port security.
	if onlyDefault(r.securityGroups) {
		ids.securityGroups = []string{"default"}
	}
	return ids
}
