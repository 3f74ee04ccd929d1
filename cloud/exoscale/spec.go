package exoscale

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

const (
	keyZones          = "zones"
	keyInstanceType   = "instance_type"
	keyTemplateName   = "template_name"
	keyTemplateID     = "template_id"
	keyDiskSize       = "disk_size"
	keySSHKeys        = "ssh_keys"
	keyLabels         = "labels"
	keyAntiAffinity   = "anti_affinity_groups"
	keyRotation       = "rotating_anti_affinity_groups"
	keyHealthCheck    = "elastic_ip_healthcheck"
	keySharedIPs      = "shared_elastic_ips"
	keySecureBoot     = "secure_boot"
	keyNetworks       = "private_networks"
	keyPublicIP       = "public_ip"
	keyElasticIP      = "elastic_ip"
	keyReverseDNS     = "reverse_dns"
	keyDeployTarget   = "deploy_target"
	keySecurityGroups = "security_groups"

	// sampleID stands for an instance's random parts while a policy is checked.
	sampleID     = "a0b1c2d3-e4f5-4a6b-8c7d-9e0f1a2b3c4d"
	hostNameRule = "letters, digits and inner hyphens, in parts of at most 63 between dots, and at most 253 in all"
)

var (
	labelValue   = regexp.MustCompile(`^[A-Za-z*+!_?-][A-Za-z0-9*+!_?-]*$`)
	hostNamePart = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?$`)
)

type serverSpec struct {
	zones, instanceTypes     []string
	templateName, templateID string
	templateVisibility       v3.ListTemplatesVisibility
	diskSize                 int
	sshKeys                  []string
	labels                   map[string]string
	antiAffinityGroups       []string
	rotatingGroups           []string
	privateNetworks          []string
	publicIP                 v3.PublicIPAssignment
	elasticIP                bool
	healthCheck              healthCheck
	sharedIPs                []string
	secureBoot, tpm          bool
	reverseDNS               *domainTemplate
	deployTarget             string
}

func (s *serverSpec) Keys() []setting.Key {
	return []setting.Key{
		{Name: keyZones, Field: setting.CustomList("list", s.setZones), Idea: setting.IdeaZones, Required: true,
			Doc: "The zones to launch in, such as ch-gva-2. Zones are different cities, and private networks do not cross them."},
		{Name: keyInstanceType, Field: setting.CustomList("list", s.setInstanceTypes), Idea: setting.IdeaSize, Required: true,
			Doc: "Instance types in order of preference, each as medium, standard.medium, an ID or a pattern such as `standard.*`. " +
				"The next is tried when one has no capacity, or is not offered in a zone."},
		{Name: keyTemplateName, Field: setting.Text(&s.templateName), Idea: setting.IdeaImageName,
			Doc: "The template to boot, looked up in each zone at each scale-out. Of several with this name, the newest is taken. " +
				"Set this or template_id."},
		{Name: "template_visibility", Default: "public",
			Field: setting.Choice(&s.templateVisibility, v3.ListTemplatesVisibilityPublic, v3.ListTemplatesVisibilityPrivate),
			Doc:   "Whether template_name is one of Exoscale's templates (public) or of your own (private)."},
		{Name: keyTemplateID, Field: setting.Text(&s.templateID), Idea: setting.IdeaImageID,
			Doc: "The ID of the template to boot, which every zone of the policy must know. Set this or template_name."},
		{Name: keyDiskSize, Field: setting.Int(&s.diskSize, 10, 51200), Default: "50", Idea: setting.IdeaDisk,
			Doc: "The disk's size in GiB, from 10 to 51200, and no less than the template's. Each type has a largest disk."},
		{Name: keySSHKeys, Field: setting.List(&s.sshKeys), Idea: setting.IdeaSSHKey,
			Doc: "The names of SSH keys to put on each instance."},
		{Name: keyLabels, Field: setting.Pairs(&s.labels), Idea: setting.IdeaLabels,
			Doc: "Labels for each new instance. Keys may not begin with " + cloud.MarkPrefix + "."},
		{Name: keyAntiAffinity, Field: setting.List(&s.antiAffinityGroups), Idea: setting.IdeaSpread,
			Doc: "Anti-affinity groups that each instance joins, by name or ID. A group holds 8 instances, which caps the pool."},
		{Name: keyRotation, Field: setting.List(&s.rotatingGroups),
			Doc: "Anti-affinity groups to use in turn, by name or ID. Each instance joins the emptiest, so each group adds room for 8."},
		{Name: keyNetworks, Field: setting.List(&s.privateNetworks), Idea: setting.IdeaNetworks,
			Doc: "Private networks to attach before an instance first boots, by name or ID. Each zone needs its own of each name."},
		{Name: keyPublicIP, Default: "inet4",
			Field: setting.Choice(&s.publicIP, v3.PublicIPAssignmentInet4, v3.PublicIPAssignmentDual, v3.PublicIPAssignmentNone),
			Doc:   "Each instance's own public addresses: IPv4 (inet4), IPv4 and IPv6 (dual), or none."},
		{Name: keyElasticIP, Field: setting.Bool(&s.elasticIP), Default: "false", Idea: setting.IdeaPublicIP,
			Doc: "Gives each instance an elastic IP of its own, which is released when the instance is gone."},
		{Name: keyHealthCheck, Field: setting.CustomList("list of key=value", s.healthCheck.set),
			Doc: "Makes each new elastic IP a managed one, such as mode=http,port=8080,uri=/health. It also takes interval, timeout, " +
				"strikes_ok, strikes_fail, tls_sni and tls_skip_verify. With none, the guest must configure the address."},
		{Name: keySharedIPs, Field: setting.CustomList("list", s.setSharedIPs),
			Doc: "Existing elastic IPs that spread traffic over the pool, by address or ID, at least one in each zone. " +
				"An instance joins those of its zone, and leaves them before it is stopped or deleted."},
		{Name: keyReverseDNS, Field: setting.Custom("template", s.setReverseDNS),
			Doc: "A Go template for the reverse DNS name of each instance's public address. " +
				"It has the fields .Name, .ID, .PoolName and .Zone (or .AZ), and may not loop."},
		{Name: keyDeployTarget, Field: setting.Text(&s.deployTarget),
			Doc: "A deploy target to launch on, by name or ID, looked up in each zone."},
		{Name: keySecureBoot, Field: setting.Bool(&s.secureBoot), Default: "false",
			Doc: "Turns on secure boot, which needs a template that boots with UEFI."},
		{Name: "tpm", Field: setting.Bool(&s.tpm), Default: "false", Doc: "Gives each instance a virtual TPM."},
	}
}

func (s *serverSpec) setZones(items []string) error {
	for _, item := range items {
		if zone := strings.ToLower(item); !slices.Contains(s.zones, zone) {
			s.zones = append(s.zones, zone)
		}
	}
	if len(s.zones) == 0 {
		return errors.New("name at least one zone, such as ch-gva-2")
	}
	return nil
}

func (s *serverSpec) setInstanceTypes(items []string) error {
	if s.instanceTypes = items; len(items) == 0 {
		return errors.New("name at least one type, such as standard.medium")
	}
	return nil
}

func (s *serverSpec) setReverseDNS(text string) (err error) {
	s.reverseDNS, err = parseDomainTemplate(text)
	return err
}

func (s *serverSpec) Check(pool cloud.PoolSpec) setting.Problems {
	var problems setting.Problems
	switch {
	case s.templateName == "" && s.templateID == "":
		problems.Errorf(keyTemplateName, "", "a template is required; add template_name or template_id")
	case s.templateName != "" && s.templateID != "":
		problems.Errorf(keyTemplateID, s.templateID, "it contradicts template_name; keep one of the two")
	case s.templateID != "" && !isID(s.templateID):
		problems.Errorf(keyTemplateID, s.templateID, "write a UUID, or put a name in template_name")
	}
	if pool.Name != "" && (len(pool.Name) > 128 || !labelValue.MatchString(pool.Name)) {
		problems.Errorf("pool_name", pool.Name,
			"it becomes an Exoscale label; use at most 128 letters, digits and any of *+!-_?, with no digit first")
	}
	for _, key := range slices.Sorted(maps.Keys(s.labels)) {
		if strings.HasPrefix(strings.ToLower(key), cloud.MarkPrefix) {
			problems.Errorf(keyLabels, key, "keys that begin with %s are the plugin's own; rename it", cloud.MarkPrefix)
		}
	}
	if name := pool.InstanceName(sampleID); !isHostName(name) {
		key, value := "name_prefix", pool.NamePrefix
		if pool.FixedName != "" {
			key, value = "name", pool.FixedName
		}
		problems.Errorf(key, value, "an instance's name is its host name, and %.80q is not one; use %s", name, hostNameRule)
	} else if s.reverseDNS != nil {
		for _, zone := range s.zones {
			if _, err := s.reverseDNS.render(name, cloud.Ref{ID: sampleID, Zone: zone}, pool.Name); err != nil {
				problems.Errorf(keyReverseDNS, s.reverseDNS.text, "%v", err)
				break
			}
		}
	}
	return append(problems, s.checkAddresses()...)
}

func (s *serverSpec) checkAddresses() (problems setting.Problems) {
	switch {
	case s.healthCheck.given && !s.elasticIP:
		problems.Warnf(keyHealthCheck, "", "it has no effect; set %s = true, or remove it", keyElasticIP)
	case s.elasticIP && !s.healthCheck.given:
		problems.Warnf(keyElasticIP, "true", "without a health check it carries no traffic until the guest configures it; "+
			"add %s, or set that to none if the guest does", keyHealthCheck)
	}
	if s.publicIP != v3.PublicIPAssignmentNone {
		return problems
	}
	if s.reverseDNS != nil {
		problems.Errorf(keyReverseDNS, s.reverseDNS.text, "with public_ip = none there is no address to name; change one of the two")
	}
	const mayRefuse = "with public_ip = none Exoscale may refuse to attach it; set public_ip to inet4"
	if s.elasticIP {
		problems.Warnf(keyElasticIP, "true", mayRefuse)
	}
	if len(s.sharedIPs) > 0 {
		problems.Warnf(keySharedIPs, s.sharedIPs[0], mayRefuse)
	}
	// An error here would stop scale-in too. Resolve refuses the launch.
	if s.hasNoNetwork() {
		problems.Warnf(keyPublicIP, string(s.publicIP), noNetwork)
	}
	return problems
}

func (s *serverSpec) attaches() bool {
	return s.elasticIP || s.reverseDNS != nil || len(s.privateNetworks) > 0 || len(s.sharedIPs) > 0
}

func isHostName(name string) bool {
	return len(name) <= 253 && !slices.ContainsFunc(strings.Split(name, "."), func(part string) bool {
		return len(part) > 63 || !hostNamePart.MatchString(part)
	})
}

// isID guards every ID that goes into a URL, because the SDK does not escape them.
func isID(text string) bool {
	_, err := v3.ParseUUID(text)
	return err == nil && len(text) == len(sampleID)
}
