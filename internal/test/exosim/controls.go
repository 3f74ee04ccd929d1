package exosim

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
)

// Machines implements cloudtest.Simulator.
func (s *Sim) Machines() []cloudtest.Machine {
	s.mu.Lock()
	defer s.mu.Unlock()
	var machines []cloudtest.Machine
	for _, m := range slices.SortedFunc(maps.Values(s.machines), func(a, b *machine) int {
		return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.serial, b.serial))
	}) {
		if m.exists() {
			machines = append(machines, m.truth())
		}
	}
	return machines
}

// Leftovers implements cloudtest.Simulator.
func (s *Sim) Leftovers() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var leftovers []string
	for _, z := range s.zones {
		for _, address := range z.elasticIPs {
			if !z.inUse(address) && !address.shared {
				leftovers = append(leftovers, "elastic IP "+address.IP+" in "+z.name)
			}
		}
	}
	return leftovers
}

// AddMachine implements cloudtest.Simulator. An Image that the zone lacks becomes a private template.
func (s *Sim) AddMachine(given cloudtest.Machine) (made cloudtest.Machine) {
	s.byHand(func() <-chan struct{} {
		z := s.zone(cmp.Or(given.Zone, s.Zones()[0]))
		m := s.newMachine(z, cmp.Or(given.Size, s.Sizes()[0]), s.templateNamed(z, cmp.Or(given.Image, publicTemplate)))
		m.name, m.userData = cmp.Or(given.Name, m.name), slices.Clone(given.UserData)
		maps.Copy(m.labels, given.Labels)
		if given.Pool != "" {
			m.labels[cloud.PoolMark] = given.Pool
		}
		if given.Address.IsValid() {
			m.address = given.Address
		}
		if !given.Created.IsZero() {
			m.created = given.Created
		}
		s.admit(m)
		called := s.setState(m, stateRunning)
		made = m.truth()
		return called
	})
	return made
}

// RemoveMachine implements cloudtest.Simulator.
func (s *Sim) RemoveMachine(id string) { s.SetCloudState(id, stateDestroyed) }

// SetState implements cloudtest.Simulator.
func (s *Sim) SetState(id string, state cloud.State) {
	word, ok := map[cloud.State]string{
		cloud.Running: stateRunning, cloud.Stopped: stateStopped, cloud.Errored: stateError, cloud.Changing: stateMigrating,
	}[state]
	if !ok {
		panic("exosim: cannot set the state " + string(state))
	}
	s.SetCloudState(id, word)
}

// SetCloudState puts a machine in any state, in Exoscale's words, and interrupts what it was doing.
func (s *Sim) SetCloudState(id, state string) {
	s.byHand(func() <-chan struct{} {
		if m := s.machines[id]; m != nil && m.exists() {
			return s.setState(m, state)
		}
		return nil
	})
}

// byHand makes a change, and returns once the power callback that it caused has returned.
func (s *Sim) byHand(change func() <-chan struct{}) {
	var called <-chan struct{}
	s.locked(func() { called = change() })
	if called != nil {
		<-called
	}
}

func (s *Sim) edit(id string, change func(*machine)) {
	s.locked(func() {
		if m := s.machines[id]; m != nil {
			change(m)
			m.listed = nil
		}
	})
}

// SetLabel implements cloudtest.Simulator.
func (s *Sim) SetLabel(id, key, value string) { s.edit(id, func(m *machine) { m.labels[key] = value }) }

// Protect implements cloudtest.Simulator. As at Exoscale, only a refused delete shows it.
func (s *Sim) Protect(id string, on bool) { s.edit(id, func(m *machine) { m.protected = on }) }

// SetManaged makes a machine a member of an instance pool.
func (s *Sim) SetManaged(id string) { s.edit(id, func(m *machine) { m.managed = true }) }

// AttachAddress attaches an elastic IP to a machine by hand.
func (s *Sim) AttachAddress(id, addressID string) {
	s.edit(id, func(m *machine) { m.elasticIPs = append(m.elasticIPs, addressID) })
}

// SetAddressLabel sets a label of an elastic IP by hand. An empty value removes it.
func (s *Sim) SetAddressLabel(addressID, key, value string) {
	s.locked(func() {
		for _, z := range s.zones {
			if address, refused := z.elasticIP(addressID); refused == nil {
				labels := map[string]string{}
				maps.Copy(labels, address.Labels)
				labels[key] = value
				maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
				address.Labels = labels
			}
		}
	})
}

// Details is what Machine does not tell about an instance. Its lists hold IDs, but for SSHKeys.
type Details struct {
	DiskSize                                    int
	PublicIP, DeployTarget, ReverseDNS          string
	SecurityGroups, SSHKeys, AntiAffinityGroups []string
	PrivateNetworks, ElasticIPs                 []string
	// NetworksAtBoot are the private networks that its guest found when it last booted.
	NetworksAtBoot  []string
	SecureBoot, TPM bool
}

// Details returns those of one machine.
func (s *Sim) Details(id string) (details Details) {
	s.edit(id, func(m *machine) {
		details = Details{
			DiskSize: m.diskSize, PublicIP: m.publicIP, DeployTarget: m.deployTarget, ReverseDNS: m.reverseDNS,
			SecurityGroups: slices.Clone(m.securityGroups), SSHKeys: slices.Clone(m.sshKeys),
			AntiAffinityGroups: slices.Clone(m.antiAffinityGroups),
			PrivateNetworks:    slices.Clone(m.networks), ElasticIPs: slices.Clone(m.elasticIPs),
			SecureBoot: m.secureBoot, TPM: m.tpm, NetworksAtBoot: slices.Clone(m.bootNetworks),
		}
	})
	return details
}

// AddForeignAddress implements cloudtest.Simulator.
func (s *Sim) AddForeignAddress() {
	s.locked(func() { s.zones[0].elasticIPs = append(s.zones[0].elasticIPs, s.newElasticIP()) })
}

// SetZoneFault implements cloudtest.Simulator. A create in a full zone leaves no instance, and one whose spawn
// fails leaves one in error. An unavailable zone is missing from every instance type's zones.
func (s *Sim) SetZoneFault(zone string, fault cloudtest.ZoneFault) {
	s.locked(func() { s.zone(zone).fault = fault })
}

// SetSoldOut implements cloudtest.Simulator.
func (s *Sim) SetSoldOut(size string, on bool) { s.locked(func() { s.soldOut[size] = on }) }

// SetQuota implements cloudtest.Simulator. It also takes GPUQuota, with a number of cards.
func (s *Sim) SetQuota(name string, machines int) {
	if !slices.Contains(s.Quotas(), name) && name != GPUQuota {
		panic("exosim: there is no quota " + name)
	}
	s.locked(func() { s.limits[name] = max(machines, -1) })
}

// SetUsageLag has a deleted instance count towards the quotas for this long.
func (s *Sim) SetUsageLag(lag time.Duration) { s.locked(func() { s.usageLag = lag }) }

// PublishImage implements cloudtest.Simulator. The old template stays listed, under the same name.
func (s *Sim) PublishImage() {
	s.locked(func() {
		for _, z := range s.zones {
			s.addTemplate(z, publicTemplate, "public", 10)
		}
	})
}

// FailOperations makes writes with this operationId end in failure, after they were accepted.
// An empty reason ends that.
func (s *Sim) FailOperations(operationID, reason, message string) {
	s.locked(func() { s.failures[operationID] = failure{reason: reason, message: message} })
}

// Deny has the key's role forbid an operationId.
func (s *Sim) Deny(operationID string) { s.locked(func() { s.denied[operationID] = true }) }

// Called returns the operationIds of the signed requests so far, sorted.
func (s *Sim) Called() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.called))
}

// SetSparse leaves all but the ID, labels and state out of every instance in a reply.
func (s *Sim) SetSparse(on bool) {
	s.locked(func() {
		s.sparse = on
		for _, m := range s.machines {
			m.listed = nil
		}
	})
}

// SetAppearAfter hides each new instance from clients for this long after its create, or until that ends.
func (s *Sim) SetAppearAfter(delay time.Duration) { s.locked(func() { s.appearAfter = delay }) }
