// Package cloudtest holds the contract suite that every provider passes, and the controls that every
// simulated cloud offers, so that one test can run on all clouds.
package cloudtest

import (
	"net/netip"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// SimOptions sets up a simulator. A simulator keeps time with package time alone and leaves no goroutine
// running after Close, so it works under testing/synctest.
type SimOptions struct {
	Network                        sim.Network
	BootTime, StopTime, DeleteTime time.Duration
	// PowerOn is called when a machine begins to run, and PowerOff when it no longer does. They are called on
	// time, with no lock held, whether or not a client is asking. Either may be nil.
	PowerOn, PowerOff func(Machine)
}

// Machine is the truth about a simulated instance.
type Machine struct {
	ID, Name, Zone string
	Hostname       string // as its guest would have it
	Pool           string
	State          cloud.State
	Address        netip.Addr
	Image, Size    string // by name
	UserData       []byte // after base64, and still gzipped if it was
	Labels         map[string]string
	Created        time.Time
}

// ZoneFault is a way in which a zone fails.
type ZoneFault int

// The faults of a zone.
const (
	ZoneHealthy     ZoneFault = iota
	ZoneFull                  // creates are accepted, and fail at once for lack of room
	ZoneSpawnFails            // creates are accepted, and fail after the boot time
	ZoneUnavailable           // the cloud says beforehand that it cannot launch there
)

// Simulator is a simulated cloud with three zones, two sizes and one image to begin with.
type Simulator interface {
	// AgentConfig returns the keys of a target block that logs in to it.
	AgentConfig() map[string]string
	// Policy returns the cloud's own keys for a working policy: all three zones, the first size, the image.
	Policy() map[string]string
	// AttachmentPolicy returns further keys, which give each instance every kind of attachment.
	AttachmentPolicy() map[string]string
	Zones() []string
	Sizes() []string
	Wire() *sim.Wire

	// Machines returns those that exist, oldest first.
	Machines() []Machine
	// Leftovers describes each address, port, volume or member that clients made and no machine now uses.
	Leftovers() []string
	// Violations describes each request or reply that broke the API's rules in a way that a real cloud might
	// let pass. Tests end by checking that there are none.
	Violations() []string

	// AddMachine makes a running machine by hand, like Policy's but for the fields given: Name, Zone, Pool,
	// Address, Image, Size, UserData, Labels, Created. It calls PowerOn.
	AddMachine(Machine) Machine
	// RemoveMachine deletes one by hand, at once.
	RemoveMachine(id string)
	// SetState puts a machine in Running, Stopped, Errored or Changing, at once.
	SetState(id string, state cloud.State)
	// SetLabel sets metadata or a label by hand.
	SetLabel(id, key, value string)
	// Protect makes the cloud refuse to delete a machine, in this cloud's own way.
	Protect(id string, on bool)
	// AddForeignAddress allocates an unattached public address without our mark. Leftovers lists it.
	AddForeignAddress()

	SetZoneFault(zone string, fault ZoneFault)
	// SetSoldOut makes every zone full for one size.
	SetSoldOut(size string, on bool)
	// Quotas returns the names that SetQuota takes, as in cloud.Quota. The first is that of instances.
	// Each applies to a pool with Policy's and AttachmentPolicy's keys.
	Quotas() []string
	// SetQuota leaves room for this many machines of the first size in all; below 0 is no limit.
	SetQuota(name string, machines int)
	// PublishImage puts a new image under the name that Policy uses.
	PublishImage()

	Close()
}
