package exosim

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
)

const (
	stateStarting   = "starting"
	stateRunning    = "running"
	stateStopping   = "stopping"
	stateStopped    = "stopped"
	stateMigrating  = "migrating"
	stateError      = "error"
	stateDestroying = "destroying"
	stateDestroyed  = "destroyed"

	// lingerTime is how long a deleted instance is still shown, as destroyed.
	lingerTime = 30 * time.Second
)

type machine struct {
	id, name, size string
	serial         int
	zone           *zone
	template       *template
	address        netip.Addr
	labels         map[string]string
	userData       []byte
	created        time.Time

	diskSize                                    int
	publicIP, deployTarget, reverseDNS          string
	securityGroups, sshKeys, antiAffinityGroups []string
	networks, elasticIPs                        []string
	bootNetworks                                []string // those that it had when it last began to boot
	secureBoot, tpm                             bool
	protected, managed                          bool

	state        string
	transitions  int // lets an operation see that it was interrupted
	hiddenUntil  time.Time
	powered, ran bool
	busy         bool            // an attach, a detach or a create without a start is under way
	lastCallback chan struct{}   // closed when it has returned
	listed       json.RawMessage // its entry in a listing, until it changes
}

func (s *Sim) newMachine(z *zone, size string, from *template) *machine {
	if !slices.Contains(sizes, size) {
		panic("exosim: there is no size " + size)
	}
	id := s.newID()
	return &machine{
		id: id, name: "VM-" + id, size: size, serial: s.serial, zone: z, template: from, address: s.newAddress(10),
		labels: map[string]string{}, created: time.Now(), diskSize: 50, publicIP: "inet4",
		securityGroups: []string{securityGroups[0].ID},
	}
}

// newAddress is unique for each ID made, within the network that begins with the given byte.
func (s *Sim) newAddress(network byte) netip.Addr {
	return netip.AddrFrom4([4]byte{network, byte(64 + s.serial>>16), byte(s.serial >> 8), byte(s.serial)})
}

func (s *Sim) admit(m *machine) {
	s.machines[m.id], m.zone.machines = m, append(m.zone.machines, m)
	s.charge(m, +1)
}

func (m *machine) exists() bool { return m.state != stateDestroyed }

func (m *machine) visible(now time.Time) bool { return !now.Before(m.hiddenUntil) }

// setState returns a channel that closes when the power callback that it caused has returned. It is nil if
// there is none, or if one is still running, which may be our caller.
func (s *Sim) setState(m *machine, state string) <-chan struct{} {
	m.state, m.listed, m.hiddenUntil = state, nil, time.Time{}
	m.transitions++
	powered := m.powered
	switch state {
	case stateStarting:
		m.bootNetworks = slices.Clone(m.networks)
	case stateRunning:
		powered, m.ran = true, true
	case stateStopped, stateError:
		powered = false
	case stateDestroyed:
		powered, m.elasticIPs, m.networks, m.antiAffinityGroups = false, nil, nil, nil
		s.after(s.usageLag, func() { s.charge(m, -1) })
		s.after(lingerTime, func() {
			delete(s.machines, m.id)
			m.zone.machines = slices.DeleteFunc(m.zone.machines, func(other *machine) bool { return other == m })
		})
	}
	callback := s.options.PowerOff
	if powered {
		callback = s.options.PowerOn
	}
	changed := powered != m.powered
	if m.powered = powered; !changed || callback == nil || s.closed {
		return nil
	}
	earlier, done, truth := m.lastCallback, make(chan struct{}), m.truth()
	m.lastCallback = done
	s.callbacks.Go(func() {
		defer close(done)
		if earlier != nil {
			<-earlier
		}
		callback(truth)
	})
	if earlier != nil {
		select {
		case <-earlier:
		default:
			return nil
		}
	}
	return done
}

func (m *machine) truth() cloudtest.Machine {
	state := cloud.Changing
	switch m.state {
	case stateStarting:
		if !m.ran {
			state = cloud.Building
		}
	case stateStopped:
		state = cloud.Stopped
		if !m.ran {
			state = cloud.Building
		}
	case stateRunning, stateStopping, stateError:
		state = cloud.State(m.state)
	case stateDestroying, "expunging", stateDestroyed:
		state = cloud.Deleting
	}
	return cloudtest.Machine{
		ID: m.id, Name: m.name, Zone: m.zone.name, Hostname: m.name, Pool: m.labels[cloud.PoolMark], State: state,
		Address: m.address, Image: m.template.Name, Size: m.size, UserData: slices.Clone(m.userData),
		Labels: maps.Clone(m.labels), Created: m.created,
	}
}

// summary is an instance as a listing has it: what it refers to is only an ID, and what is empty is left out.
func (m *machine) summary(sparse bool) object {
	view := object{"id": m.id, "state": m.state}
	if len(m.labels) > 0 {
		view["labels"] = m.labels
	}
	if m.managed {
		view["manager"] = object{"id": fixedID("instance-pool"), "type": "instance-pool"}
	}
	if sparse {
		return view
	}
	view["name"], view["created-at"] = m.name, m.created.UTC().Format(time.RFC3339)
	view["instance-type"], view["template"] = reference{sizeID(m.size)}, reference{m.template.ID}
	view["public-ip-assignment"] = m.publicIP
	view.putReferences("private-networks", m.networks)
	if m.publicIP == "none" {
		return view
	}
	view.putReferences("security-groups", m.securityGroups)
	if m.address.Is6() {
		view["ipv6-address"] = m.address
		return view
	}
	if view["public-ip"] = m.address; m.publicIP == "dual" {
		v4 := m.address.As4()
		view["ipv6-address"] = netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 12: v4[0], v4[1], v4[2], v4[3]})
	}
	return view
}

func (m *machine) full(sparse bool) object {
	view := m.summary(sparse)
	if sparse {
		return view
	}
	view["disk-size"], view["secureboot-enabled"], view["tpm-enabled"] = m.diskSize, m.secureBoot, m.tpm
	view.putReferences("elastic-ips", m.elasticIPs)
	view.putReferences("anti-affinity-groups", m.antiAffinityGroups)
	if len(m.userData) > 0 {
		view["user-data"] = base64.StdEncoding.EncodeToString(m.userData)
	}
	return view
}

type object map[string]any

type reference struct {
	ID string `json:"id"`
}

func (o object) putReferences(key string, ids []string) {
	var references []reference
	for _, id := range ids {
		references = append(references, reference{id})
	}
	if len(references) > 0 {
		o[key] = references
	}
}
