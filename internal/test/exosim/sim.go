// Package exosim is a strict HTTP simulator of Exoscale's compute API, for tests and the demo.
//
// It has an endpoint for each zone, checks signatures, decodes requests strictly, answers writes with
// operations that end later and can fail, and replaces labels whole. If the environment variable
// EXOSCALE_OPENAPI names Exoscale's OpenAPI file, every request and reply is also checked against it.
//
// The error for a quota, and the status of one for a wrong state, are as users have reported them. The wording of
// most other errors, and how long a deleted instance stays listed, are guesses.
package exosim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// What the simulated organisation has, beyond what Policy and AttachmentPolicy name.
const (
	// SpareZone is a fourth zone, which Zones and Policy leave out.
	SpareZone         = "bg-sof-1"
	SecurityGroup     = "nomad"
	SSHKey            = "operator"
	AntiAffinityGroup = "spread"
	// SecondAntiAffinityGroup is for a pool of more than eight.
	SecondAntiAffinityGroup = "spread-2"
	// ClosedSecurityGroup lets out HTTPS alone. OpenSecurityGroup lets out Nomad's ports alone.
	ClosedSecurityGroup = "https-out"
	OpenSecurityGroup   = "nomad-out"
	// UnmanagedNetwork has no DHCP.
	UnmanagedNetwork = "storage"
	DeployTarget     = "dedicated"
	// PrivateTemplate boots in legacy mode, and the public one with UEFI.
	PrivateTemplate = "nomad-client"
	// UnauthorizedSize is listed, but the organisation may not use it.
	UnauthorizedSize = "gpu3.small"
	// RareSize is offered in the first zone alone.
	RareSize = "memory.huge"
	// GPUSize has two cards of the family GPUQuota, whose quota is 0 until SetQuota raises it.
	GPUSize  = "gpua30.medium"
	GPUQuota = "gpua30"
)

const (
	apiKey    = "EXO0123456789abcdef01234567"
	apiSecret = "simulated-exoscale-secret"

	publicTemplate = "Linux Ubuntu 24.04 LTS 64-bit"
	privateNetwork = "backend"

	quotaInstances  = "instance"
	quotaElasticIPs = "elastic-ip"
)

// Sim is a simulated Exoscale organisation.
type Sim struct {
	options   cloudtest.SimOptions
	wire      sim.Wire
	spec      *spec // nil without EXOSCALE_OPENAPI
	callbacks sync.WaitGroup

	mu          sync.Mutex
	closed      bool
	serial      int
	zones       []*zone
	machines    map[string]*machine
	used        map[string]int // of the quotas that instances draw on
	usageLag    time.Duration
	timers      map[*time.Timer]bool
	limits      map[string]int
	soldOut     map[string]bool
	failures    map[string]failure // by operationId
	denied      map[string]bool
	called      map[string]bool
	sparse      bool
	appearAfter time.Duration
	violations  []string
}

type zone struct {
	name, endpoint string
	fault          cloudtest.ZoneFault
	templates      []*template
	machines       []*machine
	elasticIPs     []*elasticIP
	operations     map[string]*operation
}

var _ cloudtest.Simulator = (*Sim)(nil)

// New starts a simulator with one endpoint on the network for each zone.
func New(options cloudtest.SimOptions) *Sim {
	s := &Sim{
		options: options, machines: map[string]*machine{}, timers: map[*time.Timer]bool{}, used: map[string]int{},
		limits:  map[string]int{quotaInstances: -1, quotaElasticIPs: -1, GPUQuota: 0},
		soldOut: map[string]bool{}, failures: map[string]failure{}, denied: map[string]bool{}, called: map[string]bool{},
	}
	var err error
	if s.spec, err = specFromEnvironment(); err != nil {
		s.violate("%v", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range append(s.Zones(), SpareZone) {
		z := &zone{name: name, operations: map[string]*operation{}}
		s.addTemplate(z, publicTemplate, "public", 10)
		s.addTemplate(z, PrivateTemplate, "private", 20)
		z.endpoint = options.Network.Serve(s.handler(z)) + "/v2"
		s.zones = append(s.zones, z)
	}
	return s
}

// AgentConfig implements cloudtest.Simulator.
func (s *Sim) AgentConfig() map[string]string {
	return map[string]string{"api_key": apiKey, "api_secret": apiSecret, "api_endpoint": s.zones[0].endpoint}
}

// Policy implements cloudtest.Simulator.
func (s *Sim) Policy() map[string]string {
	return map[string]string{"zones": strings.Join(s.Zones(), ","), "instance_type": s.Sizes()[0], "template_name": publicTemplate}
}

// AttachmentPolicy implements cloudtest.Simulator.
func (s *Sim) AttachmentPolicy() map[string]string {
	return map[string]string{
		"private_networks": privateNetwork, "reverse_dns": "{{.Name}}.{{.Zone}}.example.com",
		"elastic_ip": "true", "elastic_ip_healthcheck": "mode=tcp,port=22",
	}
}

// Zones implements cloudtest.Simulator.
func (s *Sim) Zones() []string { return []string{"ch-gva-2", "de-fra-1", "at-vie-1"} }

// Sizes implements cloudtest.Simulator.
func (s *Sim) Sizes() []string { return []string{"standard.medium", "standard.large"} }

// Quotas implements cloudtest.Simulator. An anti-affinity group's room is fixed, so it is not among them.
func (s *Sim) Quotas() []string { return []string{quotaInstances, quotaElasticIPs} }

// Wire implements cloudtest.Simulator.
func (s *Sim) Wire() *sim.Wire { return &s.wire }

// Violations implements cloudtest.Simulator.
func (s *Sim) Violations() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.violations)
}

// Close implements cloudtest.Simulator. It waits for calls of PowerOn and PowerOff, and makes no more.
func (s *Sim) Close() {
	s.locked(func() {
		s.closed = true
		for timer := range s.timers {
			timer.Stop()
		}
	})
	s.callbacks.Wait()
}

func (s *Sim) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// The methods below need the lock.

func (s *Sim) violate(format string, args ...any) {
	s.violations = append(s.violations, fmt.Sprintf(format, args...))
}

// after runs f under the lock, at once if there is no time to wait.
func (s *Sim) after(wait time.Duration, f func()) {
	if wait <= 0 {
		f()
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		s.locked(func() {
			if delete(s.timers, timer); !s.closed {
				f()
			}
		})
	})
	s.timers[timer] = true
}

func (s *Sim) newID() string {
	s.serial++
	return fixedID(strconv.Itoa(s.serial))
}

// fixedID makes IDs the same on every run, so that a seeded test can be replayed.
func fixedID(parts ...string) string {
	return uuid.NewSHA1(uuid.NameSpaceOID, []byte("exosim/"+strings.Join(parts, "/"))).String()
}

func (s *Sim) zone(name string) *zone {
	for _, z := range s.zones {
		if z.name == name {
			return z
		}
	}
	panic("exosim: there is no zone " + name)
}
