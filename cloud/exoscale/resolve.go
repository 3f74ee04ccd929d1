package exoscale

import (
	"context"
	"slices"
	"strings"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting/sizelist"
)

func (p *provider) Resolve(ctx context.Context) (cloud.Blueprint, error) {
	all, err := p.allZones(ctx, p.serverSpec.zones...)
	if err != nil {
		return cloud.Blueprint{}, err
	}
	zones, problems := pickZones(all, p.serverSpec.zones)
	resolvers := make([]*resolver, len(zones))
	err = async.Each(zones, len(zones), func(i int, z *zone) error {
		found, err := p.readCatalog(ctx, z)
		resolvers[i] = &resolver{pool: p.pool, serverSpec: p.serverSpec, zone: z.name, catalog: found}
		return err
	})
	if err != nil {
		return cloud.Blueprint{}, err
	}

	blueprint := cloud.Blueprint{ZonesListed: true, Attaches: p.serverSpec.attaches(), SizeNames: typeNames(resolvers)}
	listed, unknownTypes := chooseTypes(p.serverSpec, resolvers)
	unknownIPs := findUnknownSharedIPs(p.serverSpec.sharedIPs, resolvers)
	for _, r := range resolvers {
		offers := r.offers(listed)
		if len(unknownIPs) == 0 {
			r.checkSharedIPs()
		}
		if len(offers) == 0 && len(unknownTypes) == 0 {
			r.problems.Errorf(keyInstanceType, strings.Join(p.serverSpec.instanceTypes, ", "),
				"no such type is offered; add one that is, or drop the zone")
		}
		blueprint.Offers = append(blueprint.Offers, offers...)
	}
	problems = slices.Concat(problems, unknownTypes, unknownIPs, mergeProblems(resolvers))
	p.warnOnce(problems.Warnings())
	if err := problems.Err(); err != nil {
		return cloud.Blueprint{}, cloud.Errorf(cloud.ErrInvalid, "%w", err)
	}
	return blueprint, nil
}

// warnOnce logs what does not stop a launch. check shows the same lines.
func (p *provider) warnOnce(warnings setting.Problems) {
	for _, warning := range warnings {
		if _, known := p.warned.LoadOrStore(warning, true); !known {
			p.log.Warn(warning.Error(), "pool", p.pool.Name)
		}
	}
}

// resolvedOffer is a create, less what differs from one instance to the next.
type resolvedOffer struct {
	v3.CreateInstanceRequest
	rotatingGroups []setting.Named
}

// resolver turns a policy's names into one zone's IDs.
type resolver struct {
	pool       cloud.PoolSpec
	serverSpec *serverSpec
	zone       string
	catalog
	problems setting.Problems
}

func (r *resolver) offers(listed []sizelist.Entry) []cloud.Offer {
	request, traits, cost := r.common()
	var closed string
	if r.closed() {
		closed = "Exoscale offers no instance type in " + r.zone + " now"
	}
	var offers []cloud.Offer
	var types []v3.InstanceType
	for rank, entry := range listed {
		i := slices.IndexFunc(r.types, func(t v3.InstanceType) bool { return typeName(t).Name == entry.Name })
		if i < 0 {
			continue
		}
		found := r.types[i]
		if closed == "" && !r.offered(found) || entry.Matched && r.unusable(found) != "" {
			continue
		}
		if found.Authorized != nil && !*found.Authorized {
			r.problems.Errorf(keyInstanceType, entry.Name, "the organisation is not authorised to use it; ask Exoscale's support, or choose another")
		}
		types = append(types, found)
		sized := request
		sized.InstanceType, traits.Size = &v3.InstanceType{ID: found.ID}, string(found.ID)
		offers = append(offers, cloud.Offer{
			Zone: r.zone, Rank: rank, SizeName: typeName(found).Name, Traits: traits, Cost: withGPUs(cost, found), Closed: closed, Resolved: &sized,
			CPUs: int(found.Cpus), MemoryMB: int(found.Memory >> 20), Devices: int(found.Gpus),
		})
	}
	r.checkDisk(types)
	return offers
}

func (r *resolver) offered(t v3.InstanceType) bool {
	return t.Zones == nil || slices.Contains(t.Zones, v3.ZoneName(r.zone))
}

// common resolves all but the instance type.
func (r *resolver) common() (resolvedOffer, cloud.Traits, map[string]int) {
	s := r.serverSpec
	networks := findNetworks(s, r.networks, &r.problems)
	securityGroups := findAll(keySecurityGroups, "security group", r.pool.SecurityGroups, r.securityGroups, securityGroupName, &r.problems)
	r.checkReach(networks, securityGroups)

	request := v3.CreateInstanceRequest{
		DiskSize: int64(s.diskSize), PublicIPAssignment: s.publicIP, Template: &v3.Template{ID: r.templateID()},
		SecurebootEnabled: ifTrue(s.secureBoot), TpmEnabled: ifTrue(s.tpm),
	}
	cost := map[string]int{quotaInstances: 1}
	if s.elasticIP {
		cost[quotaElasticIPs] = 1
	}
	for _, group := range securityGroups {
		request.SecurityGroups = append(request.SecurityGroups, v3.SecurityGroup{ID: group.ID})
	}
	for _, key := range findAll(keySSHKeys, "SSH key", s.sshKeys, r.sshKeys, itself, &r.problems) {
		request.SSHKeys = append(request.SSHKeys, v3.SSHKey{Name: key.Name})
	}
	fixed, rotating := findGroups(s, r.antiAffinityGroups, &r.problems)
	for _, group := range fixed {
		request.AntiAffinityGroups = append(request.AntiAffinityGroups, v3.AntiAffinityGroup{ID: v3.UUID(group.ID)})
		cost[groupQuotaName(group)] = 1
	}
	if len(rotating) > 0 {
		cost[groupQuotaName(rotating...)] = 1
	}
	if s.deployTarget != "" {
		for _, target := range findAll(keyDeployTarget, "deploy target", []string{s.deployTarget}, r.deployTargets, itself, &r.problems) {
			request.DeployTarget = &v3.DeployTarget{ID: v3.UUID(target.ID)}
		}
	}
	traits := cloud.Traits{
		Image:    string(request.Template.ID),
		Networks: idSet(networks, func(n v3.PrivateNetwork) v3.UUID { return n.ID }),
	}
	// Security groups filter the public interface, so an instance without one need not report them.
	if s.publicIP != v3.PublicIPAssignmentNone {
		traits.SecurityGroups = idSet(request.SecurityGroups, func(g v3.SecurityGroup) v3.UUID { return g.ID })
	}
	return resolvedOffer{request, rotating}, traits, cost
}

func findNetworks(s *serverSpec, among []v3.PrivateNetwork, problems *setting.Problems) []v3.PrivateNetwork {
	return findAll(keyNetworks, "private network", s.privateNetworks, among, networkName, problems)
}

// findAll returns each item once, however many texts name it.
func findAll[T any](key, what string, texts []string, among []T, name func(T) setting.Named, problems *setting.Problems) (found []T) {
	for _, text := range texts {
		item, err := setting.Find(what, text, among, name)
		if err != nil {
			problems.Errorf(key, text, "%v", err)
		} else if !slices.ContainsFunc(found, func(other T) bool { return name(other) == name(item) }) {
			found = append(found, item)
		}
	}
	return found
}

// mergeProblems states each problem once, with the zones that have it.
func mergeProblems(resolvers []*resolver) (merged setting.Problems) {
	zones := map[setting.Problem][]string{}
	for _, r := range resolvers {
		for _, problem := range r.problems {
			if zones[problem] == nil {
				merged = append(merged, problem)
			}
			zones[problem] = append(zones[problem], r.zone)
		}
	}
	for i, problem := range merged {
		merged[i].Fix = "in " + strings.Join(zones[problem], ", ") + ": " + problem.Fix
	}
	return merged
}
