package exoscale

import (
	"slices"
	"strings"

	v3 "github.com/exoscale/egoscale/v3"
)

const (
	// nomadRPCPort is where a client finds its servers, unless they are set up otherwise.
	nomadRPCPort = 4647

	noNetwork = "an instance would have no network, and so no way to reach Nomad; add private_networks, or set public_ip to inet4"
)

func (s *serverSpec) hasNoNetwork() bool {
	return s.publicIP == v3.PublicIPAssignmentNone && len(s.privateNetworks) == 0
}

// checkReach looks for a way from an instance to Nomad. What a guest or another port could still make work is a warning.
func (r *resolver) checkReach(networks []v3.PrivateNetwork, groups []v3.SecurityGroup) {
	hasDHCP := func(network v3.PrivateNetwork) bool { return network.StartIP != nil }
	switch s := r.serverSpec; {
	case len(r.problems) > 0: // a wrong name may be the way
	case s.hasNoNetwork():
		r.problems.Errorf(keyPublicIP, string(s.publicIP), noNetwork)
	case s.publicIP == v3.PublicIPAssignmentNone && !slices.ContainsFunc(networks, hasDHCP):
		r.problems.Warnf(keyNetworks, strings.Join(s.privateNetworks, ", "), "with no public address and no DHCP, "+
			"an instance cannot reach Nomad unless the guest sets an address; use a managed private network")
	case len(networks) == 0 && blocksNomad(groups):
		r.problems.Warnf(keySecurityGroups, strings.Join(r.pool.SecurityGroups, ", "), "they have egress rules, and none lets out TCP port %d, "+
			"so an instance cannot reach Nomad at its usual port; add such a rule", nomadRPCPort)
	}
}

// blocksNomad applies Exoscale's rule that all traffic may leave until there is one egress rule.
func blocksNomad(groups []v3.SecurityGroup) bool {
	blocks := false
	for _, group := range groups {
		for _, rule := range group.Rules {
			if rule.FlowDirection != v3.SecurityGroupRuleFlowDirectionEgress {
				continue
			}
			coversPort := rule.EndPort == 0 || (rule.StartPort <= nomadRPCPort && nomadRPCPort <= rule.EndPort)
			if coversPort && (rule.Protocol == v3.SecurityGroupRuleProtocolTCP || rule.Protocol == v3.SecurityGroupRuleProtocolAll) {
				return false
			}
			blocks = true
		}
	}
	return blocks
}
