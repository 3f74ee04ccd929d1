package openstack

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// An ownerMark, such as a floating IP's description, is "na_pool:<pool> na_server:<server ID>". This is a stored format.
const descriptionServer = " " + cloud.MarkPrefix + "server:"

// lostReplyAttempts is how often a create is sent whose effect could not be found.
const lostReplyAttempts = 3

type floatingIP struct {
	ID          string `json:"id"`
	Address     string `json:"floating_ip_address"`
	Network     string `json:"floating_network_id"`
	Port        string `json:"port_id"`
	Description string `json:"description"`
	Created     string `json:"created_at"`
	PortDetails *struct {
		Device string `json:"device_id"`
	} `json:"port_details"`
	// Forwardings carry traffic for a floating IP that is on no port.
	Forwardings []struct{} `json:"port_forwardings"`
}

func (p *provider) ownerMark(serverID string) string {
	return p.poolTag() + descriptionServer + serverID
}

// floatingIPOwner returns the server that a description names, if it is this pool's mark.
func (p *provider) floatingIPOwner(description string) (string, bool) {
	id, ok := strings.CutPrefix(description, p.ownerMark(""))
	return id, ok && id != "" && !strings.Contains(id, " ")
}

func (p *provider) floatingIPs(ctx context.Context, filter url.Values) ([]floatingIP, error) {
	return list[floatingIP](ctx, p.session, request{service: neutron, path: "floatingips", query: filter, doing: "list the floating IPs"}, "floatingips")
}

func (p *provider) floatingIPsOn(ctx context.Context, ports []port) ([]floatingIP, error) {
	if len(ports) == 0 { // no filter would match them all
		return nil, nil
	}
	var ids []string
	for _, port := range ports {
		ids = append(ids, port.ID)
	}
	found, err := p.floatingIPs(ctx, url.Values{"port_id": ids})
	return slices.DeleteFunc(found, func(ip floatingIP) bool { return !slices.Contains(ids, ip.Port) }), notAbsence(err)
}

func (p *provider) updateFloatingIP(ctx context.Context, ip floatingIP, change map[string]string) error {
	return p.do(ctx, request{service: neutron, method: http.MethodPut, path: pathOf("floatingips", ip.ID),
		body: map[string]any{"floatingip": change}, doing: "update floating IP " + ip.Address}, nil)
}

func (p *provider) attachFloatingIP(ctx context.Context, instance cloud.Instance, ports []port, externalNetwork string) (err error) {
	for attempt := 0; ; attempt++ {
		present, lookErr := p.floatingIPsOn(ctx, ports)
		switch {
		case lookErr != nil:
			return lookErr
		case slices.ContainsFunc(present, func(ip floatingIP) bool { return ip.Network == externalNetwork }):
			return nil
		case attempt == lostReplyAttempts:
			return err
		}
		if err = p.bindFloatingIP(ctx, instance, ports, externalNetwork); !errors.Is(err, cloud.ErrUnknownOutcome) {
			return err
		}
	}
}

// bindFloatingIP gives one to the first port that has a route to the external network. Neutron allows an
// address only one from each network, so even a create that overtakes a lost one cannot make a second.
func (p *provider) bindFloatingIP(ctx context.Context, instance cloud.Instance, ports []port, externalNetwork string) error {
	mark := p.ownerMark(instance.ID)
	marked, err := p.floatingIPs(ctx, url.Values{"description": {mark}})
	if err != nil {
		return notAbsence(err)
	}
	loose := slices.IndexFunc(marked, func(ip floatingIP) bool {
		return ip.Description == mark && ip.Port == "" && len(ip.Forwardings) == 0 && ip.Network == externalNetwork
	})
	err = cloud.Errorf(cloud.ErrInvalid, "server %s has no IPv4 address for a floating IP", instance.Name)
	for _, port := range ports {
		address, ok := port.address(func(ip fixedIP) bool { return ip.Address.Is4() })
		if !ok {
			continue
		}
		binding := map[string]string{"port_id": port.ID, "fixed_ip_address": address.String()}
		if loose >= 0 {
			err = p.updateFloatingIP(ctx, marked[loose], binding)
		} else {
			binding["floating_network_id"], binding["description"] = externalNetwork, mark
			err = p.do(ctx, request{service: neutron, method: http.MethodPost, path: "floatingips",
				body: map[string]any{"floatingip": binding}, doing: "give server " + instance.Name + " a floating IP"}, nil)
		}
		switch {
		case refusedWith(err, http.StatusConflict, "FloatingIPPortAlreadyAssociated"):
			return nil
		case refusedWith(err, http.StatusConflict, "IpAddressGenerationFailure"), refusedWith(err, http.StatusBadRequest, "ExternalIpAddressExhausted"):
			return cloud.Errorf(cloud.ErrNoCapacity, "%v", err)
		case !refusedWith(err, http.StatusNotFound, "ExternalGatewayForFloatingIPNotFound"):
			return notAbsence(err)
		}
	}
	return notAbsence(err)
}

// settleFloatingIPs decides, while the server's ports still exist, which of its floating IPs go with it.
func (p *provider) settleFloatingIPs(ctx context.Context, instance cloud.Instance) (marked bool, err error) {
	ports, err := p.ports(ctx, instance.ID)
	if err != nil {
		return false, err
	}
	present, err := p.floatingIPsOn(ctx, ports)
	if err != nil {
		return false, err
	}
	for _, ip := range present {
		goes, err := p.settleFloatingIP(ctx, ip, instance)
		marked = marked || goes
		if err := unlessGone(err); err != nil {
			return marked, err
		}
	}
	return marked, nil
}

// settleFloatingIP marks one that goes with the server, so that any process can release it once the server is gone.
func (p *provider) settleFloatingIP(ctx context.Context, ip floatingIP, instance cloud.Instance) (goes bool, err error) {
	owner, ours := p.floatingIPOwner(ip.Description)
	if ours && owner == instance.ID {
		return true, nil
	}
	if chosen := p.options.releaseUnmarked; chosen != nil {
		goes = *chosen
	} else if goes, err = p.madeByOSNova(ctx, ip, instance); err != nil {
		return false, err
	}
	if goes {
		return true, p.updateFloatingIP(ctx, ip, map[string]string{"description": p.ownerMark(instance.ID)})
	}
	p.log.Warn("a floating IP without our mark will stay allocated; release it by hand, or set release_unmarked_floating_ips",
		"pool", p.pool.Name, "server", instance.Name, "floating_ip", ip.Address, "floating_ip_id", ip.ID)
	if ours { // a person moved it here, and once loose it would pass for its first server's orphan
		return false, p.updateFloatingIP(ctx, ip, map[string]string{"description": ""})
	}
	return false, nil
}

func (p *provider) markedFloatingIPs(ctx context.Context, projectID, ownerID string) ([]cloud.Attachment, error) {
	filter := url.Values{"project_id": {projectID}}
	if ownerID != "" {
		filter.Set("description", p.ownerMark(ownerID))
	}
	all, err := p.floatingIPs(ctx, filter)
	if err != nil {
		return nil, err
	}
	var attachments []cloud.Attachment
	for _, ip := range all {
		owner, ours := p.floatingIPOwner(ip.Description)
		if !ours || ip.ID == "" || ownerID != "" && owner != ownerID {
			continue
		}
		moved, err := p.moved(ctx, ip, owner)
		if err != nil {
			return nil, err
		}
		if !moved {
			attachments = append(attachments, cloud.Attachment{Kind: kindFloatingIP, ID: ip.ID, Label: ip.Address, Owner: cloud.Ref{ID: owner}})
		}
	}
	return attachments, nil
}

// moved is true if a person has put the floating IP on a port that is not its server's, or forwards ports through it.
func (p *provider) moved(ctx context.Context, ip floatingIP, owner string) (bool, error) {
	switch {
	case ip.Port == "":
		return len(ip.Forwardings) > 0, nil
	case ip.PortDetails != nil:
		return ip.PortDetails.Device != owner, nil
	}
	ports, err := p.ports(ctx, owner)
	return !slices.ContainsFunc(ports, func(port port) bool { return port.ID == ip.Port }), err
}

// releaseFloatingIP reads it again first, as a person may have taken it since it was listed.
func (p *provider) releaseFloatingIP(ctx context.Context, attachment cloud.Attachment) error {
	r := request{service: neutron, path: pathOf("floatingips", attachment.ID), doing: "release floating IP " + attachment.Label}
	ip, err := get[floatingIP](ctx, p.session, r, "floatingip")
	if err != nil {
		return unlessGone(err)
	}
	owner, ours := p.floatingIPOwner(ip.Description)
	if !ours || owner != attachment.Owner.ID {
		return cloud.Errorf(cloud.ErrRefused, "cannot %s: it no longer has the mark of server %s, so it is left alone", r.doing, attachment.Owner.ID)
	}
	moved, err := p.moved(ctx, ip, owner)
	if err != nil {
		return err
	}
	if moved {
		return cloud.Errorf(cloud.ErrRefused, "cannot %s: someone has put it to other use, so it is left alone", r.doing)
	}
	r.method = http.MethodDelete
	return unlessGone(p.do(ctx, r, nil))
}
