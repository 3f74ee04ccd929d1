package exoscale

import (
	"context"
	"strings"
	"time"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// catalog is what one zone has, of the kinds that a policy names.
type catalog struct {
	types     []v3.InstanceType
	templates []v3.Template // with template_id, that one or none

	securityGroups []v3.SecurityGroup
	networks       []v3.PrivateNetwork
	elasticIPs     []v3.ElasticIP

	sshKeys, antiAffinityGroups, deployTargets []setting.Named
}

// readCatalog takes one round trip.
func (p *provider) readCatalog(ctx context.Context, z *zone) (catalog, error) {
	var c catalog
	var reads []func() error
	s := p.serverSpec
	for _, kind := range []struct {
		wanted bool
		read   func() error
	}{
		{true, func() (err error) { c.types, err = z.readTypes(ctx); return err }},
		{true, func() (err error) { c.templates, err = z.readTemplates(ctx, s); return err }},
		{len(p.pool.SecurityGroups) > 0, func() (err error) { c.securityGroups, err = z.readSecurityGroups(ctx); return err }},
		{len(s.sshKeys) > 0, func() (err error) { c.sshKeys, err = z.readSSHKeys(ctx); return err }},
		{s.usesGroups(), func() (err error) { c.antiAffinityGroups, err = z.readAntiAffinityGroups(ctx); return err }},
		{s.deployTarget != "", func() (err error) { c.deployTargets, err = z.readDeployTargets(ctx); return err }},
		{len(s.privateNetworks) > 0, func() (err error) { c.networks, err = z.networks.Get(ctx, time.Now()); return err }},
		{len(s.sharedIPs) > 0, func() (err error) { c.elasticIPs, err = z.elasticIPs.Get(ctx, time.Now()); return err }},
	} {
		if kind.wanted {
			reads = append(reads, kind.read)
		}
	}
	err := async.All(reads...)
	return c, err
}

func (z *zone) readTypes(ctx context.Context) ([]v3.InstanceType, error) {
	const doing = "listing instance types"
	reply, err := z.client.ListInstanceTypes(ctx)
	if err != nil {
		return nil, z.explain(doing, err)
	}
	_, err = namesOf(z, doing, reply.InstanceTypes, typeName)
	return reply.InstanceTypes, err
}

func (z *zone) readTemplates(ctx context.Context, s *serverSpec) ([]v3.Template, error) {
	const doing = "looking up templates"
	var templates []v3.Template
	if s.templateID != "" {
		template, err := z.client.GetTemplate(ctx, v3.UUID(strings.ToLower(s.templateID)))
		if absent(err) {
			return nil, nil
		}
		if err != nil {
			return nil, z.explain(doing, err)
		}
		templates = []v3.Template{*template}
	} else {
		reply, err := z.client.ListTemplates(ctx, v3.ListTemplatesWithVisibility(s.templateVisibility))
		if err != nil {
			return nil, z.explain(doing, err)
		}
		templates = reply.Templates
	}
	_, err := namesOf(z, doing, templates, templateName)
	return templates, err
}

func (z *zone) readSecurityGroups(ctx context.Context) ([]v3.SecurityGroup, error) {
	const doing = "listing security groups"
	reply, err := z.client.ListSecurityGroups(ctx)
	if err != nil {
		return nil, z.explain(doing, err)
	}
	_, err = namesOf(z, doing, reply.SecurityGroups, securityGroupName)
	return reply.SecurityGroups, err
}

func (z *zone) readSSHKeys(ctx context.Context) ([]setting.Named, error) {
	const doing = "listing SSH keys"
	reply, err := z.client.ListSSHKeys(ctx)
	if err != nil {
		return nil, z.explain(doing, err)
	}
	// A key has no ID. With its name as one, an exact match would not win over a match in another case.
	return namesOf(z, doing, reply.SSHKeys, func(k v3.SSHKey) setting.Named { return named(v3.UUID("key "+k.Name), k.Name) })
}

func (z *zone) readAntiAffinityGroups(ctx context.Context) ([]setting.Named, error) {
	const doing = "listing anti-affinity groups"
	reply, err := z.client.ListAntiAffinityGroups(ctx)
	if err != nil {
		return nil, z.explain(doing, err)
	}
	return namesOf(z, doing, reply.AntiAffinityGroups, func(g v3.AntiAffinityGroup) setting.Named { return named(g.ID, g.Name) })
}

func (z *zone) readNetworks(ctx context.Context) ([]v3.PrivateNetwork, error) {
	const doing = "listing private networks"
	reply, err := z.client.ListPrivateNetworks(ctx)
	if err != nil {
		return nil, z.explain(doing, err)
	}
	_, err = namesOf(z, doing, reply.PrivateNetworks, networkName)
	return reply.PrivateNetworks, err
}

func (z *zone) readDeployTargets(ctx context.Context) ([]setting.Named, error) {
	const doing = "listing deploy targets"
	reply, err := z.client.ListDeployTargets(ctx)
	if err != nil {
		return nil, z.explain(doing, err)
	}
	return namesOf(z, doing, reply.DeployTargets, func(t v3.DeployTarget) setting.Named { return named(t.ID, t.Name) })
}

// namesOf refuses a reply without its list or an ID, so that it is not blamed on the policy.
func namesOf[T any](z *zone, doing string, items []T, name func(T) setting.Named) ([]setting.Named, error) {
	if items == nil {
		return nil, z.lacks(doing, "list")
	}
	names := make([]setting.Named, len(items))
	for i, item := range items {
		if names[i] = name(item); names[i].ID == "" {
			return nil, z.lacks(doing, "ID for an item")
		}
	}
	return names, nil
}

func named(id v3.UUID, name string) setting.Named { return setting.Named{ID: string(id), Name: name} }

func itself(n setting.Named) setting.Named { return n }

func networkName(n v3.PrivateNetwork) setting.Named { return named(n.ID, n.Name) }

func securityGroupName(g v3.SecurityGroup) setting.Named { return named(g.ID, g.Name) }

func templateName(t v3.Template) setting.Named { return named(t.ID, t.Name) }

func typeName(t v3.InstanceType) setting.Named {
	return named(t.ID, string(t.Family)+"."+string(t.Size))
}
