package exoscale

import (
	"cmp"
	"context"
	"slices"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

const usualDiskGiB = 50

func guide() cloud.Guide {
	return cloud.Guide{
		Title: "Exoscale",
		Login: cloud.LoginGuide{
			Hint: "EXOSCALE_API_KEY and EXOSCALE_API_SECRET", Prefix: "EXOSCALE_",
			PathVariables: []string{"EXOSCALE_CONFIG"}, ProfileKey: keyAccount,
		},
		IDFile: "/sys/class/dmi/id/product_uuid", IDSource: "Exoscale makes it the DMI product UUID.",
		Choices: choices, Draft: draft,
	}
}

func choices(ctx context.Context, of cloud.Session, topic cloud.Topic, picked cloud.Picks) (cloud.Menu, error) {
	all, err := of.(*session).allZones(ctx)
	if err != nil {
		return cloud.Menu{}, err
	}
	menu := cloud.Menu{Optional: topic > cloud.TopicSize}
	if topic == cloud.TopicZones {
		for _, z := range all {
			menu.Choices = append(menu.Choices, cloud.Choice{Named: setting.Named{Name: z.name}})
		}
		return menu, nil
	}
	read := map[cloud.Topic]func(*zone, context.Context) ([]cloud.Choice, error){
		cloud.TopicImage: (*zone).templateChoices, cloud.TopicSize: (*zone).typeChoices, cloud.TopicNetwork: (*zone).networkChoices,
		cloud.TopicSecurityGroups: (*zone).securityGroupChoices, cloud.TopicSSHKey: (*zone).keyChoices,
	}[topic]
	zones, _ := pickZones(all, picked.Names(cloud.TopicZones))
	// A policy's names are looked up in each of its zones, so only what all of them have will do.
	for i, z := range zones {
		here, err := read(z, ctx)
		if err != nil {
			return menu, err
		}
		if i == 0 {
			menu.Choices = here
		}
		menu.Choices = slices.DeleteFunc(menu.Choices, func(choice cloud.Choice) bool {
			return !slices.ContainsFunc(here, func(other cloud.Choice) bool { return other.Name == choice.Name && other.Detail == choice.Detail })
		})
	}
	return menu, nil
}

// listedTemplate keeps the listing that a template came from.
type listedTemplate struct {
	name       string
	visibility v3.ListTemplatesVisibility
	bytes      int64
}

func (z *zone) templateChoices(ctx context.Context) (found []cloud.Choice, err error) {
	for _, visibility := range []v3.ListTemplatesVisibility{v3.ListTemplatesVisibilityPrivate, v3.ListTemplatesVisibilityPublic} {
		templates, err := z.readTemplates(ctx, &serverSpec{templateVisibility: visibility})
		if err != nil {
			return nil, err
		}
		for _, t := range templates {
			if newest, err := findTemplate("template", t.Name, templates); err == nil && newest.ID == t.ID {
				found = append(found, cloud.Choice{Named: templateName(t), Detail: string(visibility), Resolved: listedTemplate{t.Name, visibility, t.Size}})
			}
		}
	}
	return found, nil
}

func (z *zone) typeChoices(ctx context.Context) (found []cloud.Choice, err error) {
	types, err := z.readTypes(ctx)
	for _, t := range types {
		if (t.Authorized == nil || *t.Authorized) && (t.Zones == nil || slices.Contains(t.Zones, v3.ZoneName(z.name))) {
			found = append(found, cloud.Choice{Named: typeName(t), CPUs: int(t.Cpus), MemoryMB: int(t.Memory >> 20), Devices: int(t.Gpus)})
		}
	}
	return found, err
}

// networkChoices leaves out those without DHCP, on which the user data could not give the guest an address.
func (z *zone) networkChoices(ctx context.Context) (found []cloud.Choice, err error) {
	networks, err := z.readNetworks(ctx)
	for _, network := range networks {
		if network.StartIP != nil {
			found = append(found, cloud.Choice{Named: networkName(network), Detail: "private; Nomad then uses it alone"})
		}
	}
	return found, err
}

func (z *zone) securityGroupChoices(ctx context.Context) (found []cloud.Choice, err error) {
	groups, err := z.readSecurityGroups(ctx)
	for _, group := range groups {
		found = append(found, cloud.Choice{Named: securityGroupName(group)})
	}
	return found, err
}

func (z *zone) keyChoices(ctx context.Context) (found []cloud.Choice, err error) {
	keys, err := z.readSSHKeys(ctx)
	for _, key := range keys {
		found = append(found, cloud.Choice{Named: setting.Named{Name: key.Name}})
	}
	return found, err
}

func draft(picked cloud.Picks, diskGiB int) (d cloud.Draft) {
	add := func(name string, value any) { d.Keys = append(d.Keys, cloud.DraftKey{Name: name, Value: value}) }
	add(keyZones, picked.Names(cloud.TopicZones))
	if len(picked[cloud.TopicZones]) > 1 {
		add("evenly_split_azs", true)
	}
	add(keyInstanceType, picked.Names(cloud.TopicSize))
	template, listed := cloud.Picked[listedTemplate](picked, cloud.TopicImage)
	if names := picked.Names(cloud.TopicImage); !listed && slices.ContainsFunc(names, isID) {
		add(keyTemplateID, names)
	} else {
		// An ID holds in one zone alone. With its visibility, the name is enough even where a template of the other kind shares it.
		add(keyTemplateName, []string{cmp.Or(template.name, names[0])})
		add("template_visibility", string(cmp.Or(template.visibility, v3.ListTemplatesVisibilityPublic)))
	}
	add(keyDiskSize, cmp.Or(diskGiB, max(usualDiskGiB, int((template.bytes+gibibyte-1)/gibibyte))))
	add(keyNetworks, picked.Names(cloud.TopicNetwork))
	add(keySecurityGroups, picked.Names(cloud.TopicSecurityGroups))
	add(keySSHKeys, picked.Names(cloud.TopicSSHKey))
	if len(picked[cloud.TopicNetwork]) > 0 {
		d.PrivateInterface = "eth1"
	}
	return d
}
