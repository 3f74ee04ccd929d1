package rig

import (
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/exoscale"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/openstack"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
)

// Kind is a driver with its simulator.
type Kind struct {
	Driver    func() cloud.Driver
	Simulator func(cloudtest.SimOptions) cloudtest.Simulator
	// The driver's own words for some keys and states.
	ZonesKey, SizeKey, ImageKey, SecretKey, StoppedState string
}

// The kinds of cloud.
var (
	Nova = Kind{
		Driver: openstack.Driver, Simulator: func(o cloudtest.SimOptions) cloudtest.Simulator { return novasim.New(o) },
		ZonesKey: "availability_zones", SizeKey: "flavor_name", ImageKey: "image_name", SecretKey: "password", StoppedState: "SHUTOFF",
	}
	Exoscale = Kind{
		Driver: exoscale.Driver, Simulator: func(o cloudtest.SimOptions) cloudtest.Simulator { return exosim.New(o) },
		ZonesKey: "zones", SizeKey: "instance_type", ImageKey: "template_name", SecretKey: "api_secret", StoppedState: "stopped",
	}
	Kinds = []Kind{Nova, Exoscale}
)

// Drivers returns the driver of each kind.
func Drivers() []cloud.Driver {
	drivers := make([]cloud.Driver, len(Kinds))
	for i, kind := range Kinds {
		drivers[i] = kind.Driver()
	}
	return drivers
}
