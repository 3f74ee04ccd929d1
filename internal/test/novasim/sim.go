// Package novasim simulates an OpenStack cloud over HTTP: Keystone, Nova, Glance, Neutron, Cinder and Octavia,
// as an ordinary member of one project meets them in the Zed release, awkward corners included.
package novasim

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// Sim is one simulated cloud. Its methods are safe for concurrent use.
type Sim struct {
	options cloudtest.SimOptions
	url     string
	wire    sim.Wire
	mux     *http.ServeMux

	mu         sync.Mutex
	closed     bool
	timers     map[*time.Timer]struct{}
	firing     sync.WaitGroup
	hooks      []func() // to call once the lock is released
	serial     int
	violations []string

	identity
	inventory
	compute
	networking
	balancer
	storage
}

var _ cloudtest.Simulator = (*Sim)(nil)

// New starts a cloud on the options' network.
func New(options cloudtest.SimOptions) *Sim {
	s := &Sim{options: options, mux: http.NewServeMux(), timers: map[*time.Timer]struct{}{}}
	s.startIdentity()
	s.startInventory()
	s.startCompute()
	s.startNetworking()
	s.startBalancer()
	s.startStorage()
	s.mux.Handle(internalPrefix+"/", http.StripPrefix(internalPrefix, s.mux))
	s.route("/", sim.OpLookup, func(r *http.Request) reply {
		s.violate("%s %s is no route", r.Method, r.URL.Path)
		return novaError(http.StatusNotFound, "The resource could not be found.")
	})
	s.url = options.Network.Serve(s.mux)
	return s
}

// Handler serves the same cloud, such as behind TLS. Keystone is at /identity/v3, and its catalog names
// whichever address it was reached at.
func (s *Sim) Handler() http.Handler { return s.mux }

// Wire implements cloudtest.Simulator.
func (s *Sim) Wire() *sim.Wire { return &s.wire }

// AgentConfig implements cloudtest.Simulator.
func (s *Sim) AgentConfig() map[string]string {
	return map[string]string{
		"auth_url": s.url + "/identity/v3", "username": demo.Name, "password": demo.Password,
		"domain_name": demo.Domain, "project_name": demo.Project, "region_name": defaultRegion,
	}
}

// Policy implements cloudtest.Simulator.
func (s *Sim) Policy() map[string]string {
	return map[string]string{
		"image_name": imageName, "flavor_name": flavors[0].Name, "network_name": private.name, "availability_zones": "az1,az2,az3",
	}
}

// AttachmentPolicy implements cloudtest.Simulator. It also names a server group, for the sake of its quota.
func (s *Sim) AttachmentPolicy() map[string]string {
	return map[string]string{
		"floatingip_pool_name": public.name, "server_group_id": serverGroupID,
		"lb_pool_id": balancerPoolID, "lb_member_port": "8080", "lb_subnet_id": private.subnetID(),
	}
}

// Violations implements cloudtest.Simulator.
func (s *Sim) Violations() []string {
	defer s.lock()()
	return append([]string(nil), s.violations...)
}

// Leftovers implements cloudtest.Simulator.
func (s *Sim) Leftovers() []string {
	defer s.lock()()
	var left []string
	for _, v := range s.volumes {
		if v.Server == "" {
			left = append(left, "volume "+v.ID)
		}
	}
	for _, ip := range s.floatingIPs {
		if ip.port == nil {
			left = append(left, "floating IP "+ip.address.String())
		}
	}
	for _, m := range s.members {
		if s.byID[m.Name[strings.LastIndex(m.Name, ":")+1:]] == nil {
			left = append(left, "load-balancer member "+m.Address)
		}
	}
	return left
}

// Close implements cloudtest.Simulator. It stops the clock, and waits for hooks that are running.
func (s *Sim) Close() {
	unlock := s.lock()
	s.closed = true
	for timer := range s.timers {
		if timer.Stop() {
			s.firing.Done()
		}
	}
	clear(s.timers)
	unlock()
	s.firing.Wait()
}

// lock returns the function that unlocks, and then calls the hooks that became due.
func (s *Sim) lock() func() {
	s.mu.Lock()
	return func() {
		hooks := s.hooks
		s.hooks = nil
		s.mu.Unlock()
		for _, hook := range hooks {
			hook()
		}
	}
}

// after runs f under the lock, which the caller holds. With no delay it runs at once.
func (s *Sim) after(delay time.Duration, f func()) {
	if delay <= 0 {
		f()
		return
	}
	if s.closed {
		return
	}
	s.firing.Add(1)
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		defer s.firing.Done()
		defer s.lock()()
		if !s.closed {
			delete(s.timers, timer)
			f()
		}
	})
	s.timers[timer] = struct{}{}
}

func (s *Sim) violate(format string, args ...any) {
	s.violations = append(s.violations, fmt.Sprintf(format, args...))
}

// newID looks random, but is the same in every run, so that a seeded test can be repeated.
func (s *Sim) newID() string {
	s.serial++
	return idOf(strconv.Itoa(s.serial))
}

func idOf(name string) string { return uuid.NewSHA1(uuid.NameSpaceOID, []byte(name)).String() }
