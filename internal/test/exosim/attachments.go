package exosim

import (
	"net/http"
	"slices"
	"strings"
)

type elasticIP struct {
	ID          string            `json:"id"`
	IP          string            `json:"ip"`
	Description string            `json:"description,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	HealthCheck *HealthCheck      `json:"healthcheck,omitempty"`
	shared      bool              // a person made it, so it is no leftover
	pending     bool              // it counts towards the quota, and no client sees it yet
}

// HealthCheck is what makes an elastic IP a managed one.
type HealthCheck struct {
	Mode          string `json:"mode"`
	Port          int    `json:"port"`
	URI           string `json:"uri,omitempty"`
	Interval      int    `json:"interval,omitempty"`
	Timeout       int    `json:"timeout,omitempty"`
	StrikesOK     int    `json:"strikes-ok,omitempty"`
	StrikesFail   int    `json:"strikes-fail,omitempty"`
	TLSSNI        string `json:"tls-sni,omitempty"`
	TLSSkipVerify bool   `json:"tls-skip-verify,omitempty"`
}

// AddSharedAddress makes an elastic IP by hand, and returns its ID and address. Without a health check it is manual.
func (s *Sim) AddSharedAddress(zone string, check *HealthCheck) (id, ip string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	address, z := s.newElasticIP(), s.zone(zone)
	address.HealthCheck, address.shared = check, true
	z.elasticIPs = append(z.elasticIPs, address)
	return address.ID, address.IP
}

// HealthCheckOf returns an elastic IP's, which is nil for a manual one.
func (s *Sim) HealthCheckOf(addressID string) *HealthCheck {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, z := range s.zones {
		if address, refused := z.elasticIP(addressID); refused == nil {
			return address.HealthCheck
		}
	}
	panic("exosim: there is no elastic IP " + addressID)
}

func (s *Sim) newElasticIP() *elasticIP {
	id := s.newID()
	return &elasticIP{ID: id, IP: s.newAddress(100).String()}
}

func (z *zone) elasticIP(id string) (*elasticIP, *refusal) {
	for _, address := range z.elasticIPs {
		if address.ID == id && !address.pending {
			return address, nil
		}
	}
	return nil, refuse(http.StatusNotFound, "Elastic IP not found")
}

func (z *zone) inUse(address *elasticIP) bool {
	return slices.ContainsFunc(z.machines, func(m *machine) bool { return slices.Contains(m.elasticIPs, address.ID) })
}

func (z *zone) dropElasticIP(address *elasticIP) {
	z.elasticIPs = slices.DeleteFunc(z.elasticIPs, func(other *elasticIP) bool { return other == address })
}

func listElasticIPs(c *call) (any, *refusal) {
	return object{"elastic-ips": slices.DeleteFunc(append([]*elasticIP{}, c.zone.elasticIPs...), func(address *elasticIP) bool {
		return address.pending
	})}, nil
}

func getElasticIP(c *call) (any, *refusal) { return c.zone.elasticIP(c.id) }

func createElasticIP(c *call) (any, *refusal) {
	var request struct {
		Description string            `json:"description"`
		Labels      map[string]string `json:"labels"`
		HealthCheck *HealthCheck      `json:"healthcheck"`
	}
	if refused := c.decode(&request); refused != nil {
		return nil, refused
	}
	if check := request.HealthCheck; check != nil && (check.Mode == "" || check.Port == 0) {
		return nil, c.malformed("a healthcheck needs a mode and a port")
	}
	if refused := c.sim.checkQuotas(map[string]int{quotaElasticIPs: 1}); refused != nil {
		return nil, refused
	}
	c.checkLabels(request.Labels)
	address := c.sim.newElasticIP()
	address.Description, address.Labels, address.pending = request.Description, request.Labels, true
	address.HealthCheck = request.HealthCheck
	c.zone.elasticIPs = append(c.zone.elasticIPs, address)
	return c.begin(address.ID, shortOperation, func(planned failure) failure {
		if address.pending = false; planned.failed() {
			c.zone.dropElasticIP(address)
		}
		return planned
	}), nil
}

func deleteElasticIP(c *call) (any, *refusal) {
	address, refused := c.zone.elasticIP(c.id)
	if refused != nil {
		return nil, refused
	}
	if c.zone.inUse(address) {
		return nil, refuse(http.StatusConflict, "The elastic IP is attached to an instance")
	}
	return c.briefly(address.ID, func() { c.zone.dropElasticIP(address) }), nil
}

func attachElasticIP(c *call) (any, *refusal) { return c.bindElasticIP(true) }

func detachElasticIP(c *call) (any, *refusal) { return c.bindElasticIP(false) }

func (c *call) bindElasticIP(attach bool) (any, *refusal) {
	if _, refused := c.zone.elasticIP(c.id); refused != nil {
		return nil, refused
	}
	return c.bind(attach, func(m *machine) *[]string { return &m.elasticIPs })
}

func attachNetwork(c *call) (any, *refusal) {
	if !has(c.zone.networks(), c.id) {
		return nil, refuse(http.StatusNotFound, "Private network not found")
	}
	return c.bind(true, func(m *machine) *[]string { return &m.networks })
}

// bind adds the call's ID to one of an instance's lists, or removes it. It cannot be repeated.
func (c *call) bind(attach bool, listOf func(*machine) *[]string) (any, *refusal) {
	var request struct {
		Instance reference `json:"instance"`
	}
	if refused := c.decode(&request); refused != nil {
		return nil, refused
	}
	m, refused := c.writable(request.Instance.ID, stateRunning, stateStopped, stateError)
	if refused != nil {
		return nil, refused
	}
	list := listOf(m)
	if m.busy {
		return nil, refuseBusy()
	}
	if slices.Contains(*list, c.id) == attach {
		return nil, refuse(http.StatusBadRequest, "The instance is already in the requested state")
	}
	m.busy = true
	return c.begin(c.id, shortOperation, func(planned failure) failure {
		m.busy, m.listed = false, nil
		switch {
		case planned.failed():
		case !m.exists():
			return failure{"not-found", "Instance not found"}
		case attach:
			*list = append(*list, c.id)
		default:
			*list = slices.DeleteFunc(*list, func(id string) bool { return id == c.id })
		}
		return planned
	}), nil
}

func getReverseDNS(c *call) (any, *refusal) {
	m, refused := c.shown(c.id)
	if refused != nil || m.reverseDNS == "" {
		return nil, refuse(http.StatusNotFound, "Reverse DNS record not found")
	}
	return object{"domain-name": m.reverseDNS}, nil
}

func updateReverseDNS(c *call) (any, *refusal) {
	var request struct {
		DomainName string `json:"domain-name"`
	}
	if refused := c.decode(&request); refused != nil {
		return nil, refused
	}
	m, refused := c.writable(c.id, stateStarting, stateRunning, stateStopping, stateStopped, stateMigrating)
	if refused != nil {
		return nil, refused
	}
	if request.DomainName == "" || !instanceName.MatchString(request.DomainName) || m.publicIP == "none" {
		return nil, refuse(http.StatusBadRequest, "A valid domain name and a public address are required")
	}
	return c.briefly(m.id, func() { m.reverseDNS = strings.TrimSuffix(request.DomainName, ".") + "." }), nil
}
